"""NeMo manifests: a JSON object on each line."""

import json
from pathlib import Path
from typing import Any

from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.corpora.fields import (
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
    time_columns,
)
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.formats.textfile import read_lines, read_text

EXAMPLE = '{"audio_filepath": "a.wav", "text": "hello"}'
AUDIO_KEYS = ("audio_filepath", "audio_filename", "audio_file")
TEXT_KEYS = ("text", "text_filepath", "normalized_text")  # in NeMo's order of preference


def read(path: Path, require_text: bool) -> Manifest:
    lines = list(read_lines(path))
    # Clips that were cut already can note their place in the original, which NeMo ignores. Each is listed once.
    files = [_audio_name(_parse(line, source), source) for source, line in lines]
    shares_files = len(set(files)) < len(files)
    folders = [path.parent, Path()]  # NeMo also looks in the working directory
    rows = [_recording(_parse(line, source), folders, require_text, shares_files, source) for source, line in lines]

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
        raise InputError(f'{source}: no "audio_filepath". Write each line like {EXAMPLE}.')
    return _field(row, audio_key, source)


def _recording(
    row: dict[str, Any], folders: list[Path], require_text: bool, shares_files: bool, source: str
) -> Recording:
    text_key = _first_present(row, TEXT_KEYS)
    if text_key is None and require_text:
        raise InputError(f'{source}: no "text". Write each line like {EXAMPLE}.')
    audio = audio_path(_audio_name(row, source), folders, source)
    text = _field(row, text_key, source) if text_key else ""
    tables: tuple[Path, ...] = ()
    if text_key == "text_filepath":
        tables = (audio_path(text, folders, source),)
        text = _text_in(tables[0], source) if require_text else ""
    speaker = _field(row, "speaker", source) or None
    offset, duration = _part(row, shares_files, source)
    track = parse_track(_field(row, CHOICES["track"], source), source)
    return Recording(audio, text, speaker, offset, duration, source, tables, _channel(row), track)


def _part(row: dict[str, Any], shares_files: bool, source: str) -> tuple[float, float | None]:
    """Returns the offset and duration: by NeMo's own keys, or else by those that a table's columns may have."""
    is_nemos = "onset" not in row and ("offset" in row or ("duration" in row and not shares_files))
    if is_nemos:
        return parse_part(_field(row, "offset", source), _field(row, "duration", source), "", source)
    texts = {key: value.strip() for key, value in row.items() if isinstance(value, str)}
    return part_in(list(texts.values()), time_columns(list(texts), source), source)


def _channel(row: dict[str, Any]) -> int | None:
    """NeMo also takes "average" and lists of several here, which leave a mix."""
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


def _parse(line: str, source: str) -> dict[str, Any]:
    try:
        row = json.loads(line, parse_int=str, parse_float=str)  # numbers are checked like those of other formats
    except json.JSONDecodeError as error:
        raise InputError(
            f"{source}: not JSON ({error.msg}: column {error.colno}). Write one object a line, like {EXAMPLE}."
        ) from None
    except RecursionError:
        row = None
    if not isinstance(row, dict):
        raise InputError(f"{source}: not a JSON object. Write one object a line, like {EXAMPLE}.")
    return {key.strip().lower(): value for key, value in row.items()}


def _field(row: dict[str, Any], key: str, source: str) -> str:
    value = row.get(key)
    if not isinstance(value, str | None):
        raise InputError(f'{source}: cannot use the value of "{key}". Give one string or number.')
    return (value or "").strip()
