"""The common words of a language, and those among them that sound like a given one."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import compress

import numpy as np

from sphinx_confidence.arrays import Bools, Floats, Ints

LONGEST = 12  # phones
FARTHEST = 2  # phones changed, added or dropped
NO_PHONE = 255
ALIKE_WORDS = 14000  # pronunciations
SHORT_WORD = 3  # phones
FUNCTION_WORDS = 40  # pronunciations


@dataclass(frozen=True, eq=False)
class CommonWords:
    """One entry for each pronunciation, the shortest first."""

    words: tuple[str, ...]
    phones: Ints  # [place, entry]: base phones as bytes, and then NO_PHONE
    sizes: Ints  # [entry]
    log_probs: Floats  # [entry]: of the word on its own

    def pronunciation(self, entry: int) -> tuple[int, ...]:
        return tuple(self.phones[: self.sizes[entry], entry].tolist())

    def only(self, kept: Bools) -> "CommonWords":
        words = tuple(compress(self.words, kept.tolist()))
        return CommonWords(words, self.phones.compress(kept, axis=1), self.sizes[kept], self.log_probs[kept])


@lru_cache(maxsize=4)
def commonest(common: CommonWords) -> CommonWords:
    """Those worth trying in another word's place."""
    if len(common.words) <= ALIKE_WORDS:
        return common
    return common.only(common.log_probs >= np.partition(common.log_probs, -ALIKE_WORDS)[-ALIKE_WORDS])


@lru_cache(maxsize=4)
def function_words(common: CommonWords) -> CommonWords:
    """The commonest short words, which a text most easily leaves out."""
    log_probs = np.where(common.sizes <= SHORT_WORD, common.log_probs, -np.inf)
    return common.only(log_probs > np.sort(log_probs)[-FUNCTION_WORDS - 1 :][0])


@lru_cache(maxsize=4096)
def sound_alikes(common: CommonWords, phones: tuple[int, ...]) -> tuple[Ints, Ints]:
    """The entries that are one or two edits away, and their distances."""
    first, last = common.sizes.searchsorted([len(phones) - FARTHEST, len(phones) + FARTHEST + 1])
    others = common.phones[: len(phones) + FARTHEST, first:last]
    distances = np.arange(len(others) + 1, dtype=np.int8)[:, None].repeat(last - first, axis=1)
    for phone in phones if first < last else ():
        changed = distances[:-1] + (others != phone)
        distances += 1
        np.minimum(distances[1:], changed, out=distances[1:])
        for before, row in zip(distances, distances[1:], strict=False):
            np.minimum(row, before + 1, out=row)
    whole = distances[common.sizes[first:last], np.arange(last - first)]
    near = np.flatnonzero((whole > 0) & (whole <= FARTHEST))
    return (first + near).astype(np.int32), whole[near]
