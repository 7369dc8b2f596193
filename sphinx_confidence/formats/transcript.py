"""What every writer takes: the results for one recording."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sphinx_confidence.records import Result


@dataclass(frozen=True)
class Event:
    """Something timed that is not a word, such as a repetition. Events may overlap."""

    type: str
    start: float
    end: float
    confidence: float | None
    word: str | None = None


@dataclass(frozen=True)
class Transcript:
    """All times count from the start of the file, even when only a part of it was decoded."""

    path: Path | None  # the audio; None if it cannot be read again, as on standard input
    name: str
    results: Iterable[Result]  # one for each stretch of speech, in order; read once
    offset: float = 0.0
    duration: float | None = None  # None: to the end of the file
    events: Sequence[Event] = ()
    summary: Mapping[str, float | None] = field(default_factory=dict)
    channel: int | None = None  # counted from 0; None: the mix of all
    track: int | None = None  # counted from 0; None: the English or main one
    ctm_channel: str | None = None  # as references name it; None: `channel`, counted from 1
