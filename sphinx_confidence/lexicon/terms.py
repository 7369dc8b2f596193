"""Cuts a text, as people type it, into the terms that a reader says and the asides that nobody does."""

import html
import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise

from sphinx_confidence.lexicon.numbers import NUMERAL
from sphinx_confidence.records import InputError

# Patterns of subtitles and asides.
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

# Characters and patterns of terms.
BREAK = "\u200b"  # the space of no width: it parts two words, and is not written
ACCENT = "\u0300"  # stands for every combining mark, since `\w` matches none
APOSTROPHES = "’‘‛ʼʻ´`′＇"
PLAIN_SIGNS = {
    **dict.fromkeys(APOSTROPHES, "'"),
    **dict.fromkeys("‐‑‒–−－", "-"),
    **dict.fromkeys("\n\r\v\f\x85\u2028\u2029", "\n"),
    **dict.fromkeys("⁰¹²³⁴⁵⁶⁷⁸⁹", "†"),  # they point to footnotes
    **dict.fromkeys("℃℉", "°"),
    **dict.fromkeys("№♯", "#"),
    "⁄": "/",
}
PLAIN_APOSTROPHES = str.maketrans(dict.fromkeys(APOSTROPHES, "'"))
OPENING = " ([{«‹“„¿¡"
# Nobody says these: `<s>`, `++UM++`, the times of a cue, and the `>>` of a new speaker.
MARKUP = re.compile(
    rf"</?[A-Za-z][^\s<>@:]{{0,40}}>|\+\+\w{{1,40}}\+\+|\[?{CLOCK} ?--> ?{CLOCK}\]?|(?<!\S)>>++(?! ?[0-9])"
)
EDITED_LETTERS = re.compile(r"\[([A-Za-z])\](?=[a-z])|(?<=[a-z]{2})\[(s|e[sd]|ing)\]")  # "[T]he", "walk[s]"

ALPHANUMERIC = rf"(?:[^\W_]|{ACCENT})"
HOST_PART = r"[^\W_]{1,63}+(?:-[^\W_]{1,63}+){0,5}+"
HOST = rf"{HOST_PART}(?:\.{HOST_PART}){{1,6}}+"
ENDING = r"(?:com|org|net|edu|gov|info|io|ai|dev|uk|eu|de|fr|ca|au|nz)"  # "said.It" is a typing error, and no address
PATH = r"(?::[0-9]{1,5})?(?:/(?:[\w/.~%?=&#+-]{0,200}[\w/])?)?"
ADDRESS = (
    rf"\w[\w.+-]{{0,63}}+@{HOST}|(?:https?://|www\.){HOST}{PATH}"
    rf"|(?:(?:{HOST_PART}\.){{1,6}}|(?<!\S)\.){ENDING}(?![\w']){PATH}"
)
MINUS = rf"""(?:(?<![^\s(\[{{“«=<>≤≥≈~×*/:,;{BREAK}])|(?<=(?<![\w.,])["']))-"""  # elsewhere it is a hyphen
OPERAND = r"(?= ?[-$£€.]?[0-9])"
SYMBOL = (
    r"km/h\b|°[cf]\b|\+/-|[°§&×÷%‰@±≤≥≠≈√∞]|#(?= ?[0-9])|(?<=\b[a-g])#|(?<!\S)#(?=[a-z])"
    r"|(?<![+=-])(?:\+\+?|=)(?![+=>]|--)"  # longer runs draw lines
    rf"|(?:[<>]=|[<~]|(?<![>-])>(?! )|(?<=\w )>){OPERAND}|(?:(?<=[0-9])|(?<=[0-9] ))[*^]{OPERAND}|(?<=[0-9] )/{OPERAND}"
)
KINDS = {
    "address": ADDRESS,
    "numeral": rf"(?![a-z\s])(?:{MINUS})?(?:{NUMERAL})",
    "initials": rf"[a-z](?:\.[a-z]){{1,9}}(?!{ALPHANUMERIC})",
    "symbol": SYMBOL,
    "word": rf"[^\W0-9_]{ALPHANUMERIC}*+(?:(?:'++|&){ALPHANUMERIC}++)*+",
}
ANY_KIND = "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in KINDS.items())
TERM = re.compile(rf"(?:{ANY_KIND})(?:(?<![0-9])\((?P<variant>[1-9][0-9]?)\))?")


@dataclass(frozen=True)
class Aside:
    """A part of a text that a faultless reader may leave out, such as a speaker's label or a stage direction."""

    start: int
    end: int
    is_label: bool = False  # another speaker's turn starts here
    is_likely: bool = False  # counts as said, where no audio can decide


