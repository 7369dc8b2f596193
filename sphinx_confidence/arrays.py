"""Names for the arrays that pass between the layers, and the small operations that all of them need."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[Any]
Ints = NDArray[Any]
Bools = NDArray[np.bool_]
Samples = NDArray[np.int16]


def sigmoid(log_odds: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(0.5 * log_odds)


def logit(probability: Floats, margin: float = 1e-4) -> Floats:
    clipped = np.minimum(np.maximum(probability, margin), 1 - margin)
    return np.log(clipped / (1 - clipped))


def group_means(values: Floats, groups: Ints, count: int) -> Floats:
    """Returns the mean of `values` in each of `count` groups, and 0 for an empty group."""
    return np.bincount(groups, values, count) / np.maximum(np.bincount(groups, minlength=count), 1)


def spans(starts: Ints, lengths: Ints) -> Ints:
    """Returns the ranges `start : start + length`, joined."""
    return np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)


def distinct(*parts: Ints) -> Ints:
    """Returns all their values, once each and rising. A plain `np.unique` imports `numpy.ma`, which is slow."""
    return np.unique(np.concatenate(parts), return_counts=True)[0]


def by_frame(values: Floats, starts: Ints, ends: Ints) -> Floats:
    """Returns for each frame before the latest end the sum of the values whose spans cover it."""
    size = ends.max() + 1
    return (np.bincount(starts, values, size) - np.bincount(ends, values, size)).cumsum()[:-1]


def to_samples(signal: Floats) -> Samples:
    return signal.round().clip(-32768, 32767).astype(np.int16)


def span_amplitudes(samples: Samples, size: int) -> Floats:
    """Returns the amplitude of each whole span of `size` samples."""
    return samples[: len(samples) - len(samples) % size].reshape(-1, size).std(axis=1)


def squash(values: Floats) -> Floats:
    """Returns the values with a long tail drawn in, which suits linear consequents. Order and sign are kept."""
    return np.sign(values) * np.log1p(np.abs(values))
