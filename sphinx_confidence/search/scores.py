"""The frame scores that the second search runs on, and words as chains of states over them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sphinx_confidence.acoustics.alignment import senone_likelihoods
from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.acoustics.model import AcousticModel
from sphinx_confidence.acoustics.networks.posteriors import Posteriors
from sphinx_confidence.arrays import Floats, Ints

PRIOR_WEIGHT = 0.5
WORST_FIT = -14.0  # nats below a frame's best state
NEIGHBOUR_WEIGHT = 0.3
WORST_NEIGHBOUR = -6.0  # nats below the likeliest phone before or after
ANY_NEIGHBOUR = -0.8  # what the right one scores on average; a word does not know the phones beyond its edges
OTHER_SPEECH = -3.0  # for each frame, against its best state of speech
PAUSE_COLUMN = -2
LIKELIHOOD_SCALE = 0.3  # Gaussians' likelihoods spread far wider than a network's posteriors


@dataclass(frozen=True, eq=False)
class FrameScores:
    """In nats against each frame's best. A state scores its own column of each of the three tables."""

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
        """[frame]"""
        return self.states[:, PAUSE_COLUMN]

    def at(self, frames: slice | Ints) -> "FrameScores":
        return FrameScores(self.states[frames], self.left[frames], self.right[frames])

    def of(self, columns: Ints) -> Floats:
        """[frame, state], for columns [state, (own, left, right)]."""
        own, left, right = columns.T
        return self.states.take(own, axis=1) + self.left.take(left, axis=1) + self.right.take(right, axis=1)


def frame_scores(posteriors: Posteriors, log_priors: Floats | float, mdef: ModelDefinition) -> FrameScores:
    states = _with_fillers(posteriors.states - PRIOR_WEIGHT * log_priors, mdef)
    return FrameScores(states, _neighbours(posteriors.left, mdef), _neighbours(posteriors.right, mdef))


def gaussian_posteriors(model: AcousticModel, cepstra: Floats) -> Posteriors:
    """For an acoustic model without a network. Its base states know nothing of their neighbours."""
    likelihoods = senone_likelihoods(model, cepstra, np.arange(len(cepstra)), model.mdef.base_senones)
    return Posteriors.from_logits(LIKELIHOOD_SCALE * likelihoods, likelihoods.shape[1])


def word_columns(phones: Sequence[str], mdef: ModelDefinition) -> Ints:
    """[state, (own, left, right)] of one pronunciation."""
    edge = len(mdef.names)
    ids = np.array([edge, *(mdef.ids[phone] for phone in phones), edge])
    return phone_columns(ids[1:-1], ids[:-2], ids[2:], mdef)


def phone_columns(phones: Ints, lefts: Ints, rights: Ints, mdef: ModelDefinition) -> Ints:
    """[state, (own, left, right)] of phones between the given neighbours. A filler is a pause."""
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
    """Any speech at all, of this many frames or more."""
    return np.array([(len(mdef.base_senones) + 1, len(mdef.names), len(mdef.names))] * frames)


def _with_fillers(scores: Floats, mdef: ModelDefinition) -> Floats:
    relative = np.maximum(scores - scores.max(axis=1, keepdims=True), WORST_FIT)
    fillers = mdef.fillers.repeat(mdef.states_per_phone)
    pause = relative[:, fillers].max(axis=1)
    other_speech = relative[:, ~fillers].max(axis=1) + OTHER_SPEECH
    return np.column_stack([relative, pause, other_speech]).astype(np.float32)


def _neighbours(log_posteriors: Floats, mdef: ModelDefinition) -> Floats:
    table = np.zeros((len(log_posteriors), len(mdef.names) + 1), dtype=np.float32)
    if log_posteriors.size:
        relative = np.maximum(log_posteriors - log_posteriors.max(axis=1, keepdims=True), WORST_NEIGHBOUR)
        table[:, :-1] = NEIGHBOUR_WEIGHT * (relative - ANY_NEIGHBOUR)
    return table
