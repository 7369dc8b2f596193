"""Finds stuttering in a recording: repetitions, prolongations and blocks. This is no diagnosis."""

import logging
import os
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np

from sphinx_confidence.disfluency.events import THRESHOLD, default_path, find_events, read_model_for
from sphinx_confidence.disfluency.frames import (
    FRAME_RATE,
    RATE,
    REPETITIONS,
    Frames,
    Kind,
    analyse,
    covered,
    default_analyser,
)
from sphinx_confidence.disfluency.prompt import parse_prompt, places_of
from sphinx_confidence.disfluency.reading import PromptAlignment, follow
from sphinx_confidence.formats.audio import Audio, read_audio
from sphinx_confidence.formats.recording import Event
from sphinx_confidence.records import InputError, Word

__all__ = ["Disfluencies", "Event", "Kind", "Summary", "find_disfluencies"]

logger = logging.getLogger(__name__)

SAME_WORD = 0.2  # seconds. Without a prompt, events this close count as one word's
NEAR_END = 0.9  # the share of an event after which the speaker has come to its word
AFTER_BLOCK = 4  # frames by which speech has resumed
MOSTLY_READ = 0.8  # of the syllables; below this, the prompt cannot tell how many words were spoken


@dataclass(frozen=True)
class Summary:
    """The figures for a whole recording. One that needs speech is None without any."""

    events_per_minute: float | None
    share_of_words_affected: float | None
    speaking_rate_words_per_minute: float | None
    speaking_rate_syllables_per_minute: float | None


@dataclass(frozen=True)
class Disfluencies:
    events: tuple[Event, ...]  # in order of time; each `type` is a `Kind`
    summary: Summary
    words: tuple[Word, ...]  # of the prompt, from the first one read to the last; they have no confidence
    seconds: float


def find_disfluencies(
    audio: Audio,
    text: str | None = None,
    *,
    sample_rate: int | None = None,
    channel: int | None = None,
    track: int | None = None,
    threshold: float = THRESHOLD,
    model: str | os.PathLike[str] | None = None,
) -> Disfluencies:
    """The repetitions, prolongations and blocks in a file or an array.

    `text` is the prompt, if one was read. `sample_rate` is an array's own rate, if it is not 16 kHz. Events with a
    confidence of `threshold` or more are kept. `model` is a file from `python -m recipes.disfluency.fit`.
    """
    if not 0 < threshold <= 1:
        raise InputError(f"the threshold is {threshold}. Give a confidence above 0 and up to 1.")
    analyser = default_analyser()
    fitted = read_model_for(analyser.network, Path(model or default_path()))
    prompt = None if text is None else parse_prompt(text, analyser)
    samples = read_audio(audio, RATE, sample_rate=sample_rate, channel=channel, track=track)
    frames = analyse(samples, analyser)
    seconds = len(samples) / RATE
    if not len(frames.nuclei):
        logger.warning("No speech was found in the recording.")
        return Disfluencies((), summarise(frames, (), None, fitted.words_per_syllable, seconds), (), seconds)
    reading = follow(frames, prompt, analyser) if prompt else None
    if prompt and not (reading and reading.followed[frames.nuclei].mean() >= 0.5):
        logger.warning("Most of the speech does not follow the prompt, and is judged without it.")
    events = find_events(frames, reading, fitted, threshold)
    summary = summarise(frames, events, reading, fitted.words_per_syllable, seconds)
    if reading is None:
        return Disfluencies(tuple(events), summary, (), seconds)
    return Disfluencies(tuple(with_words(events, reading)), summary, tuple(words_read(reading)), seconds)


