"""NeMo manifests: a JSON object on each line."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.corpora.fields import CHANNEL, audio_path, parse_part
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.formats.textfile import read_lines, read_text

EXAMPLE = '{"audio_filepath": "a.wav", "text": "hello"}'
AUDIO_KEYS = ("audio_filepath", "audio_filename", "audio_file")
TEXT_KEYS = ("text", "text_filepath", "normalized_text")  # in NeMo's order of preference


def read(path: Path, require_text: bool) -> Iterator[Recording]:
    for source, line in read_lines(path):
        yield _recording(_parse(line, source), path.parent, require_text, source)


def _recording(row: dict[str, Any], folder: Path, require_text: bool, source: str) -> Recording:
    audio_key = _first_present(row, AUDIO_KEYS)
    text_key = _first_present(row, TEXT_KEYS)
    if audio_key is None:
        raise InputError(f'{source}: no "audio_filepath". Write each line like {EXAMPLE}.')
    if text_key is None and require_text:
        raise InputError(f'{source}: no "text". Write each line like {EXAMPLE}.')
    audio = audio_path(_field(row, audio_key, source), [folder], source)
    text = _field(row, text_key, source) if text_key else ""
    tables: tuple[Path, ...] = ()
    if text_key == "text_filepath":
        tables = (audio_path(text, [folder], source),)
        text = _text_in(tables[0], source) if require_text else ""
    speaker = _field(row, "speaker", source) or None
    offset, duration = parse_part(_field(row, "offset", source), _field(row, "duration", source), "", source)
    return Recording(audio, text, speaker, offset, duration, source, tables, _channel(row))


def _channel(row: dict[str, Any]) -> int | None:
    """NeMo also takes "average" and lists here, which leave a mix."""
    selector = row.get("channel_selector")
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
