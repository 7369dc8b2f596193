"""An evaluation's figures: as records, as JSON, and as tables for the terminal."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from textwrap import fill
from typing import Any, TextIO

import numpy as np

from sphinx_confidence.arrays import Bools, Floats
from sphinx_confidence.evaluation.metrics import (
    FALSE_ACCEPTANCE_PERCENTS,
    THRESHOLDS_NOTE,
    Interval,
    Reliability,
    Roc,
    ScoredWords,
    ThresholdTable,
    intervals,
    prior_scores,
)

PRIOR_METRICS = ("mse", "classification_error")
RIGHT_AND_WRONG = ("right", "wrong")
TERMINAL_WIDTH = 100
INTERVAL_NOTE = "In brackets: 95% intervals, from resampling the speakers, or the files where none is named."
# Columns that belong together, few enough to fit a terminal: a note, in which {0} and {1} are the table's two kinds of
# words, and each column's metric, heading and format.
BLOCKS = {
    "Ranking": (
        "Chance gives ROC area 0.5, equal error rate 50% and FOM 0.1. FOM is the area above 80% detection.",
        [("roc_area", "ROC area", ".3f"), ("eer", "EER", ".1%"), ("fom", "FOM", ".3f")],
    ),
    "Detection": (
        "The share of the {0} ones that pass a threshold, when this share of the {1} ones passes too.",
        [(f"detection_at_{percent}", f"at {percent}%", ".1%") for percent in FALSE_ACCEPTANCE_PERCENTS],
    ),
    "Calibration": (
        "NCE is 0 for the priors and 1 at best. ECE is the mean gap between the score and the true share.",
        [("nce", "NCE", ".3f"), ("ece", "ECE", ".3f")],
    ),
    "Error": (
        "Mean squared error, and the share misjudged by a threshold of 0.5.",
        [("mse", "MSE", ".4f"), ("classification_error", "Classification error", ".1%")],
    ),
}

Cell = tuple[str, str]  # a value and its interval, as they are written


@dataclass(frozen=True, eq=False)
class Scores:
    """One value for each word, with the truth about the word. A higher value means more likely right."""

    name: str
    values: Floats
    right: Bools
    speakers: np.ndarray  # their names; a file stands for a speaker who is not named
    is_probability: bool = True
    is_baseline: bool = False  # shown only on request
    before_correction: bool = False  # its words are not those of the table's other rows

    def ranking(self, kept: Bools) -> "Scores":
        """The scores of some of the words. Without the others they are no probabilities."""
        words = replace(self, values=self.values[kept], right=self.right[kept], speakers=self.speakers[kept])
        return replace(words, is_probability=False)


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: Interval | None


@dataclass(frozen=True)
class Row:
    """One score's figures and curves."""

    name: str
    metrics: Mapping[str, Estimate | None]
    roc: Roc | None = None
    reliability: Reliability | None = None
    is_baseline: bool = False


@dataclass(frozen=True)
class Table:
    """Several scores, each measured against the same transcripts."""

    title: str
    words: int
    right: int
    speakers: int  # that are resampled; `grouped_by` says whether they are files instead
    prior: Row
    rows: tuple[Row, ...]
    unit: str = "words"  # what `words` counts
    notes: tuple[str, ...] = ()
    kinds: tuple[str, str] = RIGHT_AND_WRONG  # of the words that `right` counts, and of the others
    grouped_by: str = "speakers"

    @property
    def summary(self) -> str:
        if not self.words:
            return f"No {self.unit} to measure."
        sentences = [
            f"{self.unit.capitalize()}: {self.words:,}, of which {self.right / self.words:.1%} are {self.kinds[0]}.",
            f"{self.grouped_by.capitalize()}: {self.speakers:,}.",
            *self.notes,
        ]
        if self.right in (0, self.words):
            sentences.append(f"ROC figures and NCE need both {' and '.join(self.kinds)} {self.unit}.")
        if self.speakers < 2:
            sentences.append(f"Intervals need two {self.grouped_by} or more.")
        return " ".join(sentences)

    @property
    def has_baselines(self) -> bool:
        return any(row.is_baseline for row in self.rows)

    def without_baselines(self) -> "Table":
        return replace(self, rows=tuple(row for row in self.rows if not row.is_baseline))


@dataclass(frozen=True)
class Report:
    title: str
    result: str  # in two sentences
    thresholds: ThresholdTable | None  # None if nothing was heard
    facts: Mapping[str, str | float]
    tables: Sequence[Table]


