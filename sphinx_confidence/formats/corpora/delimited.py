"""CSV and TSV with a header, from a program, a spreadsheet or Common Voice. One without a header may be LJSpeech's."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.corpora import ljspeech
from sphinx_confidence.formats.corpora.fields import (
    CHANNEL,
    Manifest,
    Rows,
    audio_path,
    new_choices,
    parse_track,
    part_in,
    path_from,
    plain_name,
    time_columns,
)
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.formats.textfile import read_text

# The names that each column goes by, the most telling first. Case, spaces and punctuation do not count.
COLUMNS = {
    "audio": ("audiofilepath", "audiopath", "audiofile", "wavfilename", "path", "filepath", "audio", "wav", "file",
              "filename"),
    "text": ("text", "sentence", "transcript", "transcription"),
    "speaker": ("speaker", "speakerid", "spkid", "clientid"),
    "channel": ("channelselector", "channel"),
    "track": ("soundtrack",),
}  # fmt: skip
SIDES = {"": None, "average": None, "a": 0, "b": 1, "l": 0, "r": 1, "left": 0, "right": 1}
NEW_COLUMNS = {"channel": "channel", "track": "sound_track"}
SEPARATORS = ",\t;|"
HEADER_WITHIN_LINES = 30
# A tab-separated cell that opens with a quote: either quoted as Excel does it, or plain text as in Common Voice.
OPENS_WITH_QUOTE = re.compile(r'(?<![^\t\n])(?:("(?:[^"\t]|"")*+")(?![^\t\n])|"[^\t\n]*)')


@dataclass(frozen=True)
class Header:
    """The line that names a table's columns."""

    line: int  # counted from 1
    separator: str
    cells: list[str]
    names: list[str]  # in lower case, without punctuation
    columns: dict[str, int]  # the place of each key of COLUMNS that the table has


def read(path: Path, require_text: bool) -> Manifest:
    text = read_text(path)
    header = _find_header(text, path)
    if header is None:
        if "|" in text:
            return ljspeech.read(path, require_text)
        raise InputError(f'{path}: no header that names an audio column. Start the file with the line "path,text".')
    if require_text and "text" not in header.columns:
        raise InputError(f'{path}:{header.line}: no text column. Name the column of transcripts "text".')
    table = dict(_rows(text, header, path))
    rows = list(_recordings(table, header, path))
    numbers = list(table)

    def subset(name: str, chosen: Rows, folder: Path) -> dict[str, str]:
        lines = text.split("\n")
        choices = {i: new_choices(row, rows[i]) for i, row in chosen.items()}
        added = sorted({key for keys in choices.values() for key in keys} - header.columns.keys())
        columns = header.columns | {key: i for i, key in enumerate(added, len(header.names))}
        titles = {columns[key]: NEW_COLUMNS[key] for key in added}
        written = [_changed(lines[header.line - 1], header.cells, titles, header.separator)]
        for i, row in chosen.items():
            cells, audio = table[numbers[i]], header.columns["audio"]
            changes = {audio: path_from(folder, cells[audio], row.path)}
            changes |= {columns[key]: str(number) for key, number in choices[i].items()}
            written.append(_changed(lines[numbers[i] - 1], cells, changes, header.separator))
        return {name + path.suffix: "".join(line + "\n" for line in written)}

    return Manifest(rows, subset)


def _recordings(table: dict[int, list[str]], header: Header, path: Path) -> Iterator[Recording]:
    clips = path.parent / "clips"
    folders = [clips, path.parent] if "sentence" in header.names and clips.is_dir() else [path.parent]
    last_needed = max(header.columns["audio"], header.columns.get("text", 0))
    times = time_columns(header.cells, f"{path}:{header.line}")
    for line, cells in table.items():
        source = f"{path}:{line}"
        if any(cells[len(header.names) :]) or len(cells) <= last_needed:
            raise InputError(
                f"{source}: {len(cells)} cells, but the header has {len(header.names)}. "
                f"Separate cells with {header.separator!r}, and put quotes around text that contains one."
            )
        padded = cells + [""] * (len(header.names) - len(cells))
        row = dict.fromkeys(COLUMNS, "") | {key: padded[i] for key, i in header.columns.items()}
        if header.separator == ";":  # spreadsheets choose it where the comma is the decimal sign
            padded = [cell.replace(",", ".") for cell in padded]
        offset, duration = part_in(padded, times, source)
        audio = audio_path(row["audio"], folders, source)
        channel = _channel(row["channel"], source)
        track = parse_track(row["track"], source)
        yield Recording(audio, row["text"], row["speaker"] or None, offset, duration, source, (), channel, track)


def _channel(cell: str, source: str) -> int | None:
    if CHANNEL.fullmatch(number := cell.removesuffix(".0")):  # as pandas writes a column with gaps
        return int(number)
    if cell.lower() not in SIDES:
        raise InputError(
            f"{source}: the channel is {cell[:40]!r}. Give 0 for the left and 1 for the right, "
            "or rename the column if it means something else."
        )
    return SIDES[cell.lower()]


def _find_header(text: str, path: Path) -> Header | None:
    """The line near the top, and the separator, that give the most known columns. A title may stand above."""
    headers = []
    for number, line in enumerate(text.split("\n", HEADER_WITHIN_LINES)[:HEADER_WITHIN_LINES], 1):
        for separator in SEPARATORS:
            with suppress(csv.Error):
                cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
                names = _names(cells)
                columns = {
                    key: names.index(found[0])
                    for key, aliases in COLUMNS.items()
                    if (found := [alias for alias in aliases if alias in names])
                }
                is_sentence = (
                    any("|" in cell for cell in cells) and len(columns) < 2
                )  # "1|A path, file, or" is no header
                if "audio" in columns and not is_sentence:
                    headers.append(Header(number, separator, cells, names, columns))
    if not headers:
        return None
    header = max(headers, key=lambda header: (len(header.columns), len(header.names)))
    for name in (header.names[i] for i in header.columns.values()):
        if header.names.count(name) > 1:
            raise InputError(f'{path}:{header.line}: two columns are named "{name}". Rename one.')
    return header


def _names(cells: list[str]) -> list[str]:
    names = list(map(plain_name, cells))
    while cells and not cells[len(names) - 1].strip() and len(names) > 1:
        names.pop()
    return names


def _rows(text: str, header: Header, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yields each row's first line number and its cells."""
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
                yield line, cells
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}:{line}: {error}. Close each quoted cell, and double the quotes inside it.") from None


def _changed(line: str, cells: Sequence[str], changes: dict[int, str], separator: str) -> str:
    """Returns a row with some new cells. The others stay as written, since Common Voice's quotes are text."""
    written = line.split(separator)
    if len(written) != len(cells) or not all(map(_spells, written, cells)):
        written = [_quoted(cell, separator) for cell in cells]
    written += [""] * (max(changes, default=0) + 1 - len(written))
    for i, cell in changes.items():
        written[i] = _quoted(cell, separator)
    return separator.join(written)


def _spells(written: str, cell: str) -> bool:
    return written.strip() in (cell, '"' + cell.replace('"', '""') + '"')


def _quoted(cell: str, separator: str) -> str:
    out = io.StringIO()
    csv.writer(out, delimiter=separator, lineterminator="\n").writerow([cell])
    return out.getvalue().removesuffix("\n") if cell else ""
