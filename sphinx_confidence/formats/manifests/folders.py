"""Manifests that are several files in a folder: Kaldi, LibriSpeech and SphinxTrain."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from sphinx_confidence.formats.files import AUDIO_SUFFIXES, parse_number, plain_path, read_lines, walk
from sphinx_confidence.formats.manifests.fields import (
    CHANNEL,
    CHOICES,
    Manifest,
    Rows,
    audio_path,
    parse_part,
    refuse_choices,
    split_id,
    spoken_words,
)
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.records import InputError

KALDI_AUDIO_LIST = "wav.scp"
KALDI_CTM_NAMES = "reco2file_and_channel"
SIDES = {"A": 0, "B": 1, "1": 0, "2": 1}
NOT_A_FILE = re.compile(r"^\||\|$|^-$|\.ark:\d+$")  # a command, standard input, a place in an archive

# Kaldi's tables, by what their ids name.
BY_UTTERANCE = ("text", "segments", "utt2spk", "utt2dur", "utt2num_frames", "utt2lang", "utt2uniq", "feats.scp",
                "vad.scp")  # fmt: skip
BY_FILE = (KALDI_CTM_NAMES, "reco2dur")
BY_SPEAKER = ("spk2gender", "cmvn.scp")

KaldiTable = dict[str, tuple[str, str]]  # from each line's id to its place and the rest of the line

LIBRISPEECH_SUFFIX = ".trans.txt"

SPHINXTRAIN_IDS = "fileids"
SPHINXTRAIN_TEXTS = "transcription"
CLOSING_ID = re.compile(r"(?<![^\s>])\(([^()]*)\)$")
FRAME_RANGE = re.compile(r"\s\d+\s+-?\d+(?:\s|$)")


def read_kaldi(path: Path, require_text: bool) -> Manifest:
    """Returns a Kaldi data directory: wav.scp and text, with optional segments, utt2spk and reco2file_and_channel."""
    folder = path if path.is_dir() else path.parent
    audio_list = path / KALDI_AUDIO_LIST if path.is_dir() else path
    names = [name for name in (*BY_UTTERANCE, *BY_FILE, *BY_SPEAKER) if (folder / name).is_file()]
    tables = {name: _kaldi_table(folder / name) for name in names}
    files = audio_list, *(folder / name for name in names)
    utterances = _utterances(audio_list, tables)
    if require_text and "text" not in tables:
        raise InputError(f"{folder / 'text'}: No such file. Write each utterance's id and words there.")
    texts, speakers = tables.get("text", {}), tables.get("utt2spk", {})
    for key, (source, _) in texts.items():
        if require_text and key not in utterances:
            listing = "segments" if "segments" in tables else KALDI_AUDIO_LIST
            raise InputError(f"{source}: no audio for {key!r}. Add it to {listing}.")
    rows = []
    for key, utterance in utterances.items():
        if require_text and key not in texts:
            raise InputError(f"{utterance.source}: no transcript for {key!r}. Add it to {folder / 'text'}.")
        text = spoken_words(texts[key][1]) if key in texts else ""
        speaker = speakers[key][1] if key in speakers else ""
        rows.append(replace(utterance, text=text, speaker=speaker or None, tables=files))
    ids = list(utterances)

    def subset(name: str, chosen: Rows, _: Path) -> dict[str, str]:
        refuse_choices(chosen, f"{path}: a Kaldi directory", ["track"])
        written = _kaldi_subset({ids[i]: row for i, row in chosen.items()}, tables)
        return {f"{name}/{table}": _kaldi_text(values) for table, values in written.items()}

    return Manifest(rows, subset)


def _kaldi_subset(utterances: dict[str, Recording], tables: dict[str, KaldiTable]) -> dict[str, dict[str, str]]:
    """Returns the tables of these utterances, without the files and speakers that have none left."""
    segments = tables.get("segments", {})
    spans = {key: segments[key][1].split()[:3] if segments else [key, "0", "-1"] for key in utterances}
    files = {spans[key][0]: str(plain_path(row.path)) for key, row in utterances.items()}
    speakers = defaultdict(list)
    for key in sorted(utterances):
        if speaker := utterances[key].speaker:
            speakers[speaker].append(key)
    chosen = {KALDI_AUDIO_LIST: files}
    for name, table in tables.items():
        keys = utterances if name in BY_UTTERANCE else files if name in BY_FILE else speakers
        chosen[name] = {key: table[key][1] for key in keys if key in table}
    if "utt2spk" in tables:
        chosen["spk2utt"] = {speaker: " ".join(keys) for speaker, keys in speakers.items()}
    if any(row.channel is not None for row in utterances.values()):  # only a segment can name one
        channels = {key: [] if row.channel is None else [str(row.channel)] for key, row in utterances.items()}
        chosen["segments"] = {key: " ".join(spans[key] + channels[key]) for key in utterances}
    return chosen


def _kaldi_text(table: dict[str, str]) -> str:
    """Returns the table's lines, sorted as Kaldi demands."""
    return "".join(f"{key} {value}\n" for key, value in sorted(table.items()))


