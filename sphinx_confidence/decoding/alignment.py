"""A copy of a stock alignment. Stock entries borrow a C iterator, and crash once it has moved on."""

from collections.abc import Iterator
from dataclasses import dataclass

import pocketsphinx


@dataclass(frozen=True)
class AlignmentEntry:
    name: str
    start: int
    duration: int
    score: int
    children: tuple["AlignmentEntry", ...]

    def __iter__(self) -> Iterator["AlignmentEntry"]:
        return iter(self.children)


class Alignment(pocketsphinx.Alignment):
    def __init__(self, stock: pocketsphinx.Alignment) -> None:
        self.stock = stock
        self._words = tuple(_copy(word, 2) for word in stock)

    def __iter__(self) -> Iterator[AlignmentEntry]:
        return self.words()

    def words(self) -> Iterator[AlignmentEntry]:
        return iter(self._words)

    def phones(self) -> Iterator[AlignmentEntry]:
        return (phone for word in self._words for phone in word)

    def states(self) -> Iterator[AlignmentEntry]:
        return (state for phone in self.phones() for state in phone)


def _copy(entry: pocketsphinx.AlignmentEntry, depth: int) -> AlignmentEntry:
    children = tuple(_copy(child, depth - 1) for child in entry) if depth else ()
    return AlignmentEntry(entry.name, entry.start, entry.duration, entry.score, children)
