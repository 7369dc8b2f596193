"""What one voice says in a training example: cuts of the store's clips, laid one after another."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from sphinx_confidence.arrays import Bools, Floats, Ints
from sphinx_confidence.training.forced import UNLABELLED
from sphinx_confidence.training.networks.store import STEPS, Clip, Store

WORD_LISTS = 0.22  # of the examples are single words and short phrases, with pauses between them
UNEVEN = 0.35  # of the examples have phrases at different levels
SOFTEST = -18.0  # dB
BROKEN_OFF = 0.12  # of the cuts stop anywhere, inside a word too
GOES_ON = 0.85  # the chance that more follows a cut, if there is room
SHORT_CLIP = 100  # frames of speech; such a clip is a command, and is never taken apart


@dataclass(frozen=True, eq=False)
class Track:
    """One voice's frames."""

    places: Ints  # [frame] of the store; 0 is silence
    decibels: Floats  # [frame]
    opens: Bools  # [frame]: its phone was cut from the one before, and now follows a pause
    closes: Bools  # and from the one after


class Cutter:
    """Draws tracks from the clips that have labels or a teacher's posteriors, and are not held out."""

    def __init__(self, store: Store, held_out: bool = False) -> None:
        self._labels = store.labels
        self._pause = store.outputs.pause
        self._per_phone = store.outputs.states_per_phone
        self._extents: list[tuple[int, int, int, int]] = []  # of each clip, and of its speech within that
        by_speaker: dict[str, list[int]] = defaultdict(list)
        clips: list[Clip] = []
        has_words = []
        for clip in store.clips:
            states = store.labels[clip.span, 0]
            is_labelled = (states != UNLABELLED).any()
            if clip.held_out != held_out or not (is_labelled or store.teacher[clip.span][:1].any()):
                continue
            is_speech = states != self._pause if is_labelled else store.teacher[clip.span, self._pause] < STEPS // 2
            spoken = clip.start + (np.flatnonzero(is_speech) if is_speech.any() else np.array([0, clip.frames - 1]))
            by_speaker[clip.speaker].append(len(clips))
            self._extents.append((clip.start, clip.start + clip.frames, spoken[0], spoken[-1] + 1))
            has_words.append(is_labelled and is_speech.any())
            clips.append(clip)
        self._same_speaker = [by_speaker[clip.speaker] for clip in clips]
        self._has_words = np.array(has_words)
        weights = np.array([clip.weight for clip in clips])
        lengths = np.array([end - start + 40 for _, _, start, end in self._extents])
        is_speech = ~np.array([clip.is_noise for clip in clips])
        self._by_length = np.cumsum(weights * lengths)
        self._by_count = np.cumsum(weights * self._has_words + 1e-9)
        self._by_talk = np.cumsum(is_speech * lengths * np.where(lengths > 300, 1, 0.01))

    def speaker(self, frames: int, span: int, rng: np.random.Generator) -> Track:
        """The main voice. About `frames` of the `span` will be heard."""
        is_list = rng.random() < WORD_LISTS
        odds = self._by_count if is_list else self._by_length
        track = self._track(odds, frames, span, is_list, GOES_ON, rng)
        if rng.random() < UNEVEN:
            is_pause = self._labels[track.places, 0] == self._pause
            phrases = np.cumsum(np.diff(is_pause.astype(int), prepend=1) < 0)
            levels = rng.uniform(SOFTEST, 0, phrases[-1] + 1) * (rng.random(phrases[-1] + 1) < 0.5)
            track.decibels[:] = (levels - levels[min(1, phrases[-1]) :].max())[phrases].clip(max=0)
        return track

    def talk(self, span: int, rng: np.random.Generator) -> Track:
        """A voice that goes on throughout, as a television's does."""
        return self._track(self._by_talk, span, span, False, 1.0, rng)

    def _track(
        self, odds: Floats, frames: int, span: int, is_list: bool, goes_on: float, rng: np.random.Generator
    ) -> Track:
        track = Track(np.zeros(span, np.int64), np.zeros(span, np.float32), np.zeros(span, bool), np.zeros(span, bool))
        clip = _draw(odds, rng)
        longest_gap = min(rng.choice([1, 15, 40, 80]), frames // 3)
        position = int(rng.integers(longest_gap)) * (rng.random() < 0.5)
        while position < span:
            start, end = self._words(clip, rng) if is_list else self._stretch(clip, frames - position, rng)
            if rng.random() < BROKEN_OFF:
                end = int(rng.integers((start + end) // 2, end)) + 1
            end = min(end, start + span - position)
            self._lay(track, position, start, end)
            position += end - start + int(rng.integers(longest_gap))
            if not is_list and rng.random() > goes_on:
                break
            own = self._same_speaker[clip]
            clip = own[rng.integers(len(own))] if len(own) > 1 else _draw(odds, rng)
        return track

    def _stretch(self, clip: int, room: int, rng: np.random.Generator) -> tuple[int, int]:
        """The clip's speech with some of its own pauses, from anywhere if there is no room for all of it."""
        first, last, start, end = self._extents[clip]
        start = max(start - int(rng.integers(50)), first)
        end = min(end + int(rng.integers(50)), last)
        slack = end - start - max(room, 40)
        return start + (int(np.clip(rng.integers(-50, slack + 50), 0, slack)) if slack > 0 else 0), end

    def _words(self, clip: int, rng: np.random.Generator) -> tuple[int, int]:
        """A few of the clip's words, with a little of any pause around them."""
        first, last, start, end = self._extents[clip]
        numbers = self._labels[start:end, 3]
        if self._has_words[clip] and end - start > SHORT_CLIP and (numbers >= 0).any():
            word = rng.choice(numbers[numbers >= 0])  # a long word is the likelier
            chosen = np.flatnonzero((word <= numbers) & (numbers < word + rng.choice([1, 1, 2, 3])))
            start, end = start + chosen[0], start + chosen[-1] + 1
        margin = rng.choice([1, 4, 20])
        before = self._labels[max(start - margin, first) : start, 0][::-1] == self._pause
        after = self._labels[end : min(end + margin, last), 0] == self._pause
        return start - before.cumprod().sum(), end + after.cumprod().sum()

    def _lay(self, track: Track, position: int, start: int, end: int) -> None:
        frames = slice(position, position + end - start)
        track.places[frames] = np.arange(start, end)
        states = self._labels[start:end, 0]
        phones = np.where(states == self._pause, UNLABELLED, states // self._per_phone)
        track.opens[frames] = np.logical_and.accumulate(phones == phones[0]) & (phones[0] >= 0)
        track.closes[frames] = np.logical_and.accumulate(phones[::-1] == phones[-1])[::-1] & (phones[-1] >= 0)


def _draw(cumulative_odds: Floats, rng: np.random.Generator) -> int:
    return int(np.searchsorted(cumulative_odds, rng.random() * cumulative_odds[-1]))
