"""Forward-backward over links that run forward in time, whether they come from a grammar or a stock lattice."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sphinx_confidence.arrays import Floats, Ints, distinct

NO_PATH = -1e30


@dataclass(frozen=True, eq=False)
class Links:
    """Every path runs from one of the `first` nodes to one of the `last`."""

    sources: Ints  # [link]
    targets: Ints
    starts: Ints  # rising: the frame of each link's source
    first: Ints
    last: Ints

    @classmethod
    def in_time(cls, starts: Ints, ends: Ints) -> "Links":
        """Whose nodes are times, from 0 to the latest end."""
        return cls(starts, ends, starts, np.array([0]), ends.max(keepdims=True))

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
        return self.path_by(scores, self.backward(scores, np.maximum))

    def path_by(self, scores: Floats, backward: Floats) -> list[int]:
        """From each node it takes the link that is best by these backward totals."""
        order = np.argsort(scores + backward[self.targets])
        onward = np.full(self.nodes, -1)
        onward[self.sources[order]] = order  # the last, and best, stays
        node, path = self.first[0], []
        while onward[node] >= 0 and backward[node] > NO_PATH / 10:
            path.append(int(onward[node]))
            node = self.targets[path[-1]]
        return path


def likely_spans(starts: Ints, ends: Ints, scores: Floats, most: int) -> Ints:
    """The places of about this many spans of time, with the highest posteriors. One whole path is among them."""
    links = Links.in_time(starts, ends)
    backward = links.backward(scores)
    through = links.forward(scores)[starts] + scores + backward[ends]
    return distinct(np.argsort(-through)[:most], np.array(links.path_by(scores, backward)))
