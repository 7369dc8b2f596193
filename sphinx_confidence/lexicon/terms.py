"""Cut a text, as people type it, into terms: the words, numbers and symbols that a reader says."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, pairwise

from sphinx_confidence.lexicon.asides import CLOCK, Aside, find_asides, without_timings
from sphinx_confidence.lexicon.numerals import NUMERAL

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
    """Markup is left out, and so are the asides that are not said."""
    text = without_timings(_visible("\n".join(text.splitlines())))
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
    for aside in find_asides(text):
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
    """Without soft hyphens, byte order marks and the like, with plain spaces and each accent on its letter."""
    unseen = {ord(char): None for char in set(text) if unicodedata.category(char) == "Cf" and char != BREAK}
    spaces = {ord(char): " " for char in set(text) if unicodedata.category(char) == "Zs"}
    return unicodedata.normalize("NFC", text.translate(unseen).translate(spaces))


def _plain(char: str) -> str:
    """The one character that TERM sees in this one's place."""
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
    """How much of a gap goes with the term before it. What opens a line, bracket or quotation goes with the next."""
    if "\n" in gap:
        return gap.rindex("\n")
    if " " in gap:
        return len(gap[: gap.rindex(" ")].rstrip(OPENING))
    return len(gap.rstrip(OPENING))
