"""The audio files in a folder and its subfolders."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.media import holds_audio
from sphinx_confidence.formats.suffixes import AUDIO_SUFFIXES

# What lies beside recordings, and needs neither a look inside nor a mention.
TEXT_SUFFIXES = (".txt", ".lab", ".json", ".jsonl", ".csv", ".tsv", ".ctm", ".stm", ".textgrid", ".srt", ".vtt", ".md")
NAMES_SHOWN = 5

logger = logging.getLogger(__name__)


def audio_files(folder: Path) -> list[Path]:
    """Sorted. A file counts by its suffix or else by its content, and a warning names what is left out."""
    found = []
    left_out = []
    for path in _walk(folder):
        name = path.name.lower()
        if name.startswith("."):
            is_macos_metadata = name.startswith("._")
            if path.is_dir() or (name.endswith(AUDIO_SUFFIXES) and not is_macos_metadata):
                left_out.append(path)
        elif name.endswith(TEXT_SUFFIXES):
            continue
        elif name.endswith(AUDIO_SUFFIXES) or (path.is_file() and holds_audio(path)):
            found.append(path)
        else:
            left_out.append(path)
    if left_out:
        names = ", ".join(str(path.relative_to(folder)) for path in left_out[:NAMES_SHOWN])
        rest = f" and {len(left_out) - NAMES_SHOWN} more" if len(left_out) > NAMES_SHOWN else ""
        logger.warning("%s: left out as hidden, or not readable as audio: %s%s.", folder, names, rest)
    if not found:
        raise InputError(f"{folder}: holds no audio files. Check the path.")
    return sorted(found)


def _walk(top: Path) -> Iterator[Path]:
    """The files, and the hidden folders, which are not entered. Links are followed, but each folder comes once."""

    def refuse(error: OSError) -> None:
        raise error

    seen = set()
    roots = [top]
    for root in roots:  # linked folders join the end, so that a folder goes by its own name where it has one
        for name, folders, files in os.walk(root, onerror=refuse):
            parent = Path(name)
            if parent.resolve() in seen:
                folders.clear()
                continue
            seen.add(parent.resolve())
            hidden = [folder for folder in folders if folder.startswith(".")]
            folders[:] = sorted(set(folders) - set(hidden))
            roots += [parent / folder for folder in folders if (parent / folder).is_symlink()]
            yield from (parent / entry for entry in sorted(files + hidden))
