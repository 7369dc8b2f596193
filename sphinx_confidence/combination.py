"""Combines recognisers as ROVER does: their words are lined up in a network, and each slot is put to a vote."""

import logging
import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from heapq import merge
from itertools import accumulate
from os import PathLike
from pathlib import Path
from statistics import fmean

from sphinx_confidence.formats.ctm import HIGHEST_POSTERIOR, CtmWord, read_ctm
from sphinx_confidence.lexicon.text import base_word, comparable
from sphinx_confidence.records import InputError, Word

__all__ = ["CtmWord", "Vote", "combine"]


REACH_SECONDS = 1.0  # words that start further apart are never competitors, which keeps the alignment linear
EDGE_SECONDS = 0.1  # by which recognisers differ on a word's edge
SAME_WORD_GAIN = 2.0  # against 1 for the same times
NO_WORDS = {"@", "<eps>", "<s>", "</s>", "<sil>", "!sil", "(null)"}
METHODS = ("average", "maximum", "count")
MOST_WORDS_A_SECOND = 50
CHANNELS = {"a": "1", "b": "2"}  # both namings are usual

CtmSource = str | PathLike[str] | Iterable[CtmWord]
FileChannel = tuple[str, str]  # file and channel

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Vote:
    """How a slot's winner is chosen.

    A candidate scores `alpha * share of the votes + (1 - alpha) * its confidence`. Its confidence is, by method:
    average, maximum: ROVER's, over the systems that chose it.
    count: left out; plain voting.
    """

    method: str = "average"
    alpha: float = 0.2  # this and the next are the best that benchmarks/accuracy/combination.py finds
    null_confidence: float = 0.7  # of a system that has no word in a slot

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"no voting method {self.method!r}; use one of {', '.join(METHODS)}")
        for name in ("alpha", "null_confidence"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"{name} is {getattr(self, name)}; give a number from 0 to 1")


DEFAULT_VOTE = Vote()


@dataclass(frozen=True)
class Voter:
    """One recogniser's words."""

    name: str
    tracks: dict[FileChannel, list[CtmWord]]  # each in order of time


def combine(hypotheses: Sequence[CtmSource], vote: Vote = DEFAULT_VOTE) -> list[CtmWord]:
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


def _load(hypothesis: CtmSource, number: int, vote: Vote) -> Voter:
    if isinstance(hypothesis, str | PathLike):
        name = str(hypothesis)
        words = read_ctm(Path(hypothesis))
    else:
        name = f"hypothesis {number}"
        words = list(hypothesis)
    tracks: dict[FileChannel, list[CtmWord]] = {}
    for word in sorted(words, key=lambda word: word.start):
        channel = word.channel.lower()
        track = tracks.setdefault((word.file, CHANNELS.get(channel, channel)), [])
        track.append(word)
        if problem := _problem(track, vote):
            raise InputError(f"{name}: {word.word!r} at {word.start:g} s in {word.file} {problem}")
    return Voter(name, tracks)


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


def _tracks(systems: Sequence[Voter]) -> list[FileChannel]:
    """All tracks. A CTM cannot say that nothing was heard, so a missing one is silence, unless the files share none."""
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
            logger.warning(message, system.name, len(missing), len(tracks), _show(missing[0]))
    return tracks


def _show(track: FileChannel) -> str:
    return "{!r} channel {}".format(*track)


@dataclass(frozen=True, slots=True)
class Slot:
    """Competing words, by the number of the system that heard each. The other systems vote for no word."""

    words: dict[int, Word]
    keys: dict[int, str]  # the words as they are compared

    @property
    def start(self) -> float:
        return sum(word.start for word in self.words.values()) / len(self.words)

    @property
    def end(self) -> float:
        return sum(word.end for word in self.words.values()) / len(self.words)


def build_network(systems: Sequence[Sequence[Word]]) -> list[Slot]:
    """ROVER's word transition network: each system in turn is aligned with the slots of those before it."""
    slots: list[Slot] = []
    for system, output in enumerate(systems):
        words = sorted((word for word in output if is_spoken(word.word)), key=lambda word: word.start)
        slots = _join(slots, [Slot({system: word}, {system: _key(word.word)}) for word in words])
    return slots


def is_spoken(word: str) -> bool:
    return word.lower() not in NO_WORDS


