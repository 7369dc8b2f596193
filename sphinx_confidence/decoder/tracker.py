"""A decoder's input: safe cuts for the stock buffers, and the features that the decoder makes of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from sphinx_confidence.acoustics.frontend import Cmn, FeatureLayout, Filterbank, FrontEnd, parse_mean
from sphinx_confidence.arrays import Floats, Ints, Samples
from sphinx_confidence.records import Mode
from sphinx_confidence.snapshot import Snapshot

LONGEST_PART_FRAMES = 240  # the buffer for deltas holds 256, their context included
EDGE_FRAMES = 3  # a clip's length in frame shifts overstates its frames by less than this
SAMPLE_BYTES = 2

PENDING_BYTES = 1 << 15  # input waits for this much, as numpy is slow on small chunks; more would delay a result
LIVE_BLOCK_FRAMES = 253  # what the decoder's live buffer takes at once
NO_RING = 1 << 30  # cepstra from the caller do not pass through the decoder's ring of them


@dataclass(frozen=True)
class Chunk:
    """The input of one `process_raw` or `process_cep` call."""

    data: bytes
    is_cepstra: bool
    whole: bool  # `full_utt`


def chunk_of(buffer: Any, is_cepstra: bool, whole: bool) -> Chunk:
    """The chunk in a buffer of bytes. Stock refuses all others, which may hold samples of another type or scale."""
    with memoryview(buffer) as view:
        if view.itemsize != 1 or view.ndim != 1:
            wanted = "float32 cepstra" if is_cepstra else "16-bit samples"
            raise ValueError(f"Buffer dtype mismatch: pass the bytes of {wanted}, as `.tobytes()` gives them")
        return Chunk(buffer if type(buffer) is bytes else view.tobytes(), is_cepstra, whole)


class Buffers:
    """How much the stock feature buffers can take, after the input that they have had.

    They start small, and stock feeds them safely bit by bit. A `full_utt` call enlarges them, after which stock takes
    too much at once: it loses audio or crashes. Other chunks stay whole, because a cut can move the frame at which
    the live mean is updated, and with it the scores.
    """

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
        """The chunk in parts that stock can take, without any incomplete last sample or cepstrum."""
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
        limit = LONGEST_PART_FRAMES
        if dictation and self._lookahead > 0:
            room = max(self._first_size, self._longest_whole - self._lookahead - EDGE_FRAMES)
            limit = min(limit, room)
            if is_cepstra:  # these go straight into the ring
                return limit
        return limit if self._longest_whole >= limit else None


class FeatureTracker:
    """A decoder's features from `first_frame` to `end_frame`, reproduced from its input; also samples, if asked."""

    def __init__(self, config: Mapping[str, Any], bank: Filterbank, keep_samples: bool = False) -> None:
        self._bank = bank
        self._front_end = FrontEnd(bank)
        self._keep_samples = keep_samples
        self._cmn = None if config["cmn"] == "none" else Cmn(parse_mean(config["cmninit"], bank.ncep))
        self._live = config["cmn"] in ("live", "prior")
        self._unit_variance = config["varnorm"]
        self._gain_control = config["agc"]
        self.sample_type = ">i2" if config["input_endian"] == "big" else "<i2"
        self._ring = 2 * FeatureLayout(config["feat"]).window + 1  # the decoder's buffer of cepstra, in frames
        self._pending: list[Chunk] = []
        self._pending_bytes = 0
        self._ending = False
        self.start()

    def start(self) -> None:
        self._catch_up()
        self._front_end.start()
        self._log_mel = [np.zeros((0, self._bank.nfilt), dtype=np.float32)]
        self._cepstra = [np.zeros((0, self._bank.ncep), dtype=np.float32)]
        self._samples: list[Samples] | None = [np.zeros(0, dtype=np.int16)] if self._keep_samples else None
        self._samples_streamed = 0
        self.first_frame = 0
        self.end_frame = 0

    def add(self, chunk: Chunk) -> None:
        self._pending.append(chunk)
        self._pending_bytes += len(chunk.data)
        if self._pending_bytes > PENDING_BYTES:
            self._catch_up()

    def end(self) -> None:
        self._ending = True

    def features(self) -> tuple[Floats, Floats]:
        """Log mel spectra and normalised cepstra, from `first_frame` on."""
        self._catch_up()
        log_mel = _joined(self._log_mel)
        cepstra = _joined(self._cepstra)
        if self._gain_control != "none" and len(cepstra):
            cepstra = cepstra.copy()
            cepstra[:, 0] -= cepstra[:, 0].min() if self._gain_control == "noise" else cepstra[:, 0].max()
        return log_mel, cepstra

    def samples(self, frames: slice = slice(0, None)) -> Samples | None:
        """The samples under this slice of `features()`. None unless they are kept, or after any input of cepstra."""
        self._catch_up()
        if self._samples is None:
            return None
        return _joined(self._samples)[self._bank.samples_under(frames)]

    def keep_last(self, frames: int) -> None:
        self._catch_up()
        dropped = max(self.end_frame - self.first_frame - frames, 0)
        self._log_mel = [_joined(self._log_mel)[dropped:].copy()]
        self._cepstra = [_joined(self._cepstra)[dropped:].copy()]
        if self._samples is not None:
            self._samples = [_joined(self._samples)[dropped * self._bank.frame_shift :].copy()]
        self.first_frame += dropped

    def set_mean(self, text: str) -> None:
        """Follows `set_cmn(text)`."""
        self._catch_up()
        if self._cmn:
            self._cmn.reset(parse_mean(text, self._bank.ncep))

    def update_mean(self) -> None:
        """Follows `get_cmn(update=True)`."""
        self._catch_up()
        if self._cmn:
            self._cmn.update()

    def forget_noise(self) -> None:
        self._catch_up()
        self._front_end.forget_noise()

    def _catch_up(self) -> None:
        pending, self._pending = self._pending, []
        self._pending_bytes = 0
        for (is_cepstra, whole), group in groupby(pending, key=lambda chunk: (chunk.is_cepstra, chunk.whole)):
            add = self._add_cepstra if is_cepstra else self._add_samples
            if whole:
                for chunk in group:
                    add([chunk.data], whole=True)
            else:
                add([chunk.data for chunk in group], whole=False)
        if self._ending:
            self._ending = False
            if self._samples_streamed:
                self._add_samples([b""], whole=False, last=True)
            if self._live and self._cmn:
                self._cmn.update()

    def _add_samples(self, chunks: list[bytes], whole: bool, last: bool = False) -> None:
        bank = self._bank
        samples = np.frombuffer(b"".join(chunks), self.sample_type)
        self._remember(samples, whole)
        log_mel = self._front_end.feed(samples, last or whole)
        totals = self._samples_streamed + np.cumsum([0, *map(len, chunks)]) // SAMPLE_BYTES
        complete = bank.whole_frames(totals)
        self._samples_streamed = 0 if whole else int(totals[-1])
        if whole:
            self._front_end.start()
            self._ring = max(self._ring, len(log_mel))
        self._append(log_mel, log_mel @ bank.to_cepstra, complete - complete[0], whole, self._ring)

    def _remember(self, samples: Samples, whole: bool) -> None:
        if self._samples is None:
            return
        if whole:  # its frames start afresh, so any earlier samples must end where its first frame starts
            length = (self.end_frame - self.first_frame) * self._bank.frame_shift
            earlier = _joined(self._samples)[:length]
            self._samples = [earlier, np.zeros(length - len(earlier), dtype=np.int16)]
        self._samples.append(samples.astype(np.int16, copy=False))

    def _add_cepstra(self, chunks: list[bytes], whole: bool) -> None:
        self._samples = None
        cepstra = np.frombuffer(b"".join(chunks), np.float32).reshape(-1, self._bank.ncep).astype(float)
        edges = np.cumsum([0, *map(len, chunks)]) // (4 * self._bank.ncep)
        log_mel = (cepstra @ self._bank.from_cepstra).astype(np.float32)
        self._append(log_mel, cepstra, edges, whole, NO_RING)

    def _append(self, log_mel: Floats, cepstra: Floats, edges: Ints, whole: bool, ring: int) -> None:
        """Normalises and stores the frames. `edges` holds those at which the chunks start, and then their end."""
        self._live |= not whole  # for good, as in the decoder
        if self._cmn and not self._live:
            cepstra = self._cmn.batch(cepstra, self._unit_variance)
        elif self._cmn:
            # The decoder's blocks end with each chunk, when its buffer is full, and where the buffer wraps around.
            counts = np.arange(1, len(cepstra) + 1)
            in_chunk = counts - edges[np.searchsorted(edges, counts, side="right") - 1]
            ends = (in_chunk % min(ring, LIVE_BLOCK_FRAMES) == 0) | ((self.end_frame + counts) % ring == 0)
            cepstra = self._cmn.live(cepstra, counts[ends & (not whole) | (counts == len(cepstra))])
        self._log_mel.append(log_mel)
        self._cepstra.append(cepstra.astype(np.float32))
        self.end_frame += len(log_mel)


def _joined(blocks: list[Floats]) -> Floats:
    """The blocks as one array. It replaces them in the list, so that asking again costs nothing."""
    if len(blocks) > 1:
        blocks[:] = [np.concatenate(blocks)]
    return blocks[0]


def wordless_snapshot(
    config: Mapping[str, Any], bank: Filterbank, samples: Samples, mode: Mode, blank: bool = False
) -> Snapshot:
    """The features that a decoder would make of these samples. `blank` ones only count the frames, and cost nothing."""
    if blank:
        frames = np.empty((bank.whole_frames(len(samples)) + bool(len(samples)), 0), dtype=np.float32)
        return Snapshot(mode, (), 0, frames, frames, samples=samples)
    tracker = FeatureTracker(config, bank)
    tracker.add(Chunk(samples.astype(tracker.sample_type).tobytes(), is_cepstra=False, whole=True))
    return Snapshot(mode, (), 0, *tracker.features(), samples=samples)
