"""First-order Sugeno inference, with Gaussian memberships and consequents in log odds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from sphinx_confidence.arrays import Floats, sigmoid


@dataclass(frozen=True, eq=False)
class Sugeno:
    """Inputs are held to the range seen in training and standardised. The premises test the first few of them."""

    inputs: tuple[str, ...]
    limits: Floats  # [(lowest, highest), input]
    mean: Floats  # [input]
    deviation: Floats  # [input]
    centres: Floats  # [rule, premise]
    widths: Floats  # [rule, premise]
    slopes: Floats  # [rule, input]
    offsets: Floats  # [rule]

    def __call__(self, measures: Mapping[str, Floats]) -> Floats:
        values = self.standardise(measures)
        return sigmoid((self.strengths(values) * self.consequents(values)).sum(axis=1))

    def standardise(self, measures: Mapping[str, Floats]) -> Floats:
        values = np.array([measures[name] for name in self.inputs]).T
        return (np.minimum(np.maximum(values, self.limits[0]), self.limits[1]) - self.mean) / self.deviation

    def strengths(self, values: Floats) -> Floats:
        """[item, rule]: the product of each rule's memberships, as a share of all rules'."""
        distances = (values[:, None, : self.centres.shape[1]] - self.centres) / self.widths
        logs = -0.5 * (distances**2).sum(axis=2)
        strengths = np.exp(logs - logs.max(axis=1, keepdims=True))
        return strengths / strengths.sum(axis=1, keepdims=True)

    def consequents(self, values: Floats) -> Floats:
        return values @ self.slopes.T + self.offsets

    def rescaled(self, slope: float, shift: float) -> "Sugeno":
        """The system whose log odds are `slope` times this one's, plus `shift`."""
        return replace(self, slopes=self.slopes * slope, offsets=self.offsets * slope + shift)
