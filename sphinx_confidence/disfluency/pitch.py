"""Pitch and voicing, by autocorrelation."""

import numpy as np
import soxr
from scipy.fft import irfft, rfft

from sphinx_confidence.arrays import Floats, Samples

RATE = 4000
HOP = 40
LEAD = 28  # centres each window on the filterbank's
WINDOW = np.hanning(160).astype(np.float32)
SIZE = 256
LAG_RATE = 2 * RATE  # interpolated, for the short periods of a child's voice
LAGS = np.arange(LAG_RATE // 500, LAG_RATE // 65)
OCTAVE_COST = 0.04  # favours the period over its multiples


def track_pitch(samples: Samples, rate: int, frames: int) -> tuple[Floats, Floats]:
    """For each 10 ms: the pitch in octaves, and how periodic the sound is, from 0 to about 1."""
    low = np.pad(soxr.resample(samples.astype(np.float32), rate, RATE), (LEAD, len(WINDOW) + HOP))
    windows = low.take(HOP * np.arange(frames)[:, None] + np.arange(len(WINDOW)), mode="clip")
    periodic = _correlation((windows - windows.mean(axis=1, keepdims=True)) * WINDOW) / _correlation(WINDOW[None])
    best = (periodic - OCTAVE_COST * np.log2(LAGS, dtype=np.float32)).argmax(axis=1)
    return np.log2(LAG_RATE / LAGS[best], dtype=np.float32), periodic[np.arange(frames), best].clip(0, 1)


def _correlation(windows: Floats) -> Floats:
    products = irfft(np.abs(rfft(windows, SIZE)) ** 2, SIZE * LAG_RATE // RATE)
    return products[:, LAGS] / (products[:, :1] + 1e-3)
