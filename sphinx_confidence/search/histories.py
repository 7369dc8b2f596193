"""Splits proposed words by the two words before them, so that a trigram model can score each copy."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from math import inf

import numpy as np

from sphinx_confidence.arrays import Floats, Ints
from sphinx_confidence.search.links import Links
from sphinx_confidence.search.proposals import Proposals

HISTORIES = 5  # that are followed from one time
BEAM = 8.0  # nats of the language model, below the best history there
FIRST_NODE, LAST_NODE = 0, 1

LanguageModel = Callable[[tuple[str, ...]], float]  # nats, for a word and then its history, latest first
History = tuple[str, ...]


def with_histories(proposals: Proposals, scores: Floats, language: LanguageModel) -> tuple[Links, Ints, Floats]:
    """The links, the proposal that each copies, and its log probability, with that of the sentence's end on the last.

    `scores` [proposal] are all but the language model's, on its scale. They choose the histories.
    """
    language = cache(language)
    last = int(proposals.ends.max())
    leaving: dict[int, list[tuple[int, str, int, float]]] = defaultdict(list)
    columns = (proposals.starts, proposals.entries, proposals.ends, scores)
    for row, (start, entry, end, score) in enumerate(zip(*(column.tolist() for column in columns), strict=True)):
        leaving[start].append((row, proposals.words[entry], end, score))

    arrivals: dict[int, dict[History, float]] = defaultdict(dict, {0: {("<s>",): 0.0}})  # the best score of each
    nodes: dict[tuple[int, History], int] = {(last, ()): LAST_NODE}
    sources, targets, originals, log_probs = [], [], [], []
    for start, words in leaving.items():
        for before, so_far in _followed(arrivals.pop(start, {})):
            source = nodes[start, before] = len(nodes) if start else FIRST_NODE
            for row, word, end, score in words:
                log_prob = language((word, *before)) if word else 0.0
                after = (word, *before[:1]) if word else before
                if end == last:
                    log_prob += language(("</s>", *after))
                    after = ()
                total, arrived = so_far + score + log_prob, arrivals[end]
                if total > arrived.get(after, -inf):
                    arrived[after] = total
                sources.append(source)
                targets.append((end, after))
                originals.append(row)
                log_probs.append(log_prob)

    # A link whose history was not followed leads on without one. So an unlikely word still has a posterior.
    reached = np.array([nodes.get((end, after)) or nodes.get((end, ()), -1) for end, after in targets])
    kept = reached >= 0
    rows = np.array(originals)[kept]
    ends = np.array([FIRST_NODE]), np.array([LAST_NODE])
    return Links(np.array(sources)[kept], reached[kept], proposals.starts[rows], *ends), rows, np.array(log_probs)[kept]


def _followed(arrived: dict[History, float]) -> list[tuple[History, float]]:
    """The best histories with their scores, and the empty one for all the rest."""
    ranked = sorted(arrived.items(), key=lambda item: item[1], reverse=True)
    followed = {history: score for history, score in ranked[:HISTORIES] if score > ranked[0][1] - BEAM}
    if len(followed) < len(ranked):
        followed.setdefault((), ranked[len(followed)][1])
    return list(followed.items())
