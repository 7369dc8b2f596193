"""The classifiers that the fuzzy system is compared with. A model keeps them for `evaluate` alone."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sphinx_confidence.arrays import Floats, sigmoid


@dataclass(frozen=True, eq=False)
class Baseline:
    """Linear, or a perceptron with tanh units between its layers."""

    inputs: tuple[str, ...]
    layers: tuple[Floats, ...]  # [input and then the bias, output]

    def __call__(self, measures: Mapping[str, Floats]) -> Floats:
        values = np.array([measures[name] for name in self.inputs]).T
        for layer in self.layers[:-1]:
            values = np.tanh(values @ layer[:-1] + layer[-1])
        return sigmoid(values @ self.layers[-1][:-1] + self.layers[-1][-1])[:, 0]
