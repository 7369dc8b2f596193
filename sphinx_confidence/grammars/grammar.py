"""`Grammar`, which gives a sentence's probability and meaning, and the reader of PocketSphinx's FSG format."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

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
    with_loops,
)
from sphinx_confidence.grammars.graph import WordGraph, part_around
from sphinx_confidence.grammars.syntax import check_readable, with_plain_spaces
from sphinx_confidence.lexicon.numbers import range_readings
from sphinx_confidence.lexicon.text import base_word
from sphinx_confidence.records import InputError, Tag
from sphinx_confidence.snapshot import Pronunciation

MOST_REMEMBERED = 200_000  # states and transitions
LEAST_PROBABILITY = 1e-7  # in place of 0: PocketSphinx writes only six decimals
PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(\.[0-9]+)?")  # "007" is a code

Pronounce = Callable[[str], Sequence[Pronunciation]]


@dataclass(frozen=True)
class Interpretation:
    """What a sentence tells a program to do."""

    meaning: tuple[str, ...]  # the same for all sentences that tell it the same
    acted_on: tuple[int, ...]  # the places of the words that must be right
    tags: tuple[Tag, ...] = ()
    slots: dict[str, Any] = field(default_factory=dict)
    intent: str | None = None

    def around(self, skipped: Sequence[int], count: int) -> "Interpretation":
        """Returns the same for a sentence of `count` words, which also has ignored ones at the places `skipped`.

        Those must be right too: one that is not stands for some other word, such as "don't".
        """
        places = [place for place in range(count + 1) if place not in skipped]

        def moved(tag: Tag) -> Tag:
            first = places[tag.first]
            return replace(tag, first=first, last=places[tag.last] if tag.first <= tag.last else first - 1)

        acted_on = sorted([*skipped, *(places[place] for place in self.acted_on)])
        return replace(self, acted_on=tuple(acted_on), tags=tuple(map(moved, self.tags)))


@dataclass(frozen=True, eq=False)
class Grammar:
    """The sentences that may be spoken, with their probabilities and tags.

    Sentences have no fillers, and have `a` where the grammar has the pronunciation variant `a(2)`.
    """

    written: Automaton = field(repr=False)  # with fillers and variants
    source: str  # names the grammar in messages
    fillers: frozenset[str] = frozenset()
    language_weighted: bool = False  # PocketSphinx multiplies an FSG's log probabilities by `lw`, but not a JSGF's
    ignored: tuple[tuple[str, ...], ...] = ()  # phrases that may stand anywhere, and mean nothing
    interpreter: Callable[[tuple[str, ...]], Interpretation | None] | None = None  # takes the place of tags

    @property
    def words(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(chain(self._spoken.words, *self.ignored)))

    @property
    def written_words(self) -> tuple[str, ...]:
        """`words`, with the fillers and variants that the grammar names."""
        return tuple(dict.fromkeys(chain(self.written.words, *self.ignored)))

    @cached_property
    def is_literal(self) -> bool:
        """Whether a sentence means just its words, so that no two mean the same."""
        return not (self.ignored or self.interpreter or any(each.tag for each in self.written.transitions))

    def parse(self, words: Sequence[str]) -> tuple[Tag, ...] | None:
        """Returns the tags on the likeliest derivation of the words, or None unless they are a whole sentence."""
        interpretation = self.interpret(words)
        return interpretation.tags if interpretation else None

    def interpret(self, words: Sequence[str]) -> Interpretation | None:
        """Returns what the words mean, or None unless they are a whole sentence."""
        words = [base_word(word) for word in words]
        skipped = self._deriver.skipped(words, self.ignored) if self.ignored else ()
        kept = tuple(word for place, word in enumerate(words) if place not in skipped)
        path = self._deriver.path(kept)
        if path is None:
            return None
        found = self.interpreter(kept) if self.interpreter else _by_tags(path, kept)
        return found.around(skipped, len(words)) if found and skipped else found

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
        ignored = tuple(tuple(base_word(spellings.get(word, word)) for word in phrase) for phrase in self.ignored)
        return replace(self, written=self.written.respelled(lambda word: spellings.get(word, word)), ignored=ignored)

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
        graph = minimised(graph)
        if graph.nodes * sum(map(len, self.ignored)) > MOST_TRANSITIONS:
            raise InputError(f"{self.source}: is too large to ignore so many words everywhere in it. Ignore fewer.")
        return with_loops(graph, map(" ".join, self.ignored)) if self.ignored else graph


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

    def skipped(self, words: Sequence[str], ignored: Sequence[tuple[str, ...]]) -> tuple[int, ...]:
        """Returns the places of the fewest words, in `ignored` phrases, without which the rest is a sentence."""
        ways: list[dict[States, tuple[int, ...]]] = [{((self.automaton.start, 0.0),): ()}, *({} for _ in words)]
        for place, word in enumerate(words):
            ends = [place + len(phrase) for phrase in ignored if tuple(words[place : place + len(phrase)]) == phrase]
            for states, skipped in ways[place].items():
                steps = [(end, states, (*skipped, *range(place, end))) for end in ends]
                if word in (frontier := self._frontier(states)).onward:
                    steps.append((place + 1, frontier.after(word), skipped))
                for end, reached, places in steps:
                    ways[end][reached] = min(ways[end].get(reached, places), places, key=len)
        whole = [way for states, way in ways[-1].items() if self.automaton.final in self._frontier(states).arrivals]
        return min(whole, key=len, default=())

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


def _by_tags(path: Sequence[Transition], words: Sequence[str]) -> Interpretation:
    """Returns what the path's tags mean, or else its words. A number means the same however it is said."""
    tags = []
    numbers = {}
    said = list(words)  # with each number's digits in place of its first word, and "" in place of the others
    for scope, first, end in _scopes_on(path):
        if scope.numbers is None:
            tags.append(Tag(scope.text, first, end - 1))
        elif (number := range_readings(scope.numbers).get(" ".join(words[first:end]).lower())) is not None:
            numbers[first, end] = number
            said[first:end] = [str(number), *[""] * (end - first - 1)]
    slots: dict[str, Any] = {}
    meaning: list[str] = []
    for tag in tags:
        under = slice(tag.first, tag.last + 1)
        name, is_given, value = (part.strip() for part in tag.text.partition("="))
        slots[name] = _typed(value) if is_given else numbers.get((under.start, under.stop), " ".join(words[under]))
        # One tag may stand for many sayings, as in (on | off) {power}; then the words that it covers are its value.
        meaning += [tag.text, *filter(None, said[under])]
    acted_on = [place for tag in tags for place in range(tag.first, tag.last + 1)] or range(len(words))
    return Interpretation(tuple(meaning or filter(None, said)), tuple(acted_on), tuple(tags), slots)


def _typed(value: str) -> int | float | str:
    """Returns the value in {name=value}: as a number if it is written as one, so that it can stand beside a range."""
    if match := PLAIN_NUMBER.fullmatch(value):
        return float(value) if match[1] else int(value)
    return value


def _scopes_on(path: Sequence[Transition]) -> Iterator[tuple[TagScope, int, int]]:
    """Yields each scope with the slice of its words when it ends, so after those within it, as in the text."""
    opened: list[tuple[TagScope, int]] = []
    spoken = 0
    for transition in path:
        if transition.tag:
            opened.append((transition.tag, spoken))
        if transition.word:
            spoken += 1
        while opened and opened[-1][0].end == transition.target:
            yield *opened.pop(), spoken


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
