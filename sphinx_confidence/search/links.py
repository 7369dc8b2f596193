"""Forward-backward over links that run forward in time, whether they come from a grammar or a stock lattice."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sphinx_confidence.arrays import Floats, Ints

NO_PATH = -1e30


@dataclass(frozen=True, eq=False)
class Links:
    """Every path runs from one of the `first` nodes to one of the `last`."""

    sources: Ints  # [link]
    targets: Ints
    starts: Ints  # rising: the frame of each link's source
    first: Ints
    last: Ints

    @cached_property
    def nodes(self) -> int:
        return int(max(self.sources.max(), self.targets.max(), self.first.max(), self.last.max())) + 1

    @cached_property
    def _groups(self) -> list[slice]:
        """Links that start in one frame cannot lead to each other, so each such group takes one step."""
        edges = [0, *(np.flatnonzero(np.diff(self.starts)) + 1).tolist(), len(self.starts)]
        return [slice(start, end) for start, end in zip(edges, edges[1:], strict=False)]

    def forward(self, scores: Floats) -> Floats:
        """[node]: the log of the summed weight of the paths that lead to it."""
        totals = np.full(self.nodes, NO_PATH)
        totals[self.first] = 0
        for group in self._groups:
            np.logaddexp.at(totals, self.targets[group], totals[self.sources[group]] + scores[group])
        return totals

    def backward(self, scores: Floats, merge: np.ufunc = np.logaddexp) -> Floats:
        """[node]: the same for the paths that lead on from it. With `np.maximum`, the score of the best one."""
        totals = np.full(self.nodes, NO_PATH)
        totals[self.last] = 0
        for group in reversed(self._groups):
            merge.at(totals, self.sources[group], totals[self.targets[group]] + scores[group])
        return totals

    def posteriors(self, scores: Floats, parts: Ints | int = 0) -> Floats:
        """[link]. Separate lattices can go together: `parts` then gives the place in `first` of each link's own."""
        backward = self.backward(scores)
        total = np.maximum(backward[self.first[parts]], NO_PATH / 10)  # without a path, no link has any weight
        return np.exp(np.minimum(self.forward(scores)[self.sources] + scores + backward[self.targets] - total, 0))

    def best_path(self, scores: Floats) -> list[int]:
        """The links, or none if there is no path."""
        backward = self.backward(scores, np.maximum)
        order = np.argsort(scores + backward[self.targets])
        onward = dict(zip(self.sources[order].tolist(), order.tolist(), strict=True))  # the last, and best, stays
        node, path = int(self.first[0]), []
        while node in onward and backward[node] > NO_PATH / 10:
            path.append(onward[node])
            node = int(self.targets[path[-1]])
        return path
