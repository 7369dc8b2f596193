"""Adapt one search mode to a user's audio: rescale its confidences, and set its threshold for a false accept rate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.stats import binomtest

from sphinx_confidence.arrays import Bools, Floats, logit, sigmoid
from sphinx_confidence.evaluation.judging import Judged
from sphinx_confidence.fusion.model import ModeModel, Target
from sphinx_confidence.records import Mode

FEWEST = 10  # right inputs, and wrong ones
STIFFNESS = np.array([20.0, 2.0])  # how hard the slope and the shift are held at 1 and 0


@dataclass(frozen=True, eq=False)
class Decisions:
    """The scores that the verdict rests on. An input of which nothing was heard scores -1."""

    right: Floats
    wrong: Floats


@dataclass(frozen=True)
class Rate:
    count: int
    total: int

    def __str__(self) -> str:
        low, high = binomtest(self.count, self.total).proportion_ci()
        return f"{self.count / self.total:.1%} ({self.count} of {self.total}; 95% interval {low:.1%} to {high:.1%})"


def decisions(mode: Mode, rows: Sequence[Judged], wanted: Sequence[bool], exact: Sequence[bool]) -> Decisions:
    """For each word in dictation; else for each recording, of which the `wanted` hold a command or keyphrase.

    Under a grammar, `exact` tells whether the result's words, or its tags, are right.
    """
    right: list[float] = []
    wrong: list[float] = []
    for row, is_wanted, is_exact in zip(rows, wanted, exact, strict=True):
        scores = [
            (word.confidence or 0.0, label)
            for word, label in zip(row.result.words, row.labels.right.tolist(), strict=True)
        ]
        if mode == Mode.GRAMMAR and scores:
            scores = [(row.result.confidence or 0.0, is_exact)]
        if mode in (Mode.GRAMMAR, Mode.KEYWORD):
            true = max((score for score, label in scores if label), default=-1.0)
            false = max((score for score, label in scores if not label), default=-1.0)
            scores = [(true, True)] * is_wanted + [(false, False)] * (not is_wanted or false >= 0)
        for score, label in scores:
            (right if label else wrong).append(score)
    return Decisions(np.array(right), np.array(wrong))


def with_words_rescaled(fitted: ModeModel, rows: Sequence[Judged]) -> ModeModel:
    confidences = np.array([word.confidence for row in rows for word in row.result.words], dtype=float)
    return _rescaled(fitted, Target.WORD, confidences, np.concatenate([row.labels.right for row in rows]))


def with_utterances_rescaled(fitted: ModeModel, rows: Sequence[Judged], exact: Sequence[bool]) -> ModeModel:
    """Results with a confidence of 0 were rejected by rule, and say nothing of the fusion."""
    confidences = np.array([row.result.confidence or 0.0 for row in rows])
    return _rescaled(fitted, Target.UTTERANCE, confidences[confidences > 0], np.array(exact)[confidences > 0])


def _rescaled(fitted: ModeModel, target: Target, confidences: Floats, labels: Bools) -> ModeModel:
    """A line in log odds, held near the identity so that little data changes little."""
    if target not in fitted.fusions:
        return fitted
    odds = logit(confidences)

    def loss(change: Floats) -> float:
        new = (1 + change[0]) * odds + change[1]
        return float((np.logaddexp(0, new) - labels * new).sum() + 0.5 * STIFFNESS @ change**2)

    slope, shift = minimize(loss, np.zeros(2), bounds=[(-0.9, None), (None, None)]).x
    systems = tuple(system.rescaled(1 + slope, shift) for system in fitted.fusions[target])
    return replace(fitted, fusions={**fitted.fusions, target: systems})


def wrong_inputs_needed(false_accept: float) -> int:
    return math.ceil(1 / false_accept) - 1


def threshold(scores: Decisions, false_accept: float) -> float:
    """Above the k-th best of n wrong inputs, a new wrong input is accepted with probability k / (n + 1)."""
    rank = max(int(false_accept * (len(scores.wrong) + 1)), 1)
    highest_rejected = max(np.sort(scores.wrong)[-rank], 0.0)
    lowest_accepted = scores.right[scores.right > highest_rejected].min(initial=1.0)
    between = sigmoid(logit(np.array([highest_rejected, lowest_accepted])).mean())  # rejects no more right inputs
    return float(np.clip(between, min(np.nextafter(highest_rejected, 1), 1.0), lowest_accepted))
