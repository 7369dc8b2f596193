"""A stage of a network's training: whom it hears, for how long, and how fast it learns."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sphinx_confidence.arrays import Floats, Ints
from sphinx_confidence.training.forced import UNLABELLED, Utterance


@dataclass(frozen=True, eq=False)
class Stage:
    utterances: Sequence[Utterance]
    backgrounds: Sequence[Utterance]  # noise to mix into them
    epochs: float
    rate: float  # against that of a new network

    def key(self) -> str:
        digest = hashlib.sha256()
        for utterance in (*self.utterances, *self.backgrounds):
            digest.update(utterance.energies.tobytes())
            digest.update(utterance.alignment.labels.tobytes() if utterance.alignment else b"")
        return digest.hexdigest()


def log_priors(labels: Sequence[Ints], states: int) -> Floats:
    """The states' shares of the labelled frames. No state is so rare that dividing by its share does harm."""
    said = np.concatenate([part[:, 0] for part in labels])
    counts = np.bincount(said[said != UNLABELLED], minlength=states) + len(said) / states / 20
    return np.log(counts / counts.sum()).astype(np.float32)
