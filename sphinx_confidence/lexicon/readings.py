"""A text, as people type it, to the readings that an alignment searches, with abbreviations and numbers spelt out."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache, reduce

from sphinx_confidence.lexicon import numbers
from sphinx_confidence.lexicon.abbreviations import IN_ADDRESS, SHORT_MONTHS, meanings_of
from sphinx_confidence.lexicon.g2p import PHONES, guessed, listed
from sphinx_confidence.lexicon.numbers import MINUS_NAMES, MONTHS, MOST_READINGS, in_turn, likeliest, numeral_phrases
from sphinx_confidence.lexicon.terms import Aside, IsSaid, Term, is_likely, split_terms
from sphinx_confidence.lexicon.text import Lookup
from sphinx_confidence.records import Opening
from sphinx_confidence.snapshot import Pronunciation

# A Roman numeral after one of these is a number, even if it is the single letter "I".
HEADINGS = frozenset({"act", "article", "book", "canto", "chapter", "part", "scene", "section", "volume", "war"})

NO_TERM = Term("", "", "", None, "", "")  # the neighbour at either end of the text
LONGEST_ACRONYM = 5
MOST_PARTS = 8  # runs of letters and of digits in a word such as "R2D2"
PART = re.compile(r"[0-9]+|&|[^0-9&]+")
LONGEST_SPELT_PART = 3  # letters, in an address
ADDRESS_PART = re.compile(r"[0-9]+|[^\W0-9_]+|.")
WEB_PREFIX = re.compile(r"(?:(https?)://)?(www\.)?")
DAY = re.compile(r"([1-9]|[12][0-9]|3[01])(?:st|nd|rd|th)?")
ROMAN = re.compile(r"C{0,3}(?:XC|XL|L?X{0,3})(?:IX|IV|V?I{0,3})")
ROMAN_VALUES = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100}
MONTH_NAMES = {*MONTHS, *SHORT_MONTHS}

BLANK_LINE = re.compile(r"\n *+\n")
PROBE_WORDS = ("the", "a", "one", "two", "yes", "no", "go")  # they show a dictionary's phones if the text cannot


@dataclass(frozen=True)
class TermExpansion:
    """One word of the text, and the ways to read it aloud."""

    word: str  # in lower case, without the punctuation around it
    written: str
    phrases: tuple[str, ...]  # lower-case words with spaces between them; the likeliest phrase first
    term: Term  # the first, if the word is made of several, as "5kg" is


def expand(text: str, is_said: IsSaid = is_likely) -> list[TermExpansion]:
    """Returns the phrases that each word of a text may be read as. A plain word has only itself."""
    terms = split_terms(text, is_said)
    capitals_tell = not text.isupper()
    words: list[list[TermExpansion]] = []
    for previous, term, following in zip([NO_TERM, *terms], terms, [*terms[1:], NO_TERM], strict=False):
        word = term.typed.lower() + "." * (term.kind == "initials")
        phrases = likeliest(_phrases(term, previous, following, capitals_tell))
        if not (words and len(words[-1]) < MOST_PARTS and _goes_on(previous, term)):
            words.append([])
        words[-1].append(TermExpansion(word, term.written, tuple(phrases), term))
    return [reduce(_joined, parts) for parts in words]


def _goes_on(previous: Term, term: Term) -> bool:
    """Tells whether the two are one word, as in "5kg", "C++" and "notes.txt"."""
    is_dotted = term.before == "." and term.kind == previous.kind == "word" and term.typed.islower()
    return is_dotted or not term.before


def _joined(first: TermExpansion, second: TermExpansion) -> TermExpansion:
    joint = second.term.before
    phrases = in_turn(first.phrases, ["", "dot"] if joint else [""], second.phrases)
    return TermExpansion(first.word + joint + second.word, first.written + second.written, tuple(phrases), first.term)


def _phrases(term: Term, previous: Term, following: Term, capitals_tell: bool) -> list[str]:
    if term.kind == "numeral":
        return _numeral(term, previous, following)
    word = term.typed.lower()
    if term.kind == "address":
        return _address(word)
    if word == "#" and (following.kind != "numeral" or (len(previous.typed) == 1 and not term.before)):
        return ["sharp"] if previous.typed and not term.before else ["hashtag", "hash"]
    meanings = meanings_of(term, previous, following)
    if term.kind == "symbol":
        return meanings
    if term.kind == "initials":
        return [*meanings, word.replace(".", " ")]
    if not word.isalpha() and 1 < len(parts := PART.findall(word)) <= MOST_PARTS:
        return in_turn(*map(_part, parts))
    if not term.typed.isupper():
        return [*meanings, word]
    is_acronym = capitals_tell and word.isalpha() and len(word) <= LONGEST_ACRONYM
    letters = [" ".join(word)] if is_acronym else []
    if previous.typed.lower() in HEADINGS or (len(word) > 1 and set(word) <= set("ivx")):
        return [*_roman(term.typed), *meanings, word, *letters]
    return [*meanings, word, *letters, *(_roman(term.typed) if word != "i" else [])]


def _numeral(term: Term, previous: Term, following: Term) -> list[str]:
    phrases = numeral_phrases(term.typed.removeprefix("-"))
    if term.typed.startswith("-"):
        return in_turn(MINUS_NAMES, phrases)
    if day := DAY.fullmatch(term.typed):
        nth = numbers.ordinal(int(day[1]))[0]
        if previous.typed.lower() in MONTH_NAMES:
            phrases = [nth, f"the {nth}", *phrases]
        elif following.typed.lower() in MONTH_NAMES:
            phrases = [f"{nth} of", f"the {nth} of", nth, *phrases]
    if previous.kind == "numeral" and term.before.strip(" ") == "-":
        return in_turn(["to", "", "minus"], phrases)
    return phrases


def _address(address: str) -> list[str]:
    """Returns the readings of an address. People leave out "https://", "www." and a last slash, but nothing else."""
    prefix = WEB_PREFIX.match(address)
    assert prefix
    web = ["w w w dot"] if prefix[2] else []
    scheme = [" ".join([*prefix[1], "colon slash slash", *web])] if prefix[1] else []
    parts = map(_address_part, ADDRESS_PART.findall(address[prefix.end() :].rstrip("/")))
    return in_turn([*web, "", *scheme], reduce(in_turn, parts, [""]))


def _address_part(part: str) -> list[str]:
    if part in IN_ADDRESS:
        return IN_ADDRESS[part].split(", ")
    is_spelt = len(part) <= LONGEST_SPELT_PART and part not in ("com", "net", "org")
    return _part(part) if is_spelt or part.isdigit() else [part]


def _part(part: str) -> list[str]:
    if part == "&":
        return ["and"]
    if part.isascii() and part.isdigit():
        return numbers.whole(part)
    return likeliest([part, " ".join(part)]) if part.isalpha() and len(part) <= LONGEST_ACRONYM else [part]


def _roman(typed: str) -> list[str]:
    """Returns the readings of a Roman numeral, as in "chapter four" and "Henry the fourth". Other words have none."""
    if not ROMAN.fullmatch(typed):
        return []
    values = [ROMAN_VALUES[letter] for letter in typed]
    number = sum(-value if value < later else value for value, later in zip(values, [*values[1:], 0], strict=True))
    return [*numbers.cardinal(number), f"the {numbers.ordinal(number)[0]}"]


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
    """Returns a text's words with their readings. `phones` are the acoustic model's, and no guess has any other."""
    expansions = expand(text, is_said)
    pronouncer = _Pronouncer(lookup, phones, (expansion.word for expansion in expansions))
    return [pronouncer.item(expansion) for expansion in expansions]


class _Pronouncer:
    """Looks up, or guesses, each word of one text once."""

    def __init__(self, lookup: Lookup, phones: Collection[str], words: Iterable[str]) -> None:
        self._listed = cache(lambda word: listed(word, lookup))
        self._guessed = cache(lambda typed: guessed(typed, lookup))
        used = {phone for word in {*words, *PROBE_WORDS} for known in self._listed(word) for phone in known}
        self._guessable = PHONES.intersection(phones) if used <= PHONES else frozenset()

    def item(self, expansion: TermExpansion) -> TextItem:
        own = self._own_pronunciations(expansion)
        readings: list[Reading] = [(SpokenWord(expansion.word, own),)] if own else []
        phrases = [phrase for phrase in expansion.phrases if not own or phrase != expansion.word]
        if not own or expansion.term.variant is None:
            readings += [self._reading(phrase, expansion) for phrase in phrases]
        unknown = not own and not all(map(self._listed, expansion.phrases[0].split()))
        distinct = _distinct(readings)[:MOST_READINGS]
        term = expansion.term
        return TextItem(expansion.word, expansion.written, unknown, distinct, term.aside, _opening(term))

    def _own_pronunciations(self, expansion: TermExpansion) -> tuple[Pronunciation, ...]:
        """Returns what the dictionary lists for the word as it stands, or with its apostrophe, as in "'em"."""
        term = expansion.term
        found = self._listed(expansion.word)
        if term.variant is not None and term.variant <= len(found):
            return (found[term.variant - 1],)
        if term.before.endswith("'"):
            found += self._listed(f"'{expansion.word}")
        if term.after.startswith("'"):
            found += self._listed(f"{expansion.word}'")
        return tuple(dict.fromkeys(found))

    def _reading(self, phrase: str, expansion: TermExpansion) -> Reading:
        in_capitals = phrase == expansion.word and expansion.term.typed.isupper()
        return tuple(SpokenWord(word, self._pronunciations(word, in_capitals)) for word in phrase.split())

    def _pronunciations(self, word: str, in_capitals: bool) -> tuple[Pronunciation, ...]:
        if self._listed(word) or not self._guessable:
            return self._listed(word)
        guesses = self._guessed(word.upper() if in_capitals else word)
        return tuple(phones for phones in guesses if self._guessable.issuperset(phones))


def _opening(term: Term) -> Opening | None:
    """Returns what the term opens. Lines of verse start with a capital; other line ends only wrap the text."""
    if BLANK_LINE.search(term.before):
        return "paragraph"
    return "line" if "\n" in term.before and term.typed[0].isupper() else None


def _distinct(readings: Iterable[Reading]) -> tuple[Reading, ...]:
    """Returns the readings that can be pronounced, with one of any that sound the same, such as "mr" and "mister"."""
    by_sound: dict[tuple[tuple[Pronunciation, ...], ...], Reading] = {}
    for reading in readings:
        sound = tuple(word.pronunciations for word in reading)
        if sound and all(sound):
            by_sound.setdefault(sound, reading)
    return tuple(by_sound.values())
