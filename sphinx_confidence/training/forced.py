"""Forced alignments of transcripts, and the tables of the paper's measures that are fitted on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, product
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from sphinx_confidence.acoustics.alignment import Chains, Lexical, align_states, lexical, state_durations
from sphinx_confidence.acoustics.frontend import Filterbank, MelEnergies, NoiseRemover, batch_cepstra, log_energy
from sphinx_confidence.acoustics.model import AcousticModel
from sphinx_confidence.arrays import Bools, Floats, Ints, Samples
from sphinx_confidence.confidence.sugeno import PaperFis
from sphinx_confidence.evaluation.cache import Arrays, Cache, options_key
from sphinx_confidence.evaluation.trials import Trial, scorer_for, scorer_with, snapshot_decoder_for, without_search
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.grammars.graph import Arc, WordGraph
from sphinx_confidence.lexicon.g2p import variants
from sphinx_confidence.lexicon.text import Lookup, dictionary_form, split_words
from sphinx_confidence.measures.paper import (
    LEVELS,
    LONGEST_PHONE_FRAMES,
    DurationTable,
    LikelihoodTable,
    Measures,
    deviation_tails,
    drawn_likelihoods,
    transition_durations,
)
from sphinx_confidence.records import Mode
from sphinx_confidence.search.scores import FrameScores
from sphinx_confidence.search.trellis import PAUSE, Penalties, Step, best_path, compile_graph, viterbi
from sphinx_confidence.snapshot import Snapshot

RECIPE = 2  # raise it when the alignments change
UNLABELLED = -100
UNKNOWN_WORD = "[SPEECH]"  # the filler that stands in for a word which the dictionary lacks
PENALTIES = Penalties(grammar_weight=0.0, word=0.0, other_speech=-60.0)
WORST_MEAN_FIT = -6.0  # nats for each frame of the words; a transcript that fits worse is not what was said

FEWEST_FRAMES = 100  # for a senone to have its own distribution
FEWEST_PHONES = 30  # for a triphone to have its own histogram
PRIOR_PHONES = 5  # the weight of the distribution that a histogram backs off to


@dataclass(frozen=True, eq=False)
class ForcedAlignment:
    word_spans: Ints  # [transcript word, (first frame, one past the last)]
    variants: Ints  # [transcript word]: which of its pronunciations was said
    labels: Ints  # [frame, (base state, left phone, right phone)]


@dataclass(frozen=True, eq=False)
class Utterance:
    recording: Recording
    words: tuple[str, ...]  # as the dictionary spells them
    seconds: float
    energies: Floats  # [frame, band]
    alignment: ForcedAlignment | None  # None without a transcript, or if it cannot be aligned


@dataclass(frozen=True, eq=False)
class StateStatistics:
    """How the Gaussians fit a transcript: the data for the tables."""

    senones: Ints  # [aligned frame]
    likelihoods: Floats  # [aligned frame]
    units: Ints  # [phone]
    phone_lengths: Ints  # [phone]


def force_align(trial: Trial, cache: Cache) -> Utterance:
    """The trial's transcript, aligned by the network of its confidence model or, without one, by the Gaussians."""
    stock = without_search(trial.options)
    words = dictionary_words(trial.recording.text, snapshot_decoder_for(stock).lookup_word)
    network = scorer_for(trial.options).model.parts.network
    key = ["forced", RECIPE, trial.audio_key(), options_key(stock), words, network and network.digest]
    arrays = cache.get(key, lambda: _align(trial, words))
    seconds, energies = float(arrays.pop("seconds")), arrays.pop("energies")
    return Utterance(trial.recording, words, seconds, energies, ForcedAlignment(**arrays) if arrays else None)


def state_statistics(trial: Trial, cache: Cache) -> StateStatistics:
    """The statistics of a trial whose transcript aligns."""
    utterance, decoder = force_align(trial, cache), snapshot_decoder_for(without_search(trial.options))
    assert utterance.alignment
    model, bank = scorer_for(trial.options).acoustic, Filterbank.from_config(decoder.config)
    said = zip(utterance.words, utterance.alignment.variants.tolist(), strict=True)
    phones = [() if word == UNKNOWN_WORD else variants(decoder.lookup_word, word)[variant] for word, variant in said]
    words = _lexical(model, phones, utterance.alignment.word_spans)

    def gather() -> Arrays:
        path = align_states(model, batch_cepstra(cleaned_log_mel(utterance.energies, bank) @ bank.to_cepstra), words)
        return vars(StateStatistics(path.senones, path.likelihoods, words.units, path.phone_lengths))

    key = ["states", trial.audio_key(), model.gaussians_digest, words.units.tolist(), words.starts.tolist()]
    return StateStatistics(**cache.get(key, gather))


