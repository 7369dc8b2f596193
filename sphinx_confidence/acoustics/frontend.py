"""PocketSphinx's front end in numpy: mel spectra, noise removal, CMN and dynamic features."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from sphinx_confidence.acoustics.files import leading_number
from sphinx_confidence.arrays import Floats, Ints, Samples
from sphinx_confidence.records import InputError

# Of the noise removal.
MAX_GAIN = 20.0
POWER_MEMORY = 0.7
PEAK_MEMORY = 0.85
MASK_LEVEL = 0.2
TRACKER_MEMORY = (0.995, 0.5)  # rising, falling
SMOOTHING_BANDS = 4

ENERGY_FLOOR = 1e-4
BLOCK_SAMPLES = 1 << 15  # keeps the spectra in cache, and memory flat

CMN_WINDOW = 500  # frames that the live mean weighs after an update
CMN_HIGH_WATER = 800  # and the count that triggers one

CONTEXT_FRAMES = 4  # the farthest frame that any feature type looks at


@dataclass(frozen=True)
class Filterbank:
    """The front end's settings, under PocketSphinx's keys, and the fixed matrices that follow from them."""

    samprate: float
    frate: int
    wlen: float
    nfft: int
    alpha: float
    nfilt: int
    lowerf: float
    upperf: float
    ncep: int
    transform: str
    lifter: int
    dither: bool
    remove_dc: bool
    remove_noise: bool
    round_filters: bool
    unit_area: bool
    doublebw: bool
    warp_type: str
    warp_params: str | None

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "Filterbank":
        return _shared_bank(*(config[field.name] for field in fields(cls)))

    @cached_property
    def frame_size(self) -> int:
        return int(self.wlen * self.samprate + 0.5)

    @cached_property
    def frame_shift(self) -> int:
        return int(self.samprate / self.frate + 0.5)

    def whole_frames(self, samples: Any) -> Any:
        """How many frames lie wholly inside this many samples; for an array of counts, an array."""
        return np.maximum((samples - self.frame_size) // self.frame_shift + 1, 0)

    def samples_under(self, frames: slice) -> slice:
        stop = None if frames.stop is None else (frames.stop - 1) * self.frame_shift + self.frame_size
        return slice(frames.start * self.frame_shift, stop)

    @cached_property
    def fft_size(self) -> int:
        return self.nfft or 1 << (self.frame_size - 1).bit_length()

    @cached_property
    def window(self) -> Floats:
        return np.hamming(self.frame_size)

    @cached_property
    def corners(self) -> Floats:
        """The corners of the mel filters in Hz, as [(low, centre, high), band]."""
        plain, warped = self._warp()
        low, high = 2595 * np.log10(1 + np.interp([self.lowerf, self.upperf], plain, warped) / 700)
        step = (high - low) / (self.nfilt + 1)
        reach = 2 if self.doublebw else 1
        mels = low + step * (np.arange(self.nfilt) + 1 + reach * np.array([[-1], [0], [1]]))
        corners = np.interp(700 * (10 ** (mels / 2595) - 1), warped, plain)
        resolution = self.samprate / self.fft_size
        return np.floor(corners / resolution + 0.5) * resolution if self.round_filters else corners

    @cached_property
    def filters(self) -> Floats:
        """The mel filters, as [FFT bin, band]."""
        low, centre, high = self.corners
        hz = np.arange(self.fft_size // 2 + 1)[:, None] * self.samprate / self.fft_size
        with np.errstate(divide="ignore", invalid="ignore"):
            filters = np.nan_to_num(np.fmin((hz - low) / (centre - low), (high - hz) / (high - centre))).clip(0, 1)
        filters[-1] = 0
        return filters * 2 / (high - low) if self.unit_area else filters

    @cached_property
    def to_cepstra(self) -> Floats:
        """The liftered cosine transform, as [band, coefficient]."""
        order = np.arange(self.ncep)
        basis = np.cos(np.pi * np.outer(np.arange(self.nfilt) + 0.5, order) / self.nfilt)
        if self.transform == "legacy":
            basis[0] /= 2
            basis /= self.nfilt
        else:
            basis *= np.sqrt(2 / self.nfilt)
            basis[:, 0] /= np.sqrt(2) if self.transform == "dct" else 1
        return basis * (1 + self.lifter // 2 * np.sin(np.pi * order / self.lifter)) if self.lifter else basis

    @cached_property
    def from_cepstra(self) -> Floats:
        """The transform back to a smoothed log spectrum, as [coefficient, band]."""
        return np.linalg.pinv(self.to_cepstra)

    def _warp(self) -> tuple[list[float], list[float]]:
        """Plain and warped frequencies at the knots of the warping function."""
        slope, second, *_ = [*map(leading_number, (self.warp_params or "1").split()), 0.0, 0.0]
        slope = min(max(slope, 0.1), 10.0)
        nyquist = self.samprate / 2
        far = 100.0 * self.samprate
        if self.warp_type in ("inverse_linear", "inverse"):
            return [-far, far], [-far / slope, far / slope]
        if self.warp_type in ("affine", "linear"):
            return [-far, far], [second - far * slope, second + far * slope]
        if 0 < second < nyquist:
            return [0, second, nyquist], [0, second * slope, nyquist]
        return [-far, far], [-far * slope, far * slope]


_shared_bank = lru_cache(maxsize=8, typed=True)(Filterbank)  # an earlier one has its matrices ready


class NoiseRemover:
    """PocketSphinx's noise removal. Its estimates carry over between calls, as stock's do between utterances."""

    def __init__(self) -> None:
        self._state: tuple[Floats, ...] | None = None

    def __call__(self, energies: Floats) -> Floats:
        """The cleaned energies [frame, ..., band]; axes in between are independent signals."""
        if not len(energies):
            return energies
        first = energies[0]
        power, noise, floor, peak = self._state or (first, first / MAX_GAIN, first / MAX_GAIN, 0 * first)
        power = _decay(power, (1 - POWER_MEMORY) * energies, POWER_MEMORY, np.add)[1:]
        noise = _lower_envelope(noise, power)
        signal = np.maximum(power - noise, 1.0)
        floor = _lower_envelope(floor, signal)
        peak = _decay(peak, signal, PEAK_MEMORY, np.maximum)
        self._state = power[-1].copy(), noise[-1].copy(), floor[-1].copy(), peak[-1].copy()
        faded = PEAK_MEMORY * peak[:-1]
        signal = np.maximum(np.where(signal < PEAK_MEMORY * faded, MASK_LEVEL * faded, signal), floor)
        gain = np.maximum(signal / np.maximum(power, signal / MAX_GAIN), 1 / MAX_GAIN)
        return energies * (gain @ _smoothing(energies.shape[-1]))


def _decay(start: Floats, inputs: Floats, memory: float, merge: Callable[..., Floats]) -> Floats:
    """`y[t] = merge(memory * y[t - 1], inputs[t])`, with `start` in front, by doubling instead of frame by frame."""
    values, step = np.concatenate([start[None], inputs]), 1
    while step < len(values) and memory**step > 1e-18:
        merge(values[step:], memory**step * values[:-step], out=values[step:])
        step *= 2
    return values


def _lower_envelope(level: Floats, inputs: Floats) -> Floats:
    # Rising slowly and falling fast is the lower of the two updates, which needs no branch.
    memory = np.multiply.outer(TRACKER_MEMORY, np.ones_like(level))
    pulls = (1 - memory) * inputs[:, None]
    envelope, both = np.empty_like(inputs), np.empty_like(memory)
    slow, fast = both
    for pull, out in zip(pulls, envelope, strict=True):
        slow[...] = fast[...] = level
        both *= memory
        both += pull
        level = np.minimum(slow, fast, out=out)
    return envelope


@cache
def _smoothing(bands: int) -> Floats:
    near = np.abs(np.subtract.outer(np.arange(bands), np.arange(bands))) <= SMOOTHING_BANDS
    return near / near.sum(axis=0)


class MelEnergies:
    """The mel band energies of one utterance, fed in pieces of any size and framed exactly as stock frames it."""

    def __init__(self, bank: Filterbank) -> None:
        self._bank = bank
        self._rest = np.zeros(0)
        self._previous = 0.0

    def feed(self, samples: Samples, last: bool = False) -> Floats:
        bank = self._bank
        signal = np.concatenate([[self._previous], samples])
        if bank.dither:  # the decoder's own random bits cannot be read; these have the same statistics
            signal[1:] += np.random.default_rng(len(self._rest)).random(len(samples)) < 0.25
        self._previous = signal[-1]
        signal = np.concatenate([self._rest, signal[1:] - bank.alpha * signal[:-1]])
        count = bank.whole_frames(len(signal))
        self._rest = signal[count * bank.frame_shift :].copy()
        if last and len(self._rest):
            signal = np.concatenate([signal, np.zeros(bank.frame_size)])
            count += 1
        frames = as_strided(signal, (count, bank.frame_size), (bank.frame_shift * signal.itemsize, signal.itemsize))
        if bank.remove_dc:
            frames = frames - frames.mean(axis=1, keepdims=True)
        padded = np.zeros((count, bank.fft_size))
        np.multiply(frames, bank.window, out=padded[:, : bank.frame_size])
        spectra = np.fft.rfft(padded)
        return (spectra.real**2 + spectra.imag**2) @ bank.filters


class FrontEnd:
    """One decoder's way from samples to log mel spectra. The noise estimate carries over between utterances."""

    def __init__(self, bank: Filterbank) -> None:
        self.bank = bank
        self.forget_noise()
        self.start()

    def forget_noise(self) -> None:
        self._remove_noise = NoiseRemover()

    def start(self) -> None:
        self._energies = MelEnergies(self.bank)

    def feed(self, samples: Samples, last: bool = False) -> Floats:
        """Log mel spectra [frame, band] of the frames that these samples complete."""
        blocks = []
        for start in range(0, max(len(samples), 1), BLOCK_SAMPLES):
            end = start + BLOCK_SAMPLES
            energies = self._energies.feed(samples[start:end], last and end >= len(samples))
            blocks.append(log_energy(self._remove_noise(energies) if self.bank.remove_noise else energies))
        return np.concatenate(blocks)


