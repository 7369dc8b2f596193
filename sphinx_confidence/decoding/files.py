"""The files that a decoder reads."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sphinx_confidence.search.grammars import jsgf_files

MODEL_PATHS = frozenset(
    {"hmm", "featparams", "mdef", "senmgau", "tmat", "mean", "var", "mixw", "sendump", "mllr", "lda", "dict", "fdict"}
    | {"lm", "lmctl", "fsg", "jsgf", "kws", "allphone", "words", "confidence_model"}
)


def model_files(options: Mapping[str, Any]) -> list[Path]:
    """The files that a decoder with these options reads, with those that its grammar imports."""
    return [file for key, value in sorted(options.items()) for file in files_of_option(key, value)]


def files_of_option(key: str, value: Any) -> list[Path]:
    """Those that exist. There are none for an option that is no path."""
    if key not in MODEL_PATHS or not value or not isinstance(value, str | os.PathLike):
        return []
    files = [file for file in files_at(Path(value)) if file.is_file()]
    return jsgf_files(Path(value)) if key == "jsgf" and files else files


def files_at(path: Path) -> list[Path]:
    """An acoustic model is a folder of files."""
    return sorted(file for file in path.iterdir() if file.is_file()) if path.is_dir() else [path]


def file_stamp(path: Path) -> tuple[str, int, int]:
    """Changes when the file does."""
    status = path.stat()
    return str(path.absolute()), status.st_size, status.st_mtime_ns