def misheard_phones(model: Path, trial: Trial, cache: Cache) -> Bools:
    """[transcript's phone, (the trial's own model, the model file)]: whether another phone is the likeliest there."""
    first, utterance = scorer_for(trial.options), force_align(trial, cache)
    assert utterance.alignment
    mdef, per_phone = first.acoustic.mdef, first.acoustic.mdef.states_per_phone
    audio = features(utterance.energies, trial.samples(int(first.bank.samprate)), first.bank)
    phone_of_frame = utterance.alignment.labels[:, 0] // per_phone
    misheard = []
    for scorer in (first, scorer_with(model, trial.options)):
        # By whole phones, since the first model has placed their edges, and would win there.
        phones, means = phone_means(phone_of_frame, scorer.posteriors(audio).phones(per_phone))
        is_speech = (phones >= 0) & (phones != mdef.silence)
        misheard.append((means.argmax(axis=1) != phones)[is_speech])
    return np.column_stack(misheard)


def phone_means(phone_of_frame: Ints, probabilities: Floats) -> tuple[Ints, Floats]:
    """The phones in their order, and the mean of the probabilities [frame, phone] over the frames of each."""
    firsts = np.flatnonzero(np.diff(phone_of_frame, prepend=-1))
    lengths = np.diff(firsts, append=len(phone_of_frame))
    return phone_of_frame[firsts], np.add.reduceat(probabilities, firsts) / lengths[:, None]


def first_seconds(utterances: Sequence[Utterance], seconds: float) -> list[Utterance]:
    """The utterances that start within this time, if all are laid end to end."""
    starts = accumulate((utterance.seconds for utterance in utterances), initial=0.0)
    return [utterance for utterance, start in zip(utterances, starts, strict=False) if start < seconds]


def cleaned_log_mel(energies: Floats, bank: Filterbank) -> Floats:
    return log_energy(NoiseRemover()(energies) if bank.remove_noise else energies)


def features(energies: Floats, samples: Samples, bank: Filterbank) -> Snapshot:
    """A whole utterance's snapshot, without words."""
    log_mel = cleaned_log_mel(energies, bank)
    return Snapshot(Mode.ALIGN, (), 0, log_mel, batch_cepstra(log_mel @ bank.to_cepstra), samples=samples)


def dictionary_words(text: str, lookup: Lookup) -> tuple[str, ...]:
    return tuple(dictionary_form(lookup, word) or UNKNOWN_WORD for word in split_words(text))


def align_words(
    model: AcousticModel, scores: FrameScores, words: Sequence[str], lookup: Lookup
) -> ForcedAlignment | None:
    """The best path of the words through the scores, or None if they are not what was said."""
    pronunciations = {word: () if word == UNKNOWN_WORD else variants(lookup, word) for word in words}
    arcs = tuple(Arc(i, i + 1, word) for i, word in enumerate(words))
    graph = compile_graph(WordGraph(len(words) + 1, arcs, {len(words): 0.0}, pronunciations), model.mdef, PENALTIES)
    path = best_path(graph, viterbi(graph.states, scores))
    return _label(model, scores, path) if path else None


def _align(trial: Trial, words: tuple[str, ...]) -> Arrays:
    decoder, scorer = snapshot_decoder_for(without_search(trial.options)), scorer_for(trial.options)
    bank = Filterbank.from_config(decoder.config)
    samples = trial.samples(int(bank.samprate))
    energies = MelEnergies(bank).feed(samples, last=True).astype(np.float32)
    arrays = {"seconds": len(samples) / bank.samprate, "energies": energies}
    if not set(words) - {UNKNOWN_WORD} or not len(energies):
        return arrays
    audio = features(energies, samples, bank)
    scores = scorer.frame_scores(scorer.posteriors(audio))
    alignment = align_words(scorer.acoustic, scores, words, decoder.lookup_word)
    return arrays | vars(alignment) if alignment else arrays


def _label(model: AcousticModel, scores: FrameScores, path: Sequence[Step]) -> ForcedAlignment | None:
    spoken = [step for step in path if not step.chain.is_filler]
    word_spans = np.array([(step.start, step.end) for step in spoken])
    words = _lexical(model, [step.chain.phones for step in spoken], word_spans)
    per_phone = model.mdef.states_per_phone
    chains = Chains(words.starts, words.lengths, words.sizes * per_phone, words.base_states(per_phone))
    durations = state_durations(scores.states, chains)
    states = chains.columns.repeat(durations)
    if scores.states[words.frames, states].mean() < WORST_MEAN_FIT:
        return None
    labels = np.full((len(scores), 3), UNLABELLED, dtype=np.int16)
    labels[words.frames, 0] = states
    labels[words.frames, 1:] = words.neighbours.repeat(durations.reshape(-1, per_phone).sum(axis=1), axis=0)
    silence = model.mdef.silence * per_phone
    for step in path:
        if step.chain.arc.word == PAUSE:
            frames = slice(step.start, step.end)
            labels[frames, 0] = silence + scores.states[frames, silence : silence + per_phone].argmax(axis=1)
    return ForcedAlignment(word_spans, np.array([step.chain.variant for step in spoken]), labels)


