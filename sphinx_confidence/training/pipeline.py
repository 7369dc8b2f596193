"""Training from end to end: forced alignments, tables, network, trials, fusions."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from sphinx_confidence.acoustics.filterbank import Filterbank
from sphinx_confidence.acoustics.model import load_acoustic_model
from sphinx_confidence.decoding.guarded import SEARCH_KEYS
from sphinx_confidence.decoding.hook import language_scores
from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.fusion.model import ConfidenceModel, Identity, Target
from sphinx_confidence.fusion.modelfile import default_model_path, read_model
from sphinx_confidence.measures.evidence import Instruments
from sphinx_confidence.records import Mode
from sphinx_confidence.training.baselines import fit_baselines
from sphinx_confidence.training.datasets import word_dataset
from sphinx_confidence.training.examples import Example, label_example, measure_trial
from sphinx_confidence.training.forced import Utterance, force_align, forced_trial
from sphinx_confidence.training.fusions import Rung, examples_for, fit_mode
from sphinx_confidence.training.fuzzy.method import Method
from sphinx_confidence.training.phrases import Phrases
from sphinx_confidence.training.recipe import Recipe
from sphinx_confidence.training.tables import fit_durations, fit_likelihoods, fit_paper
from sphinx_confidence.trials.decodes import Runner, shared_model, without_search
from sphinx_confidence.trials.split import is_held_out, rank
from sphinx_confidence.trials.trial import Trial, hook_for

FEWEST_FRAMES = 10

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Corpus:
    recordings: Sequence[Recording]  # those without text are noise
    foreign: Sequence[Recording] = ()


@dataclass(frozen=True, eq=False)
class Material:
    """Everything but the fusions, and the examples to fit them on."""

    model: ConfidenceModel  # its fusions are the fallback for a mode with too few examples
    examples: Mapping[Mode, Sequence[Example]]


def collect(corpus: Corpus, options: Mapping[str, Any], minutes: float, epochs: float, runner: Runner) -> Material:
    if any(options.get(key) for key in SEARCH_KEYS if key not in ("lm", "lmctl")):
        raise InputError("train makes its own grammars and keyphrases. To adapt to yours, use `calibrate`.")
    hook = hook_for(options)
    config, language_model = hook.config, hook.get_lm()
    acoustic, bank = load_acoustic_model(config), Filterbank.from_config(config)
    identity = Identity.of(acoustic, bank)
    shipped = read_model(default_model_path()).carried_over(acoustic, identity)

    utterances = _align(corpus.recordings, options, runner)
    foreign = _align([replace(recording, text="") for recording in corpus.foreign], options, runner)
    alignments = [utterance.alignment for utterance in utterances if utterance.alignment]
    if not alignments:
        raise InputError("no transcript could be aligned. Check that the dictionary has their words, and the audio.")
    signature = language_scores(language_model.prob, [], config["logbase"]).signature if language_model else ()
    tables = fit_likelihoods(acoustic, alignments), fit_durations(acoustic, alignments)
    unheard = final = shipped.instruments.network
    held, modes = utterances, shipped.modes
    if epochs:
        from sphinx_confidence.training.networks.crossfit import train_networks

        held = [utterance for utterance in utterances if is_held_out(utterance.recording.group)]
        if not 0 < len(held) < len(utterances):
            raise InputError("a network needs more speakers, since some must be held out. Leave out --network-epochs.")
        unheard, final = train_networks(
            acoustic.mdef, bank, [u for u in utterances if u.alignment or not u.words], epochs, runner.cache
        )
        modes = {mode: fitted.portable() for mode, fitted in modes.items()}
    model = ConfidenceModel(identity, Instruments(*tables, unheard, signature), shipped.paper, modes, {})

    speech, noise = [u for u in held if u.words], [u for u in held if not u.words]
    phrases = Phrases([utterance for utterance in utterances if utterance.alignment], hook.lookup_word)
    if not phrases.sentences:
        raise InputError("every transcript has a word that the dictionary lacks. Add the missing words.")
    recipe = Recipe(speech, noise, foreign, phrases, options, bank.frate, minutes, can_stream=not config["varnorm"])
    trials = recipe.trials(runner.cache, dictation=language_model is not None)
    examples = _examples(model, trials, [*held, *foreign], options, runner)
    return Material(replace(model, instruments=Instruments(*tables, final, signature)), examples)


def fit(material: Material, method: Method) -> ConfidenceModel:
    model, modes = material.model, {}
    for mode in Mode:
        examples = material.examples.get(mode, ())
        logger.info("Fitting %s on %d words", mode, sum(len(example.right) for example in examples))
        fitted = fit_mode(mode, examples, method)
        if not fitted:
            logger.warning("Too few right or wrong words to fit %s; it keeps the shipped rules that apply.", mode)
        modes[mode] = fitted or model.modes[mode]
        if fitted and mode == Mode.DICTATION:
            data = word_dataset(examples_for(Rung(), examples)[0] or examples)
            baselines = fit_baselines(data, fitted.fusions[Target.WORD][0].inputs)
            model = replace(model, paper=fit_paper(dict(data.columns), data.labels), baselines=baselines)
    return replace(model, modes=modes)


def _align(recordings: Sequence[Recording], options: Mapping[str, Any], runner: Runner) -> list[Utterance]:
    ordered = sorted(recordings, key=lambda recording: rank(f"order:{recording.name}"))
    utterances = runner.map(force_align, [forced_trial(row, options) for row in ordered], "Aligning") if ordered else []
    for utterance in utterances:
        if utterance.words and not utterance.alignment:
            logger.warning("%s: the transcript does not align with the audio.", utterance.recording.source)
    return [utterance for utterance in utterances if len(utterance.energies) >= FEWEST_FRAMES]


def _examples(
    model: ConfidenceModel,
    trials: Sequence[Trial],
    utterances: Sequence[Utterance],
    options: Mapping[str, Any],
    runner: Runner,
) -> dict[Mode, list[Example]]:
    with shared_model(model, runner.cache) as path:
        measured = runner.map(partial(measure_trial, path), trials, "Decoding")
    sources = {(u.recording.path, u.recording.offset, u.recording.channel): u for u in utterances}
    states = load_acoustic_model(hook_for(without_search(options)).config).mdef.states_per_phone
    examples: dict[Mode, list[Example]] = {}
    for trial, parts in zip(trials, measured, strict=True):
        utterance = sources[trial.recording.path, trial.recording.offset, trial.recording.channel]
        natural = bool(trial.search) or trial.options == options
        for part in parts:
            examples.setdefault(part.mode, []).append(label_example(part, trial, utterance, states, natural))
    return examples
