"""What a teacher, the network of another model, hears in the clean audio. It needs no transcript."""

from pathlib import Path

import numpy as np

from sphinx_confidence.arrays import Floats, Ints
from sphinx_confidence.training.forced import cleaned_log_mel, force_align
from sphinx_confidence.trials.cache import Arrays, Cache, options_key
from sphinx_confidence.trials.decodes import scorer_with, without_search
from sphinx_confidence.trials.trial import Trial

STEPS_PER_NAT = 20  # a log posterior is kept in one byte, since there are millions of frames
LOWEST_STEP = 255
PROBABILITIES = np.exp(-np.arange(LOWEST_STEP + 1) / STEPS_PER_NAT).astype(np.float32)


def lesson(teacher: Path, trial: Trial, cache: Cache) -> Ints:
    """[frame, output], as indices into PROBABILITIES."""
    scorer = scorer_with(teacher, trial.options)
    network = scorer.model.instruments.network
    assert network

    def listen() -> Arrays:
        log_mel = cleaned_log_mel(force_align(trial, cache).energies, scorer.bank)
        heard = network.posteriors(log_mel, trial.samples(int(scorer.bank.samprate)))
        steps = -STEPS_PER_NAT * np.hstack([heard.states, heard.left, heard.right])
        return {"steps": steps.round().clip(max=LOWEST_STEP).astype(np.uint8)}

    key = [
        "lesson",
        STEPS_PER_NAT,
        network.layers.digest,
        trial.audio_key(),
        options_key(without_search(trial.options)),
    ]
    return cache.get(key, listen)["steps"]


def probabilities(steps: Ints) -> Floats:
    return PROBABILITIES.take(steps)
