"""The trained part of either network: a first layer, dilated convolutions with residual connections, and a last."""

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sphinx_confidence.arrays import Floats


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

    @cached_property
    def digest(self) -> int:
        """Tells one training from another, and survives the model file, which stores half precision."""
        return zlib.crc32(self.weights[-1].astype(np.float16).tobytes())
