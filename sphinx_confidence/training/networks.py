"""The two networks in PyTorch. Each maps spectra [clip, frame, band] to logits [clip, frame, output].

Their parameters have the names and the arithmetic of the numpy networks in `acoustics/network.py`.
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sphinx_confidence.acoustics.network import BLOCK, STEP_FRAMES, AdaptedWhisper, Conformer, SpectralNetwork
from sphinx_confidence.acoustics.whisper import BANDS, BASE, HEAD_SIZE, load_encoder
from sphinx_confidence.arrays import Floats

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
HAS_BFLOAT16 = DEVICE.type == "cuda" or torch.cpu._is_avx512_bf16_supported()  # elsewhere it is emulated, and slow
WIDTH = 256
BLOCKS = 4
TAPS = 7
RANK = 32


def mixed_precision() -> AbstractContextManager[object]:
    return torch.autocast(DEVICE.type, torch.bfloat16, enabled=HAS_BFLOAT16)


class Attention(nn.Module):
    """Self-attention without positions. It tells who is speaking, and in what room, rather than which word."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Linear(WIDTH, 3 * WIDTH)
        self.last = _silent(nn.Linear(WIDTH, WIDTH))

    def forward(self, hidden: Tensor) -> Tensor:
        return self.last(_attend(*self.first(hidden).chunk(3, dim=2)))


