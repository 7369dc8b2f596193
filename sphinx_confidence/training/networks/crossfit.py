"""Two phone networks: one that has not heard the held-out speakers, and its continuation on everybody."""

import hashlib
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from sphinx_confidence.acoustics.filterbank import Filterbank
from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.acoustics.networks.small import PhoneNetwork
from sphinx_confidence.parallel.progress import progress
from sphinx_confidence.training.forced import Utterance
from sphinx_confidence.training.networks.augment import UNLABELLED, Augmenter, LabelledFrames
from sphinx_confidence.training.networks.convolutions import Trainable, fit, steps_per_epoch
from sphinx_confidence.trials.cache import Arrays, Cache
from sphinx_confidence.trials.split import is_held_out

WIDTH = 320
FINAL_EPOCHS = 0.25  # as a share of the first stage's
FINAL_RATE = 0.35


def train_networks(
    mdef: ModelDefinition, bank: Filterbank, utterances: Sequence[Utterance], epochs: float, cache: Cache
) -> tuple[PhoneNetwork, PhoneNetwork]:
    """Each stage is cached when it ends. Utterances without words are noise."""
    seen = [utterance for utterance in utterances if not is_held_out(utterance.recording.group)]
    held = [utterance for utterance in utterances if is_held_out(utterance.recording.group)]
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = Trainable(bank.nfilt, len(mdef.base_senones), len(mdef.names), WIDTH)
    networks = []
    for stage, (part, share, rate) in enumerate([(seen, 1.0, 1.0), (seen + held, FINAL_EPOCHS, FINAL_RATE)]):
        clips = [_clip(mdef, utterance) for utterance in part]
        noises = [utterance.energies for utterance in part if not utterance.words]
        augmenter = Augmenter(bank, noises, np.random.default_rng(stage))
        steps = max(round(steps_per_epoch(clips) * epochs * share), 1)
        state = cache.get(stage_key(clips, stage, epochs), partial(_train, model, clips, augmenter, steps, rate))
        model.load_state_dict({name: torch.tensor(values) for name, values in state.items()})
        labels, states = np.concatenate([clip.labels[:, 0] for clip in clips]), len(mdef.base_senones)
        counts = np.bincount(labels[labels != UNLABELLED], minlength=states) + len(labels) / states / 20
        networks.append(model.export(np.log(counts / counts.sum()).astype(np.float32)))
    return networks[0], networks[1]


def stage_key(clips: Sequence[LabelledFrames], stage: int, epochs: float) -> list[object]:
    digest = hashlib.sha256()
    for clip in clips:
        digest.update(clip.energies.tobytes() + clip.labels.tobytes())
    return ["network", stage, float(epochs), WIDTH, digest.hexdigest()]


def _train(model: Trainable, clips: Sequence[LabelledFrames], augmenter: Augmenter, steps: int, rate: float) -> Arrays:
    with progress("Training the network", steps) as report:
        for step, loss in enumerate(fit(model, clips, augmenter, steps, rate), 1):
            report(step, f"loss {loss:.2f}")
    return {name: values.numpy().copy() for name, values in model.state_dict().items()}


def _clip(mdef: ModelDefinition, utterance: Utterance) -> LabelledFrames:
    if utterance.alignment:
        return LabelledFrames(utterance.energies, utterance.alignment.labels)
    labels = np.full((len(utterance.energies), 3), UNLABELLED, dtype=np.int16)
    labels[:, 0] = mdef.silence * mdef.states_per_phone + mdef.states_per_phone // 2
    return LabelledFrames(utterance.energies, labels)
