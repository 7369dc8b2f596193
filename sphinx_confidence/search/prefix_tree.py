"""A vocabulary as a tree of phones, in which words that begin alike share their first nodes."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from sphinx_confidence.arrays import Floats, Ints, spans
from sphinx_confidence.lexicon.common import NO_PHONE, CommonWords

ROOT = 0
PAUSE_NODE = 1  # a child of the root, where no word of the vocabulary ends
FREQUENCY_WEIGHT = 4.0  # of a word's log probability, against the network's scores
WORD_PRICE = -1.0
PAUSE_PRICE = -2.0
PHONE_BONUS = 3.0  # or the search would sooner leave a short phone out


@dataclass(frozen=True, eq=False)
class PrefixTree:
    """A word's price is paid as early as it is known: each node has that of the likeliest word below it."""

    phones: Ints  # [node]
    lefts: Ints  # [node]: its parent's phone
    children: Ints  # [node]: their number. They follow each other
    first_children: Ints
    entry_prices: Floats  # [node]: on the way from its parent
    exit_prices: Floats  # [node]: what is left to pay if a word ends here; -inf if none does
    entries: Ints  # of the vocabulary, in the order of their last nodes
    last_nodes: Ints  # rising

    def entries_at(self, nodes: Ints) -> tuple[Ints, Ints]:
        """The vocabulary's entries that end at these nodes, and for each the place of its node among them."""
        firsts = self.last_nodes.searchsorted(nodes)
        counts = self.last_nodes.searchsorted(nodes, side="right") - firsts
        return self.entries[spans(firsts, counts)], np.arange(len(nodes)).repeat(counts)


@lru_cache(maxsize=2)
def prefix_tree(vocabulary: CommonWords, pause: int, edge: int) -> PrefixTree:
    """`pause` is the phone of a pause, and `edge` stands for whichever phone comes before a word."""
    prices = FREQUENCY_WEIGHT * vocabulary.log_probs + WORD_PRICE
    parents, phones, paid, last_nodes = _grown(vocabulary, prices)
    phones[[ROOT, PAUSE_NODE]] = edge, pause
    paid[[ROOT, PAUSE_NODE]] = 0, PAUSE_PRICE
    children = np.bincount(parents[1:], minlength=len(parents))
    word_prices = np.full(len(parents), -np.inf)
    np.maximum.at(word_prices, last_nodes, prices)
    word_prices[PAUSE_NODE] = PAUSE_PRICE
    entries = last_nodes.argsort(kind="stable")
    return PrefixTree(
        phones=phones,
        lefts=phones[parents],
        children=children,
        first_children=children.cumsum() - children + 1,
        entry_prices=paid - paid[parents] + PHONE_BONUS * (phones != pause),
        exit_prices=word_prices - paid,
        entries=entries,
        last_nodes=last_nodes[entries],
    )


def _grown(vocabulary: CommonWords, prices: Floats) -> tuple[Ints, Ints, Floats, Ints]:
    """Level by level: each node's parent, its phone and the best price below it, and each entry's last node."""
    reached = np.full(len(prices), ROOT)
    branches = [np.array([ROOT, ROOT])]  # a parent and a phone, as one number
    best_prices = [np.zeros(2)]
    for place, row in enumerate(vocabulary.phones):
        longer = slice(vocabulary.sizes.searchsorted(place + 1), None)
        level, branch = np.unique(reached[longer] * NO_PHONE + row[longer], return_inverse=True)
        reached[longer] = sum(map(len, branches)) + branch
        branches.append(level)
        best_prices.append(np.full(len(level), -np.inf))
        np.maximum.at(best_prices[-1], branch, prices[longer])
    parents, phones = np.divmod(np.concatenate(branches), NO_PHONE)
    return parents, phones, np.concatenate(best_prices), reached
