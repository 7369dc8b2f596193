"""Follows a decoder's input, to reproduce the features that it used."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

import numpy as np

from sphinx_confidence.acoustics.features import FeatureLayout
from sphinx_confidence.acoustics.filterbank import Filterbank
from sphinx_confidence.acoustics.frontend import FrontEnd
from sphinx_confidence.acoustics.normalisation import CepstralMean, parse_mean
from sphinx_confidence.arrays import Floats, Ints, Samples
from sphinx_confidence.decoding.buffers import SAMPLE_BYTES, Chunk

PENDING_BYTES = 1 << 18  # input waits until there is this much, because numpy is slow on small chunks
LONGEST_BLOCK = 253  # frames that the decoder's live buffer takes at once
NO_RING = 1 << 30  # cepstra from the caller do not pass through the decoder's ring of them


class FeatureTracker:
    """Holds one utterance's frames from `first_frame` up to `end_frame`, and on request their samples."""

    def __init__(self, config: Mapping[str, Any], bank: Filterbank, keep_samples: bool = False) -> None:
        self._bank = bank
        self._front_end = FrontEnd(bank)
        self._keep_samples = keep_samples
        self._mean = None if config["cmn"] == "none" else CepstralMean(parse_mean(config["cmninit"], bank.ncep))
        self._live = config["cmn"] in ("live", "prior")
        self._unit_variance = config["varnorm"]
        self._gain_control = config["agc"]
        self._sample_type = ">i2" if config["input_endian"] == "big" else "<i2"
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
        if self._mean:
            self._mean.reset(parse_mean(text, self._bank.ncep))

    def update_mean(self) -> None:
        """Follows `get_cmn(update=True)`."""
        self._catch_up()
        if self._mean:
            self._mean.update()

    def forget_noise(self) -> None:
        self._catch_up()
        self._front_end.forget_noise()

    def _catch_up(self) -> None:
        pending = self._pending
        self._pending = []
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
            if self._live and self._mean:
                self._mean.update()

    def _add_samples(self, chunks: list[bytes], whole: bool, last: bool = False) -> None:
        bank = self._bank
        samples = np.frombuffer(b"".join(chunks), self._sample_type)
        self._remember(samples, whole)
        log_mel = self._front_end.feed(samples, last or whole)
        totals = self._samples_streamed + np.cumsum([0, *map(len, chunks)]) // SAMPLE_BYTES
        complete = np.maximum((totals - bank.frame_size) // bank.frame_shift + 1, 0)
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
            self._samples = [np.pad(earlier, (0, length - len(earlier)))]
        self._samples.append(samples.astype(np.int16, copy=False))

    def _add_cepstra(self, chunks: list[bytes], whole: bool) -> None:
        self._samples = None
        cepstra = np.frombuffer(b"".join(chunks), np.float32).reshape(-1, self._bank.ncep).astype(float)
        edges = np.cumsum([0, *map(len, chunks)]) // (4 * self._bank.ncep)
        log_mel = (cepstra @ self._bank.from_cepstra).astype(np.float32)
        self._append(log_mel, cepstra, edges, whole, NO_RING)

    def _append(self, log_mel: Floats, cepstra: Floats, edges: Ints, whole: bool, ring: int) -> None:
        """`edges` holds the frames at which the chunks start, and then their end."""
        self._live |= not whole  # for good, as in the decoder
        if self._mean and not self._live:
            cepstra = self._mean.batch(cepstra, self._unit_variance)
        elif self._mean:
            # The decoder's blocks end with each chunk, when its buffer is full, and where the buffer wraps around.
            counts = np.arange(1, len(cepstra) + 1)
            in_chunk = counts - edges[np.searchsorted(edges, counts, side="right") - 1]
            ends = (in_chunk % min(ring, LONGEST_BLOCK) == 0) | ((self.end_frame + counts) % ring == 0)
            cepstra = self._mean.live(cepstra, counts[ends & (not whole) | (counts == len(cepstra))])
        self._log_mel.append(log_mel)
        self._cepstra.append(cepstra.astype(np.float32))
        self.end_frame += len(log_mel)


def _joined(blocks: list[Floats]) -> Floats:
    """Joins them in the list too, so that asking again costs nothing."""
    if len(blocks) > 1:
        blocks[:] = [np.concatenate(blocks)]
    return blocks[0]
