"""The order that sclite needs in one CTM file: by id, then channel, then time. It misreads any other in silence."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

from sphinx_confidence.batch.destinations import Save
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.formats.transcript import Transcript
from sphinx_confidence.records import Result, Word


def in_ctm_order(ids: Mapping[Recording, str]) -> list[Recording]:
    """As `LC_ALL=C sort` has it."""
    return sorted(ids, key=lambda recording: (_track(recording, ids), recording.offset))


@contextmanager
def merging_parts(destination: AbstractContextManager[Save], ids: Mapping[Recording, str]) -> Iterator[Save]:
    """Parts of a file can overlap, so their words are held until its last part has come, and are written together."""
    first: tuple[Recording, Transcript] | None = None
    held: list[Word] = []

    def flush() -> None:
        if first:
            recording, transcript = first
            write(recording, replace(transcript, results=[Result(tuple(held))]))
        held.clear()

    def save(recording: Recording, transcript: Transcript) -> None:
        nonlocal first
        if first is None or _track(first[0], ids) != _track(recording, ids):
            flush()
            first = recording, transcript
        words = [replace(word, phones=()) for result in transcript.results for word in result.words]
        held.extend(words)

    with destination as write:
        yield save
        flush()


def _track(recording: Recording, ids: Mapping[Recording, str]) -> tuple[bytes, str]:
    """The first two fields of its lines."""
    channel = recording.ctm_name[1] if recording.ctm_name else str((recording.channel or 0) + 1)
    return ids[recording].encode(errors="backslashreplace"), channel
