"""A report as files: its figures as JSON, its plots, and one page that needs none of the others."""

from base64 import b64encode
from io import BytesIO
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sphinx_confidence.evaluation.metrics import THRESHOLDS_NOTE
from sphinx_confidence.evaluation.report import INTERVAL_NOTE, Report, Table, filled_blocks, format_fact, to_json
from sphinx_confidence.formats.outputs.values import load_template

# Each score has its own marker and dashes, so that colour is never the only clue.
COLOURS = ("#000000", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # Okabe and Ito's
MARKERS = "os^Dv*PX<>ph1+x"
DASHES = ("-", "--", "-.", ":")
MARKER_SPACING = 0.12  # of the plot's diagonal
FEW_WORDS = 5  # a bin with fewer says nothing about calibration

PAGE_NAME = "index.html"
CAPTIONS = {
    "roc": "ROC curves: the nearer the top left corner, the better",
    "reliability": "Accuracy against confidence: the nearer the diagonal, the better",
}


def report_files(report: Report) -> dict[str, bytes]:
    """Returns by name: report.json, roc-N.png and reliability-N.png for the Nth table, and index.html.

    The plots that include the baselines are roc-N-baselines.png and reliability-N-baselines.png.
    """
    files = {"report.json": f"{to_json(report)}\n".encode()}
    sections = []
    for number, table in enumerate(report.tables, 1):
        plots = _plots(table.without_baselines())
        baseline_plots = _plots(table) if table.has_baselines else {}
        files |= {f"{kind}-{number}.png": png for kind, png in plots.items()}
        files |= {f"{kind}-{number}-baselines.png": png for kind, png in baseline_plots.items()}
        sections.append((table, _captioned(plots), _captioned(baseline_plots)))
    html = load_template("sphinx_confidence.evaluation", "page.html").render(
        report=report,
        sections=sections,
        threshold_note=THRESHOLDS_NOTE,
        interval_note=INTERVAL_NOTE,
        filled_blocks=filled_blocks,
        format_fact=format_fact,
    )
    return files | {PAGE_NAME: html.encode(errors="backslashreplace")}


def _plots(table: Table) -> dict[str, bytes]:
    """Returns the PNG file of each kind of plot that has curves."""
    plots = {}
    for kind, figure in (("roc", roc_plot(table)), ("reliability", reliability_plot(table))):
        if figure:
            png = BytesIO()
            figure.savefig(png, format="png", dpi=130, bbox_inches="tight")
            plots[kind] = png.getvalue()
    return plots


def _captioned(plots: dict[str, bytes]) -> list[tuple[str, str]]:
    return [(CAPTIONS[kind], b64encode(png).decode()) for kind, png in plots.items()]


def roc_plot(table: Table) -> Figure | None:
    curves = [(index, row.name, row.roc) for index, row in enumerate(table.rows) if row.roc]
    if not curves:
        return None
    x_label = f"False acceptance: share of {table.kinds[1]} {table.unit} that pass"
    axes = _square(table, x_label, f"Detection: share of {table.kinds[0]} {table.unit} that pass")
    lines = []
    for index, name, roc in curves:
        stagger = MARKER_SPACING * (index + 1) / len(table.rows)  # close curves must not hide each other's markers
        marks = (stagger, MARKER_SPACING)
        lines += axes.plot(roc.false_acceptance, roc.detection, label=name, markevery=marks, **_style(index))
    return _with_legend(axes, lines)


def reliability_plot(table: Table) -> Figure | None:
    curves = [(index, row.name, row.reliability) for index, row in enumerate(table.rows) if row.reliability]
    if not any(bins.words.max() >= FEW_WORDS for _, _, bins in curves):
        return None
    x_label = f"Mean score, in bins of {FEW_WORDS} {table.unit} or more"
    axes = _square(table, x_label, f"Share of {table.unit} that are {table.kinds[0]}")
    lines = []
    for index, name, bins in curves:
        shown = bins.words >= FEW_WORDS
        lines += axes.plot(bins.confidence[shown], bins.accuracy[shown], label=name, **_style(index))
    return _with_legend(axes, lines)


def _style(index: int) -> dict[str, Any]:
    return {
        "color": COLOURS[index % len(COLOURS)],
        "marker": MARKERS[index % len(MARKERS)],
        "linestyle": DASHES[index % len(DASHES)],
        "linewidth": 1.3,
        "markersize": 6,
        "clip_on": False,
    }


def _square(table: Table, x_label: str, y_label: str) -> Axes:
    axes = Figure(figsize=(5, 5)).add_subplot()
    ticks = np.linspace(0, 1, 11)
    axes.set(xlim=(0, 1), ylim=(0, 1), xticks=ticks, yticks=ticks, xlabel=x_label, ylabel=y_label, aspect="equal")
    axes.set_title(table.title, parse_math=False)
    axes.grid(color="0.92")
    axes.plot([0, 1], [0, 1], color="0.65", linewidth=0.8)
    return axes


def _with_legend(axes: Axes, lines: list[Line2D]) -> Figure:
    """The figure with a legend below the plot, where it leaves a phone's whole width to the curves."""
    legend = axes.legend(
        handles=lines, loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=2, frameon=False, handlelength=3
    )
    for text in legend.get_texts():
        text.set_parse_math(False)  # a name with dollar signs is no formula
    return cast(Figure, axes.figure)
