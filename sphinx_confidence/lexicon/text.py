"""Words as a transcript spells them, as a dictionary lists them, and as scoring compares them."""

import re
import unicodedata
from collections.abc import Callable

VARIANT = re.compile(r"\(\d+\)$")
SHORT_FORMS = {"mister": "mr", "missus": "mrs", "doctor": "dr", "saint": "st", "okay": "ok"}


def base_word(word: str) -> str:
    """`to(3)` is the third pronunciation of `to`."""
    return VARIANT.sub("", word)


def split_words(text: str) -> list[str]:
    """Lower case, without punctuation. An apostrophe stays inside a word."""
    text = unicodedata.normalize("NFC", text).lower().replace("\u2019", "'")
    kept = "".join(char if char == "'" or unicodedata.category(char)[0] in "LMN" else " " for char in text)
    return [word for token in kept.split() if (word := token.strip("'"))]


def comparable(text: str) -> list[str]:
    """The words with one spelling for each short form, so that "Mr." equals "mister"."""
    return [SHORT_FORMS.get(word, word) for word in split_words(text)]


def dictionary_form(lookup: Callable[[str], str | None], word: str) -> str | None:
    """A lower-case word as the dictionary spells it; older dictionaries are in capitals."""
    return next(filter(lookup, (word, word.upper(), word.capitalize())), None)
