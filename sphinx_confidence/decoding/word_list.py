"""The `words` option: words to add to a decoder, each with or without its phones."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from sphinx_confidence.errors import InputError
from sphinx_confidence.lexicon.guessing import VOWELS
from sphinx_confidence.lexicon.text import base_word
from sphinx_confidence.search.grammars.source import listed_lines, with_plain_spaces

MOST_WORDS = 10_000
MOST_PHONES = 200  # in one word
FIELD = re.compile(r'[^\s,;"]+')
COLUMN_END = re.compile(r"[\t,;]")  # a spreadsheet puts one between the word and its phones
LONE_MARK = re.compile(r"[-–—/.:!?]+")
LETTERS_PER_PHONE = 3  # at most, as in "though"
LONGEST_PHONE = 3  # characters, as in "AH0"

Words = str | os.PathLike[str] | Iterable[str] | Mapping[str, str | None]


@dataclass(frozen=True)
class ListedWord:
    """As the user wrote it."""

    word: str
    phones: tuple[str, ...]  # none if they are to be looked up or guessed
    place: str  # names it in messages
    is_in_columns: bool = False  # if not, the phones may be the other words of a phrase


def as_path_or_lines(words: Words) -> str | list[str]:
    """A plain value that JSON can hold: the name of a file, or the lines that one would have."""
    if isinstance(words, str | os.PathLike):
        return os.fspath(words)
    if isinstance(words, Mapping):
        words = [f"{word}\t{_joined(phones)}" for word, phones in words.items()]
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
            columns = [found for cell in COLUMN_END.split(with_plain_spaces(line)) if (found := FIELD.findall(cell))]
            if len(columns) > 1 and len(columns[0]) > 1:
                phrase = " ".join(columns[0])[:60]
                raise InputError(f"{place}: {phrase!r} is a phrase. Give phones for one word at a time.")
            listed.append(ListedWord(fields[0], tuple(fields[1:]), place, is_in_columns=len(columns) > 1))
        if len(fields) > 1 + MOST_PHONES:
            raise InputError(f"{place}: passes the limit of {MOST_PHONES} phones. Give one word at a time.")
        if len(listed) > MOST_WORDS:
            raise InputError(f"{place}: passes the limit of {MOST_WORDS:,} words. Put them in a dictionary instead.")
    return listed


def single_words(line: ListedWord, phones: Collection[str], note: Callable[[str], None]) -> list[ListedWord]:
    """Returns the line if it is a word with its phones, and its words if it is a phrase. `phones` are the model's."""
    rest = line.phones
    known = [field for field in rest if model_phone(field, phones)]
    if line.is_in_columns or not rest:
        return [line]
    if len(known) < len(rest):
        is_mistyped = 2 * len(known) > len(rest) and max(map(len, rest)) <= LONGEST_PHONE
        if is_mistyped:
            return [line]
    else:
        are_too_few = len(base_word(line.word)) > LETTERS_PER_PHONE * len(rest)
        are_initials = max(map(len, rest)) == 1 and VOWELS.issubset(phones)  # where no vowel is one letter
        if not (are_too_few or are_initials):
            return [line]
        note(
            f"Note: {line.place}: took {' '.join([line.word, *rest])[:80]!r} for a phrase. "
            f"If it is {line.word[:60]!r} with its phones, put a tab or a comma before them."
        )
    return [ListedWord(word, (), line.place) for word in (line.word, *rest) if not LONE_MARK.fullmatch(word)]


def model_phone(written: str, phones: Collection[str]) -> str | None:
    """Returns it in the model's own case, and without a stress digit that the model lacks."""
    forms = (written, written.upper(), written.upper().rstrip("012"))
    return next((form for form in forms if form in phones), None)


def _joined(phones: str | Iterable[str] | None) -> str:
    return phones if isinstance(phones, str) else " ".join(phones or ())
