"""From candidates to events: the fitted classifiers, their file, and the settling of overlaps."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

import numpy as np

from sphinx_confidence.acoustics.network import PhoneNetwork
from sphinx_confidence.arrays import Bools, Floats, logit, spans
from sphinx_confidence.confidence.modelfile import DAMAGE, default_model_path
from sphinx_confidence.confidence.sugeno import Sugeno, parse_sugeno
from sphinx_confidence.disfluency.candidates import find_blocks, find_prolongations
from sphinx_confidence.disfluency.frames import FRAME_RATE, REPETITIONS, CandidateSpans, Frames, Kind, mean, runs, total
from sphinx_confidence.disfluency.reading import SLACK, PromptAlignment, prompt_measures
from sphinx_confidence.disfluency.repetitions import find_chains, find_repetitions
from sphinx_confidence.formats.files import read_text
from sphinx_confidence.formats.media import warn_once
from sphinx_confidence.formats.recording import Event
from sphinx_confidence.records import InputError

FORMAT = 2  # recipes/disfluency/fit.py writes it
FORMAT_1_NETWORK = 2258389814  # such a file names no network, but only this one was shipped with that format

THRESHOLD = 0.5
SPEECH_REACH = 150  # frames
LEAST_SPEECH = 25  # a candidate without that much speech within reach is some other noise
MOSTLY_FREE = 0.6  # the share of a candidate that surer events must leave in one piece
NOT_HELD = 0.25  # the share of a chain of tries that a held sound may leave, and still be all of it
SAME_EVENT = 0.25  # seconds between the pieces of one event, whose ends are found a little early


class EventClass(StrEnum):
    """What a classifier gives the probability of."""

    TRY = "try"  # this speech is said again at once
    WHOLE_WORD = "whole_word"  # if so, it is whole words
    REPETITION = "repetition"  # this chain of tries is one
    PROLONGATION = "prolongation"
    BLOCK = "block"


Classifiers = Mapping[EventClass, Sugeno]
Answer = Callable[[EventClass, CandidateSpans], Floats]
CompetingSpans = Mapping[EventClass, tuple[CandidateSpans, Floats]]


@dataclass(frozen=True, eq=False)
class DisfluencyModel:
    unprompted: Classifiers
    prompted: Classifiers
    words_per_syllable: float  # for the syllables that `Frames.nuclei` finds
    fitted_with: int  # the digest of the phone network


def default_path() -> Path:
    return default_model_path().with_name("disfluency.json")


def read_model(path: Path) -> DisfluencyModel:
    text = read_text(path)
    try:
        description = json.loads(text)
        if description["format"] not in (1, FORMAT):
            raise ValueError(f"it has format {description['format']}, not 1 or {FORMAT}")
        fitted_with = FORMAT_1_NETWORK if description["format"] == 1 else int(description["fitted_with"])
        if not 0 < (ratio := float(description["words_per_syllable"])) < 10:
            raise ValueError("bad words_per_syllable")
        unprompted, prompted = (
            {event_class: parse_sugeno(description[name][event_class.value]) for event_class in EventClass}
            for name in ("unprompted", "prompted")
        )
    except (*DAMAGE, RecursionError) as error:
        raise InputError(f"{path} is damaged or no disfluency model ({error}). Copy or fit it again.") from None
    return DisfluencyModel(unprompted, prompted, ratio, fitted_with)


def read_model_for(network: PhoneNetwork, path: Path) -> DisfluencyModel:
    """The model in the file. One that was fitted with another network still works, less well, with a warning."""
    model = read_model(path)
    if model.fitted_with != network.digest:
        warn_once(
            str(path),
            "was fitted with another phone network, so its confidences are less reliable. "
            "Fit it again, in a checkout of the source: python -m recipes.disfluency.fit MANIFEST... -o FILE",
        )
    return model


@dataclass(frozen=True)
class Guess:
    """A candidate that is sure enough, but may overlap others. Times are in frames."""

    kind: Kind
    start: int
    end: int
    confidence: float


def find_candidates(frames: Frames, reading: PromptAlignment | None) -> dict[EventClass, CandidateSpans]:
    """The candidates of each class that has any."""
    unchecked = {
        EventClass.TRY: find_repetitions(frames, reading.abandoned if reading else np.zeros((0, 2), np.intp)),
        EventClass.PROLONGATION: find_prolongations(frames),
        EventClass.BLOCK: find_blocks(frames),
    }
    found = {}
    for event_class, every in unchecked.items():
        kept = every.only(total(frames.speech, every.starts - SPEECH_REACH, every.ends + SPEECH_REACH) >= LEAST_SPEECH)
        if len(kept.starts):
            added = prompt_measures(frames, reading, kept.starts, kept.ends) if reading else {}
            found[event_class] = replace(kept, measures=kept.measures | added)
    return found


def on_prompt(candidates: CandidateSpans, reading: PromptAlignment) -> Bools:
    return mean(reading.followed, candidates.starts - SLACK, candidates.ends + SLACK) > 0.5


def find_events(
    frames: Frames, reading: PromptAlignment | None, model: DisfluencyModel, threshold: float
) -> list[Event]:
    """The recording's events, in order of time."""
    return judge(find_candidates(frames, reading), len(frames), reading, model, threshold)


