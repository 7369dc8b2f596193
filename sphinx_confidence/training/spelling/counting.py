"""Count the n-grams of sequences, as Kneser-Ney smoothing needs them."""

from collections.abc import Sequence

import numpy as np

from sphinx_confidence.lexicon.ngrams import BOUNDARY, ROOT, SYMBOLS, NgramCounts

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
