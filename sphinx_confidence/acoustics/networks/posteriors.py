"""What a phone network makes of each frame."""

from dataclasses import dataclass, replace

import numpy as np

from sphinx_confidence.arrays import Bools, Floats, Ints, sigmoid


@dataclass(frozen=True, eq=False)
class Posteriors:
    """Log posteriors for each frame."""

    states: Floats  # [frame, base state]
    left: Floats  # [frame, phone]: the phone before the one being spoken
    right: Floats  # and the one after it
    background: Floats  # [frame]: the probability of speech by another voice, behind the main one

    @classmethod
    def from_logits(cls, logits: Floats, states: int) -> "Posteriors":
        """The columns are the base states, the phones twice, and the background flag if the network has one."""
        phones, has_flag = divmod(logits.shape[1] - states, 2)
        heads = np.hsplit(logits, np.cumsum([states, phones, phones]))
        background = sigmoid(logits[:, -1]) if has_flag else np.zeros(len(logits), dtype=np.float32)
        return cls(_log_softmax(heads[0]), _log_softmax(heads[1]), _log_softmax(heads[2]), background)

    def at(self, frames: slice | Ints) -> "Posteriors":
        """In single precision, whatever they were stored in."""
        return Posteriors(*(head[frames].astype(np.float32) for head in vars(self).values()))

    def foreground(self, fillers: Bools, pause: int) -> "Posteriors":
        """The posteriors with background speech taken as the state `pause`. `fillers` marks the states of no speech."""
        if not self.background.any():
            return self
        states = np.exp(self.states)
        speech = np.maximum(states @ ~fillers, np.float32(1e-6))
        behind = np.minimum(self.background, speech)
        states[:, ~fillers] *= (1 - behind / speech)[:, None]
        states[:, pause] += behind
        return replace(self, states=np.log(np.maximum(states, np.float32(1e-17))), background=behind)

    def phones(self, states_per_phone: int) -> Floats:
        """Probabilities [frame, phone]."""
        probabilities = np.exp(self.states)
        return np.add.reduce([probabilities[:, state::states_per_phone] for state in range(states_per_phone)])


def _log_softmax(logits: Floats) -> Floats:
    shifted = np.maximum(logits - logits.max(axis=1, keepdims=True, initial=-np.inf), np.float32(-40))
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True).clip(min=1))  # a head may have no columns
