"""A grammar of a prompt that allows repeats, restarts, skips and other speech, and the best path through it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from sphinx_confidence.arrays import Floats, Ints
from sphinx_confidence.disfluency.frames import SOUNDS, Frames
from sphinx_confidence.disfluency.prompt import PromptWord

STATES = 3  # of a phone
FURTHEST_RESTART = 3  # words before the one being spoken

# Columns of the scores that follow those of the base states.
SILENCE, FILLED, ANY_SPEECH, ANYTHING = range(-4, 0)
# For each frame, in nats against its likeliest state.
WORST_FIT, FILLED_FIT, UNKNOWN_FIT, STRAY_FIT = -7.0, -1.0, -1.5, -3.0
LOUD_SILENCE_FIT = -2.0  # the network takes a lone consonant for silence
# For each move, in nats.
PAUSE_COST, INNER_PAUSE_COST, RESTART_COST, EXTRA_COST, SKIP_COST, LOST_COST = 2.0, 5.0, 8.0, 12.0, 20.0, 35.0


class Role(IntEnum):
    PHONE = 0
    PAUSE = 1  # before the word
    INNER_PAUSE = 2
    RESTART = 3  # on the way back to the start of the word
    EXTRA = 4  # a sound before the word that the prompt lacks
    LOST = 5  # off the prompt altogether


@dataclass(frozen=True)
class State:
    role: Role
    word: int  # its place in the prompt; -1 when lost
    column: int
    variant: int = 0
    step: int = 0  # states of this pronunciation that come before


LOST = State(Role.LOST, -1, ANYTHING)


def frame_scores(frames: Frames, window: slice) -> Floats:
    """[frame, column]. A state shares in its phone's posterior, as a held sound passes through states in any order."""
    scores = np.log(
        0.8 * np.exp(frames.states[window].astype(np.float32)) + frames.phones[window].repeat(STATES, 1) / 15
    )
    fillers = np.isin(frames.names, SOUNDS["silence"].split()).repeat(STATES)
    scores += np.outer(~frames.quiet[window], fillers) * LOUD_SILENCE_FIT
    scores = np.maximum(scores - scores.max(axis=1, keepdims=True), WORST_FIT)
    silence, schwa = (scores[:, STATES * frames.names.index(name) :][:, :STATES].max(axis=1) for name in ("SIL", "AH"))
    silence = np.where(frames.quiet[window], silence / 7, silence)
    filled, speech = np.maximum(silence, schwa + FILLED_FIT), np.where(frames.quiet[window], STRAY_FIT, UNKNOWN_FIT)
    return np.column_stack([scores, silence, filled, speech, np.maximum(silence, STRAY_FIT)]).astype(np.float32)


class Grammar:
    def __init__(self, prompt: Sequence[PromptWord], places: Sequence[int]) -> None:
        """Of the prompt's words at the given places."""
        self._ids = {LOST: 0}
        self._arcs = [(0, 0, 0.0)]  # to, from, cost
        ends: list[State] = []
        for place in places:
            ends = self._add_word(prompt, place, ends)
        for end in ends:
            self._link(end, LOST, 0.0)
        self.states = list(self._ids)

    def _link(self, source: State, target: State, cost: float) -> None:
        for state in (source, target):
            if state not in self._ids:
                self._ids[state] = index = len(self._ids)
                self._arcs.append((index, index, 0.0))
        self._arcs.append((self._ids[target], self._ids[source], cost))

    def _add_word(self, prompt: Sequence[PromptWord], place: int, arrivals: list[State]) -> list[State]:
        """Returns the states in which the word ends."""
        pause, extra = State(Role.PAUSE, place, SILENCE), State(Role.EXTRA, place, ANYTHING)
        restart, known = State(Role.RESTART, place, FILLED), prompt[place].pronunciations
        if (skipped := State(Role.PAUSE, place - 1, SILENCE)) in self._ids:
            self._link(skipped, pause, SKIP_COST)
        self._link(LOST, pause, LOST_COST if place else 0.0)
        self._link(pause, LOST, LOST_COST)
        self._link(pause, extra, EXTRA_COST)
        for arrival in arrivals:
            self._link(arrival, pause, PAUSE_COST)
        entries = [*arrivals, pause, extra, *([restart] if known else [])]
        chains = [[phone * STATES + i for phone in phones for i in range(STATES)] for phones in known]
        ends = []
        for variant, columns in enumerate(chains or [[ANY_SPEECH] * 2 * STATES]):
            chain = [State(Role.PHONE, place, column, variant, step) for step, column in enumerate(columns)]
            for entry in entries:
                self._link(entry, chain[0], 0.0)
            for source, target in zip(chain, chain[1:], strict=False):
                self._link(source, target, 0.0)
                if known and target.step % STATES == 0:
                    inner = State(Role.INNER_PAUSE, place, SILENCE, variant, source.step)
                    self._link(source, inner, INNER_PAUSE_COST)
                    self._link(inner, target, 0.0)
                    self._link(source, restart, RESTART_COST)
            ends.append(chain[-1])
            for back in range(FURTHEST_RESTART + 1 if known else 0):
                if (earlier := State(Role.RESTART, place - back, FILLED)) in self._ids:
                    self._link(chain[-1], earlier, RESTART_COST * (1 + back / 2))
        return ends

    def best_path(self, scores: Floats, start: State) -> Ints:
        """Indices of `states`. The path may end anywhere."""
        arcs = np.array(sorted(self._arcs))
        sources, costs = arcs[:, 1].astype(np.intp), arcs[:, 2].astype(np.float32)
        edges = arcs[:, 0].searchsorted(np.arange(len(self.states) + 1))
        best = np.empty((len(scores) + 1, len(self.states)), dtype=np.float32)
        best[0], best[1:] = -np.inf, scores[:, [state.column for state in self.states]]
        best[0, self._ids[start]] = 0
        for before, now in zip(best, best[1:], strict=False):
            now += np.maximum.reduceat(before.take(sources) - costs, edges[:-1])
        path = [int(best[-1].argmax())]
        for before in best[-2:0:-1]:
            arriving = slice(edges[path[-1]], edges[path[-1] + 1])
            path.append(sources[arriving][(before[sources[arriving]] - costs[arriving]).argmax()])
        return np.array(path[::-1])
