"""A grammar as an automaton with tags, and its determinisation and minimisation to a word graph.

OpenFst, as kaldifst wraps it, cannot do this work: it bounds states but not arcs, so it cannot refuse a long run of
optional words, and its minimisation pushes the weights, which changes what PocketSphinx prunes.
"""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from sphinx_confidence.grammars.graph import Arc, WordGraph, arcs_from, routes_to_end

MOST_TRANSITIONS = 1_000_000
DECIMALS = 9  # log probabilities that agree this far are equal
MERGING_DECIMALS = 6  # the same in minimisation, whose sums run along whole paths
# Determinisation is given up after so many steps.
LEAST_STEPS = 50_000
STEPS_PER_TRANSITION = 5
SPARE_STEPS = 200_000  # for optional parts in a row: n of them need n * n / 2 arcs

States = tuple[tuple[int, float], ...]  # each with a log probability


class TagScope(NamedTuple):
    """A tag, which covers the words from the transition that carries it until the path next reaches `end`."""

    text: str
    end: int
    numbers: range | None = None  # if set, this is no tag: the words say one of these numbers


class Transition(NamedTuple):
    """A step between two states. Without a word it is a null (epsilon) transition."""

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
    """A weighted acceptor. As in PocketSphinx, a sentence's probability is that of its best path to `final`."""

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
        """Returns the best way to each state that null transitions lead to from these, themselves included."""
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
        """Returns the automaton with another word in place of each, or a null transition where `spell` gives None."""
        spellings: dict[str | None, str | None] = {word: spell(word) for word in self.words}
        if all(word == spelling for word, spelling in spellings.items()):
            return self
        transitions = (each._replace(word=spellings.get(each.word)) for each in self.transitions)
        useful = (each for each in transitions if each.word or each.tag or each.source != each.target)
        return Automaton(tuple(dict.fromkeys(useful)), self.start, self.final)


def normalised(log_probs: dict[int, float]) -> tuple[States, float]:
    """Returns the states with the best log probability taken off, and that log probability."""
    best = max(log_probs.values())
    return tuple(sorted([(state, round(log_prob - best, DECIMALS)) for state, log_prob in log_probs.items()])), best


def trimmed(transitions: list[Transition], start: int, final: int) -> Automaton | None:
    """Returns the automaton of the transitions that some sentence takes, or None if there is no sentence."""
    successors = defaultdict(list)
    predecessors = defaultdict(list)
    for transition in transitions:
        successors[transition.source].append(transition.target)
        predecessors[transition.target].append(transition.source)
    live = _reachable(start, successors) & _reachable(final, predecessors)
    if not live:
        return None
    return Automaton(tuple(each for each in transitions if each.source in live and each.target in live), start, final)


def phrase_graph(phrases: Iterable[str]) -> WordGraph:
    """Returns the smallest graph of these phrases, without weights."""
    targets: dict[tuple[int, str], int] = {}
    finals = {}
    for phrase in phrases:
        node = 0
        for word in phrase.split():
            node = targets.setdefault((node, word), len(targets) + 1)
        finals[node] = 0.0
    arcs = tuple(Arc(source, target, word) for (source, word), target in targets.items())
    return minimised(WordGraph(len(targets) + 1, arcs, finals, {}))


def spliced(graph: WordGraph, source: int, target: int, new_states: Iterator[int]) -> list[Transition]:
    """Returns transitions that lead from one state to another through a copy of a `phrase_graph`."""
    states = [source, *(next(new_states) for _ in range(1, graph.nodes))]
    words = [Transition(states[arc.source], states[arc.target], arc.word, 0.0) for arc in graph.arcs]
    return words + [Transition(states[node], target, None, 0.0) for node in graph.finals]


def with_loops(graph: WordGraph, phrases: Iterable[str]) -> WordGraph:
    """Returns the graph in which these phrases may also be said at every node, at no cost."""
    loop = phrase_graph(phrases)
    inner = sorted({arc.source for arc in loop.arcs} - {0})
    arcs = list(graph.arcs)
    for node in range(graph.nodes):
        own = {0: node} | {each: graph.nodes + node * len(inner) + i for i, each in enumerate(inner)}
        arcs += [Arc(own[arc.source], own[arc.target], arc.word) for arc in loop.arcs if arc.target in own]
        arcs += [Arc(own[arc.source], node, arc.word) for arc in loop.arcs if arc.target in loop.finals]
    return WordGraph(graph.nodes * (1 + len(inner)), tuple(arcs), graph.finals, graph.pronunciations)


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


def determinised(automaton: Automaton) -> WordGraph | None:
    """Returns a graph with one path for each sentence, or else one with more paths, or None if both are too large.

    One path for each sentence can take exponentially many nodes or, with weights in loops, infinitely many.
    """
    steps = LEAST_STEPS + STEPS_PER_TRANSITION * len(automaton.transitions)
    deterministic = _SubsetConstruction(automaton, apart=frozenset()).graph(steps)
    return deterministic or _SubsetConstruction(automaton, apart=_junctions(automaton)).graph(steps + SPARE_STEPS)


def _junctions(automaton: Automaton) -> set[int]:
    """Returns the states where paths meet or can go on without a word. The rest form trees, which merge cheaply."""
    ways_in = Counter(transition.target for transition in automaton.transitions)
    ways_in[automaton.start] += 1
    return {state for state, count in ways_in.items() if count > 1} | automaton.nulls_from.keys()


