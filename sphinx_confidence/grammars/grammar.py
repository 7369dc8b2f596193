"""`Grammar`, which gives a sentence's probability and tags, and the reader of PocketSphinx's FSG format."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, NoReturn

from sphinx_confidence.grammars.automaton import (
    MOST_TRANSITIONS,
    Arrival,
    Automaton,
    States,
    TagScope,
    Transition,
    determinised,
    minimised,
    normalised,
    trimmed,
)
from sphinx_confidence.grammars.graph import WordGraph, part_around
from sphinx_confidence.grammars.syntax import check_readable, with_plain_spaces
from sphinx_confidence.lexicon.text import base_word
from sphinx_confidence.records import InputError, Tag
from sphinx_confidence.snapshot import Pronunciation

MOST_REMEMBERED = 200_000  # states and transitions
LEAST_PROBABILITY = 1e-7  # in place of 0: PocketSphinx writes only six decimals

Pronounce = Callable[[str], Sequence[Pronunciation]]


@dataclass(frozen=True, eq=False)
class Grammar:
    """The sentences that may be spoken, with their probabilities and tags.

    Sentences have no fillers, and have `a` where the grammar has the pronunciation variant `a(2)`.
    """

    written: Automaton = field(repr=False)  # with fillers and variants
    source: str  # names the grammar in messages
    fillers: frozenset[str] = frozenset()
    language_weighted: bool = False  # PocketSphinx multiplies an FSG's log probabilities by `lw`, but not a JSGF's

    @property
    def words(self) -> tuple[str, ...]:
        return self._spoken.words

    @cached_property
    def has_tags(self) -> bool:
        return any(transition.tag for transition in self.written.transitions)

    def parse(self, words: Sequence[str]) -> tuple[Tag, ...] | None:
        """Returns the tags on the likeliest derivation of the words, or None unless they are a whole sentence."""
        path = self._deriver.path([base_word(word) for word in words])
        return None if path is None else _tags_on(path)

    def graph(self, pronounce: Pronounce) -> WordGraph:
        """Returns the graph of all sentences. `pronounce` must give each word at least one pronunciation."""
        return replace(self.bare_graph, pronunciations={word: tuple(pronounce(word)) for word in self.words})

    def graph_around(self, words: Sequence[str], pronounce: Pronounce, most_arcs: int) -> WordGraph:
        """Returns the sentences that sound most like the words, which may be none or only the start of a sentence.

        The words' own sentence is always there, and `most_arcs` is passed by one sentence's length at most.
        """
        return part_around(self.graph(pronounce), [base_word(word) for word in words], most_arcs)

    def respelled(self, spellings: Mapping[str, str]) -> "Grammar":
        """Returns the grammar with other words in place of these written ones."""
        return replace(self, written=self.written.respelled(lambda word: spellings.get(word, word)))

    @cached_property
    def bare_graph(self) -> WordGraph:
        """The graph of all sentences, without pronunciations."""
        return self._word_graph(self._spoken)

    def written_graph(self) -> WordGraph:
        """Returns `bare_graph` with the fillers and variants that the grammar names."""
        return self.bare_graph if self._spoken is self.written else self._word_graph(self.written)

    @cached_property
    def _spoken(self) -> Automaton:
        return self.written.respelled(lambda word: None if word in self.fillers else base_word(word))

    @cached_property
    def _deriver(self) -> "_Deriver":
        return _Deriver(self._spoken)

    def _word_graph(self, automaton: Automaton) -> WordGraph:
        graph = determinised(automaton)
        if graph is None:
            raise InputError(
                f"{self.source}: too many words can follow each other. "
                "Put fewer optional parts in a row, or use a language model."
            )
        return minimised(graph)


class _Frontier(NamedTuple):
    """All the places that some words can lead to, and the best way onward with each next word to each state."""

    arrivals: dict[int, Arrival]
    onward: dict[str, dict[int, Arrival]]
    successors: dict[str, States]

    def after(self, word: str) -> States:
        if word not in self.successors:
            reached = {state: arrival.log_prob for state, arrival in self.onward[word].items()}
            self.successors[word], _ = normalised(reached)
        return self.successors[word]


class _Deriver:
    """A Viterbi search over words. It remembers its frontiers, because a list of phrases makes the first ones wide."""

    def __init__(self, automaton: Automaton) -> None:
        self.automaton = automaton
        self._frontiers: dict[States, _Frontier] = {}
        self._remembered = 0

    def path(self, words: Sequence[str]) -> list[Transition] | None:
        """Returns the likeliest path of the words, or None unless they are a whole sentence."""
        frontiers = [self._frontier(((self.automaton.start, 0.0),))]
        for word in words:
            if word not in frontiers[-1].onward:
                return None
            frontiers.append(self._frontier(frontiers[-1].after(word)))
        if self.automaton.final not in frontiers[-1].arrivals:
            return None
        return _trace_back(frontiers, words, self.automaton.final)

    def _frontier(self, states: States) -> _Frontier:
        if frontier := self._frontiers.get(states):
            return frontier
        if self._remembered > MOST_REMEMBERED:
            self._frontiers.clear()
            self._remembered = 0
        frontier = _Frontier(self.automaton.closure(states), {}, {})
        for state, arrival in frontier.arrivals.items():
            transitions = self.automaton.words_from.get(state, ())
            self._remembered += 1 + len(transitions)
            for transition in transitions:
                reached = frontier.onward.setdefault(str(transition.word), {})
                log_prob = arrival.log_prob + transition.log_prob
                if transition.target not in reached or log_prob > reached[transition.target].log_prob:
                    reached[transition.target] = Arrival(log_prob, transition)
        self._frontiers[states] = frontier
        return frontier


def _trace_back(frontiers: list[_Frontier], words: Sequence[str], state: int) -> list[Transition]:
    path: list[Transition] = []
    position = len(words)
    while True:
        transition = frontiers[position].arrivals[state].transition
        if transition is None and position > 0:
            position -= 1
            transition = frontiers[position].onward[words[position]][state].transition
        if transition is None:
            return path[::-1]
        path.append(transition)
        state = transition.source


def _tags_on(path: Sequence[Transition]) -> tuple[Tag, ...]:
    """Returns the path's tags in the order in which they end, so each comes after those within it, as in the text."""
    tags = []
    opened: list[tuple[TagScope, int]] = []
    spoken = 0
    for transition in path:
        if transition.tag:
            opened.append((transition.tag, spoken))
        if transition.word:
            spoken += 1
        while opened and opened[-1][0].end == transition.target:
            scope, first = opened.pop()
            tags.append(Tag(scope.text, first, spoken - 1))
    return tuple(tags)


