"""Spoil a waveform the way rooms and telephones do, to fit and test under those conditions."""

import io

import numpy as np
import soundfile
import soxr
from scipy.signal import butter, fftconvolve, lfilter, sosfilt

from sphinx_confidence.arrays import Floats, Samples, to_samples

RECIPE = 1  # raise it when a room or a telephone comes to sound different
TELEPHONE_RATE = 8000
TELEPHONE_CODECS = ("PCM_16", "PCM_16", "ULAW", "GSM610")
LEVEL_SPAN = 2048  # samples; levels are compared where each signal is loudest, so that pauses do not count


def noisy(samples: Samples, rate: int, rng: np.random.Generator) -> Samples:
    """Add coloured noise at 10 to 25 dB below the signal, and a room's echo half of the time."""
    signal = samples.astype(np.float64)
    level = signal.std()
    if rng.random() < 0.5:
        signal = _echo(signal, int(rng.uniform(0.2, 0.5) * rate), (0.2, 0.6), rng)
    noise = _coloured(len(signal), rng)
    return to_samples(signal + noise * level * 10 ** (-rng.uniform(10, 25) / 20))


def narrowband(samples: Samples, rate: int) -> Samples:
    """The same audio after a trip through 8 kHz."""
    narrow = soxr.resample(samples.astype(np.float32), rate, TELEPHONE_RATE)
    return to_samples(soxr.resample(narrow, TELEPHONE_RATE, rate))


def in_a_room(samples: Samples, rate: int, background: Samples, rng: np.random.Generator) -> Samples:
    """The speaker near or far, in a noise that is 5 to 30 dB softer. `background` is a recording without speech."""
    signal = samples.astype(np.float64)
    if rng.random() < 0.5:
        signal = _echo(signal, int(rng.uniform(0.15, 0.7) * rate), (0.2, 1.2), rng)
    noise = room_noise(len(signal), rate, background, rng)
    mixed = signal + noise * _level(signal) / _level(noise) * 10 ** (-rng.uniform(5, 30) / 20)
    return to_samples(mixed * rng.uniform(3000, 30000) / (np.abs(mixed).max() + 1))


def room_noise(length: int, rate: int, background: Samples, rng: np.random.Generator) -> Floats:
    """A steady hum, and on top of it the recorded sounds, or clatter, or both."""
    noise = _coloured(length, rng) * 10 ** rng.uniform(-1.5, 0)
    if len(background) and rng.random() < 0.6:
        recorded = background.take(np.arange(length) + rng.integers(len(background)), mode="wrap").astype(float)
        noise += recorded / _level(recorded)
    if rng.random() < 0.4:
        clatter = _clatter(length, rate, rng)
        noise += clatter / _level(clatter)
    return noise


def on_a_telephone(samples: Samples, rate: int, rng: np.random.Generator) -> Samples:
    """At 8 kHz with some hiss, often without the lowest tones, and often through a telephone's codec."""
    signal = soxr.resample(samples.astype(np.float64), rate, TELEPHONE_RATE)
    if rng.random() < 0.5:
        band = rng.uniform(100, 350), rng.uniform(3300, 3900)
        signal = sosfilt(butter(3, band, "bandpass", fs=TELEPHONE_RATE, output="sos"), signal)
    signal *= rng.uniform(2000, 25000) / (np.abs(signal).max() + 1)
    signal += rng.normal(size=len(signal)) * _level(signal) * 10 ** (-rng.uniform(25, 55) / 20)
    coded = through_codec(to_samples(signal), TELEPHONE_RATE, str(rng.choice(TELEPHONE_CODECS)))
    return to_samples(soxr.resample(coded.astype(np.float32), TELEPHONE_RATE, rate))


def through_codec(samples: Samples, rate: int, codec: str) -> Samples:
    """`codec` is a subtype of WAV, as libsndfile names it."""
    file = io.BytesIO()
    soundfile.write(file, samples, rate, codec, format="WAV")
    file.seek(0)
    return soundfile.read(file, len(samples), dtype="int16")[0]


def _echo(signal: Floats, length: int, strengths: tuple[float, float], rng: np.random.Generator) -> Floats:
    """The echo dies away by 60 dB in `length` samples. Its strength is relative to the direct sound."""
    response = rng.normal(size=length) * 10.0 ** (-3 * np.arange(length) / length)
    response *= rng.uniform(*strengths) / np.linalg.norm(response)
    response[0] = 1.0
    return fftconvolve(signal, response)[: len(signal)]


def _coloured(length: int, rng: np.random.Generator) -> Floats:
    noise = lfilter([1.0], [1.0, -rng.uniform(0.0, 0.98)], rng.normal(size=length))
    return noise / (noise.std() + 1e-9)


def _clatter(length: int, rate: int, rng: np.random.Generator) -> Floats:
    """Things that are knocked or put down: a burst of noise and a few ringing tones, which die away."""
    clatter = np.zeros(length)
    for start in rng.integers(length, size=1 + int(length / rate * rng.uniform(0.5, 4))):
        times = np.arange(min(int(rng.uniform(0.03, 0.4) * rate), length - start)) / rate
        tones = np.exp(rng.uniform(np.log(150), np.log(0.45 * rate), (3, 1)))
        sound = np.sin(2 * np.pi * tones * times).sum(axis=0) * rng.random() + _coloured(len(times) + 1, rng)[1:]
        clatter[start : start + len(times)] += sound * np.logspace(0, -3, len(times)) * 10 ** rng.uniform(-1, 0)
    return clatter


def _level(signal: Floats) -> float:
    energies = np.add.reduceat(signal**2, np.arange(0, len(signal), LEVEL_SPAN))
    return float(np.sqrt(energies.max() / LEVEL_SPAN)) + 1e-6