def _utterances(audio_list: Path, tables: dict[str, KaldiTable]) -> dict[str, Recording]:
    """Returns the segments, or else the whole files, by their ids and still without text."""
    folder = audio_list.parent
    roots = [folder, folder.resolve().parent.parent]  # recipes run two levels above data/train
    files = {
        key: Recording(_kaldi_audio(rest, roots, source), "", source=source)
        for key, (source, rest) in _kaldi_table(audio_list).items()
    }
    files |= _named_for_ctm(files, tables.get(KALDI_CTM_NAMES, {}))
    if "segments" not in tables:
        return files
    return {key: _segment(rest, files, source) for key, (source, rest) in tables["segments"].items()}


def _named_for_ctm(files: dict[str, Recording], table: KaldiTable) -> dict[str, Recording]:
    """Returns the table's files with their names. Where two sides of a call share one file, each gets its channel."""
    names = {}
    sides = defaultdict(set)
    for key, (source, rest) in table.items():
        if len(fields := rest.split()) != 2:
            raise InputError(f"{source}: {len(fields) + 1} fields. Write: recording file channel.")
        if key in files:
            names[key] = fields[0], fields[1]
            sides[files[key].path].add(fields[1])
    named = {}
    for key, name in names.items():
        channel = SIDES.get(name[1].upper()) if len(sides[files[key].path]) > 1 else None
        named[key] = replace(files[key], ctm_name=name, channel=channel)
    return named


def _kaldi_table(path: Path) -> KaldiTable:
    table: KaldiTable = {}
    for source, line in read_lines(path):
        key, rest = split_id(line)
        if key in table:
            raise InputError(f"{source}: the id {key!r} is also at {table[key][0]}. Make the ids unique.")
        table[key] = source, rest
    return table


def _kaldi_audio(place: str, roots: list[Path], source: str) -> Path:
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
        raise InputError(f"{source}: no audio for {file!r}. Add it to {KALDI_AUDIO_LIST}.")
    to_the_end = parse_number(end) == -1
    offset, duration = parse_part(start, "", "" if to_the_end else end, source)
    channel = _channel(fields[3], source) if len(fields) == 4 else files[file].channel
    return replace(files[file], offset=offset, duration=duration, source=source, channel=channel)


def _channel(cell: str, source: str) -> int:
    if not CHANNEL.fullmatch(cell):
        raise InputError(f"{source}: the channel is {cell[:40]!r}. Give 0 for the left channel, or 1 for the right.")
    return int(cell)


def is_librispeech(folder: Path) -> bool:
    """Returns whether the folder has transcripts, and no audio away from them, which reading it so would lose."""
    found = False
    for _, names in _visible_files(folder):
        if any(name.endswith(LIBRISPEECH_SUFFIX) for name in names):
            found = True
        elif any(name.lower().endswith(AUDIO_SUFFIXES) for name in names):
            return False
    return found


