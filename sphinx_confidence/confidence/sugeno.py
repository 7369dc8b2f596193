"""The fuzzy inference systems (FIS): the paper's eight rules, the learned Sugeno system, and its rules in words."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from sphinx_confidence.arrays import Floats, logit, sigmoid
from sphinx_confidence.measures.catalogue import MEASURES
from sphinx_confidence.records import Explanation, FiredRule, Reason

LSR_TERMS = ("Low", "High")
HCM_TERMS = ("Low", "MidLow", "MidHigh", "High")
OUTPUTS = np.array([0.0, 0.05, 0.20, 0.30, 0.60, 0.80, 0.90, 1.0])
CONDITIONS = tuple(f"LSR is {lsr} and HCM is {hcm}" for lsr in LSR_TERMS for hcm in HCM_TERMS)

TERMS = ("very low", "low", "medium", "high", "very high")
TERM_EDGES = (-1.2, -0.4, 0.4, 1.2)  # in standard deviations from the mean
WEAKEST_RULE = 0.01


@dataclass(frozen=True)
class PaperFis:
    """The paper's eight rules. Each term is fully true at its breakpoint, and false at its neighbours'."""

    lsr: tuple[float, ...]
    hcm: tuple[float, ...]

    def __call__(self, measures: Mapping[str, Floats]) -> Floats:
        return np.minimum(self.strengths(measures) @ OUTPUTS, 1.0)

    def strengths(self, measures: Mapping[str, Floats]) -> Floats:
        """Returns the strengths [word, rule]. Each input's memberships add up to 1, and so do their products."""
        lsr, hcm = _memberships(measures["lsr"], self.lsr), _memberships(measures["hybrid_cm"], self.hcm)
        return (lsr[:, :, None] * hcm[:, None, :]).reshape(-1, len(OUTPUTS))


def _memberships(values: Floats, peaks: tuple[float, ...]) -> Floats:
    from skfuzzy.membership import trimf  # importing it doubles start-up time

    corners, inside = [peaks[0], *peaks, peaks[-1]], np.clip(values.astype(float), peaks[0], peaks[-1])
    return np.column_stack([trimf(inside, corners[i : i + 3]) for i in range(len(peaks))])


@dataclass(frozen=True, eq=False)
class Sugeno:
    """A first-order Sugeno system, with Gaussian memberships and consequents in log odds.

    Inputs are held to the range seen in training and standardised. The premises test the first few of them.
    """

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
        """Returns [item, rule]: the product of each rule's memberships, as a share of all rules'."""
        distances = (values[:, None, : self.centres.shape[1]] - self.centres) / self.widths
        logs = -0.5 * (distances**2).sum(axis=2)
        strengths = np.exp(logs - logs.max(axis=1, keepdims=True))
        return strengths / strengths.sum(axis=1, keepdims=True)

    def consequents(self, values: Floats) -> Floats:
        return values @ self.slopes.T + self.offsets

    def rescaled(self, slope: float, shift: float) -> "Sugeno":
        """Returns the system whose log odds are `slope` times this one's, plus `shift`."""
        return replace(self, slopes=self.slopes * slope, offsets=self.offsets * slope + shift)


ARRAYS = [field.name for field in fields(Sugeno)][1:]


def describe_sugeno(system: Sugeno) -> dict[str, Any]:
    return {"inputs": system.inputs, **{name: getattr(system, name).round(6).tolist() for name in ARRAYS}}


def parse_sugeno(description: dict[str, Any]) -> Sugeno:
    """Returns the described system, or raises ValueError. The caller checks that it has the inputs that it names."""
    arrays = [finite(description[name]) for name in ARRAYS]
    system = Sugeno(tuple(description["inputs"]), *arrays)
    (rules, premises), inputs = system.centres.shape, len(system.inputs)
    shapes = [(2, inputs), (inputs,), (inputs,), (rules, premises), (rules, premises), (rules, inputs), (rules,)]
    fits = [array.shape for array in arrays] == shapes and premises <= inputs and inputs > 0
    require(fits and (system.deviation > 0).all() and (system.widths > 0).all(), "bad fusion")
    return system


def finite(values: Any, dtype: type = np.float64) -> Floats:
    array: Floats = np.asarray(values, dtype=dtype)
    require(np.isfinite(array).all(), "a value is not finite")
    return array


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def conditions(system: Sugeno) -> list[str]:
    return [
        " and ".join(
            f"{MEASURES[name].meaning} is {TERMS[np.searchsorted(TERM_EDGES, centre)]}"
            for name, centre in zip(system.inputs, centres, strict=False)
        )
        or "always"
        for centres in system.centres
    ]


def describe(system: Sugeno | PaperFis) -> list[str]:
    if isinstance(system, PaperFis):
        return [f"IF {condition} THEN {output:.2f}" for condition, output in zip(CONDITIONS, OUTPUTS, strict=True)]
    lines = []
    for condition, offset, slopes in zip(conditions(system), system.offsets, system.slopes, strict=True):
        lines += [f"IF {condition}", f"THEN log odds = {offset:+.2f}"]
        lines += [f"    {slopes[i]:+.2f} x {MEASURES[system.inputs[i]].meaning}" for i in np.argsort(-np.abs(slopes))]
    return lines


def explain(system: Sugeno | PaperFis, measures: Mapping[str, Floats]) -> list[Explanation]:
    """Returns an explanation for each word."""
    if isinstance(system, PaperFis):
        return [
            Explanation(_fired(CONDITIONS, strengths, OUTPUTS), _reasons(measures, i, {"lsr": None, "hybrid_cm": None}))
            for i, strengths in enumerate(system.strengths(measures))
        ]
    values, names = system.standardise(measures), conditions(system)
    strengths, outputs = system.strengths(values), sigmoid(system.consequents(values))
    return [
        Explanation(
            _fired(names, strengths[i], outputs[i]),
            _reasons(measures, i, {system.inputs[j]: float(effects[j]) for j in np.argsort(-np.abs(effects))}),
            baseline=float(strengths[i] @ system.offsets),
        )
        for i, effects in enumerate(strengths @ system.slopes * values)
    ]


def with_limit(explanation: Explanation | None, confidence: float) -> Explanation | None:
    """Returns the explanation with one more reason, if the confidence is lower than the fuzzy system has made it."""
    if not explanation or explanation.baseline is None:
        return explanation
    fused = explanation.baseline + sum(reason.effect or 0.0 for reason in explanation.reasons)
    if math.isclose(confidence, sigmoid(np.array(fused)), abs_tol=1e-9):
        return explanation
    odds = float(logit(np.array(confidence), margin=1e-9))
    limit = Reason("limit", MEASURES["limit"].meaning, odds, odds - fused)
    reasons = sorted((*explanation.reasons, limit), key=lambda reason: -abs(reason.effect or 0.0))
    return replace(explanation, reasons=tuple(reasons))


def shown_value(reason: Reason) -> str:
    """Returns the reason's value in its own unit, such as "6" phones where the fusion takes their logarithm."""
    return MEASURES[reason.measure].unit.show(reason.value)


def _fired(names: list[str] | tuple[str, ...], strengths: Floats, outputs: Floats) -> tuple[FiredRule, ...]:
    order = [i for i in np.argsort(-strengths) if strengths[i] >= WEAKEST_RULE]
    return tuple(FiredRule(names[i], float(strengths[i]), float(outputs[i])) for i in order)


def _reasons(measures: Mapping[str, Floats], word: int, effects: Mapping[str, float | None]) -> tuple[Reason, ...]:
    return tuple(Reason(name, MEASURES[name].meaning, float(measures[name][word]), by) for name, by in effects.items())
