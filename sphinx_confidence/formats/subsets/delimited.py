"""Rows of a CSV or TSV file."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from sphinx_confidence.formats.corpora.delimited import find_header, rows_of
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.formats.subsets.rows import Subset, line_number, path_from
from sphinx_confidence.formats.textfile import read_text


def subset_writer(manifest: Path, _: Sequence[Recording], folder: Path) -> Subset:
    text = read_text(manifest)
    lines = text.split("\n")
    header = find_header(text, manifest)
    cells_at = dict(rows_of(text, header, manifest))
    column = header.columns["audio"]

    def moved(row: Recording) -> str:
        cells = list(cells_at[row.source])
        as_written = lines[line_number(row.source) - 1].split(header.separator)
        splits_plainly = len(as_written) == len(cells) and all(map(_spells, as_written, cells))
        cells[column] = path_from(folder, cells[column], row.path)
        if not splits_plainly:
            return _quoted(cells, header.separator)
        # The other cells stay as written, since Common Voice's quotes are text and a spreadsheet's are not.
        as_written[column] = _quoted([cells[column]], header.separator).removesuffix("\n")
        return header.separator.join(as_written) + "\n"

    def subset(name: str, rows: Sequence[Recording]) -> dict[str, str]:
        return {name + manifest.suffix: lines[header.line - 1] + "\n" + "".join(map(moved, rows))}

    return subset


def _spells(written: str, cell: str) -> bool:
    return written.strip() in (cell, '"' + cell.replace('"', '""') + '"')


def _quoted(cells: Sequence[str], separator: str) -> str:
    out = io.StringIO()
    csv.writer(out, delimiter=separator, lineterminator="\n").writerow(cells)
    return out.getvalue()
