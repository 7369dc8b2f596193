"""The small network: a Conformer at 25 steps a second, all of whose weights are ours."""

from dataclasses import dataclass
from itertools import cycle
from typing import ClassVar

import numpy as np

from sphinx_confidence.acoustics.networks.spectral import SpectralNetwork
from sphinx_confidence.acoustics.networks.whisper import attend, standardise, windows
from sphinx_confidence.arrays import Floats, sigmoid

BLOCK = ("convolution", "feed-forward", "attention", "convolution", "feed-forward")
STEP_FRAMES = 4


@dataclass(frozen=True, eq=False)
class Conformer(SpectralNetwork):
    kind: ClassVar[str] = "small"
    architecture: ClassVar[str] = "conformer"

    def logits(self, spectra: Floats) -> Floats:
        hidden = np.maximum(self._linear("conv1", windows(spectra, 5, stride=2)), 0)
        hidden = self._linear("conv2", windows(hidden, 5, stride=2))
        depth = sum(name.endswith("last.bias") for name in self.weights)
        for number, kind in zip(range(depth), cycle(BLOCK)):
            wide = self._linear(f"layers.{number}.first", standardise(hidden))
            if kind == "convolution":
                wide = self._gated_convolution(f"layers.{number}.taps", wide)
            wide = attend(*np.hsplit(wide, 3)) if kind == "attention" else np.maximum(wide, 0, out=wide)
            hidden += self._linear(f"layers.{number}.last", wide)
        return self._linear("output", standardise(hidden)).reshape(len(hidden) * STEP_FRAMES, -1)

    def _linear(self, name: str, inputs: Floats) -> Floats:
        weight = self.weights[f"{name}.weight"]
        outputs = inputs @ weight.reshape(len(weight), -1).T
        outputs += self.weights[f"{name}.bias"]
        return outputs

    def _gated_convolution(self, name: str, wide: Floats) -> Floats:
        """Along time, each channel by itself."""
        taps = np.ascontiguousarray(self.weights[f"{name}.weight"][:, 0].T)
        steps, width, reach = len(wide), taps.shape[1], len(taps) // 2
        gated = np.zeros((steps + 2 * reach, width), dtype=np.float32)
        gated[reach:-reach] = wide[:, :width] * sigmoid(wide[:, width:])
        return sum((gated[i : i + steps] * tap for i, tap in enumerate(taps)), self.weights[f"{name}.bias"])
