"""Decode and score many trials, on all cores and through the cache."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from sphinx_confidence.decoding.guarded import SEARCH_KEYS
from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.fusion.model import ConfidenceModel
from sphinx_confidence.fusion.modelfile import write_model
from sphinx_confidence.measures.acoustic import Measures
from sphinx_confidence.options import split_options
from sphinx_confidence.parallel.pool import run_jobs
from sphinx_confidence.records import Result, Word
from sphinx_confidence.scoring.scorer import Scorer
from sphinx_confidence.scoring.summary import summarise
from sphinx_confidence.snapshot import GENERIC_OOV
from sphinx_confidence.trials.cache import Cache, default_folder
from sphinx_confidence.trials.trial import Trial, hook_for, snapshots

SHOWN_FAILURES = 10


@dataclass(frozen=True)
class Runner:
    cache: Cache = field(default_factory=lambda: Cache(default_folder()))
    workers: int | None = None
    scheduler: str | None = None

    def map(self, function: Callable[[Trial, Cache], Any], trials: Sequence[Trial], description: str) -> list[Any]:
        """Runs every trial before it reports those that failed, so that a rerun has only these left to decode."""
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


@contextmanager
def shared_model(model: ConfidenceModel, cache: Cache) -> Iterator[Path]:
    """The model as a file that workers can load. It lies in the cache, which a cluster's machines share."""
    cache.make_folder()
    with TemporaryDirectory(dir=cache.folder) as folder:
        with (path := Path(folder, "model.npz")).open("wb") as file:
            write_model(model, file)
        yield path


def score_trial(trial: Trial, cache: Cache) -> ScoredTrial:
    taken, scorer = snapshots(trial, cache), scorer_for(trial.options)
    if not taken:
        return ScoredTrial(Result(), [], ())
    evidence, mode = [scorer.measure(snapshot) for snapshot in taken], taken[0].mode
    parts = [scorer.fuse(snapshot, found) for snapshot, found in zip(taken, evidence, strict=True)]
    known = [np.array([not token.word.startswith(GENERIC_OOV) for token in snapshot.words]) for snapshot in taken]
    measures = [
        {name: values[kept] for name, values in found.words.items()}
        for found, kept in zip(evidence, known, strict=True)
    ]
    result = summarise(parts, scorer.modes[mode], Result(mode=mode))
    return ScoredTrial(result, measures, result.words)


def results(recordings: Sequence[Recording], options: Mapping[str, Any]) -> list[Result]:
    trials = [Trial(recording, options) for recording in recordings]
    return [scored.result for scored in Runner().map(score_trial, trials, "Decoding")]
