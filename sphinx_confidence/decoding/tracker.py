"""Follows a decoder's input, to reproduce the features that it used."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from sphinx_confidence.acoustics.features import FeatureLayout
from sphinx_confidence.acoustics.filterbank import Filterbank
from sphinx_confidence.acoustics.frontend import FrontEnd
from sphinx_confidence.acoustics.normalisation import CepstralMean
from sphinx_confidence.arrays import Floats, Ints

PENDING_BYTES = 1 << 18  # input waits until there is this much, because numpy is slow on small pieces
LONGEST_BLOCK = 253  # frames that the decoder's live buffer takes at once


class Piece(NamedTuple):
    data: bytes
    is_cepstra: bool
    whole: bool  # `full_utt`


class FeatureTracker:
    def __init__(self, config: Mapping[str, Any], bank: Filterbank, mean: Floats | None) -> None:
        self._front_end, self._bank = FrontEnd(bank), bank
        self._mean = None if mean is None else CepstralMean(mean)
        self._live = config["cmn"] in ("live", "prior")
        self._unit_variance, self._gain_control = config["varnorm"], config["agc"]
        self._sample_type = ">i2" if config["input_endian"] == "big" else "<i2"
        self._ring = 2 * FeatureLayout(config["feat"]).window + 1  # the decoder's buffer of cepstra, in frames
        self._pending: list[Piece] = []
        self._pending_bytes, self._ending = 0, False
        self.start()

    def start(self) -> None:
        self._catch_up()
        self._front_end.start()
        self._log_mel = [np.zeros((0, self._bank.nfilt), dtype=np.float32)]
        self._cepstra = [np.zeros((0, self._bank.ncep), dtype=np.float32)]
        self._samples = self.first_frame = self.end_frame = 0

    def add(self, piece: Piece) -> None:
        self._pending.append(piece)
        self._pending_bytes += len(piece.data)
        if self._pending_bytes > PENDING_BYTES:
            self._catch_up()

    def end(self) -> None:
        self._ending = True

    def features(self) -> tuple[Floats, Floats]:
        """Log mel spectra and normalised cepstra, from `first_frame` on."""
        self._catch_up()
        if len(self._log_mel) > 1:
            self._log_mel, self._cepstra = [np.concatenate(self._log_mel)], [np.concatenate(self._cepstra)]
        log_mel, cepstra = self._log_mel[0], self._cepstra[0]
        if self._gain_control != "none" and len(cepstra):
            cepstra = cepstra.copy()
            cepstra[:, 0] -= cepstra[:, 0].min() if self._gain_control == "noise" else cepstra[:, 0].max()
        return log_mel, cepstra

    def keep_last(self, frames: int) -> None:
        self.features()
        self._log_mel, self._cepstra = [self._log_mel[0][-frames:].copy()], [self._cepstra[0][-frames:].copy()]
        self.first_frame = self.end_frame - len(self._log_mel[0])

    def set_mean(self, mean: Floats | None) -> None:
        """With None, bring the mean up to date instead."""
        self._catch_up()
        if self._mean:
            self._mean.update() if mean is None else self._mean.reset(mean)

    def forget_noise(self) -> None:
        self._catch_up()
        self._front_end.forget_noise()

    def _catch_up(self) -> None:
        pending, ending = self._pending, self._ending
        self._pending, self._pending_bytes, self._ending = [], 0, False
        for (is_cepstra, whole), group in groupby(pending, key=lambda piece: piece[1:]):
            pieces = [piece.data for piece in group]
            for run in [[data] for data in pieces] if whole else [pieces]:
                (self._add_cepstra if is_cepstra else self._add_samples)(run, whole)
        if ending and self._samples:
            self._add_samples([b""], whole=False, last=True)
        if ending and self._live and self._mean:
            self._mean.update()

    def _add_samples(self, pieces: list[bytes], whole: bool, last: bool = False) -> None:
        samples, bank = np.frombuffer(b"".join(pieces), self._sample_type), self._bank
        log_mel = self._front_end.feed(samples, last or whole)
        totals = self._samples + np.cumsum([0, *map(len, pieces)]) // 2
        complete = np.maximum((totals - bank.frame_size) // bank.frame_shift + 1, 0)
        self._samples = 0 if whole else int(totals[-1])
        if whole:
            self._front_end.start()
            self._ring = max(self._ring, len(log_mel))
        self._append(log_mel, log_mel @ bank.to_cepstra, complete - complete[0], whole, self._ring)

    def _add_cepstra(self, pieces: list[bytes], whole: bool) -> None:
        values = np.frombuffer(b"".join(pieces), np.float32).reshape(-1, self._bank.ncep).astype(float)
        edges = np.cumsum([0, *map(len, pieces)]) // (4 * self._bank.ncep)
        self._append((values @ self._bank.from_cepstra).astype(np.float32), values, edges, whole, 1 << 30)

    def _append(self, log_mel: Floats, cepstra: Floats, edges: Ints, whole: bool, ring: int) -> None:
        self._live |= not whole  # for good, as in the decoder
        if self._mean and not self._live:
            cepstra = self._mean.batch(cepstra, self._unit_variance)
        elif self._mean:
            # The decoder's blocks end with each piece, when its buffer is full, and where the buffer wraps around.
            counts = np.arange(1, len(cepstra) + 1)
            in_piece = counts - edges[np.searchsorted(edges, counts, side="right") - 1]
            ends = (in_piece % min(ring, LONGEST_BLOCK) == 0) | ((self.end_frame + counts) % ring == 0)
            cepstra = self._mean.live(cepstra, counts[ends & (not whole) | (counts == len(cepstra))])
        self._log_mel.append(log_mel)
        self._cepstra.append(cepstra.astype(np.float32))
        self.end_frame += len(log_mel)
