"""Cuts a streamed chunk that would overrun the stock decoder's feature buffers.

Those buffers start small, and stock feeds them safely bit by bit. A `full_utt` call enlarges them, after which stock
takes too much at once: it loses audio or crashes. Other chunks stay whole, because a cut can move the frame at which
the live mean is updated, and with it the scores.
"""

from collections.abc import Mapping
from typing import Any

from sphinx_confidence.acoustics.features import FeatureLayout

LONGEST_PIECE = 240  # frames; the buffer for deltas holds 256, their context included
EDGE_FRAMES = 3  # a clip's length in frame shifts overstates its frames by less than this


class Buffers:
    def __init__(self, config: Mapping[str, Any]) -> None:
        self._shift_bytes, self._cepstrum_bytes = 2 * round(config["samprate"] / config["frate"]), 4 * config["ceplen"]
        self._first_size = 2 * FeatureLayout(config["feat"]).window + 1
        # Without a second pass the features are kept in a ring, which must spare what dictation looks back at.
        self._lookahead = 0 if config["fwdtree"] and config["fwdflat"] else config["pl_window"]
        self._longest_whole = 0

    def pieces(self, data: Any, is_cepstra: bool, whole: bool, dictation: bool) -> list[Any]:
        """The input in safe pieces, without a last part of a sample or cepstrum."""
        unit, frame = (self._cepstrum_bytes,) * 2 if is_cepstra else (2, self._shift_bytes)
        data = data[: len(data) - len(data) % unit]
        if whole:
            self._longest_whole = max(self._longest_whole, len(data) // frame)
            return [data]
        in_ring, limit = dictation and self._lookahead > 0, LONGEST_PIECE
        if in_ring:
            limit = min(limit, max(self._first_size, self._longest_whole - self._lookahead - EDGE_FRAMES))
        if self._longest_whole < limit and not (in_ring and is_cepstra):  # cepstra go straight into the ring
            return [data]
        return [data[start : start + limit * frame] for start in range(0, len(data), limit * frame)]
