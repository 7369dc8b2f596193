"""Keeps learners' mistakes from the networks.

A learner's text says "think" where the audio has "sink". A network that learns such labels comes to hear TH in every
"sink", whoever says it.
"""

from dataclasses import replace

import numpy as np

from sphinx_confidence.training.forced import UNLABELLED, Utterance, first_posteriors, force_align
from sphinx_confidence.training.networks.splicing import Segments
from sphinx_confidence.trials.cache import Cache
from sphinx_confidence.trials.decodes import scorer_for
from sphinx_confidence.trials.trial import Trial

CLEARLY_HEARD = 0.5  # the mean probability of another phone
LEAD = 4.0  # as a multiple of the written phone's


def without_misread_words(trial: Trial, cache: Cache) -> Utterance:
    """Its forced alignment, with no labels on a word in which the aligning model clearly hears another phone."""
    utterance, scorer = force_align(trial, cache), scorer_for(trial.options)
    if not utterance.alignment:
        return utterance
    labels, per_phone = utterance.alignment.labels, scorer.acoustic.mdef.states_per_phone
    samples = trial.samples(int(scorer.bank.samprate))
    heard = first_posteriors(scorer, utterance.energies, samples).phones(per_phone)
    segments = Segments.of(labels, utterance.energies, per_phone)
    spoken = np.flatnonzero(segments.phones != UNLABELLED)
    means = (np.add.reduceat(heard, segments.starts) / segments.lengths[:, None])[spoken]
    written = means[np.arange(len(spoken)), segments.phones[spoken]]
    wrong_starts = segments.starts[spoken][means.max(axis=1) > np.maximum(CLEARLY_HEARD, LEAD * written)]
    misread = np.zeros(len(labels), dtype=bool)
    for start, end in utterance.alignment.word_spans.tolist():
        misread[start:end] = ((start <= wrong_starts) & (wrong_starts < end)).any()
    trusted = np.where(misread[:, None], UNLABELLED, labels)
    return replace(utterance, alignment=replace(utterance.alignment, labels=trusted), misread=misread)
