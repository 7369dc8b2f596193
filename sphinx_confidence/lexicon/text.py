"""Words as a transcript spells them, as a dictionary lists them, and as scoring compares them."""

import re
import unicodedata
from collections.abc import Callable

Pronunciation = tuple[str, ...]  # phones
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
