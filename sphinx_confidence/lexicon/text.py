"""Words as transcripts and dictionaries spell them, and the lexicon of a language's common words."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress

import numpy as np

from sphinx_confidence.arrays import Bools, Floats, Ints

Phrase = tuple[str, ...]  # words
Lookup = Callable[[str], str | None]  # PocketSphinx's `lookup_word`: a word's phones, with spaces between them

VARIANT = re.compile(r"\(\d+\)(?= |$)")  # a keyphrase has several words
SPOKEN_SIGN = re.compile(r"((?<!\S)(?:[-−+]\.?|\.)(?=\d)|(?<=\w)(?:\+\+?|#)(?![\w+]))")  # in "-5", ".5" and "c++"
SHORT_FORMS = {"mister": "mr", "missus": "mrs", "doctor": "dr", "saint": "st", "okay": "ok"}
# Latin letters that Unicode does not take apart into a plain letter and an accent.
PLAIN_LETTERS = str.maketrans(
    {"æ": "ae", "œ": "oe", "ß": "ss", "ø": "o", "ł": "l", "đ": "d", "ð": "th", "þ": "th", "ı": "i", "ħ": "h"}
)

# With one of these suffixes it is a name even if it has spaces.
KNOWN_SUFFIX = re.compile(r"\S\.(?:txt|text|lab|trn|md|srt|vtt|csv|tsv|jsonl?|textgrid|docx?|odt|rtf|pdf|epub)$", re.I)
ROOTED = re.compile(r"(?:~|\.{0,2}|[A-Za-z]:)[/\\]\w")
# One word with a folder, an underscore or any suffix. "24/7" and "a.m." have none.
ODD_WORD = re.compile(r"[^\W\d][/\\]|[/\\][^\W\d]|[^\W_]_[^\W_]|\w\.[A-Za-z][A-Za-z0-9]{1,4}$")

LONGEST_ENTRY_PHONES = 12  # in a `Lexicon`
MOST_PHONE_EDITS = 2  # phones changed, added or dropped
NO_PHONE = 255
SIMILAR_WORDS = 14000  # pronunciations
SHORT_WORD_PHONES = 3
FUNCTION_WORDS = 40  # pronunciations
NUMBERS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"),
    *("thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen", "twenty", "thirty", "forty"),
    *("fifty", "sixty", "seventy", "eighty", "ninety", "hundred"),
)
# Words that take each other's place in a command, and sound alike although they mean something else.
OPPOSITES = (
    *("on off", "up down off", "start stop", "increase decrease", "bedroom bathroom", "left light right", "go no"),
    *("forward backward", "open opened", "can can't", "do don't"),
)
CONTRASTS = (NUMBERS, *(tuple(group.split()) for group in OPPOSITES))
NEGATIONS = ("un", "dis", "de")


def base_word(word: str) -> str:
    """Returns the word without its variant's number: `to(3)` is the third pronunciation of `to`."""
    return VARIANT.sub("", word)


def without_accents(word: str) -> str:
    """Returns a lower-case word in the 26 letters of English. One that they cannot spell stays as it is."""
    if word.isascii():
        return word
    parts = unicodedata.normalize("NFKD", word).translate(PLAIN_LETTERS)
    plain = "".join(char for char in parts if not unicodedata.combining(char))
    return plain if plain.isascii() and plain.strip() else word


def split_words(text: str) -> list[str]:
    """Returns the words in lower case, without punctuation. An apostrophe stays inside a word."""
    text = unicodedata.normalize("NFC", text).lower().replace("\u2019", "'")
    kept = "".join(char if char == "'" or unicodedata.category(char)[0] in "LMN" else " " for char in text)
    return [word for token in kept.split() if (word := token.strip("'"))]


def comparable(text: str) -> list[str]:
    """Returns the words with one spelling for each short form, so "Mr." equals "mister". Spoken signs are kept."""
    words: list[str] = []
    for i, piece in enumerate(SPOKEN_SIGN.split(text)):
        words += [piece.replace("−", "-")] if i % 2 else split_words(piece)
    return [SHORT_FORMS.get(word, word) for word in words]


def dictionary_form(lookup: Lookup, word: str) -> str | None:
    """Returns a lower-case word as the dictionary spells it; older dictionaries are in capitals."""
    return next(filter(lookup, (word, word.upper(), word.capitalize())), None)


def looks_like_file_name(text: str) -> bool:
    """Tells by its form alone whether a text is a file's name. One that ends in a full stop never is."""
    text = text.strip()
    if "\n" in text or text.endswith((".", ">")):
        return False
    is_one_word = len(text.split()) == 1
    return bool(KNOWN_SUFFIX.search(text) or ROOTED.match(text) or (is_one_word and ODD_WORD.search(text)))


