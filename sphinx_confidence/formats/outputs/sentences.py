"""Words grouped into sentences, and into shorter runs, by their punctuation and by the pauses between them."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from sphinx_confidence.records import Word

Words = Sequence[Word]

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


def sentences(words: Words) -> list[Words]:
    """By the punctuation in `written`, or by pauses if no word has any that ends a sentence.

    None runs over a blank line or a change of speaker.
    """
    paragraphs = [index for index, word in enumerate(words) if word.opens == "paragraph"]
    punctuated = any(SENTENCE_END.search(word.written or "") for word in words)
    if not punctuated:
        return [run for paragraph in _cut(words, paragraphs) for run in split_at_gaps(paragraph, SENTENCE_PAUSE)]
    has_capitals = any(_initial(word).isupper() for word in words)
    pauses = _pauses(words)
    starts = []
    for before, after in pairwise(_openings(words)):
        goes_on = has_capitals and _initial(words[after]).islower()
        if _ends_sentence(text_of(words[before:after]), goes_on, pauses[after]):
            starts.append(after)
    return _cut(words, sorted(starts + paragraphs))


def split_at_gaps(words: Words, seconds: float) -> list[Words]:
    """A new run after each pause of this length or more."""
    pauses = _pauses(words)
    return _cut(words, [index for index in _openings(words)[1:] if pauses[index] >= seconds])


def split_to_fit(words: Words, fits: Callable[[Words], bool]) -> Iterator[Words]:
    """Breaks the words in two at their most natural place, and so on until each run fits or is one written word."""
    places = _openings(words)[1:]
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


def text_of(words: Words) -> str:
    """As the user's text has it, where the words came from one."""
    spellings = filter(None, map(_spelling, words))
    spaced = (text if JOINS_THE_NEXT.search(text) else text + " " for text in spellings)
    return " ".join("".join(spaced).split())


def spoken(words: Words) -> list[Word]:
    return [word for word in words if word.mark != "skipped"]


def _spelling(word: Word) -> str:
    return word.word if word.written is None else word.written


def _initial(word: Word) -> str:
    return next(filter(str.isalnum, _spelling(word)), "")


def _openings(words: Words) -> list[int]:
    """The words that begin a written word. In "seventy five" for "75", the second has no spelling of its own."""
    return [index for index, word in enumerate(words) if index == 0 or _spelling(word)]


def _ends_sentence(text: str, goes_on: bool, pause: float) -> bool:
    """`goes_on` says that the next word is in lower case, as in: "Stop!" he said."""
    if ABBREVIATION.fullmatch(text):
        return not goes_on and pause >= SENTENCE_PAUSE
    return bool((LONE_FULL_STOP if goes_on else SENTENCE_END).search(text))


def _pauses(words: Words) -> list[float]:
    """The seconds before each word since the last spoken one. A skipped word has no time of its own, and gets 0."""
    pauses = []
    last_end = None
    for word in words:
        if word.mark == "skipped":
            pauses.append(0.0)
            continue
        pauses.append(0.0 if last_end is None else round(word.start - last_end, 6))
        last_end = word.end
    return pauses


def _cut(words: Words, starts: list[int]) -> list[Words]:
    return [words[start:end] for start, end in pairwise([0, *starts, len(words)]) if start < end]
