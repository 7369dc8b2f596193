"""Judges decoded words against their transcripts, and builds the report from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from sphinx_confidence.arrays import Bools
from sphinx_confidence.confidence.model import ConfidenceModel
from sphinx_confidence.evaluation.labels import Labels, label_words
from sphinx_confidence.evaluation.metrics import ThresholdTable, build_thresholds, format_threshold
from sphinx_confidence.evaluation.report import Report, Scores, Table, build_table
from sphinx_confidence.evaluation.trials import ScoredTrial
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.lexicon.text import comparable
from sphinx_confidence.records import Mode, Result, Word
from sphinx_confidence.snapshot import GENERIC_OOV

PAPER_MEASURES = {"lsr": "LSR", "acoustic_cm": "acoustic CM", "duration_cm": "duration CM", "hybrid_cm": "HCM"}
WORD_ERROR = "Word error"
STOCK_WORD_ERROR = "Word error before correction"
PAPER_OOV_NOTE = (
    "In the paper's table 4, with another recogniser and corpus, its FIS detects 95.2% at 30%, 92.1% at 20% "
    "and 84.1% at 10%."
)
ALIKE_ROC_AREAS = 0.01  # they differ by less than this

Facts = dict[str, str | float]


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


def build_report(title: str, rows: Sequence[Judged], model: ConfidenceModel, oov: bool) -> Report:
    """The report on these recordings. With `oov`, it also tells how well unknown words are found."""
    heard = [row for row in rows if row.result.words]
    mode = heard[0].result.mode if heard else None
    corrected = any(row.is_corrected for row in rows)
    confidence, is_oov = _pooled(rows, "confidence")
    # `prob` is measured on stock's own words: those that survive correction would be an easier or a harder set.
    prob, is_stock_oov = _pooled(rows, "prob", before_correction=corrected)
    prob = replace(prob, name="stock prob", is_probability=False)
    shown = replace(prob, values=prob.values.clip(0, 1), is_probability=True) if mode == Mode.DICTATION else prob
    baselines = _baselines(rows, confidence, model, mode) if len(confidence.values) else []
    unit = "hits" if mode == Mode.KEYWORD else "words"
    tables = [build_table(f"Right against wrong {unit}", [confidence, shown, *baselines], unit)]

    decided = confidence
    if mode == Mode.GRAMMAR:  # its verdict goes by the whole
        unit, decided = "commands", _commands(heard)
        tables.append(build_table("Whole commands", [decided], unit))
    in_use = heard[0].result.thresholds if heard else None
    thresholds = build_thresholds(unit, decided.right, decided.values, in_use) if in_use else None

    facts: Facts = {"Recordings": len(rows)}
    if len(heard) < len(rows):
        facts["Recordings with nothing heard"] = len(rows) - len(heard)
    if mode != Mode.KEYWORD:
        facts |= _word_errors(rows, corrected)
    if oov:
        ours, *others = (score.ranking(score.right | is_oov) for score in (confidence, *baselines))
        ranked = [ours, prob.ranking(prob.right | is_stock_oov), *others]
        table = build_table("Right against OOV words", ranked, kinds=("right", "OOV"))
        tables.append(replace(table, notes=(*table.notes, PAPER_OOV_NOTE)))
        oov_score = replace(_pooled(rows, "oov_score")[0], right=is_oov)
        doubt = replace(prob, name="-prob", values=-prob.values, right=is_stock_oov)
        tables.append(build_table("OOV words against all others", [oov_score, doubt], kinds=("OOV", "other")))
        facts |= _oov_facts(rows)
    tables = [replace(table, grouped_by=_grouped_by(heard)) for table in tables]
    result = "Nothing was heard, so there is nothing to measure."
    if thresholds and thresholds.right + thresholds.wrong:
        result = f"{_comparison(tables[0])} {_outcome(facts, thresholds)}"
    return Report(title, result, thresholds, facts, tables)


def _pooled(rows: Sequence[Judged], field: str, before_correction: bool = False) -> tuple[Scores, Bools]:
    """One field of all the recordings' words but the generic OOV word, and which of them stand for unknown words."""
    values, right, oov, speakers = [], [], [], []
    for row in rows:
        labels = row.stock_labels if before_correction else row.labels
        for index, word in enumerate(row.scored.stock_words if before_correction else row.result.words):
            if word.word != GENERIC_OOV:
                values.append(getattr(word, field))
                right.append(labels.right[index])
                oov.append(labels.oov[index])
                speakers.append(row.recording.group)
    scores = Scores(field, np.array(values, float), np.array(right, bool), np.array(speakers))
    return replace(scores, before_correction=before_correction), np.array(oov, bool)


