"""Training from end to end: forced alignments, tables, network, trials, fusions."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from sphinx_confidence.acoustics.networks import PhoneNetwork
from sphinx_confidence.decoding.guarded import SEARCH_KEYS
from sphinx_confidence.decoding.searches import signature
from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.fusion.model import ConfidenceModel, Target
from sphinx_confidence.lexicon.common import commonest
from sphinx_confidence.measures.instruments import Instruments
from sphinx_confidence.records import Mode
from sphinx_confidence.scoring.scorer import Scorer
from sphinx_confidence.training import instruments as fitting
from sphinx_confidence.training.baselines import fit_baselines
from sphinx_confidence.training.datasets import word_dataset
from sphinx_confidence.training.examples import Example
from sphinx_confidence.training.forced import Utterance, first_seconds, force_align, state_statistics
from sphinx_confidence.training.fusions import Rung, examples_for, fit_mode
from sphinx_confidence.training.fuzzy.method import Method
from sphinx_confidence.training.measuring import measure
from sphinx_confidence.training.phrases import Phrases
from sphinx_confidence.training.recipe import Recipe
from sphinx_confidence.training.tables import fit_durations, fit_likelihoods, fit_paper
from sphinx_confidence.trials.decodes import Runner, scorer_for, scorer_with, shared_model
from sphinx_confidence.trials.split import is_held_out, rank
from sphinx_confidence.trials.trial import Trial, hook_for

FEWEST_FRAMES = 10
TABLE_SECONDS = 2 * 3600  # more hardly changes the tables
LATTICES = 200  # that the rescoring is tuned on

logger = logging.getLogger(__name__)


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


@dataclass(frozen=True, eq=False)
class Material:
    """Everything but the fusions, and the examples to fit them on."""

    model: ConfidenceModel  # its fusions are the fallback for a mode with too few examples
    examples: Sequence[Example]

    def of(self, mode: Mode, corrected: bool = False) -> list[Example]:
        return [example for example in self.examples if (example.mode, example.corrected) == (mode, corrected)]


def collect(corpus: Corpus, options: Mapping[str, Any], plan: Plan, runner: Runner) -> Material:
    """`options` are the stock decoder's."""
    if any(options.get(key) for key in SEARCH_KEYS if key not in ("lm", "lmctl")):
        raise InputError("train makes its own grammars and keyphrases. To adapt to yours, use `calibrate`.")
    guide = _guide(options, plan)
    first, hook = scorer_for(guide), hook_for(options)
    _check_teacher(corpus, first, guide, plan)
    utterances = _align([*corpus.recordings, *corpus.learners], guide, runner)
    foreign = _align([replace(recording, text="") for recording in corpus.foreign], guide, runner)
    aligned = [utterance for utterance in utterances if utterance.alignment]
    if not aligned:
        raise InputError("no transcript could be aligned. Check that the dictionary has their words, and the audio.")
    common = first.model.instruments.common_words or fitting.common_words(hook, first.acoustic.mdef)
    phrases = Phrases(aligned, hook.lookup_word, commonest(common).words if common else ())
    if not phrases.sentences:
        raise InputError("every transcript has a word that the dictionary lacks. Add the missing words.")

    model = replace(first.model, instruments=_tables(first, aligned, guide, runner), baselines={})
    held, network = utterances, plan.trained
    if plan.network_epochs:
        held = [utterance for utterance in utterances if is_held_out(utterance.recording.group)]
        if not 0 < len(held) < len(utterances):
            raise InputError("a network needs more speakers, since some must be held out. Leave out --network-epochs.")
        network = _network(first, utterances, corpus, guide, plan, runner)
    if network:
        instruments = replace(model.instruments, network=network, slip_rates=None, rescoring=None)
        modes = {mode: fitted.portable() for mode, fitted in model.modes.items()}
        model = replace(model, instruments=instruments, modes=modes, corrected={})

    speech, noise = [u for u in held if u.words], [u for u in held if not u.words]
    can_stream = not hook.config["varnorm"]
    learners = frozenset(recording.group for recording in corpus.learners)
    recipe = Recipe(speech, noise, foreign, phrases, options, first.bank.frate, plan.minutes, can_stream, learners)
    if model.instruments.network and model.instruments.slip_rates is None:
        model = _tuned(
            replace(model, instruments=replace(model.instruments, common_words=common)), recipe, guide, runner
        )
    questions = recipe.questions(runner.cache, dictation=hook.get_lm() is not None)
    with shared_model(model, runner.cache) as path:
        measured = runner.map(partial(measure, path, guide), questions, "Decoding")
    return Material(model, [example for examples in measured for example in examples])


def fit(material: Material, method: Method) -> ConfidenceModel:
    model = material.model
    modes, corrected = dict(model.modes), dict(model.corrected)
    for mode in Mode:
        examples = material.of(mode)
        logger.info("Fitting %s on %d words", mode, sum(len(example.right) for example in examples))
        if fitted := fit_mode(examples, method):
            modes[mode] = fitted
        else:
            logger.warning("Too few right or wrong words to fit %s; it keeps the shipped rules that apply.", mode)
        if second := fit_mode(material.of(mode, corrected=True), method):
            corrected[mode] = second
        if fitted and mode == Mode.DICTATION:
            data = word_dataset(examples_for(Rung(), examples)[0] or examples)
            baselines = fit_baselines(data, fitted.fusions[Target.WORD][0].inputs)
            model = replace(model, paper=fit_paper(dict(data.columns), data.labels), baselines=baselines)
    return replace(model, modes=modes, corrected=corrected)