class Convolution(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Linear(WIDTH, 2 * WIDTH)
        self.taps = nn.Conv1d(WIDTH, WIDTH, TAPS, padding=TAPS // 2, groups=WIDTH)
        self.last = _silent(nn.Linear(WIDTH, WIDTH))

    def forward(self, hidden: Tensor) -> Tensor:
        return self.last(_convolve(self.taps, F.glu(self.first(hidden))).relu())


class FeedForward(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Linear(WIDTH, 3 * WIDTH)
        self.last = _silent(nn.Linear(3 * WIDTH, WIDTH))

    def forward(self, hidden: Tensor) -> Tensor:
        return self.last(self.first(hidden).relu())


class ConformerModule(nn.Module):
    """The small network, all of whose weights are trained."""

    product = Conformer

    def __init__(self, outputs: int) -> None:
        super().__init__()
        kinds = {"attention": Attention, "convolution": Convolution, "feed-forward": FeedForward}
        self.conv1 = nn.Conv1d(BANDS, WIDTH, 5, stride=2, padding=2)
        self.conv2 = nn.Conv1d(WIDTH, WIDTH, 5, stride=2, padding=2)
        self.layers = nn.ModuleList(kinds[kind]() for kind in BLOCK * BLOCKS)
        self.output = _silent(nn.Linear(WIDTH, STEP_FRAMES * outputs))

    def forward(self, spectra: Tensor) -> Tensor:
        hidden = _convolve(self.conv2, _convolve(self.conv1, spectra).relu()).float()
        for layer in self.layers:
            hidden = hidden + layer(_standardise(hidden))
        return self.output(_standardise(hidden)).unflatten(2, (STEP_FRAMES, -1)).flatten(1, 2)


class WhisperModule(nn.Module):
    """The large network: Whisper's encoder, frozen, with an update of low rank to each matrix, and an output layer."""

    product = AdaptedWhisper

    def __init__(self, outputs: int) -> None:
        super().__init__()
        encoder = load_encoder(BASE)
        self.depth = encoder.depth
        self.frozen = {name: torch.tensor(values, device=DEVICE) for name, values in encoder.weights.items()}
        self.down = nn.ParameterDict()
        self.up = nn.ParameterDict()
        for name, weight in self.frozen.items():
            if weight.ndim > 1 and not name.startswith("embed"):
                inputs = weight[0].numel()
                self.down[_key(name.removesuffix(".weight"))] = torch.randn(RANK, inputs) / inputs**0.5
                self.up[_key(name.removesuffix(".weight"))] = torch.zeros(len(weight), RANK)
                self.frozen[name] = weight.bfloat16() if HAS_BFLOAT16 else weight
        self.output = _silent(nn.Linear(len(self.frozen["conv1.bias"]), 2 * outputs))

    def forward(self, spectra: Tensor) -> Tensor:
        hidden = F.gelu(self._linear("conv1", _windows(spectra, stride=1)))
        hidden = F.gelu(self._linear("conv2", _windows(hidden, stride=2)))
        hidden = hidden + self.frozen["embed_positions.weight"][: hidden.shape[1]]
        for layer in (f"layers.{number}" for number in range(self.depth)):
            inputs = self._normalise(f"{layer}.self_attn_layer_norm", hidden)
            attended = _attend(*(self._linear(f"{layer}.self_attn.{part}_proj", inputs) for part in "qkv"))
            hidden = hidden + self._linear(f"{layer}.self_attn.out_proj", attended)
            inputs = self._normalise(f"{layer}.final_layer_norm", hidden)
            hidden = hidden + self._linear(f"{layer}.fc2", F.gelu(self._linear(f"{layer}.fc1", inputs)))
        return self.output(self._normalise("layer_norm", hidden)).unflatten(2, (2, -1)).flatten(1, 2)

    def _linear(self, name: str, inputs: Tensor) -> Tensor:
        frozen = F.linear(inputs, self.frozen[f"{name}.weight"].flatten(1), self.frozen.get(f"{name}.bias"))
        return frozen + inputs @ self.down[_key(name)].T @ self.up[_key(name)].T

    def _normalise(self, name: str, hidden: Tensor) -> Tensor:
        normal = F.layer_norm(hidden, hidden.shape[2:], self.frozen[f"{name}.weight"], self.frozen[f"{name}.bias"])
        return normal.bfloat16() if HAS_BFLOAT16 else normal  # once, and not for each matrix that takes it


Module = ConformerModule | WhisperModule


def new_module(kind: str, outputs: int, weights: Mapping[str, Floats] | None = None) -> Module:
    """A "small" or "large" network on the device, with the weights of a trained one if they are given."""
    module = WhisperModule(outputs) if kind == AdaptedWhisper.kind else ConformerModule(outputs)
    if weights:
        module.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
    return module.to(DEVICE)


def exported(module: Module, log_priors: Floats) -> SpectralNetwork:
    """The numpy network, rounded as the model file will store it."""
    weights = {name: value.half().float().cpu().numpy() for name, value in module.state_dict().items()}
    return module.product(weights, log_priors)


def _attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Attention by plain products, which a CPU does in half the time of PyTorch's fused attention."""
    queries, keys, values = (part.unflatten(2, (-1, HEAD_SIZE)).transpose(1, 2) for part in (queries, keys, values))
    attention = (queries * HEAD_SIZE**-0.5 @ keys.transpose(2, 3)).softmax(dim=3)
    return (attention @ values).transpose(1, 2).flatten(2)


def _convolve(layer: nn.Conv1d, rows: Tensor) -> Tensor:
    """The layer's output along time. Rows [clip, step, channel] need no copy as an image with its channels last."""
    image = rows.transpose(1, 2)[..., None]
    image = F.conv2d(
        image, layer.weight[..., None], layer.bias, (*layer.stride, 1), (*layer.padding, 0), 1, layer.groups
    )
    return image[..., 0].transpose(1, 2)


def _windows(rows: Tensor, stride: int) -> Tensor:
    """[clip, step, (channel, tap)]: what a convolution of three taps sees."""
    return F.pad(rows, (0, 0, 1, 1)).unfold(1, 3, stride).flatten(2)


def _standardise(hidden: Tensor) -> Tensor:
    return F.layer_norm(hidden, hidden.shape[2:])


def _silent(layer: nn.Linear) -> nn.Linear:
    """The layer with no output at first, so that a deep network starts as a shallow one."""
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def _key(name: str) -> str:
    return name.replace(".", "/")  # PyTorch allows no dot in a name
