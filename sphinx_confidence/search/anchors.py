"""Where a recording and a text surely meet, found by the runs of phones that they share.

The chain of shared runs is the best one for the whole recording, so nothing is decided early.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.arrays import Floats, Ints, spans

SHORTEST_PHONE = 3  # frames
SEED = 5  # phones that must match in a row
MOST_PLACES = 8  # in the text that are tried for one seed
LOOK_BACK = 80  # seeds
# In matching phones.
DRIFT_COST = 0.7  # of each phone that one side has more than the other between two seeds
DISTANCE_COST = 0.05  # of each phone between them
JUMP_COST = 12.0  # of any gap at all
SUPPORT = 7  # of a run on each side of a seed that is trusted


@dataclass(frozen=True, eq=False)
class FreePhones:
    """The phones that were heard, with no word in mind."""

    phones: Ints
    starts: Ints
    ends: Ints


def free_phones(probabilities: Floats, mdef: ModelDefinition) -> FreePhones:
    """From probabilities [frame, phone]."""
    likeliest = probabilities.argmax(axis=1)
    starts = np.flatnonzero(np.diff(likeliest, prepend=-1))
    ends = np.append(starts[1:], len(likeliest))
    kept = ends - starts >= SHORTEST_PHONE
    phones, starts, ends = likeliest[starts[kept]], starts[kept], ends[kept]
    firsts = np.flatnonzero(np.diff(phones, prepend=-1))
    lasts = np.flatnonzero(np.diff(phones, append=-1))
    spoken = ~mdef.fillers[phones[firsts]]
    return FreePhones(phones[firsts][spoken], starts[firsts][spoken], ends[lasts][spoken])


def anchors(heard: Ints, written: Ints) -> Ints:
    """[anchor, (heard, written)]: where seeds start that lie well inside a matching run. Both columns rise."""
    if min(len(heard), len(written)) < SEED:
        return np.zeros((0, 2), dtype=np.intp)
    seeds = _seeds(heard, written)
    chain, jumped = _best_chain(seeds, len(written))
    trusted = [
        run[(run[:, 0] >= run[0, 0] + SUPPORT - SEED) & (run[:, 0] <= run[-1, 0] - SUPPORT + SEED)]
        for run in np.split(seeds[chain], np.flatnonzero(jumped))
        if len(run)
    ]
    return np.concatenate([seeds[:0], *trusted])


def _seeds(heard: Ints, written: Ints) -> Ints:
    """[seed, (heard, written)]. Of a run that the text has very often, the places nearest to an even pace."""
    both = sliding_window_view(np.concatenate([heard, written]), SEED) @ (256 ** np.arange(SEED, dtype=np.int64))
    kinds = np.unique(both, return_inverse=True)[1].astype(np.int64) * len(written)
    wanted, offered = kinds[: len(heard) - SEED + 1], kinds[len(heard) :]
    keys = np.sort(offered + np.arange(len(offered)))
    firsts, lasts = keys.searchsorted(wanted), keys.searchsorted(wanted + len(written))
    counts = np.minimum(lasts - firsts, MOST_PLACES)
    even = keys.searchsorted(wanted + np.arange(len(wanted)) * len(written) // len(heard))
    chosen = spans(np.clip(even - MOST_PLACES // 2, firsts, lasts - counts), counts)
    seeds = np.column_stack([np.arange(len(wanted)).repeat(counts), keys[chosen] % len(written)])
    return seeds[np.lexsort((-seeds[:, 1], seeds[:, 0]))]  # so that two places of one run cannot follow each other


def _best_chain(seeds: Ints, text_length: int) -> tuple[list[int], list[bool]]:
    """The seeds of the chain with most matching phones, and whether each comes after a jump."""
    scores = np.zeros(len(seeds))
    links: list[tuple[int, bool]] = []
    earlier = _BestBefore(text_length)
    for i, place in enumerate(seeds[:, 1].tolist()):
        best, origin = earlier.best(place)
        score, link = (best - JUMP_COST + SEED, (origin, True)) if best > JUMP_COST else (SEED, (-1, True))
        first = max(i - LOOK_BACK, 0)
        heard, written = (seeds[i] - seeds[first:i]).T
        nearer = np.minimum(heard, written)
        gains = np.minimum(nearer, SEED) - DRIFT_COST * np.abs(heard - written) - DISTANCE_COST * nearer
        onward = np.where(nearer > 0, scores[first:i] + gains, 0)
        if i and onward.max() > score:
            score, link = onward.max(), (first + int(onward.argmax()), False)
        scores[i] = score
        links.append(link)
        earlier.add(place, score, i)
    chain = [int(scores.argmax())] if len(seeds) else []
    while chain and links[chain[-1]][0] >= 0:
        chain.append(links[chain[-1]][0])
    return chain[::-1], [links[i][1] for i in reversed(chain)]


class _BestBefore:
    """The best score among the seeds before a place in the text: a Fenwick tree."""

    def __init__(self, size: int) -> None:
        self._tree = [(0.0, -1)] * (size + 1)

    def add(self, place: int, score: float, seed: int) -> None:
        place += 1
        while place < len(self._tree):
            if score > self._tree[place][0]:
                self._tree[place] = (score, seed)
            place += place & -place

    def best(self, place: int) -> tuple[float, int]:
        best = (0.0, -1)
        while place:
            best = max(best, self._tree[place])
            place -= place & -place
        return best
