"""Ways to say a piece of speech again without copying its samples, and the manners in which tries are spoken."""

from dataclasses import dataclass

import numpy as np
import soxr
from numpy.random import Generator
from scipy.ndimage import map_coordinates
from scipy.signal import fftconvolve, lfilter

from sphinx_confidence.arrays import Floats
from sphinx_confidence.disfluency.frames import RATE

HOP = 160  # samples; a grain is twice as long
SEARCH = 100  # over half a period of a low voice
SPLICE = 64
OVERLAP = 0.02  # the most seconds by which a try runs into the next
GRAIN = np.hanning(2 * HOP + 1)[:-1]


def samples(seconds: float) -> int:
    return round(seconds * RATE)


def rms(sound: Floats) -> float:
    return float(np.sqrt(np.mean(sound**2))) + 1e-3


def loudness(sound: Floats) -> float:
    """With the high frequencies raised, so that a hiss counts as the ear counts it."""
    return rms(sound[1:] - 0.9 * sound[:-1])


def wander(length: int, seconds: float, rng: Generator) -> Floats:
    """A random curve of about unit size that turns this often."""
    knots = rng.normal(size=length // samples(seconds) + 2)
    return np.interp(np.linspace(0, len(knots) - 1, length), np.arange(len(knots)), knots)


def granulate(source: Floats, centres: Floats, periodic: bool) -> Floats:
    """A hop of sound for each of the given places. Periodic grains are shifted to continue the wave (WSOLA)."""
    margin = 2 * HOP + SEARCH
    padded = np.pad(source, margin, mode="reflect")
    out = np.zeros((len(centres) + 1) * HOP)
    previous = None
    for i, start in enumerate((centres.clip(0, len(source) - 1).astype(int) + margin - HOP).tolist()):
        if periodic and previous is not None:
            sequel = padded[previous + HOP : previous + 2 * HOP]
            start += int(np.correlate(padded[start - SEARCH : start + SEARCH + HOP], sequel).argmax()) - SEARCH
        out[i * HOP : (i + 2) * HOP] += padded[start : start + 2 * HOP] * (GRAIN if periodic else np.sqrt(GRAIN))
        previous = start
    return out[HOP : max(len(centres), 2) * HOP]


def stretch(sound: Floats, factor: float, rng: Generator) -> Floats:
    """Some parts take more of the change than others."""
    count = max(round(len(sound) * factor / HOP), 2) + 1
    progress = np.cumsum(np.exp(0.3 * wander(count * HOP, 0.08, rng)[::HOP]))
    return granulate(sound, (progress - progress[0]) / (progress[-1] - progress[0]) * len(sound), periodic=True)


def colour(sound: Floats, depth: float, rng: Generator) -> Floats:
    """Pitch, formants, loudness and timbre all drift, and the voice has jitter and shimmer."""
    count = len(sound)
    speed = 0.03 * rng.normal() + 0.02 * wander(count, 0.15, rng) + 0.008 * wander(count, 0.01, rng)
    places = np.cumsum(np.exp(depth * speed))
    sound = map_coordinates(sound, [places[places < count]], order=3, mode="nearest")
    count = len(sound)
    level = rms(sound)
    for _ in range(3):  # resonances that come and go
        band = lfilter([0.15, 0, -0.15], [1, -1.7 * np.cos(np.pi * rng.uniform(0.2, 0.85) ** 2), 0.72], sound)
        sound = sound + band * np.expm1(depth * (0.25 * rng.normal() + 0.3 * wander(count, 0.12, rng)))
    gain = 0.2 * wander(count, 0.15, rng) + 0.08 * wander(count, 0.02, rng)
    return sound * (level / rms(sound)) * np.exp(depth * gain)


def slur(sound: Floats, rng: Generator) -> Floats:
    """Lax speech: the consonants lose their edge, and each sound bleeds into the next."""
    dull = lfilter([1.0], [1.0, -rng.uniform(0.3, 0.8)], sound)
    count = len(sound) // HOP + 2
    nearby = granulate(dull, HOP * (np.arange(count) + rng.uniform(-3, 3)), periodic=True)[: len(sound)]
    mixed = dull + rng.uniform(0.3, 0.8) * nearby
    return mixed * rms(sound) / rms(mixed) * rng.uniform(0.6, 1.0)


def tense(sound: Floats, rng: Generator) -> Floats:
    """A pressed voice: brighter and harder, and creaking, with pulses that come unevenly."""
    bright = lfilter([1.0, -rng.uniform(0.2, 0.8)], [1.0], sound)
    pressed = np.tanh(bright / (rms(bright) * rng.uniform(1.5, 4)))
    hertz = rng.uniform(25, 70) * np.exp(0.25 * wander(len(sound), 0.03, rng))
    creaky = pressed * (1 + rng.uniform(0.1, 0.8) * np.sin(2 * np.pi * np.cumsum(hertz) / RATE))
    return creaky * rms(sound) / rms(creaky) * rng.uniform(0.8, 1.4)


def with_voice(sound: Floats, higher: float, faster: float) -> Floats:
    """Pitch and formants rise by one factor, and the tempo by another."""
    if higher != faster:
        sound = granulate(sound, np.arange(0, len(sound) + HOP, HOP * faster / higher), periodic=True)
    return np.asarray(soxr.resample(sound, RATE * higher, RATE))


def hold(phone: Floats, seconds: float, voiced: bool, rng: Generator) -> Floats:
    """The middle of a phone, sustained."""
    count = samples(seconds) // HOP + 1
    roaming = wander(count * HOP, rng.uniform(0.1, 0.3), rng)[::HOP] if voiced else rng.normal(size=count)
    held = granulate(phone, len(phone) * (0.5 + 0.13 * roaming).clip(0.25, 0.75), voiced)
    swell = np.exp(np.sin(np.linspace(0, np.pi, len(held))) * rng.uniform(-0.7, 0.4))
    return colour(held * swell, rng.uniform(0.6, 1.4), rng)


def fade(sound: Floats, rise: float, fall: float) -> Floats:
    time = np.arange(len(sound)) / RATE
    ramps = np.minimum(time / rise, 1) * np.minimum(time[::-1] / fall, 1) if rise else np.minimum(time[::-1] / fall, 1)
    return sound * np.sin(np.pi / 2 * ramps) ** 2


def echo(sound: Floats, seconds: float, rng: Generator) -> Floats:
    """What the room still gives back after a sound is cut off; it falls by 60 dB in the given time."""
    last = fade(sound[-samples(0.12) :], 0.01, 0.01)
    length = samples(seconds)
    response = rng.normal(size=length) * 10 ** (-3 * np.arange(length) / length)
    return fftconvolve(last, response * 0.25 / np.linalg.norm(response))[len(last) :]


def splice(parts: list[Floats]) -> Floats:
    """Neighbours overlap by `SPLICE` samples."""
    out = np.zeros(sum(map(len, parts)))
    ramp = np.linspace(0, 1, SPLICE)
    end = 0
    for part in parts:
        shared = min(SPLICE, end, len(part))
        out[end - shared : end] += (part[:shared] - out[end - shared : end]) * ramp[:shared]
        out[end : end + len(part) - shared] = part[shared:]
        end += len(part) - shared
    return out[:end]


@dataclass(frozen=True)
class Manner:
    """How the tries of one event are spoken. Real ones are seldom clean copies with a neat pause after each."""

    slower: tuple[float, float]  # the range of a try's length, against that of the fluent take
    run_on: float  # the chance that no pause follows a try
    pause: float  # else its median, in seconds
    slurred: float = 0.0  # the chance of each, for a try
    tense: float = 0.0

    def say(self, sound: Floats, rng: Generator) -> Floats:
        slowest = self.slower[1] if len(sound) < samples(0.2) else min(self.slower[1], 1.5)
        sound = stretch(sound, rng.uniform(self.slower[0], slowest), rng)
        if rng.random() < self.slurred:
            sound = slur(sound, rng)
        if rng.random() < self.tense:
            sound = tense(sound, rng)
        return colour(sound, 1.3, rng) * 10 ** (rng.uniform(-6, 3) / 20)

    def gap(self, rng: Generator) -> int:
        """The samples after a try; below 0 if it runs into the next."""
        if rng.random() < self.run_on:
            return samples(rng.uniform(-OVERLAP, OVERLAP))
        return samples(min(self.pause * rng.lognormal(0, 0.7), 1.0))


EVEN = Manner(slower=(0.9, 1.6), run_on=0.2, pause=0.14)
FAST = Manner(slower=(0.7, 1.1), run_on=0.6, pause=0.05, slurred=0.2, tense=0.1)
SLURRED = Manner(slower=(0.85, 1.6), run_on=0.6, pause=0.08, slurred=0.9)
TENSE = Manner(slower=(0.85, 1.7), run_on=0.2, pause=0.16, tense=0.9)
DRAWN_OUT = Manner(slower=(1.2, 2.8), run_on=0.25, pause=0.25, slurred=0.2, tense=0.2)
MANNERS = (EVEN, FAST, SLURRED, TENSE, DRAWN_OUT)


def any_manner(rng: Generator) -> Manner:
    return MANNERS[rng.integers(len(MANNERS))]
