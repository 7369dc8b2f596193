"""Users' files in general: finding them, reading text, and writing whole or not at all. It loads no audio library."""

import errno
import io
import json
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from sphinx_confidence.records import InputError

AUDIO_SUFFIXES = (
    *(".wav", ".flac", ".sph", ".mp3", ".ogg", ".opus", ".m4a", ".webm", ".aiff", ".aif", ".aifc", ".aac", ".ac3"),
    *(".amr", ".ape", ".au", ".caf", ".m4b", ".mka", ".mp2", ".oga", ".rf64", ".spx", ".w64", ".weba", ".wma", ".wv"),
    *(".3gp", ".avi", ".flv", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".ogv", ".wmv"),
    ".WAV",  # as TIMIT has it, for the corpora whose lists leave the suffix out
)
MAX_BYTES = 1 << 30
MAX_SECONDS = 1e7
NUMBER = re.compile(r"[+-]?(?:\d++[.,]?\d*+|[.,]\d++)(?:[eE][+-]?\d++)?", re.ASCII)
THOUSANDS_OR_DECIMAL = re.compile(r"[1-9]\d{0,2},\d{3}")
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def plain_path(file: Path) -> Path:
    """Returns the one absolute spelling of a file's path. A link to a file keeps its own name."""
    return file.parent.resolve() / file.name


def walk(top: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yields each folder once, through links too, with the names of its files and of its hidden folders.

    Hidden folders are not entered.
    """

    def refuse(error: OSError) -> None:
        raise error

    seen = set()
    roots = [top]
    for root in roots:  # linked folders join the end, so that a folder goes by its own name where it has one
        for name, folders, files in os.walk(root, onerror=refuse):
            parent = Path(name)
            if parent.resolve() in seen:
                folders.clear()
                continue
            seen.add(parent.resolve())
            hidden = [folder for folder in folders if folder.startswith(".")]
            folders[:] = sorted(set(folders) - set(hidden))
            roots += [parent / folder for folder in folders if (parent / folder).is_symlink()]
            yield parent, sorted(files + hidden)


def read_text(path: Path) -> str:
    """Returns the text of a UTF-8 or UTF-16 file, without its byte order mark and with line feeds for line ends."""
    data = _read_bytes(path)
    try:
        text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f'{path}:{line}: not UTF-8 text. Save the file as UTF-8 (in Excel, "CSV UTF-8").') from None
    if "\0" in text:
        raise InputError(f"{path}: not a text file. Check the path, or save the file as UTF-8 text.")
    return text


def read_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yields each line that is not blank, stripped, after its place ("file:line")."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line := line.lstrip("\ufeff").strip():  # files that were joined keep their byte order marks
            yield f"{path}:{number}", line


def parse_number(cell: str) -> float | None:
    """Returns a number that has a decimal point or comma, or None for anything else, "nan" and "inf" included."""
    return float(cell.replace(",", ".")) if NUMBER.fullmatch(cell) else None


def parse_seconds(cell: str, what: str, source: str) -> float:
    if THOUSANDS_OR_DECIMAL.fullmatch(cell):
        raise InputError(
            f"{source}: the {what} {cell} can be read in two ways. "
            f"Write {cell.replace(',', '.')} or {cell.replace(',', '')}."
        )
    seconds = parse_number(cell)
    if seconds is None or not 0 <= seconds <= MAX_SECONDS:
        raise InputError(f"{source}: the {what} is {cell[:40]!r}. Give seconds from 0 to {MAX_SECONDS:.0f}, as in 1.5.")
    return seconds


def _read_bytes(path: Path) -> bytearray:
    data = bytearray()
    try:
        size = path.stat().st_size  # 0 for a pipe, which is measured as it is read
        with path.open("rb") as file:
            while max(size, len(data)) <= MAX_BYTES:
                if not (block := file.read(1 << 20)):
                    return data
                data += block
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    raise InputError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MB for a text file. Split it.")


@contextmanager
def atomic_write(path: Path, mode: Literal["w", "wb"] = "w") -> Iterator[Any]:
    """Yields a file that replaces `path` only when the block ends well. Text is UTF-8. Missing folders are made."""
    if path.exists() and not path.is_file():  # a pipe or a device such as /dev/null must not be replaced
        with naming_full_disk(path), _open(path, mode, path) as file:
            yield file
        return
    target = path.resolve()  # write through a link
    temporary = target.with_name(f".{secrets.token_hex(8)}.part")
    file = _open(temporary, mode, path)
    try:
        with naming_full_disk(path):
            with file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def naming_full_disk(name: Path | str) -> Iterator[None]:
    """Says what was being written when the room ran out, which the system's own error does not."""
    try:
        yield
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        raise InputError(f"{name}: cannot be written ({error.strerror}). Make room, or choose another place.") from None


def check_output(output: Path, inputs: Iterable[Path]) -> None:
    """Refuses an output that is one of the inputs, under any name."""
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output}: is an input, so it is not overwritten. Choose another output.")


def _open(path: Path, mode: str, name: Path) -> Any:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if mode == "wb":
            return path.open(mode)
        return path.open(mode, encoding="utf-8", errors="backslashreplace", newline="")  # file names can be any bytes
    except OSError as error:
        raise InputError(f"{name}: cannot be written ({error.strerror}). Choose another place.") from None
