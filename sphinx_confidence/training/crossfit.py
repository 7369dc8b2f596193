"""Two phone networks: one that has not heard the held-out speakers, and its continuation on everybody."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from sphinx_confidence.acoustics.filterbank import Filterbank
from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.acoustics.network import PhoneNetwork
from sphinx_confidence.arrays import Floats
from sphinx_confidence.training.augment import UNLABELLED, Augmenter, LabelledFrames
from sphinx_confidence.training.network import Trainable, fit, steps_per_epoch

FINAL_EPOCHS = 0.25  # as a share of the first stage's
FINAL_RATE = 0.35


def stage_steps(seen: Sequence[LabelledFrames], held: Sequence[LabelledFrames], epochs: float) -> tuple[int, int]:
    first, second = steps_per_epoch(seen) * epochs, steps_per_epoch([*seen, *held]) * epochs * FINAL_EPOCHS
    return max(round(first), 1), max(round(second), 1)


def noise_clip(mdef: ModelDefinition, energies: Floats) -> LabelledFrames:
    """A recording without speech, labelled as silence."""
    labels = np.full((len(energies), 3), UNLABELLED, dtype=np.int16)
    labels[:, 0] = mdef.silence * mdef.states_per_phone + mdef.states_per_phone // 2
    return LabelledFrames(energies, labels)


def train_stage(
    mdef: ModelDefinition,
    bank: Filterbank,
    clips: Sequence[LabelledFrames],
    noises: Sequence[Floats],
    width: int,
    steps: int,
    start: dict[str, Floats] | None,
    report: Callable[[float], None],
) -> tuple[PhoneNetwork, dict[str, Floats]]:
    """The network, and the state from which the next stage can start."""
    states = len(mdef.base_senones)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = Trainable(bank.nfilt, states, len(mdef.names), width)
    if start:
        model.load_state_dict({name: torch.tensor(values) for name, values in start.items()})
    augmenter = Augmenter(bank, noises, np.random.default_rng(1 if start else 0))
    fit(model, clips, augmenter, steps, FINAL_RATE if start else 1.0, report)
    labels = np.concatenate([clip.labels[:, 0] for clip in clips])
    counts = np.bincount(labels[labels != UNLABELLED], minlength=states) + len(labels) / states / 20
    state = {name: values.numpy().copy() for name, values in model.state_dict().items()}
    return model.export(np.log(counts / counts.sum()).astype(np.float32)), state
