"""Utterances of a Kaldi data directory."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from sphinx_confidence.formats.corpora.fields import split_id
from sphinx_confidence.formats.corpora.kaldi import AUDIO_LIST
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.formats.subsets.rows import Subset
from sphinx_confidence.formats.textfile import read_lines

# Kaldi's tables, by what their ids name.
BY_UTTERANCE = (
    "text",
    "segments",
    "utt2spk",
    "utt2dur",
    "utt2num_frames",
    "utt2lang",
    "utt2uniq",
    "feats.scp",
    "vad.scp",
)
BY_FILE = ("reco2file_and_channel", "reco2dur")
BY_SPEAKER = ("spk2gender", "cmvn.scp")


def subset_writer(manifest: Path, _: Sequence[Recording], __: Path) -> Subset:
    directory = manifest if manifest.is_dir() else manifest.parent
    names = [name for name in (*BY_UTTERANCE, *BY_FILE, *BY_SPEAKER) if (directory / name).is_file()]
    tables = {name: dict(split_id(line) for _, line in read_lines(directory / name)) for name in names}
    segments = tables.get("segments")
    audio_list = manifest / AUDIO_LIST if manifest.is_dir() else manifest
    listing = audio_list if segments is None else directory / "segments"
    ids = {source: split_id(line)[0] for source, line in read_lines(listing)}

    def subset(name: str, rows: Sequence[Recording]) -> dict[str, str]:
        utterances = {ids[row.source]: row for row in rows}
        files = {
            segments[key].split()[0] if segments else key: str(row.path.parent.resolve() / row.path.name)
            for key, row in utterances.items()
        }
        speakers = defaultdict(list)
        for key, row in sorted(utterances.items(), key=lambda pair: pair[0]):
            if row.speaker:
                speakers[row.speaker].append(key)
        chosen = {AUDIO_LIST: files}
        for table, values in tables.items():
            keys = utterances if table in BY_UTTERANCE else files if table in BY_FILE else speakers
            chosen[table] = {key: values[key] for key in keys if key in values}
        if "utt2spk" in tables:
            chosen["spk2utt"] = {speaker: " ".join(keys) for speaker, keys in speakers.items()}
        return {f"{name}/{table}": _text(values) for table, values in chosen.items()}

    return subset


def _text(table: dict[str, str]) -> str:
    """Sorted, as Kaldi demands."""
    return "".join(f"{key} {value}\n" for key, value in sorted(table.items()))