def log_energy(energies: Floats) -> Floats:
    return np.log(energies + ENERGY_FLOOR).astype(np.float32)


@lru_cache(maxsize=8)  # each `reinit_feat()` asks again
def parse_mean(text: str | None, length: int) -> Floats:
    """The mean that stock takes from `cmninit` or `set_cmn()`.

    What `get_cmn()` prints cannot serve: under a locale with a decimal comma, its commas are ambiguous.
    """
    values = [leading_number(field) for field in (text or "").split(",")[:length]]
    return np.pad(values, (0, length - len(values)))


class Cmn:
    """PocketSphinx's CMN, batch and live. Frames with a negative c0 (digital silence) count for nothing."""

    def __init__(self, mean: Floats) -> None:
        self.reset(mean)

    def reset(self, mean: Floats) -> None:
        self.mean = mean
        self._sum = mean * CMN_WINDOW
        self._count = CMN_WINDOW

    def batch(self, cepstra: Floats, unit_variance: bool = False) -> Floats:
        audible = cepstra[cepstra[:, 0] >= 0]
        self._sum = audible.sum(axis=0)
        self._count = len(audible)
        if self._count:  # else the decoder divides 0 by 0, and any finite mean is better than its NaN
            self.mean = self._sum / self._count
        centred = cepstra - self.mean
        return centred / np.sqrt(np.mean(centred**2, axis=0) + 1e-12) if unit_variance else centred

    def live(self, cepstra: Floats, block_ends: Ints) -> Floats:
        """The cepstra less the running mean, which changes only between blocks. The last block ends with them."""
        audible = cepstra[:, 0] >= 0
        seen = np.concatenate([[0], np.cumsum(audible)])
        seen_by_block = seen[block_ends]
        result = cepstra.copy()
        start = 0
        while start < len(cepstra):
            block = np.searchsorted(seen_by_block, seen[start] + max(CMN_HIGH_WATER - self._count, 0), side="right")
            end = block_ends[min(block, len(block_ends) - 1)]
            part = result[start:end]
            keep = audible[start:end]
            self._sum = self._sum + part[keep].sum(axis=0)
            self._count += int(keep.sum())
            part[keep] -= self.mean
            if self._count > CMN_HIGH_WATER:
                self.update()
            start = end
        return result

    def update(self) -> None:
        if self._count > CMN_HIGH_WATER:
            self.reset(self._sum / self._count)
        elif self._count:
            self.mean = self._sum / self._count


