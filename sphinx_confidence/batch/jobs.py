"""Many recordings to their results: transcribed or aligned in the pool, or heard by a `Listener`."""

import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

from sphinx_confidence.api.aligning import align
from sphinx_confidence.api.listener import Listener
from sphinx_confidence.api.transcription import Stretch, decode, stretches
from sphinx_confidence.batch.inputs import raw_chunks
from sphinx_confidence.batch.pool import outcomes
from sphinx_confidence.batch.workers import Outcome
from sphinx_confidence.decoder.starting import decoder_for
from sphinx_confidence.formats.audio import read_audio, stream_audio
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.records import InputError, Mode, Result

# Many recordings through the pool. A job is one stretch, so a single long file also uses every core.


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
            yield recording, _transcribed(recording, running)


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


def _transcribed(recording: Recording, running: Iterator[Outcome]) -> Iterator[Result]:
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


# Many recordings aligned with their texts. A job is one recording, whose audio the worker reads.


def align_all(
    recordings: Sequence[Recording], options: dict[str, Any], rate: int, workers: int | None, scheduler: str | None
) -> Work:
    """Each recording with its one result, which raises `RecordingFailed` when it is read if there is none."""
    jobs = map(for_worker, recordings)
    with closing(outcomes(partial(align_recording, options, rate), jobs, workers, scheduler)) as running:
        for recording, outcome in zip(recordings, running, strict=True):
            yield recording, _aligned(recording, outcome)


def for_worker(recording: Recording) -> Recording:
    """A cluster's worker has a working directory of its own."""
    return replace(recording, path=recording.path.absolute())


def align_recording(options: dict[str, Any], rate: int, recording: Recording) -> Result:
    """Times count from the start of the file. `rate` is the acoustic model's."""
    channel, track = recording.channel, recording.track
    if not recording.offset and recording.duration is None:
        return align(recording.path, recording.text, channel=channel, track=track, **options)
    samples = read_audio(recording.path, rate, recording.offset, recording.duration, channel=channel, track=track)
    return align(samples, recording.text, **options).shifted(recording.offset)


def _aligned(recording: Recording, outcome: Outcome) -> Iterator[Result]:
    if outcome.error is None:
        yield outcome.value
    elif not recording.source and outcome.error.startswith(str(outcome.job.path)):
        raise RecordingFailed(outcome.error)
    else:
        raise RecordingFailed(f"{recording.source or recording.path}: {outcome.error}")


# Standard input, or recordings one after another, through a `Listener`: a result for each stretch of speech.


def listen_to_stdin(stdin: Recording, options: dict[str, Any], rate: int) -> Work:
    """`rate` is that of the samples."""
    yield stdin, _live_results(Listener(sample_rate=rate, **options))


def listen_to_all(recordings: Sequence[Recording], options: dict[str, Any], rate: int) -> Work:
    """`rate` is the acoustic model's."""
    listener = Listener(sample_rate=rate, **options)
    for recording in recordings:
        yield recording, (result.shifted(recording.offset) for result in _listened(listener, recording, rate))


def _live_results(listener: Listener) -> Iterator[Result]:
    with suppress(KeyboardInterrupt):  # the usual end of a live stream; its last words are kept
        for chunk in raw_chunks(cast(Any, sys.stdin.buffer)):
            yield from listener.feed(chunk)
    yield from listener.close()


def _listened(listener: Listener, recording: Recording, rate: int) -> Iterator[Result]:
    listener.reset()  # the recording before may have failed halfway
    try:
        for block in stream_audio(
            recording.path, rate, recording.offset, recording.duration, channel=recording.channel, track=recording.track
        ):
            yield from listener.feed(block)
    except InputError as error:
        raise RecordingFailed(f"{recording.source}: {error}" if recording.source else str(error)) from None
    yield from listener.close()
