"""Fit the disfluency classifiers on fluent recordings, into which stuttering is edited."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import click
import numpy as np

from sphinx_confidence.arrays import Bools, Floats
from sphinx_confidence.disfluency.chains import find_chains
from sphinx_confidence.disfluency.events import find_candidates, on_prompt
from sphinx_confidence.disfluency.frames import FRAME_RATE, Frames, default_listener, listen
from sphinx_confidence.disfluency.kinds import REPETITIONS, Kind
from sphinx_confidence.disfluency.model import DisfluencyModel, Question, write_model
from sphinx_confidence.disfluency.prompt import parse_prompt
from sphinx_confidence.disfluency.reading import Reading, follow
from sphinx_confidence.disfluency.spans import Candidates
from sphinx_confidence.disfluency.synthetic.examples import Example, Truth, by_speaker, edited, untouched
from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.atomic import check_output
from sphinx_confidence.formats.manifest import read_manifest
from sphinx_confidence.formats.recording import Recording, files_of
from sphinx_confidence.fusion.sugeno import Sugeno
from sphinx_confidence.lexicon.text import split_words
from sphinx_confidence.training.fuzzy.method import Dataset, Method
from sphinx_confidence.training.fuzzy.system import learn
from sphinx_confidence.trials.decodes import Runner
from sphinx_confidence.trials.split import rank, seed

UNTOUCHED = 0.2  # of the recordings
SAME_TRY, SAME_EVENT = 0.65, 0.4  # the overlap, as a share of the union, at which a candidate is right
# There are many weak signs, so a search that waits for a clear gain stops too soon.
METHODS = {
    Question.TRY: Method(inputs=50, rules=6),
    Question.WHOLE_WORD: Method(inputs=30),
    Question.REPETITION: Method(inputs=14),
    Question.PROLONGATION: Method(inputs=20),
    Question.BLOCK: Method(inputs=30),
}
# Log odds added without a prompt. Free speech has more ordinary pauses than the readings fitted on, and nothing tells
# a meant repeat from a stuttered one: this keeps false events well under one a minute on unheard speakers.
CAUTION = {Question.BLOCK: -0.9, Question.REPETITION: -1.2, Question.PROLONGATION: -0.4}

Span = tuple[float, float]  # seconds


@dataclass(frozen=True, eq=False)
class Heard:
    recording: Recording
    truths: Sequence[Truth]
    frames: Frames
    reading: Reading | None


def hear(example: Example) -> Heard:
    listener, text = default_listener(), example.recording.text
    frames = listen([example.samples], listener)
    reading = follow(frames, parse_prompt(text, listener)) if split_words(text) else None
    return Heard(example.recording, example.truths, frames, reading)


def training_examples(recordings: Sequence[Recording]) -> Iterator[Example]:
    for source, voice in by_speaker(recordings, default_listener().names, Runner().cache):
        yield untouched(source) if rank(f"untouched:{source.recording.name}") < UNTOUCHED else edited(source, voice)


@dataclass(frozen=True, eq=False)
class Case:
    """One recording's candidates, with or without its prompt."""

    found: dict[Question, Candidates]
    truths: Sequence[Truth]
    reading: Reading | None
    speaker: int

    def dataset(self, candidates: Candidates, labels: Bools, clear: Bools) -> Dataset:
        usable = clear & on_prompt(candidates, self.reading) if self.reading else clear
        return Dataset(candidates.measures, labels, np.full(len(labels), self.speaker)).rows(usable)

    def spans(self, kinds: Collection[Kind]) -> list[Span]:
        return [(truth.start, truth.end) for truth in self.truths if truth.kind in kinds]

    def tries(self, kinds: Collection[Kind]) -> list[Span]:
        return [span for truth in self.truths if truth.kind in kinds for span in pairwise(truth.marks)]


