"""Where results go: standard output, one file, a file for each recording, and the list of OOV words."""

import io
import os
import shutil
import sys
import tempfile
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path, PurePath
from typing import Any

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from sphinx_confidence.batch.inputs import folders_of
from sphinx_confidence.batch.resume import INPUT, LogEntry, ResumeLog, audio_stamp, digest
from sphinx_confidence.formats.files import atomic_write, naming_full_disk, plain_path
from sphinx_confidence.formats.outputs import Writer
from sphinx_confidence.formats.recording import Recording, Transcript
from sphinx_confidence.lexicon.g2p import bundled_dictionary, spellings
from sphinx_confidence.lexicon.text import base_word
from sphinx_confidence.records import Result, Word

Save = Callable[[Recording, Transcript], None]

SPOOL_BYTES = 1 << 20  # of one recording's output that stay in memory
LONGEST_STEM_BYTES = 200  # file systems allow a name of 255

Phones = tuple[str, ...]
OovOccurrence = tuple[Phones, str]  # the phones heard, and the words that the decoder wrote there

# For grouping OOV occurrences by sound.
LEAST_SIMILARITY = 0.6  # 1 less the edit distance over the longer length
FEWEST_PHONES = 3  # shorter strings are alike by chance
MOST_PHONES = 30  # longer ones are not a word
GROUPS_PER_KEY = 32  # keeps the time linear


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

    def occurrences(self, recording: Recording) -> list[OovOccurrence]:
        """Returns the unknown words that an earlier run found in the recording."""
        entry = self._entry(recording)
        return [(tuple(phones), words) for phones, words in (entry and entry.found) or ()]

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
        return entry.stamp == self._stamps[recording] and self._resume_log.holds(entry)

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


@dataclass(frozen=True)
class UnknownWord:
    """A group of regions that sound alike."""

    count: int
    phones: Phones  # of those heard, the nearest to all the others
    written: str  # what the decoder wrote most often


def noting_occurrences(results: Iterable[Result], seen: list[OovOccurrence]) -> Iterator[Result]:
    """Yields the results, and adds an occurrence to `seen` for each of their unknown regions."""
    for result in results:
        for region in result.oov_regions:
            words = result.words[region.first : region.last + 1]
            seen.append((region.phones, " ".join(word.word for word in words)))
        yield result


def recurring(seen: Iterable[OovOccurrence]) -> list[UnknownWord]:
    """Returns the groups of two or more occurrences that sound alike, the largest first, in whatever order seen."""
    written: dict[Phones, Counter[str]] = defaultdict(Counter)
    for phones, text in seen:
        if FEWEST_PHONES <= len(phones) <= MOST_PHONES:
            written[phones][text] += 1
    counts = {phones: words.total() for phones, words in written.items()}
    found = []
    for group in _groups(sorted(counts, key=lambda phones: (-counts[phones], phones))):
        words: Counter[str] = Counter()
        for phones in group:
            words.update(written[phones])
        if words.total() > 1:
            commonest = min(words, key=lambda text: (-words[text], text))
            found.append(UnknownWord(words.total(), _medoid(group[:GROUPS_PER_KEY], counts), commonest))
    return sorted(found, key=lambda word: (-word.count, word.phones))


def dictionary_lines(words: Sequence[UnknownWord], dictionary: Path | None = None) -> list[str]:
    """Returns lines for `--words` or a dictionary: a comment, then a proposed spelling with the phones.

    The spelling is a word of the dictionary, PocketSphinx's own by default, if one has those phones.
    """
    if not words:
        return []
    homophones = _words_that_sound_like({word.phones for word in words}, dictionary or bundled_dictionary())
    taken: set[str] = set()
    lines = []
    for number, word in enumerate(words, 1):
        proposals = (*_proposals(word.phones, homophones[word.phones]), f"unknown{number}")
        spelling = next(proposal for proposal in proposals if proposal not in taken)
        taken.add(spelling)
        lines.append(f'## {word.count} times, written as "{word.written}"')
        lines.append(f"{spelling} {' '.join(word.phones)}")
    return lines


def _words_that_sound_like(wanted: set[Phones], dictionary: Path) -> dict[Phones, list[str]]:
    found: dict[Phones, list[str]] = {phones: [] for phones in wanted}
    # Stock takes a dictionary in any encoding, and a finished run must not fail over a spelling.
    with dictionary.open(encoding="utf-8-sig", errors="replace") as file:
        for spelling, *phones in filter(None, map(str.split, file)):
            if tuple(phones) in found:
                found[tuple(phones)].append(base_word(spelling))
    return found


def _proposals(phones: Phones, homophones: list[str]) -> list[str]:
    """Returns spellings for the phones. Of the dictionary's words, the most regularly spelled comes first."""
    guesses = spellings(phones)
    regular = [guess for guess in guesses if guess in homophones]
    return [*regular, *homophones, *filter(str.isalpha, guesses)]


def _groups(ordered: list[Phones]) -> list[list[Phones]]:
    """Returns groups in which each string joined the most similar earlier leader that shares two phones in a row."""
    groups: dict[Phones, list[Phones]] = {}
    index: dict[Phones, deque[Phones]] = defaultdict(lambda: deque(maxlen=GROUPS_PER_KEY))
    for phones in ordered:
        keys = [phones[i : i + size] for size in (2, 3) for i in range(len(phones) - size + 1)]
        leaders = list(dict.fromkeys(leader for key in keys for leader in index[key]))
        match = process.extractOne(
            phones, leaders, scorer=Levenshtein.normalized_similarity, score_cutoff=LEAST_SIMILARITY
        )
        if match:
            groups[match[0]].append(phones)
        else:
            groups[phones] = [phones]
            for key in keys:
                index[key].append(phones)
    return list(groups.values())


def _medoid(group: list[Phones], counts: dict[Phones, int]) -> Phones:
    """Returns the member with the least edit distance to all the occurrences of the group."""
    return min(group, key=lambda phones: sum(counts[other] * Levenshtein.distance(phones, other) for other in group))
