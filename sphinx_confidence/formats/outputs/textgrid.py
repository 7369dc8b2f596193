"""Praat's TextGrid, with tiers for words, confidence and phones, and for whatever else the results hold."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, TextIO

from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.outputs.values import (
    alternatives_label,
    event_label,
    is_mispronounced,
    printable,
    seconds,
    shown,
    sound_label,
)
from sphinx_confidence.formats.transcript import Event, Transcript
from sphinx_confidence.records import Result, Verdict

Interval = tuple[float, float, str]
ALWAYS = ("words", "confidence", "phones")


def write(transcript: Transcript, out: TextIO) -> None:
    from praatio.utilities.textgrid_io import getTextgridAsStr

    results = list(transcript.results)
    spans = _spans(results, transcript.events)
    tiers: list[dict[str, Any]] = [
        {"class": "IntervalTier", "name": f"{name} {index}" if index > 1 else name, "entries": lane}
        for name, intervals in spans.items()
        if intervals or name in ALWAYS or (name == "events" and transcript.summary)
        for index, lane in enumerate(_lanes(intervals), 1)
    ]
    if points := _marks(results):
        tiers.append({"class": "TextTier", "name": "marks", "entries": points})
    ends = [result.end for result in results] + [end for intervals in spans.values() for _, end, _ in intervals]
    limits = {"xmin": 0.0, "xmax": max(_audio_seconds(transcript), 0.01, *map(seconds, ends))}
    grid = {**limits, "tiers": [tier | limits for tier in tiers]}
    out.write(getTextgridAsStr(grid, "long_textgrid", includeBlankSpaces=True))


def _spans(results: list[Result], events: Sequence[Event]) -> dict[str, list[Interval]]:
    """By the name of their tier."""
    words = [word for result in results for word in result.words]
    phones = [phone for word in words for phone in word.phones]
    regions = [region for result in results for region in result.oov_regions]
    extra = [speech for result in results for speech in result.extra_speech]
    return {
        "words": [(word.start, word.end, word.word) for word in words],
        "confidence": [(word.start, word.end, shown(word.confidence)) for word in words],
        "phones": [(phone.start, phone.end, phone.name) for phone in phones],
        "oov": [(region.start, region.end, " ".join(region.phones) or "?") for region in regions],
        "events": [(e.start, e.end, f"{event_label(e)} ({shown(e.confidence)})") for e in events],
        "heard": [(phone.start, phone.end, sound_label(phone)) for phone in phones if is_mispronounced(phone)],
        "alternatives": [
            (word.start, word.end, alternatives_label(word))
            for word in words
            if word.alternatives and word.verdict != Verdict.ACCEPT
        ],
        "tags": [
            (result.words[tag.first].start, result.words[tag.last].end, tag.text)
            for result in results
            for tag in result.tags
            if tag.first <= tag.last
        ],
        "extra speech": [(speech.start, speech.end, " ".join(speech.phones) or "?") for speech in extra],
    }


def _marks(results: list[Result]) -> list[tuple[float, str]]:
    """A skipped word has no length, so only a point can show it."""
    labels = defaultdict(list)
    for result in results:
        for word in result.words:
            if word.mark:
                labels[seconds(word.start)].append(f"{word.mark}: {printable(word.word)}")
    return [(time, ", ".join(labels[time])) for time in sorted(labels)]


def _lanes(intervals: Iterable[Interval]) -> list[list[Interval]]:
    """Intervals on a tier cannot overlap, but events and keyword hits can: those go on a further tier."""
    lanes: list[list[Interval]] = [[]]
    for start, end, label in sorted((seconds(start), seconds(end), label) for start, end, label in intervals):
        if start < end:
            lane = next((lane for lane in lanes if not lane or lane[-1][1] <= start), None)
            if lane is None:
                lanes.append(lane := [])
            lane.append((start, end, printable(label)))
    return lanes


def _audio_seconds(transcript: Transcript) -> float:
    """Praat expects the grid to be as long as the sound."""
    from sphinx_confidence.formats.media import audio_seconds

    if transcript.path and transcript.path.is_file():
        with suppress(InputError):  # raw samples do not say how long they last
            return audio_seconds(transcript.path)
    return transcript.offset + (transcript.duration or 0.0)
