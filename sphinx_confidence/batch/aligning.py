"""Many recordings aligned with their texts. A job is one recording, whose audio the worker reads."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from sphinx_confidence.api.aligning import align
from sphinx_confidence.batch.transcribing import RecordingFailed, Work
from sphinx_confidence.formats.audio import read_audio
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.parallel.pool import Outcome, outcomes
from sphinx_confidence.records import Result


def align_all(
    recordings: Sequence[Recording], options: dict[str, Any], rate: int, workers: int | None, scheduler: str | None
) -> Work:
    """Each recording with its one result, which raises `RecordingFailed` when it is read if there is none."""
    jobs = map(for_worker, recordings)
    with closing(outcomes(partial(align_recording, options, rate), jobs, workers, scheduler)) as running:
        for recording, outcome in zip(recordings, running, strict=True):
            yield recording, _results(recording, outcome)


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


def _results(recording: Recording, outcome: Outcome) -> Iterator[Result]:
    if outcome.error is None:
        yield outcome.value
    elif not recording.source and outcome.error.startswith(str(outcome.job.path)):
        raise RecordingFailed(outcome.error)
    else:
        raise RecordingFailed(f"{recording.source or recording.path}: {outcome.error}")
