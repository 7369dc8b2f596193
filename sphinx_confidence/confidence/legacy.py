"""What only model files of formats 1 and 2 need: their convolutional networks, and format 1's lattice rescoring.

The networks are dilated convolutions, on mel spectra or on Whisper tiny's encoder.
"""

import zlib
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.acoustics.network import PhoneNetwork, Posteriors, in_blocks
from sphinx_confidence.acoustics.whisper import TINY, Encoder, load_encoder
from sphinx_confidence.arrays import Bools, Floats, Samples
from sphinx_confidence.confidence.sugeno import finite, require
from sphinx_confidence.measures.context import neighbour_measures
from sphinx_confidence.measures.evidence import Evidence
from sphinx_confidence.measures.lattice import lattice_measures
from sphinx_confidence.measures.network import NetworkOutput
from sphinx_confidence.search.lattice import Links, word_links
from sphinx_confidence.search.scores import span_scores
from sphinx_confidence.snapshot import Lattice

LOWEST_INPUT = -16.0  # nats below the speech level; digital silence lies far lower than anything heard in training
INPUT_SCALE = 0.25
BLOCK_STEPS = 512
SYLLABLE_FRAMES = 12  # the peak is taken over as many, so that a click does not set it
DEEPEST_FLOOR = 10.0  # nats below the peak
WHISPER_BLOCKS = 1100, 60  # frames at most, and those of each margin
WIDEST_REACH = 1000  # steps
ENCODER_LAYERS = range(1, 5)

TOO_SHORT = -30.0  # the score for each frame of a link with fewer frames than states
# Weights of (the decoder's log posterior, its acoustic score, the network's score) in each rescoring. The second
# takes the decoder's acoustic score out again, and listens to the network with a weak language model.
RESCORINGS = {"rescored": (0.8, 0.0, 0.12), "heard": (0.2, -0.01, 0.12)}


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
        """Returns logits [frame, output] for inputs [row, channel]."""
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
    """Returns the loud frames by the peak and the floor, which unlike the mean do not move with long pauses."""
    span = min(SYLLABLE_FRAMES, len(level))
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
    """Returns the spectra relative to the mean of the loud frames."""
    loud = LOUD_FRAMES[loudness](log_mel.mean(axis=1))
    return (np.maximum(log_mel - log_mel[loud].mean(axis=0), LOWEST_INPUT) * INPUT_SCALE).astype(np.float32)


def add_rescored_measures(
    evidence: Evidence, lattice: Lattice, network_output: NetworkOutput, network: PhoneNetwork, mdef: ModelDefinition
) -> None:
    """Adds what a format 1 file's fusions take from the stock lattice, which gets no second search under it."""
    scores = network_link_scores(lattice, mdef, network_output.posteriors.states, network.log_priors)
    for prefix, posteriors in rescored_posteriors(lattice, scores).items():
        evidence.words |= lattice_measures(word_links(lattice, posteriors), evidence.names, evidence.lexical, prefix)
    neighbours = neighbour_measures(evidence.words, evidence.lexical, len(network_output.speech))
    evidence.add(neighbours, {"utterance_rescored_max": evidence.words["rescored_max"].mean()})


def lattice_links(lattice: Lattice) -> Links:
    last = np.array([len(lattice.frames) - 1])
    return Links(lattice.sources, lattice.targets, lattice.starts, np.array([0]), last)


def network_link_scores(lattice: Lattice, mdef: ModelDefinition, log_posteriors: Floats, log_priors: Floats) -> Floats:
    """Returns the best alignment of each link's word with the network's scores. A filler is one state."""
    per_phone = mdef.states_per_phone
    scores = log_posteriors - log_priors
    scores = np.column_stack([scores, scores[:, mdef.fillers.repeat(per_phone)].max(axis=1)])
    states = [
        [mdef.ids[phone] * per_phone + state for phone in phones for state in range(per_phone)] or [len(log_priors)]
        for phones in lattice.pronunciations
    ]
    sizes, entries = np.array(list(map(len, states))), lattice.entries[lattice.sources]
    lengths = lattice.ends - lattice.starts
    fits = span_scores([scores], np.concatenate(states), sizes, entries, lattice.starts, lengths)
    return np.maximum(fits, TOO_SHORT * lengths)


def rescored_posteriors(lattice: Lattice, network_scores: Floats) -> dict[str, Floats]:
    """Returns the links' posteriors in each rescoring.

    The file has no language model scores. But a link's posterior, given its source node, defines the same
    distribution over paths as the scores did, so that stands in for them.
    """
    given_source = np.log(lattice.posteriors / np.bincount(lattice.sources, lattice.posteriors)[lattice.sources])
    scores = np.column_stack([given_source, lattice.acoustic, network_scores])
    links = lattice_links(lattice)
    return {name: links.posteriors(scores @ weights) for name, weights in RESCORINGS.items()}


def describe_convolutional(network: PhoneNetwork) -> dict[str, Any]:
    assert isinstance(network, MelConvolutions | WhisperHead)
    description: dict[str, Any] = {"kind": network.kind, "shape": asdict(network.layers.shape)}
    if isinstance(network, WhisperHead):
        return description | {"encoder_layers": network.encoder_layers}
    return description | {"loudness": network.loudness}


def convolutional_arrays(network: PhoneNetwork) -> dict[str, Any]:
    assert isinstance(network, MelConvolutions | WhisperHead)
    arrays = {}
    for i, (weights, biases) in enumerate(zip(network.layers.weights, network.layers.biases, strict=True)):
        arrays[f"network_weights_{i}"] = weights.astype(np.float16)
        arrays[f"network_biases_{i}"] = biases
    return arrays


def parse_convolutional(description: dict[str, Any], archive: Any, log_priors: Floats) -> PhoneNetwork:
    """Returns a network as formats 1 and 2 had them. `calibrate` carries one over into a new file."""
    shape = Shape(**description["shape"] | {"dilations": tuple(description["shape"]["dilations"])})
    require(min(shape.stride, shape.frames, shape.lead + 1, *shape.dilations) > 0, "bad network shape")
    require(shape.reach <= WIDEST_REACH, "bad network shape")
    numbers = range(len(shape.dilations) + 2)
    weights = tuple(finite(archive[f"network_weights_{i}"], np.float32) for i in numbers)
    biases = tuple(finite(archive[f"network_biases_{i}"], np.float32) for i in numbers)
    layers = Convolutions(shape, weights, biases)
    logits = layers(np.zeros((1, len(weights[0]) // shape.window)))  # fails if the layers do not fit
    neighbours = logits.shape[1] - len(log_priors)
    require(neighbours > 0 and neighbours % 2 == 0, "bad network")
    if description["kind"] == WhisperHead.kind:
        encoder_layers = tuple(description["encoder_layers"])
        require(encoder_layers and all(layer in ENCODER_LAYERS for layer in encoder_layers), "bad encoder layers")
        return WhisperHead(layers, log_priors, encoder_layers)
    require(description["kind"] == MelConvolutions.kind and description["loudness"] in LOUD_FRAMES, "unknown network")
    return MelConvolutions(layers, log_priors, description["loudness"])


def from_format_1(description: dict[str, Any], archive: Any) -> dict[str, Any]:
    """Returns the description in today's layout. Every network had one shape, and there was no second search."""
    shape = {"window": 9, "stride": 3, "frames": 3, "dilations": [1, 1, 2, 3, 2, 1]}
    network = {"kind": "small", "shape": shape, "loudness": "mean"} if "network_log_priors" in archive else None
    return description | {"network": network, "corrected": {}}
