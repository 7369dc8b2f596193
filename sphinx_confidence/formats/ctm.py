"""NIST's CTM: a word a line, as file, channel, start, duration, word and an optional confidence."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TextIO

from sphinx_confidence.formats.files import parse_number, parse_seconds, read_lines
from sphinx_confidence.records import InputError

COMMENTS = (";;", "#")
NO_CONFIDENCE = {"na", "<na>", "n/a", "nan", "none", "null", "-"}
HIGHEST_POSTERIOR = 1.01  # PocketSphinx's integer logarithms give posteriors a little over 1
ALT_BEGIN, ALT, ALT_END = "<ALT_BEGIN>", "<ALT>", "<ALT_END>"
NO_WORD = ["*", "*", "@"]  # the start, duration and word of an empty alternative

CtmRow = tuple[str, list[str]]  # a line's place and its fields


@dataclass(frozen=True)
class CtmWord:
    """One line of a CTM file. Times are in seconds."""

    file: str
    channel: str
    start: float
    duration: float
    word: str
    confidence: float | None = None


def read_ctm(path: Path) -> list[CtmWord]:
    """Returns the words by file, channel and start. Of a block of alternatives, the most confident is kept."""
    words = []
    rows = _rows(path)
    for source, fields in rows:
        if _marker(fields) == ALT_BEGIN:
            words += max(_alternatives(rows, source), key=_mean_confidence)
        else:
            words.append(_parse(fields, source))
    return sorted(words, key=lambda word: (word.file, word.channel, word.start))


def write_ctm(words: Iterable[CtmWord], out: TextIO) -> None:
    for word in words:
        line = (
            f"{file_field(word.file)} {_token(word.channel)} {word.start:.3f} {word.duration:.3f} {_token(word.word)}"
        )
        out.write(f"{line}\n" if word.confidence is None else f"{line} {word.confidence:.6f}\n")


def file_field(name: str) -> str:
    """Returns the name as one field, which no reader takes for a comment."""
    return _token("_" + name if name.startswith(COMMENTS) else name)


def _rows(path: Path) -> Iterator[CtmRow]:
    for source, line in read_lines(path):
        if line.startswith(COMMENTS):
            continue
        fields = re.split(r"\s;;", line, maxsplit=1)[0].split()
        if len(fields) < 5:
            raise InputError(
                f"{source}: {len(fields)} fields. Write, between spaces: file channel start duration word [confidence]."
            )
        yield source, fields


def _marker(fields: list[str]) -> str | None:
    word = fields[4].upper()
    return word if word in (ALT_BEGIN, ALT, ALT_END) else None


def _alternatives(rows: Iterator[CtmRow], opening: str) -> list[list[CtmWord]]:
    """Returns the words of each alternative, taking rows up to the end of the block that has just begun."""
    alternatives: list[list[CtmWord]] = [[]]
    for source, fields in rows:
        marker = _marker(fields)
        if marker == ALT_END:
            return alternatives
        if marker == ALT_BEGIN:
            break
        if marker == ALT:
            alternatives.append([])
        elif fields[2:5] != NO_WORD:
            alternatives[-1].append(_parse(fields, source))
    raise InputError(f"{opening}: this {ALT_BEGIN} is not closed. End the block with {ALT_END}, before any other.")


def _mean_confidence(words: list[CtmWord]) -> float:
    return fmean(word.confidence or 0.0 for word in words) if words else 0.0


def _parse(fields: list[str], source: str) -> CtmWord:
    """Returns the line's word. Columns after the confidence are ignored."""
    if marker := _marker(fields):
        raise InputError(f"{source}: {marker} without an {ALT_BEGIN}. Keep the lines of a block together, unsorted.")
    file, channel, start, duration, word, *rest = fields
    return CtmWord(
        file,
        channel,
        parse_seconds(start, "start", source),
        parse_seconds(duration, "duration", source),
        word,
        _confidence(rest[0], source) if rest else None,
    )


def _confidence(cell: str, source: str) -> float | None:
    if cell.lower() in NO_CONFIDENCE:
        return None
    value = parse_number(cell)
    if value is None or not 0 <= value <= HIGHEST_POSTERIOR:
        raise InputError(f"{source}: the confidence is {cell[:40]!r}. Give a probability from 0 to 1, or NA.")
    return min(value, 1.0)


def _token(text: str) -> str:
    return re.sub(r"\s|^(?=;;)", "_", text) or "_"
