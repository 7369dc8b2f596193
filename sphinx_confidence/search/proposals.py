"""The words that the second search chooses among in dictation: those of the stock lattice, and those it spots."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.arrays import Bools, Floats, Ints, by_frame, distinct
from sphinx_confidence.lexicon.common import CommonWords
from sphinx_confidence.lexicon.text import base_word
from sphinx_confidence.search.scores import FrameScores
from sphinx_confidence.search.spotting import PAUSE_ENTRY, STEP, spot
from sphinx_confidence.snapshot import Lattice, Pronunciation, Token

STOCK_SPANS_PER_FRAME = 0.67  # that are taken from the lattice, on average
STEP_BITS = 20

Entry = tuple[str, Pronunciation]
FILLER: Entry = ("", ())


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """What may be spotted."""

    common: CommonWords
    spelling: Callable[[str, Pronunciation], str | None]  # the decoder's own; None if it cannot output the word so


@dataclass(frozen=True, eq=False)
class Proposals:
    """Words in time, in the order of their starts. Any of them may follow one that ends where it starts."""

    words: tuple[str, ...]  # [entry]; empty for a filler
    pronunciations: tuple[Pronunciation, ...]  # [entry]
    entries: Ints  # [proposal]
    starts: Ints  # in frames, on the spotter's steps
    ends: Ints  # one past the last frame
    gaussians: Floats  # nats above the lattice's average for these frames; NaN if the lattice lacks it
    decoded: Bools  # it is one of the decoder's own words

    def take(self, rows: Ints) -> "Proposals":
        columns = (self.entries, self.starts, self.ends, self.gaussians, self.decoded)
        return Proposals(self.words, self.pronunciations, *(column[rows] for column in columns))


class _Entries(dict[Entry, int]):
    """Numbers words with their pronunciations as they come."""

    def numbered(self, entries: Iterable[Entry]) -> Ints:
        return np.array([self.setdefault(entry, len(self)) for entry in entries])


def propose(
    lattice: Lattice, tokens: Sequence[Token], vocabulary: Vocabulary | None, scores: FrameScores, mdef: ModelDefinition
) -> Proposals:
    """The decoder's own words, `tokens`, are among them, so there is always a way through."""
    entries, frames = _Entries(), len(scores)
    decoded = _decoded(tokens, frames, entries)
    stock, masses, gaussians = _in_lattice(lattice, frames, entries)
    parts = [decoded, stock[np.argsort(-masses)[: int(STOCK_SPANS_PER_FRAME * frames)]]]
    if vocabulary:
        parts.append(_spotted(vocabulary, scores, mdef, entries))
    keys = distinct(*parts)

    times, numbers = np.divmod(keys, 1 << STEP_BITS)
    starts, ends = (np.minimum(STEP * steps, frames) for steps in np.divmod(times, 1 << STEP_BITS))
    places = stock.searchsorted(keys).clip(max=len(stock) - 1)
    own_gaussians = np.where(stock[places] == keys, gaussians[places], np.nan)
    words, pronunciations = zip(*entries, strict=True)
    is_decoded = np.isin(keys, distinct(decoded), assume_unique=True)
    proposals = Proposals(words, pronunciations, numbers, starts, ends, own_gaussians, is_decoded)
    return proposals.take(np.flatnonzero(starts < ends))


def _decoded(tokens: Sequence[Token], frames: int, entries: _Entries) -> Ints:
    edges = _nearest_steps(np.array([0, *(token.start_frame for token in tokens[1:]), frames]), frames)
    said = (FILLER if token.filler else (base_word(token.word), token.pronunciations[0]) for token in tokens)
    return _keys(entries.numbered(said), edges[:-1], edges[1:])


def _in_lattice(lattice: Lattice, frames: int, entries: _Entries) -> tuple[Ints, Floats, Floats]:
    """The keys in order, and for each its posterior and its Gaussians' score. Many links come to the same key."""
    steps = _nearest_steps(lattice.frames, frames)
    numbers = entries.numbered(zip(lattice.words, lattice.pronunciations, strict=True))[lattice.entries]
    of_links = _keys(numbers[lattice.sources], steps[lattice.sources], steps[lattice.targets])
    keys, places = np.unique(of_links, return_inverse=True)
    masses = np.bincount(places, lattice.posteriors)
    return keys, masses, np.bincount(places, lattice.posteriors * _above_average(lattice)) / masses


def _spotted(vocabulary: Vocabulary, scores: FrameScores, mdef: ModelDefinition, entries: _Entries) -> Ints:
    spotted = spot(vocabulary.common, scores, mdef)
    used, places = np.unique(spotted.entries, return_inverse=True)
    found = [_entry(vocabulary, entry, mdef) for entry in used.tolist()]
    is_known = np.array([entry is not None for entry in found])[places]
    numbers = entries.numbered(entry or FILLER for entry in found)[places]
    return _keys(numbers, spotted.starts, spotted.ends)[is_known]


def _keys(entries: Ints, starts: Ints, ends: Ints) -> Ints:
    """One number for each word in time. They sort by the start."""
    return (((starts.astype(np.int64) << STEP_BITS) + ends) << STEP_BITS) + entries


def _nearest_steps(edges: Ints, frames: int) -> Ints:
    """The last step may be short, and the end of the utterance is its end."""
    return np.where(edges < frames, (edges + STEP // 2) // STEP, -(-frames // STEP))


def _above_average(lattice: Lattice) -> Floats:
    """[link]: its acoustic score, less what the lattice's paths score in its frames, by their posteriors."""
    starts, ends = lattice.frames[lattice.sources], lattice.frames[lattice.targets]
    weighted = by_frame(lattice.posteriors * lattice.acoustic / (ends - starts), starts, ends)
    summed = np.append(0, (weighted / by_frame(lattice.posteriors, starts, ends).clip(1e-3)).cumsum())
    return lattice.acoustic - (summed[ends] - summed[starts])


def _entry(vocabulary: Vocabulary, entry: int, mdef: ModelDefinition) -> Entry | None:
    if entry == PAUSE_ENTRY:
        return FILLER
    phones = tuple(mdef.names[phone] for phone in vocabulary.common.pronunciation(entry))
    word = vocabulary.spelling(vocabulary.common.words[entry], phones)
    return (word, phones) if word else None
