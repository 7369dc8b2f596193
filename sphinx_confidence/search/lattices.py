"""The stock lattice as links, and how well their words fit a network's scores."""

import numpy as np

from sphinx_confidence.acoustics.viterbi import Chains, end_scores
from sphinx_confidence.arrays import Floats, Ints, spans
from sphinx_confidence.search.links import Links
from sphinx_confidence.search.slots import WordLinks
from sphinx_confidence.snapshot import Lattice

NODES_AT_ONCE = 2000
TOO_SHORT = -30.0  # the score for each frame of a link with fewer frames than states


def lattice_links(lattice: Lattice) -> Links:
    last = np.array([len(lattice.frames) - 1])
    return Links(lattice.sources, lattice.targets, lattice.frames[lattice.sources], np.array([0]), last)


def word_links(lattice: Lattice, posteriors: Floats) -> WordLinks:
    starts, ends = lattice.frames[lattice.sources], lattice.frames[lattice.targets]
    return WordLinks.of(lattice.words, lattice.entries[lattice.sources], starts, ends, posteriors)


def link_scores(lattice: Lattice, tables: list[Floats], entry_columns: list[Ints]) -> Floats:
    """[link]: the best alignment of its word, whose states have the columns of its entry."""
    sizes = np.array([len(columns) for columns in entry_columns])
    columns = np.concatenate(entry_columns)
    lengths = lattice.frames[lattice.targets] - lattice.frames[lattice.sources]
    nodes, first_links, chain = np.unique(lattice.sources, return_index=True, return_inverse=True)
    longest = np.maximum.reduceat(lengths, first_links)
    edges = np.append(first_links, len(lengths))
    parts = []
    for first in range(0, len(nodes), NODES_AT_ONCE):
        last = min(first + NODES_AT_ONCE, len(nodes))
        entries = lattice.entries[nodes[first:last]]
        links = slice(edges[first], edges[last])
        used = columns[spans((sizes.cumsum() - sizes)[entries], sizes[entries])]
        chains = Chains(lattice.frames[nodes[first:last]], longest[first:last], sizes[entries], used)
        parts.append(end_scores(tables, chains, chain[links] - first, lengths[links]))
    return np.maximum(np.concatenate(parts), TOO_SHORT * lengths)
