"""What every manifest reader gives, a `Recording`, and what every writer takes, a `Transcript`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sphinx_confidence.records import Result


@dataclass(frozen=True)
class Recording:
    """An audio file, or a part of one, and what is said there."""

    path: Path
    text: str  # as written; empty if nothing is said
    speaker: str | None = None
    offset: float = 0.0  # seconds; with `duration`, a part of the file
    duration: float | None = None  # None: to the end of the file
    source: str = ""  # "manifest:line", for messages
    tables: tuple[Path, ...] = field(default=(), compare=False)  # the files of a corpus that spreads a row over several
    channel: int | None = None  # counted from 0; None: the mix of all
    track: int | None = None  # among the file's sound tracks, counted from 0; None: the English or main one
    ctm_name: tuple[str, str] | None = None  # the file and channel that the corpus's references call it

    @property
    def name(self) -> str:
        """The file's name with the channel and the offset, which is the same on every machine."""
        channel = "" if self.channel is None else f"#{self.channel}"
        offset = f"@{self.offset}" if self.offset else ""
        return self.path.name + channel + offset

    @property
    def group(self) -> str:
        """What splits and bootstraps keep together: the speaker, or the file when that is unknown."""
        return self.speaker or self.path.name


def files_of(recordings: Iterable[Recording]) -> set[Path]:
    """Returns the recordings' audio files, and the files that their rows came from."""
    return {file for row in recordings for file in (row.path, Path(row.source.rpartition(":")[0]), *row.tables)}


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
    """The results for one recording. All times count from the start of the file, even if only a part was decoded."""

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
