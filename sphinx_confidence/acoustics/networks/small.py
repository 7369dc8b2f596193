"""The small network: convolutions on the decoder's own log mel spectra."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sphinx_confidence.acoustics.networks.convolutions import Convolutions, Shape
from sphinx_confidence.acoustics.networks.posteriors import Posteriors
from sphinx_confidence.arrays import Bools, Floats, Samples

SHAPE = Shape(window=9, stride=3, frames=3, dilations=(1, 1, 2, 3, 2, 1))
LOWEST_INPUT = -16.0  # nats below the speech level; digital silence lies far lower than anything heard in training
INPUT_SCALE = 0.25
BLOCK_STEPS = 512
SYLLABLE = 12  # frames; the peak is taken over as many, so that a click does not set it
DEEPEST_FLOOR = 10.0  # nats below the peak


def _above_the_mean(level: Floats) -> Bools:
    audible = level[level >= level.max() + LOWEST_INPUT / 2]
    return level >= min(audible.mean(), level.max())


def _nearer_the_peak(level: Floats) -> Bools:
    """The peak and the floor, unlike the mean, stay where they are however long the pauses last."""
    span = min(SYLLABLE, len(level))
    smooth = np.convolve(level, np.ones(span) / span, "valid")
    floor = max(smooth.min(), smooth.max() - DEEPEST_FLOOR)
    return level >= min((smooth.max() + floor) / 2, level.max())


# A network names the rule that it was trained with.
LOUD_FRAMES: dict[str, Callable[[Floats], Bools]] = {"mean": _above_the_mean, "peak": _nearer_the_peak}


@dataclass(frozen=True, eq=False)
class SmallNetwork:
    kind: ClassVar[str] = "small"
    layers: Convolutions
    log_priors: Floats  # [base state], the states' shares of the training frames
    loudness: str = "peak"  # a key of LOUD_FRAMES

    def posteriors(self, log_mel: Floats, samples: Samples | None = None) -> Posteriors:
        """The samples are for the large network's sake."""
        inputs = network_inputs(log_mel, self.loudness)
        block = BLOCK_STEPS * self.layers.shape.stride
        margin = self.layers.shape.reach * self.layers.shape.stride
        parts = []
        for start in range(0, len(inputs), block):
            first = max(start - margin, 0)
            parts.append(self.layers(inputs[first : start + block + margin])[start - first :][:block])
        return Posteriors.from_logits(np.concatenate(parts)[: len(inputs)], len(self.log_priors))


def network_inputs(log_mel: Floats, loudness: str = "peak") -> Floats:
    """Spectra relative to the mean of the loud frames."""
    loud = LOUD_FRAMES[loudness](log_mel.mean(axis=1))
    return (np.maximum(log_mel - log_mel[loud].mean(axis=0), LOWEST_INPUT) * INPUT_SCALE).astype(np.float32)
