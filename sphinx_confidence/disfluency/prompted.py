"""The measures that a prompt adds to a candidate."""

import numpy as np

from sphinx_confidence.arrays import Floats, Ints
from sphinx_confidence.disfluency.frames import Frames
from sphinx_confidence.disfluency.grammar import STATES, Role
from sphinx_confidence.disfluency.reading import Reading
from sphinx_confidence.disfluency.spans import NEARBY, Measures, around, covered, mean, pace, total

SLACK = 5  # frames by which an alignment's boundary may differ from a candidate's


def prompt_measures(frames: Frames, reading: Reading, starts: Ints, ends: Ints) -> Measures:
    """One set for all kinds of candidate: each classifier selects its own."""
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


def _word_at(frames: Frames, reading: Reading, name: str, starts: Ints, ends: Ints, at: Ints) -> Measures:
    """Of the latest try at a word that began by the frame `at`."""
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


def _next_word(frames: Frames, reading: Reading, starts: Ints, ends: Ints) -> Measures:
    """Of the word after the candidate, at the last of its tries in a row."""
    finals = reading.tries[np.diff(reading.words[reading.tries[:, 0]], append=-1) != 0]
    first, last = finals.take(finals[:, 0].searchsorted(ends - 2 * SLACK), axis=0, mode="clip").T
    speech, changes = (
        np.log((total(flags, starts, ends) + 1) / (total(flags, first, last) + 1))
        for flags in (~frames.quiet, frames.changes)
    )
    syllables = frames.nuclei.searchsorted([starts, ends, first, last])
    before, after = (reading.words.take(at, mode="clip") for at in (starts - SLACK, ends + SLACK))
    middle = (starts + ends) // 2
    bigrams = np.array([(word.closing, word.opening, word.following) for word in reading.prompt])
    closing = bigrams[before, 0]
    opening = bigrams[after, 1]
    following = bigrams[after, 2]
    return {
        "same_word": (before == after).astype(float),
        "mid_word": (
            (reading.tries[:, 0].searchsorted(starts - SLACK) == reading.tries[:, 0].searchsorted(ends + SLACK))
            & (before == after)
        ).astype(float),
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
