"""Viterbi alignment of HMM states: through chains, inside word boundaries, and in the free phone loop."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.acoustics.model import AcousticModel
from sphinx_confidence.arrays import Floats, Ints, spans

LIFT_NATS = 1e8  # more than any chain's score can span

BLOCK_FRAMES = 512  # words are scored in runs this long, so time and memory grow linearly
WORST_FRAME_NATS = -200.0  # below a frame's best state; bounds the scores that Viterbi adds up

SHORTEST_PHONE_FRAMES = 3


@dataclass(frozen=True, eq=False)
class Chains:
    """Chains of states: the i-th passes its `sizes[i]` next `columns`, in `lengths[i]` frames from `starts[i]`."""

    starts: Ints
    lengths: Ints
    sizes: Ints
    columns: Ints  # [state]; or [state, table], when a state's score is a sum over several tables


class _ChainTrellis:
    """The Viterbi search through many left-to-right chains of states at once.

    Without skips, the best score of a state over time is a running maximum over its entry times. So the loop runs
    over the states of the longest chain rather than over frames. All chains lie end to end in one array, each lifted
    above the one before, so that a running maximum cannot cross from one into the next. Those with the most states
    come first, so the ones still running are always a prefix.
    """

    def __init__(self, tables: Sequence[Floats], chains: Chains) -> None:
        self.order = np.argsort(-chains.sizes, kind="stable")
        self.sizes, self.lengths = chains.sizes[self.order], chains.lengths[self.order]
        self.first_state = (np.cumsum(chains.sizes) - chains.sizes)[self.order]
        self.edges = np.concatenate([[0], np.cumsum(self.lengths)])
        self.running = np.searchsorted(-self.sizes, -np.arange(self.sizes[0]))
        frames = spans(chains.starts[self.order], self.lengths)
        columns = chains.columns.reshape(len(chains.columns), -1).T
        self._tables = [
            (table.ravel(), frames * table.shape[1], own) for table, own in zip(tables, columns, strict=True)
        ]
        self.lift = np.repeat(np.arange(len(self.order)) * LIFT_NATS, self.lengths)
        self.best = np.empty(self.edges[-1])

    def advance(self) -> Iterator[tuple[Floats, Floats]]:
        """Each later state's entry scores and their running maximum, in turn. It fills `best` on the way."""
        for state, count in enumerate(self.running.tolist()):
            end, lengths = self.edges[count], self.lengths[:count]
            states = self.first_state[:count] + state
            first, *rest = (table.take(rows[:end] + own[states].repeat(lengths)) for table, rows, own in self._tables)
            emitted = sum(rest, first)
            total = emitted.cumsum(dtype=np.float64)
            if state == 0:
                self.best[:] = total - (total - emitted)[self.edges[:-1]].repeat(lengths) + self.lift
                continue
            entry = np.empty(end)
            entry[0] = -LIFT_NATS
            np.subtract(self.best[: end - 1], total[:-1], out=entry[1:])
            peak = np.maximum.accumulate(entry)
            np.add(total, peak, out=self.best[:end])
            yield entry, peak


def end_scores(tables: Sequence[Floats], chains: Chains, chain: Ints, lengths: Ints) -> Floats:
    """The best score of each given chain when it lasts the given number of frames; -inf if that is too few."""
    trellis = _ChainTrellis(tables, chains)
    for _ in trellis.advance():
        pass
    cells = trellis.edges[np.argsort(trellis.order)[chain]] + lengths - 1
    return np.where(lengths >= chains.sizes[chain], trellis.best[cells] - trellis.lift[cells], -np.inf)


