"""Train the phone network with PyTorch, and export it for numpy."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import nn

from sphinx_confidence.acoustics.networks.small import DILATIONS, INPUT_FRAMES, STRIDE, PhoneNetwork
from sphinx_confidence.arrays import Floats
from sphinx_confidence.training.networks.augment import UNLABELLED, Augmenter, LabelledFrames

BATCH_FRAMES = 9000
LONGEST_CLIP = 600  # frames
NEIGHBOUR_WEIGHT = 0.3
MATRIX_RATE, VECTOR_RATE, WEIGHT_DECAY = 0.012, 0.003, 0.03


class Trainable(nn.Module):
    """The twin of `PhoneNetwork`, with batch normalisation, which the export folds into the weights."""

    def __init__(self, bands: int, states: int, phones: int, width: int) -> None:
        super().__init__()
        self.heads = [states, phones, phones]
        inputs = [bands * INPUT_FRAMES] + [3 * width] * len(DILATIONS)
        self.layers = nn.ModuleList(nn.Linear(size, width, bias=False) for size in inputs)
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in inputs)
        self.output = nn.Linear(width, STRIDE * sum(self.heads))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        clips, frames, _ = inputs.shape
        lead = (INPUT_FRAMES - STRIDE) // 2
        padded = nn.functional.pad(inputs, (0, 0, lead, lead + -frames % STRIDE))
        hidden = self._layer(0, padded.unfold(1, INPUT_FRAMES, STRIDE).transpose(2, 3).flatten(2))
        for i, dilation in enumerate(DILATIONS, 1):
            padded = nn.functional.pad(hidden, (0, 0, dilation, dilation))
            taps = torch.cat([padded[:, : -2 * dilation], hidden, padded[:, 2 * dilation :]], dim=2)
            hidden = hidden + self._layer(i, taps)
        return self.output(hidden).reshape(clips, -1, sum(self.heads))[:, :frames]

    def _layer(self, i: int, taps: torch.Tensor) -> torch.Tensor:
        return self.norms[i](self.layers[i](taps.flatten(0, 1))).relu_().unflatten(0, taps.shape[:2])

    def export(self, log_priors: Floats) -> PhoneNetwork:
        values = {name: tensor.numpy() for name, tensor in self.state_dict().items()}
        weights, biases = [], []
        for i in range(len(self.layers)):
            scale = values[f"norms.{i}.weight"] / np.sqrt(values[f"norms.{i}.running_var"] + 1e-5)
            weights.append(np.ascontiguousarray(values[f"layers.{i}.weight"].T * scale))
            biases.append(values[f"norms.{i}.bias"] - values[f"norms.{i}.running_mean"] * scale)
        last = values["output.weight"].T.copy(), values["output.bias"].copy()
        return PhoneNetwork((*weights, last[0]), (*biases, last[1]), log_priors, self.heads[1])


def steps_per_epoch(clips: Sequence[LabelledFrames]) -> float:
    return sum(len(clip.labels) for clip in clips) / BATCH_FRAMES


def fit(
    model: Trainable, clips: Sequence[LabelledFrames], augmenter: Augmenter, steps: int, rate: float
) -> Iterator[float]:
    """Yields each step's loss. Hidden matrices take orthogonalised steps (Muon), which learn fast; the rest Adam."""
    matrices = list(model.layers.parameters())
    momenta = [torch.zeros_like(matrix) for matrix in matrices]
    adam = torch.optim.AdamW([*model.norms.parameters(), *model.output.parameters()], betas=(0.9, 0.98))
    # bfloat16 doubles the speed where the processor has it, and is far slower where it has not.
    half = torch.autocast("cpu", torch.bfloat16, enabled=bool(torch.cpu.get_capabilities().get("avx512_bf16")))
    model.train()
    for step, (batch, frames) in zip(range(steps), _batches(clips, augmenter.rng), strict=False):
        inputs, labels = map(torch.from_numpy, augmenter.batch(batch, frames))
        with half:
            heads = model(inputs).float().flatten(0, 1).split(model.heads, dim=1)
        state, left, right = (
            nn.functional.cross_entropy(logits, target, ignore_index=UNLABELLED, reduction="sum") / len(target)
            for logits, target in zip(heads, labels.long().flatten(0, 1).T, strict=True)
        )
        model.zero_grad()
        (state + NEIGHBOUR_WEIGHT * (left + right)).backward()
        pace = rate * min((step + 1) / 30, 1.0, (steps - step) / (0.7 * steps))
        adam.param_groups[0]["lr"] = pace * VECTOR_RATE
        adam.step()
        with torch.no_grad(), half:
            for matrix, momentum in zip(matrices, momenta, strict=True):
                assert matrix.grad is not None
                direction = _orthogonalise(matrix.grad + 0.9 * momentum.mul_(0.9).add_(matrix.grad))
                matrix.mul_(1 - pace * MATRIX_RATE * WEIGHT_DECAY).sub_(direction, alpha=pace * MATRIX_RATE)
        yield state.item()
    model.eval()


def _orthogonalise(matrix: torch.Tensor) -> torch.Tensor:
    """Push every singular value towards 1 by a quintic Newton-Schulz iteration."""
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix


def _batches(clips: Sequence[LabelledFrames], rng: np.random.Generator) -> Iterator[tuple[list[LabelledFrames], int]]:
    """Endless batches of pieces that differ in length by up to 30%, and the length to stretch them to."""
    while True:
        pieces = [piece for clip in clips for piece in _cut(clip, rng)]
        targets = np.array([len(piece.labels) for piece in pieces]) * np.exp(rng.uniform(-0.16, 0.12, len(pieces)))
        order = np.argsort(targets)
        groups = np.split(order, np.flatnonzero(np.diff(np.cumsum(targets[order]) // BATCH_FRAMES)) + 1)
        for i in rng.permutation(len(groups)):
            yield [pieces[j] for j in groups[i]], max(int(np.median(targets[groups[i]])), 2 * STRIDE)


def _cut(clip: LabelledFrames, rng: np.random.Generator) -> list[LabelledFrames]:
    """Cut at new places in every epoch, so that batches of every length hold every kind of recording."""
    count = int(len(clip.labels) / rng.uniform(LONGEST_CLIP / 6, LONGEST_CLIP)) + 1
    edges = np.linspace(0, len(clip.labels), count + 1).astype(int)
    return [LabelledFrames(clip.energies[a:b], clip.labels[a:b]) for a, b in zip(edges, edges[1:], strict=False)]
