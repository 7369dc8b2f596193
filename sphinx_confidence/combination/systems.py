"""From several recognisers' CTM words to one list: checking them, and matching their recordings."""

import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from sphinx_confidence.combination.slots import build_network, is_spoken
from sphinx_confidence.combination.voting import Vote, elect
from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.ctm import HIGHEST_POSTERIOR, CtmWord, read_ctm
from sphinx_confidence.records import Word

MOST_WORDS_A_SECOND = 50
CHANNELS = {"a": "1", "b": "2"}  # both namings are usual
DEFAULT_VOTE = Vote()

Hypothesis = str | PathLike[str] | Iterable[CtmWord]
Track = tuple[str, str]  # file and channel

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class System:
    """One recogniser's words."""

    name: str
    tracks: dict[Track, list[CtmWord]]  # each in order of time


def combine(hypotheses: Sequence[Hypothesis], vote: Vote = DEFAULT_VOTE) -> list[CtmWord]:
    """Votes among recognisers, each given as the path of a CTM file or as its words. The earlier one wins a tie."""
    if isinstance(hypotheses, str | PathLike) or len(hypotheses) < 2:
        raise InputError("a vote needs two recognisers or more. Give one CTM for each.")
    systems = [_load(hypothesis, number, vote) for number, hypothesis in enumerate(hypotheses, 1)]
    combined = []
    for track in _tracks(systems):
        versions = [system.tracks.get(track, []) for system in systems]
        first = next(words[0] for words in versions if words)
        network = build_network([[_as_word(word) for word in words] for words in versions])
        for word in elect(network, len(systems), vote):
            times = round(word.start, 6), round(word.end - word.start, 6)
            combined.append(CtmWord(first.file, first.channel, *times, word.word, word.confidence))
    return combined


def _as_word(word: CtmWord) -> Word:
    confidence = word.confidence and min(word.confidence, 1.0)
    return Word(word.word, word.start, word.start + word.duration, confidence=confidence)


def _load(hypothesis: Hypothesis, number: int, vote: Vote) -> System:
    if isinstance(hypothesis, str | PathLike):
        name = str(hypothesis)
        words = read_ctm(Path(hypothesis))
    else:
        name = f"hypothesis {number}"
        words = list(hypothesis)
    tracks: dict[Track, list[CtmWord]] = {}
    for word in sorted(words, key=lambda word: word.start):
        channel = word.channel.lower()
        track = tracks.setdefault((word.file, CHANNELS.get(channel, channel)), [])
        track.append(word)
        if problem := _problem(track, vote):
            raise InputError(f"{name}: {word.word!r} at {word.start:g} s in {word.file} {problem}")
    return System(name, tracks)


def _problem(track: list[CtmWord], vote: Vote) -> str | None:
    """What is wrong with the track's last word."""
    word = track[-1]
    if not (0 <= word.start < math.inf and 0 <= word.duration < math.inf):
        return "has a start or duration that is negative or not finite. Give both in seconds."
    if len(track) > MOST_WORDS_A_SECOND and word.start - track[-MOST_WORDS_A_SECOND - 1].start < 1:
        return f"follows {MOST_WORDS_A_SECOND} words within a second. Give each word its own time, in seconds."
    if not is_spoken(word.word):
        return None
    if word.confidence is None and vote.method != "count":
        return "has no confidence. Add confidences, or vote without them: --method count."
    if word.confidence is not None and not 0 <= word.confidence <= HIGHEST_POSTERIOR:
        return f"has the confidence {word.confidence}. Give a probability from 0 to 1."
    return None


def _tracks(systems: Sequence[System]) -> list[Track]:
    """A CTM cannot say that nothing was heard, so a missing track is silence, unless the files share none."""
    fullest = max(systems, key=lambda system: len(system.tracks))
    for system in systems:
        if system.tracks and system.tracks.keys().isdisjoint(fullest.tracks):
            raise InputError(
                f"{fullest.name} and {system.name} have no recording in common: one has {_show(min(fullest.tracks))}, "
                f"the other {_show(min(system.tracks))}. Use the same file and channel names in each."
            )
    tracks = sorted({track for system in systems for track in system.tracks})
    for system in systems:
        if missing := [track for track in tracks if track not in system.tracks]:
            message = "%s has no words for %d of %d recordings, such as %s. It votes for silence there."
            log.warning(message, system.name, len(missing), len(tracks), _show(missing[0]))
    return tracks


def _show(track: Track) -> str:
    return "{!r} channel {}".format(*track)
