"""The text of a grammar or a list of phrases."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path

from sphinx_confidence.errors import InputError

MOST_BYTES = 32 << 20
INVISIBLE_SPACE = re.compile("[\u200b\u2060\ufeff]")  # Python does not count these as white space
COMMENT = re.compile(r"(?<!\S)#.*")
UNREADABLE = "\ufffd"


def read_source(path: Path) -> str:
    """UTF-8 or UTF-16, with every line end as a line feed.

    A comment may be in any encoding, so bytes that are not UTF-8 are only marked. See `check_readable`.
    """
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    if len(data) > MOST_BYTES:
        raise InputError(f"{path}: larger than the limit of {MOST_BYTES >> 20} MB. Check the path, or shorten it.")
    text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), errors="replace").read()
    if "\0" in text:
        raise InputError(f"{path}: not a text file. Check the path, or save the file as UTF-8 text.")
    return text


def listed_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Each line of a list after its place ("file:line"), without blank lines and `#` comments."""
    for number, line in enumerate(with_plain_spaces(read_source(path)).split("\n"), 1):
        if content := COMMENT.sub("", line).strip():
            check_readable(content, f"{path}:{number}")
            yield f"{path}:{number}", content


def with_plain_spaces(text: str) -> str:
    return INVISIBLE_SPACE.sub(" ", text)


def check_readable(text: str, place: str) -> None:
    if UNREADABLE in text:
        raise InputError(f"{place}: not UTF-8 text. Save the file as UTF-8.")
