"""The frame scores that the second search runs on, and how well words and phone edits fit them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from sphinx_confidence.acoustics.alignment import Chains, Lexical, end_scores, senone_likelihoods
from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.acoustics.model import AcousticModel
from sphinx_confidence.acoustics.network import Posteriors
from sphinx_confidence.arrays import Floats, Ints, spans

PRIOR_WEIGHT = 0.5
WORST_FIT = -14.0  # nats below a frame's best state
NEIGHBOUR_WEIGHT = 0.3
WORST_NEIGHBOUR = -6.0  # nats below the likeliest phone before or after
ANY_NEIGHBOUR = -0.8  # what the right one scores on average; a word does not know the phones beyond its edges
OTHER_SPEECH_SCORE = -3.0  # for each frame, against its best state of speech
PAUSE_COLUMN = -2
LIKELIHOOD_SCALE = 0.3  # Gaussians' likelihoods spread far wider than a network's posteriors

CHAINS_AT_ONCE = 2000

REACH_FRAMES = 16  # of the unit on each side that an edit may take over
EDGE_FRAMES = 6  # of pause that are imagined before and after the audio
EDITS_AT_ONCE = 2000
IMPOSSIBLE = -300.0  # for phones that do not fit into the frames

Edit = tuple[int, int, tuple[int, ...]]  # the units from the first up to the second give way to these phones


@dataclass(frozen=True, eq=False)
class FrameScores:
    """Scores in nats against each frame's best. A state scores its own column of each of the three tables."""

    states: Floats  # [frame, (each base state, a pause, other speech)]
    left: Floats  # [frame, (each phone, any)]: the phone before the one being spoken
    right: Floats  # and the one after it

    def __len__(self) -> int:
        return len(self.states)

    @property
    def tables(self) -> tuple[Floats, Floats, Floats]:
        return self.states, self.left, self.right

    @property
    def pause(self) -> Floats:
        """The score of a pause in each frame."""
        return self.states[:, PAUSE_COLUMN]

    def at(self, frames: slice | Ints) -> "FrameScores":
        return FrameScores(self.states[frames], self.left[frames], self.right[frames])

    def of(self, columns: Ints) -> Floats:
        """Returns the scores [frame, state], for columns [state, (own, left, right)]."""
        own, left, right = columns.T
        return self.states.take(own, axis=1) + self.left.take(left, axis=1) + self.right.take(right, axis=1)


def frame_scores(posteriors: Posteriors, log_priors: Floats | float, mdef: ModelDefinition) -> FrameScores:
    states = _with_fillers(posteriors.states - PRIOR_WEIGHT * log_priors, mdef)
    return FrameScores(states, _neighbours(posteriors.left, mdef), _neighbours(posteriors.right, mdef))


def gaussian_posteriors(model: AcousticModel, cepstra: Floats) -> Posteriors:
    """Returns the posteriors of an acoustic model without a network. Its states know nothing of their neighbours."""
    likelihoods = senone_likelihoods(model, cepstra, np.arange(len(cepstra)), model.mdef.base_senones)
    return Posteriors.from_logits(LIKELIHOOD_SCALE * likelihoods, likelihoods.shape[1])


def word_columns(phones: Sequence[str], mdef: ModelDefinition) -> Ints:
    """Returns the columns [state, (own, left, right)] of one pronunciation."""
    edge = len(mdef.names)
    ids = np.array([edge, *(mdef.ids[phone] for phone in phones), edge])
    return phone_columns(ids[1:-1], ids[:-2], ids[2:], mdef)


def phone_columns(phones: Ints, lefts: Ints, rights: Ints, mdef: ModelDefinition) -> Ints:
    """Returns the columns [state, (own, left, right)] of phones between these neighbours. A filler is a pause."""
    per_phone = mdef.states_per_phone
    columns = np.empty((len(phones), per_phone, 3), dtype=np.intp)
    columns[:, :, 0] = phones[:, None] * per_phone + np.arange(per_phone)
    columns[:, :, 1] = lefts[:, None]
    columns[:, :, 2] = rights[:, None]
    columns[mdef.fillers[phones]] = pause_columns(mdef)
    return columns.reshape(-1, 3)


def pause_columns(mdef: ModelDefinition) -> Ints:
    return np.array([(len(mdef.base_senones), len(mdef.names), len(mdef.names))])


