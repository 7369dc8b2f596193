"""The output formats, by the names that `--format` takes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from sphinx_confidence.formats.outputs import json_lines, page, plain, spreadsheet, table, textgrid, timed_words
from sphinx_confidence.formats.transcript import Transcript


@dataclass(frozen=True)
class Writer:
    suffix: str
    write: Callable[[Transcript, TextIO], None]
    header: str = ""  # the caller writes it once, at the top of each file or stream
    shared: bool = True  # several recordings can follow one another in one stream


WRITERS: dict[str, Writer] = {
    "table": Writer(".table.txt", table.write),
    "json": Writer(".jsonl", json_lines.write),
    "ctm": Writer(".ctm", timed_words.write),
    "textgrid": Writer(".TextGrid", textgrid.write, shared=False),
    "csv": Writer(".csv", spreadsheet.write, header=spreadsheet.HEADER),
    "text": Writer(".txt", plain.write),
    "html": Writer(".html", page.write, shared=False),
}


def format_for(path: Path) -> str:
    """By the file's suffix; JSON for any other."""
    return next((name for name, writer in WRITERS.items() if path.name.lower().endswith(writer.suffix.lower())), "json")