def _guide(options: Mapping[str, Any], plan: Plan) -> dict[str, Any]:
    """The options of the first model. A new network needs no forerunner of its kind, and en-us alone has one."""
    guide = {**options, "confidence_model": plan.start_from, "network": None}
    if plan.network_epochs and (plan.start_from or not scorer_for(guide).model.instruments.network):
        return guide
    return guide | {"network": plan.network}


def _check_teacher(corpus: Corpus, first: Scorer, guide: Mapping[str, Any], plan: Plan) -> None:
    if corpus.untranscribed and not plan.teacher:
        raise InputError("speech without transcripts needs a --teacher to label it.")
    if not plan.teacher:
        return
    if not plan.network_epochs or _kind(first, plan) != "small":
        raise InputError("a teacher is for training the small network. Give --network-epochs and --network small.")
    if not scorer_with(plan.teacher, guide).model.instruments.network:
        raise InputError(f"{plan.teacher} has no network to teach with. Name a model that has one.")


def _kind(first: Scorer, plan: Plan) -> str:
    network = first.model.instruments.network
    return plan.network or (network.kind if network else "small")


def _align(recordings: Sequence[Recording], guide: Mapping[str, Any], runner: Runner) -> list[Utterance]:
    ordered = sorted(recordings, key=_order)
    utterances = runner.map(force_align, [Trial(row, guide) for row in ordered], "Aligning") if ordered else []
    for utterance in utterances:
        if utterance.words and not utterance.alignment:
            logger.warning("%s: the transcript does not align with the audio.", utterance.recording.source)
    return [utterance for utterance in utterances if len(utterance.energies) >= FEWEST_FRAMES]


def _order(recording: Recording) -> float:
    return rank(f"order:{recording.name}")


def _tables(first: Scorer, aligned: Sequence[Utterance], guide: Mapping[str, Any], runner: Runner) -> Instruments:
    """The first model's instruments, with new tables and this language model's signature."""
    trials = [Trial(utterance.recording, guide) for utterance in first_seconds(aligned, TABLE_SECONDS)]
    statistics = runner.map(state_statistics, trials, "Fitting the tables")
    language_model = hook_for(trials[0].search_options).get_lm()
    return replace(
        first.model.instruments,
        likelihoods=fit_likelihoods(first.acoustic, statistics),
        durations=fit_durations(first.acoustic, statistics),
        language_signature=signature(language_model.prob) if language_model else (),
    )


def _network(
    first: Scorer, utterances: Sequence[Utterance], corpus: Corpus, guide: Mapping[str, Any], plan: Plan, runner: Runner
) -> PhoneNetwork:
    """A network that has not heard the held-out speakers."""
    from sphinx_confidence.training.networks.own import Lesson, train_network

    heard = [utterance for utterance in utterances if not is_held_out(utterance.recording.group)]
    heard.sort(key=lambda utterance: _order(utterance.recording))
    untranscribed = _align([replace(recording, text="") for recording in corpus.untranscribed], guide, runner)
    used = set(first_seconds([*heard, *untranscribed], 3600 * plan.network_hours))
    learners = set(corpus.learners)
    lessons = [Lesson(u, not u.words, u.recording in learners) for u in heard if u in used]
    lessons += [Lesson(u, is_noise=False, is_learner=False) for u in untranscribed if u in used]
    if not any(lesson.utterance.alignment for lesson in lessons):
        raise InputError("no aligned transcript is left for the network to learn from. Give more speakers, or hours.")
    teacher = scorer_with(plan.teacher, guide) if plan.teacher else None
    return train_network(_kind(first, plan), lessons, first, teacher, plan.network_epochs, runner.cache)


def _tuned(model: ConfidenceModel, recipe: Recipe, guide: Mapping[str, Any], runner: Runner) -> ConfidenceModel:
    """With the instruments that belong to its network."""
    hook = hook_for(recipe.options)
    true_texts = [replace(question, further=question.further[:1]) for question in recipe.texts()]
    dictated = list(recipe.dictation(runner.cache)) if hook.get_lm() else []
    dictated = [trial for trial in dictated if trial.options == recipe.options and trial.recording.text][:LATTICES]
    with shared_model(model, runner.cache) as path:
        counts = runner.map(partial(fitting.count_slips, path), true_texts, "Counting the network's slips")
        lattices = runner.map(partial(fitting.label_lattice, path, guide), dictated, "Tuning the second search")
    instruments = replace(
        model.instruments,
        slip_rates=fitting.slip_rates(np.sum(counts, axis=0)) if counts else None,
        rescoring=fitting.fit_rescoring(list(filter(None, lattices))),
    )
    return replace(model, instruments=instruments)
