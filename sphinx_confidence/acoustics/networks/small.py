"""The phone network: dilated convolutions from log mel spectra to state and neighbouring-phone posteriors."""

from dataclasses import dataclass

import numpy as np

from sphinx_confidence.arrays import Floats

STRIDE = 3  # frames per step of the hidden layers
INPUT_FRAMES = 9  # frames that one step of the first layer sees
DILATIONS = (1, 1, 2, 3, 2, 1)
LOWEST_INPUT = -16.0  # nats below the speech level; digital silence lies far lower than anything heard in training
INPUT_SCALE = 0.25
BLOCK_STEPS = 512
MARGIN_STEPS = sum(DILATIONS) + INPUT_FRAMES // STRIDE


@dataclass(frozen=True, eq=False)
class Posteriors:
    """Log posteriors for each frame."""

    states: Floats  # [frame, base state]
    left: Floats  # [frame, phone]: the phone before the one being spoken
    right: Floats  # and the one after it


@dataclass(frozen=True, eq=False)
class PhoneNetwork:
    """Layers are [input, output] matrices: the first, one per dilation with a residual connection, and the last."""

    weights: tuple[Floats, ...]
    biases: tuple[Floats, ...]
    log_priors: Floats  # [base state], the states' shares of the training frames
    phones: int

    def posteriors(self, log_mel: Floats) -> Posteriors:
        inputs = network_inputs(log_mel)
        block, margin, parts = BLOCK_STEPS * STRIDE, MARGIN_STEPS * STRIDE, []
        for start in range(0, len(inputs), block):
            first = max(start - margin, 0)
            parts.append(self.logits(inputs[first : start + block + margin])[start - first :][:block])
        logits, states = np.concatenate(parts), len(self.log_priors)
        heads = logits[:, :states], logits[:, states : states + self.phones], logits[:, states + self.phones :]
        return Posteriors(*map(_log_softmax, heads))

    def logits(self, inputs: Floats) -> Floats:
        steps, lead = -(-len(inputs) // STRIDE), (INPUT_FRAMES - STRIDE) // 2
        padded = np.zeros((steps * STRIDE + 2 * lead, inputs.shape[1]), dtype=np.float32)
        padded[lead : lead + len(inputs)] = inputs
        taps = padded[np.arange(steps)[:, None] * STRIDE + np.arange(INPUT_FRAMES)].reshape(steps, -1)
        hidden = np.maximum(taps @ self.weights[0] + self.biases[0], 0)
        for dilation, weights, bias in zip(DILATIONS, self.weights[1:-1], self.biases[1:-1], strict=True):
            taps = np.zeros((steps, 3, hidden.shape[1]), dtype=np.float32)
            taps[dilation:, 0], taps[:, 1], taps[:-dilation, 2] = hidden[:-dilation], hidden, hidden[dilation:]
            hidden += np.maximum(taps.reshape(steps, -1) @ weights + bias, 0)
        return (hidden @ self.weights[-1] + self.biases[-1]).reshape(steps * STRIDE, -1)[: len(inputs)]


def network_inputs(log_mel: Floats) -> Floats:
    """Spectra relative to the mean of the louder frames, so that pauses of any length change nothing."""
    level = log_mel.mean(axis=1)
    audible = level[level >= level.max() + LOWEST_INPUT / 2]
    loud = level >= min(audible.mean(), level.max())
    return (np.maximum(log_mel - log_mel[loud].mean(axis=0), LOWEST_INPUT) * INPUT_SCALE).astype(np.float32)


def _log_softmax(logits: Floats) -> Floats:
    shifted = np.maximum(logits - logits.max(axis=1, keepdims=True), np.float32(-40))
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
