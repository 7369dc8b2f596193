"""Kaldi data directories: wav.scp and text, with optional segments and utt2spk."""

import re
from collections.abc import Iterator
from pathlib import Path

from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.corpora.fields import audio_path, parse_part, split_id, spoken_words
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.formats.textfile import parse_number, read_lines

AUDIO_LIST = "wav.scp"
NOT_A_FILE = re.compile(r"^\||\|$|^-$|\.ark:\d+$")  # a command, standard input, a place in an archive


def read(path: Path, require_text: bool) -> Iterator[Recording]:
    folder, audio_list = (path, path / AUDIO_LIST) if path.is_dir() else (path.parent, path)
    roots = [folder, folder.resolve().parent.parent]  # recipes run two levels above data/train
    files = _table(audio_list)
    audio = {key: _audio(entry, roots, source) for key, (source, entry) in files.items()}
    texts = _table(folder / "text") if require_text or (folder / "text").exists() else {}
    speakers = _table(folder / "utt2spk") if (folder / "utt2spk").exists() else {}
    segmented = (folder / "segments").exists()
    utterances = _table(folder / "segments") if segmented else files
    tables = audio_list, *(folder / name for name in ("text", "utt2spk", "segments"))
    for key, (source, _) in texts.items():
        if require_text and key not in utterances:
            raise InputError(f"{source}: no audio for {key!r}. Add it to {'segments' if segmented else AUDIO_LIST}.")
    for key, (source, entry) in utterances.items():
        if require_text and key not in texts:
            raise InputError(f"{source}: no transcript for {key!r}. Add it to {folder / 'text'}.")
        file, offset, duration = _segment(entry, audio, source) if segmented else (audio[key], 0.0, None)
        text = spoken_words(texts[key][1]) if key in texts else ""
        speaker = speakers[key][1] if key in speakers else ""
        yield Recording(file, text, speaker or None, offset, duration, source, tables)


def _table(path: Path) -> dict[str, tuple[str, str]]:
    """From each line's id to its place and the rest of the line."""
    table: dict[str, tuple[str, str]] = {}
    for source, line in read_lines(path):
        key, rest = split_id(line)
        if key in table:
            raise InputError(f"{source}: the id {key!r} is also at {table[key][0]}. Make the ids unique.")
        table[key] = source, rest
    return table


def _audio(entry: str, roots: list[Path], source: str) -> Path:
    if NOT_A_FILE.search(entry):
        raise InputError(
            f"{source}: a command or an archive in place of a file. Commands are never run: "
            "write the audio to files and list their paths."
        )
    return audio_path(entry, roots, source)


def _segment(entry: str, audio: dict[str, Path], source: str) -> tuple[Path, float, float | None]:
    fields = entry.split()
    if len(fields) != 3:
        raise InputError(f"{source}: {len(fields) + 1} fields. Write: utterance recording start end.")
    recording, start, end = fields
    if recording not in audio:
        raise InputError(f"{source}: no audio for {recording!r}. Add it to {AUDIO_LIST}.")
    return audio[recording], *parse_part(start, "", "" if parse_number(end) == -1 else end, source)
