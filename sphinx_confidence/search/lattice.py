"""Word lattices: forward-backward, confusion bins, and the result of a second search."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from sphinx_confidence.arrays import Floats, Ints, distinct, spans
from sphinx_confidence.search.trellis import PAUSE, Step
from sphinx_confidence.snapshot import GENERIC_OOV, Lattice, Pronunciation, Token

NO_PATH = -1e30
UNKNOWN = GENERIC_OOV  # the word of every link that stands for one outside the vocabulary

FRAME_BITS = 24  # of a time on the axis that all words share

Words = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Links:
    """A lattice's graph, for forward-backward. Every path runs from one of the `first` nodes to one of the `last`."""

    sources: Ints  # [link]
    targets: Ints
    starts: Ints  # rising: the frame of each link's source
    first: Ints
    last: Ints

    @classmethod
    def in_time(cls, starts: Ints, ends: Ints) -> "Links":
        """Returns links whose nodes are times, from 0 to the latest end."""
        return cls(starts, ends, starts, np.array([0]), ends.max(keepdims=True))

    @cached_property
    def nodes(self) -> int:
        return int(max(self.sources.max(), self.targets.max(), self.first.max(), self.last.max())) + 1

    @cached_property
    def _groups(self) -> list[slice]:
        """The links that start in each frame. They cannot lead to each other, so they take one step together."""
        edges = [0, *(np.flatnonzero(np.diff(self.starts)) + 1).tolist(), len(self.starts)]
        return [slice(start, end) for start, end in pairwise(edges)]

    def forward(self, scores: Floats) -> Floats:
        """Returns for each node the log of the summed weight of the paths that lead to it."""
        totals = np.full(self.nodes, NO_PATH)
        totals[self.first] = 0
        for group in self._groups:
            np.logaddexp.at(totals, self.targets[group], totals[self.sources[group]] + scores[group])
        return totals

    def backward(self, scores: Floats, merge: np.ufunc = np.logaddexp) -> Floats:
        """Returns the same for the paths that lead on from each node. With `np.maximum`, it is the best one's score."""
        totals = np.full(self.nodes, NO_PATH)
        totals[self.last] = 0
        for group in reversed(self._groups):
            merge.at(totals, self.sources[group], totals[self.targets[group]] + scores[group])
        return totals

    def posteriors(self, scores: Floats, parts: Ints | int = 0) -> Floats:
        """Returns each link's posterior. For several lattices in one, `parts` gives each link's place in `first`."""
        backward = self.backward(scores)
        total = np.maximum(backward[self.first[parts]], NO_PATH / 10)  # without a path, no link has any weight
        return np.exp(np.minimum(self.forward(scores)[self.sources] + scores + backward[self.targets] - total, 0))

    def best_path(self, scores: Floats) -> list[int]:
        """Returns the links of the best path, or none if there is no path."""
        return self.path_by(scores, self.backward(scores, np.maximum))

    def path_by(self, scores: Floats, backward: Floats) -> list[int]:
        """Returns the path that leaves each node by the link that is best by these backward totals."""
        order = np.argsort(scores + backward[self.targets])
        onward = np.full(self.nodes, -1)
        onward[self.sources[order]] = order  # the last, and best, stays
        node, path = self.first[0], []
        while onward[node] >= 0 and backward[node] > NO_PATH / 10:
            path.append(int(onward[node]))
            node = self.targets[path[-1]]
        return path


def likely_spans(starts: Ints, ends: Ints, scores: Floats, most: int) -> Ints:
    """Returns the places of about `most` spans of time with the highest posteriors. One whole path is among them."""
    links = Links.in_time(starts, ends)
    backward = links.backward(scores)
    through = links.forward(scores)[starts] + scores + backward[ends]
    return distinct(np.argsort(-through)[:most], np.array(links.path_by(scores, backward)))


