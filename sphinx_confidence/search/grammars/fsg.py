"""Grammars in PocketSphinx's own finite-state format."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, NoReturn

from sphinx_confidence.errors import InputError
from sphinx_confidence.search.grammars.automaton import MOST_TRANSITIONS, Transition, trimmed
from sphinx_confidence.search.grammars.grammar import Grammar
from sphinx_confidence.search.grammars.source import check_readable, with_plain_spaces

LEAST_PROBABILITY = 1e-7  # in place of 0: PocketSphinx writes only six decimals


class _Line(NamedTuple):
    place: str
    keyword: str
    values: list[str]


def parse_fsg(text: str, is_filler: Callable[[str], bool] | None = None, *, path: Path | None = None) -> Grammar:
    """The text of an FSG file. `is_filler` tells the words for silence and noise, which are no part of a sentence."""
    source = str(path or "the grammar")
    lines = _lines(text, source)
    if not any(line.keyword == "FSG_BEGIN" for line in lines):  # PocketSphinx allows any text before it
        raise InputError(f"{source}: has no FSG_BEGIN line. If it is a JSGF grammar, give it as jsgf.")
    states = _declared(next(lines), "NUM_STATES", math.inf)
    start = _declared(next(lines), "START_STATE", states)
    final = _declared(next(lines), "FINAL_STATE", states)
    transitions = []
    while (line := next(lines)).keyword != "FSG_END":
        transitions.append(_transition(line, states))
        if len(transitions) > MOST_TRANSITIONS:
            raise InputError(f"{source}: passes the limit of {MOST_TRANSITIONS:,} transitions. Use a language model.")
    automaton = trimmed(transitions, start, final)
    if automaton is None:
        raise InputError(f"{source}: allows no sentence. Add transitions that lead from state {start} to {final}.")
    fillers = frozenset(filter(is_filler, automaton.words) if is_filler else ())
    files = (path.absolute(),) if path else ()
    return Grammar(automaton, source, files, fillers, language_weighted=True)


def _lines(text: str, source: str) -> Iterator[_Line]:
    """Those that are neither blank nor comments, and then one without a keyword for the end of the text."""
    for number, line in enumerate(with_plain_spaces(text).split("\n"), 1):
        fields = line.split()
        if fields and not fields[0].startswith("#"):
            yield _Line(f"{source}:{number}", fields[0].upper(), fields[1:])
    yield _Line(source, "", [])


def _declared(line: _Line, keyword: str, states: float) -> int:
    if line.keyword not in (keyword, keyword[0]) or len(line.values) != 1:
        _fail(line, f'"{keyword} NUMBER"')
    return _state(line.values[0], line, states)


def _transition(line: _Line, states: int) -> Transition:
    if line.keyword not in ("TRANSITION", "T") or len(line.values) not in (3, 4):
        _fail(line, '"TRANSITION FROM TO PROBABILITY WORD", with at most one word, or "FSG_END"')
    source = _state(line.values[0], line, states)
    target = _state(line.values[1], line, states)
    try:
        probability = float(line.values[2].replace(",", "."))  # PocketSphinx writes the locale's decimal sign
    except ValueError:
        probability = math.nan
    if not probability >= 0:
        _fail(line, "a probability from 0 to 1 after the two states")
    word = line.values[3] if len(line.values) == 4 else None
    check_readable(word or "", line.place)
    return Transition(source, target, word, math.log(min(probability or LEAST_PROBABILITY, 1.0)))


def _state(text: str, line: _Line, states: float) -> int:
    if not (text.isdecimal() and len(text) < 10 and int(text) < states):
        _fail(line, "states as whole numbers, from 0 to one less than NUM_STATES")
    return int(text)


def _fail(line: _Line, wanted: str) -> NoReturn:
    if not line.keyword:
        raise InputError(f"{line.place}: the grammar ends too soon. Write {wanted}.")
    written = " ".join([line.keyword, *line.values])
    raise InputError(f"{line.place}: cannot read {written[:80]!r}. Write {wanted}.")
