"""Where transcripts go: standard output, one file, or a file for each recording."""

import io
import os
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path, PurePath
from typing import Any

from sphinx_confidence.batch.ledger import INPUT, Ledger, Receipt, audio_stamp, digest
from sphinx_confidence.batch.names import folders_of, plain_path
from sphinx_confidence.batch.unknown_words import Sighting, noting_sightings
from sphinx_confidence.formats.atomic import atomic_write, naming_full_disk
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.formats.transcript import Transcript
from sphinx_confidence.formats.writers import Writer

Save = Callable[[Recording, Transcript], None]

IN_MEMORY = 1 << 20  # bytes of one recording's output
LONGEST_STEM = 200  # bytes; file systems allow a name of 255


@contextmanager
def to_stdout(writer: Writer) -> Iterator[Save]:
    def save(_: Recording, transcript: Transcript) -> None:
        results = iter(transcript.results)
        first = list(islice(results, 1))  # so that a file that cannot be read prints nothing
        writer.write(replace(transcript, results=chain(first, results)), sys.stdout)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    with naming_full_disk("standard output"):
        sys.stdout.write(writer.header)
        yield save
        sys.stdout.flush()


@contextmanager
def to_file(writer: Writer, path: Path) -> Iterator[Save]:
    def save(_: Recording, transcript: Transcript) -> None:
        with _rendered(writer, transcript) as data, naming_full_disk(path):
            shutil.copyfileobj(data, file)

    with atomic_write(path, "wb") as file:
        file.write(writer.header.encode())
        yield save


class ResultFolder:
    """A file for each recording: names it, knows if it is up to date, and saves it.

    `settings` holds, for each recording, a text that changes whenever its output would, for the same audio.
    """

    def __init__(self, ledger: Ledger, writer: Writer, settings: Mapping[Recording, str]) -> None:
        self._ledger = ledger
        self._writer = writer
        self._folder = ledger.folder.resolve()
        self._sources = self._identify(list(settings))
        # Taken before any audio is read, so that a file that changes during the run is done again.
        self._stamps = {recording: audio_stamp(recording.path, text) for recording, text in settings.items()}
        self.outputs = self._name_outputs(list(settings))  # relative to the folder

    def pending(self) -> list[Recording]:
        """Returns the recordings whose output is missing or outdated, and may be written."""
        pending = []
        for recording, output in self.outputs.items():
            if reason := self._ledger.obstacle(output):
                self._ledger.left[output] = reason
            elif not self._is_done(recording):
                pending.append(recording)
        return pending

    def sightings(self, recording: Recording) -> list[Sighting]:
        """Returns the unknown words that an earlier run found in the recording."""
        receipt = self._receipt(recording)
        return [(tuple(phones), words) for phones, words in (receipt and receipt.found) or ()]

    def save(self, recording: Recording, transcript: Transcript) -> None:
        seen: list[Sighting] = []
        earlier = self._receipt(recording)
        receipt = Receipt(self._sources[recording], self.outputs[recording], self._stamps[recording], seen)
        transcript = replace(transcript, results=noting_sightings(transcript.results, seen))
        with _rendered(self._writer, transcript, self._writer.header) as data:
            self._ledger.write(receipt, data)
        if earlier and earlier.output and earlier.output != receipt.output:
            self._ledger.discard(earlier.output)

    def _receipt(self, recording: Recording) -> Receipt | None:
        return self._ledger.receipts.get(self._sources[recording])

    def _is_done(self, recording: Recording) -> bool:
        receipt = self._receipt(recording)
        if receipt is None or receipt.stamp is None or receipt.output != self.outputs[recording]:
            return False
        return receipt.stamp == self._stamps[recording] and self._ledger.holds(receipt)

    def _identify(self, recordings: Sequence[Recording]) -> dict[Recording, str]:
        """A manifest can list the same audio with several texts, so repeats are numbered."""
        sources = {}
        uses: Counter[str] = Counter()
        for recording in recordings:
            channel = [] if recording.channel is None else [recording.channel]
            source = digest(self._place(recording), recording.offset, recording.duration, self._writer.suffix, *channel)
            sources[recording] = digest(source, uses[source]) if uses[source] else source
            uses[source] += 1
        return sources

    def _place(self, recording: Recording) -> str:
        """Relative, so that the audio and the folder can move together."""
        try:
            return os.path.relpath(plain_path(recording), self._folder)
        except ValueError:  # on another Windows drive
            return str(plain_path(recording))

    def _name_outputs(self, recordings: Sequence[Recording]) -> dict[Recording, str]:
        """A recording keeps the file that it has. A name that another wants or owns, or a user's file, gets a tag."""
        ledger, suffix = self._ledger, self._writer.suffix
        stems = {recording: _stem(recording, folder) for recording, folder in folders_of(recordings).items()}
        owners = {one.output.casefold(): one.source for one in ledger.receipts.values() if one.output}
        wanted = Counter(stem.casefold() for stem in stems.values())
        outputs = {}
        for recording, stem in stems.items():
            source, plain = self._sources[recording], stem + suffix
            tagged = f"{stem}-{source[:8]}{suffix}"
            receipt = self._receipt(recording)
            own = receipt.output if receipt else None
            is_forced_back = ledger.overwrite and own == tagged
            if own and not is_forced_back and ledger.obstacle(own) != INPUT:
                outputs[recording] = own
            elif wanted[stem.casefold()] > 1 or owners.get(plain.casefold(), source) != source:
                outputs[recording] = tagged
            elif reason := ledger.obstacle(plain):
                outputs[recording] = tagged
                ledger.left[plain] = f"{reason} (the result goes to {Path(tagged).name})"
            else:
                outputs[recording] = plain
        return outputs


def _stem(recording: Recording, folder: PurePath) -> str:
    stem = os.fsencode(recording.path.stem)[:LONGEST_STEM].decode(errors="ignore")
    return (folder / stem).as_posix() + recording.name.removeprefix(recording.path.name)


@contextmanager
def _rendered(writer: Writer, transcript: Transcript, header: str = "") -> Iterator[Any]:
    """Yields the output as a binary file, once it is whole, so that a recording that fails halfway leaves nothing."""
    with naming_full_disk(tempfile.gettempdir()), tempfile.SpooledTemporaryFile(IN_MEMORY) as data:
        text = io.TextIOWrapper(data, encoding="utf-8", errors="backslashreplace", newline="")
        text.write(header)
        writer.write(transcript, text)
        text.seek(0)
        yield data
