"""Manifests that are one file with a row for each recording: NeMo, LJSpeech, CSV, TSV and Common Voice."""

import csv
import io
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path
from typing import Any

from sphinx_confidence.formats.files import AUDIO_SUFFIXES, read_lines, read_text
from sphinx_confidence.formats.manifests.fields import (
    CHANNEL,
    CHOICES,
    Manifest,
    Rows,
    audio_path,
    new_choices,
    parse_part,
    parse_track,
    part_in,
    path_from,
    plain_name,
    refuse_choices,
    time_columns,
)
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.records import InputError

NEMO_ROW = '{"audio_filepath": "a.wav", "text": "hello"}'
AUDIO_KEYS = ("audio_filepath", "audio_filename", "audio_file")
TEXT_KEYS = ("text", "text_filepath", "normalized_text")  # in NeMo's order of preference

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


def read_nemo(path: Path, require_text: bool) -> Manifest:
    """Returns a NeMo manifest, which has a JSON object on each line."""
    lines = list(read_lines(path))
    # Clips that were cut already can note their place in the original, which NeMo ignores. Each is listed once.
    files = [_audio_name(_json_row(line, source), source) for source, line in lines]
    shares_files = len(set(files)) < len(files)
    folders = [path.parent, Path()]  # NeMo also looks in the working directory
    rows = [
        _nemo_recording(_json_row(line, source), folders, require_text, shares_files, source) for source, line in lines
    ]

    def subset(name: str, chosen: Rows, folder: Path) -> dict[str, str]:
        moved = (_moved(lines[i][1], row, new_choices(row, rows[i]), folder) for i, row in chosen.items())
        return {name + path.suffix: "".join(line + "\n" for line in moved)}

    return Manifest(rows, subset)


def _moved(line: str, row: Recording, choices: dict[str, int], folder: Path) -> str:
    """Returns the line as it must read in the folder."""
    fields = json.loads(line)
    keys = {key.strip().lower(): key for key, value in fields.items() if value is not None}
    files = {next(keys[key] for key in AUDIO_KEYS if key in keys): row.path}
    if row.tables:
        files[keys["text_filepath"]] = row.tables[0]
    moved = fields | {key: path_from(folder, str(fields[key]), file) for key, file in files.items()}
    moved |= {keys.get(CHOICES[key], CHOICES[key]): number for key, number in choices.items()}
    return line if moved == fields else json.dumps(moved, ensure_ascii=False)


def _audio_name(row: dict[str, Any], source: str) -> str:
    audio_key = _first_present(row, AUDIO_KEYS)
    if audio_key is None:
        raise InputError(f'{source}: no "audio_filepath". Write each line like {NEMO_ROW}.')
    return _field(row, audio_key, source)


def _nemo_recording(
    row: dict[str, Any], folders: list[Path], require_text: bool, shares_files: bool, source: str
) -> Recording:
    text_key = _first_present(row, TEXT_KEYS)
    if text_key is None and require_text:
        raise InputError(f'{source}: no "text". Write each line like {NEMO_ROW}.')
    audio = audio_path(_audio_name(row, source), folders, source)
    text = _field(row, text_key, source) if text_key else ""
    tables: tuple[Path, ...] = ()
    if text_key == "text_filepath":
        tables = (audio_path(text, folders, source),)
        text = _text_in(tables[0], source) if require_text else ""
    speaker = _field(row, "speaker", source) or None
    offset, duration = _nemo_part(row, shares_files, source)
    track = parse_track(_field(row, CHOICES["track"], source), source)
    return Recording(audio, text, speaker, offset, duration, source, tables, _nemo_channel(row), track)


def _nemo_part(row: dict[str, Any], shares_files: bool, source: str) -> tuple[float, float | None]:
    """Returns the offset and duration: by NeMo's own keys, or else by those that a table's columns may have."""
    is_nemos = "onset" not in row and ("offset" in row or ("duration" in row and not shares_files))
    if is_nemos:
        return parse_part(_field(row, "offset", source), _field(row, "duration", source), "", source)
    texts = {key: value.strip() for key, value in row.items() if isinstance(value, str)}
    return part_in(list(texts.values()), time_columns(list(texts), source), source)


def _nemo_channel(row: dict[str, Any]) -> int | None:
    """Returns the row's one channel, or None for a mix, which NeMo's "average" and a list of several are too."""
    selector = row.get("channel_selector")
    if isinstance(selector, list) and len(selector) == 1:
        selector = selector[0]
    return int(selector) if isinstance(selector, str) and CHANNEL.fullmatch(selector) else None


