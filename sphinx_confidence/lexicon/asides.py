"""What a text holds besides speech: subtitles' numbers and times, speaker labels, timestamps, stage directions."""

import html
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from sphinx_confidence.errors import InputError

CLOCK = r"\d{1,2}:\d\d(?::\d\d)?(?:[.,:]\d{1,3})?"
STAMP = rf"{CLOCK}(?: ?[-–,] ?{CLOCK})?"
SRT_CUE = re.compile(r"^(?:\d++ *+\n)? *+\d++:\d++:[\d,.:]++ *+--> *+[\d,.:]++ *+(?:X1:.*)?$", re.M)
STYLING = re.compile(r"</?(?:[ibus]|font)\b[^<>\n]{0,200}>|\{\\[^{}\n]{0,200}\}", re.I)

LINE_START = r"^[ \t\u200b]*+"
DASH = r"(?:[-–—] *+)?"  # opens a turn in a dialogue
NAME = r"(?P<name>(?i:(?:mrs?|ms|dr|prof)\. )?[^\W\d_][\w'’-]{0,30}+(?: [\w'’#-]{1,30}+){0,3}?)"
BRACKETED_STAMP = re.compile(rf"\[{STAMP}\]|\({STAMP}\)")
LEADING_STAMP = re.compile(rf"{LINE_START}(?P<stamp>{STAMP})(?: *+[-–|:])?(?!\S)", re.M)
LABEL = re.compile(
    rf"(?:(?P<own_line>{LINE_START})|(?<=[.!?] )){DASH}{NAME}"
    rf"(?: *+(?:\([^()\n]{{1,60}}\)|\[[^\[\]\n]{{1,60}}\])? *+:(?![\d/])|[ \t]++{CLOCK}:? *+$)(?=\s*+\S)",
    re.M,
)
NUMBERED_SPEAKER = re.compile(r"speaker[ _]?\w{1,2}", re.I)
ROLE = re.compile(rf"{LINE_START}(?P<name>[A-Z]{{3,30}}(?: [A-Z]{{2,30}}){{0,2}})(?:\.(?!\S)|$)", re.M)  # as in plays
VERSE_NUMBER = re.compile(rf"{LINE_START}\d{{1,3}}[.)]?(?=[ \t]++[“\"‘'\[]?[A-Z])|(?<=\S  ) *+\d{{0,3}}[05]$", re.M)
FEWEST_VERSES = 3
BRACKETED = rf"(?P<own_line>{LINE_START}{DASH})?(?P<whole>%s)(?P<line_end>(?=[ \t]*+$))?"
SQUARE = re.compile(BRACKETED % r"\[[^\[\]]{1,400}+\]", re.M)
ROUND = re.compile(BRACKETED % r"(?<!\w)(?:\([^()]{1,400}+\)|\{[^{}]{1,60}+\}|\*++[^*\n]{1,60}+\*++)(?!\w)", re.M)
DIRECTION = re.compile(
    r"\b(?:(?:laugh|chuckl|giggl|smil|sigh|cough|sneez|sniff|gasp|groan|grunt|sobb?|scream|shout|whisper|mumbl|mutter"
    r"|cheer|clapp?|paus|nodd?|knock|slamm?|beep)(?:e|e?s|ing|ter)?|cries|crying|sings|singing|rings|ringing|throat"
    r"|applause|music|silence|noise|inaudible|unintelligible|indistinct|crosstalk|aside|exits?|exeunt|sic)\b",
    re.I,
)
LONGEST_DIRECTION = 6  # words, unless it has a line of its own
LONGEST_TAG = 3  # words


@dataclass(frozen=True)
class Aside:
    """A part of a text that a faultless reader may leave out."""

    start: int
    end: int
    is_label: bool = False  # another speaker's turn starts here
    is_likely: bool = False  # counts as said, where no audio can decide


def without_timings(text: str) -> str:
    """Returns the cues of SRT or WebVTT with a blank line between them, and any other text as it is."""
    if text.lstrip().startswith("WEBVTT"):
        return "\n\n".join(_webvtt_cues(text.lstrip()))
    if first := SRT_CUE.search(text):
        return "\n\n".join([text[: first.start()], *_srt_cues(text[first.start() :])])
    return text


def _srt_cues(text: str) -> list[str]:
    import srt

    try:
        return [html.unescape(STYLING.sub("", cue.content)) for cue in srt.parse(text)]
    except srt.SRTParseError as error:
        raise InputError(f"the subtitles are damaged at {error.unmatched_content[:60]!r}. Mend that cue.") from None