def other_speech_columns(mdef: ModelDefinition, frames: int = 6) -> Ints:
    """Returns the columns of any speech at all, of this many frames or more."""
    return np.array([(len(mdef.base_senones) + 1, len(mdef.names), len(mdef.names))] * frames)


def _with_fillers(scores: Floats, mdef: ModelDefinition) -> Floats:
    relative = np.maximum(scores - scores.max(axis=1, keepdims=True), WORST_FIT)
    fillers = mdef.fillers.repeat(mdef.states_per_phone)
    pause = relative[:, fillers].max(axis=1)
    other_speech = relative[:, ~fillers].max(axis=1) + OTHER_SPEECH_SCORE
    return np.column_stack([relative, pause, other_speech]).astype(np.float32)


def _neighbours(log_posteriors: Floats, mdef: ModelDefinition) -> Floats:
    table = np.zeros((len(log_posteriors), len(mdef.names) + 1), dtype=np.float32)
    if log_posteriors.size:
        relative = np.maximum(log_posteriors - log_posteriors.max(axis=1, keepdims=True), WORST_NEIGHBOUR)
        table[:, :-1] = NEIGHBOUR_WEIGHT * (relative - ANY_NEIGHBOUR)
    return table


def span_scores(
    tables: Sequence[Floats], columns: Ints, sizes: Ints, entries: Ints, starts: Ints, lengths: Ints
) -> Floats:
    """Returns for each span the best alignment score of its entry's states. `columns` holds `sizes` for each entry."""
    parts = []
    for first in range(0, len(entries), CHAINS_AT_ONCE):
        part = slice(first, first + CHAINS_AT_ONCE)
        # One chain serves all the spans of a word that start together.
        keys, chain = np.unique(starts[part] * len(sizes) + entries[part], return_inverse=True)
        chain_starts, own = np.divmod(keys, len(sizes))
        longest = np.zeros(len(keys), dtype=np.intp)
        np.maximum.at(longest, chain, lengths[part])
        used = columns[spans((sizes.cumsum() - sizes)[own], sizes[own])]
        parts.append(end_scores(tables, Chains(chain_starts, longest, sizes[own], used), chain, lengths[part]))
    return np.concatenate(parts)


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
        gap_starts = np.append(-EDGE_FRAMES, starts + phone_lengths)
        gap_ends = np.append(starts, frames + EDGE_FRAMES)
        gaps = np.flatnonzero(gap_ends - gap_starts >= mdef.states_per_phone)
        return cls(
            phones=np.insert(words.phones, gaps, mdef.silence),
            starts=np.insert(starts, gaps, gap_starts[gaps]),
            ends=np.insert(starts + phone_lengths, gaps, gap_ends[gaps]),
            of_phone=np.arange(len(starts)) + gaps.searchsorted(np.arange(len(starts)), side="right"),
        )

    def of_words(self, words: Lexical) -> tuple[list[int], list[int]]:
        """Returns each word's first unit, and the one after its last."""
        last_phones = words.first_phones + words.sizes - 1
        return self.of_phone[words.first_phones].tolist(), (self.of_phone[last_phones] + 1).tolist()


def edit_gains(scores: FrameScores, units: Units, edits: Sequence[Edit], mdef: ModelDefinition) -> Floats:
    """Returns each edit's gain in nats over the sentence as it is. The unit on each side is aligned again with it."""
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
    starts = np.maximum(units.starts[before], units.ends[before] - REACH_FRAMES)
    lengths = np.maximum(np.minimum(units.ends[after], units.starts[after] + REACH_FRAMES) - starts, 1)
    chains = Chains(starts + EDGE_FRAMES, lengths, (sizes - 2) * mdef.states_per_phone, columns)
    return end_scores(tables, chains, np.arange(len(edits)), lengths)


def _padded(scores: FrameScores) -> list[Floats]:
    pause = np.full((EDGE_FRAMES, scores.states.shape[1]), WORST_FIT, dtype=np.float32)
    pause[:, PAUSE_COLUMN] = 0
    indifferent = np.zeros((EDGE_FRAMES, scores.left.shape[1]), dtype=np.float32)
    edges = (pause, indifferent, indifferent)
    return [np.concatenate([edge, table, edge]) for edge, table in zip(edges, scores.tables, strict=True)]
