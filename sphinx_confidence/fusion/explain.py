"""Fuzzy rules in words, and one word's confidence in terms of them."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from sphinx_confidence.arrays import Floats, logit, sigmoid
from sphinx_confidence.fusion.paper import CONDITIONS, OUTPUTS, PaperFis
from sphinx_confidence.fusion.sugeno import Sugeno
from sphinx_confidence.measures.catalogue import MEASURES
from sphinx_confidence.records import Explanation, FiredRule, Reason

TERMS = ("very low", "low", "medium", "high", "very high")
TERM_EDGES = (-1.2, -0.4, 0.4, 1.2)  # in standard deviations from the mean
WEAKEST_RULE = 0.01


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
    """One for each word."""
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
    """The explanation with one more reason, if the confidence is lower than the fuzzy system has made it."""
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
    """The reason's value in its own unit, such as "6" phones where the fusion takes their logarithm."""
    return MEASURES[reason.measure].unit.show(reason.value)


def _fired(names: list[str] | tuple[str, ...], strengths: Floats, outputs: Floats) -> tuple[FiredRule, ...]:
    order = [i for i in np.argsort(-strengths) if strengths[i] >= WEAKEST_RULE]
    return tuple(FiredRule(names[i], float(strengths[i]), float(outputs[i])) for i in order)


def _reasons(measures: Mapping[str, Floats], word: int, effects: Mapping[str, float | None]) -> tuple[Reason, ...]:
    return tuple(Reason(name, MEASURES[name].meaning, float(measures[name][word]), by) for name, by in effects.items())
