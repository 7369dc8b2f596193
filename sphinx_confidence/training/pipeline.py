"""Training from end to end: forced alignments, tables, network, search weights, trials and fusions."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import Bounds, minimize

from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.acoustics.network import PhoneNetwork, SpectralNetwork
from sphinx_confidence.arrays import Floats
from sphinx_confidence.confidence.model import ConfidenceModel, Target
from sphinx_confidence.confidence.modelfile import default_model_path, read_model
from sphinx_confidence.confidence.scorer import Scorer, expansion
from sphinx_confidence.decoder.guard import SEARCH_KEYS
from sphinx_confidence.decoder.language import dictionary_lexicon, in_nats, signature
from sphinx_confidence.decoder.observer import SnapshotDecoder
from sphinx_confidence.evaluation.cache import Arrays, Cache, content_key, is_held_out, rank
from sphinx_confidence.evaluation.trials import (
    Runner,
    Trial,
    scored_utterances,
    scorer_for,
    scorer_with,
    shared_model,
    snapshot_decoder_for,
    vocabulary,
)
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.lexicon.text import Lexicon, commonest
from sphinx_confidence.measures.evidence import ModelParts
from sphinx_confidence.records import InputError, Mode
from sphinx_confidence.search.dictation import LANGUAGE, NETWORK, USUAL_WEIGHTS, ExpandedLattice, Language
from sphinx_confidence.search.lattice import Links
from sphinx_confidence.training.examples import (
    Example,
    count_phone_edits,
    edit_rates,
    measure,
    source_digest,
    word_dataset,
)
from sphinx_confidence.training.forced import (
    Utterance,
    first_seconds,
    fit_durations,
    fit_likelihoods,
    fit_paper,
    force_align,
    misheard_phones,
    state_statistics,
)
from sphinx_confidence.training.fusions import FeatureSet, examples_for, fit_baselines, fit_mode
from sphinx_confidence.training.fuzzy import Method
from sphinx_confidence.training.phrases import Phrases
from sphinx_confidence.training.recipe import Recipe, by_decoder
from sphinx_confidence.training.store import Source

logger = logging.getLogger(__name__)


# How far each of the second search's weights is expected to lie from the usual one.
SPREADS = np.array([0.04, 0.2, 0.5, 0.5, 0.05, 0.5, 0.02, 0.015, 0.015, 0.004, 2.0, 0.3, 0.05, 1.5, 1.5, 2.0])
LEAST_WEIGHT = 0.2  # of the network and of the language model, as a share of the usual weight
NUDGE = 1e-4  # of the scores, for a derivative
LEAST_OVERLAP = 0.6  # of an unknown word and a link that gets it right, as a share of the longer
SHORTEST_PAUSE_FRAMES = 15  # a word in the middle of one is an error
LOST_WORD = 0.03  # added to each spoken word's posterior, so that one that is hopeless weighs no more than this
LOSS_EVALUATIONS = 30
LINK_COLUMNS = ("sources", "targets", "starts", "scores", "spoken")  # the last: the word that it gets right, or -1

FEWEST_FRAMES = 10
TABLE_SECONDS = 2 * 3600  # more hardly changes the tables
CHECKED_SECONDS = 600  # of held-out speech, for a network that has started from nothing
LATTICES = 200  # that the rescoring is tuned on


@dataclass(frozen=True)
class Corpus:
    recordings: Sequence[Recording]  # those without text are noise
    foreign: Sequence[Recording] = ()
    untranscribed: Sequence[Recording] = ()  # speech for the teacher to label
    learners: Sequence[Recording] = ()  # whose text is what the speaker tried to say


@dataclass(frozen=True)
class Plan:
    """How much to train, and from where."""

    minutes: float = 60  # of dictation that the fusions are fitted on; the other modes go in proportion
    network: str | None = None  # None: the kind that the first model has
    network_epochs: float = 0
    network_hours: float = inf
    start_from: Path | None = None  # the first model, which aligns the transcripts; None: the shipped one
    teacher: Path | None = None  # a model whose network the small one learns from
    trained: PhoneNetwork | None = None  # to take in place of the first model's. It must not have heard the corpus
    modes: frozenset[Mode] = frozenset(Mode)  # that are fitted
    long_misses: float = 1.0  # as in `Recipe`
    onto: ConfidenceModel | None = None  # gives the network, the tables and the other modes


@dataclass(frozen=True, eq=False)
class Material:
    """Everything but the fusions, and the examples to fit them on."""

    model: ConfidenceModel  # its fusions are the fallback for a mode with too few examples
    examples: Sequence[Example]
    modes: frozenset[Mode] = frozenset(Mode)  # that are to be fitted

    def of(self, mode: Mode, corrected: bool = False) -> list[Example]:
        return [example for example in self.examples if (example.mode, example.corrected) == (mode, corrected)]


def collect(corpus: Corpus, options: Mapping[str, Any], plan: Plan, runner: Runner) -> Material:
    """A model's parts and the examples for its fusions. `options` are the stock decoder's."""
    if any(options.get(key) for key in SEARCH_KEYS if key not in ("lm", "lmctl")):
        raise InputError("train makes its own grammars and keyphrases. To adapt to yours, use `calibrate`.")
    alignment_options = _alignment_options(options, plan)
    first, decoder = scorer_for(alignment_options), snapshot_decoder_for(options)
    _check_teacher(corpus, first, alignment_options, plan)
    utterances = _align([*corpus.recordings, *corpus.learners], alignment_options, runner)
    foreign = _align([replace(recording, text="") for recording in corpus.foreign], alignment_options, runner)
    aligned = [utterance for utterance in utterances if utterance.alignment]
    if not aligned:
        raise InputError("no transcript could be aligned. Check that the dictionary has their words, and the audio.")
    lexicon = first.model.parts.lexicon or build_lexicon(decoder, first.acoustic.mdef)
    phrases = Phrases(aligned, decoder.lookup_word, commonest(lexicon).words if lexicon else ())
    if not phrases.sentences:
        raise InputError("every transcript has a word that the dictionary lacks. Add the missing words.")

    model = plan.onto or replace(first.model, parts=_tables(first, aligned, alignment_options, runner), baselines={})
    held, network, start = utterances, plan.trained, None
    if plan.network_epochs:
        held = [utterance for utterance in utterances if is_held_out(utterance.recording.group)]
        if not 0 < len(held) < len(utterances):
            raise InputError("a network needs more speakers, since some must be held out. Leave out --network-epochs.")
        start = starting_network(first.model, _kind(first, plan))
        network = _network(first, start, utterances, corpus, alignment_options, plan, runner)
    if network:
        parts = replace(model.parts, network=network, edit_rates=None, rescoring=None)
        modes = {mode: fitted.portable() for mode, fitted in model.modes.items()}
        model = replace(model, parts=parts, modes=modes, corrected={})
    if plan.network_epochs and not start:
        _require_better_network(model, held, alignment_options, runner)

    speech, noise = [u for u in held if u.words], [u for u in held if not u.words]
    can_stream = not decoder.config["varnorm"]
    learners = frozenset(recording.group for recording in corpus.learners)
    recipe = Recipe(
        speech, noise, foreign, phrases, options, first.bank.frate, plan.minutes, can_stream, learners, plan.long_misses
    )
    dictates = Mode.DICTATION in plan.modes and decoder.get_lm() is not None
    if model.parts.network and (model.parts.edit_rates is None or (plan.onto and dictates)):
        model = replace(model, parts=replace(model.parts, lexicon=lexicon))
        model = _tuned(model, recipe, dictates, alignment_options, runner)
    jobs = [job for job in recipe.jobs(runner.cache, dictates, model.parts.has_open_search) if job.mode in plan.modes]
    with shared_model(model, runner.cache) as path:
        measured = runner.map(partial(measure, path, alignment_options), jobs, "Decoding")
    return Material(model, [example for examples in measured for example in examples], plan.modes)


def fit(material: Material, method: Method) -> ConfidenceModel:
    """The material's model, with the fusions of each mode that has enough examples."""
    model = material.model
    modes, corrected = dict(model.modes), dict(model.corrected)
    for mode in filter(material.modes.__contains__, Mode):
        examples = material.of(mode)
        logger.info("Fitting %s on %d words", mode, sum(len(example.right) for example in examples))
        if fitted := fit_mode(examples, method):
            modes[mode] = fitted
        else:
            logger.warning("Too few right or wrong words to fit %s; it keeps the shipped rules that apply.", mode)
        if second := fit_mode(material.of(mode, corrected=True), method):
            corrected[mode] = second
        if fitted and mode == Mode.DICTATION:
            data = word_dataset(examples_for(FeatureSet(), examples)[0] or examples)
            baselines = fit_baselines(data, fitted.fusions[Target.WORD][0].inputs)
            model = replace(model, paper=fit_paper(dict(data.columns), data.labels), baselines=baselines)
    return replace(model, modes=modes, corrected=corrected)


