"""The PyTorch twin of `Convolutions`. It has batch normalisation, which the export folds into the weights."""

from functools import partial

import numpy as np
import torch
from torch import nn

from sphinx_confidence.acoustics.networks.convolutions import Convolutions, Shape

ROW_NORM = 1.5  # about what a long training leaves; with batch normalisation it only sets the size of a step
NEW_LAYER_GAIN = 0.1  # a layer that is added to a trained network hardly disturbs it


class Twin(nn.Module):
    def __init__(self, shape: Shape, channels: int, width: int, outputs: int) -> None:
        super().__init__()
        self.shape = shape
        sizes = [channels * shape.window] + [3 * width] * len(shape.dilations)
        self.layers = nn.ModuleList(nn.Linear(size, width, bias=False) for size in sizes)
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in sizes)
        self.output = nn.Linear(width, shape.frames * outputs)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Logits [clip, frame, output] for inputs [clip, row, channel]."""
        shape = self.shape
        padded = nn.functional.pad(inputs, (0, 0, shape.lead, shape.lead + -inputs.shape[1] % shape.stride))
        hidden = self._layer(0, padded.unfold(1, shape.window, shape.stride).transpose(2, 3).flatten(2))
        for i, dilation in enumerate(shape.dilations, 1):
            padded = nn.functional.pad(hidden, (0, 0, dilation, dilation))
            taps = torch.cat([padded[:, : -2 * dilation], hidden, padded[:, 2 * dilation :]], dim=2)
            hidden = hidden + self._layer(i, taps)
        return self.output(hidden).reshape(len(hidden), hidden.shape[1] * shape.frames, -1)

    def _layer(self, i: int, taps: torch.Tensor) -> torch.Tensor:
        return self.norms[i](self.layers[i](taps.flatten(0, 1))).relu_().unflatten(0, taps.shape[:2])

    @torch.no_grad()
    def load(self, trained: Convolutions, inputs: torch.Tensor) -> None:
        """Become the same function, but for any further layers. The normalisations are set from a typical batch."""
        self.output.weight.copy_(torch.from_numpy(trained.weights[-1].T))
        self.output.bias.copy_(torch.from_numpy(trained.biases[-1]))
        known = len(trained.weights) - 1
        for norm in self.norms[known:]:
            norm.weight.fill_(NEW_LAYER_GAIN)
        hooks = []
        pairs = zip(self.layers[:known], self.norms[:known], trained.weights, trained.biases, strict=False)
        for layer, norm, weights, biases in pairs:
            scale = np.linalg.norm(weights, axis=0) / ROW_NORM + 1e-9
            layer.weight.copy_(torch.from_numpy((weights / scale).T))
            match = partial(_match, torch.from_numpy(scale), torch.from_numpy(biases))
            hooks.append(norm.register_forward_pre_hook(match))
        self.eval()(inputs)
        for hook in hooks:
            hook.remove()

    def export(self) -> Convolutions:
        weights, biases = [], []
        for layer, norm in zip(self.layers, self.norms, strict=True):
            scale = norm.weight / (norm.running_var + norm.eps).sqrt()
            weights.append(layer.weight.T * scale)
            biases.append(norm.bias - norm.running_mean * scale)
        return Convolutions(
            self.shape,
            tuple(tensor.detach().numpy().copy() for tensor in (*weights, self.output.weight.T)),
            tuple(tensor.detach().numpy().copy() for tensor in (*biases, self.output.bias)),
        )


def _match(scale: torch.Tensor, bias: torch.Tensor, norm: nn.BatchNorm1d, inputs: tuple[torch.Tensor]) -> None:
    """Make the normalisation multiply these inputs by `scale` and add `bias`."""
    norm.running_mean.copy_(inputs[0].mean(dim=0))
    norm.running_var.copy_(inputs[0].var(dim=0))
    norm.weight.copy_(scale * (norm.running_var + norm.eps).sqrt())
    norm.bias.copy_(bias + scale * norm.running_mean)