def _lexical(model: AcousticModel, pronunciations: Sequence[Sequence[str]], word_spans: Ints) -> Lexical:
    """The phones of the words that have any. A pause or an unknown word is silence to its neighbours."""
    items: list[list[Sequence[str]]] = []
    bounds: list[tuple[int, int] | None] = []
    previous_end = 0
    for phones, (start, end) in zip(pronunciations, word_spans.tolist(), strict=True):
        if start > previous_end:
            items.append([["SIL"]])
            bounds.append(None)
        items.append([phones or ["SIL"]])
        bounds.append((start, end) if phones else None)
        previous_end = end
    return lexical(model, items, bounds)


def fit_likelihoods(model: AcousticModel, alignments: Sequence[StateStatistics]) -> LikelihoodTable:
    senones = np.concatenate([part.senones for part in alignments])
    likelihoods = np.concatenate([part.likelihoods for part in alignments])
    base_states = model.mdef.base_states
    quantiles = drawn_likelihoods(model).quantiles
    for state, values in _frequent(base_states[senones], likelihoods):
        quantiles[base_states == state] = values
    for senone, values in _frequent(senones, likelihoods):
        quantiles[senone] = values
    return LikelihoodTable(quantiles)


def _frequent(keys: Ints, likelihoods: Floats) -> list[tuple[int, Floats]]:
    order = np.argsort(keys, kind="stable")
    found, firsts = np.unique(keys[order], return_index=True)
    groups = zip(found.tolist(), np.split(likelihoods[order], firsts[1:]), strict=True)
    return [(key, np.quantile(values, LEVELS)) for key, values in groups if len(values) >= FEWEST_FRAMES]


def fit_durations(model: AcousticModel, alignments: Sequence[StateStatistics]) -> DurationTable:
    units = np.concatenate([part.units for part in alignments])
    lengths = np.concatenate([part.phone_lengths for part in alignments]).clip(max=LONGEST_PHONE_FRAMES)
    phones, bases = np.arange(len(model.mdef.names)), model.mdef.bases
    base = _histograms(bases[units], lengths, phones, transition_durations(model))
    frequent = np.flatnonzero(np.bincount(units) >= FEWEST_PHONES)
    triphones = frequent[frequent >= len(phones)]
    masses = np.vstack([base, _histograms(units, lengths, triphones, base[bases[triphones]])])
    return DurationTable(np.concatenate([phones, triphones]), deviation_tails(masses))


def _histograms(keys: Ints, lengths: Ints, wanted: Ints, priors: Floats) -> Floats:
    counts, kept = np.zeros_like(priors), np.isin(keys, wanted)
    np.add.at(counts, (np.searchsorted(wanted, keys[kept]), lengths[kept]), 1)
    # Long durations are rare and spread out, so they are smoothed in log time.
    logs = np.log(np.arange(LONGEST_PHONE_FRAMES + 1) + 0.5)
    kernel = np.exp(-0.5 * (np.subtract.outer(logs, logs) / 0.1) ** 2)
    masses = counts @ (kernel / kernel.sum(axis=1, keepdims=True)) + PRIOR_PHONES * priors
    return masses / masses.sum(axis=1, keepdims=True)


def fit_paper(measures: Measures, right: Bools) -> PaperFis:
    """The paper's FIS, with breakpoints in the tails of the wrong and the right words where they rank them best."""

    def breakpoints(values: Floats, *tails: float) -> tuple[float, ...]:
        peaks = np.sort([*np.quantile(values[~right], tails), *np.quantile(values[right], 1 - np.array(tails))])
        return tuple((peaks + 1e-4 * np.arange(len(peaks))).tolist())

    candidates = [
        PaperFis(breakpoints(measures["lsr"], lsr), breakpoints(measures["hybrid_cm"], outer, inner))
        for lsr, outer, inner in product((0.01, 0.03, 0.1, 0.2), (0.001, 0.01), (0.03, 0.1, 0.25, 0.5))
    ]
    return max(candidates, key=lambda system: roc_auc_score(right, system(measures)))
