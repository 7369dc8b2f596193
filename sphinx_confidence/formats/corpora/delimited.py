"""CSV and TSV with a header, from a program, a spreadsheet or Common Voice."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.corpora.fields import audio_path, parse_part
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.formats.textfile import read_text

# The names that each column goes by, the most telling first. Case, spaces and punctuation do not count.
COLUMNS = {
    "audio": ("audiofilepath", "audiopath", "audiofile", "wavfilename", "path", "filepath", "audio", "wav", "file",
              "filename"),
    "text": ("text", "sentence", "transcript", "transcription"),
    "speaker": ("speaker", "speakerid", "spkid", "clientid"),
    "offset": ("offset", "start", "starttime"),
    "duration": ("duration",),
    "end": ("end", "endtime"),
}  # fmt: skip
SEPARATORS = ",\t;|"
HEADER_WITHIN_LINES = 30
# A tab-separated cell that opens with a quote: either quoted as Excel does it, or plain text as in Common Voice.
OPENS_WITH_QUOTE = re.compile(r'(?<![^\t\n])(?:("(?:[^"\t]|"")*+")(?![^\t\n])|"[^\t\n]*)')


@dataclass(frozen=True)
class Header:
    """The line that names a table's columns."""

    line: int  # counted from 1
    separator: str
    names: list[str]  # in lower case, without punctuation
    columns: dict[str, int]  # the place of each key of COLUMNS that the table has


def read(path: Path, require_text: bool) -> Iterator[Recording]:
    text = read_text(path)
    header = find_header(text, path)
    if require_text and "text" not in header.columns:
        raise InputError(f'{path}:{header.line}: no text column. Name the column of transcripts "text".')
    clips = path.parent / "clips"
    folders = [clips, path.parent] if "sentence" in header.names and clips.is_dir() else [path.parent]
    last_needed = max(header.columns["audio"], header.columns.get("text", 0))
    for source, cells in rows_of(text, header, path):
        if any(cells[len(header.names) :]) or len(cells) <= last_needed:
            raise InputError(
                f"{source}: {len(cells)} cells, but the header has {len(header.names)}. "
                f"Separate cells with {header.separator!r}, and put quotes around text that contains one."
            )
        row = dict.fromkeys(COLUMNS, "") | {key: cells[i] for key, i in header.columns.items() if i < len(cells)}
        times = {key: row[key] for key in ("offset", "duration", "end")}
        if header.separator == ";":  # spreadsheets choose it where the comma is the decimal sign
            times = {key: cell.replace(",", ".") for key, cell in times.items()}
        offset, duration = parse_part(**times, source=source)
        audio = audio_path(row["audio"], folders, source)
        yield Recording(audio, row["text"], row["speaker"] or None, offset, duration, source)


def find_header(text: str, path: Path) -> Header:
    """The line near the top, and the separator, that give the most known columns. A title may stand above."""
    headers = []
    for number, line in enumerate(text.split("\n", HEADER_WITHIN_LINES)[:HEADER_WITHIN_LINES], 1):
        for separator in SEPARATORS:
            with suppress(csv.Error):
                names = _names(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
                columns = {
                    key: names.index(found[0])
                    for key, aliases in COLUMNS.items()
                    if (found := [alias for alias in aliases if alias in names])
                }
                if "audio" in columns:
                    headers.append(Header(number, separator, names, columns))
    if not headers:
        raise InputError(f'{path}: no header that names an audio column. Start the file with the line "path,text".')
    header = max(headers, key=lambda header: (len(header.columns), len(header.names)))
    for name in (header.names[i] for i in header.columns.values()):
        if header.names.count(name) > 1:
            raise InputError(f'{path}:{header.line}: two columns are named "{name}". Rename one.')
    return header


def _names(cells: list[str]) -> list[str]:
    names = [re.sub(r"\((?:s|sec|seconds)\)|[\W_]", "", cell.lower()) for cell in cells]
    while cells and not cells[len(names) - 1].strip() and len(names) > 1:
        names.pop()
    return names


def rows_of(text: str, header: Header, path: Path) -> Iterator[tuple[str, list[str]]]:
    body = "".join(text.split("\n", header.line)[header.line :])
    if header.separator == "\t":
        body = OPENS_WITH_QUOTE.sub(lambda cell: cell[1] or '"' + cell[0].replace('"', '""') + '"', body)
    reader = csv.reader(
        io.StringIO(body), delimiter=header.separator, skipinitialspace=header.separator != "\t", strict=True
    )
    line = header.line + 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            comment = len(cells) == 1 < len(header.names) and cells[0].startswith("#")
            repeated_header = _names(cells[:1]) == header.names[:1] and _names(cells) == header.names
            if any(cells) and not comment and not repeated_header:
                yield f"{path}:{line}", cells
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}:{line}: {error}. Close each quoted cell, and double the quotes inside it.") from None
