"""Where results go: standard output, one file, a file for each recording, and the list of OOV words."""

import io
import os
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path, PurePath
from typing import Any

from sphinx_confidence.batch.inputs import folders_of
from sphinx_confidence.batch.oov_list import UnknownWord
from sphinx_confidence.batch.oov_places import OovOccurrence, OovPlace, excerpts, logged_occurrences, noting_occurrences
from sphinx_confidence.batch.resume import INPUT, LogEntry, ResumeLog, audio_stamp, digest
from sphinx_confidence.formats.files import atomic_write, naming_full_disk, plain_path
from sphinx_confidence.formats.outputs import Writer, page
from sphinx_confidence.formats.outputs.values import load_template, printable
from sphinx_confidence.formats.recording import Recording, Transcript
from sphinx_confidence.records import Result, Word

Save = Callable[[Recording, Transcript], None]

SPOOL_BYTES = 1 << 20  # of one recording's output that stay in memory
LONGEST_STEM_BYTES = 200  # file systems allow a name of 255
PLAYED_SECONDS = 0.5  # on each side of an unknown word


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

    def __init__(self, resume_log: ResumeLog, writer: Writer, settings: Mapping[Recording, str]) -> None:
        self._resume_log = resume_log
        self._writer = writer
        self._folder = resume_log.folder.resolve()
        self._sources = self._identify(list(settings))
        # Taken before any audio is read, so that a file that changes during the run is done again.
        self._stamps = {recording: audio_stamp(recording.path, text) for recording, text in settings.items()}
        self.outputs = self._name_outputs(list(settings))  # relative to the folder

    def pending(self) -> list[Recording]:
        """Returns the recordings whose output is missing or outdated, and may be written."""
        pending = []
        for recording, output in self.outputs.items():
            if reason := self._resume_log.obstacle(output):
                self._resume_log.left[output] = reason
            elif not self._is_done(recording):
                pending.append(recording)
        return pending

    def occurrences(self, recording: Recording) -> list[OovOccurrence] | None:
        """Returns the unknown words that an earlier run found in the recording, or None if the log does not say."""
        entry = self._entry(recording)
        try:
            return logged_occurrences(entry and entry.found)
        except TypeError:
            return None

    def save(self, recording: Recording, transcript: Transcript) -> None:
        seen: list[OovOccurrence] = []
        earlier = self._entry(recording)
        entry = LogEntry(self._sources[recording], self.outputs[recording], self._stamps[recording], seen)
        transcript = replace(transcript, results=noting_occurrences(transcript.results, seen))
        with _rendered(self._writer, transcript, self._writer.header) as data:
            self._resume_log.write(entry, data)
        if earlier and earlier.output and earlier.output != entry.output:
            self._resume_log.discard(earlier.output)

    def _entry(self, recording: Recording) -> LogEntry | None:
        return self._resume_log.entries.get(self._sources[recording])

    def _is_done(self, recording: Recording) -> bool:
        entry = self._entry(recording)
        if entry is None or entry.stamp is None or entry.output != self.outputs[recording]:
            return False
        is_current = entry.stamp == self._stamps[recording] and self.occurrences(recording) is not None
        return is_current and self._resume_log.holds(entry)

    def _identify(self, recordings: Sequence[Recording]) -> dict[Recording, str]:
        """Returns each recording's key in the resume log. Repeats of one audio with several texts are numbered."""
        sources = {}
        uses: Counter[str] = Counter()
        for recording in recordings:
            channel = [] if recording.channel is None else [recording.channel]
            source = digest(self._place(recording), recording.offset, recording.duration, self._writer.suffix, *channel)
            sources[recording] = digest(source, uses[source]) if uses[source] else source
            uses[source] += 1
        return sources

    def _place(self, recording: Recording) -> str:
        """Returns the audio's path from the folder, so that the two can move together."""
        try:
            return os.path.relpath(plain_path(recording.path), self._folder)
        except ValueError:  # on another Windows drive
            return str(plain_path(recording.path))

    def _name_outputs(self, recordings: Sequence[Recording]) -> dict[Recording, str]:
        """Returns each recording's file: the one that it has, or else its stem, with a tag if that name is not free."""
        resume_log, suffix = self._resume_log, self._writer.suffix
        stems = {recording: _stem(recording, folder) for recording, folder in folders_of(recordings).items()}
        owners = {one.output.casefold(): one.source for one in resume_log.entries.values() if one.output}
        wanted = Counter(stem.casefold() for stem in stems.values())
        outputs = {}
        for recording, stem in stems.items():
            source, plain = self._sources[recording], stem + suffix
            tagged = f"{stem}-{source[:8]}{suffix}"
            entry = self._entry(recording)
            own = entry.output if entry else None
            is_forced_back = resume_log.overwrite and own == tagged
            if own and not is_forced_back and resume_log.obstacle(own) != INPUT:
                outputs[recording] = own
            elif wanted[stem.casefold()] > 1 or owners.get(plain.casefold(), source) != source:
                outputs[recording] = tagged
            elif reason := resume_log.obstacle(plain):
                outputs[recording] = tagged
                resume_log.left[plain] = f"{reason} (the result goes to {Path(tagged).name})"
            else:
                outputs[recording] = plain
        return outputs


