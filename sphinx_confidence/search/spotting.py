"""Finds a vocabulary's words in the network's phones, since the stock lattice often lacks the word that was said.

It is a beam search through one prefix tree, in coarse steps, with one state a phone. It only proposes words.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.arrays import Floats, Ints, spans
from sphinx_confidence.lexicon.common import CommonWords
from sphinx_confidence.search.links import likely_spans
from sphinx_confidence.search.prefix_tree import PAUSE_NODE, ROOT, PrefixTree, prefix_tree
from sphinx_confidence.search.scores import FrameScores

STEP = 3  # frames, the least that a phone lasts
BEAM = 50.0  # nats
MOST_ACTIVE = 600  # nodes
FLATTENING = 0.25  # of the scores, for the posteriors by which words are kept
SPANS_PER_STEP = 3  # that are kept, on average
PAUSE_ENTRY = -1


@dataclass(frozen=True, eq=False)
class Spotted:
    entries: Ints  # of the vocabulary, or PAUSE_ENTRY
    starts: Ints  # in steps
    ends: Ints  # one past the last step


@dataclass(frozen=True, eq=False)
class _Tokens:
    """The best path so far into each of some nodes."""

    nodes: Ints
    scores: Floats
    starts: Ints  # the step at which its last word began


def spot(vocabulary: CommonWords, scores: FrameScores, mdef: ModelDefinition) -> Spotted:
    """The likeliest words and pauses, with their times. They hold a path from the first step to the last."""
    tree = prefix_tree(vocabulary, mdef.silence, len(mdef.names))
    exits = list(_exits(tree, *_step_scores(scores, mdef)))
    nodes = np.concatenate([tokens.nodes for tokens in exits])
    starts = np.concatenate([tokens.starts for tokens in exits])
    ends = np.arange(1, len(exits) + 1).repeat([len(tokens.nodes) for tokens in exits])
    totals = np.concatenate([tokens.scores for tokens in exits])
    best_totals = np.append(0, np.maximum.reduceat(totals, ends.searchsorted(np.arange(len(exits)) + 1)))

    order = starts.argsort(kind="stable")
    own_scores = FLATTENING * (totals - best_totals[starts])
    kept = order[likely_spans(starts[order], ends[order], own_scores[order], SPANS_PER_STEP * len(exits))]
    entries, owners = tree.entries_at(nodes[kept])
    pauses = kept[nodes[kept] == PAUSE_NODE]
    rows = np.concatenate([kept[owners], pauses])
    return Spotted(np.append(entries, np.full(len(pauses), PAUSE_ENTRY)), starts[rows], ends[rows])


def _step_scores(scores: FrameScores, mdef: ModelDefinition) -> tuple[Floats, Floats, Floats]:
    """[step, phone]: that it is spoken, that it came before the one that is, and that the last step foresaw it."""
    per_phone = mdef.states_per_phone
    phones = np.maximum.reduce([scores.states[:, state:-2:per_phone] for state in range(per_phone)])
    phones[:, mdef.silence] = scores.pause
    firsts = np.arange(0, len(scores), STEP)
    own, left, right = (np.add.reduceat(table, firsts, dtype=float) for table in (phones, scores.left, scores.right))
    foreseen = np.pad(right[:-1], ((1, 0), (0, 0)))
    foreseen[:, mdef.silence] = 0
    return own, left, foreseen


def _exits(tree: PrefixTree, own: Floats, left: Floats, foreseen: Floats) -> Iterator[_Tokens]:
    """For each step, the paths that finish a word or a pause with it. The best of them starts the next words."""
    owners = np.empty(len(tree.phones), dtype=np.intp)
    nodes, scores, starts = np.array([ROOT]), np.zeros(1), np.array([0])  # the root always comes first
    for step in range(len(own)):
        counts = tree.children[nodes]
        children = spans(tree.first_children[nodes], counts)
        entering = scores.repeat(counts) + tree.entry_prices[children] + foreseen[step][tree.phones[children]]
        starts = np.concatenate([starts[1:], starts.repeat(counts)])
        nodes = np.concatenate([nodes[1:], children])
        scores = np.concatenate([scores[1:], entering]) + own[step][tree.phones[nodes]] + left[step][tree.lefts[nodes]]

        floor = scores.max() - BEAM
        kept = _survivors(nodes, scores, floor, owners)
        nodes, scores, starts = nodes[kept], scores[kept], starts[kept]
        leaving = scores + tree.exit_prices[nodes]
        finished = (leaving > floor) | (nodes == PAUSE_NODE)
        yield _Tokens(nodes[finished], leaving[finished], starts[finished])

        nodes = np.concatenate([[ROOT], nodes])
        scores = np.concatenate([[leaving.max()], scores])
        starts = np.concatenate([[step + 1], starts])


def _survivors(nodes: Ints, scores: Floats, floor: float, owners: Ints) -> Ints:
    """The best path into each node above the floor. A pause always goes on, so that something can end at any step.

    `owners` is room to work in, with a place for each node of the tree.
    """
    ranks = np.where(nodes == PAUSE_NODE, scores + 1e6, scores)
    kept = (ranks > floor).nonzero()[0]
    kept = kept[ranks[kept].argsort()[-MOST_ACTIVE:]]
    reached = nodes[kept]
    owners[reached] = kept  # the last, and best, stays
    return kept[owners[reached] == kept]
