"""PocketSphinx's noise removal, on blocks of mel energies."""

from collections.abc import Callable
from functools import cache

import numpy as np

from sphinx_confidence.arrays import Floats

MAX_GAIN = 20.0
POWER_MEMORY = 0.7
PEAK_MEMORY = 0.85
MASK_LEVEL = 0.2
TRACKER_MEMORY = (0.995, 0.5)  # rising, falling
SMOOTHING_BANDS = 4


class NoiseRemover:
    """Keeps its estimates from one call to the next, as the decoder does between utterances."""

    def __init__(self) -> None:
        self._state: tuple[Floats, ...] | None = None

    def __call__(self, energies: Floats) -> Floats:
        """Clean [frame, ..., band]; axes in between are independent signals."""
        if not len(energies):
            return energies
        first = energies[0]
        power, noise, floor, peak = self._state or (first, first / MAX_GAIN, first / MAX_GAIN, 0 * first)
        power = _decay(power, (1 - POWER_MEMORY) * energies, POWER_MEMORY, np.add)[1:]
        noise = _lower_envelope(noise, power)
        signal = np.maximum(power - noise, 1.0)
        floor = _lower_envelope(floor, signal)
        peak = _decay(peak, signal, PEAK_MEMORY, np.maximum)
        self._state = power[-1].copy(), noise[-1].copy(), floor[-1].copy(), peak[-1].copy()
        faded = PEAK_MEMORY * peak[:-1]
        signal = np.maximum(np.where(signal < PEAK_MEMORY * faded, MASK_LEVEL * faded, signal), floor)
        gain = np.maximum(signal / np.maximum(power, signal / MAX_GAIN), 1 / MAX_GAIN)
        return energies * (gain @ _smoothing(energies.shape[-1]))


def _decay(start: Floats, inputs: Floats, memory: float, merge: Callable[..., Floats]) -> Floats:
    """`y[t] = merge(memory * y[t - 1], inputs[t])`, with `start` in front, by doubling instead of frame by frame."""
    values, step = np.concatenate([start[None], inputs]), 1
    while step < len(values) and memory**step > 1e-18:
        merge(values[step:], memory**step * values[:-step], out=values[step:])
        step *= 2
    return values


def _lower_envelope(level: Floats, inputs: Floats) -> Floats:
    # Rising slowly and falling fast is the lower of the two updates, which needs no branch.
    memory = np.multiply.outer(TRACKER_MEMORY, np.ones_like(level))
    pulls = (1 - memory) * inputs[:, None]
    envelope, both = np.empty_like(inputs), np.empty_like(memory)
    slow, fast = both
    for pull, out in zip(pulls, envelope, strict=True):
        slow[...] = fast[...] = level
        both *= memory
        both += pull
        level = np.minimum(slow, fast, out=out)
    return envelope


@cache
def _smoothing(bands: int) -> Floats:
    near = np.abs(np.subtract.outer(np.arange(bands), np.arange(bands))) <= SMOOTHING_BANDS
    return near / near.sum(axis=0)
