"""An automaton to a word graph: no null transitions, and sentences that start alike share their arcs."""

import math
from collections import Counter
from collections.abc import Iterator, Set

from sphinx_confidence.search.grammars.automaton import Automaton, States, normalised
from sphinx_confidence.search.graph import Arc, WordGraph

LEAST_STEPS = 50_000
STEPS_PER_TRANSITION = 5
SPARE_STEPS = 200_000  # for optional parts in a row: n of them need n * n / 2 arcs


def share_prefixes(automaton: Automaton) -> WordGraph | None:
    """With one path for each sentence, if that takes few steps. None if even a graph with more paths is too large.

    One path for each sentence can take exponentially many nodes or, with weights in loops, infinitely many.
    """
    steps = LEAST_STEPS + STEPS_PER_TRANSITION * len(automaton.transitions)
    deterministic = _Subsets(automaton, apart=frozenset()).graph(steps)
    return deterministic or _Subsets(automaton, apart=_junctions(automaton)).graph(steps + SPARE_STEPS)


def _junctions(automaton: Automaton) -> set[int]:
    """The states at which paths meet or can go on without a word. All others form trees, which merge cheaply."""
    ways_in = Counter(transition.target for transition in automaton.transitions)
    ways_in[automaton.start] += 1
    return {state for state, count in ways_in.items() if count > 1} | automaton.nulls_from.keys()


class _Subsets:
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
        """Each word that can come next, and the states that it leads to."""
        moves: dict[tuple[str, int | None], dict[int, float]] = {}
        for state, log_prob in subset:
            for _, target, word, step, _ in self.automaton.words_from.get(state, ()):
                reached = moves.setdefault((str(word), target if target in self.apart else None), {})
                reached[target] = max(log_prob + step, reached.get(target, -math.inf))
                self.steps += 1
        return ((word, reached) for (word, _), reached in moves.items())

    def enter(self, states: States) -> tuple[int, float]:
        """The node for these states, and the log probability of the null transitions that all paths take there."""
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