class _SubsetConstruction:
    """The weighted subset construction: a node stands for the states that the same words lead to.

    A state in `apart` does not share its node with others that the same word leads to.
    """

    def __init__(self, automaton: Automaton, apart: Set[int]) -> None:
        self.automaton = automaton
        self.apart = apart
        self.steps = 0
        self.subsets: list[States] = []  # by node
        self.nodes: dict[States, int] = {}
        self.entered: dict[States, tuple[int, float]] = {}

    def graph(self, most_steps: int) -> WordGraph | None:
        start = self.automaton.closure(((self.automaton.start, 0.0),))
        self.subsets.append(tuple((state, arrival.log_prob) for state, arrival in start.items()))
        arcs = []
        finals = {}
        for node, subset in enumerate(self.subsets):  # the list grows as nodes are found
            if (ending := dict(subset).get(self.automaton.final)) is not None:
                finals[node] = ending
            for word, reached in self.moves(subset):
                states, best = normalised(reached)
                target, rest = self.enter(states)
                arcs.append(Arc(node, target, word, best + rest))
                if self.steps > most_steps:
                    return None
        return WordGraph(len(self.subsets), tuple(arcs), finals, {})

    def moves(self, subset: States) -> Iterator[tuple[str, dict[int, float]]]:
        """Yields each word that can come next, and the states that it leads to."""
        moves: dict[tuple[str, int | None], dict[int, float]] = {}
        for state, log_prob in subset:
            for _, target, word, step, _ in self.automaton.words_from.get(state, ()):
                reached = moves.setdefault((str(word), target if target in self.apart else None), {})
                reached[target] = max(log_prob + step, reached.get(target, -math.inf))
                self.steps += 1
        return ((word, reached) for (word, _), reached in moves.items())

    def enter(self, states: States) -> tuple[int, float]:
        """Returns the node for these states, and the log probability of the null transitions that all paths take."""
        if states not in self.entered:
            closure = self.automaton.closure(states)
            self.steps += len(closure)
            useful = {
                state: arrival.log_prob
                for state, arrival in closure.items()
                if state in self.automaton.words_from or state == self.automaton.final
            }
            subset, best = normalised(useful)
            if subset not in self.nodes:
                self.nodes[subset] = len(self.subsets)
                self.subsets.append(subset)
            self.entered[states] = (self.nodes[subset], best)
        return self.entered[states]


def minimised(graph: WordGraph) -> WordGraph:
    """Returns the graph with nodes merged whose ways to the end differ by a constant, which moves to the arcs in.

    It takes one pass, so within loops it may miss some.
    """
    leaving = arcs_from(graph)
    final_costs = {node: -log_prob for node, log_prob in graph.finals.items()}
    to_end = routes_to_end(graph, [-arc.log_prob for arc in graph.arcs], final_costs).costs
    kept = _representatives(graph, leaving, to_end)
    numbers = {0: 0}
    order = [0]
    arcs: dict[tuple[int, int, str], Arc] = {}
    for node in order:  # the list grows as nodes are found
        for index in leaving[node]:
            arc = graph.arcs[index]
            target = kept[arc.target]
            if target not in numbers:
                numbers[target] = len(order)
                order.append(target)
            log_prob = arc.log_prob + (to_end[target] - to_end[arc.target])
            key = (numbers[node], numbers[target], arc.word)
            if key not in arcs or log_prob > arcs[key].log_prob:
                arcs[key] = Arc(*key, log_prob)
    finals = {numbers[node]: graph.finals[node] for node in order if node in graph.finals}
    return WordGraph(len(order), tuple(arcs.values()), finals, graph.pronunciations)


def _representatives(graph: WordGraph, leaving: list[list[int]], to_end: list[float]) -> list[int]:
    """Returns for each node the one that stands for all like it: that with the best way to the end, so no arc gains."""
    groups = list(range(graph.nodes))
    by_future: dict[Hashable, int] = {}
    for node in _successors_first(graph, leaving):
        if node == 0:  # no arc leads into the start, to take up a constant
            continue
        arcs = [graph.arcs[index] for index in leaving[node]]
        onward = frozenset(
            (arc.word, groups[arc.target], round(arc.log_prob - to_end[arc.target] + to_end[node], MERGING_DECIMALS))
            for arc in arcs
        )
        ending = round(graph.finals[node] + to_end[node], MERGING_DECIMALS) if node in graph.finals else None
        groups[node] = by_future.setdefault((onward, ending), node)
    best: dict[int, int] = {}
    for node in sorted(range(graph.nodes), key=to_end.__getitem__):
        best.setdefault(groups[node], node)
    return [best[group] for group in groups]


def _successors_first(graph: WordGraph, leaving: list[list[int]]) -> Iterator[int]:
    """Yields each node after those that it leads to, as far as loops allow."""
    seen = {0}
    stack = [(0, iter(leaving[0]))]
    while stack:
        node, untried = stack[-1]
        for index in untried:
            target = graph.arcs[index].target
            if target not in seen:
                seen.add(target)
                stack.append((target, iter(leaving[target])))
                break
        else:
            stack.pop()
            yield node
