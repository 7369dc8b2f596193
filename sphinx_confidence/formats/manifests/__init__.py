"""Lists of recordings with their text. Each format has a reader here, which can also write a subset of the rows."""

from collections.abc import Callable
from pathlib import Path

from sphinx_confidence.formats.manifests.fields import Manifest
from sphinx_confidence.formats.manifests.folders import (
    KALDI_AUDIO_LIST,
    LIBRISPEECH_SUFFIX,
    SPHINXTRAIN_IDS,
    SPHINXTRAIN_TEXTS,
    is_librispeech,
    read_kaldi,
    read_librispeech,
    read_sphinxtrain,
)
from sphinx_confidence.formats.manifests.rows import read_delimited, read_nemo
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.records import InputError

Reader = Callable[[Path, bool], Manifest]

# By how the file's name ends; the first match counts.
FILE_READERS: tuple[tuple[tuple[str, ...], Reader], ...] = (
    ((".jsonl", ".json", ".ndjson", ".manifest"), read_nemo),
    ((LIBRISPEECH_SUFFIX,), read_librispeech),
    ((".csv", ".tsv", ".txt"), read_delimited),  # Excel saves tab-separated text as .txt
    ((KALDI_AUDIO_LIST,), read_kaldi),
    ((SPHINXTRAIN_IDS, SPHINXTRAIN_TEXTS), read_sphinxtrain),
)


def read_manifest(path: Path, require_text: bool = True) -> list[Recording]:
    """Returns the rows in order. Audio is not opened, so that a missing file need not stop the others."""
    return load_manifest(path, require_text).rows


def load_manifest(path: Path, require_text: bool = True) -> Manifest:
    """Returns the rows with the means to write some of them again."""
    if not path.exists():
        raise InputError(f"{path}: No such file or directory. Check the path.")
    reader = _reader_for(path)
    if reader is None:
        raise InputError(
            f"{path}: not a manifest. Give a .jsonl, .csv, .tsv or .fileids file, "
            "LJSpeech's metadata.csv, a Kaldi data directory or a LibriSpeech folder."
        )
    manifest = reader(path, require_text)
    if not manifest.rows:
        raise InputError(f"{path}: lists no recordings. Add a row for each audio file.")
    return manifest


def is_manifest(path: Path) -> bool:
    """Returns whether the path names a manifest, and not an audio file or a plain folder. It opens no file."""
    return _reader_for(path) is not None


def _reader_for(path: Path) -> Reader | None:
    if not path.is_dir():
        return next((reader for endings, reader in FILE_READERS if path.name.lower().endswith(endings)), None)
    if (path / KALDI_AUDIO_LIST).is_file():
        return read_kaldi
    return read_librispeech if is_librispeech(path) else None
