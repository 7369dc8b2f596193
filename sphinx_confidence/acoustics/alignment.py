"""States aligned inside given word boundaries, with cross-word triphones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sphinx_confidence.acoustics.model import AcousticModel
from sphinx_confidence.acoustics.viterbi import Chains, state_durations
from sphinx_confidence.arrays import Floats, Ints, spans

BLOCK_FRAMES = 512  # words are scored in runs this long, so time and memory grow linearly
WORST_FRAME = -200.0  # nats below a frame's best state; bounds the scores that Viterbi adds up


@dataclass(frozen=True, eq=False)
class Lexical:
    """What is to be aligned: words with their spans, and their phones end to end."""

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
        """[word]"""
        return np.add.reduceat(of_phones, self.first_phones) / self.sizes

    def lowest(self, of_phones: Floats) -> Floats:
        """[word]"""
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
    """Each item is one word or several. Those without bounds only give context to their neighbours."""
    mdef = model.mdef
    units, neighbours = mdef.units([[mdef.ids[name] for name in word] for item in pronunciations for word in item])
    sizes = np.array([sum(map(len, item)) for item in pronunciations], dtype=np.intp)
    kept = np.array([span is not None for span in bounds], dtype=bool)
    starts, ends = np.array([span for span in bounds if span], dtype=np.intp).reshape(-1, 2).T
    units, neighbours = units[kept.repeat(sizes)], neighbours[kept.repeat(sizes)]
    return Lexical(starts, ends - starts, sizes[kept], units, mdef.bases[units].astype(np.intp), neighbours)


def align_states(model: AcousticModel, cepstra: Floats, words: Lexical) -> StateAlignment:
    mdef, parts = model.mdef, []
    per_phone, stay = mdef.states_per_phone, model.stay.ravel()
    for run in _runs(words.lengths):
        starts, lengths, sizes = words.starts[run], words.lengths[run], words.sizes[run]
        first = words.first_phones[run.start]
        states = mdef.senones[words.units[first : first + sizes.sum()]].ravel()
        senones, columns = np.unique(np.concatenate([states, mdef.base_senones]), return_inverse=True)
        scores = senone_likelihoods(model, cepstra, spans(starts, lengths), senones)
        relative = np.maximum(scores - scores.max(axis=1, keepdims=True), WORST_FRAME) + stay[mdef.base_states[senones]]
        chains = Chains(np.cumsum(lengths) - lengths, lengths, sizes * per_phone, columns[: len(states)])
        durations = state_durations(relative, chains)
        on_path = scores[np.arange(len(scores)), chains.columns.repeat(durations)]
        base = scores[:, columns[len(states) :]]
        parts.append((durations.reshape(-1, per_phone), states.repeat(durations), on_path, base))
    return StateAlignment(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def senone_likelihoods(model: AcousticModel, cepstra: Floats, frames: Ints, senones: Ints) -> Floats:
    """[frame, senone], in nats."""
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
