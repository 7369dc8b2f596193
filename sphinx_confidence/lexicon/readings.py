"""A text, as people type it, to the readings that an alignment searches."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache

from sphinx_confidence.lexicon.asides import Aside
from sphinx_confidence.lexicon.expansions import Expansion, expand
from sphinx_confidence.lexicon.guessing import PHONES
from sphinx_confidence.lexicon.numbers import MOST_READINGS
from sphinx_confidence.lexicon.pronouncing import guessed, listed
from sphinx_confidence.lexicon.terms import IsSaid, Term, is_likely
from sphinx_confidence.lexicon.text import Lookup, Pronunciation
from sphinx_confidence.records import Opening

BLANK_LINE = re.compile(r"\n *+\n")
COMMON_WORDS = ("the", "a", "one", "two", "yes", "no", "go")  # they show a dictionary's phones if the text cannot


@dataclass(frozen=True)
class SpokenWord:
    """One word of a reading."""

    spelling: str
    pronunciations: tuple[Pronunciation, ...]  # likeliest first


Reading = tuple[SpokenWord, ...]


@dataclass(frozen=True)
class TextItem:
    """One word of an alignment's result, such as "house" or "1984"."""

    word: str  # in lower case, without the punctuation around it
    written: str  # as the text has it; "brand-new" is written "brand-" and "new"
    unknown: bool  # the dictionary lacks it, so its phones are guessed or it has no readings
    readings: tuple[Reading, ...]  # likeliest first; none if its phones cannot be guessed
    aside: Aside | None = None  # that it lies in
    opens: Opening | None = None


def read_text_items(
    text: str, lookup: Lookup, phones: Collection[str] = PHONES, is_said: IsSaid = is_likely
) -> list[TextItem]:
    """`phones` are the acoustic model's. No guess has any other."""
    expansions = expand(text, is_said)
    reader = _Reader(lookup, phones, (expansion.word for expansion in expansions))
    return [reader.item(expansion) for expansion in expansions]


class _Reader:
    """Looks up, or guesses, each word of one text once."""

    def __init__(self, lookup: Lookup, phones: Collection[str], words: Iterable[str]) -> None:
        self._listed = cache(lambda word: listed(word, lookup))
        self._guessed = cache(lambda typed: guessed(typed, lookup))
        used = {phone for word in {*words, *COMMON_WORDS} for known in self._listed(word) for phone in known}
        self._guessable = PHONES.intersection(phones) if used <= PHONES else frozenset()

    def item(self, expansion: Expansion) -> TextItem:
        own = self._own_pronunciations(expansion)
        readings: list[Reading] = [(SpokenWord(expansion.word, own),)] if own else []
        phrases = [phrase for phrase in expansion.phrases if not own or phrase != expansion.word]
        if not own or expansion.term.variant is None:
            readings += [self._reading(phrase, expansion) for phrase in phrases]
        unknown = not own and not all(map(self._listed, expansion.phrases[0].split()))
        distinct = _distinct(readings)[:MOST_READINGS]
        term = expansion.term
        return TextItem(expansion.word, expansion.written, unknown, distinct, term.aside, _opening(term))

    def _own_pronunciations(self, expansion: Expansion) -> tuple[Pronunciation, ...]:
        """Those that the dictionary lists for the word as it stands, or with its apostrophe, as in "'em"."""
        term = expansion.term
        found = self._listed(expansion.word)
        if term.variant is not None and term.variant <= len(found):
            return (found[term.variant - 1],)
        if term.before.endswith("'"):
            found += self._listed(f"'{expansion.word}")
        if term.after.startswith("'"):
            found += self._listed(f"{expansion.word}'")
        return tuple(dict.fromkeys(found))

    def _reading(self, phrase: str, expansion: Expansion) -> Reading:
        in_capitals = phrase == expansion.word and expansion.term.typed.isupper()
        return tuple(SpokenWord(word, self._pronunciations(word, in_capitals)) for word in phrase.split())

    def _pronunciations(self, word: str, in_capitals: bool) -> tuple[Pronunciation, ...]:
        if self._listed(word) or not self._guessable:
            return self._listed(word)
        guesses = self._guessed(word.upper() if in_capitals else word)
        return tuple(phones for phones in guesses if self._guessable.issuperset(phones))


def _opening(term: Term) -> Opening | None:
    """Lines of verse start with a capital. Other line ends only wrap the text."""
    if BLANK_LINE.search(term.before):
        return "paragraph"
    return "line" if "\n" in term.before and term.typed[0].isupper() else None


def _distinct(readings: Iterable[Reading]) -> tuple[Reading, ...]:
    """Those that can be pronounced, and one only of any that sound the same, such as "mr" and "mister"."""
    by_sound: dict[tuple[tuple[Pronunciation, ...], ...], Reading] = {}
    for reading in readings:
        sound = tuple(word.pronunciations for word in reading)
        if sound and all(sound):
            by_sound.setdefault(sound, reading)
    return tuple(by_sound.values())
