"""The stock lattice as links, and how well their words fit a network's scores."""

import numpy as np

from sphinx_confidence.arrays import Floats, Ints
from sphinx_confidence.search.fits import span_scores
from sphinx_confidence.search.links import Links
from sphinx_confidence.search.slots import WordLinks
from sphinx_confidence.snapshot import Lattice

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
    starts = lattice.frames[lattice.sources]
    lengths = lattice.frames[lattice.targets] - starts
    fits = span_scores(tables, np.concatenate(entry_columns), sizes, lattice.entries[lattice.sources], starts, lengths)
    return np.maximum(fits, TOO_SHORT * lengths)
