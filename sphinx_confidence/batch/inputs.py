"""The recordings that a command's arguments stand for, and their names."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from sphinx_confidence.batch.folders import audio_files
from sphinx_confidence.formats.manifest import is_manifest, read_manifest
from sphinx_confidence.formats.recording import Recording


def gather(paths: Iterable[Path], channel: int | None = None) -> list[Recording]:
    """Files, folders and manifests, in the order given. A recording named twice counts once.

    `channel` holds for the recordings that do not name their own.
    """
    found: dict[tuple[object, ...], Recording] = {}
    for path in paths:
        if is_manifest(path):
            recordings = read_manifest(path, require_text=False)
        else:
            recordings = [Recording(file, "") for file in (audio_files(path) if path.is_dir() else [path])]
        for recording in on_channel(recordings, channel):
            key = (plain_path(recording), recording.offset, recording.duration, recording.channel)
            found.setdefault(key, recording)
    return list(found.values())


def on_channel(recordings: Iterable[Recording], channel: int | None) -> list[Recording]:
    """With this channel wherever a recording does not name its own."""
    return [replace(row, channel=channel) if row.channel is None else row for row in recordings]


def plain_path(recording: Recording) -> Path:
    """One spelling for each file. A link to a file keeps its own name."""
    return recording.path.parent.resolve() / recording.path.name


def relative_names(recordings: Sequence[Recording]) -> dict[Recording, Path]:
    """Each one's name, under the folders that lead to it from the deepest folder that holds them all."""
    folders = [plain_path(recording).parent for recording in recordings]
    top = os.path.commonpath(folders)
    return {
        recording: folder.relative_to(top) / recording.name
        for recording, folder in zip(recordings, folders, strict=True)
    }


def short_names(recordings: Sequence[Recording]) -> dict[Recording, str]:
    """Bare file names, as scoring tools expect, unless two folders hold the same one."""
    names = relative_names(recordings)
    uses = Counter(stem for _, stem in {(name.parent, recording.path.stem) for recording, name in names.items()})
    return {rec: rec.name if uses[rec.path.stem] == 1 else name.as_posix() for rec, name in names.items()}
