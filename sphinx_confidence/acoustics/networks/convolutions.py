"""The networks of model files in formats 1 and 2: dilated convolutions, on mel spectra or on Whisper tiny's encoder."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from sphinx_confidence.acoustics.networks.hub import TINY, load_encoder
from sphinx_confidence.acoustics.networks.posteriors import Posteriors
from sphinx_confidence.acoustics.networks.spectral import in_blocks
from sphinx_confidence.acoustics.networks.whisper import Encoder
from sphinx_confidence.arrays import Bools, Floats, Samples

LOWEST_INPUT = -16.0  # nats below the speech level; digital silence lies far lower than anything heard in training
INPUT_SCALE = 0.25
BLOCK_STEPS = 512
SYLLABLE = 12  # frames; the peak is taken over as many, so that a click does not set it
DEEPEST_FLOOR = 10.0  # nats below the peak
WHISPER_BLOCKS = 1100, 60  # frames at most, and those of each margin


@dataclass(frozen=True)
class Shape:
    window: int  # rows of input that one step of the first layer sees
    stride: int  # rows of input for each step
    frames: int  # of output for each step
    dilations: tuple[int, ...]  # in steps, one for each residual layer

    @property
    def lead(self) -> int:
        """The rows that a step sees before its own."""
        return (self.window - self.stride) // 2

    @property
    def reach(self) -> int:
        """The steps on each side that can change an output."""
        return sum(self.dilations) + self.window // self.stride


@dataclass(frozen=True, eq=False)
class Convolutions:
    """A first layer, dilated convolutions with residual connections, and a last layer."""

    shape: Shape
    weights: tuple[Floats, ...]  # [input, output]
    biases: tuple[Floats, ...]

    def __call__(self, inputs: Floats) -> Floats:
        """Logits [frame, output] for inputs [row, channel]."""
        shape = self.shape
        steps = -(-len(inputs) // shape.stride)
        padded = np.zeros((steps * shape.stride + 2 * shape.lead, inputs.shape[1]), dtype=np.float32)
        padded[shape.lead : shape.lead + len(inputs)] = inputs
        taps = padded[np.arange(steps)[:, None] * shape.stride + np.arange(shape.window)]
        hidden = np.maximum(taps.reshape(steps, -1) @ self.weights[0] + self.biases[0], 0)
        for dilation, weights, bias in zip(shape.dilations, self.weights[1:-1], self.biases[1:-1], strict=True):
            taps = np.zeros((steps, 3, hidden.shape[1]), dtype=np.float32)
            taps[dilation:, 0] = hidden[:-dilation]
            taps[:, 1] = hidden
            taps[:-dilation, 2] = hidden[dilation:]
            hidden += np.maximum(taps.reshape(steps, -1) @ weights + bias, 0)
        return (hidden @ self.weights[-1] + self.biases[-1]).reshape(steps * shape.frames, -1)


@dataclass(frozen=True, eq=False)
class Convolutional:
    layers: Convolutions
    log_priors: Floats  # [base state], the states' shares of the training frames

    @cached_property
    def digest(self) -> int:
        """A checksum that tells one training from another, and survives the model file's half precision."""
        return zlib.crc32(self.layers.weights[-1].astype(np.float16).tobytes())


@dataclass(frozen=True, eq=False)
class WhisperHead(Convolutional):
    """The large network, on some layers of the frozen encoder."""

    kind: ClassVar[str] = "large"
    needs_samples: ClassVar[bool] = True
    encoder_layers: tuple[int, ...]

    @cached_property
    def encoder(self) -> Encoder:
        return load_encoder(TINY)

    def logits(self, spectra: Floats) -> Floats:
        return self.layers(self.encoder.layers(spectra, self.encoder_layers))

    def posteriors(self, log_mel: Floats, samples: Samples | None) -> Posteriors:
        assert samples is not None
        logits = in_blocks(self.logits, samples, len(log_mel), *WHISPER_BLOCKS)
        return Posteriors.from_logits(logits, len(self.log_priors))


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
class MelConvolutions(Convolutional):
    """The small network, on the decoder's own log mel spectra."""

    kind: ClassVar[str] = "small"
    needs_samples: ClassVar[bool] = False
    loudness: str = "peak"  # a key of LOUD_FRAMES

    def posteriors(self, log_mel: Floats, samples: Samples | None = None) -> Posteriors:
        inputs = _relative(log_mel, self.loudness)
        block = BLOCK_STEPS * self.layers.shape.stride
        margin = self.layers.shape.reach * self.layers.shape.stride
        parts = []
        for start in range(0, len(inputs), block):
            first = max(start - margin, 0)
            parts.append(self.layers(inputs[first : start + block + margin])[start - first :][:block])
        return Posteriors.from_logits(np.concatenate(parts)[: len(inputs)], len(self.log_priors))


def _relative(log_mel: Floats, loudness: str) -> Floats:
    """Spectra relative to the mean of the loud frames."""
    loud = LOUD_FRAMES[loudness](log_mel.mean(axis=1))
    return (np.maximum(log_mel - log_mel[loud].mean(axis=0), LOWEST_INPUT) * INPUT_SCALE).astype(np.float32)
