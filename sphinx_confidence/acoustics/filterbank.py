"""The front end's settings, and the fixed matrices that follow from them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from sphinx_confidence.acoustics.settings import leading_number
from sphinx_confidence.arrays import Floats


@dataclass(frozen=True)
class Filterbank:
    """The fields are PocketSphinx's configuration keys."""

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
        return cls(**{field.name: config[field.name] for field in fields(cls)})

    @cached_property
    def frame_size(self) -> int:
        return int(self.wlen * self.samprate + 0.5)

    @cached_property
    def frame_shift(self) -> int:
        return int(self.samprate / self.frate + 0.5)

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
        """[(low, centre, high), band], in Hz."""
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
        """[FFT bin, band]"""
        low, centre, high = self.corners
        hz = np.arange(self.fft_size // 2 + 1)[:, None] * self.samprate / self.fft_size
        with np.errstate(divide="ignore", invalid="ignore"):
            filters = np.nan_to_num(np.fmin((hz - low) / (centre - low), (high - hz) / (high - centre))).clip(0, 1)
        filters[-1] = 0
        return filters * 2 / (high - low) if self.unit_area else filters

    @cached_property
    def to_cepstra(self) -> Floats:
        """[band, coefficient]: the cosine transform, liftered."""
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
        """[coefficient, band]: back to a smoothed log spectrum."""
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
