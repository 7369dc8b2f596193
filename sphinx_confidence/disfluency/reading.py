"""Where in the prompt the speaker is at each frame, and the measures that this adds to a candidate."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sphinx_confidence.acoustics.alignment import Chains, state_durations
from sphinx_confidence.arrays import Bools, Floats, Ints
from sphinx_confidence.disfluency.frames import NEARBY, Analyser, Frames, around, covered, mean, pace, runs, total
from sphinx_confidence.disfluency.prompt import (
    STATES,
    STRAY_FIT,
    Passage,
    PassageGraph,
    Prompt,
    PromptWord,
    Role,
    passages,
    place_items,
    places_of,
    spoken_words,
    tolerant_scores,
)
from sphinx_confidence.measures.paper import Measures
from sphinx_confidence.search.trellis import best_path, viterbi

FIT_REACH = 200  # frames on each side
POOR_FIT = -1.25  # their mean fit, in nats

SLACK = 5  # frames by which an alignment's boundary may differ from a candidate's


@dataclass(frozen=True, eq=False)
class PromptAlignment:
    """Where in the prompt the speaker is at each frame."""

    prompt: Sequence[PromptWord]
    roles: Ints  # [frame], as the rest
    words: Ints  # the place in the prompt; -1 when lost
    steps: Ints  # states of the word that are done
    sizes: Ints  # and all its states
    fit: Floats  # nats against the likeliest state

    @cached_property
    def tries(self) -> Ints:
        """Each time that a word is begun, as [try, (start, end)]."""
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
        """The frames from the start of a word to its next start, as [try, (start, restart)]."""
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


def follow(frames: Frames, prompt: Prompt, analyser: Analyser) -> PromptAlignment | None:
    """The alignment with the prompt, or None if no word is read. Searching by passage keeps the time linear."""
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
    reading = PromptAlignment(prompt_words, roles, words, steps, sizes, fit)
    return reading if len(reading.tries) else None


def _search(frames: Frames, words: Sequence[PromptWord], passage: Passage) -> tuple[Ints, Floats]:
    """The (role, place, step, size) of each frame on the best path, and how well the frame fits."""
    places = [place for number in passage.numbers for place in places_of(words, number)]
    passage_graph = PassageGraph(words, places, frames.names)
    first = places.index(places_of(words, passage.first)[0])
    last = places.index(places_of(words, passage.last)[-1])
    graph = passage_graph.compiled(first, last)
    scores = tolerant_scores(frames, passage.frames)
    path = best_path(graph, viterbi(graph.states, scores))

    moves = [passage_graph.moves[step.chain] for step in path]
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
    """Gives what lies between two words to the later one. All of it that follows a restart is the way back."""
    for start, end in zip(*runs((words < 0) & (roles != Role.LOST)), strict=True):
        if end == len(words):
            continue
        words[start:end] = words[end]
        sizes[start:end] = sizes[end]
        gap = roles[start:end]
        gap[np.logical_or.accumulate(gap == Role.RESTART)] = Role.RESTART


def _fit_nearby(frames: Frames, fit: Floats) -> Floats:
    """The mean fit of the speech around each frame. The graph spells almost anything, but only the right text well."""
    now = np.arange(len(frames))
    summed = total(fit * frames.speech, now - FIT_REACH, now + FIT_REACH)
    count = total(frames.speech, now - FIT_REACH, now + FIT_REACH)
    return summed / (count + FIT_REACH / 10)


def prompt_measures(frames: Frames, reading: PromptAlignment, starts: Ints, ends: Ints) -> Measures:
    """The measures that a prompt adds to candidates of any kind. Each classifier selects its own."""
    speech = ~frames.quiet
    spoken = reading.roles == Role.PHONE

    def in_speech(values: Floats, first: Ints, last: Ints) -> Floats:
        return total(values * speech, first, last) / np.maximum(total(speech, first, last), 1)

    restarts = reading.abandoned[:, 1]
    at_start, at_restart, at_word = (
        around(covered(marks, marks + 1, len(frames)), at, -2 * SLACK, SLACK).any(axis=1)
        for marks, at in ((reading.abandoned[:, 0], starts), (restarts, ends), (reading.tries[:, 0], ends))
    )
    abandoned = in_speech(covered(reading.abandoned[:, 0], restarts, len(frames)), starts, ends)
    fit = in_speech(reading.fit, starts, ends)
    usual_fit = in_speech(reading.fit, starts - NEARBY, ends + NEARBY)
    phone_starts = spoken & (np.diff(reading.steps // STATES + 64 * reading.words, prepend=-1) != 0)
    return {
        "abandoned": abandoned,
        "abandoned_speech": np.log1p(abandoned * total(speech, starts, ends)),
        "abandoned_fit": abandoned * (fit + 2),
        "at_restart": at_restart.astype(float),
        "whole_try": (at_start & at_restart).astype(float),
        "at_word": at_word.astype(float),
        "restarts_nearby": np.minimum(restarts.searchsorted(ends + 50) - restarts.searchsorted(starts - 30), 3.0),
        "unexplained": in_speech(~spoken, starts, ends),
        "fit": fit,
        "fit_after": in_speech(reading.fit, ends, ends + 20),
        "fit_nearby": usual_fit,
        "phones_inside": np.log1p(total(phone_starts, starts + SLACK, ends - SLACK).clip(min=0)),
        "inner_pause": mean(reading.roles == Role.INNER_PAUSE, starts, ends),
        "in_word": mean(spoken, starts, ends),
        **_word_at(frames, reading, "last", starts, ends, starts - 1),
        **_word_at(frames, reading, "own", starts, ends, ends - 2 * SLACK),
        **_next_word(frames, reading, starts, ends),
    }


def _word_at(frames: Frames, reading: PromptAlignment, name: str, starts: Ints, ends: Ints, at: Ints) -> Measures:
    """The measures of the latest try at a word that began by the frame `at`."""
    first, last = reading.tries[np.maximum(reading.tries[:, 0].searchsorted(at, "right") - 1, 0)].T
    done = reading.steps[last - 1] + 1
    size = reading.sizes[last - 1]
    length = np.log((total(~frames.quiet, first, last) + 1) / done)
    tail = np.maximum(last - 8, first)
    return {
        f"{name}_complete": (done == size).astype(float),
        f"{name}_share": done / size,
        f"{name}_size": np.log(size),
        f"{name}_closing": np.array([word.closing for word in reading.prompt])[reading.words[first]],
        f"{name}_slowness": length - pace(frames, starts, ends),
        f"{name}_fit": mean(reading.fit, first, last),
        f"{name}_tail_fit": mean(reading.fit, tail, last),
        f"{name}_tail_states": (done - reading.steps[tail]).astype(float),
    }


def _next_word(frames: Frames, reading: PromptAlignment, starts: Ints, ends: Ints) -> Measures:
    """The measures of the word after the candidate, at the last of its tries in a row."""
    finals = reading.tries[np.diff(reading.words[reading.tries[:, 0]], append=-1) != 0]
    first, last = finals.take(finals[:, 0].searchsorted(ends - 2 * SLACK), axis=0, mode="clip").T
    speech, changes = (
        np.log((total(flags, starts, ends) + 1) / (total(flags, first, last) + 1))
        for flags in (~frames.quiet, frames.changes)
    )
    syllables = frames.nuclei.searchsorted([starts, ends, first, last])
    before, after = (reading.words.take(at, mode="clip") for at in (starts - SLACK, ends + SLACK))
    same_try = reading.tries[:, 0].searchsorted(starts - SLACK) == reading.tries[:, 0].searchsorted(ends + SLACK)
    middle = (starts + ends) // 2
    bigrams = np.array([(word.closing, word.opening, word.following) for word in reading.prompt])
    closing = bigrams[before, 0]
    _, opening, following = bigrams[after].T
    return {
        "same_word": (before == after).astype(float),
        "mid_word": (same_try & (before == after)).astype(float),
        "next_size": np.log(reading.sizes[first]),
        "speech_for_word": speech.clip(-1.5, 0.3),
        "phones_for_word": changes.clip(-1.5, 0.3),
        "syllables_for_word": (syllables[1] - syllables[0] - syllables[3] + syllables[2]).clip(-1.0, 0.0),
        "next_opening": opening,
        "next_following": following,
        "boundary": np.where(before == after, -8, closing + opening - following).clip(-8, 3),
        "word_initial": (reading.steps[middle] < STATES).astype(float),
        "word_final": (reading.steps[middle] >= reading.sizes[middle] - STATES).astype(float),
    }
