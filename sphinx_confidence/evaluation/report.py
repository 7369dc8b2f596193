"""An evaluation's figures as records, and the same as text and as JSON."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from textwrap import fill
from typing import Any, TextIO

import numpy as np

from sphinx_confidence.arrays import Bools, Floats
from sphinx_confidence.evaluation.bootstrap import Interval, intervals
from sphinx_confidence.evaluation.metrics import (
    FALSE_ACCEPTANCE_PERCENTS,
    Reliability,
    Roc,
    ScoredWords,
    prior_scores,
)

PRIOR_METRICS = ("mse", "classification_error")
INTERVAL_NOTE = "In brackets: 95% intervals, from resampling the speakers."


@dataclass(frozen=True, eq=False)
class Scores:
    """One value for each word; higher means more likely right."""

    name: str
    values: Floats
    is_probability: bool = True


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: Interval | None


@dataclass(frozen=True)
class Row:
    name: str
    metrics: Mapping[str, Estimate | None]
    roc: Roc | None = None
    reliability: Reliability | None = None


@dataclass(frozen=True)
class Table:
    """Several scores on the same words."""

    title: str
    words: int
    right: int
    speakers: int
    prior: Row
    rows: tuple[Row, ...]

    @property
    def summary(self) -> str:
        if not self.words:
            return "No words to measure."
        text = f"Words: {self.words:,}, of which {self.right / self.words:.1%} are right. Speakers: {self.speakers:,}."
        if self.right in (0, self.words):
            text += " ROC figures and NCE need both right and wrong words."
        return text + (" Intervals need two speakers or more." if self.speakers < 2 else "")


@dataclass(frozen=True)
class Report:
    title: str
    facts: Mapping[str, str | float]
    tables: Sequence[Table]


@dataclass(frozen=True)
class Column:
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
class Block:
    """Columns that belong together, few enough to fit a terminal."""

    title: str
    note: str
    columns: tuple[Column, ...]


BLOCKS = (
    Block(
        "Ranking",
        "Chance gives ROC area 0.5, equal error rate 50% and FOM 0.1. FOM is the area above 80% detection.",
        (Column("roc_area", "ROC area"), Column("eer", "EER", ".1%"), Column("fom", "FOM")),
    ),
    Block(
        "Detection",
        "The share of right words accepted, when this share of wrong words is accepted too.",
        tuple(Column(f"detection_at_{percent}", f"at {percent}%", ".1%") for percent in FALSE_ACCEPTANCE_PERCENTS),
    ),
    Block(
        "Calibration",
        "NCE is 0 for the priors and 1 at best. ECE is the mean gap between confidence and accuracy.",
        (Column("nce", "NCE"), Column("ece", "ECE")),
    ),
    Block(
        "Error",
        "Mean squared error, and the share of words misjudged by accepting from 0.5 up.",
        (Column("mse", "MSE", ".4f"), Column("classification_error", "Classification error", ".1%")),
    ),
)


def build_table(title: str, right: Bools, speakers: Sequence[str], scores: Sequence[Scores]) -> Table:
    """`right`, `speakers` and each score's values have one entry for each word."""
    names, groups = np.unique(speakers, return_inverse=True)

    def row(score: Scores) -> Row:
        words = ScoredWords(right, score.values, score.is_probability, groups)
        around = intervals(words)
        metrics = {
            name: None if value is None else Estimate(value, around[name]) for name, value in words.metrics().items()
        }
        return Row(score.name, metrics, words.roc(), words.reliability())

    constant = row(Scores("priors only", prior_scores(right)))
    prior = Row(constant.name, {name: constant.metrics[name] for name in PRIOR_METRICS})
    return Table(title, len(right), int(np.sum(right)), len(names), prior, tuple(map(row, scores)))


def filled_blocks(table: Table) -> Iterator[tuple[Block, list[tuple[str, list[tuple[str, str]]]]]]:
    """Each block with its rows' names and cells, without the rows and blocks that have no figure."""
    for block in BLOCKS:
        lines = [
            (row.name, [column.cell(row.metrics.get(column.metric)) for column in block.columns])
            for row in (table.prior, *table.rows)
            if any(row.metrics.get(column.metric) for column in block.columns)
        ]
        if lines:
            yield block, lines


def format_fact(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def print_report(report: Report, out: TextIO) -> None:
    print(report.title, file=out)
    _print_columns([[f"  {name}:", format_fact(value)] for name, value in report.facts.items()], out)
    for table in report.tables:
        print(f"\n{table.title}\n{'=' * len(table.title)}\n{fill(table.summary, 100)}", file=out)
        for block, lines in filled_blocks(table):
            print(f"\n{block.note}", file=out)
            width = max(len(value) for _, cells in lines for value, _ in cells)
            body = [[name, *(f"{value:>{width}} {interval}" for value, interval in cells)] for name, cells in lines]
            _print_columns([[block.title, *(column.heading for column in block.columns)], *body], out)
    if any(table.speakers > 1 for table in report.tables):
        print(f"\n{INTERVAL_NOTE}", file=out)


def _print_columns(lines: list[list[str]], out: TextIO) -> None:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("   ".join(map(str.ljust, line, widths)).rstrip(), file=out)


def to_json(report: Report) -> str:
    """Every figure, with null for an undefined one. The curves are in the plots only."""

    def figures(row: Row) -> dict[str, Any]:
        return {name: estimate and asdict(estimate) for name, estimate in row.metrics.items()}

    tables = [
        {
            "title": table.title,
            "words": table.words,
            "right": table.right,
            "speakers": table.speakers,
            "prior": figures(table.prior),
            "scores": {row.name: figures(row) for row in table.rows},
        }
        for table in report.tables
    ]
    document = {"title": report.title, "facts": dict(report.facts), "tables": tables}
    return json.dumps(document, indent=2, default=np.generic.item)
