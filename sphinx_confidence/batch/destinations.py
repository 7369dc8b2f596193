"""Where transcripts go: standard output, one file, or a file for each recording."""

import io
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from sphinx_confidence.batch.ledger import Ledger
from sphinx_confidence.batch.unknown_words import Sighting
from sphinx_confidence.formats.atomic import atomic_write
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.formats.transcript import Transcript
from sphinx_confidence.formats.writers import Writer

# The last argument fills up as the transcript's results are read.
Save = Callable[[Recording, Transcript, Sequence[Sighting]], None]

IN_MEMORY = 1 << 20  # bytes of one recording's output


@contextmanager
def to_stdout(writer: Writer) -> Iterator[Save]:
    def save(_: Recording, transcript: Transcript, __: Sequence[Sighting]) -> None:
        results = iter(transcript.results)
        first = list(islice(results, 1))  # so that a file that cannot be read prints nothing
        writer.write(replace(transcript, results=chain(first, results)), sys.stdout)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    sys.stdout.write(writer.header)
    yield save


@contextmanager
def to_file(writer: Writer, path: Path) -> Iterator[Save]:
    def save(_: Recording, transcript: Transcript, __: Sequence[Sighting]) -> None:
        with _rendered(writer, transcript) as text:
            shutil.copyfileobj(text, file)

    with atomic_write(path) as file:
        file.write(writer.header)
        yield save


@contextmanager
def to_folder(writer: Writer, ledger: Ledger) -> Iterator[Save]:
    def save(recording: Recording, transcript: Transcript, sightings: Sequence[Sighting]) -> None:
        with _rendered(writer, transcript) as text:
            ledger.claim(recording)
            with atomic_write(ledger.path(recording)) as file:
                file.write(writer.header)
                shutil.copyfileobj(text, file)
        ledger.finish(recording, sightings)

    yield save


@contextmanager
def _rendered(writer: Writer, transcript: Transcript) -> Iterator[Any]:
    """Set aside until it is whole, so that a recording that fails halfway leaves nothing."""
    text: Any
    with tempfile.SpooledTemporaryFile(
        IN_MEMORY, "w+", encoding="utf-8", errors="backslashreplace", newline=""
    ) as text:
        writer.write(transcript, text)
        text.seek(0)
        yield text
