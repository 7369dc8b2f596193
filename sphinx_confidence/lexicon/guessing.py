"""Guess a word's phones from its letters, or its letters from its phones, with the shipped spelling model."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from string import ascii_lowercase

import pocketsphinx

from sphinx_confidence.lexicon.graphones import SpellingModel, read_spelling_model
from sphinx_confidence.lexicon.text import Pronunciation, without_accents
from sphinx_confidence.options import models_folder

LETTERS = "'" + ascii_lowercase
VOWELS = frozenset({"AA", "AE", "AH", "AO", "AW", "AY", "EH", "ER", "EY", "IH", "IY", "OW", "OY", "UH", "UW"})
PHONES = VOWELS | {*"BDFGKLMNPRSTVWYZ", "CH", "DH", "HH", "JH", "NG", "SH", "TH", "ZH"}
LONGEST_WORD = 50  # letters or phones
MOST_GUESSES = 3
LEAST_SHARE = 0.02  # of the first guess's probability; a guess below it would only let wrong speech pass


def guess(word: str) -> tuple[Pronunciation, ...]:
    """Up to three, likeliest first. There are none for a word with digits or in another script."""
    letters = "".join(char for char in without_accents(word.lower()) if char.isalnum() or char == "'")
    if not letters or len(letters) > LONGEST_WORD or not set(letters) <= set(LETTERS):
        return ()
    found = _shipped_model().pronunciations(letters)
    floor = LEAST_SHARE * max(found.values(), default=0)
    return tuple(phones for phones, probability in found.items() if probability >= floor)[:MOST_GUESSES]


def spellings(phones: Sequence[str]) -> list[str]:
    """Ways to write the phones, likeliest first. There are none for phones of another set."""
    if not phones or len(phones) > LONGEST_WORD or not set(phones) <= PHONES:
        return []
    return _shipped_model().spellings(tuple(phones))


def spell(phones: Sequence[str]) -> str:
    """The likeliest way to write the phones, or "" if there is none."""
    return next(iter(spellings(phones)), "")


def bundled_dictionary() -> Path:
    """PocketSphinx's US English dictionary, from which the spelling model learned."""
    return Path(pocketsphinx.get_model_path("en-us/cmudict-en-us.dict"))


@cache
def _shipped_model() -> SpellingModel:
    return read_spelling_model(models_folder() / "spelling.npz")