def batch_cepstra(cepstra: Floats) -> Floats:
    """The cepstra less their own mean."""
    return Cmn(np.zeros(cepstra.shape[1])).batch(cepstra).astype(np.float32)


@dataclass(frozen=True, eq=False)
class FeatureLayout:
    """The way from the normalised cepstra around a frame to the streams that the Gaussians model."""

    kind: str  # the `feat` setting
    transform: Floats | None = None
    subvectors: tuple[Ints, ...] = ()

    @property
    def window(self) -> int:
        """Frames on each side that the decoder buffers for this feature type."""
        if self.kind in ("s2_4x", "1s_c_d_ld_dd", "1s_4c"):
            return 4
        return {"cep_dcep": 2, "1s_c_d": 2, "cep": 0, "1s_c": 0}.get(self.kind, 3)

    def streams(self, cepstra: Floats, frames: Ints) -> list[Floats]:
        """Each stream's features [frame, dimension] at the given frames. Edge frames repeat."""
        offsets = range(-CONTEXT_FRAMES, CONTEXT_FRAMES + 1)
        around = cepstra.take(frames + np.array(offsets)[:, None], axis=0, mode="clip")
        streams = _dynamic(self.kind, dict(zip(offsets, around, strict=True)))
        if self.transform is not None:
            streams = [streams[0] @ self.transform.T]
        return [streams[0][:, columns] for columns in self.subvectors] or streams


