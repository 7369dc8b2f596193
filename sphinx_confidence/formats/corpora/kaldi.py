"""Kaldi data directories: wav.scp and text, with optional segments, utt2spk and reco2file_and_channel."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.corpora.fields import (
    CHANNEL,
    Manifest,
    Rows,
    absolute,
    audio_path,
    parse_part,
    refuse_choices,
    split_id,
    spoken_words,
)
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.formats.textfile import parse_number, read_lines

AUDIO_LIST = "wav.scp"
CTM_NAMES = "reco2file_and_channel"
SIDES = {"A": 0, "B": 1, "1": 0, "2": 1}
NOT_A_FILE = re.compile(r"^\||\|$|^-$|\.ark:\d+$")  # a command, standard input, a place in an archive

# Kaldi's tables, by what their ids name.
BY_UTTERANCE = ("text", "segments", "utt2spk", "utt2dur", "utt2num_frames", "utt2lang", "utt2uniq", "feats.scp",
                "vad.scp")  # fmt: skip
BY_FILE = (CTM_NAMES, "reco2dur")
BY_SPEAKER = ("spk2gender", "cmvn.scp")

Table = dict[str, tuple[str, str]]  # from each line's id to its place and the rest of the line


def read(path: Path, require_text: bool) -> Manifest:
    folder = path if path.is_dir() else path.parent
    audio_list = path / AUDIO_LIST if path.is_dir() else path
    names = [name for name in (*BY_UTTERANCE, *BY_FILE, *BY_SPEAKER) if (folder / name).is_file()]
    tables = {name: _table(folder / name) for name in names}
    files = audio_list, *(folder / name for name in names)
    utterances = _utterances(audio_list, tables)
    if require_text and "text" not in tables:
        raise InputError(f"{folder / 'text'}: No such file. Write each utterance's id and words there.")
    texts, speakers = tables.get("text", {}), tables.get("utt2spk", {})
    for key, (source, _) in texts.items():
        if require_text and key not in utterances:
            listing = "segments" if "segments" in tables else AUDIO_LIST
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
        written = _subset({ids[i]: row for i, row in chosen.items()}, tables)
        return {f"{name}/{table}": _text(values) for table, values in written.items()}

    return Manifest(rows, subset)


def _subset(utterances: dict[str, Recording], tables: dict[str, Table]) -> dict[str, dict[str, str]]:
    """Returns the tables of these utterances, without the files and speakers that have none left."""
    segments = tables.get("segments", {})
    spans = {key: segments[key][1].split()[:3] if segments else [key, "0", "-1"] for key in utterances}
    files = {spans[key][0]: absolute(row.path) for key, row in utterances.items()}
    speakers = defaultdict(list)
    for key in sorted(utterances):
        if speaker := utterances[key].speaker:
            speakers[speaker].append(key)
    chosen = {AUDIO_LIST: files}
    for name, table in tables.items():
        keys = utterances if name in BY_UTTERANCE else files if name in BY_FILE else speakers
        chosen[name] = {key: table[key][1] for key in keys if key in table}
    if "utt2spk" in tables:
        chosen["spk2utt"] = {speaker: " ".join(keys) for speaker, keys in speakers.items()}
    if any(row.channel is not None for row in utterances.values()):  # only a segment can name one
        channels = {key: [] if row.channel is None else [str(row.channel)] for key, row in utterances.items()}
        chosen["segments"] = {key: " ".join(spans[key] + channels[key]) for key in utterances}
    return chosen


def _text(table: dict[str, str]) -> str:
    """Sorted, as Kaldi demands."""
    return "".join(f"{key} {value}\n" for key, value in sorted(table.items()))


def _utterances(audio_list: Path, tables: dict[str, Table]) -> dict[str, Recording]:
    """By their ids, still without text: the segments if there are any, or else the whole files."""
    folder = audio_list.parent
    roots = [folder, folder.resolve().parent.parent]  # recipes run two levels above data/train
    files = {
        key: Recording(_audio(rest, roots, source), "", source=source)
        for key, (source, rest) in _table(audio_list).items()
    }
    files |= _named_for_ctm(files, tables.get(CTM_NAMES, {}))
    if "segments" not in tables:
        return files
    return {key: _segment(rest, files, source) for key, (source, rest) in tables["segments"].items()}


def _named_for_ctm(files: dict[str, Recording], table: Table) -> dict[str, Recording]:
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


def _table(path: Path) -> Table:
    table: Table = {}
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
    channel = _channel(fields[3], source) if len(fields) == 4 else files[file].channel
    return replace(files[file], offset=offset, duration=duration, source=source, channel=channel)


def _channel(cell: str, source: str) -> int:
    if not CHANNEL.fullmatch(cell):
        raise InputError(f"{source}: the channel is {cell[:40]!r}. Give 0 for the left channel, or 1 for the right.")
    return int(cell)
