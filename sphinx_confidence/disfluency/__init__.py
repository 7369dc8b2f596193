"""Find stuttering in a recording: repetitions, prolongations and blocks. This is no diagnosis."""

from sphinx_confidence.disfluency.detection import Disfluencies, Summary, find_disfluencies
from sphinx_confidence.disfluency.frames import Kind
from sphinx_confidence.formats.recording import Event

__all__ = ["Disfluencies", "Event", "Kind", "Summary", "find_disfluencies"]
