"""Whisper's spectra and frozen encoder in numpy, and where the encoder's weights are found."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sphinx_confidence.arrays import Floats, Ints, Samples
from sphinx_confidence.records import InputError

# The encoder of Whisper, frozen, in numpy. It takes audio of any length up to its 30 seconds, without padding.


RATE = 16000
WINDOW = 400  # samples
SHIFT = 160
LEAD = 5  # samples; it centres each window on PocketSphinx's window of 410
BANDS = 80
HEAD_SIZE = 64
RANGE = 8.0  # powers of ten below the peak, where the spectrum is cut off
PEAK = 1.0  # where the loudest band is put, so that the recording level makes no difference
FAINTEST_PEAK = -6.0  # next to digital silence, which is not amplified


@dataclass(frozen=True, eq=False)
class Transformer:
    """Whisper's encoder or decoder. The weights have their published names, less `model.encoder.` or the like."""

    weights: Mapping[str, Floats]

    @property
    def depth(self) -> int:
        return sum(name.endswith("fc1.weight") for name in self.weights)

    def _feed_forward(self, name: str, hidden: Floats) -> Floats:
        inputs = self._normalise(f"{name}.final_layer_norm", hidden)
        return self._linear(f"{name}.fc2", _gelu(self._linear(f"{name}.fc1", inputs)))

    def _linear(self, name: str, inputs: Floats) -> Floats:
        outputs = inputs @ self.weights[f"{name}.weight"].T
        outputs += self.weights[f"{name}.bias"]
        return outputs

    def _normalise(self, name: str, hidden: Floats) -> Floats:
        return standardise(hidden) * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]


@dataclass(frozen=True, eq=False)
class Encoder(Transformer):
    def layers(self, spectra: Floats, wanted: Sequence[int], positions: Ints | None = None) -> Floats:
        """[step, the channels of each wanted layer], for spectra [frame, band]. A step is two frames.

        Layers count from 1. Each output is normalised, as the next layer would take it.
        `positions` places the steps in Whisper's 30 seconds. A step then stands for those skipped before it too.
        """
        hidden = _gelu(self._convolve("conv1", spectra, stride=1))
        hidden = _gelu(self._convolve("conv2", hidden, stride=2))
        hidden += self.weights["embed_positions.weight"][slice(len(hidden)) if positions is None else positions]
        bias = None if positions is None else log_counts(positions)
        outputs = []
        for layer in range(max(wanted)):
            hidden += self._attend(f"layers.{layer}.self_attn", hidden, bias)
            hidden += self._feed_forward(f"layers.{layer}", hidden)
            if layer + 1 in wanted:
                outputs.append(standardise(hidden))
        return np.hstack(outputs)

    def _convolve(self, name: str, inputs: Floats, stride: int) -> Floats:
        kernel = self.weights[f"{name}.weight"]
        return windows(inputs, 3, stride) @ kernel.reshape(len(kernel), -1).T + self.weights[f"{name}.bias"]

    def _attend(self, name: str, hidden: Floats, bias: Floats | None) -> Floats:
        inputs = self._normalise(f"{name}_layer_norm", hidden)
        queries = self._linear(f"{name}.q_proj", inputs)
        keys = inputs @ self.weights[f"{name}.k_proj.weight"].T
        values = self._linear(f"{name}.v_proj", inputs)
        return self._linear(f"{name}.out_proj", attend(queries, keys, values, bias))


def whisper_spectra(samples: Samples, frames: int) -> Floats:
    """[frame, band]: Whisper's own features of 16 kHz audio, on PocketSphinx's frames."""
    signal = np.zeros((frames - 1) * SHIFT + WINDOW, dtype=np.float32)
    used = samples[LEAD : LEAD + len(signal)]
    signal[: len(used)] = used / np.float32(32768)
    window = np.hanning(WINDOW + 1)[:-1].astype(np.float32)
    spectra = np.fft.rfft(sliding_window_view(signal, WINDOW)[::SHIFT] * window)
    logs = np.log10((spectra.real**2 + spectra.imag**2) @ mel_filters() + np.float32(1e-15))
    relative = np.maximum(logs - max(logs.max(), FAINTEST_PEAK), -RANGE)
    return (relative + PEAK + 4) / 4


@cache
def mel_filters(warp: float = 1.0) -> Floats:
    """[FFT bin, band]: triangles of unit area on Slaney's scale, which is linear below 1 kHz, its mel 15.

    `warp` scales the frequencies up to 5 kHz, as a vocal tract of another length would.
    """
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2000) / step, BANDS + 2)
    corners = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))
    hz = np.interp(np.fft.rfftfreq(WINDOW, 1 / RATE), [0, 5000, RATE / 2], [0, 5000 * warp, RATE / 2])
    filters = [np.interp(hz, three, [0, 2 / (three[2] - three[0]), 0]) for three in sliding_window_view(corners, 3)]
    return np.array(filters, dtype=np.float32).T


