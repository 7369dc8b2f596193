"""A decoder's searches: grammars, keyphrases, the generic OOV word, and what the second search needs of them."""

import fileinput
import logging
import math
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from itertools import dropwhile, islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np
from pocketsphinx import Config, FsgModel, NGramModel
from pocketsphinx import Decoder as Stock

from sphinx_confidence.acoustics.model import load_acoustic_model
from sphinx_confidence.grammars.grammar import Grammar, parse_fsg
from sphinx_confidence.grammars.jsgf import parse_jsgf
from sphinx_confidence.grammars.syntax import listed_lines, read_source, with_plain_spaces
from sphinx_confidence.lexicon.g2p import variants
from sphinx_confidence.lexicon.text import Lexicon, Lookup, base_word, dictionary_form
from sphinx_confidence.measures.network import Language
from sphinx_confidence.records import InputError
from sphinx_confidence.search.dictation import LanguageModel
from sphinx_confidence.search.proposals import SearchVocabulary
from sphinx_confidence.snapshot import GENERIC_OOV, Pronunciation, Token

logger = logging.getLogger(__name__)


# From our grammars to the stock decoder's, and back.


@dataclass(frozen=True)
class JsgfText:
    """The JSGF that a search was made from."""

    text: str
    path: Path | None = None

    @staticmethod
    def given_to(add: Callable[..., Any], *arguments: Any) -> "JsgfText | None":
        """From a call of one of stock's `add_` methods, with these arguments after the search's name."""
        if add is Stock.add_jsgf_file:
            return JsgfText.of_file(arguments[0])
        if add is Stock.add_jsgf_string:
            text = arguments[0]
            return JsgfText(text.decode(errors="replace") if isinstance(text, bytes) else text)
        return None

    @staticmethod
    def of_file(name: str) -> "JsgfText | None":
        """Read at once: a program may well delete the file before it decodes."""
        path = Path(name).absolute()
        try:
            return JsgfText(read_source(path), path) if path.is_file() else None  # stock has emptied a pipe
        except InputError:
            return None


class SearchGrammars:
    """The grammar of each of a decoder's searches, read when it is first asked for."""

    def __init__(self) -> None:
        self._known: dict[str | None, Grammar | None] = {}
        self._texts: dict[str | None, JsgfText] = {}

    def note(self, search: str | None, origin: Grammar | JsgfText | None) -> None:
        """The search is new, or gone. `origin` is what it was made from, if that is more than stock keeps."""
        self._known.pop(search, None)
        self._texts.pop(search, None)
        if isinstance(origin, Grammar):
            self._known[search] = origin
        elif origin is not None:
            self._texts[search] = origin

    def of(self, decoder: Stock, search: str | None) -> Grammar | None:
        """None for another kind of search, and for a grammar that is past our limits."""
        if search not in self._known:
            fsg = None if search is None else Stock.get_fsg(decoder, search)
            self._known[search] = None if fsg is None else _read(decoder, fsg, self._texts.pop(search, None))
        return self._known[search]


def stock_fsg(decoder: Stock, name: str, grammar: Grammar) -> FsgModel:
    """The same sentences, with the scores that stock would give them if it read the grammar itself."""
    config = Stock.get_config(decoder)
    units_per_nat = (config["lw"] if grammar.language_weighted else 1.0) / math.log(config["logbase"])
    graph = grammar.written_graph()
    final = next(iter(graph.finals)) if list(graph.finals.values()) == [0.0] else graph.nodes
    fsg = FsgModel(name, Stock.get_logmath(decoder), config["lw"], max(graph.nodes, final + 1))
    fsg.set_start_state(0)
    fsg.set_final_state(final)
    numbers = {word: fsg.word_add(word) for word in grammar.written.words}
    for arc in graph.arcs:
        fsg.trans_add(arc.source, arc.target, round(arc.log_prob * units_per_nat), numbers[arc.word])
    for node, log_prob in graph.finals.items():
        if node != final:
            fsg.null_trans_add(node, final, round(log_prob * units_per_nat))
    return fsg


def filler_test(decoder: Stock) -> Callable[[str], bool]:
    """Whether a word is one of the decoder's words for silence and noise."""

    def is_filler(word: str) -> bool:
        phones = (Stock.lookup_word(decoder, word) or "").split()
        return bool(phones) and all(phone == "SIL" or phone.startswith("+") for phone in phones)

    return is_filler


def _read(decoder: Stock, fsg: FsgModel, jsgf: JsgfText | None) -> Grammar | None:
    written = _text_of(fsg)
    grammar = _with_tags(jsgf, fsg, written) if jsgf else None
    try:
        grammar = grammar or parse_fsg(written, filler_test(decoder))
        _ = grammar.bare_graph  # if it is too large, that shows now
    except InputError as error:
        logger.warning("Confidences will not take the grammar's other sentences into account: %s", error)
        return None
    return grammar


def _with_tags(jsgf: JsgfText, fsg: FsgModel, written: str) -> Grammar | None:
    """The JSGF as we read it, unless stock has made something else of it."""
    rule = written.partition("\n")[0].removeprefix("FSG_BEGIN ")  # stock names the FSG after the rule that it chose
    try:
        grammar = parse_jsgf(jsgf.text, rule, path=jsgf.path)
    except InputError as error:
        fault = str(error)
    else:
        lost = next((word for word in grammar.words if fsg.word_id(word) < 0), None)
        if lost is None:
            return grammar
        fault = f"{grammar.source}: PocketSphinx has left out the word {lost!r}, as it does around <VOID>."
    if "{" in jsgf.text:
        logger.warning("Results will have no tags: %s", fault)
    return None


