"""Standard input, or recordings one after another, through a `Listener`: a result for each stretch of speech."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, cast

from sphinx_confidence.api.listener import Listener
from sphinx_confidence.batch.standard_input import raw_chunks
from sphinx_confidence.batch.transcribing import RecordingFailed, Work
from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.audio import stream_audio
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.records import Result


def listen_to_stdin(stdin: Recording, options: dict[str, Any], rate: int) -> Work:
    """`rate` is that of the samples."""
    yield stdin, _live_results(Listener(sample_rate=rate, **options))


def listen_to_all(recordings: Sequence[Recording], options: dict[str, Any], rate: int) -> Work:
    """`rate` is the acoustic model's."""
    listener = Listener(sample_rate=rate, **options)
    for recording in recordings:
        yield recording, (result.shifted(recording.offset) for result in _results(listener, recording, rate))


def _live_results(listener: Listener) -> Iterator[Result]:
    with suppress(KeyboardInterrupt):  # the usual end of a live stream; its last words are kept
        for chunk in raw_chunks(cast(Any, sys.stdin.buffer)):
            yield from listener.feed(chunk)
    yield from listener.close()


def _results(listener: Listener, recording: Recording, rate: int) -> Iterator[Result]:
    listener.reset()  # the recording before may have failed halfway
    try:
        for block in stream_audio(
            recording.path, rate, recording.offset, recording.duration, channel=recording.channel, track=recording.track
        ):
            yield from listener.feed(block)
    except InputError as error:
        raise RecordingFailed(f"{recording.source}: {error}" if recording.source else str(error)) from None
    yield from listener.close()