def _alignment_options(options: Mapping[str, Any], plan: Plan) -> dict[str, Any]:
    """The options of the first model. A new network needs no forerunner of its kind, and en-us alone has one."""
    alignment_options = {**options, "confidence_model": plan.start_from, "network": None}
    if plan.network_epochs and (plan.start_from or not scorer_for(alignment_options).model.parts.network):
        return alignment_options
    return alignment_options | {"network": plan.network}


def _check_teacher(corpus: Corpus, first: Scorer, alignment_options: Mapping[str, Any], plan: Plan) -> None:
    if corpus.untranscribed and not plan.teacher:
        raise InputError("speech without transcripts needs a --teacher to label it.")
    if not plan.teacher:
        return
    if not plan.network_epochs or _kind(first, plan) != "small":
        raise InputError("a teacher is for training the small network. Give --network-epochs and --network small.")
    if not scorer_with(plan.teacher, alignment_options).model.parts.network:
        raise InputError(f"{plan.teacher} has no network to teach with. Name a model that has one.")


def _kind(first: Scorer, plan: Plan) -> str:
    network = first.model.parts.network
    return plan.network or (network.kind if network else "small")


def _align(recordings: Sequence[Recording], alignment_options: Mapping[str, Any], runner: Runner) -> list[Utterance]:
    ordered = sorted(recordings, key=_order)
    utterances = (
        runner.map(force_align, [Trial(row, alignment_options) for row in ordered], "Aligning") if ordered else []
    )
    for utterance in utterances:
        if utterance.words and not utterance.alignment:
            logger.warning("%s: the transcript does not align with the audio.", utterance.recording.source)
    return [utterance for utterance in utterances if len(utterance.energies) >= FEWEST_FRAMES]


