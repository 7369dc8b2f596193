"""The large network: our own head on Whisper's frozen encoder."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sphinx_confidence.acoustics.networks.convolutions import Convolutions, Shape
from sphinx_confidence.acoustics.networks.hub import load_encoder
from sphinx_confidence.acoustics.networks.posteriors import Posteriors
from sphinx_confidence.acoustics.networks.whisper import SHIFT, whisper_spectra
from sphinx_confidence.arrays import Floats, Samples

SHAPE = Shape(window=1, stride=1, frames=2, dilations=(1, 2, 3))
LAYERS = (2, 4)
BLOCK_FRAMES = 1100  # at most; with its margins a block is about as long as the longest clips of training
MARGIN_FRAMES = 60


@dataclass(frozen=True, eq=False)
class LargeNetwork:
    kind: ClassVar[str] = "large"
    layers: Convolutions
    log_priors: Floats  # [base state], the states' shares of the training frames
    encoder_layers: tuple[int, ...] = LAYERS

    def posteriors(self, log_mel: Floats, samples: Samples | None) -> Posteriors:
        """For 16 kHz samples. The spectra only say how many frames there are."""
        if samples is None:
            raise ValueError("the large network needs the waveform")
        frames = len(log_mel)
        edges = np.linspace(0, frames, -(-frames // BLOCK_FRAMES) + 1).astype(int).tolist()
        parts = []
        for start, end in zip(edges, edges[1:], strict=False):
            first = max(start - MARGIN_FRAMES, 0)
            spectra = whisper_spectra(samples[first * SHIFT :], min(end + MARGIN_FRAMES, frames) - first)
            logits = self.layers(load_encoder().layers(spectra, self.encoder_layers))
            parts.append(logits[start - first : end - first])
        return Posteriors.from_logits(np.concatenate(parts), len(self.log_priors))
