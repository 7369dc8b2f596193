"""How well words fit given spans of frames."""

from collections.abc import Sequence

import numpy as np

from sphinx_confidence.acoustics.viterbi import Chains, end_scores
from sphinx_confidence.arrays import Floats, Ints, spans

CHAINS_AT_ONCE = 2000


def span_scores(
    tables: Sequence[Floats], columns: Ints, sizes: Ints, entries: Ints, starts: Ints, lengths: Ints
) -> Floats:
    """[span]: the best alignment of its entry's states. `columns` holds those of all entries, `sizes` to each."""
    parts = []
    for first in range(0, len(entries), CHAINS_AT_ONCE):
        part = slice(first, first + CHAINS_AT_ONCE)
        # One chain serves all the spans of a word that start together.
        keys, chain = np.unique(starts[part] * len(sizes) + entries[part], return_inverse=True)
        chain_starts, own = np.divmod(keys, len(sizes))
        longest = np.zeros(len(keys), dtype=np.intp)
        np.maximum.at(longest, chain, lengths[part])
        used = columns[spans((sizes.cumsum() - sizes)[own], sizes[own])]
        parts.append(end_scores(tables, Chains(chain_starts, longest, sizes[own], used), chain, lengths[part]))
    return np.concatenate(parts)
