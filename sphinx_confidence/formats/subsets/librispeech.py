"""Utterances of a LibriSpeech folder. Its transcripts must lie beside the audio, so a subset is a NeMo manifest."""

import json
from collections.abc import Sequence
from pathlib import Path

from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.formats.subsets.rows import Subset


def subset_writer(_: Path, __: Sequence[Recording], ___: Path) -> Subset:
    return _subset


def _subset(name: str, rows: Sequence[Recording]) -> dict[str, str]:
    return {f"{name}.jsonl": "".join(json.dumps(_fields(row), ensure_ascii=False) + "\n" for row in rows)}


def _fields(row: Recording) -> dict[str, str | None]:
    audio = row.path.parent.resolve() / row.path.name
    return {"id": row.path.stem, "audio_filepath": str(audio), "text": row.text, "speaker": row.speaker}
