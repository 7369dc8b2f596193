"""Weighted words in time, and the share that each has of a given word's frames: that word's slot of rivals."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sphinx_confidence.arrays import Floats, Ints, spans

FRAME_BITS = 24


@dataclass(frozen=True, eq=False)
class WordLinks:
    """The links that cover a frame have posteriors that add up to 1."""

    words: tuple[str, ...]  # each once; "" is a filler
    spellings: Ints  # [link]: its place in `words`
    starts: Ints
    ends: Ints  # one past the last frame
    posteriors: Floats

    @classmethod
    def of(cls, names: tuple[str, ...], entries: Ints, starts: Ints, ends: Ints, posteriors: Floats) -> "WordLinks":
        """`names[entries[link]]` is the link's word, and a name may recur."""
        ids = {name: i for i, name in enumerate(dict.fromkeys(names))}
        return cls(tuple(ids), np.array([ids[name] for name in names])[entries], starts, ends, posteriors)

    def ids(self, words: list[str]) -> Ints:
        """Their places in `words`; -1 for one that no link has."""
        places = {word: i for i, word in enumerate(self.words)}
        return np.array([places.get(word, -1) for word in words])

    @staticmethod
    def time(spellings: Ints, frames: Ints) -> Ints:
        """One axis for all the words, on which each has its own stretch."""
        return (spellings.astype(np.int64) << FRAME_BITS) + frames

    @cached_property
    def levels(self) -> tuple[Ints, Floats]:
        """The times at which a word's posterior changes, whichever links carry it, and its value from each on."""
        changes = np.concatenate([self.time(self.spellings, self.starts), self.time(self.spellings, self.ends)])
        times, places = np.unique(changes, return_inverse=True)
        return times, np.bincount(places, np.concatenate([self.posteriors, -self.posteriors])).cumsum()

    def agreement(self) -> Floats:
        """[link]: the posterior of its word, summed over its frames."""
        return self.summed(self.spellings, self.starts, self.ends)

    def summed(self, spellings: Ints, starts: Ints, ends: Ints) -> Floats:
        """The posterior of each of these words, summed over the given frames. It is 0 for the spelling -1."""
        times, levels = self.levels
        totals = np.append(0, (levels[:-1] * np.diff(times)).cumsum())
        before, after = (np.interp(self.time(spellings, edge), times, totals) for edge in (starts, ends))
        return after - before


@dataclass(frozen=True, eq=False)
class Slots:
    """One row for each word that has a share of a slot, in the order of the slots."""

    slots: Ints
    spellings: Ints
    shares: Floats


def slots_of(links: WordLinks, starts: Ints, lengths: Ints) -> Slots:
    """Every link counts for a slot by the share of the slot's frames that it covers. Slots follow each other."""
    ends = starts + lengths
    firsts = np.searchsorted(ends, links.starts, side="right")
    overlapped = np.maximum(np.searchsorted(starts, links.ends) - firsts, 0)
    link = np.arange(len(firsts)).repeat(overlapped)
    slot = spans(firsts, overlapped)
    covered = np.minimum(links.ends[link], ends[slot]) - np.maximum(links.starts[link], starts[slot])
    pairs, pair = np.unique(slot * len(links.words) + links.spellings[link], return_inverse=True)
    shares = np.bincount(pair, links.posteriors[link] * covered / lengths[slot], len(pairs))
    return Slots(*np.divmod(pairs, len(links.words)), shares)
