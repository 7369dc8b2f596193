"""What a network is to say of each frame."""

import numpy as np

from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.arrays import Floats, Ints
from sphinx_confidence.training.forced import UNLABELLED, Utterance
from sphinx_confidence.training.networks.teaching import probabilities

TEACHER_SHARE = 0.6  # of the target in a frame that has a label too


def labels_of(utterance: Utterance, mdef: ModelDefinition) -> Ints:
    """[frame, (base state, left phone, right phone)]. An utterance without words is noise."""
    if utterance.alignment:
        return utterance.alignment.labels
    state = UNLABELLED if utterance.words else _pause_state(mdef)
    return np.full((len(utterance.energies), 3), [state, UNLABELLED, UNLABELLED], dtype=np.int16)


def targets_at(labels: Ints, frames: Ints, mdef: ModelDefinition) -> Floats:
    """Probabilities [frame, output]. Frame -1 is a pause that was added. A head with no label is all 0."""
    states, phones = len(mdef.base_senones), len(mdef.names)
    chosen = labels.take(frames, axis=0, mode="clip")
    chosen[frames < 0] = _pause_state(mdef), UNLABELLED, UNLABELLED
    rows, heads = np.nonzero(chosen != UNLABELLED)
    targets = np.zeros((len(frames), states + 2 * phones), dtype=np.float32)
    targets[rows, chosen[rows, heads] + np.array([0, states, states + phones])[heads]] = 1
    return targets


def with_lesson(targets: Floats, lesson: Ints, frames: Ints, mdef: ModelDefinition) -> Floats:
    """The targets of these frames, mixed with what the teacher heard in them."""
    states = len(mdef.base_senones)
    taught = probabilities(lesson.take(frames, axis=0, mode="clip"))
    taught[:, states:] *= speech_share(taught, mdef)[:, None]  # a pause has no neighbours
    share = np.where(targets[:, :states].any(axis=1), TEACHER_SHARE, 1) * (frames >= 0)
    return targets + share.astype(np.float32)[:, None] * (taught - targets)


def with_neighbours(targets: Floats, neighbours: Ints, mdef: ModelDefinition) -> Floats:
    """The targets, with other phones to the left and right in the frames that `neighbours` labels."""
    states, phones = len(mdef.base_senones), len(mdef.names)
    rows = np.flatnonzero(neighbours[:, 0] != UNLABELLED)
    changed = targets.copy()
    changed[rows, states:] = 0
    changed[rows[:, None], neighbours[rows] + [states, states + phones]] = 1
    return changed


def speech_share(outputs: Floats, mdef: ModelDefinition) -> Floats:
    """[frame]: the probability of any state but a filler's."""
    is_speech = ~mdef.fillers.repeat(mdef.states_per_phone)
    return outputs[:, : len(is_speech)] @ is_speech.astype(np.float32)


def _pause_state(mdef: ModelDefinition) -> int:
    return mdef.silence * mdef.states_per_phone + mdef.states_per_phone // 2
