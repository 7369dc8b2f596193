"""The text that the speaker set out to read."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from operator import attrgetter

import pocketsphinx

from sphinx_confidence.disfluency.frames import Analyser
from sphinx_confidence.errors import InputError
from sphinx_confidence.lexicon.expansions import Expansion, expand
from sphinx_confidence.lexicon.filenames import looks_like_file_name
from sphinx_confidence.lexicon.readings import SpokenWord, TextItem, read_text_items
from sphinx_confidence.lexicon.text import Pronunciation

MOST_CHARACTERS = 2_000_000
NATS = math.log(1.0001)  # in one unit of PocketSphinx's logarithms
RAREST = -14.0  # nats; also for a word that the language model lacks
PHRASE_END = re.compile(r"[.,;:!?()\[\]…—]|\s-+\s|--|\n\s*\n")
TITLES = frozenset({"mr", "mrs", "ms", "dr", "st"})


@dataclass(frozen=True)
class Prompt:
    items: Sequence[TextItem]
    opens_phrase: Sequence[bool]  # for each item: it follows punctuation


@dataclass(frozen=True)
class PromptWord:
    """One word as it is spoken. An item such as "1984" has several."""

    item: TextItem
    number: int  # of the item in the prompt
    spelling: str
    pronunciations: tuple[Pronunciation, ...]  # none if they cannot even be guessed
    opens_phrase: bool
    # Log probabilities in the language model, which tell where a reader would pause even without punctuation.
    closing: float  # that a sentence ends after it
    opening: float  # that one starts with it
    following: float  # that it follows the word before


def parse_prompt(text: str, analyser: Analyser) -> Prompt:
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"the prompt is longer than the limit of {MOST_CHARACTERS:,} characters. Give the part read.")
    if looks_like_file_name(text):
        raise InputError(f"{text}: the prompt looks like a file's name. Give the words, or end them with a full stop.")
    text = "\n".join(text.splitlines())  # or a line end of two characters would pass for an empty line
    items = read_text_items(text, analyser.lookup, analyser.mdef.names)
    if not items:
        raise InputError("the prompt has no words. Give the text that was read, or leave the prompt out.")
    return Prompt(items, [True, *(_ends_phrase(*pair) for pair in pairwise(expand(text)))])


def spoken_words(prompt: Prompt, said: Mapping[int, Sequence[Pronunciation]]) -> list[PromptWord]:
    """`said` has the phones of each word, for the items that were placed. Others get their likeliest reading."""
    words: list[PromptWord] = []
    previous = "<s>"
    for number, item in enumerate(prompt.items):
        for i, word in enumerate(_words_of(item, said.get(number, ()))):
            words.append(
                PromptWord(
                    item,
                    number,
                    word.spelling,
                    word.pronunciations,
                    opens_phrase=i == 0 and prompt.opens_phrase[number],
                    closing=_bigram(word.spelling, "</s>"),
                    opening=_bigram("<s>", word.spelling),
                    following=_bigram(previous, word.spelling),
                )
            )
            previous = word.spelling
    return words


def places_of(words: Sequence[PromptWord], number: int) -> range:
    """Where the words of one item lie among all."""
    key = attrgetter("number")
    return range(bisect_left(words, number, key=key), bisect_right(words, number, key=key))


def _words_of(item: TextItem, said: Sequence[Pronunciation]) -> Sequence[SpokenWord]:
    for words in item.readings:
        pairs = zip(said, words, strict=True)
        if len(said) == len(words) and all(phones in word.pronunciations for phones, word in pairs):
            return words
    return item.readings[0] if item.readings else [SpokenWord(item.word, ())]


def _ends_phrase(word: Expansion, following: Expansion) -> bool:
    between = following.term.before
    if word.word in TITLES:
        between = between.removeprefix(".")
    return bool(PHRASE_END.search(between))


@cache
def _language_model() -> pocketsphinx.NGramModel:
    return pocketsphinx.NGramModel.readfile(pocketsphinx.Config()["lm"])


def _bigram(previous: str, word: str) -> float:
    return max(float(_language_model().prob([word, previous])) * NATS, RAREST)
