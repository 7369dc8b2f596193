"""Fresh distortions of the phone network's training data, made on mel energies, where they cost almost nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from sphinx_confidence.acoustics.filterbank import Filterbank
from sphinx_confidence.acoustics.frontend import log_energy
from sphinx_confidence.acoustics.networks.small import network_inputs
from sphinx_confidence.acoustics.noise import NoiseRemover
from sphinx_confidence.arrays import Floats, Ints

UNLABELLED = -100


@dataclass(frozen=True, eq=False)
class LabelledFrames:
    energies: Floats  # [frame, band], before noise removal
    labels: Ints  # [frame, (base state, left phone, right phone)]


@dataclass(frozen=True, eq=False)
class Augmenter:
    bank: Filterbank
    noises: Sequence[Floats]  # mel energies of recordings without a transcript
    rng: np.random.Generator

    def batch(self, clips: Sequence[LabelledFrames], frames: int) -> tuple[Floats, Ints]:
        """Network inputs [clip, frame, band] and labels. Stretching each clip to `frames` changes its speed."""
        energies, labels = zip(*(self._stretch(clip, frames) for clip in clips), strict=True)
        heard = np.stack([self._spoil(self._warp(part)) for part in energies], axis=1)
        cleaned = NoiseRemover()(heard) if self.bank.remove_noise else heard
        return np.stack([self._inputs(part) for part in log_energy(cleaned).swapaxes(0, 1)]), np.stack(labels)

    def _stretch(self, clip: LabelledFrames, frames: int) -> tuple[Floats, Ints]:
        at = np.linspace(0, len(clip.energies) - 1, frames).round().astype(int)
        return clip.energies[at].astype(float), clip.labels[at]

    def _warp(self, energies: Floats) -> Floats:
        """Another vocal tract length."""
        centres, bands = self.bank.corners[1], np.arange(self.bank.nfilt)
        source = np.interp(centres * np.exp(self.rng.uniform(-0.13, 0.13)), centres, bands)
        return energies @ np.maximum(1 - np.abs(bands[:, None] - source), 0)

    def _spoil(self, energies: Floats) -> Floats:
        rng, bands = self.rng, self.bank.nfilt
        if rng.random() < 0.3:  # a room: energy decays by 60 dB in 0.15 to 0.8 s
            decay = 10 ** (-6 / (rng.uniform(0.15, 0.8) * self.bank.frate))
            tail = lfilter([0, 1 - decay], [1, -decay], energies, axis=0)
            energies = energies + tail * rng.gamma(4, 0.25, energies.shape) * 10 ** rng.uniform(-1.3, 0)
        if rng.random() < 0.45:
            if self.noises and rng.random() < 0.5:
                source = self.noises[int(rng.integers(len(self.noises)))]
                noise = source.take(np.arange(len(energies)) + rng.integers(len(source)), axis=0, mode="wrap")
            else:
                colour = np.exp(np.linspace(0, rng.uniform(-3, 5), bands))
                noise = rng.gamma(np.linspace(1.5, 12, bands), 1, energies.shape) * colour
            energies = energies + noise * (energies.mean() / (noise.mean() + 1e-9) * 10 ** -rng.uniform(0.7, 3))
        if rng.random() < 0.15:  # 8 kHz audio: nothing but quantisation noise above its band
            lost = self.bank.corners[1] > rng.uniform(3500, 4200)
            energies[:, lost] = rng.gamma(8, rng.uniform(0.02, 0.3), (len(energies), lost.sum()))
        return energies * 10 ** rng.uniform(-1, 0.5)

    def _inputs(self, log_mel: Floats) -> Floats:
        rng, bands = self.rng, self.bank.nfilt
        if rng.random() < 0.1:  # all that is left of the spectrum when the caller supplies cepstra
            log_mel = log_mel @ self.bank.to_cepstra @ self.bank.from_cepstra
        inputs = network_inputs(log_mel) * np.float32(rng.uniform(0.85, 1.15))
        # The mean of a short utterance is off by the colour of its few phones.
        inputs += np.cos(np.outer(np.linspace(0, np.pi, bands), np.arange(5))) @ rng.normal(0, 0.06, 5)
        low = rng.integers(bands)
        inputs[:, low : low + rng.integers(4)] = 0
        return inputs