class _FsgLine(NamedTuple):
    place: str
    keyword: str
    values: list[str]


def parse_fsg(text: str, is_filler: Callable[[str], bool] | None = None, *, path: Path | None = None) -> Grammar:
    """Returns the grammar in an FSG file's text. `is_filler` tells the words for silence and noise from the others."""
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
    return Grammar(automaton, source, fillers, language_weighted=True)


def _lines(text: str, source: str) -> Iterator[_FsgLine]:
    """Yields the lines that are neither blank nor comments, and then one without a keyword for the end of the text."""
    for number, line in enumerate(with_plain_spaces(text).split("\n"), 1):
        fields = line.split()
        if fields and not fields[0].startswith("#"):
            yield _FsgLine(f"{source}:{number}", fields[0].upper(), fields[1:])
    yield _FsgLine(source, "", [])


def _declared(line: _FsgLine, keyword: str, states: float) -> int:
    if line.keyword not in (keyword, keyword[0]) or len(line.values) != 1:
        _fail(line, f'"{keyword} NUMBER"')
    return _state(line.values[0], line, states)


def _transition(line: _FsgLine, states: int) -> Transition:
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


def _state(text: str, line: _FsgLine, states: float) -> int:
    if not (text.isdecimal() and len(text) < 10 and int(text) < states):
        _fail(line, "states as whole numbers, from 0 to one less than NUM_STATES")
    return int(text)


def _fail(line: _FsgLine, wanted: str) -> NoReturn:
    if not line.keyword:
        raise InputError(f"{line.place}: the grammar ends too soon. Write {wanted}.")
    written = " ".join([line.keyword, *line.values])
    raise InputError(f"{line.place}: cannot read {written[:80]!r}. Write {wanted}.")
