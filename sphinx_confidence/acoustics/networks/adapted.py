"""The large network: the encoder of Whisper base, with our updates of low rank and our output layer."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from sphinx_confidence.acoustics.networks.hub import BASE, load_encoder
from sphinx_confidence.acoustics.networks.spectral import SpectralNetwork
from sphinx_confidence.acoustics.networks.whisper import BANDS, Encoder
from sphinx_confidence.arrays import Floats

WIDTH = 512
DEPTH = 6
LAYER = {f"self_attn/{part}_proj": (WIDTH, WIDTH) for part in ("q", "k", "v", "out")}
LAYER |= {"fc1": (4 * WIDTH, WIDTH), "fc2": (WIDTH, 4 * WIDTH)}
MATRICES = {"conv1": (WIDTH, 3 * BANDS), "conv2": (WIDTH, 3 * WIDTH)}  # the shapes of those that are updated
MATRICES |= {f"layers/{number}/{name}": shape for number in range(DEPTH) for name, shape in LAYER.items()}


@dataclass(frozen=True, eq=False)
class AdaptedWhisper(SpectralNetwork):
    kind: ClassVar[str] = "large"
    architecture: ClassVar[str] = "adapted-whisper"

    @cached_property
    def encoder(self) -> Encoder:
        """Whisper's, with the updates added once, so that they cost nothing afterwards."""
        merged = dict(load_encoder(BASE).weights)
        for key in (name.removeprefix("up.") for name in self.weights if name.startswith("up.")):
            matrix = merged[f"{key.replace('/', '.')}.weight"]
            matrix += (self.weights[f"up.{key}"] @ self.weights[f"down.{key}"]).reshape(matrix.shape)
        return Encoder(merged)

    def logits(self, spectra: Floats) -> Floats:
        whisper = self.encoder.weights
        hidden = self.encoder.layers(spectra, [self.encoder.depth])
        hidden = hidden * whisper["layer_norm.weight"] + whisper["layer_norm.bias"]
        return (hidden @ self.weights["output.weight"].T + self.weights["output.bias"]).reshape(2 * len(hidden), -1)
