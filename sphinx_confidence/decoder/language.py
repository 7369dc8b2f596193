"""A decoder's language model and dictionary: the generic OOV word, and what the second search needs of them."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from io import BytesIO
from itertools import islice
from pathlib import Path

import numpy as np
from pocketsphinx import Config, NGramModel
from pocketsphinx import Decoder as Stock

from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.acoustics.model import load_acoustic_model
from sphinx_confidence.lexicon.g2p import bundled_dictionary, variants
from sphinx_confidence.lexicon.text import LONGEST_ENTRY_PHONES, NO_LEXICON, Lexicon, Lookup, base_word, dictionary_form
from sphinx_confidence.measures.evidence import ModelParts
from sphinx_confidence.records import InputError
from sphinx_confidence.search.dictation import Language, LanguageModel
from sphinx_confidence.search.lattice import UNKNOWN
from sphinx_confidence.search.proposals import OpenVocabulary, SearchVocabulary, phone_model
from sphinx_confidence.snapshot import GENERIC_OOV, Pronunciation

# Each phone's unigram probability in the generic OOV word. A higher one finds more unknown words but costs known ones.
PHONE_PROBABILITY = 0.01
PROBE_WORD = GENERIC_OOV + "?"  # in no dictionary, so never searched

NOT_IN_MODEL = -(1 << 28)  # a language model's score for an unknown word lies below this
LOWEST_LOG_PROB = -25.0
# No language model has these. One with <UNK> gives its probability to every other word of the dictionary, as to <sil>.
NO_WORDS = ("no word", "<sil>")
SMALL_VOCABULARY = 5000  # words; nobody dictates with fewer
LEXICON_WORDS = 100_000  # pronunciations
LEAST_UNKNOWN_SHARE = 0.02  # of running text, which even the lexicon lacks
SAMPLE_WORDS = 1500  # words that are looked up to judge a vocabulary


def add_generic_oov(decoder: Stock) -> None:
    """Adds every phone as a word to a newly loaded language model, so that a run of them can spell anything."""
    language_model = Stock.get_lm(decoder)
    if language_model is None:
        raise InputError("generic_oov works in dictation. Give a language model, or use flag_oov.")
    phones = speech_phones(decoder)
    size = vocabulary_size(decoder)
    for added, phone in enumerate(phones, start=1):
        language_model.add_word(GENERIC_OOV + phone, PHONE_PROBABILITY * (size + added))
        Stock.add_word(decoder, GENERIC_OOV + phone, phone, update=phone == phones[-1])


def speech_phones(decoder: Stock) -> list[str]:
    mdef = load_acoustic_model(Stock.get_config(decoder)).mdef
    return [name for name, filler in zip(mdef.names, mdef.fillers, strict=True) if not filler]


def vocabulary_size(decoder: Stock) -> float:
    """Returns the language model's size, by which stock divides a new word's weight. Only adding a word shows it."""
    language_model = Stock.get_lm(decoder)
    language_model.add_word(PROBE_WORD, 1.0)
    return 1 / Stock.get_logmath(decoder).exp(language_model.prob([PROBE_WORD]))


def in_nats(prob: Callable[[list[str]], int], base: float) -> LanguageModel:
    """Returns a stock language model's `prob` as a function that gives nats."""
    scale = math.log(base)
    return lambda ngram: max(prob(list(ngram)) * scale, LOWEST_LOG_PROB)


def signature(prob: Callable[[list[str]], int]) -> tuple[int, int]:
    """Returns two of a language model's scores, which tell it from others."""
    return prob(["</s>"]), prob(["</s>", "<s>"])


def word_test(model: LanguageModel) -> Callable[[str], bool]:
    """Returns a test of whether a word is one of the language model's."""
    strangers = {model((word,)) for word in NO_WORDS}
    return lambda word: model((word,)) not in strangers


