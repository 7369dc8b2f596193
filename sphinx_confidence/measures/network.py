"""The network's output for an utterance, and the measures from its posteriors."""

from dataclasses import dataclass

import numpy as np

from sphinx_confidence.acoustics.alignment import Chains, Lexical, phone_loop, state_durations
from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.acoustics.model import AcousticModel
from sphinx_confidence.acoustics.network import Posteriors
from sphinx_confidence.arrays import Floats, Ints, group_means, squash
from sphinx_confidence.measures.catalogue import DOUBT_FLOOR
from sphinx_confidence.measures.paper import Measures
from sphinx_confidence.search.lattice import SearchResult, TranscriptWord
from sphinx_confidence.search.scores import FrameScores, frame_scores

SLACK = 2.0  # nats below the best phone that a frame of the right one often lies


@dataclass(frozen=True, eq=False)
class NetworkOutput:
    posteriors: Posteriors
    scores: FrameScores
    phones: Floats  # probabilities [frame, phone]
    speech: Floats  # [frame], the probability that it is no pause or noise
    search_result: SearchResult | None = None
    transcript: tuple[TranscriptWord, ...] | None = None  # Whisper's

    @classmethod
    def of(cls, posteriors: Posteriors, log_priors: Floats, mdef: ModelDefinition) -> "NetworkOutput":
        """Returns the output before any search."""
        phones = posteriors.phones(mdef.states_per_phone)
        return cls(posteriors, frame_scores(posteriors, log_priors, mdef), phones, phones @ ~mdef.fillers)


@dataclass(frozen=True, eq=False)
class NetworkMeasures:
    words: Measures
    phones: Measures
    loop_states: Ints  # [word frame], the base state of a phone loop on the network's scores
    phone_lengths: Ints  # [phone], as the network aligns them
    mismatch: Floats  # [word frame], the log posterior of the word's phone against the likeliest one


def network_measures(model: AcousticModel, network_output: NetworkOutput, words: Lexical) -> NetworkMeasures:
    posteriors, speech = network_output.posteriors, network_output.speech
    mdef, n_words, n_phones = model.mdef, len(words.starts), len(words.units)
    per_state, frames = mdef.states_per_phone, np.arange(len(words.frames))
    chains = Chains(words.starts, words.lengths, words.sizes * per_state, words.base_states(per_state))
    durations = state_durations(posteriors.states, chains)
    phone_lengths = durations.reshape(-1, per_state).sum(axis=1)
    phone_of_frame = np.arange(n_phones).repeat(phone_lengths)

    def per_phone(values: Floats) -> Floats:
        return group_means(values, phone_of_frame, n_phones)

    states, log_phones = posteriors.states[words.frames], np.log(network_output.phones[words.frames])
    on_path = states[frames, chains.columns.repeat(durations)]
    loop_states = phone_loop(states, model.stay)
    ratios = on_path - states[frames, loop_states]
    own_phone = log_phones[frames, words.phones[phone_of_frame]]
    state, identity, ratio = per_phone(on_path), per_phone(own_phone), per_phone(ratios)
    peak = np.full(n_phones, -20.0)
    np.maximum.at(peak, phone_of_frame, own_phone)
    left = per_phone(posteriors.left[words.frames, words.neighbours[phone_of_frame, 0]])
    right = per_phone(posteriors.right[words.frames, words.neighbours[phone_of_frame, 1]])
    context = (left + right) / 2
    last_phones = words.first_phones + words.sizes - 1
    entropy = -(np.exp(log_phones) * log_phones).sum(axis=1)
    mismatch = own_phone - log_phones.max(axis=1)
    moments = np.convolve(np.concatenate([[0], mismatch, [0]]), np.ones(3) / 3, "valid")
    # Speech in a pause is what a word that is too short leaves over.
    spoken = np.append(np.float64(0), speech.cumsum())
    beside = np.maximum(spoken[np.append(words.starts, -1)] - spoken[np.append(0, words.starts + words.lengths)], 0)
    phones = {
        "net_state": squash(state),
        "net_phone": _doubt(identity),
        "net_peak": _doubt(peak),
        "net_ratio": squash(ratio),
        "net_context": _doubt(context),
    }
    measures = {
        "net_state": squash(words.mean(state)),
        "net_phone": _doubt(words.mean(identity)),
        "net_frame": _doubt(group_means(own_phone, words.word_of_frame, n_words)),
        "net_worst": _doubt(words.lowest(identity)),
        "net_peak": _doubt(words.mean(peak)),
        "net_worst_peak": _doubt(words.lowest(peak)),
        "net_ratio": _doubt(words.mean(ratio)),
        "net_worst_ratio": squash(words.lowest(ratio)),
        "net_total_ratio": squash(np.bincount(words.word_of_frame, ratios, n_words)),
        "net_worst_moment": squash(np.minimum.reduceat(moments, words.lengths.cumsum() - words.lengths)),
        "net_mismatch": np.log1p(np.bincount(words.word_of_frame, np.maximum(-mismatch - SLACK, 0), n_words)),
        "net_beside": np.log1p(beside[:-1] + beside[1:]),
        "net_context": _doubt(words.mean(context)),
        "net_worst_context": _doubt(words.lowest(context)),
        "net_edges": _doubt((left[words.first_phones] + right[last_phones]) / 2),
        "net_first": _doubt(identity[words.first_phones]),
        "net_last": _doubt(identity[last_phones]),
        "net_entropy": group_means(entropy, words.word_of_frame, n_words),
        "net_speech": group_means(speech[words.frames], words.word_of_frame, n_words),
    }
    return NetworkMeasures(measures, phones, loop_states, phone_lengths, mismatch)


def _doubt(log_posteriors: Floats) -> Floats:
    """Returns a value close to the log odds for a likely phone, and drawn in for an unlikely one."""
    return -np.log(DOUBT_FLOOR + np.maximum(-log_posteriors, 0))
