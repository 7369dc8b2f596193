"""A grammar as states and transitions, which may be null (without a word) and may start a tag."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

MOST_TRANSITIONS = 1_000_000
DECIMALS = 9  # log probabilities that agree this far are equal

States = tuple[tuple[int, float], ...]  # each with a log probability


class TagScope(NamedTuple):
    """A tag covers the words from the transition that carries it until the path next reaches the state `end`."""

    text: str
    end: int


class Transition(NamedTuple):
    source: int
    target: int
    word: str | None
    log_prob: float  # nats, never above 0
    tag: TagScope | None = None  # only on null transitions


class Arrival(NamedTuple):
    """The best way to a state: its log probability, and its last transition unless it started there."""

    log_prob: float
    transition: Transition | None


@dataclass(frozen=True, eq=False)
class Automaton:
    """A sentence is a path from `start` to `final`. As in PocketSphinx, its probability is that of its best path."""

    transitions: tuple[Transition, ...]
    start: int
    final: int

    @cached_property
    def words(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each.word for each in self.transitions if each.word))

    @cached_property
    def nulls_from(self) -> dict[int, list[Transition]]:
        return _by_source(each for each in self.transitions if not each.word)

    @cached_property
    def words_from(self) -> dict[int, list[Transition]]:
        return _by_source(each for each in self.transitions if each.word)

    def closure(self, states: States) -> dict[int, Arrival]:
        """Where null transitions lead from these states."""
        arrivals = {state: Arrival(log_prob, None) for state, log_prob in states}
        queue = sorted((-arrival.log_prob, state) for state, arrival in arrivals.items() if state in self.nulls_from)
        while queue:
            cost, state = heapq.heappop(queue)
            if -cost < arrivals[state].log_prob:
                continue
            for null in self.nulls_from[state]:
                log_prob = null.log_prob - cost
                if null.target not in arrivals or log_prob > arrivals[null.target].log_prob:
                    arrivals[null.target] = Arrival(log_prob, null)
                    if null.target in self.nulls_from:
                        heapq.heappush(queue, (-log_prob, null.target))
        return arrivals

    def respelled(self, spell: Callable[[str], str | None]) -> "Automaton":
        """With another word in place of each, or with a null transition where `spell` gives None."""
        spellings: dict[str | None, str | None] = {word: spell(word) for word in self.words}
        if all(word == spelling for word, spelling in spellings.items()):
            return self
        transitions = (each._replace(word=spellings.get(each.word)) for each in self.transitions)
        useful = (each for each in transitions if each.word or each.tag or each.source != each.target)
        return Automaton(tuple(dict.fromkeys(useful)), self.start, self.final)


def normalised(log_probs: dict[int, float]) -> tuple[States, float]:
    """The states with the best log probability taken off, and that log probability."""
    best = max(log_probs.values())
    return tuple(sorted([(state, round(log_prob - best, DECIMALS)) for state, log_prob in log_probs.items()])), best


def trimmed(transitions: list[Transition], start: int, final: int) -> Automaton | None:
    """With only the transitions that some sentence takes. None if there is no sentence."""
    successors = defaultdict(list)
    predecessors = defaultdict(list)
    for transition in transitions:
        successors[transition.source].append(transition.target)
        predecessors[transition.target].append(transition.source)
    live = _reachable(start, successors) & _reachable(final, predecessors)
    if not live:
        return None
    return Automaton(tuple(each for each in transitions if each.source in live and each.target in live), start, final)


def _reachable(origin: int, neighbours: Mapping[int, list[int]]) -> set[int]:
    found = {origin}
    pending = [origin]
    while pending:
        for state in neighbours.get(pending.pop(), ()):
            if state not in found:
                found.add(state)
                pending.append(state)
    return found


def _by_source(transitions: Iterable[Transition]) -> dict[int, list[Transition]]:
    grouped: dict[int, list[Transition]] = {}
    for transition in transitions:
        grouped.setdefault(transition.source, []).append(transition)
    return grouped