def _stem(recording: Recording, folder: PurePath) -> str:
    stem = os.fsencode(recording.path.stem)[:LONGEST_STEM_BYTES].decode(errors="ignore")
    return (folder / stem).as_posix() + recording.name.removeprefix(recording.path.name)


@contextmanager
def _rendered(writer: Writer, transcript: Transcript, header: str = "") -> Iterator[Any]:
    """Yields the output as a binary file, once it is whole, so that a recording that fails halfway leaves nothing."""
    with naming_full_disk(tempfile.gettempdir()), tempfile.SpooledTemporaryFile(SPOOL_BYTES) as data:
        text = io.TextIOWrapper(data, encoding="utf-8", errors="backslashreplace", newline="")
        text.write(header)
        writer.write(transcript, text)
        text.seek(0)
        yield data


def in_ctm_order(ids: Mapping[Recording, str]) -> list[Recording]:
    """Returns the recordings by id, channel and time, as `LC_ALL=C sort` would. sclite misreads any other order."""
    return sorted(ids, key=lambda recording: (_ctm_key(recording, ids), recording.offset))


@contextmanager
def merging_parts(destination: AbstractContextManager[Save], ids: Mapping[Recording, str]) -> Iterator[Save]:
    """Yields a `Save` that holds the words of a file's parts, which can overlap, and writes them together."""
    first: tuple[Recording, Transcript] | None = None
    held: list[Word] = []

    def flush() -> None:
        if first:
            recording, transcript = first
            write(recording, replace(transcript, results=[Result(tuple(held))]))
        held.clear()

    def save(recording: Recording, transcript: Transcript) -> None:
        nonlocal first
        if first is None or _ctm_key(first[0], ids) != _ctm_key(recording, ids):
            flush()
            first = recording, transcript
        words = [replace(word, phones=()) for result in transcript.results for word in result.words]
        held.extend(words)

    with destination as write:
        yield save
        flush()


def _ctm_key(recording: Recording, ids: Mapping[Recording, str]) -> tuple[bytes, str]:
    """Returns the first two fields of the recording's CTM lines."""
    channel = recording.ctm_name[1] if recording.ctm_name else str((recording.channel or 0) + 1)
    return ids[recording].encode(errors="backslashreplace"), channel


# The list of OOV words, as text and as a page.


def oov_list_text(words: Sequence[UnknownWord]) -> str:
    """Returns a file for `--words`, or a dictionary. All but the entries without an objection is comments."""
    return "".join(f"{entry_line(word)}\n{_notes(word)}" for word in words)


def entry_line(word: UnknownWord) -> str:
    return f"{'## ' if word.objection else ''}{word.spelling}\t{' '.join(word.phones)}"


def entry_heading(word: UnknownWord) -> str:
    count = "once" if len(word.places) == 1 else f"{len(word.places)} times"
    objection = f"; left out, as {printable(word.objection)}" if word.objection else ""
    return f"probability {word.probability:.2f}, {count}{objection}"


def _notes(word: UnknownWord) -> str:
    lines = [entry_heading(word), *(f"{_where(place)}  {place[1].context}" for place in word.places)]
    return "".join(f"##     {printable(' '.join(line.splitlines()))}\n" for line in lines)


def _where(place: OovPlace) -> str:
    row, occurrence = place
    minutes, tenths = divmod(round(10 * occurrence.start), 600)
    channel = "" if row.channel is None else f" channel {row.channel}"
    return f"{row.path}{channel} at {minutes}:{tenths / 10:04.1f}"


def oov_list_page(words: Sequence[UnknownWord], phones: Sequence[str], name: str) -> str:
    """Returns a page on which to hear and mend the entries. Its download has this name. `phones` are the model's."""
    spans, clips = {}, []
    end = 0.0  # the player takes the clips for parts of one recording
    for place, _, samples in excerpts((one for word in words for one in word.places), page.CLIP_RATE, PLAYED_SECONDS):
        if len(samples):
            start, end = spans[place] = end + 1, end + 1 + len(samples) / page.CLIP_RATE
            clips.append(page.AudioClip(start, end, page.as_mp3(samples.tobytes())))
    data = {"items": [], "name": name, "phones": phones, "notes": [_notes(word) for word in words]}
    template = load_template(page.__name__, "words.html")
    return template.render(words=words, spans=spans, clips=clips, heading=entry_heading, where=_where, data=data)
