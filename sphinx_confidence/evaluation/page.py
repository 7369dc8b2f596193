"""A report as files: its figures as JSON, its plots, and one page that needs none of the others."""

from base64 import b64encode
from collections.abc import Iterator
from html import escape
from importlib.resources import files
from pathlib import Path

from sphinx_confidence.evaluation.plots import reliability_plot, roc_plot, to_png
from sphinx_confidence.evaluation.report import INTERVAL_NOTE, Report, Table, filled_blocks, format_fact, to_json
from sphinx_confidence.formats.atomic import atomic_write

PLOTS = (
    ("roc", roc_plot, "ROC curves: the nearer the top left corner, the better"),
    ("reliability", reliability_plot, "Accuracy against confidence: the nearer the diagonal, the better"),
)
PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{style}</style>
</head>
<body>
<h1>{title}</h1>
<dl>{facts}</dl>
{sections}
</body>
</html>
"""


def write_report(report: Report, folder: str | Path) -> Path:
    """Writes report.json, roc-N.png and reliability-N.png for the Nth table, and index.html, which it returns."""
    folder = Path(folder)
    with atomic_write(folder / "report.json") as out:
        print(to_json(report), file=out)
    sections = []
    for number, table in enumerate(report.tables, 1):
        images = []
        for name, plot, description in PLOTS:
            if figure := plot(table):
                png = to_png(figure)
                with atomic_write(folder / f"{name}-{number}.png", "wb") as out:
                    out.write(png)
                images.append(f'<img alt="{description}" src="data:image/png;base64,{b64encode(png).decode()}">')
        sections.append(_section(table, images))
    facts = (f"<dt>{escape(name)}</dt><dd>{escape(format_fact(value))}</dd>" for name, value in report.facts.items())
    style = (files("sphinx_confidence.evaluation") / "page.css").read_text(encoding="utf-8")
    html = PAGE.format(title=escape(report.title), style=style, facts="".join(facts), sections="\n".join(sections))
    page = folder / "index.html"
    with atomic_write(page) as out:
        out.write(html)
    return page


def _section(table: Table, images: list[str]) -> str:
    return (
        f"<section><h2>{escape(table.title)}</h2><p>{table.summary} {INTERVAL_NOTE if table.speakers > 1 else ''}</p>\n"
        f'<div class="pairs">{"".join(images)}</div>\n<div class="pairs">{"".join(_blocks(table))}</div></section>'
    )


def _blocks(table: Table) -> Iterator[str]:
    for block, lines in filled_blocks(table):
        yield f"<div><table><caption>{block.title} <span>{block.note}</span></caption>\n<thead><tr><th>Score</th>"
        yield from (f"<th>{column.heading}</th>" for column in block.columns)
        yield "</tr></thead><tbody>\n"
        for name, cells in lines:
            yield f'<tr><th scope="row">{escape(name)}</th>'
            yield from (f"<td>{value} <span>{interval}</span></td>" for value, interval in cells)
            yield "</tr>\n"
        yield "</tbody></table></div>\n"