def windows(rows: Floats, taps: int, stride: int) -> Floats:
    """[step, (channel, tap)]: what a convolution along the rows sees."""
    views = sliding_window_view(np.pad(rows, ((taps // 2, taps // 2), (0, 0))), taps, axis=0)[::stride]
    return views.reshape(len(views), -1)


def log_counts(positions: Ints) -> Floats:
    """The bias of attention that makes each step count for the skipped positions before it as well."""
    return np.log(np.diff(positions, prepend=-1), dtype=np.float32)


def attend(queries: Floats, keys: Floats, values: Floats, bias: Floats | None = None) -> Floats:
    """Attention with several heads, for arrays [step, channel]. It overwrites the values, and returns them."""
    queries = queries * np.float32(HEAD_SIZE**-0.5)
    for first in range(0, values.shape[1], HEAD_SIZE):
        head = slice(first, first + HEAD_SIZE)
        attention = queries[:, head] @ keys[:, head].T
        if bias is not None:
            attention += bias
        attention -= attention.max(axis=1, keepdims=True)
        np.exp(np.maximum(attention, -40, out=attention), out=attention)  # subnormal numbers are slow
        values[:, head] = attention @ values[:, head] / attention.sum(axis=1, keepdims=True)
    return values


def standardise(hidden: Floats) -> Floats:
    centred = hidden - hidden.mean(axis=1, keepdims=True)
    variance = np.einsum("ij,ij->i", centred, centred) / hidden.shape[1]
    centred /= np.sqrt(variance + np.float32(1e-5))[:, None]
    return centred


def _gelu(values: Floats) -> Floats:
    """In place, by the tanh approximation, since numpy has no error function. Blocks of rows stay in the cache."""
    for first in range(0, len(values), 32):
        block = values[first : first + 32]
        gate = block * block
        gate *= 0.0356774
        gate += 0.7978846
        gate *= block
        np.tanh(gate, out=gate)
        gate += 1
        block *= gate
        block *= 0.5
    return values


# Finds Whisper's files: in a folder of the user's, or on the model hub. We ship none of them.


FILE = "model.safetensors"
PREFIX = "model.encoder."
FOLDER_VARIABLE = "SPHINX_CONFIDENCE_WHISPER"


@dataclass(frozen=True)
class Published:
    """One file of one revision of a model on the hub."""

    name: str
    revision: str
    sha256: str
    megabytes: int
    file: str = FILE

    def is_at(self, path: Path) -> bool:
        """Whether the file is there and whole."""
        if not path.is_file():
            return False
        status = path.stat()
        return _sha256(path, (status.st_ino, status.st_size, status.st_ctime_ns)) == self.sha256


@cache
def _sha256(path: Path, version: tuple[int, ...]) -> str:
    """The file's digest, worked out once for each version, since several networks read the same large file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


BASE = Published(
    "openai/whisper-base.en",
    "911407f4214e0e1d82085af863093ec0b66f9cd6",
    "d4dd5542fd6a1d35639e21384238f3bfe6c557c849d392b5905d33ee29e71db5",
    290,
)
VOCABULARY = replace(
    BASE, file="vocab.json", sha256="3ba3c3109ff33976c4bd966589c11ee14fcaa1f4c9e5e154c2ed7f99d80709e7", megabytes=1
)
TINY = Published(  # for the large networks of format 2
    "openai/whisper-tiny",
    "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    "7ebd0e69e78190ffe1438491fa05cc1f5c1aa3a4c4db3bc1723adbb551ea2395",
    151,
)


def load_encoder(model: Published) -> Encoder:
    """A new copy of the model's encoder."""
    return Encoder(load_weights(model, PREFIX))


def load_weights(model: Published, prefix: str) -> dict[str, Floats]:
    """A new copy of the weights whose names have the prefix, by the rest of their names."""
    with _needing_the_extra():
        from safetensors import safe_open

    with safe_open(locate(model), "numpy") as tensors:
        names = [name for name in tensors.offset_keys() if name.startswith(prefix)]
        return {name.removeprefix(prefix): np.asarray(tensors.get_tensor(name), np.float32) for name in names}


def locate(model: Published) -> Path:
    """The checked file, in the folder that the environment names or else from the hub, whose cache it fills."""
    folder = os.environ.get(FOLDER_VARIABLE)
    with _needing_the_extra():
        return _in_folder(model, Path(folder)) if folder else _from_hub(model)


@contextmanager
def _needing_the_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f'the large network needs {error.name}. In the checkout: pip install ".[large]"') from None


def _in_folder(model: Published, folder: Path) -> Path:
    if not model.is_at(folder / model.file):
        raise InputError(
            f"{folder / model.file} is missing, or is not the {model.file} of {model.name} that this model "
            f"needs. Put that there, or unset {FOLDER_VARIABLE}."
        )
    return folder / model.file


def _from_hub(model: Published) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(model.name, model.file, revision=model.revision)
    if isinstance(cached, str) and model.is_at(Path(cached)):
        return Path(cached)
    try:
        # Forced, or the client would link to a damaged copy again.
        path = Path(hf_hub_download(model.name, model.file, revision=model.revision, force_download=True))
    except Exception as error:  # the client raises its own errors, and those of whichever HTTP library it has
        raise InputError(
            f"the large network needs {model.file} of {model.name} ({model.megabytes} MB), which could not be "
            f"downloaded ({type(error).__name__}). Go online once, or copy that file into a folder and name it in "
            f"{FOLDER_VARIABLE}, or use the small network."
        ) from None
    if not model.is_at(path):
        raise InputError(f"{path} arrived damaged. Try again, or name a folder with a good copy in {FOLDER_VARIABLE}.")
    return path
