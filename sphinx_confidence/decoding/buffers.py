"""A decoder's input, and the cuts that keep a streamed chunk from overrunning the stock feature buffers.

Those buffers start small, and stock feeds them safely bit by bit. A `full_utt` call enlarges them, after which stock
takes too much at once: it loses audio or crashes. Other chunks stay whole, because a cut can move the frame at which
the live mean is updated, and with it the scores.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sphinx_confidence.acoustics.features import FeatureLayout

LONGEST_PART = 240  # frames; the buffer for deltas holds 256, their context included
EDGE_FRAMES = 3  # a clip's length in frame shifts overstates its frames by less than this
SAMPLE_BYTES = 2


@dataclass(frozen=True)
class Chunk:
    """The input of one `process_raw` or `process_cep` call."""

    data: bytes
    is_cepstra: bool
    whole: bool  # `full_utt`


def chunk_of(buffer: Any, is_cepstra: bool, whole: bool) -> Chunk:
    """From any buffer of bytes. Stock refuses all others, which may hold samples of another type or scale."""
    with memoryview(buffer) as view:
        if view.itemsize != 1 or view.ndim != 1:
            wanted = "float32 cepstra" if is_cepstra else "16-bit samples"
            raise ValueError(f"Buffer dtype mismatch: pass the bytes of {wanted}, as `.tobytes()` gives them")
        return Chunk(buffer if type(buffer) is bytes else view.tobytes(), is_cepstra, whole)


class Buffers:
    """Knows how much the stock buffers can take, from the input that they have had."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._shift_bytes = SAMPLE_BYTES * round(config["samprate"] / config["frate"])
        self._cepstrum_bytes = 4 * config["ceplen"]
        self._first_size = 2 * FeatureLayout(config["feat"]).window + 1
        # Without a second pass the features are kept in a ring, which must spare what dictation looks back at.
        self._lookahead = 0 if config["fwdtree"] and config["fwdflat"] else config["pl_window"]
        self._longest_whole = 0

    def is_empty(self, chunk: Chunk) -> bool:
        return len(chunk.data) < self._item_bytes(chunk)

    def safe_parts(self, chunk: Chunk, dictation: bool) -> list[Chunk]:
        """Without a last part of a sample or cepstrum."""
        spare = len(chunk.data) % self._item_bytes(chunk)
        data = chunk.data[: len(chunk.data) - spare]
        frame_bytes = self._cepstrum_bytes if chunk.is_cepstra else self._shift_bytes
        step = len(data)
        if chunk.whole:
            self._longest_whole = max(self._longest_whole, len(data) // frame_bytes)
        elif limit := self._frame_limit(chunk.is_cepstra, dictation):
            step = limit * frame_bytes
        return [Chunk(data[start : start + step], chunk.is_cepstra, chunk.whole) for start in range(0, len(data), step)]

    def _item_bytes(self, chunk: Chunk) -> int:
        return self._cepstrum_bytes if chunk.is_cepstra else SAMPLE_BYTES

    def _frame_limit(self, is_cepstra: bool, dictation: bool) -> int | None:
        limit = LONGEST_PART
        if dictation and self._lookahead > 0:
            room = max(self._first_size, self._longest_whole - self._lookahead - EDGE_FRAMES)
            limit = min(limit, room)
            if is_cepstra:  # these go straight into the ring
                return limit
        return limit if self._longest_whole >= limit else None
