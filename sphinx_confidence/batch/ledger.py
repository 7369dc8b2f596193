"""An output folder's record of what each file was made from, so that a rerun can resume and spoils nothing."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from sphinx_confidence.batch.journal import Journal, audio_stamp, digest
from sphinx_confidence.batch.names import folders_of, plain_path
from sphinx_confidence.batch.unknown_words import Sighting
from sphinx_confidence.formats.recording import Recording

NAME = ".sphinx-confidence-ledger"
LONGEST_STEM = 200  # bytes; file systems allow a name of 255


@dataclass(frozen=True)
class Receipt:
    """One line of the ledger."""

    source: str  # a digest of the recording's place and the output's suffix
    output: str  # relative to the folder
    stamp: str | None  # a digest of the settings and the state of the audio; None until the output is whole
    sightings: Sequence[Sighting] = ()


class Ledger:
    """Names each recording's output, and knows if it is up to date. A source's last receipt counts.

    `settings` holds, for each recording, a text that changes whenever its output would, for the same audio.
    """

    def __init__(self, folder: Path, suffix: str, settings: Mapping[Recording, str]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder.resolve()
        self._journal = Journal(self._folder / NAME)
        self._receipts = self._read()
        self._sources = self._identify(list(settings), suffix)
        # Taken before any audio is read, so that a file that changes during the run is done again.
        self._stamps = {recording: audio_stamp(recording.path, text) for recording, text in settings.items()}
        self._outputs = self._name_outputs(list(settings), suffix)

    def is_done(self, recording: Recording) -> bool:
        receipt = self._receipts.get(self._sources[recording])
        if receipt is None or receipt.stamp is None:
            return False
        return receipt.stamp == self._stamps[recording] and self.path(recording).is_file()

    def sightings(self, recording: Recording) -> list[Sighting]:
        return [(tuple(phones), words) for phones, words in self._receipts[self._sources[recording]].sightings]

    def path(self, recording: Recording) -> Path:
        return self._folder / self._outputs[recording]

    def claim(self, recording: Recording) -> None:
        """Call before writing, so that after a kill the file is known to be ours and is not taken as done."""
        self._journal.add(asdict(Receipt(self._sources[recording], self._outputs[recording], None)))

    def finish(self, recording: Recording, sightings: Sequence[Sighting]) -> None:
        receipt = Receipt(self._sources[recording], self._outputs[recording], self._stamps[recording], sightings)
        self._journal.add(asdict(receipt))

    def _read(self) -> dict[str, Receipt]:
        receipts = {}
        for fields in self._journal:
            with suppress(TypeError):
                receipt = Receipt(**fields)
                output = Path(receipt.output)
                if not output.anchor and ".." not in output.parts:
                    receipts[receipt.source] = receipt
        return receipts

    def _identify(self, recordings: Sequence[Recording], suffix: str) -> dict[Recording, str]:
        """A manifest can list the same audio with several texts, so repeats are numbered."""
        sources = {}
        uses: Counter[str] = Counter()
        for recording in recordings:
            channel = [] if recording.channel is None else [recording.channel]
            source = digest(self._place(recording), recording.offset, recording.duration, suffix, *channel)
            sources[recording] = digest(source, uses[source]) if uses[source] else source
            uses[source] += 1
        return sources

    def _place(self, recording: Recording) -> str:
        """Relative, so that the audio and the folder can move together."""
        try:
            return os.path.relpath(plain_path(recording), self._folder)
        except ValueError:  # on another Windows drive
            return str(plain_path(recording))

    def _name_outputs(self, recordings: Sequence[Recording], suffix: str) -> dict[Recording, str]:
        """A recording keeps the file that it has. A name that another wants or owns, or a user's file, is avoided."""
        outputs = {}
        wanted = {}
        for recording, folder in folders_of(recordings).items():
            if receipt := self._receipts.get(self._sources[recording]):
                outputs[recording] = receipt.output
            else:
                stem = os.fsencode(recording.path.stem)[:LONGEST_STEM].decode(errors="ignore")
                wanted[recording] = (folder / stem).as_posix() + recording.name.removeprefix(recording.path.name)
        uses = Counter(receipt.output.casefold() for receipt in self._receipts.values())
        uses.update((stem + suffix).casefold() for stem in wanted.values())
        for recording, stem in wanted.items():
            free = uses[(stem + suffix).casefold()] == 1 and not os.path.lexists(self._folder / (stem + suffix))
            tag = "" if free else f"-{self._sources[recording][:8]}"
            outputs[recording] = stem + tag + suffix
        return outputs
