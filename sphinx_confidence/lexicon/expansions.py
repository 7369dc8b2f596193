"""The phrases that each term of a text may be read as. No dictionary is needed for this."""

import re
from dataclasses import dataclass
from functools import reduce

from sphinx_confidence.lexicon import abbreviations, numbers
from sphinx_confidence.lexicon.numbers import in_turn, likeliest
from sphinx_confidence.lexicon.numerals import MINUS_NAMES, numeral_phrases
from sphinx_confidence.lexicon.terms import IsSaid, Term, is_likely, split_terms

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
MONTH_NAMES = {*numbers.MONTHS, *abbreviations.SHORT_MONTHS}


@dataclass(frozen=True)
class Expansion:
    """One word of the text, and the ways to read it aloud."""

    word: str  # in lower case, without the punctuation around it
    written: str
    phrases: tuple[str, ...]  # lower-case words with spaces between them; the likeliest phrase first
    term: Term  # the first, if the word is made of several, as "5kg" is


def expand(text: str, is_said: IsSaid = is_likely) -> list[Expansion]:
    """A plain word has itself as its one phrase."""
    terms = split_terms(text, is_said)
    capitals_tell = not text.isupper()
    words: list[list[Expansion]] = []
    for previous, term, following in zip([NO_TERM, *terms], terms, [*terms[1:], NO_TERM], strict=False):
        word = term.typed.lower() + "." * (term.kind == "initials")
        phrases = likeliest(_phrases(term, previous, following, capitals_tell))
        if not (words and len(words[-1]) < MOST_PARTS and _goes_on(previous, term)):
            words.append([])
        words[-1].append(Expansion(word, term.written, tuple(phrases), term))
    return [reduce(_joined, parts) for parts in words]


def _goes_on(previous: Term, term: Term) -> bool:
    """Tells whether the two are one word, as in "5kg", "C++" and "notes.txt"."""
    is_dotted = term.before == "." and term.kind == previous.kind == "word" and term.typed.islower()
    return is_dotted or not term.before


def _joined(first: Expansion, second: Expansion) -> Expansion:
    joint = second.term.before
    phrases = in_turn(first.phrases, ["", "dot"] if joint else [""], second.phrases)
    return Expansion(first.word + joint + second.word, first.written + second.written, tuple(phrases), first.term)


def _phrases(term: Term, previous: Term, following: Term, capitals_tell: bool) -> list[str]:
    if term.kind == "numeral":
        return _numeral(term, previous, following)
    word = term.typed.lower()
    if term.kind == "address":
        return _address(word)
    if word == "#" and (following.kind != "numeral" or (len(previous.typed) == 1 and not term.before)):
        return ["sharp"] if previous.typed and not term.before else ["hashtag", "hash"]
    meanings = _meanings(term, previous, following)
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
    if previous.typed.lower() in abbreviations.HEADINGS or (len(word) > 1 and set(word) <= set("ivx")):
        return [*_roman(term.typed), *meanings, word, *letters]
    return [*meanings, word, *letters, *(_roman(term.typed) if word != "i" else [])]


def _meanings(term: Term, previous: Term, following: Term) -> list[str]:
    """What an abbreviation or a symbol stands for in this place."""
    word = term.typed.lower()
    has_full_stop = term.after.startswith(".")
    tables = [abbreviations.ANYWHERE, abbreviations.SYMBOLS]
    if has_full_stop and term.typed[0].isupper():
        tables.append(abbreviations.WITH_FULL_STOP)
    if following.kind == "numeral":
        tables.append(abbreviations.BEFORE_NUMBER_WITH_FULL_STOP if has_full_stop else abbreviations.BEFORE_NUMBER)
    if previous.kind == "numeral" and term.before in ("", " ", "-"):
        tables.insert(0, abbreviations.AFTER_NUMBER)
    return [phrase for table in tables if word in table for phrase in table[word].split(", ")]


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
    """People leave out "https://", "www." and a last slash, but nothing else."""
    prefix = WEB_PREFIX.match(address)
    assert prefix
    web = ["w w w dot"] if prefix[2] else []
    scheme = [" ".join([*prefix[1], "colon slash slash", *web])] if prefix[1] else []
    parts = map(_address_part, ADDRESS_PART.findall(address[prefix.end() :].rstrip("/")))
    return in_turn([*web, "", *scheme], reduce(in_turn, parts, [""]))


def _address_part(part: str) -> list[str]:
    if part in abbreviations.IN_ADDRESS:
        return abbreviations.IN_ADDRESS[part].split(", ")
    is_spelt = len(part) <= LONGEST_SPELT_PART and part not in ("com", "net", "org")
    return _part(part) if is_spelt or part.isdigit() else [part]


def _part(part: str) -> list[str]:
    if part == "&":
        return ["and"]
    if part.isascii() and part.isdigit():
        return numbers.whole(part)
    return likeliest([part, " ".join(part)]) if part.isalpha() and len(part) <= LONGEST_ACRONYM else [part]


def _roman(typed: str) -> list[str]:
    """As in "chapter four" and "Henry the fourth". Empty if the word is no Roman numeral."""
    if not ROMAN.fullmatch(typed):
        return []
    values = [ROMAN_VALUES[letter] for letter in typed]
    number = sum(-value if value < later else value for value, later in zip(values, [*values[1:], 0], strict=True))
    return [*numbers.cardinal(number), f"the {numbers.ordinal(number)[0]}"]