def dictionary_words(config: Config, most: int | None = None) -> tuple[Iterator[str], int]:
    """Returns the words of the dictionary's file, or about `most` of them, and how many lines each stands for."""
    dictionary = dictionary_bytes(config)
    step = dictionary.count(b"\n") // most + 1 if most else 1
    lines = islice(BytesIO(dictionary), 0, None, step)
    return (line.split()[0].decode(errors="replace") for line in lines if line.strip()), step


def dictionary_bytes(config: Config) -> bytes:
    return Path(config["dict"]).read_bytes() if config["dict"] else b""


def dictionary_lexicon(config: Config, model: LanguageModel, mdef: ModelDefinition) -> Lexicon:
    """Returns the likeliest words of the dictionary's file that the language model has."""
    in_model, lines = word_test(model), dictionary_bytes(config).decode(errors="replace").splitlines()
    entries = [
        (model((word,)), word, [mdef.ids[phone] for phone in phones])
        for written, *phones in filter(None, map(str.split, lines))
        if 0 < len(phones) <= LONGEST_ENTRY_PHONES and in_model(word := base_word(written))
        if word.replace("'", "").isalpha() and mdef.ids.keys() >= set(phones)
    ]
    return NO_LEXICON.with_entries(sorted(entries, reverse=True)[:LEXICON_WORDS])


def language_of(
    stock: NGramModel,
    config: Config,
    lookup: Lookup,
    mdef: ModelDefinition,
    parts: ModelParts,
    added: Mapping[str, float],
) -> Language:
    """Returns what dictation's second search needs. Stock lists no model's words, so it is asked about samples.

    `added` has the words that came after the dictionary's file, each with its least log probability.
    """
    model, lexicon = in_nats(stock.prob, config["logbase"]), parts.lexicon
    in_model = word_test(model)

    def known_form(word: str) -> str | None:
        """In the letter case that the dictionary and the language model share."""
        return dictionary_form(lambda form: form if lookup(form) and in_model(form) else None, word)

    @cache
    def spelling(word: str, phones: Pronunciation) -> str | None:
        form = known_form(word)
        return form if form and phones in variants(lookup, form) else None

    sample, step = dictionary_words(config, SAMPLE_WORDS)
    is_small = sum(in_model(word) or bool(known_form(word.lower())) for word in sample) * step < SMALL_VOCABULARY
    if lexicon is None:
        return Language(model, is_small, None, None)
    shares = np.exp(lexicon.log_probs).cumsum()
    running_text = shares.searchsorted(np.linspace(0, shares[-1], SAMPLE_WORDS, endpoint=False))
    entries, counts = np.unique(running_text, return_counts=True)
    unknown = [not known_form(lexicon.words[entry]) for entry in entries.tolist()]
    unknown_share = float(counts @ unknown / SAMPLE_WORDS)
    is_same_model = np.allclose([model((lexicon.words[entry],)) for entry in entries], lexicon.log_probs[entries])
    own = lexicon
    if parts.has_open_search and not (is_same_model and config["dict"] == str(bundled_dictionary())):
        own = dictionary_lexicon(config, model, mdef)
    elif any(unknown):  # or words that the decoder lacks would crowd its own out of the beam
        own = lexicon.only(np.array([bool(known_form(word)) for word in lexicon.words]))
    if not parts.has_open_search:
        return Language(model, is_small, unknown_share, SearchVocabulary(own, spelling))

    floors = {word: floor for word, floor in added.items() if in_model(word)}
    unknown_log_prob = math.log(unknown_share + LEAST_UNKNOWN_SHARE)

    def open_model(ngram: tuple[str, ...]) -> float:
        return unknown_log_prob if ngram[0] == UNKNOWN else max(model(ngram), floors.get(ngram[0], -math.inf))

    said = ((word, [mdef.ids[phone] for phone in phones]) for word in floors for phones in variants(lookup, word))
    own = own.with_entries([(open_model((word,)), word, ids) for word, ids in said if not mdef.fillers[ids].any()])
    open_vocabulary = OpenVocabulary(known_form, lookup, phone_model(lexicon, len(mdef.names)))
    return Language(open_model, is_small, unknown_share, SearchVocabulary(own, spelling, open_vocabulary))
