"""Where in the prompt the speaker is at each frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sphinx_confidence.arrays import Bools, Floats, Ints
from sphinx_confidence.disfluency.frames import Frames
from sphinx_confidence.disfluency.grammar import LOST, STATES, Grammar, Role, frame_scores
from sphinx_confidence.disfluency.prompt import PromptWord
from sphinx_confidence.disfluency.spans import runs, total

WINDOW, LOOKAHEAD = 2000, 400  # frames
BEHIND, AHEAD = 15, 125  # the words of a window's grammar, from the last one read
SEARCHED = 5000  # words on each side among which a reader who has jumped is looked for
SAMPLE_PHONES = 200
FIT_REACH, POOR_FIT = 200, -1.25  # frames on each side, and their mean fit in nats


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
        starts = np.flatnonzero((self.roles == Role.PHONE) & (self.steps == 0))
        starts = starts[(np.diff(starts, prepend=-2) > 1)]
        ends = runs(np.isin(self.roles, (Role.PHONE, Role.INNER_PAUSE)))[1]
        return np.column_stack([starts, np.minimum(ends[ends.searchsorted(starts, "right")], [*starts[1:], 1 << 40])])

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


def follow(frames: Frames, prompt: Sequence[PromptWord]) -> Reading | None:
    """None if no word is read. Each window has a grammar of the words nearby, so that time grows linearly."""
    spelling = [word.pronunciations[0] if word.pronunciations else (0,) for word in prompt]
    state, place, start, rows, fits = LOST, 0, 0, [], []
    while start < len(frames):
        window = slice(start, start + WINDOW + LOOKAHEAD)
        centres = {place, _locate(frames, window, spelling, place)} if len(prompt) > AHEAD else {0}
        places = {i for centre in centres for i in range(max(centre - BEHIND, 0), min(centre + AHEAD, len(prompt)))}
        grammar, scores = Grammar(prompt, sorted(places)), frame_scores(frames, window)
        path = grammar.best_path(scores, state)[: WINDOW if window.stop < len(frames) else None]
        table = np.array(
            [(s.role, s.word, s.step, _size(prompt[s.word], s.variant), s.column) for s in grammar.states]
        )[path]
        rows.append(table[:, :-1])
        fits.append(scores[np.arange(len(path)), table[:, -1]])
        state, start = grammar.states[path[-1]], start + len(path)
        place = next((int(word) for word in table[::-1, 1] if word >= 0), place)
    roles, words, steps, sizes = np.concatenate(rows).T
    fit = np.concatenate(fits)
    astray = _fit_nearby(frames, fit) < POOR_FIT
    roles[astray], words[astray] = Role.LOST, -1
    return Reading(prompt, roles, words, steps, sizes, fit) if ((roles == Role.PHONE) & (steps == 0)).any() else None


def _fit_nearby(frames: Frames, fit: Floats) -> Floats:
    """With its restarts and skips, the grammar can spell almost any speech; but only the right text fits it well."""
    now = np.arange(len(frames))
    summed, count = (total(values, now - FIT_REACH, now + FIT_REACH) for values in (fit * frames.speech, frames.speech))
    return summed / (count + FIT_REACH / 10)


def _size(word: PromptWord, variant: int) -> int:
    return STATES * (len(word.pronunciations[variant]) if word.pronunciations else 2)


def _locate(frames: Frames, window: slice, spelling: Sequence[Sequence[int]], place: int) -> int:
    """The word that starts the passage with most of the phone triples that the window holds."""

    def triples(phones: Ints) -> Ints:
        return (phones[:-2] << 16) + (phones[1:-1] << 8) + phones[2:]

    first = max(place - SEARCHED, 0)
    nearby = spelling[first : place + SEARCHED]
    hits = np.isin(triples(np.concatenate(nearby)), triples(frames.heard[window][frames.changes[window]]))
    phone = np.convolve(hits, np.ones(SAMPLE_PHONES), "valid").argmax()
    return first + int(np.cumsum([len(phones) for phones in nearby]).searchsorted(phone))
