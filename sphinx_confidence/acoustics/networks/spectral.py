"""What the networks on Whisper's features share: named weights, and listening block by block."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import ClassVar

import numpy as np

from sphinx_confidence.acoustics.networks.posteriors import Posteriors
from sphinx_confidence.acoustics.networks.whisper import SHIFT, whisper_spectra
from sphinx_confidence.arrays import Floats, Samples

BLOCK_FRAMES = 900  # at most; with its margins a block is about as long as the longest examples of training
MARGIN_FRAMES = 80


@dataclass(frozen=True, eq=False)
class SpectralNetwork:
    kind: ClassVar[str]  # as users name it
    architecture: ClassVar[str]  # as the model file does
    needs_samples: ClassVar[bool] = True
    weights: Mapping[str, Floats]
    log_priors: Floats  # [base state], the states' shares of the training frames

    def logits(self, spectra: Floats) -> Floats:
        """[frame, output], for spectra [frame, band]. There may be a few frames more."""
        raise NotImplementedError

    def posteriors(self, log_mel: Floats, samples: Samples | None) -> Posteriors:
        """For 16 kHz samples. The decoder's spectra only say how many frames there are."""
        assert samples is not None
        return Posteriors.from_logits(in_blocks(self.logits, samples, len(log_mel)), len(self.log_priors))

    @cached_property
    def digest(self) -> int:
        """A checksum that tells one training from another, and survives the model file's half precision."""
        return zlib.crc32(self.weights["output.weight"].astype(np.float16).tobytes())


def in_blocks(
    logits: Callable[[Floats], Floats],
    samples: Samples,
    frames: int,
    block: int = BLOCK_FRAMES,
    margin: int = MARGIN_FRAMES,
) -> Floats:
    """Logits [frame, output] for 16 kHz samples, from overlapping blocks, so that the cost is linear."""
    parts = []
    for start, end in pairwise(np.linspace(0, frames, -(-frames // block) + 1).astype(int).tolist()):
        first = max(start - margin, 0)
        spectra = whisper_spectra(samples[first * SHIFT :], min(end + margin, frames) - first)
        parts.append(logits(spectra)[start - first : end - first])
    return np.concatenate(parts)
