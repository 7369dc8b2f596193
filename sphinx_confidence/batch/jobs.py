"""Many recordings to their results: transcribed or aligned in the pool, or heard by a `Listener`."""

import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, cast

from sphinx_confidence.api.aligning import align
from sphinx_confidence.api.listener import Listener
from sphinx_confidence.api.transcription import Stretch, decode, stretches
from sphinx_confidence.arrays import Samples
from sphinx_confidence.batch.inputs import raw_chunks
from sphinx_confidence.batch.pool import outcomes
from sphinx_confidence.batch.workers import Outcome
from sphinx_confidence.decoder.searches import GRAMMAR_KEYS
from sphinx_confidence.decoder.starting import decoder_for
from sphinx_confidence.formats.audio import read_audio, stream_audio
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.records import InputError, Mode, Result

STDIN = Recording(Path("stdin"), "")

# Each recording with its results, which raise `RecordingFailed`. Read them to the end before taking the next.
Work = Generator[tuple[Recording, Iterator[Result]], None, None]


class RecordingFailed(Exception):
    """One recording's trouble, which need not stop the others. Its message names the row, or else the file."""

    def __init__(self, recording: Recording, reason: str) -> None:
        names_file = reason.startswith((str(recording.path), str(recording.path.absolute())))
        place = recording.source or ("" if names_file else recording.path)
        super().__init__(f"{place}: {reason}" if place else reason)
        self.reason = reason


@dataclass(frozen=True)
class Job:
    """A stretch to decode or a recording to align, and whether it is its recording's last job."""

    content: Stretch | Recording | str  # or why the audio could not be read, so that the error keeps its place
    last: bool = True


@dataclass(frozen=True)
class Batch:
    """The settings that a command's recordings share, and the ways to get their results."""

    options: dict[str, Any]  # of `Decoder`
    rate: int  # the acoustic model's, or that of the samples on standard input
    workers: int | None = None
    scheduler: str | None = None
    is_single: bool = False  # the command has one recording, so that a crash can harm no other

    def transcribe(self, recordings: Sequence[Recording]) -> Work:
        """Returns a result for each stretch. This process splits the audio, so one long file also uses every core."""
        return self._in_pool(recordings, (job for recording in recordings for job in self._stretch_jobs(recording)))

    def align(self, recordings: Sequence[Recording]) -> Work:
        """Returns one result for each recording, whose audio the worker reads."""
        # A cluster's worker has a working directory of its own.
        return self._in_pool(recordings, (Job(replace(row, path=row.path.absolute())) for row in recordings))

    def listen(self, recordings: Sequence[Recording]) -> Work:
        """Yields a result for each stretch of speech, however short the recording."""
        listener = Listener(sample_rate=self.rate, **self.options)
        for recording in recordings:
            yield recording, _heard_live(listener) if recording is STDIN else self._heard(listener, recording)

    def _in_pool(self, recordings: Sequence[Recording], jobs: Iterator[Job]) -> Work:
        first = list(islice(jobs, 1))
        workers = 0 if self.is_single and first and first[0].last else self.workers  # one job is not worth a worker
        with closing(outcomes(self._run, chain(first, jobs), workers, self.scheduler)) as running:
            for recording in recordings:
                yield recording, _results(recording, running)

    def _run(self, job: Job) -> Result:
        if isinstance(job.content, Stretch):
            return decode(decoder_for(self.options), job.content)
        if isinstance(job.content, Recording):
            return align_recording(self.options, self.rate, job.content)
        raise InputError(job.content)

    def _stretch_jobs(self, recording: Recording) -> Iterator[Job]:
        has_grammar = any(map(self.options.get, GRAMMAR_KEYS))
        mode = Mode.GRAMMAR if has_grammar else Mode.DICTATION  # no other mode changes the cuts
        held: Stretch | str | None = None
        try:
            for stretch in stretches(self._blocks(recording), self.rate, mode, str(recording.path)):
                if held:
                    yield Job(held, last=False)
                held = replace(stretch, start=stretch.start + recording.offset)
        except InputError as error:
            held = str(error)
        yield Job(held or "")

    def _heard(self, listener: Listener, recording: Recording) -> Iterator[Result]:
        listener.reset()  # the recording before may have failed halfway
        try:
            for block in self._blocks(recording):
                yield from (result.shifted(recording.offset) for result in listener.feed(block))
        except InputError as error:
            raise RecordingFailed(recording, str(error)) from None
        yield from (result.shifted(recording.offset) for result in listener.close())

    def _blocks(self, row: Recording) -> Iterator[Samples]:
        return stream_audio(row.path, self.rate, row.offset, row.duration, channel=row.channel, track=row.track)


def align_recording(options: dict[str, Any], rate: int, recording: Recording) -> Result:
    """Returns the recording's alignment, timed from the start of its file. `rate` is the acoustic model's."""
    channel, track = recording.channel, recording.track
    if not recording.offset and recording.duration is None:
        return align(recording.path, recording.text, channel=channel, track=track, **options)
    samples = read_audio(recording.path, rate, recording.offset, recording.duration, channel=channel, track=track)
    return align(samples, recording.text, **options).shifted(recording.offset)


def _results(recording: Recording, running: Iterator[Outcome]) -> Iterator[Result]:
    """Yields the results of the recording's jobs. It takes all their outcomes, even after one has failed."""
    failure = None
    for outcome in running:
        content = outcome.job.content
        if failure is None and outcome.error is None:
            yield outcome.value
        elif failure is None:
            place = f"{recording.path}, from {content.start:.2f} s: " if isinstance(content, Stretch) else ""
            failure = f"{place}{outcome.error}"
        if outcome.job.last:
            break
    if failure is not None:
        raise RecordingFailed(recording, failure)


def _heard_live(listener: Listener) -> Iterator[Result]:
    with suppress(KeyboardInterrupt):  # the usual end of a live stream; its last words are kept
        for chunk in raw_chunks(cast(Any, sys.stdin.buffer)):
            yield from listener.feed(chunk)
    yield from listener.close()
