"""SRT and WebVTT: the spoken words as cues that are short enough to read."""

from collections.abc import Iterator
from datetime import timedelta
from html import escape
from itertools import zip_longest
from typing import NamedTuple, TextIO

from sphinx_confidence.formats.outputs.sentences import Words, sentences, split_at_gaps, split_to_fit, spoken, text_of
from sphinx_confidence.formats.outputs.values import printable
from sphinx_confidence.formats.transcript import Transcript
from sphinx_confidence.records import Word

LINE_LENGTH = 42  # characters; a cue has two lines at most
# In seconds.
LONGEST_CUE = 7.0
SHORTEST_CUE = 1.0  # unless the next one is due
LINGER = 0.3  # after the last word
LONGEST_PAUSE = 1.0  # inside a cue

# SRT has no escapes, and players take <i>, {\an8} and \N for markup. The full-width forms look the same and are text.
SRT_MARKUP = str.maketrans("<>{}\\", "＜＞｛｝＼")


class Cue(NamedTuple):
    """What is on the screen from `start` to `end`."""

    start: float
    end: float
    lines: list[str]


def write_srt(transcript: Transcript, out: TextIO) -> None:
    import srt

    for number, cue in enumerate(_cues(transcript), 1):
        text = "\n".join(cue.lines).translate(SRT_MARKUP)
        out.write(srt.Subtitle(number, timedelta(seconds=cue.start), timedelta(seconds=cue.end), text).to_srt())


def write_vtt(transcript: Transcript, out: TextIO) -> None:
    from webvtt import Caption, WebVTT
    from webvtt.models import Timestamp

    captions = []
    for cue in _cues(transcript):
        start, end = (str(Timestamp.from_seconds(time)) for time in (cue.start, cue.end))
        captions.append(Caption(start, end, [escape(line, quote=False) for line in cue.lines]))
    WebVTT(captions=captions).write(out)


def _cues(transcript: Transcript) -> Iterator[Cue]:
    runs = [run for result in transcript.results for run in _runs(result.words)]
    for run, following in zip_longest(runs, runs[1:]):
        end = max(run[-1].end + LINGER, run[0].start + SHORTEST_CUE)
        if following:
            end = max(min(end, following[0].start), run[-1].end)  # keyword hits may overlap
        yield Cue(round(float(run[0].start), 3), round(float(end), 3), _lines(run))


def _runs(words: Words) -> Iterator[Words]:
    """The words of each cue. They keep their times alone, which spares the memory of their phones."""
    for sentence in sentences(words):
        said = [
            Word(word.word, word.start, word.end, written=word.written, opens=word.opens) for word in spoken(sentence)
        ]
        for phrase in split_at_gaps(said, LONGEST_PAUSE):
            yield from filter(text_of, split_to_fit(phrase, _fits))


def _fits(words: Words) -> bool:
    if words[-1].end - words[0].start > LONGEST_CUE or len(text_of(words)) > 2 * LINE_LENGTH + 1:
        return False
    return max(map(len, _lines(words))) <= LINE_LENGTH


def _lines(words: Words) -> list[str]:
    """One line, or two: those of the verse, or else as even as they can be."""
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
