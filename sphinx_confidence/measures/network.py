"""The network's output for an utterance, the second search on it, and the measures from its posteriors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from sphinx_confidence.acoustics.alignment import Chains, Lexical, phone_loop, state_durations
from sphinx_confidence.acoustics.frontend import Filterbank, batch_cepstra
from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.acoustics.model import AcousticModel
from sphinx_confidence.acoustics.network import AdaptedWhisper, PhoneNetwork, Posteriors
from sphinx_confidence.arrays import Floats, Ints, group_means, squash
from sphinx_confidence.lexicon.text import Lexicon, base_word
from sphinx_confidence.measures.catalogue import DOUBT_FLOOR
from sphinx_confidence.measures.paper import DurationTable, LikelihoodTable, Measures
from sphinx_confidence.search.dictation import (
    CLOSED_WEIGHTS,
    ExpandedLattice,
    LanguageModel,
    expand,
    ngram_log_probs,
    rescore,
)
from sphinx_confidence.search.grammar import GrammarSearch
from sphinx_confidence.search.lattice import SearchResult, TranscriptWord, word_links
from sphinx_confidence.search.proposals import SearchVocabulary, propose
from sphinx_confidence.search.scores import FrameScores, frame_scores
from sphinx_confidence.snapshot import LanguageScores, Snapshot

if TYPE_CHECKING:
    from sphinx_confidence.acoustics.whisper_decoder import HeardWord

LEAST_SPEECH_FRAMES = 6.0  # a grammar would turn even silence into a sentence

SLACK = 2.0  # nats below the best phone that a frame of the right one often lies


@dataclass(frozen=True, eq=False)
class ModelParts:
    """What a confidence model brings to measuring. The last three belong to its network."""

    likelihoods: LikelihoodTable
    durations: DurationTable
    network: PhoneNetwork | None
    language_signature: tuple[int, ...]  # of the language model that the fusions were fitted with
    lexicon: Lexicon | None = None
    edit_rates: Floats | None = None  # see `competitor_measures`
    rescoring: Floats | None = None  # a weight for each of the dictation search's SCORES, or for the first ten

    @property
    def has_open_search(self) -> bool:
        """Whether dictation's second search follows the decoder's own vocabulary, and allows for unknown words."""
        return self.rescoring is not None and len(self.rescoring) > len(CLOSED_WEIGHTS)

    @property
    def asks_whisper(self) -> bool:
        return self.has_open_search and isinstance(self.network, AdaptedWhisper)


@dataclass(frozen=True, eq=False)
class Language:
    """A decoder's language model, and what is known of its vocabulary."""

    model: LanguageModel
    is_small: bool  # made for commands, not for dictation
    unknown_share: float | None  # of running text that it cannot output; None without a lexicon
    vocabulary: SearchVocabulary | None  # None without a lexicon


Search = GrammarSearch | Language | None  # None for keywords, a text or phones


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


def with_transcript(
    output: NetworkOutput, heard: "Sequence[HeardWord]", search: Search, mdef: ModelDefinition, frame_rate: int
) -> NetworkOutput:
    """Returns the output with Whisper's words aligned, if the search takes any."""
    if not (isinstance(search, Language) and search.vocabulary and search.vocabulary.open):
        return output
    from sphinx_confidence.search.transcript import align_transcript  # only the large network needs it

    return replace(output, transcript=align_transcript(heard, search.vocabulary.open, output.scores, mdef, frame_rate))


def run_second_search(
    network_output: NetworkOutput, snapshot: Snapshot, search: Search, parts: ModelParts, mdef: ModelDefinition
) -> SearchResult | None:
    """Returns the second search's result, if there is a grammar or a lattice to search."""
    if isinstance(search, GrammarSearch):
        return search(network_output.scores, [base_word(token.word) for token in snapshot.words])
    if not snapshot.lattice or search is None or parts.rescoring is None:
        return None
    return rescore(expansion(network_output, snapshot, search, parts, mdef), parts.rescoring)


def expansion(
    network_output: NetworkOutput, snapshot: Snapshot, language: Language, parts: ModelParts, mdef: ModelDefinition
) -> ExpandedLattice:
    """Returns the second search's lattice, for a snapshot that has the stock one."""
    lattice, scores = snapshot.lattice, network_output.scores
    assert lattice and parts.rescoring is not None
    proposals = propose(lattice, snapshot.tokens, language.vocabulary, scores, mdef, network_output.transcript)
    weights = parts.rescoring if parts.has_open_search else CLOSED_WEIGHTS
    return expand(proposals, word_links(lattice, lattice.posteriors), scores, mdef, language.model, weights)


def corrected_snapshot(
    snapshot: Snapshot, search: Search, network_output: NetworkOutput, bank: Filterbank
) -> Snapshot | None:
    """Returns the second search's words, if any, as a snapshot, so that they are measured like the decoder's."""
    if not network_output.search_result:
        return None
    corrected = replace(snapshot, tokens=network_output.search_result.tokens)
    if isinstance(search, Language) and snapshot.language:
        log_probs = ngram_log_probs(search.model, [token.word for token in corrected.words])
        return replace(corrected, language=LanguageScores(snapshot.language.signature, log_probs))
    if network_output.speech @ network_output.speech < LEAST_SPEECH_FRAMES:
        return replace(corrected, tokens=())
    # Nothing of the decoder's is left, so its live cepstral mean need not be put up with either.
    return replace(corrected, cepstra=batch_cepstra(snapshot.log_mel @ bank.to_cepstra))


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