@dataclass(frozen=True, eq=False)
class WordLattice:
    """Words in time, from any search. The links that cover a frame have posteriors that add up to 1."""

    words: tuple[str, ...]  # each once; "" is a filler
    spellings: Ints  # [link]: its place in `words`
    starts: Ints
    ends: Ints  # one past the last frame
    posteriors: Floats

    @classmethod
    def of(cls, names: tuple[str, ...], entries: Ints, starts: Ints, ends: Ints, posteriors: Floats) -> "WordLattice":
        """Returns the lattice in which a link's word is `names[entries[link]]`. A name may recur."""
        ids = {name: i for i, name in enumerate(dict.fromkeys(names))}
        return cls(tuple(ids), np.array([ids[name] for name in names])[entries], starts, ends, posteriors)

    def ids(self, words: list[str]) -> Ints:
        """Returns the words' places in `words`, and -1 for one that no link has."""
        places = {word: i for i, word in enumerate(self.words)}
        return np.array([places.get(word, -1) for word in words])

    @staticmethod
    def time(spellings: Ints, frames: Ints) -> Ints:
        """Returns the frames on one axis for all the words, on which each word has its own stretch."""
        return (spellings.astype(np.int64) << FRAME_BITS) + frames

    @cached_property
    def levels(self) -> tuple[Ints, Floats]:
        """The times at which a word's posterior changes, whichever links carry it, and its value from each on."""
        changes = np.concatenate([self.time(self.spellings, self.starts), self.time(self.spellings, self.ends)])
        times, places = np.unique(changes, return_inverse=True)
        return times, np.bincount(places, np.concatenate([self.posteriors, -self.posteriors])).cumsum()

    def agreement(self) -> Floats:
        """Returns for each link the posterior of its word, summed over its frames."""
        return self.summed(self.spellings, self.starts, self.ends)

    def summed(self, spellings: Ints, starts: Ints, ends: Ints) -> Floats:
        """Returns the posterior of each of these words, summed over the given frames. It is 0 for the spelling -1."""
        times, levels = self.levels
        totals = np.append(0, (levels[:-1] * np.diff(times)).cumsum())
        before, after = (np.interp(self.time(spellings, edge), times, totals) for edge in (starts, ends))
        return after - before


@dataclass(frozen=True, eq=False)
class ConfusionBins:
    """The competitors in each word's frames: one row for each that has a share of a bin, in the order of the bins."""

    bins: Ints
    spellings: Ints
    shares: Floats


def confusion_bins(links: WordLattice, starts: Ints, lengths: Ints) -> ConfusionBins:
    """Returns the bins of spans that follow each other. A link counts by the share of a bin's frames that it covers."""
    ends = starts + lengths
    firsts = np.searchsorted(ends, links.starts, side="right")
    overlapped = np.maximum(np.searchsorted(starts, links.ends) - firsts, 0)
    link = np.arange(len(firsts)).repeat(overlapped)
    bins = spans(firsts, overlapped)
    covered = np.minimum(links.ends[link], ends[bins]) - np.maximum(links.starts[link], starts[bins])
    pairs, pair = np.unique(bins * len(links.words) + links.spellings[link], return_inverse=True)
    shares = np.bincount(pair, links.posteriors[link] * covered / lengths[bins], len(pairs))
    return ConfusionBins(*np.divmod(pairs, len(links.words)), shares)


def word_links(lattice: Lattice, posteriors: Floats) -> WordLattice:
    return WordLattice.of(lattice.words, lattice.entries[lattice.sources], lattice.starts, lattice.ends, posteriors)


@dataclass(frozen=True)
class TranscriptWord:
    """A word of the second recogniser's, as the network aligns it."""

    word: str  # as the decoder spells it, or UNKNOWN
    text: str  # as the recogniser does
    phones: Pronunciation
    start: int
    end: int  # one past the last frame
    probability: float  # the recogniser's own
    fit: float = 0.0  # the network's score, for each frame


@dataclass(frozen=True)
class UnknownSpan:
    """Where an unknown word would lie if one was said there, and how it would sound."""

    start: int
    end: int  # one past the last frame
    phones: Pronunciation
    spelling: str  # the second recogniser's, if it has one
    posterior: float  # of this run of phones; 1 with a spelling


@dataclass(frozen=True, eq=False)
class SearchResult:
    tokens: tuple[Token, ...]  # its best words, with the fillers between them
    links: WordLattice
    sentences: dict[Words, float]  # under a grammar: the likeliest, in order, with their posteriors
    fits: Floats  # [frame]: how well the words that fit best do so, in nats against the likeliest phones
    expected: Floats | None = None  # in dictation: [frame, (network, language model)], the mean scores of its words
    open_links: WordLattice | None = None  # the posteriors when UNKNOWN may be said too
    unknown: tuple[UnknownSpan, ...] = ()  # they do not overlap
    transcript: tuple[TranscriptWord, ...] | None = None  # None without a second recogniser


def filler_token(start: int, end: int) -> Token:
    return Token(PAUSE, start, end - 1, None, (("SIL",),), filler=True)


def tokens_of(steps: Sequence[Step]) -> tuple[Token, ...]:
    """Returns the steps as tokens. A word whose sounds nobody knows is a filler too."""
    return tuple(
        Token(step.chain.arc.word, step.start, step.end - 1, None, (step.chain.phones,), filler=False)
        if step.chain.phones
        else filler_token(step.start, step.end)
        for step in steps
    )
