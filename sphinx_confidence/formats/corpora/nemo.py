"""NeMo manifests: a JSON object on each line."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.corpora.fields import audio_path, parse_part
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.formats.textfile import read_lines

EXAMPLE = '{"audio_filepath": "a.wav", "text": "hello"}'


def read(path: Path, require_text: bool) -> Iterator[Recording]:
    for source, line in read_lines(path):
        row = _parse(line, source)
        for key in ("audio_filepath", "text") if require_text else ("audio_filepath",):
            if row.get(key) is None:
                raise InputError(f'{source}: no "{key}". Write each line like {EXAMPLE}.')
        name, text, speaker, offset, duration = (
            _field(row, key, source) for key in ("audio_filepath", "text", "speaker", "offset", "duration")
        )
        part = parse_part(offset, duration, "", source)
        yield Recording(audio_path(name, [path.parent], source), text, speaker or None, *part, source)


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
