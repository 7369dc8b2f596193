"""A table's figures in blocks of a few columns, as the terminal and the page both show them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from sphinx_confidence.evaluation.metrics import FALSE_ACCEPTANCE_PERCENTS
from sphinx_confidence.evaluation.report import Estimate, Table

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
class Block:
    """Columns that belong together, few enough to fit a terminal."""

    title: str
    note: str  # {0} and {1} are the table's two kinds of words
    columns: tuple[Column, ...]


BLOCKS = (
    Block(
        "Ranking",
        "Chance gives ROC area 0.5, equal error rate 50% and FOM 0.1. FOM is the area above 80% detection.",
        (Column("roc_area", "ROC area"), Column("eer", "EER", ".1%"), Column("fom", "FOM")),
    ),
    Block(
        "Detection",
        "The share of the {0} ones that pass a threshold, when this share of the {1} ones passes too.",
        tuple(Column(f"detection_at_{percent}", f"at {percent}%", ".1%") for percent in FALSE_ACCEPTANCE_PERCENTS),
    ),
    Block(
        "Calibration",
        "NCE is 0 for the priors and 1 at best. ECE is the mean gap between the score and the true share.",
        (Column("nce", "NCE"), Column("ece", "ECE")),
    ),
    Block(
        "Error",
        "Mean squared error, and the share misjudged by a threshold of 0.5.",
        (Column("mse", "MSE", ".4f"), Column("classification_error", "Classification error", ".1%")),
    ),
)


def filled_blocks(table: Table) -> Iterator[tuple[Block, list[tuple[str, list[tuple[str, str]]]]]]:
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