def fit(examples: Iterable[Heard]) -> DisfluencyModel:
    cases: list[Case] = []
    words = syllables = 0
    for heard in examples:
        if heard.reading and not heard.truths:
            words, syllables = words + len(heard.reading.prompt), syllables + len(heard.frames.nuclei)
        for reading in {None, heard.reading}:
            found = find_candidates(heard.frames, reading)
            cases.append(Case(found, heard.truths, reading, seed(heard.recording.group)))
    if not syllables:
        raise InputError("too few recordings to fit on. Give ten minutes or more of transcribed speech.")
    unprompted, prompted = (_classifiers([c for c in cases if bool(c.reading) == helped]) for helped in (False, True))
    unprompted |= {question: unprompted[question].rescaled(1.0, shift) for question, shift in CAUTION.items()}
    return DisfluencyModel(unprompted, prompted, words / syllables)


def _classifiers(cases: Sequence[Case]) -> dict[Question, Sugeno]:
    """A candidate that lies within an event without matching it is neither right nor wrong, and is left out."""
    parts: dict[Question, list[Dataset]] = {question: [] for question in Question}
    kinds: Collection[Kind]
    for case in cases:
        for question, found in case.found.items():
            if question == Question.TRY:
                kinds, right = REPETITIONS, _match(found, case.tries(REPETITIONS)) >= SAME_TRY
                whole = _match(found, case.tries([Kind.WORD_REPETITION])) >= SAME_TRY
                parts[Question.WHOLE_WORD].append(case.dataset(found, whole, right))
            else:
                kinds, right = (Kind(question), *REPETITIONS), _match(found, case.spans([Kind(question)])) >= SAME_EVENT
            parts[question].append(case.dataset(found, right, right | (_inside(found, case.spans(kinds)) < 0.5)))
    systems = {question: _learn(question, data) for question, data in parts.items() if question != Question.REPETITION}
    for case in cases:
        if tries := case.found.get(Question.TRY):
            chains = find_chains(tries, *(systems[q](tries.measures) for q in (Question.TRY, Question.WHOLE_WORD)))
            right = _match(chains, spans := case.spans(REPETITIONS)) >= SAME_EVENT
            parts[Question.REPETITION].append(case.dataset(chains, right, right | (_inside(chains, spans) < 0.5)))
    return systems | {Question.REPETITION: _learn(Question.REPETITION, parts[Question.REPETITION])}


def _shared(found: Candidates, spans: Sequence[Span]) -> tuple[Floats, Floats]:
    """[span, candidate]: the frames in both, and from the first of either to the last."""
    starts, ends = np.reshape(spans, (-1, 2)).T[:, :, None] * FRAME_RATE
    both = np.minimum(ends, found.ends) - np.maximum(starts, found.starts)
    return both.clip(min=0), np.maximum(ends, found.ends) - np.minimum(starts, found.starts)


def _match(found: Candidates, spans: Sequence[Span]) -> Floats:
    return np.divide(*_shared(found, spans)).max(axis=0, initial=0)


def _inside(found: Candidates, spans: Sequence[Span]) -> Floats:
    return _shared(found, spans)[0].sum(axis=0) / (found.ends - found.starts)


def _learn(question: Question, parts: Sequence[Dataset]) -> Sugeno:
    if parts:
        columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns}
        labels, speakers = np.concatenate([p.labels for p in parts]), np.concatenate([p.speakers for p in parts])
        if system := learn(Dataset(columns, labels, speakers), list(columns), METHODS[question]):
            return system
    raise InputError(f"too few examples to fit the {question} classifier. Give more transcribed speech.")


@click.command(help=__doc__)
@click.argument("manifests", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="A JSON file.")
@click.option("--every", type=click.IntRange(1), default=1, metavar="N", help="Use every Nth recording.")
def main(manifests: tuple[Path, ...], output: Path, every: int) -> None:
    try:
        recordings = [recording for path in manifests for recording in read_manifest(path)[::every]]
        check_output(output, [*manifests, *files_of(recordings)])
        write_model(fit(map(hear, training_examples(recordings))), output)
    except (InputError, OSError) as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
