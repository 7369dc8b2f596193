"""From our grammars to the stock decoder's, and back."""

import logging
import math
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pocketsphinx import Decoder as Stock
from pocketsphinx import FsgModel

from sphinx_confidence.errors import InputError
from sphinx_confidence.search.grammars import Grammar, parse_fsg, parse_jsgf
from sphinx_confidence.search.grammars.source import read_source

logger = logging.getLogger(__name__)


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
