"""Keyphrases: how users write them, how stock takes them, and which of its hits count."""

import math
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from sphinx_confidence.decoder.stock import temporary_file
from sphinx_confidence.grammars.syntax import listed_lines, with_plain_spaces
from sphinx_confidence.lexicon.text import base_word
from sphinx_confidence.records import InputError
from sphinx_confidence.snapshot import Token

MOST_KEYPHRASES = 10_000
WITH_THRESHOLD = re.compile(r"(.*)/([^/]*+)/")
LOOSE_THRESHOLD = re.compile(r"\d[eE][+-]?\d++\W*+$|/[\s\d.,]*+$")  # one that lacks a slash, or both


@dataclass(frozen=True)
class Keyphrase:
    """A phrase to spot. Without a threshold of its own, it has the decoder's `kws_threshold`."""

    words: tuple[str, ...]
    threshold: float | None
    place: str  # names it in messages


def read_keyphrases(path: Path) -> list[Keyphrase]:
    """Returns the phrases of a file that has one a line, each with or without a threshold between slashes."""
    phrases = []
    for place, line in listed_lines(path):
        phrases.append(parse_keyphrase(line, place))
        if len(phrases) > MOST_KEYPHRASES:
            raise InputError(f"{path}: lists more than the limit of {MOST_KEYPHRASES:,} keyphrases. Use a grammar.")
    if not phrases:
        raise InputError(f"{path}: lists no keyphrases. Write one on each line.")
    return phrases


def parse_keyphrase(text: str, place: str) -> Keyphrase:
    text = " ".join(with_plain_spaces(text).split())
    threshold = None
    if text.endswith("/") and (match := WITH_THRESHOLD.fullmatch(text)):
        text = match[1]
        threshold = _threshold(match[2], place)
    if LOOSE_THRESHOLD.search(text):
        raise InputError(f'{place}: cannot read {text[:80]!r}. Put a threshold between slashes, as in "stop /1e-20/".')
    if not text:
        raise InputError(f"{place}: has no words. Write the phrase to spot.")
    return Keyphrase(tuple(text.split()), threshold, place)


def keyphrase_file(phrases: Sequence[Keyphrase]) -> AbstractContextManager[str]:
    """Gives the name of a clean file for stock, which takes several phrases in no other way."""
    thresholds = {" ".join(phrase.words): phrase.threshold for phrase in phrases}
    lines = [text if threshold is None else f"{text}/{threshold:e}/" for text, threshold in thresholds.items()]
    return temporary_file(lines)


def best_pronunciations(hits: Sequence[Token]) -> tuple[Token, ...]:
    """Returns the hits, with only the best where several pronunciations of one phrase overlap."""
    kept: dict[str, list[Token]] = {}  # by phrase, in order of time
    for hit in sorted(hits, key=lambda hit: hit.start_frame):
        earlier = kept.setdefault(base_word(hit.word), [])
        if not earlier or earlier[-1].end_frame <= hit.start_frame:
            earlier.append(hit)
        elif (hit.prob or 0) > (earlier[-1].prob or 0):
            earlier[-1] = hit
    best = {hit for of_phrase in kept.values() for hit in of_phrase}
    return tuple(hit for hit in hits if hit in best)


def _threshold(text: str, place: str) -> float:
    try:
        threshold = float(text.replace(",", ".").replace("\u2212", "-").replace("\u2013", "-"))
    except ValueError:
        threshold = math.nan
    if not 0 < threshold < math.inf:
        raise InputError(f"{place}: the threshold is {text[:40]!r}. Give a number above 0, as in /1e-20/.")
    return threshold