def _key(word: str) -> str:
    """The word without case, punctuation or variant number. A tag such as [noise] is not the word "noise"."""
    parts = [] if word.startswith(("<", "[")) else comparable(base_word(word))
    return (" ".join(parts) or word).casefold()


def _join(old: list[Slot], new: list[Slot]) -> list[Slot]:
    """The slots of both, with each pair made one. Between the pairs, the others are kept in order of time."""
    joined: list[Slot] = []
    next_old = next_new = 0
    for i, j in [*_best_pairs(old, new), (len(old), len(new))]:
        joined += merge(old[next_old:i], new[next_new:j], key=lambda slot: slot.start)
        if i < len(old):
            joined.append(Slot(old[i].words | new[j].words, old[i].keys | new[j].keys))
        next_old, next_new = i + 1, j + 1
    return joined


@dataclass(frozen=True, slots=True)
class _Path:
    gain: float = 0.0
    pair: tuple[int, int] = (0, 0)
    before: "_Path | None" = None


def _best_pairs(old: list[Slot], new: list[Slot]) -> list[tuple[int, int]]:
    """The pairs, in the order of both lists, with the greatest total gain: edit distance in a band of time."""
    starts = list(accumulate((slot.start for slot in old), max))
    best = [_Path()]  # best[i] pairs the new slots so far with old[:i]; past its end, the last entry holds
    for j, slot in enumerate(new):
        first = bisect_left(starts, slot.start - REACH_SECONDS)
        last = bisect_right(starts, slot.start + REACH_SECONDS)
        best += [best[-1]] * (last + 1 - len(best))
        diagonal = best[first]
        for i in range(first, last):
            paired = _Path(diagonal.gain + _gain(old[i], slot), (i, j), diagonal)
            diagonal = best[i + 1]
            best[i + 1] = max(best[i + 1], best[i], paired, key=lambda path: path.gain)
    pairs = []
    path = best[-1]
    while path.before:
        pairs.append(path.pair)
        path = path.before
    return pairs[::-1]


def _gain(old: Slot, new: Slot) -> float:
    """How far the two overlap, from 0 to 1, and more for the same word the nearer it is."""
    starts = old.start, new.start
    ends = old.end, new.end
    overlap = max(min(ends) - max(starts) + EDGE_SECONDS, 0) / (max(ends) - min(starts) + EDGE_SECONDS)
    if set(old.keys.values()).isdisjoint(new.keys.values()):
        return overlap
    return overlap + SAME_WORD_GAIN * max(1 - (max(starts) - min(starts)) / REACH_SECONDS, 0)


def elect(network: Sequence[Slot], systems: int, vote: Vote) -> list[Word]:
    """The winners, with their voters' confidence and mean times. The earlier system wins a tie."""
    elected: list[Word] = []
    for slot in network:
        choices = [slot.keys.get(system) for system in range(systems)]
        confidences = [_confidence(slot, system, vote) for system in range(systems)]
        scores = {key: _score(key, choices, confidences, vote) for key in dict.fromkeys(choices)}
        winner = max(scores, key=scores.__getitem__)
        if winner is None:
            continue
        voters = [slot.words[system] for system, key in slot.keys.items() if key == winner]
        # Mean times can cross, and sorting by time must not reorder the words.
        start = max(fmean([word.start for word in voters]), elected[-1].start if elected else 0.0)
        end = max(fmean([word.end for word in voters]), start)
        spelling = base_word(voters[0].word) or voters[0].word
        known = [word.confidence for word in voters if word.confidence is not None]
        elected.append(Word(spelling, start, end, confidence=_pooled(known, vote) if known else None))
    return elected


def _confidence(slot: Slot, system: int, vote: Vote) -> float:
    word = slot.words.get(system)
    return vote.null_confidence if word is None or word.confidence is None else word.confidence


def _score(key: str | None, choices: list[str | None], confidences: list[float], vote: Vote) -> float:
    share = choices.count(key) / len(choices)
    if vote.method == "count":
        return share
    own = [value for choice, value in zip(choices, confidences, strict=True) if choice == key]
    return vote.alpha * share + (1 - vote.alpha) * _pooled(own, vote)


def _pooled(confidences: list[float], vote: Vote) -> float:
    return max(confidences) if vote.method == "maximum" else fmean(confidences)
