"""Fit the disfluency classifiers on fluent recordings, into which stuttering is edited."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import click
import numpy as np

from recipes.disfluency.examples import EditedRecording, TrueEvent, by_speaker, clip, edited, untouched
from sphinx_confidence.arrays import Bools, Floats
from sphinx_confidence.confidence.sugeno import Sugeno, describe_sugeno
from sphinx_confidence.disfluency.events import (
    FORMAT,
    Classifiers,
    DisfluencyModel,
    EventClass,
    find_candidates,
    find_competitors,
    on_prompt,
    repetition_candidates,
)
from sphinx_confidence.disfluency.frames import (
    FRAME_RATE,
    REPETITIONS,
    CandidateSpans,
    Frames,
    Kind,
    analyse,
    default_analyser,
)
from sphinx_confidence.disfluency.prompt import parse_prompt
from sphinx_confidence.disfluency.reading import PromptAlignment, follow
from sphinx_confidence.evaluation.cache import rank, seed
from sphinx_confidence.evaluation.trials import Runner
from sphinx_confidence.formats.files import atomic_write, check_output
from sphinx_confidence.formats.manifests import read_manifest
from sphinx_confidence.formats.recording import Recording, files_of
from sphinx_confidence.lexicon.terms import split_terms
from sphinx_confidence.records import InputError
from sphinx_confidence.training.fuzzy import Dataset, Method, learn

UNTOUCHED = 0.2  # of the recordings
CLIPPED = 0.6  # and those that also give a clip
# The overlap, as a share of the union, at which a candidate is right.
SAME_TRY = 0.65
SAME_EVENT = 0.4
LEAST_TRY = 6  # frames
# There are many weak signs, so a search that waits for a clear gain stops too soon.
METHODS = {
    EventClass.TRY: Method(inputs=50, rules=6, ridge=10.0),
    EventClass.WHOLE_WORD: Method(inputs=30, ridge=10.0),
    EventClass.REPETITION: Method(inputs=18, ridge=10.0),
    EventClass.PROLONGATION: Method(inputs=20, ridge=10.0),
    EventClass.BLOCK: Method(inputs=30, ridge=10.0),
}
# Log odds that are added, to keep false events under one a minute in fluent reading. Without a prompt, nothing tells
# a pause at a comma from a block, or a meant repeat from a stuttered one.
UNPROMPTED_CAUTION = {EventClass.BLOCK: -0.8, EventClass.REPETITION: -0.8, EventClass.PROLONGATION: -0.4}
PROMPTED_CAUTION = {EventClass.BLOCK: -0.5}

Span = tuple[float, float]  # seconds


@dataclass(frozen=True, eq=False)
class Analysed:
    recording: Recording
    truths: Sequence[TrueEvent]
    frames: Frames
    reading: PromptAlignment | None


def analysed(example: EditedRecording) -> Analysed:
    analyser = default_analyser()
    frames = analyse(example.samples, analyser)
    text = example.recording.text
    # With a full stop, no transcript is taken for a file's name.
    reading = follow(frames, parse_prompt(f"{text}.", analyser), analyser) if split_terms(text) else None
    return Analysed(example.recording, example.truths, frames, reading)


def training_examples(recordings: Sequence[Recording]) -> Iterator[EditedRecording]:
    """Each recording once, and now and then a clip of it."""
    for source, voice in by_speaker(recordings, default_analyser().mdef.names, Runner().cache):
        name = source.recording.name
        example = untouched(source) if rank(f"untouched:{name}") < UNTOUCHED else edited(source, voice)
        yield example
        if rank(f"clipped:{name}") < CLIPPED:
            yield clip(example)


@dataclass(frozen=True, eq=False)
class Case:
    """One recording's candidates, with or without its prompt."""

    found: dict[EventClass, CandidateSpans]
    frames: int
    truths: Sequence[TrueEvent]
    reading: PromptAlignment | None
    speaker: int

    def dataset(self, candidates: CandidateSpans, labels: Bools, clear: Bools) -> Dataset:
        usable = clear & on_prompt(candidates, self.reading) if self.reading else clear
        return Dataset(candidates.measures, labels, np.full(len(labels), self.speaker)).rows(usable)

    def spans(self, kinds: Collection[Kind]) -> list[Span]:
        return [(truth.start, truth.end) for truth in self.truths if truth.kind in kinds]

    def tries(self, kinds: Collection[Kind]) -> list[Span]:
        return [span for truth in self.truths if truth.kind in kinds for span in pairwise(truth.marks)]


def fit(examples: Iterable[Analysed]) -> DisfluencyModel:
    cases: list[Case] = []
    words = syllables = 0
    for example in examples:
        if example.reading and not example.truths:
            words += len(example.reading.prompt)
            syllables += len(example.frames.nuclei)
        cases += cases_of(example)
    if not syllables:
        raise InputError("too few recordings to fit on. Give ten minutes or more of transcribed speech.")
    unprompted = _shifted(_classifiers([case for case in cases if not case.reading]), UNPROMPTED_CAUTION)
    prompted = _shifted(_classifiers([case for case in cases if case.reading]), PROMPTED_CAUTION)
    return DisfluencyModel(unprompted, prompted, words / syllables, default_analyser().network.digest)


