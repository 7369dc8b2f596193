"""A phone network as a description and arrays, for the model file."""

from dataclasses import asdict
from typing import Any

import numpy as np

from sphinx_confidence.acoustics.networks import (
    AdaptedWhisper,
    Conformer,
    MelConvolutions,
    PhoneNetwork,
    SpectralNetwork,
    WhisperHead,
)
from sphinx_confidence.acoustics.networks.adapted import MATRICES, WIDTH
from sphinx_confidence.acoustics.networks.convolutions import LOUD_FRAMES, Convolutions, Shape
from sphinx_confidence.acoustics.networks.whisper import BANDS
from sphinx_confidence.arrays import Floats
from sphinx_confidence.fusion.serial import finite, require

PREFIX = "network."
WIDEST_REACH = 1000  # steps
ENCODER_LAYERS = range(1, 5)


def describe_network(network: PhoneNetwork) -> dict[str, Any]:
    if isinstance(network, SpectralNetwork):
        return {"kind": network.kind, "architecture": network.architecture}
    description: dict[str, Any] = {"kind": network.kind, "shape": asdict(network.layers.shape)}
    if isinstance(network, WhisperHead):
        return description | {"encoder_layers": network.encoder_layers}
    return description | {"loudness": network.loudness}


def network_arrays(network: PhoneNetwork) -> dict[str, Any]:
    arrays = {"network_log_priors": network.log_priors}
    if isinstance(network, SpectralNetwork):
        return arrays | {PREFIX + name: values.astype(np.float16) for name, values in network.weights.items()}
    for i, (weights, biases) in enumerate(zip(network.layers.weights, network.layers.biases, strict=True)):
        arrays[f"network_weights_{i}"] = weights.astype(np.float16)
        arrays[f"network_biases_{i}"] = biases
    return arrays


def parse_network(description: dict[str, Any], archive: Any) -> PhoneNetwork:
    log_priors = finite(archive["network_log_priors"], np.float32)
    if "architecture" not in description:
        return _convolutional(description, archive, log_priors)
    weights = {
        name.removeprefix(PREFIX): finite(archive[name], np.float32) for name in archive if name.startswith(PREFIX)
    }
    if description["architecture"] == AdaptedWhisper.architecture:
        _check_outputs(_adapted_outputs(weights), log_priors)
        return AdaptedWhisper(weights, log_priors)
    require(description["architecture"] == Conformer.architecture, "unknown network")
    network = Conformer(weights, log_priors)
    logits = network.logits(np.zeros((1, BANDS), dtype=np.float32))  # fails if the layers do not fit
    _check_outputs(logits.shape[1], log_priors)
    return network


def _adapted_outputs(weights: dict[str, Floats]) -> int:
    """The outputs for each frame. The weights are checked by their shapes, since the encoder may not be at hand."""
    outputs, rank = len(weights["output.bias"]) // 2, len(weights["down.conv1"])
    shapes = {"output.weight": (2 * outputs, WIDTH), "output.bias": (2 * outputs,)}
    for key, (rows, columns) in MATRICES.items():
        shapes |= {f"up.{key}": (rows, rank), f"down.{key}": (rank, columns)}
    require({name: values.shape for name, values in weights.items()} == shapes, "bad network")
    return outputs


def _check_outputs(outputs: int, log_priors: Floats) -> None:
    """They are the states, the phones twice, and a flag."""
    phones = (outputs - len(log_priors)) // 2
    require(log_priors.ndim == 1 and phones > 0 and len(log_priors) % phones == 0, "bad network")


def _convolutional(description: dict[str, Any], archive: Any, log_priors: Floats) -> PhoneNetwork:
    """A network as formats 1 and 2 had them. `calibrate` carries one over into a new file."""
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
