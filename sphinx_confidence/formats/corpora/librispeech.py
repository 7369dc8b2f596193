"""LibriSpeech folders: SPEAKER/CHAPTER/SPEAKER-CHAPTER.trans.txt beside the chapter's audio."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from sphinx_confidence.formats.corpora.fields import CHOICES, Manifest, Rows, absolute, audio_path, split_id
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.formats.suffixes import AUDIO_SUFFIXES
from sphinx_confidence.formats.textfile import read_lines

SUFFIX = ".trans.txt"


def is_corpus(folder: Path) -> bool:
    """A folder that also holds audio away from any transcript is a plain folder, or that audio would be lost."""
    found = False
    for _, names in _walk(folder):
        if any(name.endswith(SUFFIX) for name in names):
            found = True
        elif any(name.lower().endswith(AUDIO_SUFFIXES) for name in names):
            return False
    return found


def read(path: Path, require_text: bool) -> Manifest:
    """Every line has its text, so `require_text` is always met."""
    chapters = sorted(folder / name for folder, names in _walk(path) for name in names if name.endswith(SUFFIX))
    rows = []
    for chapter in chapters or [path]:
        for source, line in read_lines(chapter):
            key, text = split_id(line)
            audio = audio_path(key, [chapter.parent], source, (".flac", *AUDIO_SUFFIXES))
            rows.append(Recording(audio, text, key.partition("-")[0] or None, source=source))
    return Manifest(rows, _subset)


def _subset(name: str, chosen: Rows, _: Path) -> dict[str, str]:
    """LibriSpeech's transcripts must lie beside the audio, so a subset is a NeMo manifest."""
    lines = []
    for row in chosen.values():
        fields = {"id": row.path.stem, "audio_filepath": absolute(row.path), "text": row.text, "speaker": row.speaker}
        choices = {name: getattr(row, key) for key, name in CHOICES.items() if getattr(row, key) is not None}
        lines.append(json.dumps(fields | choices, ensure_ascii=False) + "\n")
    return {f"{name}.jsonl": "".join(lines)}


def _walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder once, through links too, without the hidden files that macOS leaves in archives."""
    seen = set()
    for name, folders, files in os.walk(root, followlinks=True):
        folder = Path(name)
        if (real := folder.resolve()) in seen:
            folders.clear()
        else:
            seen.add(real)
            folders.sort()
            yield folder, [file for file in files if not file.startswith(".")]