def _text_of(fsg: FsgModel) -> str:
    """Stock shows an FSG only as a file."""
    with tempfile.TemporaryDirectory(prefix="sphinx-confidence-") as folder:
        path = Path(folder, "grammar.fsg")
        fsg.writefile(str(path))
        return path.read_text(encoding="utf-8", errors="replace")


# Phrases to spot: from a user's text or file to the stock decoder, and one hit for each time they are said.


MOST_KEYPHRASES = 10_000
WITH_THRESHOLD = re.compile(r"(.*)/([^/]*+)/")
LOOSE_THRESHOLD = re.compile(r"\d[eE][+-]?\d++\W*+$|/[\s\d.,]*+$")  # one that lacks a slash, or both


@dataclass(frozen=True)
class Keyphrase:
    """Without a threshold of its own, it has the decoder's `kws_threshold`."""

    words: tuple[str, ...]
    threshold: float | None
    place: str  # names it in messages


def read_keyphrases(path: Path) -> list[Keyphrase]:
    """One phrase a line, each with or without a threshold between slashes."""
    phrases = []
    for place, line in listed_lines(path):
        phrases.append(parse_keyphrase(line, place))
        if len(phrases) > MOST_KEYPHRASES:
            raise InputError(f"{path}: lists more than the limit of {MOST_KEYPHRASES:,} keyphrases. Use a grammar.")
    if not phrases:
        raise InputError(f"{path}: lists no keyphrases. Write one on each line.")
    return phrases


def parse_keyphrase(text: str, place: str) -> Keyphrase:
    text = " ".join(with_plain_spaces(text).split())
    threshold = None
    if text.endswith("/") and (match := WITH_THRESHOLD.fullmatch(text)):
        text = match[1]
        threshold = _threshold(match[2], place)
    if LOOSE_THRESHOLD.search(text):
        raise InputError(f'{place}: cannot read {text[:80]!r}. Put a threshold between slashes, as in "stop /1e-20/".')
    if not text:
        raise InputError(f"{place}: has no words. Write the phrase to spot.")
    return Keyphrase(tuple(text.split()), threshold, place)


@contextmanager
def keyphrase_file(phrases: Sequence[Keyphrase]) -> Iterator[str]:
    """The name of a clean file for stock, which takes several phrases in no other way."""
    thresholds = {" ".join(phrase.words): phrase.threshold for phrase in phrases}
    lines = [text if threshold is None else f"{text}/{threshold:e}/" for text, threshold in thresholds.items()]
    with tempfile.TemporaryDirectory(prefix="sphinx-confidence-") as folder:
        path = Path(folder, "keyphrases")
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")
        yield str(path)


def best_pronunciations(hits: Sequence[Token]) -> tuple[Token, ...]:
    """Where several pronunciations of one phrase were spotted in the same place, only the best hit."""
    kept: dict[str, list[Token]] = {}  # by phrase, in order of time
    for hit in sorted(hits, key=lambda hit: hit.start_frame):
        earlier = kept.setdefault(base_word(hit.word), [])
        if not earlier or earlier[-1].end_frame <= hit.start_frame:
            earlier.append(hit)
        elif (hit.prob or 0) > (earlier[-1].prob or 0):
            earlier[-1] = hit
    best = {hit for of_phrase in kept.values() for hit in of_phrase}
    return tuple(hit for hit in hits if hit in best)


def _threshold(text: str, place: str) -> float:
    try:
        threshold = float(text.replace(",", ".").replace("\u2212", "-").replace("\u2013", "-"))
    except ValueError:
        threshold = math.nan
    if not 0 < threshold < math.inf:
        raise InputError(f"{place}: the threshold is {text[:40]!r}. Give a number above 0, as in /1e-20/.")
    return threshold


# A generic OOV word in the search: every phone joins the vocabulary, so that a run of them can spell anything.


# Each phone's unigram probability. On the training part, a higher one finds more unknown words but costs known ones.
PHONE_PROBABILITY = 0.01
PROBE = GENERIC_OOV + "?"  # in no dictionary, so never searched


def add_generic_oov(decoder: Stock) -> None:
    """For a decoder that has just loaded its language model. A subclass's methods are not called."""
    language_model = Stock.get_lm(decoder)
    if language_model is None:
        raise InputError("generic_oov works in dictation. Give a language model, or use flag_oov.")
    mdef = load_acoustic_model(Stock.get_config(decoder)).mdef
    phones = [name for name, filler in zip(mdef.names, mdef.fillers, strict=True) if not filler]
    # A new word's probability is its weight over the vocabulary's size, which PocketSphinx shows in no other way.
    language_model.add_word(PROBE, 1.0)
    size = 1 / Stock.get_logmath(decoder).exp(language_model.prob([PROBE]))
    for added, phone in enumerate(phones, start=1):
        language_model.add_word(GENERIC_OOV + phone, PHONE_PROBABILITY * (size + added))
        Stock.add_word(decoder, GENERIC_OOV + phone, phone, update=phone == phones[-1])


# What the second search needs of a decoder's active search: its grammar, or its language model.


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


def language_of(stock: NGramModel, config: Config, lookup: Lookup, lexicon: Lexicon | None) -> Language:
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
    if lexicon is None:
        return Language(model, is_small, None, None)
    shares = np.exp(lexicon.log_probs).cumsum()
    running_text = shares.searchsorted(np.linspace(0, shares[-1], SAMPLE, endpoint=False))
    entries, counts = np.unique(running_text, return_counts=True)
    unknown = [not known_form(lexicon.words[entry]) for entry in entries.tolist()]
    if any(unknown):  # or words that the decoder lacks would crowd its own out of the beam
        lexicon = lexicon.only(np.array([bool(known_form(word)) for word in lexicon.words]))
    return Language(model, is_small, float(counts @ unknown / SAMPLE), SearchVocabulary(lexicon, spelling))
