"""One stage of the small network's training."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sphinx_confidence.acoustics.filterbank import Filterbank
from sphinx_confidence.acoustics.frontend import MelEnergies
from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.acoustics.networks.convolutions import Shape
from sphinx_confidence.acoustics.networks.small import SHAPE, SmallNetwork
from sphinx_confidence.arrays import Floats, Ints, to_samples
from sphinx_confidence.training.forced import Utterance
from sphinx_confidence.training.networks import augment
from sphinx_confidence.training.networks.augment import Augmenter, Clip
from sphinx_confidence.training.networks.descent import Batch, Schedule, train
from sphinx_confidence.training.networks.splicing import Segments
from sphinx_confidence.training.networks.stages import Stage, log_priors
from sphinx_confidence.training.networks.targets import TEACHER_SHARE, labels_of, speech_share
from sphinx_confidence.training.networks.teaching import LOWEST_STEP, lesson, probabilities
from sphinx_confidence.training.networks.twin import Twin
from sphinx_confidence.trials.decodes import Runner, scorer_with
from sphinx_confidence.trials.degrade import room_noise
from sphinx_confidence.trials.trial import Trial

WIDTH = 320
DEEP_SHAPE = replace(SHAPE, dilations=(*SHAPE.dilations, 4, 1))
LONG_STAGE = 12  # epochs; in fewer, more layers would not be put to use
EDGE_FRAMES = 30  # of the pauses at a recording's ends that are kept
NOISES = 300
NOISE_SECONDS = 6
COMMAND_WORDS = 3  # recordings of no more count twice: they are few and short, and stand for what most users say


@dataclass(frozen=True, eq=False)
class SmallTrainer:
    mdef: ModelDefinition
    bank: Filterbank
    runner: Runner
    guide: Mapping[str, Any]  # the options that made the forced alignments
    teacher: Path | None = None  # a model file

    def __call__(self, stage: Stage, start: SmallNetwork | None) -> SmallNetwork:
        """A long stage adds layers half way, so that its first half costs less."""
        shape = start.layers.shape if start else SHAPE
        if shape != SHAPE or stage.epochs < LONG_STAGE:
            return self._train(stage, start, shape)
        half = replace(stage, epochs=stage.epochs / 2)
        shallow = self._train(half, start, SHAPE)
        return self._train(half, shallow, DEEP_SHAPE)

    def _train(self, stage: Stage, start: SmallNetwork | None, shape: Shape) -> SmallNetwork:
        clips = []
        lessons = self._lessons(stage.utterances)
        for utterance in stage.utterances:
            clip = self._clip(utterance, lessons.get(utterance))
            clips += [clip] * (2 if utterance.alignment and len(utterance.words) <= COMMAND_WORDS else 1)
        noises = self._noises(stage.backgrounds)
        states = len(self.mdef.base_senones)
        width = len(start.layers.biases[0]) if start else WIDTH
        with torch.random.fork_rng():
            torch.manual_seed(0)
            twin = Twin(shape, self.bank.nfilt, width, states + 2 * len(self.mdef.names))

        def batches(rng: np.random.Generator) -> Iterator[Batch]:
            return Augmenter(self.bank, self.mdef, noises, rng).batches(clips)

        if start:
            twin.load(start.layers, torch.from_numpy(next(batches(np.random.default_rng(0)))[0]))
        frames = sum(len(clip.spoken) for clip in clips)
        schedule = Schedule(max(round(frames * stage.epochs / augment.BATCH_FRAMES), 1), stage.rate)
        key = ["small", augment.RECIPE, repr(self.bank), repr(shape), width, start and start.layers.digest, stage.key()]
        train(twin, states, batches, schedule, [*key, self._teaching_key()], self.runner.cache)
        labels = [clip.labels[clip.spoken.start : clip.spoken.stop] for clip in clips]
        return SmallNetwork(twin.export(), log_priors(labels, states))

    def _lessons(self, utterances: Sequence[Utterance]) -> dict[Utterance, Ints]:
        if not self.teacher:
            return {}
        speech = [utterance for utterance in utterances if utterance.words]
        trials = [Trial(utterance.recording, self.guide) for utterance in speech]
        lessons = self.runner.map(partial(lesson, self.teacher), trials, "Hearing the teacher")
        return dict(zip(speech, lessons, strict=True))

    def _teaching_key(self) -> object:
        if not self.teacher:
            return None
        network = scorer_with(self.teacher, self.guide).model.instruments.network
        return [TEACHER_SHARE, network and network.layers.digest]

    def _clip(self, utterance: Utterance, taught: Ints | None) -> Clip:
        spoken, speech = range(len(utterance.energies)), np.zeros(0, dtype=int)
        if utterance.alignment:
            speech = utterance.alignment.word_spans.ravel()
        elif taught is not None:
            speech = np.flatnonzero(speech_share(probabilities(taught), self.mdef) > 0.5)
        if len(speech):
            spoken = spoken[max(speech[0] - EDGE_FRAMES, 0) : speech[-1] + EDGE_FRAMES]
        if taught is not None and utterance.misread is not None:
            taught[utterance.misread] = LOWEST_STEP  # the teacher too may hear what was meant
        labels = labels_of(utterance, self.mdef)
        segments = Segments.of(labels, utterance.energies, self.mdef.states_per_phone)
        return Clip(utterance.energies, labels, spoken, segments, taught)

    def _noises(self, recorded: Sequence[Utterance]) -> list[Floats]:
        """The mel energies of many rooms."""
        rng, rate = np.random.default_rng(0), int(self.bank.samprate)
        backgrounds = [Trial(utterance.recording).samples(rate) for utterance in recorded[:NOISES]]
        noises = []
        for i in range(min(NOISES, 20 + 3 * len(backgrounds))):
            background = backgrounds[i % len(backgrounds)] if backgrounds else np.zeros(0, dtype=np.int16)
            noise = room_noise(NOISE_SECONDS * rate, rate, background, rng)
            noises.append(MelEnergies(self.bank).feed(to_samples(noise * 2000)))
        return noises
