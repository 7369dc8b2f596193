"""The grammars of a decoder's searches: read from its options, handed to stock as an FSG, and read back from it."""

import logging
import math
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from pocketsphinx import Decoder as Stock
from pocketsphinx import FsgModel

from sphinx_confidence.decoder.guard import SEARCH_KEYS
from sphinx_confidence.decoder.language import dictionary_bytes
from sphinx_confidence.decoder.stock import temporary_file
from sphinx_confidence.grammars.automaton import Automaton, Transition
from sphinx_confidence.grammars.grammar import Grammar, parse_fsg
from sphinx_confidence.grammars.graph import WordGraph
from sphinx_confidence.grammars.jsgf import is_jsgf_text, jsgf_files, parse_jsgf, read_jsgf
from sphinx_confidence.grammars.syntax import has_range, read_source, with_plain_spaces
from sphinx_confidence.lexicon.text import looks_like_file_name
from sphinx_confidence.records import InputError

logger = logging.getLogger(__name__)

LEAST_FSG_PROBABILITY = 1e-37  # that stock can read
MOST_PARALLEL_ARCS = 1000  # between two states of stock's FSG
VARIANT_SUFFIX = re.compile(rb"\([^()\s]*\)")

GRAMMAR_KEYS = ("jsgf", "fsg", "sentences")
# Under a grammar, `bestpath` gives paths that stop before the end, and can take minutes.
GRAMMAR_DEFAULTS = {"bestpath": False}
SENTENCE_SUFFIXES = (".yaml", ".yml")  # of the files that are read in a folder


@dataclass(frozen=True)
class JsgfText:
    """The JSGF that a search was made from."""

    text: str
    path: Path | None = None

    @staticmethod
    def given_to(add: Callable[..., Any], *arguments: Any) -> "JsgfText | None":
        """Returns the JSGF in a call of one of stock's `add_` methods, with these arguments after the name."""
        if add is Stock.add_jsgf_file:
            return JsgfText.of_file(arguments[0])
        if add is Stock.add_jsgf_string:
            text = arguments[0]
            return JsgfText(text.decode(errors="replace") if isinstance(text, bytes) else text)
        return None

    @staticmethod
    def of_file(name: str) -> "JsgfText | None":
        """Returns the file's JSGF, read at once: a program may well delete the file before it decodes."""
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
        """Notes that a search is new, or gone. `origin` is what it was made from, if stock keeps less."""
        self._known.pop(search, None)
        self._texts.pop(search, None)
        if isinstance(origin, Grammar):
            self._known[search] = origin
        elif origin is not None:
            self._texts[search] = origin

    def of(self, decoder: Stock, search: str | None) -> Grammar | None:
        """Returns the search's grammar. It is None for another kind of search, or past our limits."""
        if search not in self._known:
            fsg = None if search is None else Stock.get_fsg(decoder, search)
            self._known[search] = None if fsg is None else _grammar_of_fsg(decoder, fsg, self._texts.pop(search, None))
        return self._known[search]


def read_grammar(options: Mapping[str, Any]) -> Grammar | None:
    """Returns the grammar that a decoder's options give, or None for another kind of search."""
    searches = [key for key in SEARCH_KEYS if options.get(key)]
    if len(searches) > 1:
        raise InputError(f"the decoder runs one search. Give only one of {' and '.join(searches)}.")
    ignored = [tuple(phrase.split()) for phrase in ignored_phrases(options.get("ignore"))]
    if jsgf := options.get("jsgf"):
        grammar = read_jsgf(jsgf, options.get("toprule"))
    elif path := options.get("fsg"):
        grammar = parse_fsg(read_source(Path(path)), path=Path(path))
    elif options.get("sentences") is not None:
        grammar = _read_sentences(options["sentences"])
    elif ignored and (options.get("lm", not searches) or options.get("lmctl")):  # keyphrases ignore all else anyway
        raise InputError("ignore works under a grammar, and not in dictation. Give jsgf, fsg or sentences.")
    else:
        return None
    return replace(grammar, ignored=(*grammar.ignored, *ignored))


