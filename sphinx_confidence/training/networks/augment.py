"""Batches for the small network, distorted afresh on mel energies, where that costs almost nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import lfilter

from sphinx_confidence.acoustics.filterbank import Filterbank
from sphinx_confidence.acoustics.frontend import log_energy
from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.acoustics.networks.small import SYLLABLE, network_inputs
from sphinx_confidence.acoustics.noise import NoiseRemover
from sphinx_confidence.arrays import Floats, Ints
from sphinx_confidence.training.forced import UNLABELLED
from sphinx_confidence.training.networks.splicing import Segments, Spliced
from sphinx_confidence.training.networks.targets import targets_at, with_lesson, with_neighbours

RECIPE = 3  # raise it when the distortions change
BATCH_FRAMES = 12000
LONGEST_CUT = 600  # frames
LONGEST_PAUSE = 200  # frames of noise before a cut, and after it
SPLICED_CLIPS = 0.7
SWAPPED_PHONES = 0.25  # in those


@dataclass(frozen=True, eq=False)
class Clip:
    energies: Floats  # [frame, band], before noise removal
    labels: Ints  # [frame, (base state, left phone, right phone)]
    spoken: range  # the frames worth learning from: long pauses at the ends are left out
    segments: Segments
    lesson: Ints | None = None  # [frame, output], from a teacher


@dataclass(frozen=True, eq=False)
class Cut:
    clip: Clip
    frames: Ints  # of the clip; -1 is a pause that was added
    neighbours: Ints  # as in `Spliced`


@dataclass(frozen=True, eq=False)
class Augmenter:
    bank: Filterbank
    mdef: ModelDefinition
    noises: Sequence[Floats]  # mel energies
    rng: np.random.Generator

    def batches(self, clips: Sequence[Clip]) -> Iterator[tuple[Floats, Floats]]:
        """Endless. The cuts of a batch differ in length, and stretching them to one length changes their speed."""
        while True:
            cuts = [cut for clip in clips for cut in self._cut(clip)]
            lengths = np.array([len(cut.frames) for cut in cuts]) * np.exp(self.rng.uniform(-0.16, 0.12, len(cuts)))
            order = np.argsort(lengths)
            groups = np.split(order, np.flatnonzero(np.diff(np.cumsum(lengths[order]) // BATCH_FRAMES)) + 1)
            for i in self.rng.permutation(len(groups)):
                yield self._batch([cuts[j] for j in groups[i]], max(int(np.median(lengths[groups[i]])), SYLLABLE))

    def _cut(self, clip: Clip) -> Iterator[Cut]:
        """At new places in every epoch, so that batches of every length hold every kind of recording."""
        speech = self._spliced(clip)
        count = int(len(speech.frames) / self.rng.uniform(LONGEST_CUT / 4, LONGEST_CUT)) + 1
        for part in np.array_split(np.arange(len(speech.frames)), count):
            padded = self.rng.random() < (0.3 if count == 1 else 0.08)
            pauses = self.rng.integers(LONGEST_PAUSE, size=2) * padded
            frames = np.pad(speech.frames[part], pauses, constant_values=-1)
            neighbours = np.pad(speech.neighbours[part], [pauses.tolist(), [0, 0]], constant_values=UNLABELLED)
            yield Cut(clip, frames, neighbours)

    def _spliced(self, clip: Clip) -> Spliced:
        """Without the long pauses at its ends."""
        if self.rng.random() >= SPLICED_CLIPS:
            return Spliced.unchanged(np.arange(clip.spoken.start, clip.spoken.stop))
        whole = clip.segments.spliced(SWAPPED_PHONES, self.rng)
        kept = (clip.spoken.start <= whole.frames) & (whole.frames < clip.spoken.stop)
        return Spliced(whole.frames[kept], whole.neighbours[kept])

    def _batch(self, cuts: Sequence[Cut], length: int) -> tuple[Floats, Floats]:
        energies, targets = [], []
        for cut in cuts:
            places = np.linspace(0, len(cut.frames) - 1, length).round().astype(int)
            frames = cut.frames[places]
            clean = cut.clip.energies[frames] * (frames >= 0)[:, None]
            energies.append(self._spoil(self._warp(clean), padded=frames.min() < 0))
            wanted = targets_at(cut.clip.labels, frames, self.mdef)
            if cut.clip.lesson is not None:
                wanted = with_lesson(wanted, cut.clip.lesson, frames, self.mdef)
            targets.append(with_neighbours(wanted, cut.neighbours[places], self.mdef))
        spoilt = np.stack(energies, axis=1)
        cleaned = NoiseRemover()(spoilt) if self.bank.remove_noise else spoilt
        return np.stack([self._inputs(part) for part in log_energy(cleaned).swapaxes(0, 1)]), np.stack(targets)

    def _warp(self, energies: Floats) -> Floats:
        """Another vocal tract length."""
        centres, bands = self.bank.corners[1], np.arange(self.bank.nfilt)
        source = np.interp(centres * np.exp(self.rng.uniform(-0.13, 0.13)), centres, bands)
        return energies @ np.maximum(1 - np.abs(bands[:, None] - source), 0)

    def _spoil(self, energies: Floats, padded: bool) -> Floats:
        rng = self.rng
        if rng.random() < 0.25:  # a room: energy decays by 60 dB in 0.15 to 0.8 s
            decay = 10 ** (-6 / (rng.uniform(0.15, 0.8) * self.bank.frate))
            tail = lfilter([0, 1 - decay], [1, -decay], energies, axis=0)
            energies = energies + tail * rng.gamma(4, 0.25, energies.shape) * 10 ** rng.uniform(-1.3, 0.1)
        if rng.random() < (0.9 if padded else 0.4):
            source = self.noises[int(rng.integers(len(self.noises)))]
            noise = source.take(np.arange(len(energies)) + rng.integers(len(source)), axis=0, mode="wrap")
            energies = energies + noise * (self._peak(energies) / self._peak(noise) * 10 ** -rng.uniform(0.4, 3.8))
        if rng.random() < 0.2:
            energies = self._telephone(energies)
        return energies * 10 ** rng.uniform(-1, 0.5)

    def _peak(self, energies: Floats) -> float:
        """The power of the loudest syllable, as it was before the pre-emphasis."""
        low, centre, high = self.bank.corners
        emphasis = np.abs(1 - self.bank.alpha * np.exp(2j * np.pi * centre / self.bank.samprate)) ** 2
        return uniform_filter1d(energies @ ((high - low) / emphasis), SYLLABLE).max() + 1e-9

    def _telephone(self, energies: Floats) -> Floats:
        """8 kHz audio has nothing but rounding noise above its band, and a line loses the lowest tones too."""
        rng, centres = self.rng, self.bank.corners[1]
        passed = 1 / (1 + (centres / rng.uniform(3300, 3900)) ** 24) * (centres < 4400)
        if rng.random() < 0.4:
            passed /= 1 + (rng.uniform(100, 350) / centres) ** 6
        return energies * passed + rng.gamma(8, rng.uniform(0.02, 0.3), energies.shape)

    def _inputs(self, log_mel: Floats) -> Floats:
        rng, bands = self.rng, self.bank.nfilt
        if rng.random() < 0.07:  # all that is left of the spectrum when the caller supplies cepstra
            log_mel = log_mel @ self.bank.to_cepstra @ self.bank.from_cepstra
        inputs = network_inputs(log_mel) * np.float32(rng.uniform(0.85, 1.15))
        # The mean of a short utterance is off by the colour of its few phones.
        inputs += np.cos(np.outer(np.linspace(0, np.pi, bands), np.arange(5))) @ rng.normal(0, 0.06, 5)
        low = rng.integers(bands)
        inputs[:, low : low + rng.integers(4)] = 0
        return inputs
