"""Words grouped into sentences, and the outputs made of those: SRT, WebVTT and a NeMo manifest."""

import json
import logging
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from html import escape
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple, TextIO

from sphinx_confidence.formats.outputs.values import number, printable, seconds
from sphinx_confidence.formats.recording import Transcript
from sphinx_confidence.records import InputError, Result, Word

WordRun = Sequence[Word]

SENTENCE_PAUSE = 0.5  # seconds
CLAUSE_WORTH = 0.5  # seconds of pause that a comma or the end of a verse counts for, in choosing where to break
BALANCE_WORTH = 0.2  # and that the middle of a run counts for, against its ends

CLOSERS = r"""[\s"'”’»)\]_*]*$"""
SENTENCE_END = re.compile(r"[.!?…。！？]" + CLOSERS)
CLAUSE_END = re.compile(r"[,;:—–]" + CLOSERS)
LONE_FULL_STOP = re.compile(r"\w\.$")
ABBREVIATION = re.compile(
    r"\W*(?:[a-hj-z]|(?:[a-z]\.)+[a-z]|mrs?|ms|dr|prof|rev|st|mt|jr|sr|gen|col|capt|lt|sgt|vs|etc|fig|vol)\.",
    re.IGNORECASE,
)
JOINS_THE_NEXT = re.compile(r"\w[-‐‑–—/]+$")

LINE_LENGTH = 42  # characters; a cue has two lines at most
# In seconds.
LONGEST_CUE = 7.0
SHORTEST_CUE = 1.0  # unless the next one is due
CUE_LINGER = 0.3  # after the last word
LONGEST_CUE_PAUSE = 1.0

# SRT has no escapes, and players take <i>, {\an8} and \N for markup. The full-width forms look the same and are text.
SRT_MARKUP = str.maketrans("<>{}\\", "＜＞｛｝＼")

LONGEST_ROW = 30.0  # seconds
ROW_MARGIN = 0.1  # seconds on each side, so that a cut keeps the soft edges of its words

logger = logging.getLogger(__name__)


def sentences(words: WordRun) -> list[WordRun]:
    """Returns the sentences, by the punctuation in `written`, or by pauses if no word has any that ends one.

    None runs over a blank line or a change of speaker.
    """
    paragraphs = [index for index, word in enumerate(words) if word.opens == "paragraph"]
    punctuated = any(SENTENCE_END.search(word.written or "") for word in words)
    if not punctuated:
        return [run for paragraph in _cut(words, paragraphs) for run in split_at_gaps(paragraph, SENTENCE_PAUSE)]
    has_capitals = any(_initial(word).isupper() for word in words)
    pauses = _pauses(words)
    starts = []
    for index, (before, word) in enumerate(pairwise(words), 1):
        goes_on = has_capitals and _initial(word).islower()
        if _ends_sentence(text_of([before]), goes_on, pauses[index]):
            starts.append(index)
    return _cut(words, sorted(starts + paragraphs))


def split_at_gaps(words: WordRun, pause: float) -> list[WordRun]:
    """Returns the words in runs, with a new one after each pause of this many seconds or more."""
    return _cut(words, [index for index, gap in enumerate(_pauses(words)) if gap >= pause])


def split_to_fit(words: WordRun, fits: Callable[[WordRun], bool]) -> Iterator[WordRun]:
    """Yields runs that each fit or are one word, breaking the words in two at their most natural place."""
    places = range(1, len(words))
    if not places or fits(words):
        yield words
        return
    pauses = _pauses(words)

    def merit(index: int) -> float:
        ends_clause = bool(CLAUSE_END.search(_spelling(words[index - 1])))
        off_centre = abs(2 * index / len(words) - 1)
        opens_line = words[index].opens == "line"
        return pauses[index] + CLAUSE_WORTH * (ends_clause + opens_line) - BALANCE_WORTH * off_centre

    edge = len(places) // 5  # a break there would leave a scrap
    best = max(places[edge : len(places) - edge], key=merit)
    yield from split_to_fit(words[:best], fits)
    yield from split_to_fit(words[best:], fits)


def text_of(words: WordRun) -> str:
    """Returns the words as the user's text has them, where they came from one."""
    spaced = (text if JOINS_THE_NEXT.search(text) else text + " " for text in map(_spelling, words))
    return " ".join("".join(spaced).split())


def spoken(words: WordRun) -> list[Word]:
    return [word for word in words if word.mark != "skipped"]


def _spelling(word: Word) -> str:
    return word.written or word.word


def _initial(word: Word) -> str:
    return next(filter(str.isalnum, _spelling(word)), "")


def _ends_sentence(text: str, goes_on: bool, pause: float) -> bool:
    """Returns whether the text ends a sentence. `goes_on` says that lower case follows, as in: "Stop!" he said."""
    if ABBREVIATION.fullmatch(text):
        return not goes_on and pause >= SENTENCE_PAUSE
    return bool((LONE_FULL_STOP if goes_on else SENTENCE_END).search(text))


