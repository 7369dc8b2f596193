"""The text that the speaker set out to read."""

import math
import re
from dataclasses import dataclass
from functools import cache

import pocketsphinx

from sphinx_confidence.disfluency.frames import Listener
from sphinx_confidence.errors import InputError
from sphinx_confidence.lexicon.text import SHORT_FORMS, dictionary_form, split_words

MOST_CHARACTERS = 2_000_000
VARIANTS = 3
NATS = math.log(1.0001)  # in one unit of PocketSphinx's logarithms
RAREST = -14.0  # nats; also for a word that the language model lacks
PHRASE_END = re.compile(r"([.,;:!?()\[\]…–—]+|\s-+\s|--|\n\s*\n)")


@dataclass(frozen=True)
class PromptWord:
    word: str
    pronunciations: tuple[tuple[int, ...], ...]  # none if the dictionary lacks the word
    opens_phrase: bool  # it follows punctuation
    # Log probabilities in the language model, which tell where a reader would pause even without punctuation.
    closing: float  # that a sentence ends after it
    opening: float  # that one starts with it
    following: float  # that it follows the word before


def parse_prompt(text: str, listener: Listener) -> list[PromptWord]:
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"the prompt is longer than the limit of {MOST_CHARACTERS:,} characters. Give the part read.")

    @cache
    def pronounce(word: str) -> tuple[tuple[int, ...], ...]:
        form = dictionary_form(listener.lookup, word)
        entries = [form, *(f"{form}({variant})" for variant in range(2, VARIANTS + 1))] if form else []
        found = filter(None, map(listener.lookup, entries))
        return tuple(tuple(map(listener.names.index, phones.split())) for phones in found)

    words: list[PromptWord] = []
    for phrase in PHRASE_END.split(text):
        after_title = bool(words) and words[-1].word in SHORT_FORMS.values()  # the stop in "Mr. Smith"
        for i, word in enumerate(split_words(phrase)):
            pairs = (word, "</s>"), ("<s>", word), (words[-1].word if words else "<s>", word)
            words.append(
                PromptWord(word, pronounce(word), i == 0 and not after_title, *(_bigram(*pair) for pair in pairs))
            )
    if not words:
        raise InputError("the prompt has no words. Give the text that was read, or leave the prompt out.")
    return words


@cache
def _language_model() -> pocketsphinx.NGramModel:
    return pocketsphinx.NGramModel.readfile(pocketsphinx.Config()["lm"])


def _bigram(previous: str, word: str) -> float:
    return max(float(_language_model().prob([word, previous])) * NATS, RAREST)
