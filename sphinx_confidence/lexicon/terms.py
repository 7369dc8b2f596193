"""Cut a text, as people type it, into terms: the words, numbers and symbols that a reader says."""

import re
import unicodedata
from dataclasses import dataclass
from itertools import pairwise

from sphinx_confidence.lexicon.numerals import NUMERAL

BREAK = "\u200b"  # the space of no width: it parts two words, and is not written
ACCENT = "\u0300"  # stands for every combining mark, since `\w` matches none
APOSTROPHES = "’‘‛ʼʻ´`′＇"
PLAIN_SIGNS = {
    **dict.fromkeys(APOSTROPHES, "'"),
    **dict.fromkeys("‐‑‒–−－", "-"),
    **dict.fromkeys("\n\r\v\f\x85\u2028\u2029", "\n"),
    **dict.fromkeys("⁰¹²³⁴⁵⁶⁷⁸⁹", "*"),  # they point to footnotes
    **dict.fromkeys("℃℉", "°"),
    "№": "#",
    "⁄": "/",
}
PLAIN_APOSTROPHES = str.maketrans(dict.fromkeys(APOSTROPHES, "'"))
OPENING = " ([{«‹“„¿¡"
TAG = re.compile(r"\[(?: ?[^\s\[\]]{1,40}+){1,3} ?\]|</?[A-Za-z][^\s<>]{0,40}>|\+\+\w{1,40}\+\+")

ALPHANUMERIC = rf"(?:[^\W_]|{ACCENT})"
KINDS = {
    "numeral": rf"(?![a-z\s])(?:(?<![^\s(])-)?(?:{NUMERAL})",
    "initials": rf"[a-z](?:\.[a-z]){{1,9}}(?!{ALPHANUMERIC})",
    "symbol": r"km/h\b|°[cf]\b|[°§&×%@]|#(?= ?[0-9])|(?<![^\s0-9])[+=](?![^\s0-9])",
    "word": rf"[^\W0-9_]{ALPHANUMERIC}*+(?:(?:'++|&){ALPHANUMERIC}++)*+",
}
ANY_KIND = "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in KINDS.items())
TERM = re.compile(rf"(?:{ANY_KIND})(?:(?<![0-9])\((?P<variant>[1-9][0-9]?)\))?")


@dataclass(frozen=True)
class Term:
    """One word, number or symbol. Only `written` keeps the text's own apostrophes, hyphens and ligatures."""

    kind: str  # a key of KINDS
    typed: str  # with its capitals
    written: str  # with the punctuation around it
    variant: int | None  # 2 for `a(2)`
    before: str  # the spaces and punctuation since the last term
    after: str  # and up to the next


def split_terms(text: str) -> list[Term]:
    """Tags such as `[noise]` and `<s>` are left out."""
    text = _visible(TAG.sub(BREAK, text))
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
        terms.append(Term(kind, typed, written, variant, gaps[i], gaps[i + 1]))
    return terms


def _visible(text: str) -> str:
    """Without soft hyphens, byte order marks and the like, and with each accent on its letter."""
    unseen = {ord(char): None for char in set(text) if unicodedata.category(char) == "Cf" and char != BREAK}
    return unicodedata.normalize("NFC", text.translate(unseen))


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
