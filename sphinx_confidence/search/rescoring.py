"""The second search in dictation: the stock lattice, weighed again by the network and the full language model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.acoustics.viterbi import Chains, end_scores
from sphinx_confidence.arrays import Floats, Ints, spans
from sphinx_confidence.search.links import Links
from sphinx_confidence.search.opinion import Opinion, filler_token
from sphinx_confidence.search.scores import FrameScores, pause_columns, word_columns
from sphinx_confidence.search.slots import WordLinks
from sphinx_confidence.snapshot import Lattice, Token

SCORES = ("network", "Gaussians", "language model", "is a word", "is a filler")
NODES_AT_ONCE = 2000
TOO_SHORT = -30.0  # the score for each frame of a link with fewer frames than states
LINKS_PER_FRAME = 3  # that are weighed again, on average
HISTORIES = 5  # that a word is tried after
WORD_PRICE = -10.0  # or short words could spell anything
LENGTH_DISCOUNT = 0.05  # with 0 every wrong frame costs the same, and with 1 every wrong word

LanguageModel = Callable[[tuple[str, ...]], float]  # nats, for a word and then its history, latest first
History = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Expansion:
    """A lattice whose nodes are split by the two words before them, so that each link has one trigram."""

    lattice: Lattice
    links: Links
    originals: Ints  # [link]: the link of the lattice that it copies
    scores: Floats  # [link, each of SCORES]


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


def expand(
    lattice: Lattice, posteriors: Floats, scores: FrameScores, mdef: ModelDefinition, language: LanguageModel
) -> Expansion:
    """Of the links that are likeliest by the given posteriors, which also choose the histories."""
    lattice = _likeliest(lattice, posteriors)
    columns = [pause_columns(mdef)] * len(lattice.words)
    for entry in np.unique(lattice.entries[lattice.sources]).tolist():
        if lattice.pronunciations[entry]:
            columns[entry] = word_columns(lattice.pronunciations[entry], mdef)
    network = link_scores(lattice, list(scores.tables), columns)
    links, originals, log_probs = _with_histories(lattice, cache(language))
    is_word = np.array([bool(word) for word in lattice.words])[lattice.entries[lattice.sources]]
    own = np.column_stack([network, lattice.acoustic, np.zeros(len(network)), is_word, ~is_word])[originals]
    own[:, 2] = log_probs
    return Expansion(lattice, links, originals, own)


def rescore(expansion: Expansion, weights: Floats) -> Opinion | None:
    """The words with the fewest expected errors, after Wessel, Schlüter and Ney. None if no path is left."""
    lattice = expansion.lattice
    expanded = expansion.links.posteriors(expansion.scores @ weights)
    links = word_links(lattice, np.bincount(expansion.originals, expanded, len(lattice.sources)))
    lengths = links.ends - links.starts
    errors = (lengths - links.agreement()) / (1 + LENGTH_DISCOUNT * (lengths - 1))
    tokens = []
    for link in lattice_links(lattice).best_path(-errors):
        entry, start, end = lattice.entries[lattice.sources[link]], int(links.starts[link]), int(links.ends[link])
        word = Token(lattice.words[entry], start, end - 1, None, (lattice.pronunciations[entry],), filler=False)
        tokens.append(word if lattice.pronunciations[entry] else filler_token(start, end))
    return Opinion(tuple(tokens), links, {}, _best_fits(expansion)) if tokens and expanded.any() else None


def ngram_log_probs(language: LanguageModel, words: Sequence[str]) -> Floats:
    """[word, then the sentence end; (unigram, bigram, trigram)]"""
    sentence = ("<s>", *words, "</s>")
    histories = (sentence[max(i - 2, 0) : i + 1][::-1] for i in range(1, len(sentence)))
    return np.array([[language(history[:order]) for order in (1, 2, 3)] for history in histories])


def _best_fits(expansion: Expansion) -> Floats:
    """[frame], on the path that the network alone would take, were it not for a price on each word."""
    lattice, links = expansion.lattice, expansion.links
    path = links.best_path(expansion.scores[:, 0] + WORD_PRICE * expansion.scores[:, 3])
    lengths = lattice.frames[lattice.targets[expansion.originals[path]]] - links.starts[path]
    return np.pad(np.repeat(expansion.scores[path, 0] / lengths, lengths), (links.starts[0], 0))


def _likeliest(lattice: Lattice, posteriors: Floats) -> Lattice:
    """The best path stays whole, however unlikely its links."""
    kept = np.zeros(len(posteriors), dtype=bool)
    kept[np.argsort(-posteriors)[: LINKS_PER_FRAME * lattice.frames[-1]]] = True
    kept[lattice_links(lattice).best_path(np.log(posteriors + 1e-30))] = True
    arrays = (lattice.sources, lattice.targets, lattice.acoustic, posteriors + 1e-30)
    return Lattice(lattice.words, lattice.pronunciations, lattice.entries, lattice.frames, *(a[kept] for a in arrays))


def _with_histories(lattice: Lattice, language: LanguageModel) -> tuple[Links, Ints, Floats]:
    """The split links, the link that each copies, and the log probability of its word. All paths end in node 1."""
    edges = lattice.sources.searchsorted(np.arange(len(lattice.frames) + 1))
    nodes, before, after, log_probs, histories = _split_nodes(lattice, edges.tolist(), language)
    counts = np.diff(edges)[nodes]
    sources = np.arange(len(nodes)).repeat(counts)
    originals = spans(edges[nodes], counts)
    targets = lattice.targets[originals]

    # A link survives if its target kept the history that it brings.
    keys = nodes * len(histories) + before
    wanted = targets * len(histories) + after[sources]
    order = keys.argsort()
    ends = order.take(keys.searchsorted(wanted, sorter=order), mode="clip")
    is_last = targets == len(lattice.frames) - 1
    kept = is_last | (keys[ends] == wanted)

    log_probs = log_probs[sources]
    log_probs[is_last] += [language(("</s>", *histories[i])) for i in after[sources[is_last]].tolist()]
    ends = np.where(is_last, 1, ends + 1)
    sources += sources > 0
    starts = lattice.frames[lattice.sources[originals]]
    links = Links(sources[kept], ends[kept], starts[kept], np.array([0]), np.array([1]))
    return links, originals[kept], log_probs[kept]


def _split_nodes(
    lattice: Lattice, edges: list[int], language: LanguageModel
) -> tuple[Ints, Ints, Ints, Floats, list[History]]:
    """For each copy of a node: the node, the history before its word and after it, and the word's log probability.

    Histories are given by their place in the list that comes last.
    """
    onward = (lattice.posteriors / np.bincount(lattice.sources, lattice.posteriors)[lattice.sources]).tolist()
    targets = lattice.targets.tolist()
    numbers: dict[History, int] = {}
    arrivals: list[dict[History, float]] = [{} for _ in lattice.frames]  # the posterior of the paths that arrive
    arrivals[0][("<s>",)] = 1.0
    copies, log_probs = [], []
    for node, entry in enumerate(lattice.entries[:-1].tolist()):
        word, masses = lattice.words[entry], arrivals[node]
        leaving = [(arrivals[targets[link]], onward[link]) for link in range(edges[node], edges[node + 1])]
        for before in sorted(masses, key=masses.__getitem__, reverse=True)[:HISTORIES]:
            after = (word, before[0]) if word else before
            copies.append((node, numbers.setdefault(before, len(numbers)), numbers.setdefault(after, len(numbers))))
            log_probs.append(language((word, *before)) if word else 0.0)
            for later, share in leaving:
                later[after] = later.get(after, 0.0) + masses[before] * share
    nodes, befores, afters = np.array(copies, dtype=np.intp).reshape(-1, 3).T
    return nodes, befores, afters, np.array(log_probs), list(numbers)
