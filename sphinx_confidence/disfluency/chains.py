"""Tries that follow one another make one repetition, and speak for each other."""

import numpy as np

from sphinx_confidence.arrays import Floats, logit
from sphinx_confidence.disfluency.spans import Candidates, total

LEAST_CHANCE = 0.1
SLACK = 4  # frames by which neighbouring tries may overlap, or lie apart


def find_chains(tries: Candidates, chances: Floats, whole: Floats) -> Candidates:
    """Each has the measures of its likeliest try, and some of its own. `whole` is each try's chance of being words."""
    chains: list[list[int]] = []
    for i in sorted(_without_overlaps(tries, chances), key=lambda i: tries.starts[i]):
        if chains and tries.starts[i] <= tries.ends[chains[-1][-1]] + SLACK:
            chains[-1].append(i)
        else:
            chains.append([i])
    ranked = [sorted(chain, key=lambda i: -chances[i]) for chain in chains]
    best = np.array([chain[0] for chain in ranked], dtype=np.intp)
    starts = tries.starts[[chain[0] for chain in chains]]
    ends = tries.ends[[chain[-1] for chain in chains]]
    # All tries that start inside a chain have a say, also those that it does not use.
    order = np.argsort(tries.starts, kind="stable")
    first, last = tries.starts[order].searchsorted([starts - SLACK, ends - SLACK])
    support = total(chances[order], first, last) + 0.01
    words = total((chances * logit(whole, 0.02))[order], first, last)
    measures = {
        "best_try": logit(chances[best]),
        "second_try": np.array([chances[chain[1]] if chain[1:] else 0.0 for chain in ranked]),
        "tries": np.log([chances[chain].sum() for chain in chains]),
        "support": np.log(support),
        "whole_words": words / support,
        "whole_word": logit(whole[best], 0.02),
        "chain_length": np.log(ends - starts),
    }
    return Candidates(starts, ends, {name: values[best] for name, values in tries.measures.items()} | measures)


def _without_overlaps(tries: Candidates, chances: Floats) -> list[int]:
    """The likeliest tries, and each further one that finds room beside them."""
    taken = np.zeros(tries.ends.max(), dtype=bool)
    kept = []
    for i in np.argsort(-chances, kind="stable")[: np.count_nonzero(chances >= LEAST_CHANCE)].tolist():
        span = taken[tries.starts[i] : tries.ends[i]]
        if span.sum() <= min(SLACK, len(span) // 3):
            span[:] = True
            kept.append(i)
    return kept
