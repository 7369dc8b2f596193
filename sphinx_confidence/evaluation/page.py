"""A report as files: its figures as JSON, its plots, and one page that needs none of the others."""

from base64 import b64encode
from dataclasses import dataclass
from pathlib import Path

from sphinx_confidence.evaluation import thresholds
from sphinx_confidence.evaluation.blocks import INTERVAL_NOTE, filled_blocks, format_fact
from sphinx_confidence.evaluation.plots import reliability_plot, roc_plot, to_png
from sphinx_confidence.evaluation.report import Report, Table, to_json
from sphinx_confidence.formats.atomic import atomic_write
from sphinx_confidence.formats.templates import load_template

PLOTS = (
    ("roc", roc_plot, "ROC curves: the nearer the top left corner, the better"),
    ("reliability", reliability_plot, "Accuracy against confidence: the nearer the diagonal, the better"),
)


@dataclass(frozen=True)
class PlottedTable:
    table: Table
    images: list[tuple[str, str]]  # a description, and a PNG file in base64


def write_report(report: Report, folder: str | Path) -> Path:
    """Writes report.json, roc-N.png and reliability-N.png for the Nth table, and index.html, which it returns.

    The plots that include the baselines are roc-N-baselines.png and reliability-N-baselines.png.
    """
    folder = Path(folder)
    with atomic_write(folder / "report.json") as out:
        print(to_json(report), file=out)
    sections = []
    for number, table in enumerate(report.tables, 1):
        brief = _plotted(table.without_baselines(), folder, f"{number}")
        full = _plotted(table, folder, f"{number}-baselines") if table.has_baselines else None
        sections.append((brief, full))
    html = load_template("sphinx_confidence.evaluation", "page.html").render(
        report=report,
        sections=sections,
        threshold_note=thresholds.NOTE,
        interval_note=INTERVAL_NOTE,
        filled_blocks=filled_blocks,
        format_fact=format_fact,
    )
    page = folder / "index.html"
    with atomic_write(page) as out:
        out.write(html)
    return page


def _plotted(table: Table, folder: Path, name: str) -> PlottedTable:
    images = []
    for kind, plot, description in PLOTS:
        if figure := plot(table):
            png = to_png(figure)
            with atomic_write(folder / f"{kind}-{name}.png", "wb") as out:
                out.write(png)
            images.append((description, b64encode(png).decode()))
    return PlottedTable(table, images)
