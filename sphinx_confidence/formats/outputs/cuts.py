"""A NeMo manifest with a row for each sentence, which cuts a long recording into a data set."""

import json
import logging
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any, TextIO

from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.outputs.sentences import Words, sentences, split_to_fit, spoken, text_of
from sphinx_confidence.formats.outputs.values import number, seconds
from sphinx_confidence.formats.transcript import Transcript
from sphinx_confidence.records import Result

LONGEST_ROW = 30.0  # seconds
MARGIN = 0.1  # seconds on each side, so that a cut keeps the soft edges of its words

logger = logging.getLogger(__name__)


def write(transcript: Transcript, out: TextIO) -> None:
    if transcript.path is None:
        raise InputError("a manifest names its audio file, and standard input has none. Save the audio first.")
    audio: dict[str, Any] = {"audio_filepath": str(transcript.path.absolute())}
    if transcript.channel is not None:
        audio["channel_selector"] = transcript.channel
    if transcript.track is not None:
        audio["sound_track"] = transcript.track
    for result in transcript.results:
        for row in _rows(result, transcript.name):
            out.write(json.dumps(audio | row, ensure_ascii=False) + "\n")
        out.flush()


def _rows(result: Result, name: str) -> Iterator[dict[str, Any]]:
    parts = [part for sentence in sentences(result.words) for part in split_to_fit(sentence, _fits)]
    read = [part for part in parts if spoken(part)]
    if len(read) < len(parts):
        logger.warning(
            "%s: %d of %d sentences were not spoken, and get no row.", name, len(parts) - len(read), len(parts)
        )
    for words, (start, end) in zip(read, _bounds(read, result), strict=True):
        yield {
            "offset": seconds(start),
            "duration": seconds(seconds(end) - seconds(start)),
            "text": text_of(words),
            "confidence": number(_confidence(words, start, end, result)),
        }


def _fits(words: Words) -> bool:
    said = spoken(words)
    return not said or said[-1].end - said[0].start <= LONGEST_ROW - 2 * MARGIN


def _bounds(rows: list[Words], result: Result) -> Iterator[tuple[float, float]]:
    """Each row's speech with a margin, which ends halfway to the next row at most."""
    starts = [spoken(words)[0].start for words in rows]
    ends = [spoken(words)[-1].end for words in rows]
    for index, (start, end) in enumerate(zip(starts, ends, strict=True)):
        room_before = (start - ends[index - 1]) / 2 if index else start - result.start
        room_after = (starts[index + 1] - end) / 2 if index + 1 < len(rows) else result.end - end
        yield start - _margin(room_before), end + _margin(room_after)


def _margin(room: float) -> float:
    return min(max(room, 0.0), MARGIN)


def _confidence(words: Words, start: float, end: float, result: Result) -> float | None:
    """That the audio says the text, no more and no less."""
    extra = result.extra_speech
    next_extra = bisect_right(extra, start, key=lambda speech: speech.end)
    holds_extra = next_extra < len(extra) and extra[next_extra].start < end
    if holds_extra or len(spoken(words)) < len(words):
        return 0.0
    confidences = [word.confidence for word in words if word.confidence is not None]
    return result.span_model(confidences) if len(confidences) == len(words) else None
