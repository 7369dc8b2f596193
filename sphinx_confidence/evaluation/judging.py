"""Judges decoded words against their transcripts, and builds the report from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from sphinx_confidence.arrays import Bools, Floats
from sphinx_confidence.confidence.model import ConfidenceModel
from sphinx_confidence.evaluation.labels import Labels, label_words
from sphinx_confidence.evaluation.metrics import ThresholdTable, build_thresholds, format_threshold
from sphinx_confidence.evaluation.report import Report, Scores, Table, Truth, build_table
from sphinx_confidence.evaluation.trials import ScoredTrial
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.lexicon.text import comparable
from sphinx_confidence.records import Mode, Result, Word
from sphinx_confidence.snapshot import GENERIC_OOV

# Decoded words against the transcript, before and after correction.


@dataclass(frozen=True, eq=False)
class Judged:
    """One recording's result, and which of its words are right."""

    recording: Recording
    scored: ScoredTrial
    labels: Labels
    stock_labels: Labels  # of `scored.stock_words`

    @property
    def result(self) -> Result:
        return self.scored.result

    @property
    def is_corrected(self) -> bool:
        return [word.word for word in self.result.words] != [word.word for word in self.scored.stock_words]


@dataclass(frozen=True, eq=False)
class PooledWords:
    """The words of many recordings. The generic OOV word is not one of them."""

    words: Sequence[Word]
    right: Bools
    oov: Bools
    speakers: Sequence[str]

    def field(self, name: str) -> Floats:
        return np.array([getattr(word, name) for word in self.words], dtype=float)

    def truth(self, right: Bools, kept: Bools) -> Truth:
        return Truth(right[kept], [speaker for speaker, keep in zip(self.speakers, kept, strict=True) if keep])


def judge(recording: Recording, scored: ScoredTrial, is_known: Callable[[str], bool]) -> Judged:
    def label(words: Sequence[Word]) -> Labels:
        labels = label_words(recording.text, [word.word for word in words], is_known)
        if scored.result.mode != Mode.KEYWORD:
            return labels
        # Hits may overlap, as "go" and "go forward" do, so they cannot be aligned with the transcript.
        return replace(labels, right=np.array([is_said(word.word, recording.text) for word in words], dtype=bool))

    return Judged(recording, scored, label(scored.result.words), label(scored.stock_words))


def is_said(phrase: str, transcript: str) -> bool:
    return f" {' '.join(comparable(phrase))} " in f" {' '.join(comparable(transcript))} "


def pool(rows: Sequence[Judged], stock: bool = False) -> PooledWords:
    """The results' words, or stock's own."""
    words, right, oov, speakers = [], [], [], []
    for row in rows:
        labels = row.stock_labels if stock else row.labels
        for index, word in enumerate(row.scored.stock_words if stock else row.result.words):
            if word.word != GENERIC_OOV:
                words.append(word)
                right.append(labels.right[index])
                oov.append(labels.oov[index])
                speakers.append(row.recording.group)
    return PooledWords(words, np.array(right, dtype=bool), np.array(oov, dtype=bool), speakers)


# From judged recordings to a report.


PAPER_MEASURES = {"acoustic_cm": "acoustic CM", "duration_cm": "duration CM", "hybrid_cm": "HCM"}
WORD_ERROR = "Word error"
STOCK_WORD_ERROR = "Word error before correction"
LEVEL = 0.01  # ROC areas that differ by less are called alike

Facts = dict[str, str | float]


