"""What the second search needs of a decoder's active search: its grammar, or its language model."""

import math
from collections.abc import Callable
from functools import cache
from io import BytesIO
from itertools import islice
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


def language_of(stock: NGramModel, config: Config, lookup: Lookup, common: CommonWords | None) -> Language:
    """PocketSphinx does not list a language model's words, so it is asked about samples of words."""
    model = in_nats(stock.prob, config["logbase"])
    strangers = {model((word,)) for word in NO_WORDS}

    def is_known(word: str | None) -> bool:
        return word is not None and model((word,)) not in strangers

    @cache
    def spelling(word: str, phones: Pronunciation) -> str | None:
        form = dictionary_form(lookup, word)
        return form if form and is_known(form) and phones in variants(lookup, form) else None

    dictionary = Path(config["dict"]).read_bytes() if config["dict"] else b""
    step = dictionary.count(b"\n") // SAMPLE + 1
    lines = islice(BytesIO(dictionary), 0, None, step)
    sample = (line.split()[0].decode(errors="replace") for line in lines if line.strip())
    is_small = sum(map(is_known, sample)) * step < SMALL_VOCABULARY
    if common is None:
        return Language(model, is_small, None, None)
    shares = np.exp(common.log_probs).cumsum()
    running_text = shares.searchsorted(np.linspace(0, shares[-1], SAMPLE, endpoint=False))
    entries, counts = np.unique(running_text, return_counts=True)
    unknown = [not is_known(dictionary_form(lookup, common.words[entry])) for entry in entries.tolist()]
    if any(unknown):  # or words that the decoder lacks would crowd its own out of the beam
        common = common.only(np.array([is_known(dictionary_form(lookup, word)) for word in common.words]))
    return Language(model, is_small, float(counts @ unknown / SAMPLE), Vocabulary(common, spelling))