def _first_present(row: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    return next((key for key in keys if row.get(key) is not None), None)


def _text_in(path: Path, source: str) -> str:
    try:
        return " ".join(read_text(path).split())
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _json_row(line: str, source: str) -> dict[str, Any]:
    try:
        row = json.loads(line, parse_int=str, parse_float=str)  # numbers are checked like those of other formats
    except json.JSONDecodeError as error:
        raise InputError(
            f"{source}: not JSON ({error.msg}: column {error.colno}). Write one object a line, like {NEMO_ROW}."
        ) from None
    except RecursionError:
        row = None
    if not isinstance(row, dict):
        raise InputError(f"{source}: not a JSON object. Write one object a line, like {NEMO_ROW}.")
    return {key.strip().lower(): value for key, value in row.items()}


def _field(row: dict[str, Any], key: str, source: str) -> str:
    value = row.get(key)
    if not isinstance(value, str | None):
        raise InputError(f'{source}: cannot use the value of "{key}". Give one string or number.')
    return (value or "").strip()


def read_ljspeech(path: Path, require_text: bool) -> Manifest:
    """Returns LJSpeech's metadata.csv, or a list like it: `id|text|normalised text`, unquoted. All rows have text."""
    folders = [path.parent / "wavs", path.parent / "wav", path.parent, path.resolve().parent.parent / "wavs", Path()]

    def audio(name: str, source: str) -> Path:
        return audio_path(name, folders, source, [""] if name.lower().endswith(AUDIO_SUFFIXES) else AUDIO_SUFFIXES)

    def is_heading(numbered: tuple[str, str]) -> bool:
        """Returns whether the line is a title or a header, which names no recording and has no transcript."""
        name, _, rest = numbered[1].partition("|")
        has_no_text = plain_name(rest.partition("|")[0]) in ("", "text", "transcript", "transcription", "speaker")
        return has_no_text and not os.path.isfile(audio(name or ".", numbered[0]))  # noqa: PTH113 (a name may be long)

    lines = [(source, line) for source, line in read_lines(path) if line.strip("| ") and not line.startswith("#")]
    lines = list(dropwhile(is_heading, lines))
    table = [_ljspeech_cells(line, source) for source, line in lines]
    # Lists of several speakers have the speaker in one of the two columns. It is far shorter than the text.
    second, third = (sum(len(cells[i] or cells[3 - i]) for cells in table) for i in (1, 2))
    speaker_at = 1 if 3 * second < third else 2 if 3 * third < second else None
    rows = []
    for (source, _), cells in zip(lines, table, strict=True):
        text = cells[3 - speaker_at] if speaker_at else cells[2] or cells[1]
        speaker = cells[speaker_at] if speaker_at else ""
        rows.append(Recording(audio(cells[0], source), text, speaker or None, source=source))

    def subset(name: str, chosen: Rows, _: Path) -> dict[str, str]:
        """Returns the lines with their ids unchanged, since trainers find the audio by them."""
        refuse_choices(chosen, f"{path}: LJSpeech's format")
        return {name + path.suffix: "".join(lines[i][1] + "\n" for i in chosen)}

    return Manifest(rows, subset)


def _ljspeech_cells(line: str, source: str) -> list[str]:
    """Returns the line's three cells, of which the last may be empty."""
    cells = line.split("|")
    if line.startswith('"'):  # a program has quoted every cell; elsewhere a quote is text
        with suppress(csv.Error):
            cells = next(csv.reader([line], delimiter="|"))
    cells = [cell.strip() for cell in cells]
    if len(cells) < 2 or any(cells[3:]):
        raise InputError(
            f"{source}: {len(cells)} cells, and no header above them. "
            'Write id|text or id|text|normalised text, or name the columns in a first line such as "path|text".'
        )
    return [*cells, ""][:3]


@dataclass(frozen=True)
class Header:
    """The line that names a table's columns."""

    line: int  # counted from 1
    separator: str
    cells: list[str]
    names: list[str]  # in lower case, without punctuation
    columns: dict[str, int]  # the place of each key of COLUMNS that the table has


def read_delimited(path: Path, require_text: bool) -> Manifest:
    """Returns a CSV or TSV file with a header, such as Common Voice's. One without a header may be LJSpeech's."""
    text = read_text(path)
    header = _find_header(text, path)
    if header is None:
        if "|" in text:
            return read_ljspeech(path, require_text)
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
    """Returns the line near the top, and the separator, that give the most known columns. A title may stand above."""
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
                is_sentence = len(columns) < 2 and any("|" in cell for cell in cells)  # as "1|A path, file, or" is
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
