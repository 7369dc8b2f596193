"""Recordings, distorted and passed through Whisper's encoder: what the large network's head learns from.

The encoder costs ten times as much as the head, so its outputs are cached and serve every epoch.
"""

import zlib
from dataclasses import dataclass

import numpy as np
import soxr

from sphinx_confidence.acoustics.networks import hub
from sphinx_confidence.acoustics.networks.large import LAYERS
from sphinx_confidence.acoustics.networks.whisper import RATE, SHIFT, whisper_spectra
from sphinx_confidence.arrays import Ints, Samples, to_samples
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.trials import degrade
from sphinx_confidence.trials.cache import Arrays, Cache
from sphinx_confidence.trials.split import seed
from sphinx_confidence.trials.trial import Trial

LONGEST = 1200  # frames of a recording that are used
RECIPE = 1  # raise it when the distortions change


@dataclass(frozen=True, eq=False)
class Encoding:
    """One recording, and the noise that may be mixed into it."""

    recording: Recording
    background: Recording | None
    spliced: Ints | None = None  # its frames in another order, for a second take

    def key(self) -> list[object]:
        parts = [Trial(part).key() for part in (self.recording, self.background) if part]
        key: list[object] = ["encoded", RECIPE, hub.SHA256, LAYERS, LONGEST, parts]
        return key if self.spliced is None else [*key, zlib.crc32(self.spliced.tobytes())]


def encode(job: Encoding, cache: Cache) -> int:
    """Fills the cache, and returns the number of steps. The outputs of hours of audio are too large to hand back."""
    return len(encoded(job, cache)["outputs"])


def encoded(job: Encoding, cache: Cache) -> Arrays:
    """`outputs` [step, channel], and `origins` [frame]: each frame's place in the recording, or -1 outside it."""
    return cache.get(job.key(), lambda: _encode(job))


def _encode(job: Encoding) -> Arrays:
    take = "encoded" if job.spliced is None else "spliced"
    rng = np.random.default_rng(seed(f"{take}:{job.recording.name}"))
    samples = Trial(job.recording).samples(RATE)
    if job.spliced is not None:
        samples = _reordered(samples, job.spliced)
    first = int(rng.integers(max(len(samples) // SHIFT - LONGEST, 0) + 1))
    samples = samples[first * SHIFT :][: LONGEST * SHIFT]
    speed = np.exp(rng.uniform(-0.13, 0.13))
    samples = to_samples(soxr.resample(samples.astype(np.float32), RATE * speed, RATE))
    length = len(samples) // SHIFT
    before, after = rng.integers(200, size=2) if rng.random() < (0.4 if length < 300 else 0.12) else (0, 0)
    samples = _distort(np.pad(samples, (before * SHIFT, after * SHIFT)), job, bool(before), rng)
    origins = np.pad(first + (np.arange(length) * speed).round().astype(int), (before, after), constant_values=-1)
    outputs = hub.load_encoder().layers(whisper_spectra(samples, len(origins)), LAYERS)
    return {"outputs": outputs.astype(np.float16), "origins": origins}


def _reordered(samples: Samples, frames: Ints) -> Samples:
    """Each frame fades into the next, so that a seam does not click."""
    window = np.hanning(2 * SHIFT + 1)[:-1]
    pieces = samples.take(frames[:, None] * SHIFT + np.arange(2 * SHIFT), mode="clip") * window
    return to_samples(np.pad(pieces[:, :SHIFT].ravel(), (0, SHIFT)) + np.pad(pieces[:, SHIFT:].ravel(), (SHIFT, 0)))


def _distort(samples: Samples, job: Encoding, padded: bool, rng: np.random.Generator) -> Samples:
    if rng.random() < (0.85 if padded else 0.4):
        noise = Trial(job.background).samples(RATE) if job.background else samples[:0]
        samples = degrade.in_a_room(samples, RATE, noise, rng)
    if rng.random() < (0.2 if job.spliced is None else 0.6):
        return degrade.on_a_telephone(samples, RATE, rng)
    return degrade.through_codec(samples, RATE, "IMA_ADPCM") if rng.random() < 0.05 else samples
