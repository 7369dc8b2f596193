"""The recordings that a command's arguments stand for, and their names."""

import io
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import soxr

from sphinx_confidence.arrays import Samples, to_samples
from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.corpora.fields import AUDIO_SUFFIXES
from sphinx_confidence.formats.manifest import is_manifest, read_manifest
from sphinx_confidence.formats.recording import Recording

READ_BYTES = 1 << 16
CONTAINERS = (b"RIFF", b"fLaC", b"OggS")


def gather(paths: Iterable[Path]) -> list[Recording]:
    """Files, folders and manifests, in the order given. A recording named twice counts once."""
    found: dict[tuple[str, float, float | None], Recording] = {}
    for path in paths:
        if is_manifest(path):
            recordings = read_manifest(path, require_text=False)
        else:
            recordings = [Recording(file, "") for file in (_audio_files(path) if path.is_dir() else [path])]
        for recording in recordings:
            found.setdefault((str(plain_path(recording)), recording.offset, recording.duration), recording)
    return list(found.values())


def _audio_files(folder: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise error

    files: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += (Path(parent, name) for name in names if name.lower().endswith(AUDIO_SUFFIXES) and name[0] != ".")
    if not files:
        raise InputError(f"{folder}: holds no audio files ({', '.join(AUDIO_SUFFIXES)}). Check the path.")
    return sorted(files)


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


def raw_blocks(stream: io.BufferedIOBase, source_rate: int, rate: int) -> Iterator[Samples]:
    """16-bit little-endian mono samples as they arrive. Ctrl-C ends the stream, so its last words are kept."""
    resampler = soxr.ResampleStream(source_rate, rate, 1)
    data = b""
    with suppress(KeyboardInterrupt):
        data = stream.read(4)
        if data in CONTAINERS:
            raise InputError("standard input holds an audio file, not raw samples. Give the file's name instead of -.")
        while more := stream.read1(READ_BYTES):
            data += more
            samples = np.frombuffer(data, "<i2", len(data) // 2)
            data = data[samples.nbytes :]  # a read can end inside a sample
            yield to_samples(resampler.resample_chunk(samples.astype(np.float32)))
    yield to_samples(resampler.resample_chunk(np.zeros(0, dtype=np.float32), last=True))
