"""Kaldi data directories: wav.scp and text, with optional segments and utt2spk."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.corpora.fields import CHANNEL, audio_path, parse_part, split_id, spoken_words
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.formats.textfile import parse_number, read_lines

AUDIO_LIST = "wav.scp"
NOT_A_FILE = re.compile(r"^\||\|$|^-$|\.ark:\d+$")  # a command, standard input, a place in an archive


def read(path: Path, require_text: bool) -> Iterator[Recording]:
    folder = path if path.is_dir() else path.parent
    audio_list = path / AUDIO_LIST if path.is_dir() else path
    tables = audio_list, *(folder / name for name in ("text", "utt2spk", "segments"))
    utterances = _utterances(audio_list)
    texts = _table(folder / "text") if require_text or (folder / "text").exists() else {}
    speakers = _table(folder / "utt2spk") if (folder / "utt2spk").exists() else {}
    for key, (source, _) in texts.items():
        if require_text and key not in utterances:
            listing = "segments" if (folder / "segments").exists() else AUDIO_LIST
            raise InputError(f"{source}: no audio for {key!r}. Add it to {listing}.")
    for key, utterance in utterances.items():
        if require_text and key not in texts:
            raise InputError(f"{utterance.source}: no transcript for {key!r}. Add it to {folder / 'text'}.")
        text = spoken_words(texts[key][1]) if key in texts else ""
        speaker = speakers[key][1] if key in speakers else ""
        yield replace(utterance, text=text, speaker=speaker or None, tables=tables)


def _utterances(audio_list: Path) -> dict[str, Recording]:
    """By their ids, still without text: the segments if there are any, or else the whole files."""
    folder = audio_list.parent
    roots = [folder, folder.resolve().parent.parent]  # recipes run two levels above data/train
    files = {
        key: Recording(_audio(rest, roots, source), "", source=source)
        for key, (source, rest) in _table(audio_list).items()
    }
    if not (folder / "segments").exists():
        return files
    return {key: _segment(rest, files, source) for key, (source, rest) in _table(folder / "segments").items()}


def _table(path: Path) -> dict[str, tuple[str, str]]:
    """From each line's id to its place and the rest of the line."""
    table: dict[str, tuple[str, str]] = {}
    for source, line in read_lines(path):
        key, rest = split_id(line)
        if key in table:
            raise InputError(f"{source}: the id {key!r} is also at {table[key][0]}. Make the ids unique.")
        table[key] = source, rest
    return table


def _audio(place: str, roots: list[Path], source: str) -> Path:
    if NOT_A_FILE.search(place):
        raise InputError(
            f"{source}: a command or an archive in place of a file. Commands are never run: "
            "write the audio to files and list their paths."
        )
    return audio_path(place, roots, source)


def _segment(line: str, files: dict[str, Recording], source: str) -> Recording:
    fields = line.split()
    if len(fields) not in (3, 4):
        raise InputError(f"{source}: {len(fields) + 1} fields. Write: utterance recording start end [channel].")
    file, start, end = fields[:3]
    if file not in files:
        raise InputError(f"{source}: no audio for {file!r}. Add it to {AUDIO_LIST}.")
    to_the_end = parse_number(end) == -1
    offset, duration = parse_part(start, "", "" if to_the_end else end, source)
    channel = _channel(fields[3], source) if len(fields) == 4 else None
    return Recording(files[file].path, "", offset=offset, duration=duration, source=source, channel=channel)


def _channel(cell: str, source: str) -> int:
    if not CHANNEL.fullmatch(cell):
        raise InputError(f"{source}: the channel is {cell[:40]!r}. Give 0 for the left channel, or 1 for the right.")
    return int(cell)
