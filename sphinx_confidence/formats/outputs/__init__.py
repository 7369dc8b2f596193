"""The output formats, by the names that `--format` takes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from sphinx_confidence.formats.outputs.data import CSV_HEADER, write_csv, write_json, write_textgrid, write_timed_words
from sphinx_confidence.formats.outputs.page import write_page
from sphinx_confidence.formats.outputs.sentences import write_nemo, write_srt, write_vtt
from sphinx_confidence.formats.outputs.text import write_table, write_text
from sphinx_confidence.formats.recording import Transcript
from sphinx_confidence.records import InputError


@dataclass(frozen=True)
class Writer:
    """One output format."""

    suffix: str
    write: Callable[[Transcript, TextIO], None]
    header: str = ""  # the caller writes it once, at the top of each file or stream
    shared: bool = True  # several recordings can follow one another in one stream


WRITERS: dict[str, Writer] = {
    "table": Writer(".table.txt", write_table),
    "json": Writer(".jsonl", write_json),
    "ctm": Writer(".ctm", write_timed_words),
    "textgrid": Writer(".TextGrid", write_textgrid, shared=False),
    "csv": Writer(".csv", write_csv, header=CSV_HEADER),
    "text": Writer(".txt", write_text),
    "html": Writer(".html", write_page, shared=False),
    "srt": Writer(".srt", write_srt, shared=False),
    "vtt": Writer(".vtt", write_vtt, shared=False),
    "nemo": Writer(".manifest", write_nemo),
}
OTHER_SUFFIXES = {".json": "json", ".ndjson": "json", ".htm": "html"}


def format_for(path: Path) -> str:
    """Returns the format that the file's suffix stands for. A name without a suffix, such as /dev/stdout, gets JSON."""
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