def state_durations(scores: Floats, chains: Chains) -> Ints:
    """Frames in each state on the best paths. A chain with fewer frames than states skips evenly."""
    trellis = _ChainTrellis([scores], chains)
    cells = np.arange(trellis.edges[-1])
    entered = [np.maximum.accumulate(cells[: len(entry)] * (entry == peak)) for entry, peak in trellis.advance()]
    durations, ends = np.empty(len(chains.columns), dtype=np.intp), trellis.edges[1:].copy()
    for state in range(len(entered), 0, -1):
        count = trellis.running[state]
        starts = entered[state - 1][ends[:count] - 1]
        durations[trellis.first_state[:count] + state] = ends[:count] - starts
        ends[:count] = starts
    durations[trellis.first_state] = ends - trellis.edges[:-1]
    for i in np.flatnonzero(trellis.lengths < trellis.sizes):
        first, size = trellis.first_state[i], trellis.sizes[i]
        durations[first : first + size] = np.diff(np.arange(size + 1) * trellis.lengths[i] // size)
    return durations


@dataclass(frozen=True, eq=False)
class Lexical:
    """The words that are to be aligned, with their spans, and their phones end to end."""

    starts: Ints  # [word]
    lengths: Ints  # [word], in frames
    sizes: Ints  # [word], in phones
    units: Ints  # [phone]
    phones: Ints  # [phone], the base phone
    neighbours: Ints  # [phone, (left, right)]

    @cached_property
    def frames(self) -> Ints:
        """The frames inside words. Arrays over "word frames" follow this order."""
        return spans(self.starts, self.lengths)

    @cached_property
    def word_of_frame(self) -> Ints:
        return np.arange(len(self.starts)).repeat(self.lengths)

    @cached_property
    def word_of_phone(self) -> Ints:
        return np.arange(len(self.starts)).repeat(self.sizes)

    @cached_property
    def first_phones(self) -> Ints:
        return np.cumsum(self.sizes) - self.sizes

    def mean(self, of_phones: Floats) -> Floats:
        """The mean over each word's phones."""
        return np.add.reduceat(of_phones, self.first_phones) / self.sizes

    def lowest(self, of_phones: Floats) -> Floats:
        """The lowest value among each word's phones."""
        return np.minimum.reduceat(of_phones, self.first_phones)

    def base_states(self, per_phone: int) -> Ints:
        return (self.phones[:, None] * per_phone + np.arange(per_phone)).ravel()


@dataclass(frozen=True, eq=False)
class StateAlignment:
    durations: Ints  # [phone, state], in frames
    senones: Ints  # [word frame]
    likelihoods: Floats  # [word frame], of that senone
    base_likelihoods: Floats  # [word frame, base state]

    @cached_property
    def phone_lengths(self) -> Ints:
        return self.durations.sum(axis=1)

    @cached_property
    def phone_of_frame(self) -> Ints:
        return np.arange(len(self.durations)).repeat(self.phone_lengths)


def lexical(
    model: AcousticModel, pronunciations: Sequence[Sequence[Sequence[str]]], bounds: Sequence[tuple[int, int] | None]
) -> Lexical:
    """The items that have bounds, with cross-word triphones. An item is one word or several; the rest is context."""
    mdef = model.mdef
    units, neighbours = mdef.units([[mdef.ids[name] for name in word] for item in pronunciations for word in item])
    sizes = np.array([sum(map(len, item)) for item in pronunciations], dtype=np.intp)
    kept = np.array([span is not None for span in bounds], dtype=bool)
    starts, ends = np.array([span for span in bounds if span], dtype=np.intp).reshape(-1, 2).T
    units, neighbours = units[kept.repeat(sizes)], neighbours[kept.repeat(sizes)]
    return Lexical(starts, ends - starts, sizes[kept], units, mdef.bases[units].astype(np.intp), neighbours)


def align_states(model: AcousticModel, cepstra: Floats, words: Lexical) -> StateAlignment:
    """The best path through each word's states, inside its given boundaries."""
    mdef, parts = model.mdef, []
    per_phone, stay = mdef.states_per_phone, model.stay.ravel()
    for run in _runs(words.lengths):
        starts, lengths, sizes = words.starts[run], words.lengths[run], words.sizes[run]
        first = words.first_phones[run.start]
        states = mdef.senones[words.units[first : first + sizes.sum()]].ravel()
        senones, columns = np.unique(np.concatenate([states, mdef.base_senones]), return_inverse=True)
        scores = senone_likelihoods(model, cepstra, spans(starts, lengths), senones)
        relative = np.maximum(scores - scores.max(axis=1, keepdims=True), WORST_FRAME_NATS)
        relative = relative + stay[mdef.base_states[senones]]
        chains = Chains(np.cumsum(lengths) - lengths, lengths, sizes * per_phone, columns[: len(states)])
        durations = state_durations(relative, chains)
        on_path = scores[np.arange(len(scores)), chains.columns.repeat(durations)]
        base = scores[:, columns[len(states) :]]
        parts.append((durations.reshape(-1, per_phone), states.repeat(durations), on_path, base))
    return StateAlignment(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def senone_likelihoods(model: AcousticModel, cepstra: Floats, frames: Ints, senones: Ints) -> Floats:
    """The log likelihoods [frame, senone], in nats."""
    blocks = (frames[first : first + BLOCK_FRAMES] for first in range(0, len(frames), BLOCK_FRAMES))
    return np.concatenate([model.mixtures.log_likelihoods(model.layout.streams(cepstra, at), senones) for at in blocks])


def _runs(lengths: Ints) -> Iterator[slice]:
    first, frames = 0, 0
    for i, length in enumerate(lengths.tolist()):
        if frames and frames + length > BLOCK_FRAMES:
            yield slice(first, i)
            first, frames = i, 0
        frames += length
    yield slice(first, len(lengths))


def phone_loop(scores: Floats, stay: Floats) -> Ints:
    """The base state at each frame of the best path on which any phone may follow any other, from and to any state.

    `scores` is [frame, base state], and `stay` the log self-loop probabilities [phone, state].
    """
    per_phone, loop = stay.shape[1], stay.ravel()
    leave = np.log1p(-np.exp(loop))
    extra = leave - loop  # with the self-loop paid in advance on every frame, only moving on costs more
    paths = scores + loop
    moved = np.empty((len(scores), len(loop) + 1))
    arrivals, departures = moved[:, :-1], moved[:, 1:]
    exits, entries = departures[:, per_phone - 1 :: per_phone], arrivals[:, ::per_phone]
    better, last_phone = np.empty(len(loop)), []
    rows = zip(paths, paths[1:], departures, arrivals, exits, entries, strict=False)
    for before, now, departing, arriving, exiting, entering in rows:
        np.add(before, extra, out=departing)
        last_phone.append(phone := exiting.argmax())
        entering.fill(exiting[phone])
        now += np.maximum(before, arriving, out=better)
    state = int(paths[-1].argmax())
    states = [state]
    for frame in range(len(scores) - 2, -1, -1):
        if arrivals.item(frame, state) > paths.item(frame, state):
            state = state - 1 if state % per_phone else (int(last_phone[frame]) + 1) * per_phone - 1
        states.append(state)
    return np.array(states[::-1])


@dataclass(frozen=True, eq=False)
class FreePhones:
    """The phones that were heard, with no word in mind."""

    phones: Ints
    starts: Ints
    ends: Ints


def free_phones(probabilities: Floats, mdef: ModelDefinition) -> FreePhones:
    """The runs of the likeliest spoken phone in probabilities [frame, phone]."""
    likeliest = probabilities.argmax(axis=1)
    starts = np.flatnonzero(np.diff(likeliest, prepend=-1))
    ends = np.append(starts[1:], len(likeliest))
    kept = ends - starts >= SHORTEST_PHONE_FRAMES
    phones, starts, ends = likeliest[starts[kept]], starts[kept], ends[kept]
    firsts = np.flatnonzero(np.diff(phones, prepend=-1))
    lasts = np.flatnonzero(np.diff(phones, append=-1))
    spoken = ~mdef.fillers[phones[firsts]]
    return FreePhones(phones[firsts][spoken], starts[firsts][spoken], ends[lasts][spoken])
