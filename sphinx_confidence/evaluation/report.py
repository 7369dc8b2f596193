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

# An evaluation's figures as records, and as JSON.


PRIOR_METRICS = ("mse", "classification_error")
RIGHT_AND_WRONG = ("right", "wrong")


@dataclass(frozen=True, eq=False)
class Truth:
    """For each word, whether it is right and who spoke. A file stands for a speaker who is not named."""

    right: Bools
    speakers: Sequence[str]


@dataclass(frozen=True, eq=False)
class Scores:
    """One value for each word; higher means more likely right."""

    name: str
    values: Floats
    is_probability: bool = True
    is_baseline: bool = False  # shown only on request
    truth: Truth | None = None  # if its words are not the table's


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
    title: str, truth: Truth, scores: Sequence[Scores], unit: str = "words", kinds: tuple[str, str] = RIGHT_AND_WRONG
) -> Table:
    constant = _row(Scores("priors only", prior_scores(truth.right)), truth)
    prior = Row(constant.name, {name: constant.metrics[name] for name in PRIOR_METRICS})
    rows = tuple(_row(score, score.truth or truth) for score in scores)
    notes = tuple(
        f"The row “{score.name}” is measured on the {len(score.values):,} {unit} from before correction, "
        f"of which {score.truth.right.mean():.1%} are {kinds[0]}."
        for score in scores
        if score.truth and len(score.values)
    )
    speakers = len(set(truth.speakers))
    return Table(title, len(truth.right), int(truth.right.sum()), speakers, prior, rows, unit, notes, kinds)


def _row(score: Scores, truth: Truth) -> Row:
    _, groups = np.unique(truth.speakers, return_inverse=True)
    words = ScoredWords(truth.right, score.values, score.is_probability, groups)
    around = intervals(words)
    metrics = {
        name: None if value is None else Estimate(value, around[name]) for name, value in words.metrics().items()
    }
    return Row(score.name, metrics, words.roc(), words.reliability(), score.is_baseline)


def to_json(report: Report) -> str:
    """Every figure, the baselines' too, with null for an undefined one. The curves are in the plots only."""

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


# A table's figures in blocks of a few columns, as the terminal and the page both show them.


INTERVAL_NOTE = "In brackets: 95% intervals, from resampling the speakers, or the files where none is named."


@dataclass(frozen=True)
class Column:
    """One metric, and how to write it."""

    metric: str
    heading: str
    form: str = ".3f"

    def cell(self, estimate: Estimate | None) -> tuple[str, str]:
        """The value and its interval."""
        if estimate is None:
            return "-", ""
        ends = ", ".join(format(end, self.form).removesuffix("%") for end in estimate.interval or ())
        return format(estimate.value, self.form), ends and f"[{ends}]"


@dataclass(frozen=True)
class ColumnBlock:
    """Columns that belong together, few enough to fit a terminal."""

    title: str
    note: str  # {0} and {1} are the table's two kinds of words
    columns: tuple[Column, ...]


BLOCKS = (
    ColumnBlock(
        "Ranking",
        "Chance gives ROC area 0.5, equal error rate 50% and FOM 0.1. FOM is the area above 80% detection.",
        (Column("roc_area", "ROC area"), Column("eer", "EER", ".1%"), Column("fom", "FOM")),
    ),
    ColumnBlock(
        "Detection",
        "The share of the {0} ones that pass a threshold, when this share of the {1} ones passes too.",
        tuple(Column(f"detection_at_{percent}", f"at {percent}%", ".1%") for percent in FALSE_ACCEPTANCE_PERCENTS),
    ),
    ColumnBlock(
        "Calibration",
        "NCE is 0 for the priors and 1 at best. ECE is the mean gap between the score and the true share.",
        (Column("nce", "NCE"), Column("ece", "ECE")),
    ),
    ColumnBlock(
        "Error",
        "Mean squared error, and the share misjudged by a threshold of 0.5.",
        (Column("mse", "MSE", ".4f"), Column("classification_error", "Classification error", ".1%")),
    ),
)


def filled_blocks(table: Table) -> Iterator[tuple[ColumnBlock, list[tuple[str, list[tuple[str, str]]]]]]:
    """Each block with its rows' names and cells, without the rows and blocks that have no figure."""
    for block in BLOCKS:
        lines = [
            (row.name, [column.cell(row.metrics.get(column.metric)) for column in block.columns])
            for row in (table.prior, *table.rows)
            if any(row.metrics.get(column.metric) for column in block.columns)
        ]
        if lines:
            yield replace(block, note=block.note.format(*table.kinds)), lines


def format_fact(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


# A report for the terminal.


WIDTH = 100


def print_report(report: Report, out: TextIO, baselines: bool = False) -> None:
    print(f"{report.title}\n\n{fill(report.result, WIDTH)}\n", file=out)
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
    print(f"\n{table.title}\n{'=' * len(table.title)}\n{fill(table.summary, WIDTH)}", file=out)
    for block, lines in filled_blocks(table):
        print(f"\n{block.note}", file=out)
        width = max(len(value) for _, cells in lines for value, _ in cells)
        body = [[name, *(f"{value:>{width}} {interval}" for value, interval in cells)] for name, cells in lines]
        _print_columns([[block.title, *(column.heading for column in block.columns)], *body], out)


def _print_columns(lines: Sequence[Sequence[str]], out: TextIO) -> None:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("   ".join(map(str.ljust, line, widths)).rstrip(), file=out)