def words_read(reading: PromptAlignment) -> list[Word]:
    """The words of the prompt, each at its last try. One that the reader passed over is marked, and has no length."""
    spoken = _kept_tries(reading)
    words: list[Word] = []
    reached = reading.prompt[spoken[0][0]].number
    for number, group in groupby(spoken, lambda word: reading.prompt[word[0]].number):
        places, starts, ends = zip(*group, strict=True)
        item = reading.prompt[places[0]].item
        time = starts[0] / FRAME_RATE
        for passed in range(reached, number):
            unread = reading.prompt[places_of(reading.prompt, passed)[0]].item
            words.append(Word(unread.word, time, time, mark="skipped", written=unread.written))
        word = Word(item.word, time, ends[-1] / FRAME_RATE, written=item.written)
        words.append(replace(word, mark="unknown") if item.unknown else word)
        reached = max(reached, number + 1)
    return words


def with_words(events: Sequence[Event], reading: PromptAlignment) -> list[Event]:
    places = _places(events, reading)
    return [replace(e, word=reading.prompt[p].item.word) if p >= 0 else e for e, p in zip(events, places, strict=True)]


def summarise(
    frames: Frames, events: Sequence[Event], reading: PromptAlignment | None, words_per_syllable: float, seconds: float
) -> Summary:
    """The summary, in which repeated tries count as neither words nor syllables. Their time counts, as do pauses."""
    repeats = np.array([_frames(event) for event in events if event.type in REPETITIONS], dtype=np.intp).reshape(-1, 2)
    nuclei = frames.nuclei[~covered(repeats[:, 0], repeats[:, 1], len(frames))[frames.nuclei]]
    per_minute = 60 * len(events) / seconds if seconds else None
    if not len(nuclei):
        return Summary(per_minute, None, None, None)
    speech = np.flatnonzero(~frames.quiet)
    minutes = int(speech[-1] - speech[0] + 1) / FRAME_RATE / 60
    if reading and (reading.words[nuclei] >= 0).mean() >= MOSTLY_READ:
        places = _places(events, reading)
        words = float(sum(word.mark != "skipped" for word in words_read(reading)))
        affected = sum(place < 0 or place != previous for previous, place in zip([-1, *places], places, strict=False))
    else:
        words = len(nuclei) * words_per_syllable
        affected = len(events) - sum(b.start - a.end < SAME_WORD for a, b in zip(events, events[1:], strict=False))
    return Summary(per_minute, min(affected / words, 1.0), words / minutes, len(nuclei) / minutes)


def _frames(event: Event) -> tuple[int, int]:
    return round(event.start * FRAME_RATE), round(event.end * FRAME_RATE)


def _kept_tries(reading: PromptAlignment) -> list[tuple[int, int, int]]:
    """Returns (place, start, end) of the most tries that are in the prompt's order, and of equals the later.

    The search may explain a stutter by a visit to a word some places away. Such a try breaks the order.
    """
    tries = [(int(reading.words[start]), start, end) for start, end in reading.tries.tolist()]
    tails: list[int] = []  # the last try of the best increasing subsequence of each length
    before: list[int | None] = []
    for index, (place, _, _) in enumerate(tries):
        length = bisect_left(tails, place, key=lambda tail: tries[tail][0])
        before.append(tails[length - 1] if length else None)
        tails[length : length + 1] = [index]
    kept = []
    last: int | None = tails[-1]
    while last is not None:
        kept.append(tries[last])
        last = before[last]
    return kept[::-1]


def _places(events: Sequence[Event], reading: PromptAlignment) -> list[int]:
    """Returns where in the prompt each event's word is: the one under way at its end, or the next. -1 is off it."""
    places, _, ends = zip(*_kept_tries(reading), strict=True)
    moments = np.array([_moment(event) for event in events], dtype=np.intp)
    named = np.append(places, -1)[np.searchsorted(ends, moments, "right")]
    return list(np.where(reading.words.take(moments, mode="clip") >= 0, named, -1).tolist())


def _moment(event: Event) -> int:
    """Returns the frame that tells an event's word. Its start often lies in the word before."""
    start, end = _frames(event)
    return end + AFTER_BLOCK if event.type == Kind.BLOCK else start + int(NEAR_END * (end - start))
