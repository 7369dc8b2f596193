"""Words as transcripts and dictionaries spell them, and the lexicon of a language's common words."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress

import numpy as np

from sphinx_confidence.arrays import Bools, Floats, Ints

# Words as a transcript spells them, as a dictionary lists them, and as scoring compares them.


Phrase = tuple[str, ...]  # words
Lookup = Callable[[str], str | None]  # PocketSphinx's `lookup_word`: a word's phones, with spaces between them

VARIANT = re.compile(r"\(\d+\)(?= |$)")  # a keyphrase has several words
SPOKEN_SIGN = re.compile(r"((?<!\S)(?:[-−+]\.?|\.)(?=\d)|(?<=\w)(?:\+\+?|#)(?![\w+]))")  # in "-5", ".5" and "c++"
SHORT_FORMS = {"mister": "mr", "missus": "mrs", "doctor": "dr", "saint": "st", "okay": "ok"}
# Latin letters that Unicode does not take apart into a plain letter and an accent.
PLAIN_LETTERS = str.maketrans(
    {"æ": "ae", "œ": "oe", "ß": "ss", "ø": "o", "ł": "l", "đ": "d", "ð": "th", "þ": "th", "ı": "i", "ħ": "h"}
)


def base_word(word: str) -> str:
    """`to(3)` is the third pronunciation of `to`."""
    return VARIANT.sub("", word)


def without_accents(word: str) -> str:
    """A lower-case word in the 26 letters of English. One that they cannot spell stays as it is."""
    if word.isascii():
        return word
    parts = unicodedata.normalize("NFKD", word).translate(PLAIN_LETTERS)
    plain = "".join(char for char in parts if not unicodedata.combining(char))
    return plain if plain.isascii() and plain.strip() else word


def split_words(text: str) -> list[str]:
    """Lower case, without punctuation. An apostrophe stays inside a word."""
    text = unicodedata.normalize("NFC", text).lower().replace("\u2019", "'")
    kept = "".join(char if char == "'" or unicodedata.category(char)[0] in "LMN" else " " for char in text)
    return [word for token in kept.split() if (word := token.strip("'"))]


def comparable(text: str) -> list[str]:
    """The words with one spelling for each short form, so that "Mr." equals "mister". Spoken signs are kept."""
    words: list[str] = []
    for i, piece in enumerate(SPOKEN_SIGN.split(text)):
        words += [piece.replace("−", "-")] if i % 2 else split_words(piece)
    return [SHORT_FORMS.get(word, word) for word in words]


def dictionary_form(lookup: Lookup, word: str) -> str | None:
    """A lower-case word as the dictionary spells it; older dictionaries are in capitals."""
    return next(filter(lookup, (word, word.upper(), word.capitalize())), None)


# Tell a file's name from words, where a user may give either.


# With one of these suffixes it is a name even if it has spaces.
KNOWN_SUFFIX = re.compile(r"\S\.(?:txt|text|lab|trn|md|srt|vtt|csv|tsv|jsonl?|textgrid|docx?|odt|rtf|pdf|epub)$", re.I)
ROOTED = re.compile(r"(?:~|\.{0,2}|[A-Za-z]:)[/\\]\w")
# One word with a folder, an underscore or any suffix. "24/7" and "a.m." have none.
ODD_WORD = re.compile(r"[^\W\d][/\\]|[/\\][^\W\d]|[^\W_]_[^\W_]|\w\.[A-Za-z][A-Za-z0-9]{1,4}$")


def looks_like_file_name(text: str) -> bool:
    """By its form alone. A text that ends in a full stop never does."""
    text = text.strip()
    if "\n" in text or text.endswith((".", ">")):
        return False
    is_one_word = len(text.split()) == 1
    return bool(KNOWN_SUFFIX.search(text) or ROOTED.match(text) or (is_one_word and ODD_WORD.search(text)))


# The common words of a language, and those among them that sound like a given one.


LONGEST = 12  # phones
FARTHEST = 2  # phones changed, added or dropped
NO_PHONE = 255
SIMILAR_WORDS = 14000  # pronunciations
SHORT_WORD = 3  # phones
FUNCTION_WORDS = 40  # pronunciations


@dataclass(frozen=True, eq=False)
class Lexicon:
    """One entry for each pronunciation, the shortest first."""

    words: tuple[str, ...]
    phones: Ints  # [place, entry]: base phones as bytes, and then NO_PHONE
    sizes: Ints  # [entry]
    log_probs: Floats  # [entry]: of the word on its own

    def pronunciation(self, entry: int) -> tuple[int, ...]:
        return tuple(self.phones[: self.sizes[entry], entry].tolist())

    def only(self, kept: Bools) -> "Lexicon":
        words = tuple(compress(self.words, kept.tolist()))
        return Lexicon(words, self.phones.compress(kept, axis=1), self.sizes[kept], self.log_probs[kept])


@lru_cache(maxsize=4)
def commonest(common: Lexicon) -> Lexicon:
    """Those worth trying in another word's place."""
    if len(common.words) <= SIMILAR_WORDS:
        return common
    return common.only(common.log_probs >= np.partition(common.log_probs, -SIMILAR_WORDS)[-SIMILAR_WORDS])


@lru_cache(maxsize=4)
def function_words(common: Lexicon) -> Lexicon:
    """The commonest short words, which a text most easily leaves out."""
    log_probs = np.where(common.sizes <= SHORT_WORD, common.log_probs, -np.inf)
    return common.only(log_probs > np.sort(log_probs)[-FUNCTION_WORDS - 1 :][0])


@lru_cache(maxsize=4096)
def similar_sounding(common: Lexicon, phones: tuple[int, ...]) -> tuple[Ints, Ints]:
    """The entries that are one or two edits away, and their distances."""
    first, last = common.sizes.searchsorted([len(phones) - FARTHEST, len(phones) + FARTHEST + 1])
    others = common.phones[: len(phones) + FARTHEST, first:last]
    distances = np.arange(len(others) + 1, dtype=np.int8)[:, None].repeat(last - first, axis=1)
    for phone in phones if first < last else ():
        changed = distances[:-1] + (others != phone)
        distances += 1
        np.minimum(distances[1:], changed, out=distances[1:])
        for before, row in zip(distances, distances[1:], strict=False):
            np.minimum(row, before + 1, out=row)
    whole = distances[common.sizes[first:last], np.arange(last - first)]
    near = np.flatnonzero((whole > 0) & (whole <= FARTHEST))
    return (first + near).astype(np.int32), whole[near]
