"""The small and the large phone network in numpy, and the posteriors that they give each frame."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle, pairwise
from typing import ClassVar, Protocol

import numpy as np

from sphinx_confidence.acoustics.whisper import (
    BANDS,
    BASE,
    SHIFT,
    Encoder,
    attend,
    load_encoder,
    standardise,
    whisper_spectra,
    windows,
)
from sphinx_confidence.arrays import Bools, Floats, Ints, Samples, sigmoid

# What a phone network makes of each frame.


@dataclass(frozen=True, eq=False)
class Posteriors:
    """Log posteriors for each frame."""

    states: Floats  # [frame, base state]
    left: Floats  # [frame, phone]: the phone before the one being spoken
    right: Floats  # and the one after it
    background: Floats  # [frame]: the probability of speech by another voice, behind the main one

    @classmethod
    def from_logits(cls, logits: Floats, states: int) -> "Posteriors":
        """The columns are the base states, the phones twice, and the background flag if the network has one."""
        phones, has_flag = divmod(logits.shape[1] - states, 2)
        heads = [logits[:, start:end] for start, end in pairwise([0, states, states + phones, states + 2 * phones])]
        background = sigmoid(logits[:, -1]) if has_flag else np.zeros(len(logits), dtype=np.float32)
        return cls(_log_softmax(heads[0]), _log_softmax(heads[1]), _log_softmax(heads[2]), background)

    def at(self, frames: slice | Ints) -> "Posteriors":
        """In single precision, whatever they were stored in."""
        return Posteriors(*(head[frames].astype(np.float32) for head in vars(self).values()))

    def foreground(self, fillers: Bools, pause: int) -> "Posteriors":
        """The posteriors with background speech taken as the state `pause`. `fillers` marks the states of no speech."""
        if not self.background.any():
            return self
        states = np.exp(self.states)
        speech = np.maximum(states @ ~fillers, np.float32(1e-6))
        behind = np.minimum(self.background, speech)
        states[:, ~fillers] *= (1 - behind / speech)[:, None]
        states[:, pause] += behind
        return replace(self, states=np.log(np.maximum(states, np.float32(1e-17))), background=behind)

    def phones(self, states_per_phone: int) -> Floats:
        """Probabilities [frame, phone]."""
        probabilities = np.exp(self.states)
        return np.add.reduce([probabilities[:, state::states_per_phone] for state in range(states_per_phone)])


def _log_softmax(logits: Floats) -> Floats:
    shifted = np.maximum(logits - logits.max(axis=1, keepdims=True, initial=-np.inf), np.float32(-40))
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True).clip(min=1))  # a head may have no columns


# What the networks on Whisper's features share: named weights, and listening block by block.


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


# The small network: a Conformer at 25 steps a second, all of whose weights are ours.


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
            if kind == "attention":
                wide = attend(*wide.reshape(len(wide), 3, -1).swapaxes(0, 1))
            else:
                np.maximum(wide, 0, out=wide)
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


# The large network: the encoder of Whisper base, with our updates of low rank and our output layer.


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


class PhoneNetwork(Protocol):
    """What scoring needs of a network, whether it is one of these or one from an older model file."""

    kind: ClassVar[str]
    needs_samples: ClassVar[bool]

    @property
    def log_priors(self) -> Floats: ...

    @property
    def digest(self) -> int: ...

    def posteriors(self, log_mel: Floats, samples: Samples | None) -> Posteriors: ...
