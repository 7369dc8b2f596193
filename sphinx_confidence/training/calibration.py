"""`calibrate`: runs a user's recordings, rescales a mode's confidences, and sets its threshold."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.stats import binomtest

from sphinx_confidence.arrays import Bools, Floats, logit, sigmoid
from sphinx_confidence.confidence.model import ConfidenceModel, ModeModel, Target
from sphinx_confidence.evaluation.judging import Judged, is_said, judge
from sphinx_confidence.evaluation.trials import Runner, Trial, score_trial, shared_model, snapshot_decoder_for
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.lexicon.text import base_word, dictionary_form, split_words
from sphinx_confidence.measures.lattice import meaning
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
    """The score of each word in dictation, and else of each recording.

    The `wanted` recordings hold a command or keyphrase. Under a grammar, the `exact` have the right words or tags.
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


def _rescaled(fitted: ModeModel, target: Target, confidences: Floats, labels: Bools) -> ModeModel:
    """The fusions rescaled by a line in log odds, held near the identity so that little data changes little."""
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
    """The accept threshold for this rate. Above the k-th best of n wrong inputs, the rate is k / (n + 1)."""
    rank = max(int(false_accept * (len(scores.wrong) + 1)), 1)
    highest_rejected = max(np.sort(scores.wrong)[-rank], 0.0)
    lowest_accepted = scores.right[scores.right > highest_rejected].min(initial=1.0)
    between = sigmoid(logit(np.array([highest_rejected, lowest_accepted])).mean())  # rejects no more right inputs
    return float(np.clip(between, min(np.nextafter(highest_rejected, 1), 1.0), lowest_accepted))


class Adapter:
    """Adapts a model to a user's recordings, which it runs under the user's search as often as it needs.

    Wherever a method takes `correct`, it works on the second search's words and fusions, or else on stock's.
    """

    def __init__(self, recordings: Sequence[Recording], options: Mapping[str, Any], chunk: int, runner: Runner) -> None:
        self._trials = [Trial(recording, options, chunk=chunk) for recording in recordings]
        self._runner = runner
        decoder = snapshot_decoder_for(self._trials[0].search_options)
        self.mode = decoder.search_mode()
        self._grammar = decoder.active_grammar()
        texts = [recording.text for recording in recordings]
        self._said = [
            [dictionary_form(decoder.lookup_word, word) or word for word in split_words(text)] for text in texts
        ]
        if self._grammar:
            self._wanted = [bool(words) and self._grammar.parse(words) is not None for words in self._said]
        else:
            phrases = [base_word(phrase) for phrase in (decoder.get_kws() or "").splitlines()]
            self._wanted = [any(is_said(phrase, text) for phrase in phrases) for text in texts]

    def fusions(self, model: ConfidenceModel, correct: bool) -> ModeModel:
        return (model.corrected if correct else model.modes)[self.mode]

    def decisions(self, model: ConfidenceModel, correct: bool) -> Decisions:
        rows = self._judged(model, correct)
        return decisions(self.mode, rows, self._wanted, self._exact(rows))

    def adapted(self, model: ConfidenceModel, correct: bool, false_accept: float) -> ConfidenceModel:
        """The adapted model. The words come first, since an utterance's confidence builds on theirs."""
        rows = self._judged(model, correct)
        confidences = np.array([word.confidence for row in rows for word in row.result.words], dtype=float)
        right = np.concatenate([row.labels.right for row in rows])
        fitted = _rescaled(self.fusions(model, correct), Target.WORD, confidences, right)
        if self._grammar:
            rows = self._judged(self._with(model, correct, fitted), correct)
            confidences = np.array([row.result.confidence or 0.0 for row in rows])
            is_fused = confidences > 0  # the others were rejected by rule, and say nothing of the fusion
            fitted = _rescaled(fitted, Target.UTTERANCE, confidences[is_fused], np.array(self._exact(rows))[is_fused])
        scores = self.decisions(self._with(model, correct, fitted), correct)
        if len(scores.wrong):
            accept = threshold(scores, false_accept)
            fitted = replace(fitted, accept=accept, reject=min(fitted.reject, accept))
        return self._with(model, correct, fitted)

    def _with(self, model: ConfidenceModel, correct: bool, fitted: ModeModel) -> ConfidenceModel:
        if correct:
            return replace(model, corrected={**model.corrected, self.mode: fitted})
        return replace(model, modes={**model.modes, self.mode: fitted})

    def _judged(self, model: ConfidenceModel, correct: bool) -> list[Judged]:
        with shared_model(model, self._runner.cache) as path:
            settings = {"confidence_model": path, "correct": correct}
            trials = [replace(trial, options={**trial.options, **settings}) for trial in self._trials]
            scored = self._runner.map(score_trial, trials, "Decoding")
        return [judge(trial.recording, one, lambda _: True) for trial, one in zip(trials, scored, strict=True)]

    def _exact(self, rows: Sequence[Judged]) -> list[bool]:
        def same_tags(row: Judged, said: list[str]) -> bool:
            found = [word.word for word in row.result.words]
            return bool(
                self._grammar and row.result.tags and meaning(self._grammar, found) == meaning(self._grammar, said)
            )

        return [not row.labels.errors or same_tags(row, said) for row, said in zip(rows, self._said, strict=True)]
