"""What the manifest formats have in common: audio paths, parts of files, marked-up text."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.textfile import parse_seconds
from sphinx_confidence.lexicon.text import base_word

NOT_IN_A_PATH = re.compile("[\x00-\x1f\ud800-\udfff]")
CHANNEL = re.compile("[0-9]{1,3}")
NOT_A_WORD = re.compile(r"<.*>|\[.*\]|\+\+.*\+\+|!SIL")


def audio_path(name: str, folders: Iterable[Path], source: str, suffixes: Iterable[str] = ("",)) -> Path:
    """The first place where the file is, or else the first place where it might have been."""
    if not name or NOT_IN_A_PATH.search(name):
        raise InputError(f"{source}: the audio path is {name[:80]!r}. Give the path of a file.")
    name = name.replace("\\", "/")  # written on Windows
    name = os.path.expanduser(name)  # noqa: PTH111 (Path.expanduser raises on a file called ~take2.wav)
    places = [folder / (name + suffix) for folder in folders for suffix in suffixes]
    if len(places) == 1:
        return places[0]
    return next(filter(os.path.isfile, places), places[0])  # unlike Path.is_file, never raises on a long name


def parse_part(offset: str, duration: str, end: str, source: str) -> tuple[float, float | None]:
    """Offset and duration, from cells that may be empty. A duration alone only notes the file's rounded length."""
    if not offset and not end:
        return 0.0, None
    start = parse_seconds(offset or "0", "offset", source)
    if end:
        length = round(parse_seconds(end, "end", source) - start, 6)
    elif duration:
        length = parse_seconds(duration, "duration", source)
    else:
        return start, None
    if length <= 0:
        raise InputError(f"{source}: the part from {start:g} s to {start + length:g} s is empty. Correct its times.")
    return start, length


def spoken_words(text: str) -> str:
    """Without the marks of a training transcript: `<s>`, `[noise]`, `++UM++`, and the number in `to(3)`."""
    return " ".join(base_word(token) for token in text.split() if not NOT_A_WORD.fullmatch(token))


def split_id(line: str) -> tuple[str, str]:
    key, *rest = line.split(maxsplit=1)
    return key, "".join(rest)
