"""The words that were read, and the figures for a whole recording."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from sphinx_confidence.disfluency.frames import FRAME_RATE, Frames
from sphinx_confidence.disfluency.kinds import REPETITIONS, Kind
from sphinx_confidence.disfluency.prompt import places_of
from sphinx_confidence.disfluency.reading import Reading
from sphinx_confidence.disfluency.spans import covered
from sphinx_confidence.formats.transcript import Event
from sphinx_confidence.records import Word

SAME_WORD = 0.2  # seconds. Without a prompt, events this close count as one word's
NEAR_END = 0.9  # the share of an event after which the speaker has come to its word
AFTER_BLOCK = 4  # frames by which speech has resumed
MOSTLY_READ = 0.8  # of the syllables; below this, the prompt cannot tell how many words were spoken


@dataclass(frozen=True)
class Summary:
    """A figure that needs speech is None without any."""

    events_per_minute: float | None
    share_of_words_affected: float | None
    speaking_rate_words_per_minute: float | None
    speaking_rate_syllables_per_minute: float | None


def words_read(reading: Reading) -> list[Word]:
    """Each at its last try. A word that the reader passed over is marked, and has no length."""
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


def with_words(events: Sequence[Event], reading: Reading) -> list[Event]:
    places = _places(events, reading)
    return [replace(e, word=reading.prompt[p].item.word) if p >= 0 else e for e, p in zip(events, places, strict=True)]


def summarise(
    frames: Frames, events: Sequence[Event], reading: Reading | None, words_per_syllable: float, seconds: float
) -> Summary:
    """Repeated tries count as neither words nor syllables, but their time counts, as do the pauses."""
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


def _kept_tries(reading: Reading) -> list[tuple[int, int, int]]:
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


def _places(events: Sequence[Event], reading: Reading) -> list[int]:
    """Returns where in the prompt each event's word is: the one under way at its end, or the next. -1 is off it."""
    places, _, ends = zip(*_kept_tries(reading), strict=True)
    moments = np.array([_moment(event) for event in events], dtype=np.intp)
    named = np.append(places, -1)[np.searchsorted(ends, moments, "right")]
    return list(np.where(reading.words.take(moments, mode="clip") >= 0, named, -1).tolist())


def _moment(event: Event) -> int:
    """Returns the frame that tells an event's word. Its start often lies in the word before."""
    start, end = _frames(event)
    return end + AFTER_BLOCK if event.type == Kind.BLOCK else start + int(NEAR_END * (end - start))