def _pauses(words: WordRun) -> list[float]:
    """Returns the seconds before each word since the last spoken one. A skipped word has no time, and gets 0."""
    pauses = []
    last_end = None
    for word in words:
        if word.mark == "skipped":
            pauses.append(0.0)
            continue
        pauses.append(0.0 if last_end is None else round(word.start - last_end, 6))
        last_end = word.end
    return pauses


def _cut(words: WordRun, starts: list[int]) -> list[WordRun]:
    return [words[start:end] for start, end in pairwise([0, *starts, len(words)]) if start < end]


class Cue(NamedTuple):
    """What is on the screen from `start` to `end`."""

    start: float
    end: float
    lines: list[str]


def write_srt(transcript: Transcript, out: TextIO) -> None:
    import srt

    for index, cue in enumerate(_cues(transcript), 1):
        text = "\n".join(cue.lines).translate(SRT_MARKUP)
        out.write(srt.Subtitle(index, timedelta(seconds=cue.start), timedelta(seconds=cue.end), text).to_srt())


def write_vtt(transcript: Transcript, out: TextIO) -> None:
    from webvtt import Caption, WebVTT
    from webvtt.models import Timestamp

    captions = []
    for cue in _cues(transcript):
        start, end = (str(Timestamp.from_seconds(time)) for time in (cue.start, cue.end))
        captions.append(Caption(start, end, [escape(line, quote=False) for line in cue.lines]))
    WebVTT(captions=captions).write(out)


def _cues(transcript: Transcript) -> Iterator[Cue]:
    runs = [run for result in transcript.results for run in _cue_words(result.words)]
    for run, following in zip_longest(runs, runs[1:]):
        end = max(run[-1].end + CUE_LINGER, run[0].start + SHORTEST_CUE)
        if following:
            end = max(min(end, following[0].start), run[-1].end)  # keyword hits may overlap
        yield Cue(seconds(run[0].start), seconds(end), _cue_lines(run))


def _cue_words(words: WordRun) -> Iterator[WordRun]:
    """Yields the words of each cue. They keep their times alone, which spares the memory of their phones."""
    for sentence in sentences(words):
        said = [
            Word(word.word, word.start, word.end, written=word.written, opens=word.opens) for word in spoken(sentence)
        ]
        for phrase in split_at_gaps(said, LONGEST_CUE_PAUSE):
            yield from filter(text_of, split_to_fit(phrase, _fits_cue))


def _fits_cue(words: WordRun) -> bool:
    if words[-1].end - words[0].start > LONGEST_CUE or len(text_of(words)) > 2 * LINE_LENGTH + 1:
        return False
    return max(map(len, _cue_lines(words))) <= LINE_LENGTH


def _cue_lines(words: WordRun) -> list[str]:
    """Returns one line, or two: those of the verse, or else as even as they can be."""
    text = printable(text_of(words))
    spaces = [index for index, char in enumerate(text) if char == " "]
    if len(text) <= LINE_LENGTH or not spaces:
        return [text]
    for index in (index for index, word in enumerate(words) if word.opens == "line"):
        lines = [printable(text_of(part)) for part in (words[:index], words[index:])]
        if max(map(len, lines)) <= LINE_LENGTH:
            return lines
    middle = min(spaces, key=lambda index: abs(2 * index + 1 - len(text)))
    return [text[:middle], text[middle + 1 :]]


def write_nemo(transcript: Transcript, out: TextIO) -> None:
    """Writes a NeMo manifest with a row for each sentence, which cuts a long recording into a data set."""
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
    parts = [part for sentence in sentences(result.words) for part in split_to_fit(sentence, _fits_row)]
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


def _fits_row(words: WordRun) -> bool:
    said = spoken(words)
    return not said or said[-1].end - said[0].start <= LONGEST_ROW - 2 * ROW_MARGIN


def _bounds(rows: list[WordRun], result: Result) -> Iterator[tuple[float, float]]:
    """Yields each row's speech with a margin, which ends halfway to the next row at most."""
    starts = [spoken(words)[0].start for words in rows]
    ends = [spoken(words)[-1].end for words in rows]
    for index, (start, end) in enumerate(zip(starts, ends, strict=True)):
        room_before = (start - ends[index - 1]) / 2 if index else start - result.start
        room_after = (starts[index + 1] - end) / 2 if index + 1 < len(rows) else result.end - end
        yield start - _margin(room_before), end + _margin(room_after)


def _margin(room: float) -> float:
    return min(max(room, 0.0), ROW_MARGIN)


def _confidence(words: WordRun, start: float, end: float, result: Result) -> float | None:
    """Returns the probability that the audio says the text, no more and no less."""
    extra = result.extra_speech
    next_extra = bisect_right(extra, start, key=lambda speech: speech.end)
    holds_extra = next_extra < len(extra) and extra[next_extra].start < end
    if holds_extra or len(spoken(words)) < len(words):
        return 0.0
    confidences = [word.confidence for word in words if word.confidence is not None]
    return result.span_model(confidences) if len(confidences) == len(words) else None
