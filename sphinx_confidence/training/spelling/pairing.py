"""Which phones of a dictionary word each of its letters stands for, learned by expectation maximisation."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from sphinx_confidence.arrays import Floats, Ints
from sphinx_confidence.lexicon.graphones import Graphone
from sphinx_confidence.lexicon.guessing import LETTERS, PHONES
from sphinx_confidence.lexicon.text import Pronunciation

SpeltWord = tuple[str, Pronunciation]

SIZES = (0, 1, 2)  # phones that one letter may stand for
SOUNDS = [sound for size in SIZES for sound in product(sorted(PHONES), repeat=size)]
GRAPHONES = [Graphone(letter, sound) for letter in LETTERS for sound in SOUNDS]
SOUND_INDEX = {sound: index for index, sound in enumerate(SOUNDS)}
ROUNDS = 6
FIRST_GUESS = {0: 0.3, 1: 1.0, 2: 0.03}  # by size: most letters stand for one phone


@dataclass(frozen=True, eq=False)
class Batch:
    """Words with the same number of letters and the same number of phones."""

    words: list[SpeltWord]
    letters: Ints  # [letter, word]: where that letter's part of GRAPHONES starts
    sounds: dict[int, Ints]  # by size, [first phone, word]: an index into SOUNDS

    def graphones(self, letter: int, size: int) -> Ints:
        """[first phone, word]: an index into GRAPHONES."""
        return self.letters[letter] + self.sounds[size]


def learn_pairing(words: Sequence[SpeltWord]) -> Floats:
    """[graphone]: its probability."""
    batches = _batches(words)
    probabilities = np.array([FIRST_GUESS[len(graphone.phones)] for graphone in GRAPHONES])
    for _ in range(ROUNDS):
        counts = np.zeros(len(GRAPHONES))
        for batch in batches:
            counts += _expected_counts(batch, probabilities)
        probabilities = counts / counts.sum()
    return probabilities


def pair_up(words: Sequence[SpeltWord], probabilities: Floats) -> dict[SpeltWord, list[int]]:
    """Each word's likeliest graphones, as indices into GRAPHONES. A word that has none, such as "mr", is left out."""
    costs = np.round(-1000 * np.log(probabilities.clip(min=1e-30)))  # whole, so that "ll" always ties the same way
    paired: dict[SpeltWord, list[int]] = {}
    for batch in _batches(words):
        paired.update(zip(batch.words, _best_paths(batch, costs).tolist(), strict=True))
    return paired


def _batches(words: Sequence[SpeltWord]) -> list[Batch]:
    by_lengths = defaultdict(list)
    for spelling, phones in words:
        if len(phones) <= max(SIZES) * len(spelling):
            by_lengths[len(spelling), len(phones)].append((spelling, phones))
    return [_batch(group) for group in by_lengths.values()]


def _batch(words: list[SpeltWord]) -> Batch:
    letters = np.array([[LETTERS.index(letter) for letter in spelling] for spelling, _ in words])
    sounds = {}
    for size in SIZES:
        rows = [[SOUND_INDEX[phones[i : i + size]] for i in range(len(phones) - size + 1)] for _, phones in words]
        sounds[size] = np.array(rows, dtype=int).T
    return Batch(words, letters.T * len(SOUNDS), sounds)


def _expected_counts(batch: Batch, probabilities: Floats) -> Floats:
    """[graphone], by the forward-backward algorithm."""
    letters = len(batch.letters)
    places = len(batch.sounds[0])
    forward = np.zeros((letters + 1, places, len(batch.words)))  # [letters done, phones done, word]
    forward[0, 0] = 1
    for letter, size in product(range(letters), SIZES):
        forward[letter + 1, size:] += forward[letter, : places - size] * probabilities[batch.graphones(letter, size)]

    counts = np.zeros(len(GRAPHONES))
    backward = np.zeros_like(forward)
    backward[-1, -1] = 1 / forward[-1, -1].clip(min=1e-200)
    for letter, size in product(reversed(range(letters)), SIZES):
        graphones = batch.graphones(letter, size)
        onward = probabilities[graphones] * backward[letter + 1, size:]
        backward[letter, : places - size] += onward
        np.add.at(counts, graphones.ravel(), (forward[letter, : places - size] * onward).ravel())
    return counts


def _best_paths(batch: Batch, costs: Floats) -> Ints:
    """[word, letter]: an index into GRAPHONES, by the Viterbi algorithm."""
    letters = len(batch.letters)
    places = len(batch.sounds[0])
    words = np.arange(len(batch.words))
    totals = np.full((letters + 1, len(SIZES), places, len(words)), np.inf)  # [letters done, size, phones done, word]
    totals[0, 0, 0] = 0
    last = np.zeros(totals.shape, int)  # the graphone that led there
    for letter, size in product(range(letters), SIZES):
        graphones = batch.graphones(letter, size)
        totals[letter + 1, size, size:] = totals[letter, :, : places - size].min(axis=0) + costs[graphones]
        last[letter + 1, size, size:] = graphones

    paths = np.zeros((len(words), letters), int)
    place = np.full(len(words), places - 1)
    for letter in reversed(range(letters)):
        sizes = totals[letter + 1, :, place, words].argmin(axis=1)
        paths[:, letter] = last[letter + 1, sizes, place, words]
        place -= sizes
    return paths
