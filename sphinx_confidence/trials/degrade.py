"""Spoil a waveform the way rooms and telephones do, to fit and test under those conditions."""

import numpy as np
import soxr
from scipy.signal import fftconvolve, lfilter

from sphinx_confidence.arrays import Samples, to_samples


def noisy(samples: Samples, rate: int, rng: np.random.Generator) -> Samples:
    """Add coloured noise at 10 to 25 dB below the signal, and a room's echo half of the time."""
    signal = samples.astype(np.float64)
    level = signal.std()
    if rng.random() < 0.5:
        length = int(rng.uniform(0.2, 0.5) * rate)
        response = rng.normal(size=length) * 10.0 ** (-3 * np.arange(length) / length)
        response *= rng.uniform(0.2, 0.6) / np.linalg.norm(response)
        response[0] = 1.0
        signal = fftconvolve(signal, response)[: len(signal)]
    noise = lfilter([1.0], [1.0, -rng.uniform(0.0, 0.98)], rng.normal(size=len(signal)))
    return to_samples(signal + noise / noise.std() * level * 10 ** (-rng.uniform(10, 25) / 20))


def narrowband(samples: Samples, rate: int) -> Samples:
    """The same audio after a trip through 8 kHz."""
    return to_samples(soxr.resample(soxr.resample(samples.astype(np.float32), rate, 8000), 8000, rate))
