"""A word's share of the lattice, as the decoder weighed it and as the phone network weighs it."""

from collections.abc import Sequence

import numpy as np

from sphinx_confidence.acoustics.alignment import Lexical
from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.acoustics.viterbi import Chains, end_scores
from sphinx_confidence.arrays import Floats, logit, spans
from sphinx_confidence.measures.acoustic import Measures
from sphinx_confidence.snapshot import Lattice

# Weights of (the decoder's log posterior, its acoustic score, the network's score) in each rescoring. The second
# takes the decoder's acoustic score out again, and listens to the network with a weak language model.
RESCORINGS = {"rescored": (0.8, 0.0, 0.12), "heard": (0.2, -0.01, 0.12)}
NODES_AT_ONCE = 2000
TOO_SHORT = -30.0  # the network's score for each frame of a link with fewer frames than states


def lattice_measures(
    lattice: Lattice, posteriors: Floats, names: Sequence[str], words: Lexical, prefix: str
) -> Measures:
    """Every link counts for a word by the share of the word's frames that it covers."""
    starts, ends = lattice.frames[lattice.sources], lattice.frames[lattice.targets]
    word_ends, count = words.starts + words.lengths, len(names)
    firsts = np.searchsorted(word_ends, starts, side="right")
    overlapped = np.maximum(np.searchsorted(words.starts, ends) - firsts, 0)
    link, word = np.arange(len(starts)).repeat(overlapped), spans(firsts, overlapped)
    low, high = np.maximum(starts[link], words.starts[word]), np.minimum(ends[link], word_ends[word])

    ids = {name: i for i, name in enumerate(dict.fromkeys([*lattice.words, *names]))}
    spelling = np.array([ids[name] for name in lattice.words])[lattice.entries[lattice.sources[link]]]
    own_ids = np.array([ids[name] for name in names])
    pairs, pair = np.unique(word * len(ids) + spelling, return_inverse=True)
    shares = np.bincount(pair, posteriors[link] * (high - low) / words.lengths[word], len(pairs))
    owner = pairs // len(ids)
    own = pairs % len(ids) == own_ids[owner]
    rival = np.zeros(count)
    np.maximum.at(rival, owner[~own], shares[~own])

    mine, size = spelling == own_ids[word], word_ends[-1] + 1
    steps = np.bincount(low[mine], posteriors[link[mine]], size) - np.bincount(high[mine], posteriors[link[mine]], size)
    return {
        f"{prefix}_mean": logit(np.bincount(owner, shares * own, count)),
        f"{prefix}_max": logit(
            np.maximum.reduceat(steps.cumsum()[words.frames], words.lengths.cumsum() - words.lengths)
        ),
        f"{prefix}_rival": logit(rival),
        f"{prefix}_entropy": -np.bincount(owner, shares * np.log(shares + 1e-30), count),
        f"{prefix}_density": np.log1p(np.bincount(owner, shares > 1e-4, count)),
    }


def network_link_scores(lattice: Lattice, mdef: ModelDefinition, log_posteriors: Floats, log_priors: Floats) -> Floats:
    """The best alignment of each link's word with the network's scores. A filler is one state."""
    per_phone = mdef.states_per_phone
    scores = log_posteriors - log_priors
    scores = np.column_stack([scores, scores[:, mdef.fillers.repeat(per_phone)].max(axis=1)])
    states = [
        [mdef.ids[phone] * per_phone + state for phone in phones for state in range(per_phone)] or [len(log_priors)]
        for phones in lattice.pronunciations
    ]
    sizes, columns = np.array([len(chain) for chain in states]), np.concatenate(states)
    lengths = lattice.frames[lattice.targets] - lattice.frames[lattice.sources]
    nodes, first_links, chain = np.unique(lattice.sources, return_index=True, return_inverse=True)
    longest, edges, parts = np.maximum.reduceat(lengths, first_links), np.append(first_links, len(lengths)), []
    for first in range(0, len(nodes), NODES_AT_ONCE):
        last = min(first + NODES_AT_ONCE, len(nodes))
        entries, links = lattice.entries[nodes[first:last]], slice(edges[first], edges[last])
        used = columns[spans((sizes.cumsum() - sizes)[entries], sizes[entries])]
        chains = Chains(lattice.frames[nodes[first:last]], longest[first:last], sizes[entries], used)
        parts.append(end_scores(scores, chains, chain[links] - first, lengths[links]))
    return np.maximum(np.concatenate(parts), TOO_SHORT * lengths)


def rescored_posteriors(lattice: Lattice, network_scores: Floats, weights: Floats) -> Floats:
    """[link, rescoring], for weights [rescoring, 3].

    The file has no language model scores. But a link's posterior, given its source node, defines the same
    distribution over paths as the scores did, so that stands in for them.
    """
    sources, targets = lattice.sources, lattice.targets
    given_source = np.log(lattice.posteriors / np.bincount(sources, lattice.posteriors)[sources])
    scores = np.column_stack([given_source, lattice.acoustic, network_scores]) @ weights.T
    # Links that start in one frame cannot lead to each other, so each such group takes one step.
    edges = [0, *(np.flatnonzero(np.diff(lattice.frames[sources])) + 1).tolist(), len(sources)]
    groups = [slice(start, end) for start, end in zip(edges, edges[1:], strict=False)]
    forward, backward = np.full((2, len(weights), len(lattice.frames)), -1e30)
    forward[:, 0] = backward[:, -1] = 0
    for before, after, own in zip(forward, backward, scores.T, strict=True):
        for group in groups:
            np.logaddexp.at(before, targets[group], before[sources[group]] + own[group])
        for group in reversed(groups):
            np.logaddexp.at(after, sources[group], after[targets[group]] + own[group])
    total = np.maximum(forward[:, -1], -1e29)  # if pruning has cut every path, no link has any weight
    return np.exp(np.minimum(forward.T[sources] + scores + backward.T[targets] - total, 0))