@lru_cache(maxsize=8)
def parse_subvectors(spec: str | None) -> tuple[Ints, ...]:
    """The columns of each stream: `0-12/13-25` names two."""
    ranges = [re.findall(r"(\d+)(?:-(\d+))?", part) for part in spec.split("/")] if spec else []
    return tuple(np.concatenate([np.arange(int(a), int(b or a) + 1) for a, b in part]) for part in ranges)


def _dynamic(kind: str, at: dict[int, Floats]) -> list[Floats]:
    static = at[0]
    delta = at[2] - at[-2]
    long_delta = at[4] - at[-4]
    double = (at[3] - at[-1]) - (at[1] - at[-3])
    power = np.hstack([static[:, :1], delta[:, :1], double[:, :1]])
    match kind:
        case "1s_c_d_dd":
            return [np.hstack([static, delta, double])]
        case "1s_c_d_ld_dd":
            return [np.hstack([static, delta, long_delta, double])]
        case "1s_c_d" | "cep_dcep":
            return [np.hstack([static, delta])]
        case "1s_c" | "cep":
            return [static]
        case "1s_3c" | "1s_4c":
            return [np.hstack([at[i] for i in range(-int(kind[3]), int(kind[3]) + 1)])]
        case "s2_4x":
            return [static[:, 1:], np.hstack([delta[:, 1:], long_delta[:, 1:]]), power, double[:, 1:]]
        case "s3_1x39" | "1s_12c_12d_3p_12dd":
            return [np.hstack([static[:, 1:], delta[:, 1:], power, double[:, 1:]])]
    raise InputError(f"feature type {kind!r} cannot be scored. Use a model with a standard `feat`, such as 1s_c_d_dd.")
