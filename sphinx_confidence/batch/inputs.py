"""The recordings that a command's arguments stand for."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from sphinx_confidence.batch.folders import audio_files
from sphinx_confidence.batch.names import plain_path
from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.manifest import is_manifest, read_manifest
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.formats.textfile import read_text

TEXT_SUFFIXES = (".lab", ".LAB", ".txt", ".TXT")  # in order of preference
SUBTITLE_SUFFIXES = (".srt", ".SRT", ".vtt", ".VTT")
TIMED_LABEL = re.compile(r"\s*[\d.]+\s+[\d.]+\s+\S")  # a line of HTK's or Audacity's


def gather(paths: Iterable[Path], channel: int | None = None, track: int | None = None) -> list[Recording]:
    """Files, folders and manifests, in the order given and without texts. A recording named twice counts once."""
    found: dict[tuple[object, ...], Recording] = {}
    for path in paths:
        if is_manifest(path):
            recordings = read_manifest(path, require_text=False)
        else:
            recordings = [Recording(file, "") for file in _files(path)]
        for recording in on_channel(recordings, channel, track):
            key = (plain_path(recording), recording.offset, recording.duration, recording.channel, recording.track)
            found.setdefault(key, replace(recording, text=""))
    return list(found.values())


def gather_with_texts(path: Path) -> tuple[list[Recording], list[str]]:
    """A manifest's rows, or audio files with the texts beside them. Also a message for each text that is unusable."""
    if is_manifest(path):
        return read_manifest(path), []
    recordings = []
    failures = []
    for file in _files(path):
        try:
            recordings.append(_with_text(file))
        except InputError as error:
            failures.append(str(error))
    return recordings, failures


def on_channel(recordings: Iterable[Recording], channel: int | None, track: int | None) -> list[Recording]:
    """Returns the recordings with this channel and this sound track, wherever they do not name their own."""
    rows = (replace(row, channel=channel) if row.channel is None else row for row in recordings)
    return [replace(row, track=track) if row.track is None else row for row in rows]


def _files(path: Path) -> list[Path]:
    return audio_files(path) if path.is_dir() else [path]


def _with_text(audio: Path) -> Recording:
    if not os.path.lexists(audio):
        raise InputError(f"{audio}: No such file or directory. Check the path.")
    texts, subtitles = (
        [place for place in map(audio.with_suffix, suffixes) if place.is_file()]
        for suffixes in (TEXT_SUFFIXES, SUBTITLE_SUFFIXES)
    )
    if not texts and len({place.suffix.lower() for place in subtitles}) > 1:  # one may be an earlier run's output
        raise InputError(f"{audio}: has both an .srt and a .vtt. Move the one that is not its text.")
    file = next(iter(texts or subtitles), None)
    if file is None:
        raise InputError(f"{audio}: has no text. Write it in {audio.stem}.lab or {audio.stem}.txt beside the audio.")
    text = read_text(file)
    lines = [line for line in text.splitlines() if line.strip()]
    if len(lines) > 1 and all(map(TIMED_LABEL.match, lines)):
        raise InputError(f"{file}: holds labels with times. Give the words alone.")
    return Recording(audio, text, tables=(file,))
