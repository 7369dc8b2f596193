"""Where in the prompt the speaker is at each frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sphinx_confidence.acoustics.viterbi import Chains, state_durations
from sphinx_confidence.arrays import Bools, Floats, Ints
from sphinx_confidence.disfluency.frames import Analyser, Frames
from sphinx_confidence.disfluency.grammar import STATES, STRAY_FIT, Grammar, Role, tolerant_scores
from sphinx_confidence.disfluency.passages import Passage, passages, place_items
from sphinx_confidence.disfluency.prompt import Prompt, PromptWord, places_of, spoken_words
from sphinx_confidence.disfluency.spans import runs, total
from sphinx_confidence.search.paths import best_path
from sphinx_confidence.search.trellis import viterbi

FIT_REACH = 200  # frames on each side
POOR_FIT = -1.25  # their mean fit, in nats


@dataclass(frozen=True, eq=False)
class Reading:
    prompt: Sequence[PromptWord]
    roles: Ints  # [frame], as the rest
    words: Ints  # the place in the prompt; -1 when lost
    steps: Ints  # states of the word that are done
    sizes: Ints  # and all its states
    fit: Floats  # nats against the likeliest state

    @cached_property
    def tries(self) -> Ints:
        """[try, (start, end)]: each time that a word is begun."""
        starts = runs((self.roles == Role.PHONE) & (self.steps == 0))[0]
        ends = runs(np.isin(self.roles, (Role.PHONE, Role.INNER_PAUSE)))[1]
        following = np.append(starts, len(self.roles))[1:]
        return np.column_stack([starts, np.minimum(ends[ends.searchsorted(starts, "right")], following)])

    @cached_property
    def restarted(self) -> Bools:
        """The frames that follow a restart."""
        return np.append(False, self.roles[:-1] == Role.RESTART)

    @cached_property
    def abandoned(self) -> Ints:
        """[try, (start, restart)]: the frames from the start of a word to its next start."""
        latest: dict[int, int] = {}
        found = []
        for start in self.tries[:, 0].tolist():
            if self.restarted[start] and self.words[start] in latest:
                found.append((latest[self.words[start]], start))
            latest[self.words[start]] = start
        return np.array(found, dtype=np.intp).reshape(-1, 2)

    @cached_property
    def followed(self) -> Bools:
        """The frames on which the prompt has something to say."""
        known = np.array([*(bool(word.pronunciations) for word in self.prompt), False])
        return known[self.words]


def follow(frames: Frames, prompt: Prompt, analyser: Analyser) -> Reading | None:
    """None if no word is read. Each passage has a graph of its own words, so that time grows linearly."""
    placed = place_items(frames, prompt.items, analyser)
    if not placed:
        return None
    prompt_words = spoken_words(prompt, {item.number: item.phones for item in placed})
    path = np.tile((Role.LOST, -1, 0, STATES), (len(frames), 1))
    fit = np.full(len(frames), STRAY_FIT)
    for passage in passages(placed, len(frames), len(prompt.items)):
        path[passage.frames], fit[passage.frames] = _search(frames, prompt_words, passage)
    roles, words, steps, sizes = path.T
    _give_gaps_to_words(roles, words, sizes)
    lost = (words < 0) | (_fit_nearby(frames, fit) < POOR_FIT)
    roles[lost] = Role.LOST
    words[lost] = -1
    reading = Reading(prompt_words, roles, words, steps, sizes, fit)
    return reading if len(reading.tries) else None


def _search(frames: Frames, words: Sequence[PromptWord], passage: Passage) -> tuple[Ints, Floats]:
    """For each frame of the best path: (role, place, step, size), and how well it fits."""
    places = [place for number in passage.numbers for place in places_of(words, number)]
    grammar = Grammar(words, places, frames.names)
    first = places.index(places_of(words, passage.first)[0])
    last = places.index(places_of(words, passage.last)[-1])
    graph = grammar.compiled(first, last)
    scores = tolerant_scores(frames, passage.frames)
    path = best_path(graph, viterbi(graph.states, scores))

    moves = [grammar.moves[step.chain] for step in path]
    table = scores.states
    chains = Chains(
        starts=np.array([step.start for step in path]),
        lengths=np.array([step.end - step.start for step in path]),
        sizes=np.array([len(move.columns) for move in moves]),
        columns=np.concatenate([move.columns for move in moves]) % table.shape[1],
    )
    durations = state_durations(table, chains)
    states = [(move.role, move.place, move.step + i, move.size) for move in moves for i in range(len(move.columns))]
    return np.repeat(states, durations, axis=0), table[np.arange(len(table)), chains.columns.repeat(durations)]


def _give_gaps_to_words(roles: Ints, words: Ints, sizes: Ints) -> None:
    """What lies between two words belongs to the later one, and all of it that follows a restart is the way back."""
    for start, end in zip(*runs((words < 0) & (roles != Role.LOST)), strict=True):
        if end == len(words):
            continue
        words[start:end] = words[end]
        sizes[start:end] = sizes[end]
        gap = roles[start:end]
        gap[np.logical_or.accumulate(gap == Role.RESTART)] = Role.RESTART


def _fit_nearby(frames: Frames, fit: Floats) -> Floats:
    """With its restarts and skips, the grammar can spell almost any speech; but only the right text fits it well."""
    now = np.arange(len(frames))
    summed = total(fit * frames.speech, now - FIT_REACH, now + FIT_REACH)
    count = total(frames.speech, now - FIT_REACH, now + FIT_REACH)
    return summed / (count + FIT_REACH / 10)
