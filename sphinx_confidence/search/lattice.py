"""Word lattices: forward-backward, confusion bins, and the result of a second search."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sphinx_confidence.arrays import Floats, Ints, distinct, spans
from sphinx_confidence.search.trellis import PAUSE, Step
from sphinx_confidence.snapshot import Lattice, Token

# Forward-backward over links that run forward in time, whether they come from a grammar or a stock lattice.


NO_PATH = -1e30


@dataclass(frozen=True, eq=False)
class Links:
    """Every path runs from one of the `first` nodes to one of the `last`."""

    sources: Ints  # [link]
    targets: Ints
    starts: Ints  # rising: the frame of each link's source
    first: Ints
    last: Ints

    @classmethod
    def in_time(cls, starts: Ints, ends: Ints) -> "Links":
        """Whose nodes are times, from 0 to the latest end."""
        return cls(starts, ends, starts, np.array([0]), ends.max(keepdims=True))

    @cached_property
    def nodes(self) -> int:
        return int(max(self.sources.max(), self.targets.max(), self.first.max(), self.last.max())) + 1

    @cached_property
    def _groups(self) -> list[slice]:
        """Links that start in one frame cannot lead to each other, so each such group takes one step."""
        edges = [0, *(np.flatnonzero(np.diff(self.starts)) + 1).tolist(), len(self.starts)]
        return [slice(start, end) for start, end in zip(edges, edges[1:], strict=False)]

    def forward(self, scores: Floats) -> Floats:
        """[node]: the log of the summed weight of the paths that lead to it."""
        totals = np.full(self.nodes, NO_PATH)
        totals[self.first] = 0
        for group in self._groups:
            np.logaddexp.at(totals, self.targets[group], totals[self.sources[group]] + scores[group])
        return totals

    def backward(self, scores: Floats, merge: np.ufunc = np.logaddexp) -> Floats:
        """[node]: the same for the paths that lead on from it. With `np.maximum`, the score of the best one."""
        totals = np.full(self.nodes, NO_PATH)
        totals[self.last] = 0
        for group in reversed(self._groups):
            merge.at(totals, self.sources[group], totals[self.targets[group]] + scores[group])
        return totals

    def posteriors(self, scores: Floats, parts: Ints | int = 0) -> Floats:
        """[link]. Separate lattices can go together: `parts` then gives the place in `first` of each link's own."""
        backward = self.backward(scores)
        total = np.maximum(backward[self.first[parts]], NO_PATH / 10)  # without a path, no link has any weight
        return np.exp(np.minimum(self.forward(scores)[self.sources] + scores + backward[self.targets] - total, 0))

    def best_path(self, scores: Floats) -> list[int]:
        """The links, or none if there is no path."""
        return self.path_by(scores, self.backward(scores, np.maximum))

    def path_by(self, scores: Floats, backward: Floats) -> list[int]:
        """From each node it takes the link that is best by these backward totals."""
        order = np.argsort(scores + backward[self.targets])
        onward = np.full(self.nodes, -1)
        onward[self.sources[order]] = order  # the last, and best, stays
        node, path = self.first[0], []
        while onward[node] >= 0 and backward[node] > NO_PATH / 10:
            path.append(int(onward[node]))
            node = self.targets[path[-1]]
        return path


def likely_spans(starts: Ints, ends: Ints, scores: Floats, most: int) -> Ints:
    """The places of about this many spans of time, with the highest posteriors. One whole path is among them."""
    links = Links.in_time(starts, ends)
    backward = links.backward(scores)
    through = links.forward(scores)[starts] + scores + backward[ends]
    return distinct(np.argsort(-through)[:most], np.array(links.path_by(scores, backward)))


# Weighted words in time, and the share that each has of a given word's frames: that word's bin of competitors.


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
class ConfusionBins:
    """One row for each word that has a share of a bin, in the order of the bins."""

    bins: Ints
    spellings: Ints
    shares: Floats


def confusion_bins(links: WordLinks, starts: Ints, lengths: Ints) -> ConfusionBins:
    """Every link counts for a bin by the share of the bin's frames that it covers. Bins follow each other."""
    ends = starts + lengths
    firsts = np.searchsorted(ends, links.starts, side="right")
    overlapped = np.maximum(np.searchsorted(starts, links.ends) - firsts, 0)
    link = np.arange(len(firsts)).repeat(overlapped)
    slot = spans(firsts, overlapped)
    covered = np.minimum(links.ends[link], ends[slot]) - np.maximum(links.starts[link], starts[slot])
    pairs, pair = np.unique(slot * len(links.words) + links.spellings[link], return_inverse=True)
    shares = np.bincount(pair, links.posteriors[link] * covered / lengths[slot], len(pairs))
    return ConfusionBins(*np.divmod(pairs, len(links.words)), shares)


# The stock lattice as links, and how well their words fit a network's scores.


def word_links(lattice: Lattice, posteriors: Floats) -> WordLinks:
    return WordLinks.of(lattice.words, lattice.entries[lattice.sources], lattice.starts, lattice.ends, posteriors)


# What the second search makes of an utterance.


Words = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class SearchResult:
    tokens: tuple[Token, ...]  # its best words, with the fillers between them
    links: WordLinks
    sentences: dict[Words, float]  # under a grammar: the likeliest, in order, with their posteriors
    fits: Floats  # [frame]: how well the words that fit best do so, in nats against the likeliest phones
    expected: Floats | None = None  # in dictation: [frame, (network, language model)], the mean scores of its words


def filler_token(start: int, end: int) -> Token:
    return Token(PAUSE, start, end - 1, None, (("SIL",),), filler=True)


def tokens_of(steps: Sequence[Step]) -> tuple[Token, ...]:
    """A word whose sounds nobody knows is a filler too."""
    return tuple(
        Token(step.chain.arc.word, step.start, step.end - 1, None, (step.chain.phones,), filler=False)
        if step.chain.phones
        else filler_token(step.start, step.end)
        for step in steps
    )
