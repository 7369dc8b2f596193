"""Decode and score many trials, on all cores and through the cache."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from sphinx_confidence.acoustics.networks.posteriors import Posteriors
from sphinx_confidence.decoding.guarded import SEARCH_KEYS
from sphinx_confidence.decoding.offline import wordless_snapshot
from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.fusion.model import ConfidenceModel
from sphinx_confidence.fusion.modelfile import write_model
from sphinx_confidence.lexicon.pronouncing import variants
from sphinx_confidence.measures.acoustic import Measures
from sphinx_confidence.measures.instruments import Search
from sphinx_confidence.options import split_options
from sphinx_confidence.parallel.pool import run_jobs
from sphinx_confidence.records import Mode, Result, Word
from sphinx_confidence.scoring.fusing import Scored, bare_word
from sphinx_confidence.scoring.hits import HitCheck
from sphinx_confidence.scoring.scorer import Examination, Scorer
from sphinx_confidence.scoring.summary import summarise
from sphinx_confidence.search.grammars import parse_jsgf
from sphinx_confidence.search.sentences import GrammarSearch
from sphinx_confidence.snapshot import GENERIC_OOV, Snapshot
from sphinx_confidence.trials.cache import Cache, default_folder
from sphinx_confidence.trials.trial import Trial, hook_for, snapshots

SHOWN_FAILURES = 10


@dataclass(frozen=True)
class Runner:
    cache: Cache = field(default_factory=lambda: Cache(default_folder()))
    workers: int | None = None
    scheduler: str | None = None

    def map(self, function: Callable[[Any, Cache], Any], trials: Sequence[Any], description: str) -> list[Any]:
        """Runs every trial before it reports those that failed, so that a rerun has only these left to decode.

        A trial is anything with a `recording`.
        """
        job = partial(function, cache=self.cache)  # type: ignore[call-arg]
        outcomes = list(run_jobs(job, trials, workers=self.workers, scheduler=self.scheduler, description=description))
        failures = {f"{done.job.recording.source}: {done.error}": None for done in outcomes if done.error is not None}
        if failures:
            shown = "\n".join(list(failures)[:SHOWN_FAILURES])
            raise InputError(f"{len(failures)} rows failed. Mend or remove them; the rest are cached.\n{shown}")
        return [done.value for done in outcomes]


@dataclass(frozen=True, eq=False)
class ScoredTrial:
    result: Result
    measures: list[Measures]  # for each snapshot, of its words other than the generic OOV word
    stock_words: tuple[Word, ...]  # before any correction, with their `prob`


def without_search(options: Mapping[str, Any]) -> dict[str, Any]:
    """The stock options of a decoder that is quick to start, for the dictionary, the model or a trial's own search."""
    return {key: value for key, value in split_options(dict(options))[1].items() if key not in SEARCH_KEYS} | {
        "lm": None
    }


def scorer_for(options: Mapping[str, Any]) -> Scorer:
    return Scorer(hook_for(without_search(options)).config, split_options(dict(options))[0])


def scorer_with(model: Path, options: Mapping[str, Any]) -> Scorer:
    """With this model file and its own network, whichever the options name."""
    return scorer_for({**options, "confidence_model": model, "network": None})


@contextmanager
def shared_model(model: ConfidenceModel, cache: Cache) -> Iterator[Path]:
    """The model as a file that workers can load. It lies in the cache, which a cluster's machines share."""
    cache.make_folder()
    with TemporaryDirectory(dir=cache.folder) as folder:
        with (path := Path(folder, "model.npz")).open("wb") as file:
            write_model(model, file)
        yield path


def examinations(trial: Trial, scorer: Scorer, cache: Cache) -> list[Examination]:
    """Of the trial's utterance, or of each keyword hit in it. Under a grammar there is one even without words."""
    taken = snapshots(trial, cache)
    mode = trial.search[0] if trial.search else hook_for(trial.search_options).search_mode()
    if not taken and mode == Mode.GRAMMAR:
        taken = [snapshot for snapshot in [wordless(trial, scorer, mode)] if len(snapshot.log_mel)]
    elif taken and scorer.needs_samples:
        samples = trial.samples(int(scorer.bank.samprate))
        taken = [replace(one, samples=samples[one.first_frame * scorer.bank.frame_shift :]) for one in taken]
    search = second_search(trial, scorer) if taken else None
    return [scorer.examine(snapshot, search, posteriors_of(snapshot, scorer, cache)) for snapshot in taken]


def wordless(trial: Trial, scorer: Scorer, mode: Mode) -> Snapshot:
    """The trial's features, without a decode."""
    config = hook_for(without_search(trial.options)).config
    return wordless_snapshot(config, scorer.bank, trial.samples(int(scorer.bank.samprate)), mode)


def second_search(trial: Trial, scorer: Scorer) -> Search:
    mdef = scorer.acoustic.mdef
    if not trial.search:
        return hook_for(trial.search_options).second_search(mdef, scorer.model.instruments.common_words)
    if trial.search[0] != Mode.GRAMMAR:
        return None
    grammar, lookup = parse_jsgf(trial.search[1]), hook_for(without_search(trial.options)).lookup_word
    return GrammarSearch(grammar, {word: variants(lookup, word) for word in grammar.words}, mdef)


def posteriors_of(snapshot: Snapshot, scorer: Scorer, cache: Cache) -> Posteriors | None:
    """The network's posteriors, through the cache, as they cost more than the disk. None without a network."""
    network = scorer.model.instruments.network
    if not network:
        return None
    key = ["network", network.digest, hashlib.sha256(snapshot.log_mel.tobytes()).hexdigest()]
    return Posteriors(**cache.get(key, lambda: vars(scorer.posteriors(snapshot))))


def score_trial(trial: Trial, cache: Cache) -> ScoredTrial:
    """As `transcribe` would, which corrects unless told not to."""
    examined = examinations(trial, scorer_for(trial.options), cache)
    if not examined:
        return ScoredTrial(Result(), [], ())
    correct = trial.options.get("correct", True)
    parts = [(correct and one.corrected) or one.stock for one in examined]
    if correct and examined[0].snapshot.mode == Mode.KEYWORD:
        parts = _checked_hits(trial, examined)
    known = [np.array([not word.word.startswith(GENERIC_OOV) for word in part.words]) for part in parts]
    measures = [
        {name: values[kept] for name, values in part.measures.items()}
        for part, kept in zip(parts, known, strict=True)
        if part.words
    ]
    rate = examined[0].scorer.bank.frate
    stock = [Scored(tuple(bare_word(token, rate) for token in one.snapshot.words)) for one in examined]
    bare = Result(mode=examined[0].snapshot.mode)
    return ScoredTrial(summarise(parts, bare), measures, summarise(stock, bare).words)


def _checked_hits(trial: Trial, examined: Sequence[Examination]) -> list[Scored]:
    scorer, lookup = examined[0].scorer, hook_for(trial.search_options).lookup_word
    audio = wordless(trial, scorer, Mode.KEYWORD)
    checks = [HitCheck(scorer, one.snapshot.tokens[0], one.stock, one.hearing is not None) for one in examined]
    for check in checks:
        check.hear(audio, lookup, has_ended=True)
    return [check.outcome or check.stock for check in checks]


def results(recordings: Sequence[Recording], options: Mapping[str, Any]) -> list[Result]:
    trials = [Trial(recording, options) for recording in recordings]
    return [scored.result for scored in Runner().map(score_trial, trials, "Decoding")]