def _order(recording: Recording) -> float:
    return rank(f"order:{recording.name}")


def _tables(
    first: Scorer, aligned: Sequence[Utterance], alignment_options: Mapping[str, Any], runner: Runner
) -> ModelParts:
    """The first model's parts, with new tables and this language model's signature."""
    trials = [Trial(utterance.recording, alignment_options) for utterance in first_seconds(aligned, TABLE_SECONDS)]
    statistics = runner.map(state_statistics, trials, "Fitting the tables")
    language_model = snapshot_decoder_for(trials[0].search_options).get_lm()
    return replace(
        first.model.parts,
        likelihoods=fit_likelihoods(first.acoustic, statistics),
        durations=fit_durations(first.acoustic, statistics),
        language_signature=signature(language_model.prob) if language_model else (),
    )


def starting_network(first: ConfidenceModel, kind: str) -> SpectralNetwork | None:
    """The network that training goes on from: the first model's or else the shipped one, if either fits."""
    for model in (first, read_model(default_model_path(kind))):
        network = model.parts.network
        if isinstance(network, SpectralNetwork) and network.kind == kind and model.identity.is_related(first.identity):
            return network
    logger.warning("There is no %s network to go on from. Training starts from nothing, and needs much speech.", kind)
    return None


def _network(
    first: Scorer,
    start: SpectralNetwork | None,
    utterances: Sequence[Utterance],
    corpus: Corpus,
    alignment_options: Mapping[str, Any],
    plan: Plan,
    runner: Runner,
) -> PhoneNetwork:
    """A network that has not heard the held-out speakers."""
    from sphinx_confidence.training.descent import train_network

    heard = [utterance for utterance in utterances if not is_held_out(utterance.recording.group)]
    heard.sort(key=lambda utterance: _order(utterance.recording))
    untranscribed = _align(
        [replace(recording, text="") for recording in corpus.untranscribed], alignment_options, runner
    )
    used = set(first_seconds([*heard, *untranscribed], 3600 * plan.network_hours))
    learners = set(corpus.learners)
    material = [(Source(u.recording, not u.words, u.recording in learners), u) for u in heard if u in used]
    material += [(Source(u.recording), u) for u in untranscribed if u in used]
    if not any(utterance.alignment for _, utterance in material):
        raise InputError("no aligned transcript is left for the network to learn from. Give more speakers, or hours.")
    teacher = scorer_with(plan.teacher, alignment_options) if plan.teacher else None
    return train_network(_kind(first, plan), start, material, first, teacher, plan.network_epochs, runner.cache)


