"""Samples to log mel spectra, in pieces of any size, exactly as PocketSphinx frames them."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from sphinx_confidence.acoustics.filterbank import Filterbank
from sphinx_confidence.acoustics.noise import NoiseRemover
from sphinx_confidence.arrays import Floats, Samples

ENERGY_FLOOR = 1e-4
BLOCK_SAMPLES = 1 << 15  # keeps the spectra in cache, and memory flat


class MelEnergies:
    """Cuts one utterance into frames and sums their power spectra in mel bands."""

    def __init__(self, bank: Filterbank) -> None:
        self._bank = bank
        self._rest = np.zeros(0)
        self._previous = 0.0

    def feed(self, samples: Samples, last: bool = False) -> Floats:
        bank = self._bank
        signal = np.concatenate([[self._previous], samples])
        if bank.dither:  # the decoder's own random bits cannot be read; these have the same statistics
            signal[1:] += np.random.default_rng(len(self._rest)).random(len(samples)) < 0.25
        self._previous = signal[-1]
        signal = np.concatenate([self._rest, signal[1:] - bank.alpha * signal[:-1]])
        count = max(0, (len(signal) - bank.frame_size) // bank.frame_shift + 1)
        self._rest = signal[count * bank.frame_shift :].copy()
        if last and len(self._rest):
            signal = np.concatenate([signal, np.zeros(bank.frame_size)])
            count += 1
        frames = as_strided(signal, (count, bank.frame_size), (bank.frame_shift * signal.itemsize, signal.itemsize))
        if bank.remove_dc:
            frames = frames - frames.mean(axis=1, keepdims=True)
        padded = np.zeros((count, bank.fft_size))
        np.multiply(frames, bank.window, out=padded[:, : bank.frame_size])
        spectra = np.fft.rfft(padded)
        return (spectra.real**2 + spectra.imag**2) @ bank.filters


class FrontEnd:
    """One per decoder: the noise estimate carries over from one utterance to the next."""

    def __init__(self, bank: Filterbank) -> None:
        self.bank = bank
        self.forget_noise()
        self.start()

    def forget_noise(self) -> None:
        self._remove_noise = NoiseRemover()

    def start(self) -> None:
        self._energies = MelEnergies(self.bank)

    def feed(self, samples: Samples, last: bool = False) -> Floats:
        """Log mel spectra [frame, band] of the frames that these samples complete."""
        blocks = []
        for start in range(0, max(len(samples), 1), BLOCK_SAMPLES):
            end = start + BLOCK_SAMPLES
            energies = self._energies.feed(samples[start:end], last and end >= len(samples))
            blocks.append(log_energy(self._remove_noise(energies) if self.bank.remove_noise else energies))
        return np.concatenate(blocks)


def log_energy(energies: Floats) -> Floats:
    return np.log(energies + ENERGY_FLOOR).astype(np.float32)
