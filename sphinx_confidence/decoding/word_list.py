"""The `words` option: words to add to a decoder, each with or without its phones."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from sphinx_confidence.errors import InputError
from sphinx_confidence.search.grammars.source import listed_lines, with_plain_spaces

MOST_WORDS = 10_000
MOST_PHONES = 200  # in one word
FIELD = re.compile(r'[^\s,;"]+')  # a spreadsheet puts a comma or a semicolon between the word and its phones

Words = str | os.PathLike[str] | Iterable[str] | Mapping[str, str | None]


@dataclass(frozen=True)
class ListedWord:
    """As the user wrote it."""

    word: str
    phones: tuple[str, ...]  # none if they are to be looked up or guessed
    place: str  # names it in messages


def as_path_or_lines(words: Words) -> str | list[str]:
    """A plain value that JSON can hold: the name of a file, or the lines that one would have."""
    if isinstance(words, str | os.PathLike):
        return os.fspath(words)
    if isinstance(words, Mapping):
        words = [f"{word} {_joined(phones)}" for word, phones in words.items()]
    lines = list(words) if isinstance(words, Iterable) else [words]
    if not all(isinstance(line, str) for line in lines):
        raise InputError('words takes a file, a list such as ["Mycroft"], or a dict from words to their phones.')
    return sorted(lines) if isinstance(words, set | frozenset) else lines


def read_words(words: str | list[str]) -> list[ListedWord]:
    if isinstance(words, str) and not os.path.exists(words):  # noqa: PTH110 (`Path.exists` raises for a long name)
        raise InputError(f"{words[:200]}: no such file of words. Check the path, or give the words as a list.")
    lines = listed_lines(Path(words)) if isinstance(words, str) else [("words", line) for line in words]
    listed = []
    for place, line in lines:
        if fields := FIELD.findall(with_plain_spaces(line)):
            listed.append(ListedWord(fields[0], tuple(fields[1:]), place))
        if len(fields) > 1 + MOST_PHONES:
            raise InputError(f"{place}: passes the limit of {MOST_PHONES} phones. Give one word at a time.")
        if len(listed) > MOST_WORDS:
            raise InputError(f"{place}: passes the limit of {MOST_WORDS:,} words. Put them in a dictionary instead.")
    return listed


def _joined(phones: str | Iterable[str] | None) -> str:
    return phones if isinstance(phones, str) else " ".join(phones or ())
