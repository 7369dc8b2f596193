"""The paper's zero-order Sugeno system: eight rules on LSR and HCM."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sphinx_confidence.arrays import Floats

LSR_TERMS = ("Low", "High")
HCM_TERMS = ("Low", "MidLow", "MidHigh", "High")
OUTPUTS = np.array([0.0, 0.05, 0.20, 0.30, 0.60, 0.80, 0.90, 1.0])
CONDITIONS = tuple(f"LSR is {lsr} and HCM is {hcm}" for lsr in LSR_TERMS for hcm in HCM_TERMS)


@dataclass(frozen=True)
class PaperFis:
    """Each term is fully true at its breakpoint, and false at its neighbours'."""

    lsr: tuple[float, ...]
    hcm: tuple[float, ...]

    def __call__(self, measures: Mapping[str, Floats]) -> Floats:
        return np.minimum(self.strengths(measures) @ OUTPUTS, 1.0)

    def strengths(self, measures: Mapping[str, Floats]) -> Floats:
        """[word, rule]. Each input's memberships add up to 1, and so do their products."""
        lsr, hcm = _memberships(measures["lsr"], self.lsr), _memberships(measures["hybrid_cm"], self.hcm)
        return (lsr[:, :, None] * hcm[:, None, :]).reshape(-1, len(OUTPUTS))


def _memberships(values: Floats, peaks: tuple[float, ...]) -> Floats:
    from skfuzzy.membership import trimf  # importing it doubles start-up time

    corners, inside = [peaks[0], *peaks, peaks[-1]], np.clip(values.astype(float), peaks[0], peaks[-1])
    return np.column_stack([trimf(inside, corners[i : i + 3]) for i in range(len(peaks))])
