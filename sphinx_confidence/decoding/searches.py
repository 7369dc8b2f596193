"""What the second search needs of a decoder's active search: its grammar, or its language model."""

import fileinput
import math
from collections.abc import Callable, Iterator
from functools import cache
from io import BytesIO
from itertools import dropwhile, islice, takewhile
from pathlib import Path

import numpy as np
from pocketsphinx import Config, NGramModel

from sphinx_confidence.lexicon.common import CommonWords
from sphinx_confidence.lexicon.pronouncing import variants
from sphinx_confidence.lexicon.text import Lookup, dictionary_form
from sphinx_confidence.measures.instruments import Language
from sphinx_confidence.search.histories import LanguageModel
from sphinx_confidence.search.proposals import Vocabulary
from sphinx_confidence.snapshot import Pronunciation

LOWEST_LOG_PROB = -25.0
# No language model has these. One with <UNK> gives its probability to every other word of the dictionary, as to <sil>.
NO_WORDS = ("no word", "<sil>")
SMALL_VOCABULARY = 5000  # words; nobody dictates with fewer
SAMPLE = 1500  # words that are looked up to judge a vocabulary


def in_nats(prob: Callable[[list[str]], int], base: float) -> LanguageModel:
    """`prob` is a stock language model's."""
    scale = math.log(base)
    return lambda ngram: max(prob(list(ngram)) * scale, LOWEST_LOG_PROB)


def signature(prob: Callable[[list[str]], int]) -> tuple[int, int]:
    """Tells language models apart."""
    return prob(["</s>"]), prob(["</s>", "<s>"])


def word_test(model: LanguageModel) -> Callable[[str], bool]:
    """Whether a word is one of the language model's."""
    strangers = {model((word,)) for word in NO_WORDS}
    return lambda word: model((word,)) not in strangers


def dictionary_words(config: Config, most: int | None = None) -> tuple[Iterator[str], int]:
    """The words of the dictionary's file, or about `most` of them, and how many lines each stands for."""
    dictionary = Path(config["dict"]).read_bytes() if config["dict"] else b""
    step = dictionary.count(b"\n") // most + 1 if most else 1
    lines = islice(BytesIO(dictionary), 0, None, step)
    return (line.split()[0].decode(errors="replace") for line in lines if line.strip()), step


def arpa_words(path: str) -> list[str]:
    """The words of a language model in ARPA's text format, without markers such as <s>. A binary one gives none."""
    with fileinput.hook_compressed(path, "rb") as file:
        lines = islice(dropwhile(lambda line: line.strip() != b"\\1-grams:", file), 1, None)
        rows = [line.split() for line in takewhile(lambda line: not line.startswith(b"\\"), lines)]
    return [row[1].decode(errors="replace") for row in rows if len(row) > 1 and row[1][:1] not in b"<["]


def language_of(stock: NGramModel, config: Config, lookup: Lookup, common: CommonWords | None) -> Language:
    """PocketSphinx does not list a language model's words, so it is asked about samples of words."""
    model = in_nats(stock.prob, config["logbase"])
    in_model = word_test(model)

    def known_form(word: str) -> str | None:
        """In the letter case that the dictionary and the language model share."""
        return dictionary_form(lambda form: form if lookup(form) and in_model(form) else None, word)

    @cache
    def spelling(word: str, phones: Pronunciation) -> str | None:
        form = known_form(word)
        return form if form and phones in variants(lookup, form) else None

    sample, step = dictionary_words(config, SAMPLE)
    is_small = sum(in_model(word) or bool(known_form(word.lower())) for word in sample) * step < SMALL_VOCABULARY
    if common is None:
        return Language(model, is_small, None, None)
    shares = np.exp(common.log_probs).cumsum()
    running_text = shares.searchsorted(np.linspace(0, shares[-1], SAMPLE, endpoint=False))
    entries, counts = np.unique(running_text, return_counts=True)
    unknown = [not known_form(common.words[entry]) for entry in entries.tolist()]
    if any(unknown):  # or words that the decoder lacks would crowd its own out of the beam
        common = common.only(np.array([bool(known_form(word)) for word in common.words]))
    return Language(model, is_small, float(counts @ unknown / SAMPLE), Vocabulary(common, spelling))
