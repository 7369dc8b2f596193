"""One call from audio to events."""

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sphinx_confidence.arrays import Samples
from sphinx_confidence.disfluency.events import THRESHOLD, find_events
from sphinx_confidence.disfluency.frames import RATE, analyse, default_analyser
from sphinx_confidence.disfluency.model import default_path, read_model_for
from sphinx_confidence.disfluency.prompt import parse_prompt
from sphinx_confidence.disfluency.reading import follow
from sphinx_confidence.disfluency.summary import Summary, summarise, with_words, words_read
from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.audio import Audio, stream_audio
from sphinx_confidence.formats.transcript import Event
from sphinx_confidence.records import Word

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Disfluencies:
    events: tuple[Event, ...]  # in order of time; each `type` is a `Kind`
    summary: Summary
    words: tuple[Word, ...]  # of the prompt, from the first one read to the last; they have no confidence
    seconds: float


def find_disfluencies(
    audio: Audio,
    text: str | None = None,
    *,
    sample_rate: int | None = None,
    channel: int | None = None,
    track: int | None = None,
    threshold: float = THRESHOLD,
    model: str | os.PathLike[str] | None = None,
) -> Disfluencies:
    """The repetitions, prolongations and blocks in a file or an array.

    `text` is the prompt, if one was read. `sample_rate` is an array's own rate, if it is not 16 kHz. Events with a
    confidence of `threshold` or more are kept. `model` is a file from `python -m sphinx_confidence.disfluency.fit`.
    """
    if not 0 < threshold <= 1:
        raise InputError(f"the threshold is {threshold}. Give a confidence above 0 and up to 1.")
    analyser = default_analyser()
    fitted = read_model_for(analyser.network, Path(model or default_path()))
    prompt = None if text is None else parse_prompt(text, analyser)
    lengths = []

    def blocks() -> Iterator[Samples]:
        for block in stream_audio(audio, RATE, sample_rate=sample_rate, channel=channel, track=track):
            lengths.append(len(block))
            yield block

    frames = analyse(blocks(), analyser)
    seconds = sum(lengths) / RATE
    if not len(frames.nuclei):
        logger.warning("No speech was found in the recording.")
        return Disfluencies((), summarise(frames, (), None, fitted.words_per_syllable, seconds), (), seconds)
    reading = follow(frames, prompt, analyser) if prompt else None
    if prompt and not (reading and reading.followed[frames.nuclei].mean() >= 0.5):
        logger.warning("Most of the speech does not follow the prompt, and is judged without it.")
    events = find_events(frames, reading, fitted, threshold)
    summary = summarise(frames, events, reading, fitted.words_per_syllable, seconds)
    if reading is None:
        return Disfluencies(tuple(events), summary, (), seconds)
    return Disfluencies(tuple(with_words(events, reading)), summary, tuple(words_read(reading)), seconds)
