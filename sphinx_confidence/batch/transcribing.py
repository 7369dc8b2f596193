"""Many recordings through the pool. A job is one stretch, so a single long file also uses every core."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from sphinx_confidence.api.stretches import Stretch, stretches
from sphinx_confidence.api.transcription import decode
from sphinx_confidence.decoding.cache import decoder_for
from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.audio import stream_audio
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.parallel.pool import Outcome, outcomes
from sphinx_confidence.records import Mode, Result

# Each recording with its results, which raise `RecordingFailed`. Read them to the end before taking the next.
Work = Generator[tuple[Recording, Iterator[Result]], None, None]


class RecordingFailed(Exception):
    """One recording's trouble, which need not stop the others."""


@dataclass(frozen=True)
class Job:
    """One stretch of a recording, and whether it is the last."""

    content: Stretch | str  # or why the audio could not be read, so that the error keeps its place in the order
    last: bool


def transcribe_all(
    recordings: Sequence[Recording], options: dict[str, Any], rate: int, workers: int | None, scheduler: str | None
) -> Work:
    """This process reads the audio and splits it. `rate` is the acoustic model's."""
    mode = Mode.GRAMMAR if options.get("jsgf") or options.get("fsg") else Mode.DICTATION  # no other changes the cuts
    jobs = (job for recording in recordings for job in _jobs(recording, rate, mode))
    with closing(outcomes(partial(_decode, options), jobs, workers, scheduler)) as running:
        for recording in recordings:
            yield recording, _results(recording, running)


def _jobs(recording: Recording, rate: int, mode: Mode) -> Iterator[Job]:
    held: Stretch | str | None = None
    try:
        blocks = stream_audio(
            recording.path, rate, recording.offset, recording.duration, channel=recording.channel, track=recording.track
        )
        for stretch in stretches(blocks, rate, mode, str(recording.path)):
            if held:
                yield Job(held, last=False)
            held = replace(stretch, start=stretch.start + recording.offset)
    except InputError as error:
        held = str(error)
    yield Job(held or "", last=True)


def _decode(options: dict[str, Any], job: Job) -> Result | None:
    return decode(decoder_for(options), job.content) if isinstance(job.content, Stretch) else None


def _results(recording: Recording, running: Iterator[Outcome]) -> Iterator[Result]:
    failure = None
    for outcome in running:
        if isinstance(outcome.job.content, str):
            failure = outcome.job.content
        elif outcome.error:
            failure = failure or f"{recording.path}, from {outcome.job.content.start:.2f} s: {outcome.error}"
        elif not failure:
            yield outcome.value
        if outcome.job.last:
            break
    if failure:
        raise RecordingFailed(f"{recording.source}: {failure}" if recording.source else failure)
