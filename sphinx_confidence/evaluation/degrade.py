"""Spoils a waveform the way rooms and telephones do, to fit and test under those conditions."""

import io

import numpy as np
import soundfile
import soxr
from scipy.signal import butter, fftconvolve, lfilter, sosfilt

from sphinx_confidence.arrays import Floats, Samples, to_samples

RECIPE = 2  # raise it when a room or a telephone comes to sound different
TELEPHONE_RATE = 8000
TELEPHONE_CODECS = ("PCM_16", "PCM_16", "ULAW", "GSM610")
LEVEL_SAMPLES = 2048  # levels are compared where each signal is loudest, so that pauses do not count


def noisy(samples: Samples, rate: int, rng: np.random.Generator) -> Samples:
    """The audio with coloured noise at 10 to 25 dB below it, and a room's echo half of the time."""
    signal = samples.astype(np.float64)
    level = signal.std()
    if rng.random() < 0.5:
        signal = _echo(signal, rate, rng)
    noise = _coloured(len(signal), rng)
    return to_samples(signal + noise * level * 10 ** (-rng.uniform(10, 25) / 20))


def narrowband(samples: Samples, rate: int) -> Samples:
    """The same audio after a trip through 8 kHz."""
    narrow = soxr.resample(samples.astype(np.float32), rate, TELEPHONE_RATE)
    return to_samples(soxr.resample(narrow, TELEPHONE_RATE, rate))


def in_a_room(samples: Samples, rate: int, background: Samples, rng: np.random.Generator) -> Samples:
    """The speaker near or far, in a noise that is 5 to 30 dB softer. `background` is a recording without speech."""
    signal = samples.astype(np.float64)
    if rng.random() < 0.6:
        signal = _echo(signal, rate, rng)
    noise = room_noise(len(signal), rate, background, rng)
    mixed = signal + noise * _level(signal) / _level(noise) * 10 ** (-rng.uniform(5, 30) / 20)
    return to_samples(mixed * rng.uniform(3000, 30000) / (np.abs(mixed).max() + 1))


def behind_talk(samples: Samples, rate: int, talk: Samples, rng: np.random.Generator) -> Samples:
    """The speaker near or far, and throughout another voice that is 12 to 28 dB softer."""
    signal = samples.astype(np.float64)
    other = talk.take(np.arange(len(signal)) + rng.integers(len(talk)), mode="wrap").astype(float)
    signal, other = (_echo(voice, rate, rng) if rng.random() < 0.4 else voice for voice in (signal, other))
    other = other / _level(other) + _coloured(len(other), rng) * 10 ** (-rng.uniform(15, 50) / 20)
    mixed = signal + other * _level(signal) * 10 ** (-rng.uniform(12, 28) / 20)
    return to_samples(mixed * rng.uniform(3000, 30000) / (np.abs(mixed).max() + 1))


def room_response(length: int, rate: int, rng: np.random.Generator) -> Floats:
    """An impulse response: the direct sound, some early echoes, and a tail that dies faster at high frequencies."""
    times, hz = np.arange(length) / rate, np.fft.rfftfreq(length, 1 / rate)
    density = np.minimum(0.01 + (times / rng.uniform(0.01, 0.06)) ** 2, 1)
    echoes = np.fft.rfft(rng.normal(size=length) * (rng.random(length) < density) / np.sqrt(density))
    seconds, tail = rng.uniform(0.12, 1.0), np.zeros(length)  # for the echo to fall by 60 dB
    for low, high, least in ((0, 500, 0.8), (500, 2000, 0.8), (2000, 4000, 0.6), (4000, rate, 0.35)):
        band = np.fft.irfft(echoes * ((low <= hz) & (hz < high)), length)
        tail += band * 10 ** (-3 * times / (seconds * rng.uniform(least, 1.1))) * (times > 0.002)
    response = tail / np.linalg.norm(tail) * 10 ** (rng.uniform(-14, 8) / 20)
    response[0] = 1
    return response


def room_noise(length: int, rate: int, background: Samples, rng: np.random.Generator) -> Floats:
    """A steady hum, and on top of it any of the recorded sounds at another speed, clatter and music."""
    noise = _coloured(length, rng) * 10 ** rng.uniform(-1.5, 0)
    if len(background) and rng.random() < 0.6:
        places = np.arange(length) * rng.uniform(0.6, 1.5) + rng.integers(len(background))
        recorded = background.take(places.astype(int), mode="wrap").astype(float)
        noise += recorded / _level(recorded)
    for make, share in ((_clatter, 0.4), (_chords, 0.12)):
        if rng.random() < share:
            sound = make(length, rate, rng)
            noise += sound / _level(sound)
    return noise


def on_a_telephone(samples: Samples, rate: int, rng: np.random.Generator) -> Samples:
    """The audio through 8 kHz with some hiss, often without the lowest tones, and often through a telephone's codec."""
    signal = soxr.resample(samples.astype(np.float64), rate, TELEPHONE_RATE)
    if rng.random() < 0.5:
        band = rng.uniform(100, 350), rng.uniform(3300, 3900)
        signal = sosfilt(butter(3, band, "bandpass", fs=TELEPHONE_RATE, output="sos"), signal)
    signal *= rng.uniform(2000, 25000) / (np.abs(signal).max() + 1)
    signal += rng.normal(size=len(signal)) * _level(signal) * 10 ** (-rng.uniform(25, 55) / 20)
    coded = through_codec(to_samples(signal), TELEPHONE_RATE, str(rng.choice(TELEPHONE_CODECS)))
    return to_samples(soxr.resample(coded.astype(np.float32), TELEPHONE_RATE, rate))


def through_codec(samples: Samples, rate: int, codec: str) -> Samples:
    """The audio after a trip through the codec, which is a subtype of WAV, as libsndfile names it."""
    file = io.BytesIO()
    soundfile.write(file, samples, rate, codec, format="WAV")
    file.seek(0)
    return soundfile.read(file, len(samples), dtype="int16")[0]


def _echo(signal: Floats, rate: int, rng: np.random.Generator) -> Floats:
    return fftconvolve(signal, room_response(3 * rate // 4, rate, rng))[: len(signal)]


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


def _chords(length: int, rate: int, rng: np.random.Generator) -> Floats:
    """Struck notes, each with a fifth and a tenth above it."""
    times = np.arange(int(rng.uniform(0.15, 0.6) * rate)) / rate
    phases = 2 * np.pi * np.exp(rng.uniform(4.4, 7.0, (length // len(times) + 1, 1))) * times
    notes = (np.sin(phases) + np.sin(1.5 * phases) + np.sin(2.5 * phases)).clip(-1.5, 1.5)
    return (notes * np.exp(-2 * times / times[-1])).ravel()[:length]


def _level(signal: Floats) -> float:
    energies = np.add.reduceat(signal**2, np.arange(0, len(signal), LEVEL_SAMPLES))
    return float(np.sqrt(energies.max() / LEVEL_SAMPLES)) + 1e-6
