"""All the measures of one snapshot. A measure whose source is missing is absent, never a placeholder."""

from dataclasses import dataclass

import numpy as np

from sphinx_confidence.acoustics.alignment import Lexical, StateAlignment, align_states, lexical
from sphinx_confidence.acoustics.model import AcousticModel
from sphinx_confidence.acoustics.networks.small import PhoneNetwork
from sphinx_confidence.arrays import Bools, Floats, Ints, group_means, logit
from sphinx_confidence.lexicon.text import base_word
from sphinx_confidence.measures.acoustic import Measures, acoustic_measures
from sphinx_confidence.measures.context import language_measures, neighbour_measures, utterance_measures
from sphinx_confidence.measures.lattice import RESCORINGS, lattice_measures, network_link_scores, rescored_posteriors
from sphinx_confidence.measures.posteriors import network_measures
from sphinx_confidence.measures.tables import DurationTable, LikelihoodTable
from sphinx_confidence.snapshot import Snapshot

NO_SIGNAL = -4.0  # log band energy; one step of a 16-bit sample gives more than this


@dataclass(frozen=True, eq=False)
class Instruments:
    """What a confidence model brings to measuring."""

    likelihoods: LikelihoodTable
    durations: DurationTable
    network: PhoneNetwork | None
    language_signature: tuple[int, ...]  # of the language model that the fusions were fitted with


@dataclass(frozen=True, eq=False)
class Evidence:
    words: Measures  # [word]; those of the utterance are repeated on every word
    phones: Measures  # [phone]
    lexical: Lexical
    path: StateAlignment
    frame_cm: Floats  # [word frame]
    heard: Ints  # [word frame], the base state of the best phone loop at hand
    silent: Bools  # [word]: mostly digital silence


def gather(model: AcousticModel, instruments: Instruments, snapshot: Snapshot) -> Evidence:
    words, tokens = _words(model, snapshot), snapshot.words
    path = align_states(model, snapshot.cepstra, words)
    acoustic = acoustic_measures(model, instruments.likelihoods, instruments.durations, words, path)
    measures, phones, heard, speech = acoustic.words, acoustic.phones, acoustic.heard, None
    lattice, names = snapshot.lattice, [base_word(token.word) for token in tokens]
    if lattice:
        measures["stock_prob"] = logit(np.array([token.prob for token in tokens]))
        measures |= lattice_measures(lattice, lattice.posteriors, names, words, "lattice")
    if snapshot.language and snapshot.language.signature == instruments.language_signature:
        measures |= language_measures(snapshot.language.log_probs)
    if network := instruments.network:
        posteriors = network.posteriors(snapshot.log_mel)
        opinion = network_measures(model, posteriors, words)
        measures, phones, heard, speech = (
            measures | opinion.words,
            phones | opinion.phones,
            opinion.heard,
            opinion.speech,
        )
        if lattice:
            scores = network_link_scores(lattice, model.mdef, posteriors.states, network.log_priors)
            rescored = rescored_posteriors(lattice, scores, np.array(list(RESCORINGS.values())))
            for prefix, link_posteriors in zip(RESCORINGS, rescored.T, strict=True):
                measures |= lattice_measures(lattice, link_posteriors, names, words, prefix)
    overall = utterance_measures(measures, words, snapshot.log_mel, snapshot.cepstra, speech)
    measures |= neighbour_measures(measures, words, len(snapshot.cepstra))
    measures |= dict(zip(overall, np.repeat([list(overall.values())], len(tokens), axis=0).T, strict=True))
    no_signal = snapshot.log_mel[words.frames].max(axis=1) < NO_SIGNAL
    silent = group_means(no_signal, words.word_of_frame, len(tokens)) > 0.5
    return Evidence(measures, phones, words, path, acoustic.frame_cm, heard, silent)


def _words(model: AcousticModel, snapshot: Snapshot) -> Lexical:
    """Grammar results can overlap and overrun the features, so spans are cut to follow each other inside them."""
    frames, previous_end = len(snapshot.cepstra), 0
    if not frames or not np.isfinite(snapshot.cepstra).all():
        raise ValueError("the features of this result are missing or not finite")
    bounds: list[tuple[int, int] | None] = []
    for token in snapshot.tokens:
        start = min(max(token.start_frame - snapshot.first_frame, previous_end), frames - 1)
        end = min(max(token.end_frame + 1 - snapshot.first_frame, start + 1), frames)
        bounds.append(None if token.filler else (start, end))
        previous_end = previous_end if token.filler else end
    return lexical(model, [token.pronunciations for token in snapshot.tokens], bounds)
