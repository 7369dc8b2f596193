"""An output folder's record of what each file was made from, so that a rerun can resume and spoils nothing."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from sphinx_confidence.batch.inputs import plain_path, relative_names
from sphinx_confidence.batch.unknown_words import Sighting
from sphinx_confidence.decoding.cache import file_stamp
from sphinx_confidence.formats.recording import Recording

NAME = ".sphinx-confidence-ledger"
LONGEST_STEM = 200  # bytes; file systems allow a name of 255


@dataclass(frozen=True)
class Entry:
    source: str  # a digest of the recording's place and the output's suffix
    output: str  # relative to the folder
    stamp: str | None  # a digest of the settings and the state of the audio; None until the output is whole
    sightings: Sequence[Sighting] = ()


class Ledger:
    """JSON lines that are only ever added to. A source's last entry counts."""

    def __init__(self, folder: Path, suffix: str, settings: str, recordings: Sequence[Recording]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder.resolve()
        self._entries = self._read()
        self._sources = {
            rec: _digest(os.path.relpath(plain_path(rec), self._folder), rec.offset, rec.duration, suffix, rec.channel)
            for rec in recordings
        }
        # Taken before any audio is read, so that a file that changes during the run is done again.
        self._stamps = {rec: _stamp(rec, settings) for rec in recordings}
        self._outputs = self._name_outputs(recordings, suffix)

    def is_done(self, recording: Recording) -> bool:
        entry = self._entries.get(self._sources[recording])
        return bool(entry and entry.stamp and entry.stamp == self._stamps[recording]) and self.path(recording).is_file()

    def sightings(self, recording: Recording) -> list[Sighting]:
        return [(tuple(phones), words) for phones, words in self._entries[self._sources[recording]].sightings]

    def path(self, recording: Recording) -> Path:
        return self._folder / self._outputs[recording]

    def claim(self, recording: Recording) -> None:
        """Call before writing, so that after a kill the file is known to be ours and is not taken as done."""
        self._add(Entry(self._sources[recording], self._outputs[recording], None))

    def finish(self, recording: Recording, sightings: Sequence[Sighting]) -> None:
        self._add(Entry(self._sources[recording], self._outputs[recording], self._stamps[recording], sightings))

    def _add(self, entry: Entry) -> None:
        with (self._folder / NAME).open("a", encoding="ascii") as file:
            file.write("\n" + json.dumps(asdict(entry)))  # a line that a kill cut short does not spoil this one

    def _read(self) -> dict[str, Entry]:
        entries = {}
        with suppress(FileNotFoundError), (self._folder / NAME).open("rb") as file:
            for line in file:
                with suppress(ValueError, TypeError):
                    entry = Entry(**json.loads(line))
                    if not Path(entry.output).anchor and ".." not in Path(entry.output).parts:
                        entries[entry.source] = entry
        return entries

    def _name_outputs(self, recordings: Sequence[Recording], suffix: str) -> dict[Recording, str]:
        """A recording keeps the file that it has. A name that another wants or owns, or a user's file, is avoided."""
        outputs, wanted = {}, {}
        for recording, name in relative_names(recordings).items():
            if entry := self._entries.get(self._sources[recording]):
                outputs[recording] = entry.output
            else:
                stem = os.fsencode(recording.path.stem)[:LONGEST_STEM].decode(errors="ignore")
                wanted[recording] = (name.parent / stem).as_posix() + name.name.removeprefix(recording.path.name)
        uses = Counter(entry.output.casefold() for entry in self._entries.values())
        uses.update((stem + suffix).casefold() for stem in wanted.values())
        for recording, stem in wanted.items():
            free = uses[(stem + suffix).casefold()] == 1 and not os.path.lexists(self._folder / (stem + suffix))
            outputs[recording] = stem + ("" if free else f"-{self._sources[recording][:8]}") + suffix
        return outputs


def _stamp(recording: Recording, settings: str) -> str | None:
    try:
        return _digest(settings, file_stamp(recording.path)[1:])
    except OSError:  # reported when it is read
        return None


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:24]