def build_table(
    title: str, scores: Sequence[Scores], unit: str = "words", kinds: tuple[str, str] = RIGHT_AND_WRONG
) -> Table:
    """The figures of each score. The table's counts and priors are those of the first one's words."""
    right, speakers = scores[0].right, scores[0].speakers
    constant = _row(Scores("priors only", prior_scores(right), right, speakers))
    prior = Row(constant.name, {name: constant.metrics[name] for name in PRIOR_METRICS})
    notes = tuple(
        f"The row “{score.name}” is measured on the {len(score.values):,} {unit} from before correction, "
        f"of which {score.right.mean():.1%} are {kinds[0]}."
        for score in scores
        if score.before_correction and len(score.values)
    )
    rows = tuple(map(_row, scores))
    return Table(title, len(right), int(right.sum()), len(set(speakers)), prior, rows, unit, notes, kinds)


def _row(score: Scores) -> Row:
    _, groups = np.unique(score.speakers, return_inverse=True)
    words = ScoredWords(score.right, score.values, score.is_probability, groups)
    around = intervals(words)
    metrics = {
        name: None if value is None else Estimate(value, around[name]) for name, value in words.metrics().items()
    }
    return Row(score.name, metrics, words.roc(), words.reliability(), score.is_baseline)


def to_json(report: Report) -> str:
    """JSON of every figure, the baselines' too, with null for an undefined one. The curves are in the plots only."""

    def figures(row: Row) -> dict[str, Any]:
        return {name: estimate and asdict(estimate) for name, estimate in row.metrics.items()}

    tables = [
        {
            "title": table.title,
            "words": table.words,
            table.kinds[0].lower(): table.right,
            table.grouped_by.replace(" ", "_"): table.speakers,
            "notes": table.notes,
            "prior": figures(table.prior),
            "scores": {row.name: figures(row) for row in table.rows},
        }
        for table in report.tables
    ]
    document = {
        "title": report.title,
        "result": report.result,
        "thresholds": report.thresholds and asdict(report.thresholds),
        "facts": dict(report.facts),
        "tables": tables,
    }
    return json.dumps(document, indent=2, default=np.generic.item)


def filled_blocks(table: Table) -> Iterator[tuple[str, str, list[str], list[tuple[str, list[Cell]]]]]:
    """Each block's title, note, headings and named rows, without the rows and blocks that have no figure."""
    for title, (note, columns) in BLOCKS.items():
        lines = [
            (row.name, [_cell(row.metrics.get(metric), form) for metric, _, form in columns])
            for row in (table.prior, *table.rows)
            if any(row.metrics.get(metric) for metric, _, _ in columns)
        ]
        if lines:
            yield title, note.format(*table.kinds), [heading for _, heading, _ in columns], lines


def _cell(estimate: Estimate | None, form: str) -> Cell:
    if estimate is None:
        return "-", ""
    ends = ", ".join(format(end, form).removesuffix("%") for end in estimate.interval or ())
    return format(estimate.value, form), ends and f"[{ends}]"


def format_fact(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def print_report(report: Report, out: TextIO, baselines: bool = False) -> None:
    print(f"{report.title}\n\n{fill(report.result, TERMINAL_WIDTH)}\n", file=out)
    if points := report.thresholds:
        _print_columns([points.headings, *map(points.cells, points.points)], out)
        print(f"{THRESHOLDS_NOTE}\n", file=out)
    _print_columns([[f"{name}:", format_fact(value)] for name, value in report.facts.items()], out)
    for table in report.tables:
        _print_table(table if baselines else table.without_baselines(), out)
    if any(table.speakers > 1 for table in report.tables):
        print(f"\n{INTERVAL_NOTE}", file=out)
    if not baselines and any(table.has_baselines for table in report.tables):
        print("\nAdd --baselines for the paper's measures and the other classifiers.", file=out)


def _print_table(table: Table, out: TextIO) -> None:
    print(f"\n{table.title}\n{'=' * len(table.title)}\n{fill(table.summary, TERMINAL_WIDTH)}", file=out)
    for title, note, headings, lines in filled_blocks(table):
        print(f"\n{note}", file=out)
        width = max(len(value) for _, cells in lines for value, _ in cells)
        body = [[name, *(f"{value:>{width}} {interval}" for value, interval in cells)] for name, cells in lines]
        _print_columns([[title, *headings], *body], out)


def _print_columns(lines: Sequence[Sequence[str]], out: TextIO) -> None:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("   ".join(map(str.ljust, line, widths)).rstrip(), file=out)