def judge(
    found: Mapping[EventClass, CandidateSpans],
    frames: int,
    reading: PromptAlignment | None,
    model: DisfluencyModel,
    threshold: float,
) -> list[Event]:
    """The events among the candidates of a recording that has this many frames."""

    def answer(event_class: EventClass, candidates: CandidateSpans) -> Floats:
        try:
            alone = model.unprompted[event_class](candidates.measures)
            if not reading:
                return alone
            helped = model.prompted[event_class](candidates.measures)
        except KeyError as error:
            raise InputError(f"the disfluency model has the unknown input {error}. Fit it again.") from None
        return np.where(on_prompt(candidates, reading), helped, alone) * ~_as_prompted(event_class, candidates, reading)

    competitors = find_competitors(found, answer)
    likely: list[Guess] = []
    repeated = np.zeros(frames)
    if EventClass.TRY in found:
        chains = repetition_candidates(found[EventClass.TRY], competitors, frames, answer)
        chances = answer(EventClass.REPETITION, chains)
        repeated = _by_frame(chains, chances, frames)
        competitor = np.maximum(chains.measures["held_chance"], chains.measures["block_chance"])
        one_sound = chains.measures["held_throughout"] > chances  # which resembles itself, of course
        confidences = np.where(_is_repetition(chances, competitor) & ~one_sound, _either(chances, competitor), 0)
        whole = chains.measures["whole_words"] > 0
        likely += _guesses(Kind.WORD_REPETITION, chains, confidences * whole, threshold)
        likely += _guesses(Kind.SOUND_REPETITION, chains, confidences * ~whole, threshold)
    for event_class, (candidates, chances) in competitors.items():
        repetition = mean(repeated, candidates.starts, candidates.ends)
        confidences = np.where(_is_repetition(repetition, chances), chances, _either(repetition, chances))
        likely += _guesses(Kind(event_class), candidates, confidences, threshold)
    return _joined(_without_overlaps(likely, frames))


def find_competitors(found: Mapping[EventClass, CandidateSpans], answer: Answer) -> CompetingSpans:
    """The prolongations and blocks, with their chances. A repetition can pass for either."""
    event_classes = [event_class for event_class in (EventClass.PROLONGATION, EventClass.BLOCK) if event_class in found]
    return {event_class: (found[event_class], answer(event_class, found[event_class])) for event_class in event_classes}


def repetition_candidates(
    tries: CandidateSpans, competitors: CompetingSpans, frames: int, answer: Answer
) -> CandidateSpans:
    """The chains of tries. A held sound or odd stop inside one speaks for it: tries are drawn out and broken off."""
    chains = find_chains(tries, answer(EventClass.TRY, tries), answer(EventClass.WHOLE_WORD, tries))
    held, blocked = (
        _by_frame(*competitors[event_class], frames) if event_class in competitors else np.zeros(frames)
        for event_class in (EventClass.PROLONGATION, EventClass.BLOCK)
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


def _by_frame(candidates: CandidateSpans, chances: Floats, frames: int) -> Floats:
    """The chance of the likeliest candidate that covers each frame."""
    best = np.zeros(frames)
    lengths = candidates.ends - candidates.starts
    np.maximum.at(best, spans(candidates.starts, lengths), chances.repeat(lengths))
    return best


def _is_repetition(repetition: Floats, competitor: Floats) -> Bools:
    """Whether the repetition wins. A competitor is not fitted on a repetition's parts: its chance assumes none."""
    return repetition >= competitor * (1 - repetition)


def _either(repetition: Floats, competitor: Floats) -> Floats:
    """The chance of either, since doubt about the type is no doubt that there is an event."""
    return repetition + competitor * (1 - repetition)


def _guesses(kind: Kind, candidates: CandidateSpans, confidences: Floats, threshold: float) -> list[Guess]:
    kept = np.flatnonzero(confidences >= threshold)
    return [Guess(kind, int(candidates.starts[i]), int(candidates.ends[i]), float(confidences[i])) for i in kept]


def _without_overlaps(guesses: list[Guess], frames: int) -> list[Event]:
    """The events. A repetition owns its held sounds and pauses, a held sound its faint parts; else the surest wins."""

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
    """The events joined from pieces, as a held sound wavers and a faint try goes unheard. The surest names it."""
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


def _as_prompted(event_class: EventClass, candidates: CandidateSpans, reading: PromptAlignment) -> Bools:
    """Whether the prompt asks for just what each candidate does."""
    if event_class == EventClass.BLOCK:
        return _at_punctuation(candidates, reading)
    if event_class == EventClass.REPETITION:
        return _as_written(candidates, reading)
    return np.zeros(len(candidates.starts), dtype=bool)


def _at_punctuation(pauses: CandidateSpans, reading: PromptAlignment) -> Bools:
    before, after = (reading.words.take(at, mode="clip") for at in (pauses.starts - SLACK, pauses.ends + SLACK))
    return np.array([*(word.opens_phrase for word in reading.prompt), False])[after] & (before != after)


def _as_written(chains: CandidateSpans, reading: PromptAlignment) -> Bools:
    """Whether the prompt itself has each chain's words twice, as in "very, very", and the reader did not go back."""
    first, again = (reading.words.take(at + SLACK, mode="clip") for at in (chains.starts, chains.ends))
    spelling = np.array([word.spelling for word in reading.prompt], dtype=object)
    went_back = total(reading.restarted, chains.starts + SLACK, chains.ends + SLACK) > 0
    return (first >= 0) & (first < again) & (spelling[first] == spelling[again]) & ~went_back
