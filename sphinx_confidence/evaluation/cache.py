"""Decodes on disk, keyed by all that they depend on, and the repeatable choices that keep those keys stable."""

import hashlib
import json
import os
import zipfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from sphinx_confidence.decoder.starting import file_stamp, files_at, files_of_option, with_defaults
from sphinx_confidence.formats.files import atomic_write
from sphinx_confidence.records import Mode
from sphinx_confidence.snapshot import LanguageScores, Lattice, Snapshot, Token

HELD_OUT_SHARE = 0.3

LAYOUT = 1  # raise it when what is cached changes its meaning
GIGABYTE = 10**9
DEFAULT_LIMIT = 20 * GIGABYTE
FILL = 0.9  # the share of the limit that pruning leaves, so that what comes before the next pruning fits
PRUNE_EVERY = 0.02  # the share of the limit that is written between two prunings, on average
ARRAY_FILES = "[0-9a-f][0-9a-f]/" + "[0-9a-f]" * 30 + ".npz"  # nothing else in the folder is ever deleted
Arrays = dict[str, Any]

LATTICE_ARRAYS = ("entries", "frames", "sources", "targets", "acoustic", "posteriors")


def seed(name: str) -> int:
    return int(hashlib.sha256(name.encode()).hexdigest()[:8], 16)


def rank(name: str) -> float:
    """Returns a number that is uniform between 0 and 1, and depends on the name alone."""
    return seed(name) / 2**32


def is_held_out(speaker: str) -> bool:
    """Returns whether the fusions are fitted on this speaker, whom the network then must not hear."""
    return rank(f"speaker:{speaker}") < HELD_OUT_SHARE


def default_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sphinx-confidence")


@dataclass(frozen=True)
class Cache:
    """Arrays by key. Past `limit` bytes, those that have gone unused for longest are deleted."""

    folder: Path
    limit: float = DEFAULT_LIMIT

    def path(self, key: Any) -> Path:
        digest = hashlib.sha256(json.dumps([LAYOUT, _decoder_version(), key], sort_keys=True).encode()).hexdigest()
        return self.folder / digest[:2] / f"{digest[2:32]}.npz"

    def get(self, key: Any, compute: Callable[[], Arrays]) -> Arrays:
        path = self.path(key)
        try:
            with np.load(path, allow_pickle=False) as archive:
                arrays = dict(archive)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            pass
        else:
            with suppress(OSError):  # the cache may be read-only
                os.utime(path)  # the time of its last use
            return arrays
        arrays = compute()
        self.make_folder()
        with atomic_write(path, "wb") as file:
            np.savez(file, **arrays)
            size = file.tell()
        # The name is a digest, and so a fair draw. No process or machine then needs to know what the others wrote.
        draw = int(path.stem, 16) / 16 ** len(path.stem)
        if draw * PRUNE_EVERY * self.limit < size:
            self.prune()
        return arrays

    def prune(self) -> None:
        """Deletes the files that have gone unused for longest. Other processes may be pruning too."""
        files = []
        for path in self.folder.glob(ARRAY_FILES):
            with suppress(OSError):
                status = path.stat()
                files.append((status.st_mtime_ns, status.st_size, path))
        total = 0
        for _, size, path in sorted(files, reverse=True):
            total += size
            if total > FILL * self.limit:
                with suppress(OSError):
                    path.unlink()

    def make_folder(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds the features and words of users' audio

    def text_file(self, text: str, suffix: str) -> Path:
        """Returns a file with a dictionary or language model for the decoder. It may be in use, so is never pruned."""
        path = self.path(text).with_suffix(suffix)
        if not path.exists():
            self.make_folder()
            with atomic_write(path) as file:
                file.write(text)
        return path


def options_key(options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a key for the options, with files by their content, wherever they lie."""
    return {
        key: [_digest(*file_stamp(file)) for file in files_of_option(key, value)] or value
        for key, value in with_defaults(options).items()
    }


def content_key(path: Path) -> list[str]:
    return [_digest(*file_stamp(file)) for file in files_at(path)]


@lru_cache(maxsize=256)
def _digest(path: str, size: int, changed: int) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@lru_cache(maxsize=1)
def _decoder_version() -> str:
    return version("pocketsphinx")


def pack(snapshots: Sequence[Snapshot]) -> Arrays:
    arrays: Arrays = {}
    described = []
    for i, snapshot in enumerate(snapshots):
        lattice, language = snapshot.lattice, snapshot.language
        arrays[f"features{i}"] = np.hstack([snapshot.log_mel, snapshot.cepstra])
        arrays |= {f"{name}{i}": getattr(lattice, name) for name in LATTICE_ARRAYS if lattice}
        described.append(
            [
                *(snapshot.mode, list(map(astuple, snapshot.tokens)), snapshot.first_frame, snapshot.log_mel.shape[1]),
                lattice and (lattice.words, lattice.pronunciations),
                language and (language.signature, language.log_probs.tolist()),
            ]
        )
    return arrays | {"snapshots": np.frombuffer(json.dumps(described).encode(), dtype=np.uint8)}


def unpack(arrays: Arrays) -> list[Snapshot]:
    snapshots = []
    for i, (mode, rows, first, bands, lattice, language) in enumerate(json.loads(arrays["snapshots"].tobytes())):
        tokens = tuple(Token(word, a, b, prob, _tuples(phones), filler) for word, a, b, prob, phones, filler in rows)
        log_mel, cepstra = np.hsplit(arrays[f"features{i}"], [bands])
        if lattice:
            lattice = Lattice(
                tuple(lattice[0]), _tuples(lattice[1]), *(arrays[f"{name}{i}"] for name in LATTICE_ARRAYS)
            )
        if language:
            language = LanguageScores(tuple(language[0]), np.array(language[1]))
        snapshots.append(Snapshot(Mode(mode), tokens, first, log_mel, cepstra, lattice, language))
    return snapshots


def _tuples(lists: list[list[str]]) -> tuple[tuple[str, ...], ...]:
    return tuple(map(tuple, lists))
