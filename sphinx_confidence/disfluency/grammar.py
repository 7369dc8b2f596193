"""A passage of the prompt as a graph for the second search, with restarts, pauses inside words and extra sounds.

Each phone is a chain of its own, so that the speaker can pause or start again after any of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from sphinx_confidence.arrays import Floats
from sphinx_confidence.disfluency.frames import SOUNDS, Frames
from sphinx_confidence.disfluency.prompt import PromptWord
from sphinx_confidence.search.compiling import Chain, CompiledGraph
from sphinx_confidence.search.graph import Arc
from sphinx_confidence.search.scores import FrameScores
from sphinx_confidence.search.trellis import Jumps, StateGraph

STATES = 3  # of a phone
FURTHEST_RESTART = 3  # words before the one being spoken
UNSPELT_PHONES = 2  # of any speech, which stand for a word whose sounds nobody knows

# Columns of the scores that follow those of the base states.
SILENCE, FILLED, ANY_SPEECH, ANYTHING = range(-4, 0)
# For each frame, in nats against its likeliest state.
WORST_FIT = -7.0
FILLED_FIT = -1.0
UNKNOWN_FIT = -1.5
STRAY_FIT = -3.0
LOUD_SILENCE_FIT = -2.0  # the network takes a lone consonant for silence
# For each move, in nats.
PAUSE = -2.0
INNER_PAUSE = -5.0
RESTART = -8.0
EXTRA = -12.0
SKIP = -14.0
SKIP_EACH = -8.0
BROKEN_OFF = -8.0  # the recording ends inside a word


class Role(IntEnum):
    PHONE = 0
    PAUSE = 1  # before the word
    INNER_PAUSE = 2
    RESTART = 3  # on the way back to the start of the word
    EXTRA = 4  # a sound before the word that the prompt lacks
    LOST = 5  # off the prompt altogether


@dataclass(frozen=True)
class Move:
    """What a chain of the graph stands for."""

    role: Role
    columns: tuple[int, ...]  # of its states
    place: int = -1  # of its word among the prompt's; known only inside a word
    step: int = 0  # states of the word that come before
    size: int = 2 * STATES  # and all its states


def tolerant_scores(frames: Frames, window: slice) -> FrameScores:
    """A state shares in its phone's posterior, as a held sound passes through the states in any order."""
    quiet = frames.quiet[window]
    own = np.exp(frames.states[window].astype(np.float32))
    scores = np.log(0.8 * own + 0.2 * frames.phones[window].repeat(STATES, axis=1) / STATES)
    fillers = np.isin(frames.names, SOUNDS["silence"].split()).repeat(STATES)
    scores += np.outer(~quiet, fillers) * LOUD_SILENCE_FIT
    scores = np.maximum(scores - scores.max(axis=1, keepdims=True), WORST_FIT)

    def fit(phone: str) -> Floats:
        first = STATES * frames.names.index(phone)
        return scores[:, first : first + STATES].max(axis=1)

    silence = np.where(quiet, fit("SIL") / 7, fit("SIL"))
    filled = np.maximum(silence, fit("AH") + FILLED_FIT)
    any_speech = np.where(quiet, STRAY_FIT, UNKNOWN_FIT)
    table = np.column_stack([scores, silence, filled, any_speech, np.maximum(silence, STRAY_FIT)]).astype(np.float32)
    no_neighbours = np.zeros((len(table), 1), dtype=np.float32)
    return FrameScores(table, no_neighbours, no_neighbours)


class Grammar:
    """Node i comes before the i-th word of the passage. The nodes inside words have higher numbers."""

    def __init__(self, words: Sequence[PromptWord], places: Sequence[int], names: Sequence[str]) -> None:
        """Of the prompt's words at the given places. `names` are those of the phones."""
        self.moves: dict[Chain, Move] = {}
        self._names = names
        self._stops = len(places) + 1
        self._nodes = self._stops
        for node in range(self._stops):
            self._link(node, node, PAUSE, Move(Role.PAUSE, (SILENCE,)))
            self._link(node, node, EXTRA, Move(Role.EXTRA, (ANYTHING,)))
        for node, place in enumerate(places):
            self._add_word(node, place, words[place])
            for back in range(min(FURTHEST_RESTART, node) + 1):
                in_a_row = places[node - back] == place - back
                if in_a_row and words[place].pronunciations and words[place - back].pronunciations:
                    self._link(node + 1, node - back, RESTART * (1 + back / 2), Move(Role.RESTART, (FILLED,)))

    def compiled(self, first: int, last: int) -> CompiledGraph:
        """Leaving out the words before the `first` one of the passage, or after the `last`, costs nothing."""
        for node in range(1, first + 1):
            self._link(0, node, PAUSE, Move(Role.PAUSE, (SILENCE,)))
        finals = np.full(self._nodes, BROKEN_OFF)
        finals[: self._stops] = 0
        finals[: last + 1] = SKIP + SKIP_EACH * np.arange(last + 1, 0, -1)
        chains = sorted(self.moves, key=lambda chain: chain.arc.target)
        own = np.array([column for chain in chains for column in self.moves[chain].columns])
        states = StateGraph(
            sources=np.array([chain.arc.source for chain in chains]),
            targets=np.array([chain.arc.target for chain in chains]),
            log_probs=np.array([chain.arc.log_prob for chain in chains]),
            sizes=np.array([len(self.moves[chain].columns) for chain in chains]),
            columns=np.outer(own, [1, 0, 0]),
            finals=finals,
            jumps=Jumps(np.arange(self._stops), SKIP, SKIP_EACH),
        )
        return CompiledGraph(chains, states)

    def _add_word(self, node: int, place: int, word: PromptWord) -> None:
        if not word.pronunciations:
            self._link(node, node + 1, 0.0, Move(Role.PHONE, (ANY_SPEECH,) * UNSPELT_PHONES * STATES, place))
        for variant, phones in enumerate(word.pronunciations):
            size = STATES * len(phones)
            inner = range(self._nodes, self._nodes + len(phones) - 1)
            self._nodes = inner.stop
            nodes = [node, *inner, node + 1]
            for i, phone in enumerate(phones):
                first = STATES * self._names.index(phone)
                move = Move(Role.PHONE, tuple(range(first, first + STATES)), place, STATES * i, size)
                self._link(nodes[i], nodes[i + 1], 0.0, move, variant)
            for done, at in enumerate(inner, 1):
                self._link(at, at, INNER_PAUSE, Move(Role.INNER_PAUSE, (SILENCE,), place, STATES * done - 1, size))
                self._link(at, node, RESTART, Move(Role.RESTART, (FILLED,)))

    def _link(self, source: int, target: int, log_prob: float, move: Move, variant: int = 0) -> None:
        self.moves[Chain(Arc(source, target, move.role.name, log_prob), variant)] = move