def build_report(title: str, rows: Sequence[Judged], model: ConfidenceModel, oov: bool) -> Report:
    """`prob` is measured on stock's own words: those that survive correction would be an easier or a harder set."""
    heard = [row for row in rows if row.result.words]
    mode = heard[0].result.mode if heard else None
    corrected = any(row.is_corrected for row in rows)
    ours = pool(rows)
    stock = pool(rows, stock=True) if corrected else ours
    baselines = _baselines(rows, model, mode) if ours.words else []
    unit = "hits" if mode == Mode.KEYWORD else "words"

    tables = [_word_table(ours, stock, baselines, mode, unit)]
    truth = Truth(ours.right, ours.speakers)
    confidences = ours.field("confidence")
    if mode == Mode.GRAMMAR:  # its verdict goes by the whole
        unit = "commands"
        truth = Truth(np.array([not row.labels.errors for row in heard]), [row.recording.group for row in heard])
        confidences = np.array([row.result.confidence for row in heard], dtype=float)
        tables.append(build_table("Whole commands", truth, [Scores("confidence", confidences)], unit))
    in_use = heard[0].result.thresholds if heard else None
    thresholds = build_thresholds(unit, truth.right, confidences, in_use) if in_use else None

    facts: Facts = {"Recordings": len(rows)}
    if len(heard) < len(rows):
        facts["Recordings with nothing heard"] = len(rows) - len(heard)
    if mode != Mode.KEYWORD:
        facts |= _word_errors(rows, corrected)
    if oov:
        tables += [_right_against_oov(ours, stock, baselines), _oov_against_rest(ours, stock)]
        facts |= _oov_facts(rows)
    tables = [replace(table, grouped_by=_grouped_by(heard)) for table in tables]
    result = "Nothing was heard, so there is nothing to measure."
    if thresholds and thresholds.right + thresholds.wrong:
        result = f"{_comparison(tables[0])} {_outcome(facts, thresholds)}"
    return Report(title, result, thresholds, facts, tables)


def _grouped_by(rows: Sequence[Judged]) -> str:
    kinds = {"speakers" if row.recording.speaker else "files" for row in rows}
    return " or ".join(sorted(kinds, reverse=True)) or "files"


def _comparison(table: Table) -> str:
    """Of the table's first two rows, which are `confidence` and `prob`."""
    ours, stock = (row.metrics["roc_area"] for row in table.rows[:2])
    if not (ours and stock):
        return f"Confidence and PocketSphinx's prob cannot be compared without both right and wrong {table.unit}."
    lead = ours.value - stock.value
    how = "about as well as" if abs(lead) < LEVEL else "better than" if lead > 0 else "worse than"
    return (
        f"Confidence tells right {table.unit} from wrong ones {how} PocketSphinx's prob: "
        f"ROC area {ours.value:.3f} against {stock.value:.3f}."
    )


def _outcome(facts: Facts, table: ThresholdTable) -> str:
    total = table.right + table.wrong
    if table.unit == "words" and WORD_ERROR in facts:
        before = f" ({facts[STOCK_WORD_ERROR]} before correction)" if STOCK_WORD_ERROR in facts else ""
        opening = f"Word error is {facts[WORD_ERROR]}{before}"
    else:
        opening = f"Of the {table.unit} heard, {table.right:,} in {total:,} are right"
    accept = table.accept
    shares = [
        f"{accepted / count:.1%} of the {kind} {table.unit}"
        for kind, accepted, count in (
            ("right", accept.right_accepted, table.right),
            ("wrong", accept.wrong_accepted, table.wrong),
        )
        if count
    ]
    threshold = format_threshold(accept.threshold)
    return f"{opening}, and at a threshold of {threshold} the verdict accepts {' and '.join(shares)}."


def _word_errors(rows: Sequence[Judged], corrected: bool) -> Facts:
    spoken = sum(row.labels.spoken for row in rows)
    if not spoken:
        return {}
    facts: Facts = {WORD_ERROR: f"{sum(row.labels.errors for row in rows) / spoken:.1%}"}
    if corrected:
        facts[STOCK_WORD_ERROR] = f"{sum(row.stock_labels.errors for row in rows) / spoken:.1%}"
    return facts


