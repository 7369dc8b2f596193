"""Trains the G2P model on PocketSphinx's dictionary, and measures it on held-out words."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import BinaryIO

import click
import numpy as np
from rapidfuzz.distance import Levenshtein

from sphinx_confidence.arrays import Floats, Ints
from sphinx_confidence.evaluation.cache import rank
from sphinx_confidence.formats.files import atomic_write, check_output, read_lines
from sphinx_confidence.lexicon.g2p import (
    BOUNDARY,
    LETTERS,
    MOST_GUESSES,
    PHONES,
    ROOT,
    SYMBOLS,
    G2pModel,
    Graphone,
    NgramCounts,
    bundled_dictionary,
)
from sphinx_confidence.lexicon.text import base_word
from sphinx_confidence.records import InputError
from sphinx_confidence.snapshot import Pronunciation

# Count the n-grams of sequences, as Kneser-Ney smoothing needs them.


NO_NODE = -1


def count_ngrams(sequences: Sequence[Sequence[int]], order: int) -> NgramCounts:
    """An n-gram counts once for each different longer one that ends in it, and each time that it ends none.

    A history that was seen only once gets no children: they would be half of the tree, and add little.
    """
    stream = np.array([BOUNDARY, *(symbol for sequence in sequences for symbol in (*sequence, BOUNDARY))])
    histories = np.full(len(stream), ROOT)  # [place]: the node of the symbols before it, at this level
    shorter = np.full(len(stream), NO_NODE)  # [place]: the node that ends there, at the level before
    keys = np.array([NO_NODE])  # [node]: its parent and its symbol
    counts = np.array([0])  # [node]
    for length in range(1, order + 1):
        places = np.flatnonzero(histories != NO_NODE)
        level, firsts, inverse, seen = np.unique_all(histories[places] * SYMBOLS + stream[places])
        if length > 1:
            np.subtract.at(counts, shorter[places[firsts]], seen - 1)
        shorter = np.full(len(stream), NO_NODE)
        shorter[places] = len(keys) + inverse
        keys = np.concatenate([keys, level])
        counts = np.concatenate([counts, seen])

        goes_on = (seen[inverse] > 1) & ((stream[places] != BOUNDARY) | (length == 1))
        before = places[goes_on & (places < len(stream) - 1)]
        histories = np.full(len(stream), NO_NODE)
        histories[before + 1] = shorter[before]
    parents, symbols = np.divmod(keys[1:], SYMBOLS)
    return NgramCounts(order, np.bincount(parents, minlength=len(keys)), symbols, counts[1:])


# Which phones of a dictionary word each of its letters stands for, learned by expectation maximisation.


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


# Train the G2P model on PocketSphinx's dictionary, and measure it on held-out words.


ORDER = 8
HELD_OUT = 0.03  # of the stems
ENDINGS = re.compile(r"(?<=...)(?:'|s|ed|ing|er|est|ly|e|y|i)+$")
DOUBLE_LETTER = re.compile(r"(.)\1$")


def read_words(path: Path) -> list[SpeltWord]:
    """Every pronunciation of each word that is spelt with the model's letters alone."""
    rows = [line.split() for _, line in read_lines(path)]
    words = [(base_word(spelling), tuple(phones)) for spelling, *phones in rows]
    return [(spelling, phones) for spelling, phones in words if set(spelling) <= set(LETTERS)]


def stem(spelling: str) -> str:
    """The same for "stop", "stops" and "stopping". It errs towards joining words, which makes the test harder."""
    return DOUBLE_LETTER.sub(r"\1", ENDINGS.sub("", spelling))


def fit(paired: Iterable[Sequence[int]]) -> tuple[list[Graphone], NgramCounts]:
    """Words that need a rare graphone, which are mostly abbreviations, are left out."""
    paired = list(paired)
    uses = Counter(index for word in paired for index in word)
    kept = sorted(index for index, _ in uses.most_common(SYMBOLS - 1))
    symbols = {index: symbol for symbol, index in enumerate(kept, BOUNDARY + 1)}
    regular = [word for word in paired if all(index in symbols for index in word)]
    backwards = [[symbols[index] for index in reversed(word)] for word in regular]
    return [GRAPHONES[index] for index in kept], count_ngrams(backwards, ORDER)


def measure(model: G2pModel, words: Iterable[SpeltWord]) -> Mapping[str, float]:
    """A guess is compared with the nearest of its word's pronunciations."""
    listed: dict[str, list[Pronunciation]] = defaultdict(list)
    for spelling, phones in words:
        listed[spelling].append(phones)
    totals: Counter[str] = Counter()
    for spelling, truths in listed.items():
        guesses = list(model.pronunciations(spelling))[:MOST_GUESSES] or [()]
        errors, nearest = min((Levenshtein.distance(guesses[0], truth), truth) for truth in truths)
        spelt = next(iter(model.spellings(truths[0])), "")
        totals["phones"] += len(nearest)
        totals["phone errors"] += errors
        totals["first"] += guesses[0] in truths
        totals["any"] += any(guess in truths for guess in guesses)
        totals["letters"] += len(spelling)
        totals["letter errors"] += Levenshtein.distance(spelt, spelling)
        totals["spelt"] += spelt == spelling
    return {
        "Phone error": totals["phone errors"] / totals["phones"],
        "First guess right": totals["first"] / len(listed),
        f"One of {MOST_GUESSES} guesses right": totals["any"] / len(listed),
        "Letter error, from phones": totals["letter errors"] / totals["letters"],
        "Spelling right, from phones": totals["spelt"] / len(listed),
    }


def write_g2p_model(graphones: Sequence[Graphone], tree: NgramCounts, file: BinaryIO) -> None:
    """Writes the model as a NumPy archive of plain arrays."""
    np.savez_compressed(
        file,
        letters=[graphone.letter for graphone in graphones],
        phones=[" ".join(graphone.phones) for graphone in graphones],
        order=tree.order,
        children=tree.children.astype(np.uint8),
        symbols=tree.symbols.astype(np.uint8),
        counts=tree.counts.astype(np.uint16),
    )


@click.command(help=__doc__)
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="An .npz file.")
def main(output: Path) -> None:
    words = read_words(bundled_dictionary())
    held_out = {spelling for spelling, _ in words if rank(f"stem:{stem(spelling)}") < HELD_OUT}
    paired = pair_up(words, learn_pairing([word for word in words if word[0] not in held_out]))
    try:
        check_output(output, [bundled_dictionary()])
        with atomic_write(output, "wb") as file:
            write_g2p_model(*fit(paired.values()), file)
    except InputError as error:
        raise click.ClickException(str(error)) from None

    blind = G2pModel(*fit(graphones for (spelling, _), graphones in paired.items() if spelling not in held_out))
    click.echo(f"A model trained without {len(held_out)} words, on those words:")
    for name, share in measure(blind, [word for word in words if word[0] in held_out]).items():
        click.echo(f"{name}: {share:.1%}")


if __name__ == "__main__":
    main()
