"""How much better or worse the audio fits when a few phones of a sentence are replaced by others."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from sphinx_confidence.acoustics.alignment import Lexical
from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.acoustics.viterbi import Chains, end_scores
from sphinx_confidence.arrays import Floats, Ints
from sphinx_confidence.search.scores import PAUSE_COLUMN, WORST_FIT, FrameScores, phone_columns

REACH = 16  # frames of the unit on each side that an edit may take over
EDGE = 6  # frames of pause that are imagined before and after the audio
EDITS_AT_ONCE = 2000
IMPOSSIBLE = -300.0  # for phones that do not fit into the frames

Edit = tuple[int, int, tuple[int, ...]]  # the units from the first up to the second give way to these phones


@dataclass(frozen=True, eq=False)
class Units:
    """The phones of a sentence in time, with a unit of silence for each pause and at both ends."""

    phones: Ints  # [unit]
    starts: Ints
    ends: Ints
    of_phone: Ints  # [phone of the words]: its unit

    @classmethod
    def of(cls, words: Lexical, phone_lengths: Ints, frames: int, mdef: ModelDefinition) -> "Units":
        before = phone_lengths.cumsum() - phone_lengths
        starts = before + (words.starts - before[words.first_phones])[words.word_of_phone]
        gap_starts = np.append(-EDGE, starts + phone_lengths)
        gap_ends = np.append(starts, frames + EDGE)
        gaps = np.flatnonzero(gap_ends - gap_starts >= mdef.states_per_phone)
        return cls(
            phones=np.insert(words.phones, gaps, mdef.silence),
            starts=np.insert(starts, gaps, gap_starts[gaps]),
            ends=np.insert(starts + phone_lengths, gaps, gap_ends[gaps]),
            of_phone=np.arange(len(starts)) + gaps.searchsorted(np.arange(len(starts)), side="right"),
        )


def edit_gains(scores: FrameScores, units: Units, edits: Sequence[Edit], mdef: ModelDefinition) -> Floats:
    """[edit], in nats against the sentence as it is. The unit on each side is aligned again with it."""
    phones = tuple(units.phones.tolist())
    places = {place: i for i, place in enumerate(dict.fromkeys(edit[:2] for edit in edits))}
    every = [(first, last, phones[first:last]) for first, last in places] + list(edits)
    tables = _padded(scores)
    parts = [
        _fits(tables, units, every[first : first + EDITS_AT_ONCE], mdef)
        for first in range(0, len(every), EDITS_AT_ONCE)
    ]
    fits = np.concatenate(parts)
    unchanged = np.maximum(fits[[places[edit[:2]] for edit in edits]], 10 * IMPOSSIBLE)
    return np.clip(fits[len(places) :] - unchanged, IMPOSSIBLE, -IMPOSSIBLE)


def _fits(tables: Sequence[Floats], units: Units, edits: Sequence[Edit], mdef: ModelDefinition) -> Floats:
    # Each string has two units of context on each side. The outer ones only say what the inner ones stand next to.
    around = (mdef.silence, *units.phones.tolist(), mdef.silence)
    strings = [around[first - 1 : first + 1] + middle + around[last + 1 : last + 3] for first, last, middle in edits]
    sizes = np.array([len(string) for string in strings])
    flat = np.fromiter(chain.from_iterable(strings), np.intp)
    inner = np.ones(len(flat), dtype=bool)
    inner[sizes.cumsum() - sizes] = inner[sizes.cumsum() - 1] = False
    at = np.flatnonzero(inner)
    columns = phone_columns(flat[at], flat[at - 1], flat[at + 1], mdef)
    before = np.array([edit[0] for edit in edits]) - 1
    after = np.array([edit[1] for edit in edits])
    starts = np.maximum(units.starts[before], units.ends[before] - REACH)
    lengths = np.maximum(np.minimum(units.ends[after], units.starts[after] + REACH) - starts, 1)
    chains = Chains(starts + EDGE, lengths, (sizes - 2) * mdef.states_per_phone, columns)
    return end_scores(tables, chains, np.arange(len(edits)), lengths)


def _padded(scores: FrameScores) -> list[Floats]:
    pause = np.full((EDGE, scores.states.shape[1]), WORST_FIT, dtype=np.float32)
    pause[:, PAUSE_COLUMN] = 0
    indifferent = np.zeros((EDGE, scores.left.shape[1]), dtype=np.float32)
    edges = (pause, indifferent, indifferent)
    return [np.concatenate([edge, table, edge]) for edge, table in zip(edges, scores.tables, strict=True)]
