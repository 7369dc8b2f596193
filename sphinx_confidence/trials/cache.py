"""Decodes on disk, keyed by everything that they depend on, so that a rerun resumes."""

import hashlib
import json
import os
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from sphinx_confidence.decoding.cache import MODEL_PATHS, file_stamp, files_at
from sphinx_confidence.formats.atomic import atomic_write

LAYOUT = 1  # raise it when what is cached changes its meaning
Arrays = dict[str, Any]


def default_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sphinx-confidence")


@dataclass(frozen=True)
class Cache:
    folder: Path

    def path(self, key: Any) -> Path:
        digest = hashlib.sha256(json.dumps([LAYOUT, _decoder_version(), key], sort_keys=True).encode()).hexdigest()
        return self.folder / digest[:2] / f"{digest[2:32]}.npz"

    def get(self, key: Any, compute: Callable[[], Arrays]) -> Arrays:
        path = self.path(key)
        try:
            with np.load(path, allow_pickle=False) as archive:
                return dict(archive)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            arrays = compute()
        self.make_folder()
        with atomic_write(path, "wb") as file:
            np.savez(file, **arrays)
        return arrays

    def make_folder(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds the features and words of users' audio

    def text_file(self, text: str, suffix: str) -> Path:
        """A dictionary or language model that the decoder must read from a file."""
        path = self.path(text).with_suffix(suffix)
        if not path.exists():
            self.make_folder()
            with atomic_write(path) as file:
                file.write(text)
        return path


def options_key(options: Mapping[str, Any]) -> dict[str, Any]:
    """With files by their content, wherever they lie."""
    return {key: content_key(Path(value)) if key in MODEL_PATHS and value else value for key, value in options.items()}


def content_key(path: Path) -> list[str]:
    return [_digest(*file_stamp(file)) for file in files_at(path)]


@lru_cache(maxsize=256)
def _digest(path: str, size: int, changed: int) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@lru_cache(maxsize=1)
def _decoder_version() -> str:
    return version("pocketsphinx")