def _commands(rows: Sequence[Judged]) -> Scores:
    confidences = np.array([row.result.confidence for row in rows], float)
    right = np.array([not row.labels.errors for row in rows])
    return Scores("confidence", confidences, right, np.array([row.recording.group for row in rows]))


def _grouped_by(rows: Sequence[Judged]) -> str:
    kinds = {"speakers" if row.recording.speaker else "files" for row in rows}
    return " or ".join(sorted(kinds, reverse=True)) or "files"


def _comparison(table: Table) -> str:
    """A sentence that compares the table's first two rows, which are `confidence` and `prob`."""
    ours, stock = (row.metrics["roc_area"] for row in table.rows[:2])
    if not (ours and stock):
        return f"Confidence and PocketSphinx's prob cannot be compared without both right and wrong {table.unit}."
    lead = ours.value - stock.value
    how = "about as well as" if abs(lead) < ALIKE_ROC_AREAS else "better than" if lead > 0 else "worse than"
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


def _baselines(rows: Sequence[Judged], words: Scores, model: ConfidenceModel, mode: Mode | None) -> list[Scores]:
    """The baselines that all these words have the measures for: a corrected word has no `prob` to calibrate."""
    parts = [part for row in rows for part in row.scored.measures]
    measures = {name: np.concatenate([part[name] for part in parts]) for name in set.intersection(*map(set, parts))}
    scores = {"paper's FIS": model.paper(measures)} | {title: measures[name] for name, title in PAPER_MEASURES.items()}
    for name, baseline in model.baselines.items():
        if mode == Mode.DICTATION and measures.keys() >= set(baseline.inputs):
            scores[name] = baseline(measures)
    return [
        replace(words, name=name, values=values, is_probability=name != "LSR", is_baseline=True)
        for name, values in scores.items()
    ]


def _oov_facts(rows: Sequence[Judged]) -> Facts:
    """Returns how well the regions find the unknown words. Routes give different words, so runs are counted."""
    routes: dict[str, Callable[[Result], list[slice]]] = {"OOV regions": _flagged_regions}
    if any(word.word == GENERIC_OOV for row in rows for word in row.result.words):
        routes["Generic word alone"] = _generic_words
    facts: Facts = {}
    for name, regions_of in routes.items():
        found, right = [], []
        for row in rows:
            flags = np.zeros(len(row.result.words), dtype=bool)
            for words in regions_of(row.result):
                flags[words] = True
                right.append(bool(row.labels.oov[words].any()))
            found += _touched(row.labels.oov, flags)
        false_alarms = 100 * right.count(False) / max(sum(row.labels.spoken for row in rows), 1)
        facts[f"{name}, recall"] = _share(found, "unknown words found")
        facts[f"{name}, precision"] = f"{_share(right, 'regions right')}, {false_alarms:.1f} false in 100 words"
    return facts


def _flagged_regions(result: Result) -> list[slice]:
    return [slice(region.first, region.last + 1) for region in result.oov_regions]


def _generic_words(result: Result) -> list[slice]:
    return [slice(i, i + 1) for i, word in enumerate(result.words) if word.word == GENERIC_OOV]


def _share(outcomes: Sequence[bool], what: str) -> str:
    share = f"{sum(outcomes) / len(outcomes):.1%}" if outcomes else "-"
    return f"{share} ({sum(outcomes):,} of {len(outcomes):,} {what})"


def _touched(runs: Bools, marks: Bools) -> list[bool]:
    """For each run of true values, whether a mark lies in it."""
    groups = groupby(zip(runs, marks, strict=True), key=lambda pair: pair[0])
    return [any(mark for _, mark in group) for inside, group in groups if inside]
