"""LibriSpeech folders: SPEAKER/CHAPTER/SPEAKER-CHAPTER.trans.txt beside the chapter's audio."""

import os
from collections.abc import Iterator
from pathlib import Path

from sphinx_confidence.formats.corpora.fields import AUDIO_SUFFIXES, audio_path, split_id
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.formats.textfile import read_lines

SUFFIX = ".trans.txt"


def is_corpus(folder: Path) -> bool:
    """A folder that also holds audio away from any transcript is a plain folder, or that audio would be lost."""
    found = False
    for _, _, names in os.walk(folder, followlinks=True):
        if any(name.endswith(SUFFIX) for name in names):
            found = True
        elif any(name.lower().endswith(AUDIO_SUFFIXES) for name in names):
            return False
    return found


def read(path: Path, require_text: bool) -> Iterator[Recording]:
    """Every line has its text, so `require_text` is always met."""
    walk = os.walk(path, followlinks=True)
    chapters = sorted(Path(folder, name) for folder, _, names in walk for name in names if name.endswith(SUFFIX))
    for chapter in chapters or [path]:
        if chapter.name.startswith("._"):  # left by macOS in archives
            continue
        for source, line in read_lines(chapter):
            key, text = split_id(line)
            audio = audio_path(key, [chapter.parent], source, (".flac", *AUDIO_SUFFIXES))
            yield Recording(audio, text, key.partition("-")[0] or None, source=source)
