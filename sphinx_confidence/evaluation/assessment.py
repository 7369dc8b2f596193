"""From scored trials to the tables of a report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from sphinx_confidence.arrays import Bools, Floats
from sphinx_confidence.evaluation.report import Report, Scores, build_table
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.fusion.model import ConfidenceModel
from sphinx_confidence.records import Mode, Result, Word
from sphinx_confidence.snapshot import GENERIC_OOV
from sphinx_confidence.trials.decodes import ScoredTrial
from sphinx_confidence.trials.labels import Labels, label_words

PAPER_MEASURES = {"acoustic_cm": "acoustic CM", "duration_cm": "duration CM", "hybrid_cm": "HCM"}


@dataclass(frozen=True, eq=False)
class Judged:
    recording: Recording
    scored: ScoredTrial
    labels: Labels

    @property
    def result(self) -> Result:
        return self.scored.result


def judge(recording: Recording, scored: ScoredTrial, is_known: Callable[[str], bool]) -> Judged:
    return Judged(recording, scored, label_words(recording.text, [word.word for word in scored.result.words], is_known))


def assess(title: str, rows: Sequence[Judged], model: ConfidenceModel, oov: bool) -> Report:
    """Every score is measured on the same words. The generic OOV word is not one of them."""
    kept = [(row, i) for row in rows for i, word in enumerate(row.result.words) if word.word != GENERIC_OOV]
    words, speakers = [row.result.words[i] for row, i in kept], np.array([row.recording.group for row, _ in kept])
    right = np.array([row.labels.right[i] for row, i in kept], dtype=bool)
    scores = _scores(words, rows, model)
    facts: dict[str, str | float] = {"Recordings": len(rows)}
    modes = {row.result.mode for row in rows if row.result.words}
    if (spoken := sum(row.labels.spoken for row in rows)) and Mode.KEYWORD not in modes:
        facts["Word error"] = f"{sum(row.labels.errors for row in rows) / spoken:.1%}"
    tables = [build_table("Right against wrong words", right, speakers.tolist(), scores)]
    if Mode.GRAMMAR in modes:
        heard = [row for row in rows if row.result.words]
        whole = [Scores("confidence", np.array([row.result.confidence for row in heard]))]
        exact = np.array([not row.labels.errors for row in heard])
        tables.append(build_table("Whole commands", exact, [row.recording.group for row in heard], whole))
    if oov:
        unknown = np.array([row.labels.oov[i] for row, i in kept], dtype=bool)
        either = right | unknown
        ranks = [Scores(score.name, score.values[either], False) for score in scores]
        tables.append(build_table("Right against OOV words", right[either], speakers[either].tolist(), ranks))
        by_oov = [Scores("oov_score", _field(words, "oov_score")), Scores("-prob", -_field(words, "prob"), False)]
        tables.append(
            build_table("OOV words (counted as right) against all others", unknown, speakers.tolist(), by_oov)
        )
        if any(word.word == GENERIC_OOV for row in rows for word in row.result.words):
            facts["Generic word alone"] = _regions(rows, lambda word: word.word == GENERIC_OOV, spoken)
        facts["All OOV flags"] = _regions(rows, lambda word: bool(word.oov), spoken)
    return Report(title, facts, tables)


def _field(words: Sequence[Word], name: str) -> Floats:
    return np.array([getattr(word, name) for word in words], dtype=float)


def _scores(words: Sequence[Word], rows: Sequence[Judged], model: ConfidenceModel) -> list[Scores]:
    if not words:
        return []
    parts = [part for row in rows for part in row.scored.measures]
    measures = {name: np.concatenate([part[name] for part in parts]) for name in set.intersection(*map(set, parts))}
    dictation = all(row.result.mode == Mode.DICTATION for row in rows)
    prob = _field(words, "prob")
    return [
        Scores("confidence", _field(words, "confidence")),
        Scores("stock prob", prob.clip(0, 1)) if dictation else Scores("stock prob", prob, False),
        Scores("paper's FIS", model.paper(measures)),
        Scores("LSR", measures["lsr"], False),
        *(Scores(title, measures[name]) for name, title in PAPER_MEASURES.items()),
        *(
            Scores(name, baseline(measures))
            for name, baseline in model.baselines.items()
            if dictation and measures.keys() >= set(baseline.inputs)
        ),
    ]


def _regions(rows: Sequence[Judged], is_flagged: Callable[[Word], bool], spoken: int) -> str:
    """Routes give different words, so they are compared on runs of words."""
    found, hits = [], []
    for row in rows:
        flags = np.array([is_flagged(word) for word in row.result.words], dtype=bool)
        found += _touched(row.labels.oov, flags)
        hits += _touched(flags, row.labels.oov)
    false_alarms = 100 * hits.count(False) / max(spoken, 1)
    return f"{sum(found)} of {len(found)} OOV regions found, with {false_alarms:.1f} false regions in 100 words"


def _touched(runs: Bools, marks: Bools) -> list[bool]:
    groups = groupby(zip(runs, marks, strict=True), key=lambda pair: pair[0])
    return [any(mark for _, mark in group) for inside, group in groups if inside]
