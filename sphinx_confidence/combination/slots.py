"""The word transition network: several recognisers' words for one recording, lined up in slots of rivals."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from heapq import merge
from itertools import accumulate

from sphinx_confidence.lexicon.text import base_word, comparable
from sphinx_confidence.records import Word

REACH = 1.0  # seconds: words that start further apart are never rivals, which keeps the alignment linear
SLACK = 0.1  # seconds by which recognisers differ on a word's edge
SAME_WORD_GAIN = 2.0  # against 1 for the same times
NO_WORDS = {"@", "<eps>", "<s>", "</s>", "<sil>", "!sil", "(null)"}


@dataclass(frozen=True, slots=True)
class Slot:
    """Rival words, by the number of the system that heard each. The other systems vote for no word."""

    words: dict[int, Word]
    keys: dict[int, str]  # the words as they are compared

    @property
    def start(self) -> float:
        return sum(word.start for word in self.words.values()) / len(self.words)

    @property
    def end(self) -> float:
        return sum(word.end for word in self.words.values()) / len(self.words)


def build_network(systems: Sequence[Sequence[Word]]) -> list[Slot]:
    """Aligns each system in turn with the slots of those before it, as ROVER does."""
    slots: list[Slot] = []
    for system, output in enumerate(systems):
        words = sorted((word for word in output if is_spoken(word.word)), key=lambda word: word.start)
        slots = _join(slots, [Slot({system: word}, {system: _key(word.word)}) for word in words])
    return slots


def is_spoken(word: str) -> bool:
    return word.lower() not in NO_WORDS


def _key(word: str) -> str:
    """Blind to case, punctuation and variant numbers. A tag such as [noise] is not the word "noise"."""
    parts = [] if word.startswith(("<", "[")) else comparable(base_word(word))
    return (" ".join(parts) or word).casefold()


def _join(old: list[Slot], new: list[Slot]) -> list[Slot]:
    """Paired slots become one. Between the pairs, the others are kept in order of time."""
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
        first = bisect_left(starts, slot.start - REACH)
        last = bisect_right(starts, slot.start + REACH)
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
    overlap = max(min(ends) - max(starts) + SLACK, 0) / (max(ends) - min(starts) + SLACK)
    if set(old.keys.values()).isdisjoint(new.keys.values()):
        return overlap
    return overlap + SAME_WORD_GAIN * max(1 - (max(starts) - min(starts)) / REACH, 0)
