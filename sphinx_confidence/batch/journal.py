"""What a batch has done so far, in a file that survives a kill at any moment."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from sphinx_confidence.decoding.cache import file_stamp, fingerprint
from sphinx_confidence.fusion.modelfile import default_model_path


class Journal:
    """JSON objects, one a line, that are only ever added to."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __iter__(self) -> Iterator[dict[str, Any]]:
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            for line in file:
                with suppress(ValueError):
                    if isinstance(fields := json.loads(line), dict):
                        yield fields

    def add(self, fields: Mapping[str, Any]) -> None:
        with self._path.open("a", encoding="ascii") as file:
            file.write("\n" + json.dumps(fields))  # a line that a kill cut short does not spoil this one


def settings_stamp(command: str, options: Mapping[str, Any]) -> str:
    """Changes with anything but the input that bears on a result: options, the files they name, and upgrades."""
    shipped = [file_stamp(file) for file in sorted(default_model_path().parent.rglob("*")) if file.is_file()]
    return digest(command, fingerprint(options), shipped, version("sphinx-confidence"), version("pocketsphinx"))


def audio_stamp(path: Path, *context: object) -> str | None:
    """Changes with the file's size or time, or the context. None for a missing file, which is reported when read."""
    try:
        _, size, changed = file_stamp(path)
    except OSError:
        return None
    return digest(size, changed, *context)


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:24]
