"""Rows of a NeMo manifest."""

import json
from collections.abc import Sequence
from pathlib import Path

from sphinx_confidence.formats.corpora.nemo import AUDIO_KEYS
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.formats.subsets.rows import Subset, path_from
from sphinx_confidence.formats.textfile import read_lines


def subset_writer(manifest: Path, _: Sequence[Recording], folder: Path) -> Subset:
    lines = dict(read_lines(manifest))

    def subset(name: str, rows: Sequence[Recording]) -> dict[str, str]:
        return {name + manifest.suffix: "".join(_moved(lines[row.source], row, folder) + "\n" for row in rows)}

    return subset


def _moved(line: str, row: Recording, folder: Path) -> str:
    fields = json.loads(line)
    keys = {key.strip().lower(): key for key, value in fields.items() if value is not None}
    files = {next(keys[key] for key in AUDIO_KEYS if key in keys): row.path}
    if row.tables:
        files[keys["text_filepath"]] = row.tables[0]
    moved = fields | {key: path_from(folder, str(fields[key]), file) for key, file in files.items()}
    return line if moved == fields else json.dumps(moved, ensure_ascii=False)
