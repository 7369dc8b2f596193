"""Where OOV words were probably said: the occurrences in results, and their audio."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sphinx_confidence.arrays import Samples
from sphinx_confidence.batch.jobs import STDIN
from sphinx_confidence.formats.audio import stream_audio
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.records import InputError, Result

logger = logging.getLogger(__name__)

CONTEXT_WORDS = 4
FEWEST_PHONES = 3  # shorter strings are alike by chance
MOST_PHONES = 30  # longer strings are not a word


@dataclass(frozen=True, order=True)
class OovOccurrence:
    """One place where an unknown word was probably said. The resume log holds these."""

    start: float
    end: float
    phones: str  # with spaces between
    probability: float
    spelling: str  # or ""
    context: str  # the words around it, with its own in brackets
    is_in_text: bool = False  # its spelling is the user's, so only its phones are in doubt


OovPlace = tuple[Recording, OovOccurrence]


def place_order(place: OovPlace) -> tuple[str, str, OovOccurrence]:
    return str(place[0].path), place[0].name, place[1]


def occurrences_in(result: Result) -> Iterator[OovOccurrence]:
    """Yields the result's OOV regions, and the spoken words of an aligned text that the dictionary lacks."""

    def context(first: int, last: int) -> str:
        parts = slice(max(first - CONTEXT_WORDS, 0), first), slice(first, last + 1)
        before, own = (" ".join(word.word for word in result.words[part]) for part in parts)
        after = " ".join(word.word for word in result.words[last + 1 : last + 1 + CONTEXT_WORDS])
        return f"{before} [{own}] {after}".strip()

    for region in result.oov_regions:
        if len(region.phones) <= MOST_PHONES and (region.spelling or len(region.phones) >= FEWEST_PHONES):
            score = 0.5 if region.score is None else float(region.score)  # the generic word has none
            times, around = (float(region.start), float(region.end)), context(region.first, region.last)
            yield OovOccurrence(*times, " ".join(region.phones), score, "".join(region.spelling.split()), around)
    for i, word in enumerate(result.words):
        if word.mark == "unknown":
            phones = " ".join(phone.name for phone in word.phones)
            yield OovOccurrence(float(word.start), float(word.end), phones, 1.0, word.word, context(i, i), True)


def noting_occurrences(results: Iterable[Result], seen: list[OovOccurrence]) -> Iterator[Result]:
    """Yields the results, and adds their occurrences to `seen`."""
    for result in results:
        seen += occurrences_in(result)
        yield result


def logged_occurrences(found: Any) -> list[OovOccurrence]:
    """Returns the occurrences that a resume log holds as JSON. It raises a `TypeError` for anything else."""
    return [OovOccurrence(**fields) for fields in found]


def excerpts(places: Iterable[OovPlace], rate: int, margin: float) -> Iterator[tuple[OovPlace, float, Samples]]:
    """Yields each place whose audio can be read again, with the start and the samples of its excerpt."""
    by_recording = defaultdict(list)
    for row, occurrence in places:
        by_recording[row].append(occurrence)
    for row, occurrences in by_recording.items():
        if row is STDIN or not row.path.is_file():  # a pipe cannot be read twice
            continue
        held, position = np.zeros(0, dtype=np.int16), 0
        try:
            blocks = stream_audio(row.path, rate, row.offset, row.duration, channel=row.channel, track=row.track)
            for occurrence in sorted(occurrences):
                start = max(round((occurrence.start - margin - row.offset) * rate), 0)
                end = round((occurrence.end + margin - row.offset) * rate)
                while position + len(held) < end and (block := next(blocks, None)) is not None:
                    passed = min(start - position, len(held))
                    held, position = np.concatenate([held[passed:], block]), position + passed
                yield (row, occurrence), row.offset + start / rate, held[start - position : end - position]
        except InputError as error:
            logger.warning("The list of unknown words lacks audio: %s", error)
