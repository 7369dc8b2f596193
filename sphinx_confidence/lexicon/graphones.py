"""The spelling model: an n-gram model over graphones, which are letters paired with the phones that they stand for."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from sphinx_confidence.arrays import Floats, Ints
from sphinx_confidence.lexicon.ngrams import BOUNDARY, NgramCounts, NgramModel
from sphinx_confidence.lexicon.text import Pronunciation

BEAM = 20  # paths kept at each letter or phone
SILENT_RUN = 3  # letters in a row that `spellings` may leave silent, as in "though"


@dataclass(frozen=True)
class Graphone:
    """A letter, and no phone, one or two."""

    letter: str
    phones: Pronunciation


@dataclass(frozen=True, eq=False)
class Paths:
    """The sequences of graphones that a search still holds."""

    symbols: list[tuple[int, ...]]
    histories: Ints  # [path, order]
    probabilities: Floats  # [path]


class SpellingModel:
    """Turns letters into phones and back. It reads a word from its end, which decides much of the vowels."""

    def __init__(self, graphones: Sequence[Graphone], tree: NgramCounts) -> None:
        self._graphones = dict(enumerate(graphones, BOUNDARY + 1))
        self._ngrams = NgramModel(tree)
        self._by_letter: dict[str, list[int]] = {}
        self._by_phones: dict[Pronunciation, list[int]] = {}
        for symbol, graphone in self._graphones.items():
            self._by_letter.setdefault(graphone.letter, []).append(symbol)
            self._by_phones.setdefault(graphone.phones, []).append(symbol)

    def pronunciations(self, letters: str) -> dict[Pronunciation, float]:
        """With the joint probability of each, likeliest first. Empty if a letter is not the model's."""
        paths = self._start()
        for letter in reversed(letters):
            paths = self._extend(paths, self._by_letter.get(letter, []))
        found: dict[Pronunciation, float] = defaultdict(float)
        for graphones, probability in self._finish(paths):
            if phones := tuple(phone for graphone in graphones for phone in graphone.phones):
                found[phones] += probability
        return dict(sorted(found.items(), key=lambda pair: -pair[1]))

    def spellings(self, phones: Pronunciation) -> list[str]:
        """Likeliest first. Empty if a phone is not the model's."""
        reached = {len(phones): self._with_silent_letters(self._start())}  # by the number of phones still to spell
        for first in reversed(range(len(phones))):
            ends = [end for end in (first + 1, first + 2) if end in reached]
            arrivals = [self._extend(reached[end], self._by_phones.get(phones[first:end], [])) for end in ends]
            reached[first] = self._with_silent_letters(_best_of(arrivals))
        found = ("".join(graphone.letter for graphone in graphones) for graphones, _ in self._finish(reached[0]))
        return list(dict.fromkeys(found))

    def _start(self) -> Paths:
        return Paths([()], self._ngrams.start(), np.ones(1))

    def _extend(self, paths: Paths, symbols: list[int]) -> Paths:
        """The likeliest ways to add one of the symbols to one of the paths."""
        steps, histories = self._ngrams.step(paths.histories, np.array(symbols, np.int32))
        probabilities = paths.probabilities[:, None] * steps
        best = np.argsort(-probabilities, axis=None, kind="stable")[:BEAM]
        rows, columns = np.divmod(best, len(symbols))
        longer = [(*paths.symbols[i], symbols[j]) for i, j in zip(rows.tolist(), columns.tolist(), strict=True)]
        return Paths(longer, histories[rows, columns], probabilities[rows, columns])

    def _with_silent_letters(self, paths: Paths) -> Paths:
        runs = [paths]
        for _ in range(SILENT_RUN):
            runs.append(self._extend(runs[-1], self._by_phones.get((), [])))
        return _best_of(runs, 2 * BEAM)  # a silent letter costs now and pays later, so it needs room

    def _finish(self, paths: Paths) -> list[tuple[list[Graphone], float]]:
        """Each path's graphones in the order of writing, with its probability as a whole word."""
        ended = self._extend(paths, [BOUNDARY])
        words = [[self._graphones[symbol] for symbol in reversed(symbols[:-1])] for symbols in ended.symbols]
        return list(zip(words, ended.probabilities.tolist(), strict=True))


def write_spelling_model(graphones: Sequence[Graphone], tree: NgramCounts, file: BinaryIO) -> None:
    """As a NumPy archive of plain arrays."""
    np.savez_compressed(
        file,
        letters=[graphone.letter for graphone in graphones],
        phones=[" ".join(graphone.phones) for graphone in graphones],
        order=tree.order,
        children=tree.children.astype(np.uint8),
        symbols=tree.symbols.astype(np.uint8),
        counts=tree.counts.astype(np.uint16),
    )


def read_spelling_model(path: Path) -> SpellingModel:
    with np.load(path, allow_pickle=False) as arrays:
        pairs = zip(arrays["letters"].tolist(), arrays["phones"].tolist(), strict=True)
        graphones = [Graphone(letter, tuple(phones.split())) for letter, phones in pairs]
        tree = NgramCounts(int(arrays["order"]), arrays["children"], arrays["symbols"], arrays["counts"])
    return SpellingModel(graphones, tree)


def _best_of(groups: Sequence[Paths], count: int = BEAM) -> Paths:
    symbols = [path for paths in groups for path in paths.symbols]
    histories = np.concatenate([paths.histories for paths in groups])
    probabilities = np.concatenate([paths.probabilities for paths in groups])
    best = np.argsort(-probabilities, kind="stable")[:count]
    return Paths([symbols[i] for i in best], histories[best], probabilities[best])
