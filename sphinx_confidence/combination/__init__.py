"""Combining recognisers: their words are lined up in a network, and each of its slots is put to a vote."""

from sphinx_confidence.combination.systems import combine
from sphinx_confidence.combination.voting import Vote
from sphinx_confidence.formats.ctm import CtmWord

__all__ = ["CtmWord", "Vote", "combine"]
