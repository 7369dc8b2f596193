"""What a phone network makes of each frame."""

from dataclasses import dataclass

import numpy as np

from sphinx_confidence.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Posteriors:
    """Log posteriors for each frame."""

    states: Floats  # [frame, base state]
    left: Floats  # [frame, phone]: the phone before the one being spoken
    right: Floats  # and the one after it

    @classmethod
    def from_logits(cls, logits: Floats, states: int) -> "Posteriors":
        """The columns are the base states, then the phones twice."""
        left, right = np.hsplit(logits[:, states:], 2)
        return cls(_log_softmax(logits[:, :states]), _log_softmax(left), _log_softmax(right))

    def at(self, frames: slice | Ints) -> "Posteriors":
        """In single precision, whatever they were stored in."""
        return Posteriors(*(head[frames].astype(np.float32) for head in (self.states, self.left, self.right)))

    def phones(self, states_per_phone: int) -> Floats:
        """Probabilities [frame, phone]."""
        probabilities = np.exp(self.states)
        return np.add.reduce([probabilities[:, state::states_per_phone] for state in range(states_per_phone)])


def _log_softmax(logits: Floats) -> Floats:
    shifted = np.maximum(logits - logits.max(axis=1, keepdims=True, initial=-np.inf), np.float32(-40))
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
