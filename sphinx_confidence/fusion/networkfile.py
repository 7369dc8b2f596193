"""A phone network as a description and arrays, for the model file."""

from dataclasses import asdict
from typing import Any

import numpy as np

from sphinx_confidence.acoustics.networks import LargeNetwork, PhoneNetwork, SmallNetwork
from sphinx_confidence.acoustics.networks.convolutions import Convolutions, Shape
from sphinx_confidence.acoustics.networks.small import LOUD_FRAMES
from sphinx_confidence.fusion.serial import finite, require

WIDEST_REACH = 1000  # steps
ENCODER_LAYERS = range(1, 5)


def describe_network(network: PhoneNetwork) -> dict[str, Any]:
    description: dict[str, Any] = {"kind": network.kind, "shape": asdict(network.layers.shape)}
    if isinstance(network, LargeNetwork):
        return description | {"encoder_layers": network.encoder_layers}
    return description | {"loudness": network.loudness}


def network_arrays(network: PhoneNetwork) -> dict[str, Any]:
    arrays = {"network_log_priors": network.log_priors}
    for i, (weights, biases) in enumerate(zip(network.layers.weights, network.layers.biases, strict=True)):
        arrays[f"network_weights_{i}"] = weights.astype(np.float16)
        arrays[f"network_biases_{i}"] = biases
    return arrays


def parse_network(description: dict[str, Any], archive: Any) -> PhoneNetwork:
    shape = Shape(**description["shape"] | {"dilations": tuple(description["shape"]["dilations"])})
    require(min(shape.stride, shape.frames, shape.lead + 1, *shape.dilations) > 0, "bad network shape")
    require(shape.reach <= WIDEST_REACH, "bad network shape")
    numbers = range(len(shape.dilations) + 2)
    weights = tuple(finite(archive[f"network_weights_{i}"], np.float32) for i in numbers)
    biases = tuple(finite(archive[f"network_biases_{i}"], np.float32) for i in numbers)
    layers = Convolutions(shape, weights, biases)
    log_priors = finite(archive["network_log_priors"], np.float32)
    logits = layers(np.zeros((1, len(weights[0]) // shape.window)))  # fails if the layers do not fit
    neighbours = logits.shape[1] - len(log_priors)
    require(neighbours > 0 and neighbours % 2 == 0, "bad network")
    if description["kind"] == LargeNetwork.kind:
        encoder_layers = tuple(description["encoder_layers"])
        require(encoder_layers and all(layer in ENCODER_LAYERS for layer in encoder_layers), "bad encoder layers")
        return LargeNetwork(layers, log_priors, encoder_layers)
    require(description["kind"] == SmallNetwork.kind and description["loudness"] in LOUD_FRAMES, "unknown network")
    return SmallNetwork(layers, log_priors, description["loudness"])
