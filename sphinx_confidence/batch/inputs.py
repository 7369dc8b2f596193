"""The recordings that a command's arguments stand for, and what they are called in its outputs."""

import hashlib
import io
import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from sphinx_confidence.formats.ctm import file_field
from sphinx_confidence.formats.files import AUDIO_SUFFIXES, plain_path, read_text, walk
from sphinx_confidence.formats.manifests import is_manifest, read_manifest
from sphinx_confidence.formats.media import holds_audio, is_frame_stream
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.records import InputError

TEXT_SUFFIXES = (".lab", ".LAB", ".txt", ".TXT")  # in order of preference
SUBTITLE_SUFFIXES = (".srt", ".SRT", ".vtt", ".VTT")
TIMED_LABEL = re.compile(r"\s*[\d.]+\s+[\d.]+\s+\S")  # a line of HTK's or Audacity's
# What lies beside recordings, and needs neither a look inside nor a mention.
DATA_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv", ".ctm", ".stm", ".textgrid", ".md")
NOT_AUDIO_SUFFIXES = (*TEXT_SUFFIXES, *SUBTITLE_SUFFIXES, *DATA_SUFFIXES)
NAMES_SHOWN = 5

READ_BYTES = 1 << 16
HEAD_BYTES = 1 << 13  # several frames of any codec, yet less audio than the shortest stretch
SIGNATURES = (
    *(rb"RIF[FX]", rb"RF64", rb"riff", rb"FORM", rb"\.snd", rb"caff", rb"NIST_1A", rb"fLaC", rb"OggS", rb"wvpk"),
    *(rb"MAC ", rb"#!AMR", rb"FLV\x01", rb"ID3[\x02-\x04]\x00", rb"....(?:ftyp|styp|moov|mdat)"),
    rb"\x1a\x45\xdf\xa3",  # Matroska and WebM
    rb"\x30\x26\xb2\x75",  # Windows Media
    rb"\x00\x00\x01\xba",  # an MPEG program stream
    rb"G\x40[\x00\x11].{185}G.{187}G",  # an MPEG transport stream
    *(rb"\x1f\x8b\x08", rb"PK\x03\x04", rb"\xfd7zXZ", rb"\x28\xb5\x2f\xfd", rb"BZh.1AY"),  # archives
)
FILE_START = re.compile(b"|".join(SIGNATURES), re.DOTALL)

logger = logging.getLogger(__name__)


def gather(paths: Iterable[Path], channel: int | None = None, track: int | None = None) -> list[Recording]:
    """Returns the recordings in files, folders and manifests: each once, in the order given and without its text."""
    found: dict[tuple[object, ...], Recording] = {}
    for path in paths:
        if is_manifest(path):
            recordings = read_manifest(path, require_text=False)
        else:
            recordings = [Recording(file, "") for file in _files(path)]
        for recording in on_channel(recordings, channel, track):
            key = (plain_path(recording.path), recording.offset, recording.duration, recording.channel, recording.track)
            found.setdefault(key, replace(recording, text=""))
    return list(found.values())


def gather_with_texts(path: Path) -> tuple[list[Recording], list[str]]:
    """Returns a manifest's rows or audio files with the texts beside them, and a message for each unusable text."""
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


def audio_files(folder: Path) -> list[Path]:
    """Returns the folder's audio files in order, known by suffix or else by content. A warning names the rest."""
    found = []
    left_out = []
    for path in (parent / name for parent, names in walk(folder) for name in names):
        name = path.name.lower()
        if name.startswith("."):
            is_macos_metadata = name.startswith("._")
            if path.is_dir() or (name.endswith(AUDIO_SUFFIXES) and not is_macos_metadata):
                left_out.append(path)
        elif name.endswith(NOT_AUDIO_SUFFIXES):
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


def raw_chunks(stream: io.BufferedIOBase) -> Iterator[bytes]:
    """Yields raw samples as they arrive. It refuses a file's bytes, which would be heard as noise."""
    chunk = stream.read(HEAD_BYTES)
    if FILE_START.match(chunk) or is_frame_stream(chunk):
        raise InputError(
            "standard input holds an audio file or compressed data, not raw samples. "
            "Give the file's name instead of -, or /dev/stdin to read it from the pipe."
        )
    while chunk:
        yield chunk
        chunk = stream.read1(READ_BYTES)


def relative_folders(folders: Sequence[PurePath]) -> list[PurePath]:
    """Returns the folders from the deepest one that holds them all. If none does, each drive becomes a folder."""
    if len({type(folder)(folder.anchor) for folder in folders}) > 1:
        return [PurePath(re.sub(r"\W+", "-", folder.drive).strip("-"), *folder.parts[1:]) for folder in folders]
    top = folders[0]
    for folder in folders:
        while not folder.is_relative_to(top):
            top = top.parent
    return [folder.relative_to(top) for folder in folders]


def folders_of(recordings: Sequence[Recording]) -> dict[Recording, PurePath]:
    """Returns the folders that lead to each recording, within the batch."""
    folders = relative_folders([recording.path.parent.resolve() for recording in recordings])
    return dict(zip(recordings, folders, strict=True))


def ctm_ids(recordings: Sequence[Recording]) -> dict[Recording, str]:
    """Returns the shortest id that tells each file from the others, even for sclite, which ignores case.

    The parts of a file share its id. A name that the corpus gives comes first.
    """
    files = {recording: folder / recording.path.name for recording, folder in folders_of(recordings).items()}
    choices = {file.as_posix(): map(file_field, _ids(file)) for file in files.values()}
    ids = {file: next(choice) for file, choice in choices.items()}
    while True:
        uses = Counter(name.casefold() for name in ids.values())
        clashing = [file for file, name in ids.items() if uses[name.casefold()] > 1]
        if not clashing:
            named = {recording: file_field(recording.ctm_name[0]) for recording in files if recording.ctm_name}
            return {recording: ids[file.as_posix()] for recording, file in files.items()} | named
        ids |= {file: next(choices[file]) for file in clashing}


def _ids(file: PurePath) -> Iterator[str]:
    """Yields ever more telling ids. The first is the bare stem, by which references name a recording."""
    yield file.stem
    yield (file.parent / file.stem).as_posix()
    yield file.as_posix()
    digest = hashlib.sha256(os.fsencode(file.as_posix())).hexdigest()
    for length in range(8, len(digest)):
        yield f"{file.stem}-{digest[:length]}"