@dataclass(frozen=True, eq=False)
class Lexicon:
    """The common words of a language, with one entry for each pronunciation, the shortest first."""

    words: tuple[str, ...]
    phones: Ints  # [place, entry]: base phones as bytes, and then NO_PHONE
    sizes: Ints  # [entry]
    log_probs: Floats  # [entry]: of the word on its own

    def pronunciation(self, entry: int) -> tuple[int, ...]:
        return tuple(self.phones[: self.sizes[entry], entry].tolist())

    def only(self, kept: Bools) -> "Lexicon":
        words = tuple(compress(self.words, kept.tolist()))
        return Lexicon(words, self.phones.compress(kept, axis=1), self.sizes[kept], self.log_probs[kept])

    def with_entries(self, entries: list[tuple[float, str, list[int]]]) -> "Lexicon":
        """Returns the lexicon with these too. Each has its log probability, its word and its phones."""
        if not entries:
            return self
        log_probs, words, sounds = zip(*entries, strict=True)
        sizes = np.append(self.sizes, list(map(len, sounds)))
        width = max(len(self.phones), sizes.max())
        old = np.pad(self.phones, ((0, width - len(self.phones)), (0, 0)), constant_values=NO_PHONE)
        new = np.array([own + [NO_PHONE] * (width - len(own)) for own in sounds], dtype=np.uint8).T
        order, words = sizes.argsort(kind="stable"), self.words + words
        phones, ordered = np.hstack([old, new]).take(order, axis=1), tuple(words[i] for i in order.tolist())
        return Lexicon(ordered, phones, sizes[order], np.append(self.log_probs, log_probs)[order])


NO_LEXICON = Lexicon((), np.zeros((LONGEST_ENTRY_PHONES, 0), dtype=np.uint8), np.zeros(0, dtype=int), np.zeros(0))


@lru_cache(maxsize=4)
def commonest(lexicon: Lexicon) -> Lexicon:
    """Returns the entries that are worth trying in another word's place."""
    if len(lexicon.words) <= SIMILAR_WORDS:
        return lexicon
    return lexicon.only(lexicon.log_probs >= np.partition(lexicon.log_probs, -SIMILAR_WORDS)[-SIMILAR_WORDS])


@lru_cache(maxsize=4)
def function_words(lexicon: Lexicon) -> Lexicon:
    """Returns the commonest short words, which a text most easily leaves out."""
    log_probs = np.where(lexicon.sizes <= SHORT_WORD_PHONES, lexicon.log_probs, -np.inf)
    return lexicon.only(log_probs > np.sort(log_probs)[-FUNCTION_WORDS - 1 :][0])


@lru_cache(maxsize=4096)
def contrasts(lexicon: Lexicon, word: str) -> tuple[tuple[int, ...], ...]:
    """Returns the pronunciations of the other numbers, for a number, and of the word's opposites."""
    stems = {word.removeprefix(prefix) for prefix in NEGATIONS}
    others = stems | {prefix + stem for prefix in NEGATIONS for stem in stems}
    others.update(*(group for group in CONTRASTS if word in group))
    entries = _entries_by_word(lexicon)
    return tuple(lexicon.pronunciation(entry) for other in sorted(others - {word}) for entry in entries.get(other, ()))


@lru_cache(maxsize=4)
def _entries_by_word(lexicon: Lexicon) -> dict[str, list[int]]:
    entries = defaultdict(list)
    for entry, word in enumerate(lexicon.words):
        entries[word].append(entry)
    return entries


@lru_cache(maxsize=4096)
def similar_sounding(lexicon: Lexicon, phones: tuple[int, ...]) -> tuple[Ints, Ints]:
    """Returns the entries that are one or two edits away from the phones, and their distances."""
    first, last = lexicon.sizes.searchsorted([len(phones) - MOST_PHONE_EDITS, len(phones) + MOST_PHONE_EDITS + 1])
    others = lexicon.phones[: len(phones) + MOST_PHONE_EDITS, first:last]
    distances = np.arange(len(others) + 1, dtype=np.int8)[:, None].repeat(last - first, axis=1)
    for phone in phones if first < last else ():
        changed = distances[:-1] + (others != phone)
        distances += 1
        np.minimum(distances[1:], changed, out=distances[1:])
        for before, row in zip(distances, distances[1:], strict=False):
            np.minimum(row, before + 1, out=row)
    whole = distances[lexicon.sizes[first:last], np.arange(last - first)]
    near = np.flatnonzero((whole > 0) & (whole <= MOST_PHONE_EDITS))
    return (first + near).astype(np.int32), whole[near]
