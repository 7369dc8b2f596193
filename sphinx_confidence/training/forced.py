"""Forced alignments of transcripts: the labels for the phone networks, and the truth about words and phones."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from sphinx_confidence.acoustics.alignment import Lexical, align_states, lexical
from sphinx_confidence.acoustics.filterbank import Filterbank
from sphinx_confidence.acoustics.frontend import MelEnergies, log_energy
from sphinx_confidence.acoustics.model import AcousticModel
from sphinx_confidence.acoustics.noise import NoiseRemover
from sphinx_confidence.acoustics.normalisation import batch_cepstra
from sphinx_confidence.acoustics.viterbi import Chains, state_durations
from sphinx_confidence.arrays import Floats, Ints, Samples
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.lexicon.pronouncing import variants
from sphinx_confidence.lexicon.text import Lookup, dictionary_form, split_words
from sphinx_confidence.records import Mode
from sphinx_confidence.search.compiling import PAUSE, Penalties, compile_graph
from sphinx_confidence.search.graph import Arc, WordGraph
from sphinx_confidence.search.paths import Step, best_path
from sphinx_confidence.search.scores import FrameScores, frame_scores
from sphinx_confidence.search.trellis import viterbi
from sphinx_confidence.snapshot import Snapshot
from sphinx_confidence.trials.cache import Arrays, Cache, options_key
from sphinx_confidence.trials.decodes import scorer_for, without_search
from sphinx_confidence.trials.trial import Trial, hook_for

RECIPE = 2  # raise it when the alignments change
UNLABELLED = -100
UNKNOWN_WORD = "[SPEECH]"  # the filler that stands in for a word which the dictionary lacks
PENALTIES = Penalties(grammar_weight=0.0, word=0.0, other_speech=-60.0)
WORST_MEAN_FIT = -6.0  # nats for each frame of the words; a transcript that fits worse is not what was said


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
    """By the second search, with the network of the trial's confidence model or, without one, with the Gaussians."""
    stock = without_search(trial.options)
    words = dictionary_words(trial.recording.text, hook_for(stock).lookup_word)
    network = scorer_for(trial.options).model.instruments.network
    key = ["forced", RECIPE, trial.audio_key(), options_key(stock), words, network and network.digest]
    arrays = cache.get(key, lambda: _align(trial, words))
    seconds, energies = float(arrays.pop("seconds")), arrays.pop("energies")
    return Utterance(trial.recording, words, seconds, energies, ForcedAlignment(**arrays) if arrays else None)


def state_statistics(trial: Trial, cache: Cache) -> StateStatistics:
    """For a trial whose transcript aligns."""
    utterance, hook = force_align(trial, cache), hook_for(without_search(trial.options))
    assert utterance.alignment
    model, bank = scorer_for(trial.options).acoustic, Filterbank.from_config(hook.config)
    said = zip(utterance.words, utterance.alignment.variants.tolist(), strict=True)
    phones = [() if word == UNKNOWN_WORD else variants(hook.lookup_word, word)[variant] for word, variant in said]
    words = _lexical(model, phones, utterance.alignment.word_spans)

    def gather() -> Arrays:
        path = align_states(model, batch_cepstra(cleaned_log_mel(utterance.energies, bank) @ bank.to_cepstra), words)
        return vars(StateStatistics(path.senones, path.likelihoods, words.units, path.phone_lengths))

    key = ["states", trial.audio_key(), model.gaussians_digest, words.units.tolist(), words.starts.tolist()]
    return StateStatistics(**cache.get(key, gather))


def first_seconds(utterances: Sequence[Utterance], seconds: float) -> list[Utterance]:
    """Those that start within this time, if all are laid end to end."""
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
    hook, scorer = hook_for(without_search(trial.options)), scorer_for(trial.options)
    bank, model, network = Filterbank.from_config(hook.config), scorer.acoustic, scorer.model.instruments.network
    samples = trial.samples(int(bank.samprate))
    energies = MelEnergies(bank).feed(samples, last=True).astype(np.float32)
    arrays = {"seconds": len(samples) / bank.samprate, "energies": energies}
    if not set(words) - {UNKNOWN_WORD} or not len(energies):
        return arrays
    audio = features(energies, samples, bank)
    scores = frame_scores(scorer.posteriors(audio), network.log_priors if network else 0.0, model.mdef)
    alignment = align_words(model, scores, words, hook.lookup_word)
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
    """Of the words that have phones. A pause or an unknown word is silence to its neighbours."""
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