def _baselines(rows: Sequence[Judged], model: ConfidenceModel, mode: Mode | None) -> list[Scores]:
    """Those that every word has the measures for: a corrected word has no `prob` to calibrate."""
    parts = [part for row in rows for part in row.scored.measures]
    measures = {name: np.concatenate([part[name] for part in parts]) for name in set.intersection(*map(set, parts))}
    scores = [
        Scores("paper's FIS", model.paper(measures)),
        Scores("LSR", measures["lsr"], is_probability=False),
        *(Scores(title, measures[name]) for name, title in PAPER_MEASURES.items()),
        *(
            Scores(name, baseline(measures))
            for name, baseline in model.baselines.items()
            if mode == Mode.DICTATION and measures.keys() >= set(baseline.inputs)
        ),
    ]
    return [replace(score, is_baseline=True) for score in scores]


def _word_table(
    ours: PooledWords, stock: PooledWords, baselines: Sequence[Scores], mode: Mode | None, unit: str
) -> Table:
    own_truth = None if stock is ours else Truth(stock.right, stock.speakers)
    if mode == Mode.DICTATION:
        prob = Scores("stock prob", stock.field("prob").clip(0, 1), truth=own_truth)
    else:
        prob = Scores("stock prob", stock.field("prob"), is_probability=False, truth=own_truth)
    scores = [Scores("confidence", ours.field("confidence")), prob, *baselines]
    return build_table(f"Right against wrong {unit}", Truth(ours.right, ours.speakers), scores, unit)


def _right_against_oov(ours: PooledWords, stock: PooledWords, baselines: Sequence[Scores]) -> Table:
    """Without the other wrong words no score is a probability, so only the ranking counts."""
    kept = ours.right | ours.oov
    stock_kept = stock.right | stock.oov
    own_truth = None if stock is ours else stock.truth(stock.right, stock_kept)
    scores = [
        Scores("confidence", ours.field("confidence")[kept], is_probability=False),
        Scores("stock prob", stock.field("prob")[stock_kept], is_probability=False, truth=own_truth),
        *(replace(score, values=score.values[kept], is_probability=False) for score in baselines),
    ]
    return build_table("Right against OOV words", ours.truth(ours.right, kept), scores, kinds=("right", "OOV"))


def _oov_against_rest(ours: PooledWords, stock: PooledWords) -> Table:
    own_truth = None if stock is ours else Truth(stock.oov, stock.speakers)
    scores = [
        Scores("oov_score", ours.field("oov_score")),
        Scores("-prob", -stock.field("prob"), is_probability=False, truth=own_truth),
    ]
    return build_table("OOV words against all others", Truth(ours.oov, ours.speakers), scores, kinds=("OOV", "other"))


def _oov_facts(rows: Sequence[Judged]) -> Facts:
    facts: Facts = {}
    if any(word.word == GENERIC_OOV for row in rows for word in row.result.words):
        facts["Generic word alone"] = _regions(rows, lambda word: word.word == GENERIC_OOV)
    facts["All OOV flags"] = _regions(rows, lambda word: bool(word.oov))
    return facts


def _regions(rows: Sequence[Judged], is_flagged: Callable[[Word], bool]) -> str:
    """Routes give different words, so they are compared on runs of words."""
    found, hits = [], []
    for row in rows:
        flags = np.array([is_flagged(word) for word in row.result.words], dtype=bool)
        found += _touched(row.labels.oov, flags)
        hits += _touched(flags, row.labels.oov)
    false_alarms = 100 * hits.count(False) / max(sum(row.labels.spoken for row in rows), 1)
    return f"{sum(found)} of {len(found)} OOV regions found, with {false_alarms:.1f} false regions in 100 words"


def _touched(runs: Bools, marks: Bools) -> list[bool]:
    """For each run of true values, whether a mark lies in it."""
    groups = groupby(zip(runs, marks, strict=True), key=lambda pair: pair[0])
    return [any(mark for _, mark in group) for inside, group in groups if inside]
