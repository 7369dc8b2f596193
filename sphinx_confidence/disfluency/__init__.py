"""Find stuttering in a recording: repetitions, prolongations and blocks. This is no diagnosis."""

from sphinx_confidence.disfluency.detection import Disfluencies, find_disfluencies
from sphinx_confidence.disfluency.kinds import Kind
from sphinx_confidence.disfluency.summary import Summary
from sphinx_confidence.formats.transcript import Event

__all__ = ["Disfluencies", "Event", "Kind", "Summary", "find_disfluencies"]
