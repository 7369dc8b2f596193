"""NIST's CTM: a word a line, as file, channel, start, duration, word and an optional confidence."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.textfile import parse_number, parse_seconds, read_lines

COMMENTS = (";;", "#")
NO_CONFIDENCE = {"na", "<na>", "n/a", "nan", "none", "null", "-"}
HIGHEST_POSTERIOR = 1.01  # PocketSphinx's integer logarithms give posteriors a little over 1


@dataclass(frozen=True)
class CtmWord:
    file: str
    channel: str
    start: float
    duration: float
    word: str
    confidence: float | None = None


def read_ctm(path: Path) -> list[CtmWord]:
    """Sorted by file, channel and start. Columns after the confidence are ignored."""
    words = [_parse(line, source) for source, line in read_lines(path) if not line.startswith(COMMENTS)]
    return sorted(words, key=lambda word: (word.file, word.channel, word.start))


def write_ctm(words: Iterable[CtmWord], out: TextIO) -> None:
    for word in words:
        file = "_" + word.file if word.file.startswith(COMMENTS) else word.file
        line = f"{_token(file)} {_token(word.channel)} {word.start:.3f} {word.duration:.3f} {_token(word.word)}"
        out.write(f"{line}\n" if word.confidence is None else f"{line} {word.confidence:.6f}\n")


def _parse(line: str, source: str) -> CtmWord:
    fields = re.split(r"\s;;", line, maxsplit=1)[0].split()
    if len(fields) < 5:
        raise InputError(
            f"{source}: {len(fields)} fields. Write, between spaces: file channel start duration word [confidence]."
        )
    file, channel, start, duration, word, *rest = fields
    times = parse_seconds(start, "start", source), parse_seconds(duration, "duration", source)
    return CtmWord(file, channel, *times, word, _confidence(rest[0], source) if rest else None)


def _confidence(cell: str, source: str) -> float | None:
    if cell.lower() in NO_CONFIDENCE:
        return None
    value = parse_number(cell)
    if value is None or not 0 <= value <= HIGHEST_POSTERIOR:
        raise InputError(f"{source}: the confidence is {cell[:40]!r}. Give a probability from 0 to 1, or NA.")
    return min(value, 1.0)


def _token(text: str) -> str:
    return re.sub(r"\s|^(?=;;)", "_", text) or "_"
