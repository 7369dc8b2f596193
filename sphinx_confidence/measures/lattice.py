"""A word's share of a lattice, as the decoder weighed it and as the phone network weighs it."""

import numpy as np

from sphinx_confidence.acoustics.alignment import Lexical
from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.arrays import Floats, Ints, logit
from sphinx_confidence.measures.acoustic import Measures
from sphinx_confidence.search.lattices import lattice_links, link_scores
from sphinx_confidence.search.slots import WordLinks, slots_of
from sphinx_confidence.snapshot import Lattice

# Weights of (the decoder's log posterior, its acoustic score, the network's score) in each rescoring. The second
# takes the decoder's acoustic score out again, and listens to the network with a weak language model.
RESCORINGS = {"rescored": (0.8, 0.0, 0.12), "heard": (0.2, -0.01, 0.12)}


def lattice_measures(links: WordLinks, names: list[str], words: Lexical, prefix: str) -> Measures:
    count, own_ids = len(names), links.ids(names)
    slots = slots_of(links, words.starts, words.lengths)
    own = slots.spellings == own_ids[slots.slots]
    rival = np.zeros(count)
    np.maximum.at(rival, slots.slots[~own], slots.shares[~own])
    return {
        f"{prefix}_mean": logit(np.bincount(slots.slots, slots.shares * own, count)),
        f"{prefix}_max": logit(_peaks(links, own_ids[words.word_of_frame], words)),
        f"{prefix}_rival": logit(rival),
        f"{prefix}_entropy": -np.bincount(slots.slots, slots.shares * np.log(slots.shares + 1e-30), count),
        f"{prefix}_density": np.log1p(np.bincount(slots.slots, slots.shares > 1e-4, count)),
    }


def _peaks(links: WordLinks, spellings: Ints, words: Lexical) -> Floats:
    """[word]: the highest posterior that its spelling has at any of its frames."""
    times, levels = links.levels
    at_frames = np.append(levels, 0)[times.searchsorted(links.time(spellings, words.frames), side="right") - 1]
    return np.maximum.reduceat(at_frames, words.lengths.cumsum() - words.lengths)


def network_link_scores(lattice: Lattice, mdef: ModelDefinition, log_posteriors: Floats, log_priors: Floats) -> Floats:
    """The best alignment of each link's word with the network's scores. A filler is one state."""
    per_phone = mdef.states_per_phone
    scores = log_posteriors - log_priors
    scores = np.column_stack([scores, scores[:, mdef.fillers.repeat(per_phone)].max(axis=1)])
    states = [
        [mdef.ids[phone] * per_phone + state for phone in phones for state in range(per_phone)] or [len(log_priors)]
        for phones in lattice.pronunciations
    ]
    return link_scores(lattice, [scores], list(map(np.array, states)))


def rescored_posteriors(lattice: Lattice, network_scores: Floats) -> dict[str, Floats]:
    """[link], for each rescoring.

    The file has no language model scores. But a link's posterior, given its source node, defines the same
    distribution over paths as the scores did, so that stands in for them.
    """
    given_source = np.log(lattice.posteriors / np.bincount(lattice.sources, lattice.posteriors)[lattice.sources])
    scores = np.column_stack([given_source, lattice.acoustic, network_scores])
    links = lattice_links(lattice)
    return {name: links.posteriors(scores @ weights) for name, weights in RESCORINGS.items()}