@dataclass(frozen=True)
class Term:
    """One word, number, address or symbol. Only `written` keeps the text's own apostrophes, hyphens and ligatures."""

    kind: str  # a key of KINDS
    typed: str  # with its capitals
    written: str  # with the punctuation around it
    variant: int | None  # 2 for `a(2)`
    before: str  # the spaces and punctuation since the last term
    after: str  # and up to the next
    aside: Aside | None = None  # that it lies in


IsSaid = Callable[[Aside], bool]


def is_likely(aside: Aside) -> bool:
    return aside.is_likely


def split_terms(text: str, is_said: IsSaid = is_likely) -> list[Term]:
    """Returns the text's terms, without markup and the asides that are not said."""
    text = _without_timings(_visible("\n".join(text.splitlines())))
    text = EDITED_LETTERS.sub(r"\1\2", MARKUP.sub(BREAK, text))
    text, starts, asides = _without_unsaid(text, is_said)
    plain = text.translate({ord(char): _plain(char) for char in set(text)})  # of the same length
    matches = list(TERM.finditer(plain))
    edges = [0, *(edge for match in matches for edge in match.span()), len(text)]
    gaps = [plain[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    cuts = [0, *(one.end() + _cut(plain[one.end() : other.start()]) for one, other in pairwise(matches)), len(text)]
    terms = []
    for i, match in enumerate(matches):
        kind = next(kind for kind in KINDS if match[kind])
        typed = _typed(text[match.start() : match.end(kind)]) if kind == "word" else match[kind]
        written = " ".join(text[cuts[i] : cuts[i + 1]].replace(BREAK, "").split())
        variant = int(match["variant"]) if match["variant"] else None
        aside = asides[bisect_right(starts, match.start()) - 1]
        terms.append(Term(kind, typed, written, variant, gaps[i], gaps[i + 1], aside))
    return terms


def _without_unsaid(text: str, is_said: IsSaid) -> tuple[str, list[int], list[Aside | None]]:
    """Returns the text that is left, where each of its pieces starts, and the aside that each piece is."""
    pieces: list[tuple[str, Aside | None]] = []
    done = 0
    for aside in _find_asides(text):
        before = text[done : aside.start]
        done = aside.end
        if is_said(aside):
            pieces += [(before, None), (text[aside.start : done], aside)]
        elif aside.is_label:
            pieces.append((before + "\n\n", None))
        else:
            is_before_stop = text.startswith(tuple(",.;:!?"), done)
            pieces.append(((before.rstrip(" ") if is_before_stop else before) + BREAK, None))
    pieces.append((text[done:], None))
    texts = [piece for piece, _ in pieces]
    return "".join(texts), [0, *accumulate(map(len, texts[:-1]))], [aside for _, aside in pieces]


def _visible(text: str) -> str:
    """Returns the text without soft hyphens and the like, with plain spaces and each accent on its letter."""
    unseen = {ord(char): None for char in set(text) if unicodedata.category(char) == "Cf" and char != BREAK}
    spaces = {ord(char): " " for char in set(text) if unicodedata.category(char) == "Zs"}
    return unicodedata.normalize("NFC", text.translate(unseen).translate(spaces))


def _plain(char: str) -> str:
    """Returns the one character that TERM sees in this one's place."""
    if char in PLAIN_SIGNS:
        return PLAIN_SIGNS[char]
    if char.isspace():
        return " "
    if char.isdecimal():
        return str(int(char))
    if unicodedata.category(char).startswith("M"):
        return ACCENT
    return char.lower() if char.isascii() else char


def _typed(word: str) -> str:
    return unicodedata.normalize("NFKC", word.translate(PLAIN_APOSTROPHES))


def _cut(gap: str) -> int:
    """Returns how much of a gap goes with the term before it. What opens a line, bracket or quotation does not."""
    if "\n" in gap:
        return gap.rindex("\n")
    if " " in gap:
        return len(gap[: gap.rindex(" ")].rstrip(OPENING))
    return len(gap.rstrip(OPENING))


def _without_timings(text: str) -> str:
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


def _find_asides(text: str) -> list[Aside]:
    """Returns the text's asides in order. None overlaps another."""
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
    """Yields the timestamps. A single line that opens with a time of day is a sentence about it."""
    yield from (Aside(*match.span()) for match in BRACKETED_STAMP.finditer(text))
    leading = list(LEADING_STAMP.finditer(text))
    for match in leading:
        stamp = match["stamp"]
        if len(leading) > 1 or stamp.startswith(("0:", "00:")) or len(stamp) > len("12:30"):
            yield Aside(match.start("stamp"), match.end())


def _labels(text: str) -> Iterator[Aside]:
    """Yields the speakers' labels, which are in capitals or one of several. A single "Warning:" is a word."""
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
    """Yields the stage directions. Round brackets and stars mostly hold words that a reader must say."""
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
    """Returns where the match starts without its indent, in which earlier asides may lie."""
    return match.end() - len(match[0].lstrip())
