"""The output formats, by the names that `--format` takes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.outputs import (
    cuts,
    json_lines,
    page,
    plain,
    spreadsheet,
    subtitles,
    table,
    textgrid,
    timed_words,
)
from sphinx_confidence.formats.transcript import Transcript


@dataclass(frozen=True)
class Writer:
    """One output format."""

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
    "srt": Writer(".srt", subtitles.write_srt, shared=False),
    "vtt": Writer(".vtt", subtitles.write_vtt, shared=False),
    "nemo": Writer(".manifest", cuts.write),
}
OTHER_SUFFIXES = {".json": "json", ".ndjson": "json", ".htm": "html"}


def format_for(path: Path) -> str:
    """The format that the file's suffix stands for. A name without a suffix, such as /dev/stdout, gets JSON."""
    name = path.name.lower()
    for form, writer in WRITERS.items():
        if name.endswith(writer.suffix.lower()):
            return form
    if not path.suffix:
        return "json"
    if form_of_suffix := OTHER_SUFFIXES.get(path.suffix.lower()):
        return form_of_suffix
    suffixes = ", ".join(writer.suffix for writer in WRITERS.values())
    raise InputError(f"{path}: cannot write a {path.suffix} file. End the name in one of {suffixes}, or add --format.")