def _require_better_network(
    model: ConfidenceModel, held: Sequence[Utterance], alignment_options: Mapping[str, Any], runner: Runner
) -> None:
    """Refuses a network that hears the held-out speakers worse than the first model's network, or its Gaussians."""
    checked = first_seconds([utterance for utterance in held if utterance.alignment], CHECKED_SECONDS)
    if not checked:
        raise InputError("no held-out transcript is aligned, to check the new network on. Give more speakers.")
    trials = [Trial(utterance.recording, alignment_options) for utterance in checked]
    with shared_model(model, runner.cache) as path:
        misheard = runner.map(partial(misheard_phones, path), trials, "Checking the network")
    before, after = np.concatenate(misheard).mean(axis=0)
    if after > before:
        raise InputError(
            f"the new network mishears {after:.0%} of the held-out speakers' phones, and the model that aligned them "
            f"{before:.0%}. Give more speech or more --network-epochs, or leave that option out."
        )


def _tuned(
    model: ConfidenceModel, recipe: Recipe, dictates: bool, alignment_options: Mapping[str, Any], runner: Runner
) -> ConfidenceModel:
    """The model with what depends on its network: the rates of phone edits, and the second search's weights."""
    texts = recipe.texts() if model.parts.edit_rates is None else ()
    true_texts = [replace(job, further=job.further[:1]) for job in texts]
    dictated = list(recipe.dictation(runner.cache)) if dictates else []
    dictated = [trial for trial in dictated if trial.recording.text][:LATTICES]
    dictated = by_decoder([*dictated[::2], *map(recipe.quick, dictated[1::2])])  # one set of weights serves both
    with shared_model(replace(model, parts=replace(model.parts, rescoring=USUAL_WEIGHTS)), runner.cache) as path:
        counts = runner.map(partial(count_phone_edits, path), true_texts, "Counting the network's phone edits")
        lattices = runner.map(partial(label_lattice, path, alignment_options), dictated, "Tuning the second search")
    parts = replace(
        model.parts,
        edit_rates=edit_rates(np.sum(counts, axis=0)) if counts else model.parts.edit_rates,
        rescoring=fit_rescoring(list(filter(None, lattices))),
    )
    return replace(model, parts=parts)


def build_lexicon(decoder: SnapshotDecoder, mdef: ModelDefinition) -> Lexicon | None:
    """The likeliest words of the decoder's dictionary, by its language model."""
    stock = decoder.get_lm()
    lexicon = stock and dictionary_lexicon(decoder.config, in_nats(stock.prob, decoder.config["logbase"]), mdef)
    return lexicon if lexicon and lexicon.words else None


def label_lattice(model: Path, alignment_options: Mapping[str, Any], trial: Trial, cache: Cache) -> Arrays:
    """The second search's lattice for this trial, as `_labelled` gives it. Empty without links or an alignment."""

    def compute() -> Arrays:
        scorer = scorer_with(model, alignment_options)
        utterance = force_align(Trial(trial.recording, alignment_options), cache)
        for scored_utterance in scored_utterances(trial, scorer, cache):
            lattice, search = scored_utterance.snapshot.lattice, scored_utterance.search
            if utterance.alignment and scored_utterance.network_output and lattice and isinstance(search, Language):
                heard, snapshot = scored_utterance.network_output, scored_utterance.snapshot
                expanded = expansion(heard, snapshot, search, scorer.model.parts, scorer.acoustic.mdef)
                return _labelled(expanded, utterance, vocabulary(trial.search_options))
        return {}

    arrays = cache.get(["lattice", source_digest(), content_key(model), trial.key(), trial.recording.text], compute)
    return arrays if arrays and len(arrays["sources"]) else {}


