"""The shipped confidence model with a random network of a few channels. It works, but its confidences mean nothing."""

from dataclasses import replace
from functools import cache

import numpy as np

from sphinx_confidence.acoustics.networks import LargeNetwork, SmallNetwork, large
from sphinx_confidence.acoustics.networks.convolutions import Convolutions, Shape
from sphinx_confidence.fusion.modelfile import default_model_path, read_model, write_model

PHONES = 42
STATES = 3 * PHONES
BANDS = 25
ENCODER_CHANNELS = 384
ODD_SHAPE = Shape(window=4, stride=2, frames=2, dilations=(3, 1))


def random_layers(shape, channels, width=8, outputs=STATES + 2 * PHONES, seed=0):
    """In half precision, as the model file stores them."""
    rng = np.random.default_rng(seed)
    sizes = [(channels * shape.window, width), *[(3 * width, width)] * len(shape.dilations)]
    sizes.append((width, shape.frames * outputs))
    weights = tuple(rng.normal(0, size[0] ** -0.5, size).astype(np.float16).astype(np.float32) for size in sizes)
    return Convolutions(shape, weights, tuple(rng.normal(0, 0.3, size[1]).astype(np.float32) for size in sizes))


@cache
def tiny_model(kind="small"):
    priors = np.full(STATES, -np.log(STATES), np.float32)
    if kind == "small":
        network = SmallNetwork(random_layers(ODD_SHAPE, BANDS), priors)
    else:
        network = LargeNetwork(random_layers(large.SHAPE, ENCODER_CHANNELS), priors, encoder_layers=(1,))
    shipped = read_model(default_model_path())
    return replace(shipped, instruments=replace(shipped.instruments, network=network))


def saved(model, path):
    with path.open("wb") as file:
        write_model(model, file)
    return path
