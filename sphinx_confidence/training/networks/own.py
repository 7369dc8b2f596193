"""A network for a user's own recordings, from their forced alignments and perhaps a teacher."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from sphinx_confidence.acoustics.networks import SpectralNetwork
from sphinx_confidence.scoring.scorer import Scorer
from sphinx_confidence.training.forced import Utterance, features
from sphinx_confidence.training.networks.descent import HOUR, SCHEDULES, descend
from sphinx_confidence.training.networks.labelling import without_misread_words, write_labels
from sphinx_confidence.training.networks.modules import exported, new_module
from sphinx_confidence.training.networks.store import Clip, Outputs, Source, Store
from sphinx_confidence.trials.cache import Cache
from sphinx_confidence.trials.trial import Trial

FURTHER_RATE = 0.3  # for a network that has been trained before


@dataclass(frozen=True, eq=False)
class Lesson:
    """An utterance to learn from. One without words is noise, or else speech for the teacher to label."""

    utterance: Utterance
    is_noise: bool
    is_learner: bool


def train_network(
    kind: str, lessons: Sequence[Lesson], first: Scorer, teacher: Scorer | None, epochs: float, cache: Cache
) -> SpectralNetwork:
    """A network of this kind. It goes on from the first model's, if that has the same architecture."""
    start = first.model.instruments.network
    weights = start.weights if isinstance(start, SpectralNetwork) and start.kind == kind else None
    sources = [Source(lesson.utterance.recording, lesson.is_noise, lesson.is_learner) for lesson in lessons]
    networks = [scorer and scorer.model.instruments.network for scorer in (first, teacher)]
    key = [kind, epochs, first.acoustic.mdef.digest, [network and network.digest for network in networks]]
    key += [(Trial(one.recording).audio_key(), one.recording.text, one.is_noise, one.is_learner) for one in sources]
    checkpoint = cache.path(key)
    cache.make_folder()
    store = Store(checkpoint.with_suffix(""), Outputs.of(first.acoustic.mdef))
    try:
        store.fill(sources)
        for lesson, clip in zip(lessons, store.clips, strict=True):
            if not lesson.is_noise:
                _label(store, clip, lesson, first, teacher)
        torch.manual_seed(0)
        module = new_module(kind, sum(store.outputs.heads), weights)
        schedule = SCHEDULES[kind].of(epochs * len(store.labels) / HOUR, FURTHER_RATE if weights else 1.0)
        descend(module, store, schedule, checkpoint)
        return exported(module, store.log_priors())
    finally:
        shutil.rmtree(store.folder, ignore_errors=True)  # it holds the audio, and the cache's limit does not see it


def _label(store: Store, clip: Clip, lesson: Lesson, first: Scorer, teacher: Scorer | None) -> None:
    utterance, bank = lesson.utterance, first.bank
    alignment = utterance.alignment
    if teacher or (alignment and lesson.is_learner):
        audio = features(utterance.energies, Trial(utterance.recording).samples(int(bank.samprate)), bank)
        heard = (teacher or first).posteriors(audio)
        if teacher:
            store.teach(clip, heard.at(clip.frames_at(bank.frate).clip(max=len(audio.log_mel) - 1)))
        if alignment and lesson.is_learner:
            alignment = without_misread_words(alignment, heard, store.outputs.states_per_phone)
    write_labels(store, clip, alignment, bank.frate)