def cases_of(example: Analysed) -> list[Case]:
    """Without its prompt, and with it if it has one."""
    readings = [None, example.reading] if example.reading else [None]
    speaker = seed(example.recording.group)
    return [
        Case(find_candidates(example.frames, reading), len(example.frames), example.truths, reading, speaker)
        for reading in readings
    ]


def _shifted(systems: Classifiers, log_odds: Mapping[EventClass, float]) -> Classifiers:
    return {
        event_class: system.rescaled(1.0, log_odds.get(event_class, 0.0)) for event_class, system in systems.items()
    }


def _classifiers(cases: Sequence[Case]) -> dict[EventClass, Sugeno]:
    """A candidate that lies within an event without matching it is neither right nor wrong, and is left out."""
    parts: dict[EventClass, list[Dataset]] = {event_class: [] for event_class in EventClass}
    for case in cases:
        for event_class, found in case.found.items():
            if event_class == EventClass.TRY:
                right = _match(found, case.tries(REPETITIONS)) >= SAME_TRY
                events = case.spans(REPETITIONS)
                whole = _match(found, case.tries([Kind.WORD_REPETITION])) >= SAME_TRY
                parts[EventClass.WHOLE_WORD].append(case.dataset(found, whole, right))
            else:
                right = _match(found, case.spans([Kind(event_class)])) >= SAME_EVENT
                events = case.spans([Kind(event_class), *REPETITIONS])
            clear = right | (_inside(found, events) < 0.5)
            if event_class == EventClass.PROLONGATION:
                clear |= _spans_tries(found, case.tries(REPETITIONS))
            parts[event_class].append(case.dataset(found, right, clear))
    first: list[EventClass] = [event_class for event_class in EventClass if event_class != EventClass.REPETITION]
    systems = {event_class: _learn(event_class, parts[event_class]) for event_class in first}

    def answer(event_class: EventClass, candidates: CandidateSpans) -> Floats:
        return systems[event_class](candidates.measures)

    for case in cases:
        if tries := case.found.get(EventClass.TRY):
            chains = repetition_candidates(tries, find_competitors(case.found, answer), case.frames, answer)
            events = case.spans(REPETITIONS)
            right = _match(chains, events) >= SAME_EVENT
            parts[EventClass.REPETITION].append(case.dataset(chains, right, right | (_inside(chains, events) < 0.5)))
    return systems | {EventClass.REPETITION: _learn(EventClass.REPETITION, parts[EventClass.REPETITION])}


def _shared(found: CandidateSpans, spans: Sequence[Span]) -> tuple[Floats, Floats]:
    """[span, candidate]: the frames in both, and from the first of either to the last."""
    starts, ends = np.reshape(spans, (-1, 2)).T[:, :, None] * FRAME_RATE
    both = np.minimum(ends, found.ends) - np.maximum(starts, found.starts)
    return both.clip(min=0), np.maximum(ends, found.ends) - np.minimum(starts, found.starts)


def _match(found: CandidateSpans, spans: Sequence[Span]) -> Floats:
    return np.divide(*_shared(found, spans)).max(axis=0, initial=0)


def _inside(found: CandidateSpans, spans: Sequence[Span]) -> Floats:
    return _shared(found, spans)[0].sum(axis=0) / (found.ends - found.starts)


def _spans_tries(found: CandidateSpans, tries: Sequence[Span]) -> Bools:
    """One try may be held, but tries that run on, as in "I I I", are no held sound."""
    return np.asarray((_shared(found, tries)[0] >= LEAST_TRY).sum(axis=0) > 1)


def _learn(event_class: EventClass, parts: Sequence[Dataset]) -> Sugeno:
    if parts:
        columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns}
        labels = np.concatenate([p.labels for p in parts])
        speakers = np.concatenate([p.speakers for p in parts])
        if system := learn(Dataset(columns, labels, speakers), list(columns), METHODS[event_class]):
            return system
    raise InputError(f"too few examples to fit the {event_class} classifier. Give more transcribed speech.")


def write_model(model: DisfluencyModel, path: Path) -> None:
    description = {
        "format": FORMAT,
        "fitted_with": model.fitted_with,
        "words_per_syllable": round(model.words_per_syllable, 4),
    }
    systems = {
        name: {event_class: describe_sugeno(getattr(model, name)[event_class]) for event_class in EventClass}
        for name in ("unprompted", "prompted")
    }
    with atomic_write(path) as file:
        file.write(json.dumps(description | systems) + "\n")


@click.command(help=__doc__)
@click.argument("manifests", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="A JSON file.")
@click.option("--every", type=click.IntRange(1), default=1, metavar="N", help="Use every Nth recording.")
def main(manifests: tuple[Path, ...], output: Path, every: int) -> None:
    try:
        recordings = [recording for path in manifests for recording in read_manifest(path)[::every]]
        check_output(output, [*manifests, *files_of(recordings)])
        write_model(fit(map(analysed, training_examples(recordings))), output)
    except (InputError, OSError) as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