def is_beyond_stock(options: Mapping[str, Any]) -> bool:
    """Returns whether the options give a grammar that stock cannot read."""
    jsgf = options.get("jsgf")
    if options.get("ignore") or options.get("sentences") is not None or is_jsgf_text(jsgf):
        return True
    if not isinstance(jsgf, str) or not (own := JsgfText.of_file(jsgf)):
        return False
    with suppress(InputError):  # stock may read what we cannot
        if "import" in own.text:
            return any(has_range(read_source(file)) for file in jsgf_files(jsgf))
    return has_range(own.text)


def without_own_search(options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the options with which stock starts, when it is to be handed its search afterwards."""
    stock = {key: value for key, value in options.items() if key not in ("sentences", "ignore")}
    if options.get("sentences") is not None:
        stock["lm"] = None
    return stock | {key: None for key in ("jsgf", "fsg", "keyphrase", "kws") if key in options}


def ignored_phrases(ignore: str | Iterable[str] | None) -> list[str]:
    """Returns the phrases of the `ignore` option. Commas also part them."""
    given = list(ignore) if isinstance(ignore, Iterable) and not isinstance(ignore, str) else [ignore or ""]
    if not all(isinstance(text, str) and not looks_like_file_name(text) for text in given):
        raise InputError(f'ignore takes the words themselves, as in "please, can you", and not {ignore!r:.80}.')
    phrases = (" ".join(part.split()) for text in given for part in re.split(r"[,;\n]", with_plain_spaces(str(text))))
    return sorted(set(filter(None, phrases)))


def sentence_sources(sentences: Any) -> list[Path | Mapping[str, Any]]:
    """Returns the files and dicts of the `sentences` option, with each folder's files in its place."""
    sources: list[Path | Mapping[str, Any]] = []
    for each in sentences if isinstance(sentences, list | tuple) else [sentences]:
        if isinstance(each, Mapping):
            sources.append(each)
        elif not isinstance(each, str | os.PathLike) or not each:
            raise InputError(f"sentences takes a file, a folder, a dict or a list of these, and not {each!r:.80}.")
        elif os.path.isdir(each):  # noqa: PTH112 (`Path.is_dir` raises for a long name)
            files = sorted(file for file in Path(each).rglob("[!.]*") if file.suffix.lower() in SENTENCE_SUFFIXES)
            sources += files or [Path(each, "*.yaml")]  # which is then reported as missing
        else:
            sources.append(Path(each))
    return sources


def _read_sentences(sentences: Any) -> Grammar:
    try:
        from sphinx_confidence.grammars.sentences import read_sentences
    except ImportError as error:
        raise InputError(f"sentences needs {error.name}. Install sphinx-confidence[sentences].") from None
    return read_sentences(sentence_sources(sentences))


def stock_fsg(decoder: Stock, name: str, grammar: Grammar) -> FsgModel:
    """Returns stock's FSG of the same sentences, with the scores that stock would give them if it read the grammar."""
    config = Stock.get_config(decoder)
    units_per_nat = (config["lw"] if grammar.language_weighted else 1.0) / math.log(config["logbase"])
    variants_of = _other_variants(decoder, grammar.written_words) if config["fsgusealtpron"] else {}
    # `add_alt` goes through the whole FSG for each variant. Stock adds none itself once one has been added that way.
    left_to_stock = next(((word, others.pop()) for word, others in variants_of.items() if others), None)
    automaton = _stock_automaton(grammar.written_graph(), variants_of)
    fsg = _fsg_with_words(decoder, name, automaton)
    numbers = {word: number for number, word in enumerate(automaton.words)}
    for source, target, word, log_prob, _ in automaton.transitions:
        if word:
            fsg.trans_add(source, target, round(log_prob * units_per_nat), numbers[word])
        else:
            fsg.null_trans_add(source, target, round(log_prob * units_per_nat))
    if left_to_stock:
        fsg.add_alt(*left_to_stock)
    return fsg


def _fsg_with_words(decoder: Stock, name: str, automaton: Automaton) -> FsgModel:
    """Returns an FSG with the automaton's words in their order, each on one of its transitions at the lowest score.

    `word_add` compares a word with all earlier ones. Stock's reader of files does not, but it rounds the scores.
    """
    states = 1 + max(max(each.source, each.target) for each in automaton.transitions)
    lines = [f"FSG_BEGIN {name}", f"NUM_STATES {states}", "START_STATE 0", f"FINAL_STATE {automaton.final}"]
    by_word = {each.word: each for each in automaton.transitions if each.word}
    lines += [f"T {each.source} {each.target} {LEAST_FSG_PROBABILITY} {word}" for word, each in by_word.items()]
    with temporary_file([*lines, "FSG_END"]) as path:
        return Stock.read_fsg(decoder, path)


def _other_variants(decoder: Stock, words: Iterable[str]) -> dict[str, list[str]]:
    """Returns the names of each word's further pronunciations. A dictionary's file may number them in any way."""
    lookup = partial(Stock.lookup_word, decoder)
    in_file = set(VARIANT_SUFFIX.findall(dictionary_bytes(Stock.get_config(decoder))))
    suffixes = sorted(suffix.decode(errors="replace") for suffix in in_file)
    found = {}
    for word in words:
        numbered = takewhile(lookup, (f"{word}({number})" for number in count(2)))  # also those added since
        found[word] = list(dict.fromkeys([*numbered, *filter(lookup, (word + suffix for suffix in suffixes))]))
    return found


def _stock_automaton(graph: WordGraph, variants_of: Mapping[str, list[str]]) -> Automaton:
    """Returns the graph as stock wants it, with one final state and a transition for each variant.

    Stock compares each transition with all others between the same states, so long lists are spread over new states.
    """
    new_states = count(graph.nodes)
    final = next(iter(graph.finals)) if list(graph.finals.values()) == [0.0] else next(new_states)
    endings = {node: log_prob for node, log_prob in graph.finals.items() if node != final}
    transitions = []
    parallel = defaultdict(list)
    for arc in graph.arcs:
        parallel[arc.source, arc.target].append(arc)
    for (source, target), arcs in parallel.items():
        for first in range(0, len(arcs), MOST_PARALLEL_ARCS):
            reached = next(new_states) if first else target
            if reached != target:
                transitions.append(Transition(reached, target, None, 0.0))
                if target in endings:  # stock takes only one null transition in a row
                    endings[reached] = endings[target]
            for arc in arcs[first : first + MOST_PARALLEL_ARCS]:
                for word in (arc.word, *variants_of.get(arc.word, ())):
                    transitions.append(Transition(source, reached, word, arc.log_prob))
    transitions += [Transition(state, final, None, log_prob) for state, log_prob in endings.items()]
    return Automaton(tuple(transitions), 0, final)


def filler_test(decoder: Stock) -> Callable[[str], bool]:
    """Returns a test of whether a word is one of the decoder's words for silence and noise."""

    def is_filler(word: str) -> bool:
        phones = (Stock.lookup_word(decoder, word) or "").split()
        return bool(phones) and all(phone == "SIL" or phone.startswith("+") for phone in phones)

    return is_filler


def _grammar_of_fsg(decoder: Stock, fsg: FsgModel, jsgf: JsgfText | None) -> Grammar | None:
    with temporary_file() as path:
        fsg.writefile(path)
        written = Path(path).read_text(encoding="utf-8", errors="replace")
    grammar = _grammar_with_tags(jsgf, fsg, written) if jsgf else None
    try:
        grammar = grammar or parse_fsg(written, filler_test(decoder))
        _ = grammar.bare_graph  # if it is too large, that shows now
    except InputError as error:
        logger.warning("Confidences will not take the grammar's other sentences into account: %s", error)
        return None
    return grammar


def _grammar_with_tags(jsgf: JsgfText, fsg: FsgModel, written: str) -> Grammar | None:
    """Returns the JSGF as we read it, or None if stock has made something else of it."""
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
