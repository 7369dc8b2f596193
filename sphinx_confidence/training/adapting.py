"""Runs a user's recordings under the user's search, as often as `calibrate` needs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sphinx_confidence.evaluation.judging import Judged, is_said, judge
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.fusion.model import ConfidenceModel, ModeModel
from sphinx_confidence.lexicon.text import base_word, dictionary_form, split_words
from sphinx_confidence.measures.opinion import meaning
from sphinx_confidence.training import calibration
from sphinx_confidence.trials.decodes import Runner, score_trial, shared_model
from sphinx_confidence.trials.trial import Trial, hook_for


class Adapter:
    """Wherever a method takes `correct`, it works on the second search's words and fusions, or else on stock's."""

    def __init__(self, recordings: Sequence[Recording], options: Mapping[str, Any], chunk: int, runner: Runner) -> None:
        self._trials = [Trial(recording, options, chunk=chunk) for recording in recordings]
        self._runner = runner
        hook = hook_for(self._trials[0].search_options)
        self.mode = hook.search_mode()
        self._grammar = hook.active_grammar()
        texts = [recording.text for recording in recordings]
        self._said = [[dictionary_form(hook.lookup_word, word) or word for word in split_words(text)] for text in texts]
        if self._grammar:
            self._wanted = [bool(words) and self._grammar.parse(words) is not None for words in self._said]
        else:
            phrases = [base_word(phrase) for phrase in (hook.get_kws() or "").splitlines()]
            self._wanted = [any(is_said(phrase, text) for phrase in phrases) for text in texts]

    def fusions(self, model: ConfidenceModel, correct: bool) -> ModeModel:
        return (model.corrected if correct else model.modes)[self.mode]

    def decisions(self, model: ConfidenceModel, correct: bool) -> calibration.Decisions:
        rows = self._judged(model, correct)
        return calibration.decisions(self.mode, rows, self._wanted, self._exact(rows))

    def adapted(self, model: ConfidenceModel, correct: bool, false_accept: float) -> ConfidenceModel:
        """The words first, since an utterance's confidence builds on theirs, and the threshold last."""
        fitted = calibration.with_words_rescaled(self.fusions(model, correct), self._judged(model, correct))
        if self._grammar:
            rows = self._judged(self._with(model, correct, fitted), correct)
            fitted = calibration.with_utterances_rescaled(fitted, rows, self._exact(rows))
        scores = self.decisions(self._with(model, correct, fitted), correct)
        if len(scores.wrong):
            accept = calibration.threshold(scores, false_accept)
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
