"""Decodes on disk, keyed by everything that they depend on, so that a rerun resumes."""

import hashlib
import json
import os
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from sphinx_confidence.decoding.files import file_stamp, files_at, files_of_option
from sphinx_confidence.decoding.starting import completed
from sphinx_confidence.formats.atomic import atomic_write

LAYOUT = 1  # raise it when what is cached changes its meaning
GIGABYTE = 10**9
DEFAULT_LIMIT = 20 * GIGABYTE
FILL = 0.9  # the share of the limit that pruning leaves, so that what comes before the next pruning fits
PRUNE_EVERY = 0.02  # the share of the limit that is written between two prunings, on average
ARRAY_FILES = "[0-9a-f][0-9a-f]/" + "[0-9a-f]" * 30 + ".npz"  # nothing else in the folder is ever deleted
Arrays = dict[str, Any]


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
        """Looks at every file. Other processes may be pruning too."""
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
        """A dictionary or language model that the decoder must read from a file. It may be in use, so it stays."""
        path = self.path(text).with_suffix(suffix)
        if not path.exists():
            self.make_folder()
            with atomic_write(path) as file:
                file.write(text)
        return path


def options_key(options: Mapping[str, Any]) -> dict[str, Any]:
    """With files by their content, wherever they lie."""
    return {
        key: [_digest(*file_stamp(file)) for file in files_of_option(key, value)] or value
        for key, value in completed(options).items()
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