def read_librispeech(path: Path, require_text: bool) -> Manifest:
    """Returns the rows of each SPEAKER-CHAPTER.trans.txt, which lies beside its audio. All have their text."""
    chapters = sorted(
        folder / name for folder, names in _visible_files(path) for name in names if name.endswith(LIBRISPEECH_SUFFIX)
    )
    rows = []
    for chapter in chapters or [path]:
        for source, line in read_lines(chapter):
            key, text = split_id(line)
            audio = audio_path(key, [chapter.parent], source, (".flac", *AUDIO_SUFFIXES))
            rows.append(Recording(audio, text, key.partition("-")[0] or None, source=source))
    return Manifest(rows, _librispeech_subset)


def _librispeech_subset(name: str, chosen: Rows, _: Path) -> dict[str, str]:
    """Returns the rows as a NeMo manifest, since LibriSpeech's transcripts must lie beside the audio."""
    lines = []
    for row in chosen.values():
        audio = str(plain_path(row.path))
        fields = {"id": row.path.stem, "audio_filepath": audio, "text": row.text, "speaker": row.speaker}
        choices = {name: getattr(row, key) for key, name in CHOICES.items() if getattr(row, key) is not None}
        lines.append(json.dumps(fields | choices, ensure_ascii=False) + "\n")
    return {f"{name}.jsonl": "".join(lines)}


def _visible_files(top: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yields each folder with its files, but for the hidden ones that macOS leaves in archives."""
    for folder, names in walk(top) if top.is_dir() else ():
        yield folder, [name for name in names if not name.startswith(".")]


def read_sphinxtrain(path: Path, require_text: bool) -> Manifest:
    """Returns the rows of NAME.fileids and NAME.transcription, which list the same utterances in one order."""
    ids_file = texts_file = path
    if path.name.lower().endswith(SPHINXTRAIN_IDS):
        texts_file = path.with_name(path.name[: -len(SPHINXTRAIN_IDS)] + SPHINXTRAIN_TEXTS)
    else:
        ids_file = path.with_name(path.name[: -len(SPHINXTRAIN_TEXTS)] + SPHINXTRAIN_IDS)
    ids = list(read_lines(ids_file))
    texts = list(read_lines(texts_file)) if require_text or texts_file.exists() else [("", "")] * len(ids)
    folders = [path.parent, path.parent / "wav", path.resolve().parent.parent / "wav"]  # the last: beside etc/
    rows = []
    for (source, file_id), (text_source, line) in zip(ids, texts, strict=False):
        if FRAME_RANGE.search(file_id):
            raise InputError(f"{source}: frame ranges are not read. Use a CSV file with path, text, start and end.")
        name = PurePosixPath(file_id.replace("\\", "/"))
        closing = CLOSING_ID.search(line)
        if closing and PurePosixPath(closing[1].strip()).name.lower() not in (name.name.lower(), name.stem.lower()):
            raise InputError(
                f"{text_source}: the text of {closing[1]!r}, but {source} is {file_id!r}. Put both in the same order."
            )
        audio = audio_path(file_id, folders, source, [""] if name.suffix in AUDIO_SUFFIXES else AUDIO_SUFFIXES)
        text = spoken_words(CLOSING_ID.sub("", line))
        rows.append(Recording(audio, text, name.parent.name or None, source=source, tables=(ids_file, texts_file)))
    if len(ids) != len(texts):
        source, _ = max(ids, texts, key=len)[min(len(ids), len(texts))]
        raise InputError(
            f"{source}: {ids_file.name} has {len(ids)} lines and {texts_file.name} has {len(texts)}. "
            "Give one transcript for each file."
        )

    def subset(name: str, chosen: Rows, _: Path) -> dict[str, str]:
        """Returns the lines with their ids unchanged, since SphinxTrain finds its audio by them."""
        refuse_choices(chosen, f"{path}: SphinxTrain's files")
        files = {SPHINXTRAIN_IDS: ids, SPHINXTRAIN_TEXTS: texts}
        return {f"{name}.{suffix}": "".join(lines[i][1] + "\n" for i in chosen) for suffix, lines in files.items()}

    return Manifest(rows, subset)
