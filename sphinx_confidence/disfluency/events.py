"""From candidates to events: measure, classify, and settle the overlaps."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from sphinx_confidence.arrays import Bools, Floats, logit, spans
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
REACH = 150  # frames
LEAST_SPEECH = 25  # a candidate without that much speech within reach is some other noise
MOSTLY_FREE = 0.6  # the share of a candidate that surer events must leave in one piece
NOT_HELD = 0.25  # the share of a chain of tries that a held sound may leave, and still be all of it
SAME_EVENT = 0.25  # seconds between the pieces of one event, whose ends are found a little early

Answer = Callable[[Question, Candidates], Floats]
Rivals = Mapping[Question, tuple[Candidates, Floats]]


@dataclass(frozen=True)
class Guess:
    """A candidate that is sure enough, but may overlap others. Times are in frames."""

    kind: Kind
    start: int
    end: int
    confidence: float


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
    """In order of time."""
    return judge(find_candidates(frames, reading), len(frames), reading, model, threshold)


def judge(
    found: Mapping[Question, Candidates], frames: int, reading: Reading | None, model: DisfluencyModel, threshold: float
) -> list[Event]:
    """The events among the candidates of a recording that has this many frames."""

    def answer(question: Question, candidates: Candidates) -> Floats:
        try:
            alone = model.unprompted[question](candidates.measures)
            if not reading:
                return alone
            helped = model.prompted[question](candidates.measures)
        except KeyError as error:
            raise InputError(f"the disfluency model has the unknown input {error}. Fit it again.") from None
        return np.where(on_prompt(candidates, reading), helped, alone) * ~_as_prompted(question, candidates, reading)

    rivals = find_rivals(found, answer)
    likely: list[Guess] = []
    repeated = np.zeros(frames)
    if Question.TRY in found:
        chains = repetition_candidates(found[Question.TRY], rivals, frames, answer)
        chances = answer(Question.REPETITION, chains)
        repeated = _by_frame(chains, chances, frames)
        rival = np.maximum(chains.measures["held_chance"], chains.measures["block_chance"])
        one_sound = chains.measures["held_throughout"] > chances  # which resembles itself, of course
        confidences = np.where(_is_repetition(chances, rival) & ~one_sound, _either(chances, rival), 0)
        whole = chains.measures["whole_words"] > 0
        likely += _guesses(Kind.WORD_REPETITION, chains, confidences * whole, threshold)
        likely += _guesses(Kind.SOUND_REPETITION, chains, confidences * ~whole, threshold)
    for question, (candidates, chances) in rivals.items():
        repetition = mean(repeated, candidates.starts, candidates.ends)
        confidences = np.where(_is_repetition(repetition, chances), chances, _either(repetition, chances))
        likely += _guesses(Kind(question), candidates, confidences, threshold)
    return _joined(_without_overlaps(likely, frames))


def find_rivals(found: Mapping[Question, Candidates], answer: Answer) -> Rivals:
    """The prolongations and blocks, with their chances. A repetition can pass for either."""
    questions = [question for question in (Question.PROLONGATION, Question.BLOCK) if question in found]
    return {question: (found[question], answer(question, found[question])) for question in questions}


def repetition_candidates(tries: Candidates, rivals: Rivals, frames: int, answer: Answer) -> Candidates:
    """Chains of tries. A held sound or an odd stop inside one speaks for it, as tries are drawn out and broken off."""
    chains = find_chains(tries, answer(Question.TRY, tries), answer(Question.WHOLE_WORD, tries))
    held, blocked = (
        _by_frame(*rivals[question], frames) if question in rivals else np.zeros(frames)
        for question in (Question.PROLONGATION, Question.BLOCK)
    )
    inner = [slice(start + SLACK, max(end - SLACK, 0)) for start, end in zip(chains.starts, chains.ends, strict=True)]
    whole = [np.sort(held[start:end]) for start, end in zip(chains.starts, chains.ends, strict=True)]
    measures = {
        "held_chance": np.array([held[span].max(initial=0) for span in inner]),
        "block_chance": np.array([blocked[span].max(initial=0) for span in inner]),
        "held_throughout": np.array([chances[int(NOT_HELD * len(chances))] for chances in whole]),
    }
    measures["held_odds"] = logit(measures["held_chance"], 0.01)
    measures["block_odds"] = logit(measures["block_chance"], 0.01)
    return replace(chains, measures=chains.measures | measures)


def _by_frame(candidates: Candidates, chances: Floats, frames: int) -> Floats:
    """The chance of the likeliest candidate that covers each frame."""
    best = np.zeros(frames)
    lengths = candidates.ends - candidates.starts
    np.maximum.at(best, spans(candidates.starts, lengths), chances.repeat(lengths))
    return best


def _is_repetition(repetition: Floats, rival: Floats) -> Bools:
    """A rival's classifier is not fitted on the parts of a repetition, so its chance holds only if there is none."""
    return repetition >= rival * (1 - repetition)


def _either(repetition: Floats, rival: Floats) -> Floats:
    """Doubt about the type is no doubt that there is an event."""
    return repetition + rival * (1 - repetition)


def _guesses(kind: Kind, candidates: Candidates, confidences: Floats, threshold: float) -> list[Guess]:
    kept = np.flatnonzero(confidences >= threshold)
    return [Guess(kind, int(candidates.starts[i]), int(candidates.ends[i]), float(confidences[i])) for i in kept]


def _without_overlaps(guesses: list[Guess], frames: int) -> list[Event]:
    """A repetition owns the held sounds and pauses in it, and a held sound its faint parts. Else the surest wins."""

    def precedence(guess: Guess) -> tuple[bool, bool, float]:
        return guess.kind not in REPETITIONS, guess.kind == Kind.BLOCK, -guess.confidence

    taken = np.zeros(frames, dtype=bool)
    events = []
    for guess in sorted(guesses, key=precedence):
        firsts, lasts = runs(~taken[guess.start : guess.end], math.ceil(MOSTLY_FREE * (guess.end - guess.start)))
        if len(firsts):
            start = guess.start + int(firsts[0])
            end = guess.start + int(lasts[0])
            taken[start:end] = True
            events.append(Event(guess.kind, start / FRAME_RATE, end / FRAME_RATE, guess.confidence))
    return sorted(events, key=lambda event: event.start)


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


def _as_prompted(question: Question, candidates: Candidates, reading: Reading) -> Bools:
    """Whether the prompt asks for just what each candidate does."""
    if question == Question.BLOCK:
        return _at_punctuation(candidates, reading)
    if question == Question.REPETITION:
        return _as_written(candidates, reading)
    return np.zeros(len(candidates.starts), dtype=bool)


def _at_punctuation(pauses: Candidates, reading: Reading) -> Bools:
    before, after = (reading.words.take(at, mode="clip") for at in (pauses.starts - SLACK, pauses.ends + SLACK))
    return np.array([*(word.opens_phrase for word in reading.prompt), False])[after] & (before != after)


def _as_written(chains: Candidates, reading: Reading) -> Bools:
    """The prompt itself has the words twice, as in "very, very", and the reader did not go back."""
    first, again = (reading.words.take(at + SLACK, mode="clip") for at in (chains.starts, chains.ends))
    spelling = np.array([word.spelling for word in reading.prompt], dtype=object)
    went_back = total(reading.restarted, chains.starts + SLACK, chains.ends + SLACK) > 0
    return (first >= 0) & (first < again) & (spelling[first] == spelling[again]) & ~went_back
