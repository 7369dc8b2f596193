"""A report for the terminal."""

from collections.abc import Sequence
from textwrap import fill
from typing import TextIO

from sphinx_confidence.evaluation import thresholds
from sphinx_confidence.evaluation.blocks import INTERVAL_NOTE, filled_blocks, format_fact
from sphinx_confidence.evaluation.report import Report, Table

WIDTH = 100


def print_report(report: Report, out: TextIO, baselines: bool = False) -> None:
    print(f"{report.title}\n\n{fill(report.result, WIDTH)}\n", file=out)
    if points := report.thresholds:
        _print_columns([points.headings, *map(points.cells, points.points)], out)
        print(f"{thresholds.NOTE}\n", file=out)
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