def _labelled(expanded: ExpandedLattice, utterance: Utterance, is_known: Callable[[str], bool]) -> Arrays:
    """The links' `LINK_COLUMNS`. One gets a word or a pause right if it has its spelling and covers its middle."""
    assert utterance.alignment
    proposals, links, said = expanded.proposals, expanded.links, utterance.alignment.word_spans
    gaps = np.concatenate([[0], said.ravel(), [len(expanded.fits)]]).reshape(-1, 2)
    pauses = gaps[gaps[:, 1] - gaps[:, 0] >= SHORTEST_PAUSE_FRAMES]
    names = np.array(proposals.words)[proposals.entries]
    spoken = np.full(len(names), -1)
    middles = np.concatenate([pauses, said]).mean(axis=1)
    for i, (word, middle) in enumerate(zip([""] * len(pauses) + list(utterance.words), middles, strict=True)):
        spoken[(names == word) & (proposals.starts <= middle) & (middle < proposals.ends)] = i
    is_unknown, lengths = proposals.is_unknown, proposals.ends - proposals.starts
    for i, (word, (start, end)) in enumerate(zip(utterance.words, said.tolist(), strict=True), len(pauses)):
        if not is_known(word.lower()):
            overlaps = np.minimum(proposals.ends, end) - np.maximum(proposals.starts, start)
            spoken[is_unknown & (overlaps >= LEAST_OVERLAP * np.maximum(lengths, end - start))] = i
    columns = links.sources, links.targets, links.starts, expanded.scores.astype(np.float32), spoken[expanded.originals]
    return dict(zip(LINK_COLUMNS, columns, strict=True))


def fit_rescoring(lattices: Sequence[Arrays]) -> Floats:
    """The weights that give the spoken words the highest posteriors. All lattices are searched as one."""
    if not lattices:
        return USUAL_WEIGHTS
    parts = np.arange(len(lattices)).repeat([len(lattice["starts"]) for lattice in lattices])
    first_nodes = np.cumsum([0, *(max(one["sources"].max(), one["targets"].max()) + 2 for one in lattices)])
    first_words = np.cumsum([0, *(lattice["spoken"].max() + 1 for lattice in lattices)])
    order = np.argsort(np.concatenate([lattice["starts"] for lattice in lattices]), kind="stable")
    sources, targets, starts, scores, spoken = (
        np.concatenate([lattice[name] for lattice in lattices])[order] for name in LINK_COLUMNS
    )
    parts = parts[order]
    links = Links(
        sources + first_nodes[parts], targets + first_nodes[parts], starts, first_nodes[:-1], first_nodes[:-1] + 1
    )
    right = np.flatnonzero(spoken >= 0)
    words = spoken[right] + first_words[parts[right]]

    def loss(steps: Floats) -> tuple[float, Floats]:
        totals = scores @ (USUAL_WEIGHTS + steps * SPREADS)
        posteriors = links.posteriors(totals, parts)
        of_words = np.bincount(words, posteriors[right]) + LOST_WORD
        # The posteriors' Jacobian is a covariance, and so symmetric. One nudge along the slopes gives the gradient.
        totals[right] -= NUDGE / of_words[words]
        gradient = (links.posteriors(totals, parts) - posteriors) @ scores / NUDGE
        return steps @ steps / 2 - np.log(of_words).sum(), steps + gradient * SPREADS

    lowest = np.full(len(SPREADS), -inf)
    lowest[[NETWORK, LANGUAGE]] = ((LEAST_WEIGHT - 1) * USUAL_WEIGHTS / SPREADS)[[NETWORK, LANGUAGE]]
    start, limits = np.zeros(len(SPREADS)), {"maxfun": LOSS_EVALUATIONS}
    best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=Bounds(lowest, inf), options=limits)
    return (USUAL_WEIGHTS + best.x * SPREADS).round(4)
