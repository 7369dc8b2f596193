"""An n-gram model over small whole numbers, with interpolated Kneser-Ney smoothing."""

from dataclasses import dataclass

import numpy as np

from sphinx_confidence.arrays import Floats, Ints

SYMBOLS = 256  # so that one fits in a byte
BOUNDARY = 0  # the symbol before and after each sequence
ROOT = 0  # the node of the empty n-gram
DISCOUNTS = np.array([0.0, 0.85, 1.4, 1.9], np.float32)  # taken from a count of 0, 1, 2, and 3 or more


@dataclass(frozen=True, eq=False)
class NgramCounts:
    """A tree of n-grams, level by level. Each node but the root is its parent's n-gram with one more symbol."""

    order: int
    children: Ints  # [node]: how many it has
    symbols: Ints  # [node after the root], rising among one parent's children
    counts: Ints  # [node after the root]


class NgramModel:
    """A history is the nodes of its last 0, 1, 2... symbols. The node after the last stands for any unseen n-gram."""

    def __init__(self, tree: NgramCounts) -> None:
        nodes = len(tree.children)
        parents = np.arange(nodes, dtype=np.int32).repeat(tree.children)
        totals = np.bincount(parents, tree.counts, nodes).astype(np.float32)
        shares = (tree.counts - DISCOUNTS[tree.counts.clip(max=len(DISCOUNTS) - 1)]) / totals[parents]
        single = parents == ROOT
        shares[single] += (1 - shares[single].sum()) / single.sum()  # no shorter history can take what is left
        keys = parents * SYMBOLS + tree.symbols
        self._order = tree.order
        self._unseen = nodes
        self._keys = np.concatenate([[-1], keys, [np.iinfo(np.int32).max]], dtype=np.int32)
        self._shares = np.concatenate([[0], shares, [0]], dtype=np.float32)
        self._left_over = 1 - np.bincount(parents, shares, nodes + 1).astype(np.float32)

    def start(self) -> Ints:
        """[1, order]: the history at the start of a sequence."""
        empty = np.full((1, self._order), self._unseen, np.int32)
        empty[:, 0] = ROOT
        _, histories = self.step(empty, np.array([BOUNDARY], np.int32))
        return histories[0]

    def step(self, histories: Ints, symbols: Ints) -> tuple[Floats, Ints]:
        """[history, symbol]: the symbol's probability there, and the history after it."""
        keys = histories[:, None, :] * SYMBOLS + symbols[None, :, None]
        nodes = self._keys.searchsorted(keys).astype(np.int32)
        nodes[self._keys[nodes] != keys] = self._unseen

        # Each n-gram's share counts as far as all the longer histories leave probability over.
        weights = np.ones(histories.shape)
        weights[:, :-1] = self._left_over[histories[:, :0:-1]].cumprod(axis=1)[:, ::-1]
        probabilities = (self._shares[nodes] * weights[:, None, :]).sum(axis=2)

        following = np.full_like(nodes, ROOT)
        following[:, :, 1:] = nodes[:, :, :-1]
        return probabilities, following
