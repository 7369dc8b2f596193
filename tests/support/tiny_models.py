"""The shipped confidence model with a random network of a few channels. It works, but its confidences mean nothing."""

from dataclasses import replace
from functools import cache

import numpy as np

from sphinx_confidence.acoustics import network as network_module
from sphinx_confidence.acoustics import whisper
from sphinx_confidence.acoustics.network import AdaptedWhisper, Conformer
from sphinx_confidence.confidence.legacy import Convolutions, MelConvolutions, Shape, WhisperHead
from sphinx_confidence.confidence.modelfile import default_model_path, read_model, write_model

PHONES = 42
STATES = 3 * PHONES
BANDS = 25
ENCODER_CHANNELS = 384
OUTPUTS = STATES + 2 * PHONES + 1
HEAD_SHAPE = Shape(window=1, stride=1, frames=2, dilations=(1, 2))
ODD_SHAPE = Shape(window=4, stride=2, frames=2, dilations=(3, 1))


def random_layers(shape, channels, width=8, outputs=STATES + 2 * PHONES, seed=0):
    """In half precision, as the model file stores them."""
    rng = np.random.default_rng(seed)
    sizes = [(channels * shape.window, width), *[(3 * width, width)] * len(shape.dilations)]
    sizes.append((width, shape.frames * outputs))
    weights = tuple(rng.normal(0, size[0] ** -0.5, size).astype(np.float16).astype(np.float32) for size in sizes)
    return Convolutions(shape, weights, tuple(rng.normal(0, 0.3, size[1]).astype(np.float32) for size in sizes))


def random_weights(shapes):
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(0, 0.5 * np.prod(shape[1:] or 25) ** -0.5, shape) for name, shape in shapes.items()}
    return {name: values.astype(np.float16).astype(np.float32) for name, values in weights.items()}


def conformer_weights(width=8):
    """Of one block."""
    shapes = {"conv1": (width, whisper.BANDS, 5), "conv2": (width, width, 5)}
    for number, kind in enumerate(network_module.BLOCK):
        shapes[f"layers.{number}.first"] = ((2 if kind == "convolution" else 3) * width, width)
        shapes[f"layers.{number}.last"] = (width, (3 if kind == "feed-forward" else 1) * width)
        if kind == "convolution":
            shapes[f"layers.{number}.taps"] = (width, 1, 3)
    shapes["output"] = (network_module.STEP_FRAMES * OUTPUTS, width)
    biases = {f"{name}.bias": shape[:1] for name, shape in shapes.items()}
    return random_weights({f"{name}.weight": shape for name, shape in shapes.items()} | biases)


def adapted_weights():
    """Updates of rank 1."""
    shapes = {"output.weight": (2 * OUTPUTS, network_module.WIDTH), "output.bias": (2 * OUTPUTS,)}
    for key, (rows, columns) in network_module.MATRICES.items():
        shapes |= {f"up.{key}": (rows, 1), f"down.{key}": (1, columns)}
    return random_weights(shapes)


NETWORKS = {
    "small": lambda priors: Conformer(conformer_weights(), priors),
    "large": lambda priors: AdaptedWhisper(adapted_weights(), priors),
    "old small": lambda priors: MelConvolutions(random_layers(ODD_SHAPE, BANDS), priors),
    "old large": lambda priors: WhisperHead(random_layers(HEAD_SHAPE, ENCODER_CHANNELS), priors, encoder_layers=(1,)),
}


@cache
def tiny_model(kind="small"):
    network = NETWORKS[kind](np.full(STATES, -np.log(STATES), np.float32))
    shipped = read_model(default_model_path())
    return replace(shipped, parts=replace(shipped.parts, network=network))


def saved(model, path):
    with path.open("wb") as file:
        write_model(model, file)
    return path
