"""What a network is to say of each frame."""

import numpy as np

from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.arrays import Floats, Ints
from sphinx_confidence.training.forced import UNLABELLED, Utterance


def labels_of(utterance: Utterance, mdef: ModelDefinition) -> Ints:
    """[frame, (base state, left phone, right phone)]. An utterance without an alignment is noise."""
    if utterance.alignment:
        return utterance.alignment.labels
    return np.full((len(utterance.energies), 3), [_pause_state(mdef), UNLABELLED, UNLABELLED], dtype=np.int16)


def targets_at(labels: Ints, frames: Ints, mdef: ModelDefinition) -> Floats:
    """Probabilities [frame, output]. Frame -1 is a pause that was added. A head with no label is all 0."""
    states, phones = len(mdef.base_senones), len(mdef.names)
    chosen = labels.take(frames, axis=0, mode="clip")
    chosen[frames < 0] = _pause_state(mdef), UNLABELLED, UNLABELLED
    rows, heads = np.nonzero(chosen != UNLABELLED)
    targets = np.zeros((len(frames), states + 2 * phones), dtype=np.float32)
    targets[rows, chosen[rows, heads] + np.array([0, states, states + phones])[heads]] = 1
    return targets


def _pause_state(mdef: ModelDefinition) -> int:
    return mdef.silence * mdef.states_per_phone + mdef.states_per_phone // 2
