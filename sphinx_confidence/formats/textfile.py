"""Users' text files, and the numbers in them."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path

from sphinx_confidence.errors import InputError

MAX_BYTES = 1 << 30
MAX_SECONDS = 1e7
NUMBER = re.compile(r"[+-]?(?:\d++[.,]?\d*+|[.,]\d++)(?:[eE][+-]?\d++)?", re.ASCII)
THOUSANDS_OR_DECIMAL = re.compile(r"[1-9]\d{0,2},\d{3}")


def read_text(path: Path) -> str:
    """UTF-8 or UTF-16, without the byte order mark and with every line end as a line feed."""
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
    """Each line that is not blank, stripped, after its place ("file:line")."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line := line.lstrip("\ufeff").strip():  # files that were joined keep their byte order marks
            yield f"{path}:{number}", line


def parse_number(cell: str) -> float | None:
    """With a decimal point or a decimal comma. None for anything else, "nan" and "inf" included."""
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
