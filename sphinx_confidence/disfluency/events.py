"""From candidates to events: measure, classify, and settle the overlaps."""

import math
from dataclasses import replace

import numpy as np

from sphinx_confidence.arrays import Bools, Floats
from sphinx_confidence.disfluency.blocks import find_blocks
from sphinx_confidence.disfluency.chains import find_chains
from sphinx_confidence.disfluency.frames import FRAME_RATE, Frames
from sphinx_confidence.disfluency.kinds import REPETITIONS, Kind
from sphinx_confidence.disfluency.model import DisfluencyModel, Question
from sphinx_confidence.disfluency.prolongations import find_prolongations
from sphinx_confidence.disfluency.prompted import SLACK, prompt_measures
from sphinx_confidence.disfluency.reading import Reading
from sphinx_confidence.disfluency.repetitions import find_repetitions
from sphinx_confidence.disfluency.spans import Candidates, mean, runs, total
from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.transcript import Event

THRESHOLD = 0.5
REACH, LEAST_SPEECH = 150, 25  # frames. A candidate without that much speech within reach is some other noise
MOSTLY_FREE = 0.6  # the share of a candidate that surer events must leave in one piece
SAME_EVENT = 0.2  # seconds between the pieces of one event


def find_candidates(frames: Frames, reading: Reading | None) -> dict[Question, Candidates]:
    """Kinds without a candidate are left out."""
    found = {
        Question.TRY: find_repetitions(frames, reading.abandoned if reading else np.zeros((0, 2), np.intp)),
        Question.PROLONGATION: find_prolongations(frames),
        Question.BLOCK: find_blocks(frames),
    }
    found = {
        q: c.only(total(frames.speech, c.starts - REACH, c.ends + REACH) >= LEAST_SPEECH) for q, c in found.items()
    }
    return {
        question: replace(c, measures=c.measures | prompt_measures(frames, reading, c.starts, c.ends)) if reading else c
        for question, c in found.items()
        if len(c.starts)
    }


def on_prompt(candidates: Candidates, reading: Reading) -> Bools:
    return mean(reading.followed, candidates.starts - SLACK, candidates.ends + SLACK) > 0.5


def find_events(frames: Frames, reading: Reading | None, model: DisfluencyModel, threshold: float) -> list[Event]:
    """In order of time. Where candidates overlap, the surest wins; but a repetition owns the pauses inside it."""
    found, likely = find_candidates(frames, reading), []

    def answer(question: Question, candidates: Candidates) -> Floats:
        try:
            alone = model.unprompted[question](candidates.measures)
            helped = model.prompted[question](candidates.measures) if reading else alone
        except KeyError as error:
            raise InputError(f"the disfluency model has the unknown input {error}. Fit it again.") from None
        return np.where(on_prompt(candidates, reading), helped, alone) if reading else alone

    if tries := found.pop(Question.TRY, None):
        found[Question.REPETITION] = find_chains(tries, answer(Question.TRY, tries), answer(Question.WHOLE_WORD, tries))
    for question, candidates in found.items():
        chances = answer(question, candidates)
        if reading and question == Question.BLOCK:
            chances *= ~_at_punctuation(candidates, reading)
        if reading and question == Question.REPETITION:
            chances *= ~_as_written(candidates, reading)
        for i in np.flatnonzero(chances >= threshold).tolist():
            likely.append(
                (_kind(question, candidates, i), int(candidates.starts[i]), int(candidates.ends[i]), float(chances[i]))
            )
    taken, events = np.zeros(len(frames), dtype=bool), []
    for kind, start, end, chance in sorted(likely, key=lambda row: (row[0] == Kind.BLOCK, -row[3])):
        firsts, lasts = runs(~taken[start:end], math.ceil(MOSTLY_FREE * (end - start)))
        if len(firsts):
            start, end = start + int(firsts[0]), start + int(lasts[0])
            taken[start:end] = True
            events.append(Event(kind, start / FRAME_RATE, end / FRAME_RATE, chance))
    return _joined(sorted(events, key=lambda event: event.start))


def _joined(pieces: list[Event]) -> list[Event]:
    """A held sound wavers and a faint try goes unheard, so one event may come in pieces. The surest names it."""
    events = pieces[:1]
    for piece in pieces[1:]:
        last = events[-1]
        alike = piece.type == last.type or (piece.type in REPETITIONS and last.type in REPETITIONS)
        if alike and piece.start - last.end <= SAME_EVENT:
            surest = max(last, piece, key=lambda event: event.confidence or 0)
            events[-1] = replace(surest, start=last.start, end=piece.end)
        else:
            events.append(piece)
    return events


def _kind(question: Question, candidates: Candidates, i: int) -> Kind:
    if question != Question.REPETITION:
        return Kind(question)
    return Kind.WORD_REPETITION if candidates.measures["whole_words"][i] > 0 else Kind.SOUND_REPETITION


def _at_punctuation(pauses: Candidates, reading: Reading) -> Bools:
    before, after = (reading.words.take(at, mode="clip") for at in (pauses.starts - SLACK, pauses.ends + SLACK))
    return np.array([*(word.opens_phrase for word in reading.prompt), False])[after] & (before != after)


def _as_written(chains: Candidates, reading: Reading) -> Bools:
    """The prompt itself has the words twice, as in "very, very", and the reader did not go back."""
    first, again = (reading.words.take(at + SLACK, mode="clip") for at in (chains.starts, chains.ends))
    spelling = np.array([word.word for word in reading.prompt], dtype=object)
    went_back = total(reading.restarted, chains.starts + SLACK, chains.ends + SLACK) > 0
    return (first >= 0) & (first < again) & (spelling[first] == spelling[again]) & ~went_back