def _webvtt_cues(text: str) -> list[str]:
    import webvtt

    try:
        cues = [html.unescape(STYLING.sub("", cue.text)) for cue in webvtt.from_string(text).captions]
    except (webvtt.errors.MalformedFileError, webvtt.errors.MalformedCaptionError) as error:
        raise InputError(f"the subtitles are damaged: {error}. Mend them, or give the words alone.") from None
    if "><c>" not in text:
        return cues
    # Captions that roll up word by word show each line in several cues.
    return [line for line, _ in groupby(line.strip() for cue in cues for line in cue.split("\n") if line.strip())]


def find_asides(text: str) -> list[Aside]:
    """Returns them in order. None overlaps another."""
    found: list[Aside] = []
    for finder in (_timestamps, _labels, _verse_numbers, _square_brackets, _directions):
        letters = list(text)
        for aside in finder(text):
            found.append(aside)
            letters[aside.start : aside.end] = " " * (aside.end - aside.start)  # what follows may now open its line
        text = "".join(letters)
    asides: list[Aside] = []
    for aside in sorted(found, key=lambda aside: (aside.start, -aside.end)):
        if not asides or asides[-1].end <= aside.start:
            asides.append(aside)
    return asides


def _timestamps(text: str) -> Iterator[Aside]:
    """One line that opens with a time of day is a sentence about it."""
    yield from (Aside(*match.span()) for match in BRACKETED_STAMP.finditer(text))
    leading = list(LEADING_STAMP.finditer(text))
    for match in leading:
        stamp = match["stamp"]
        if len(leading) > 1 or stamp.startswith(("0:", "00:")) or len(stamp) > len("12:30"):
            yield Aside(match.start("stamp"), match.end())


def _labels(text: str) -> Iterator[Aside]:
    """One "Warning:" is a word of the text. A label is in capitals, or is one of several."""
    capitals_tell = not text.isupper()
    matches = [match for match in LABEL.finditer(text) if _is_name(match["name"])]
    opening = sum(match["own_line"] is not None for match in matches)
    for match in matches:
        stands_out = (capitals_tell and match["name"].isupper()) or NUMBERED_SPEAKER.fullmatch(match["name"])
        if stands_out or (opening > 1 and match["own_line"] is not None):
            yield Aside(_start(match), match.end(), is_label=True)
    roles = list(ROLE.finditer(text)) if capitals_tell else []
    turns = Counter(match["name"] for match in roles)
    yield from (Aside(_start(match), match.end(), is_label=True) for match in roles if turns[match["name"]] > 1)


def _is_name(name: str) -> bool:
    return bool(NUMBERED_SPEAKER.fullmatch(name)) or not any(word[0].islower() for word in name.split())


def _verse_numbers(text: str) -> list[Aside]:
    numbers = [Aside(_start(match), match.end()) for match in VERSE_NUMBER.finditer(text)]
    return numbers if len(numbers) >= FEWEST_VERSES else []


def _square_brackets(text: str) -> Iterator[Aside]:
    for match in SQUARE.finditer(text):
        if _fills_line(match):
            yield Aside(_start(match), match.end())
        else:
            yield Aside(*match.span("whole"), is_likely=len(match["whole"][1:-1].split()) > LONGEST_TAG)


def _directions(text: str) -> Iterator[Aside]:
    """Round brackets and stars mostly hold words of the sentence, which a reader must say."""
    for match in ROUND.finditer(text):
        whole = match["whole"]
        is_short = len(whole.split()) <= LONGEST_DIRECTION
        is_direction = is_short and (DIRECTION.search(whole) or _is_between_sentences(text, match))
        if _fills_line(match) and (is_direction or whole[0] == "("):
            yield Aside(_start(match), match.end())
        elif is_direction:
            yield Aside(*match.span("whole"))


def _fills_line(match: re.Match[str]) -> bool:
    return match["own_line"] is not None and match["line_end"] is not None


def _is_between_sentences(text: str, match: re.Match[str]) -> bool:
    """Tells whether round brackets stand there, and hold no sentence themselves: "Stop. (to Anna) Come here"."""
    start = match.start("whole")
    before = text[max(start - 80, 0) : start]
    opens_turn = match["own_line"] is not None and before.endswith((" ", "\n\n"))  # a label has become an indent
    follows_stop = before.rstrip()[-1:] in ".!?"
    return match["whole"][0] == "(" and match["whole"][-2] not in ".!?" and (opens_turn or follows_stop)


def _start(match: re.Match[str]) -> int:
    """Returns where it starts without its indent, in which earlier asides may lie."""
    return match.end() - len(match[0].lstrip())
