"""The likeliest path of a sentence through an automaton, and the tags on it."""

from collections.abc import Sequence
from typing import NamedTuple

from sphinx_confidence.records import Tag
from sphinx_confidence.search.grammars.automaton import Arrival, Automaton, States, TagScope, Transition, normalised

MOST_REMEMBERED = 200_000  # states and transitions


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


class Deriver:
    """A Viterbi search over words. It remembers its frontiers, because a list of phrases makes the first ones wide."""

    def __init__(self, automaton: Automaton) -> None:
        self.automaton = automaton
        self._frontiers: dict[States, _Frontier] = {}
        self._remembered = 0

    def path(self, words: Sequence[str]) -> list[Transition] | None:
        """None unless the words are a whole sentence."""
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


def tags_on(path: Sequence[Transition]) -> tuple[Tag, ...]:
    """In the order in which they end, so a tag comes after those within it, as it does in the grammar's text."""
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
