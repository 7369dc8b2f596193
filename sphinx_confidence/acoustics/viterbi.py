"""Viterbi search through left-to-right chains of states, many chains at once.

Without skips, the best score of a state over time is a running maximum over its entry times. So the loop runs over
the states of the longest chain rather than over frames. All chains lie end to end in one array, each lifted above
the one before, so that a running maximum cannot cross from one into the next.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sphinx_confidence.arrays import Floats, Ints, spans

LIFT = 1e8  # more than any chain's score can span


@dataclass(frozen=True, eq=False)
class Chains:
    """Chain i passes through its `sizes[i]` next `columns`, in `lengths[i]` frames from `starts[i]`."""

    starts: Ints
    lengths: Ints
    sizes: Ints
    columns: Ints  # [state]; or [state, table], when a state's score is a sum over several tables


class _Trellis:
    """Chains with the most states come first, so the ones still running are always a prefix."""

    def __init__(self, tables: Sequence[Floats], chains: Chains) -> None:
        self.order = np.argsort(-chains.sizes, kind="stable")
        self.sizes, self.lengths = chains.sizes[self.order], chains.lengths[self.order]
        self.first_state = (np.cumsum(chains.sizes) - chains.sizes)[self.order]
        self.edges = np.concatenate([[0], np.cumsum(self.lengths)])
        self.running = np.searchsorted(-self.sizes, -np.arange(self.sizes[0]))
        frames = spans(chains.starts[self.order], self.lengths)
        columns = chains.columns.reshape(len(chains.columns), -1).T
        self._tables = [
            (table.ravel(), frames * table.shape[1], own) for table, own in zip(tables, columns, strict=True)
        ]
        self.lift = np.repeat(np.arange(len(self.order)) * LIFT, self.lengths)
        self.best = np.empty(self.edges[-1])

    def advance(self) -> Iterator[tuple[Floats, Floats]]:
        """Fill `best`; for each state but the first, yield its entry scores and their running maximum."""
        for state, count in enumerate(self.running.tolist()):
            end, lengths = self.edges[count], self.lengths[:count]
            states = self.first_state[:count] + state
            first, *rest = (table.take(rows[:end] + own[states].repeat(lengths)) for table, rows, own in self._tables)
            emitted = sum(rest, first)
            total = emitted.cumsum(dtype=np.float64)
            if state == 0:
                self.best[:] = total - (total - emitted)[self.edges[:-1]].repeat(lengths) + self.lift
                continue
            entry = np.empty(end)
            entry[0] = -LIFT
            np.subtract(self.best[: end - 1], total[:-1], out=entry[1:])
            peak = np.maximum.accumulate(entry)
            np.add(total, peak, out=self.best[:end])
            yield entry, peak


def end_scores(tables: Sequence[Floats], chains: Chains, chain: Ints, lengths: Ints) -> Floats:
    """The best score of each given chain when it lasts the given number of frames; -inf if that is too few."""
    trellis = _Trellis(tables, chains)
    for _ in trellis.advance():
        pass
    cells = trellis.edges[np.argsort(trellis.order)[chain]] + lengths - 1
    return np.where(lengths >= chains.sizes[chain], trellis.best[cells] - trellis.lift[cells], -np.inf)


def state_durations(scores: Floats, chains: Chains) -> Ints:
    """Frames in each state on the best paths. A chain with fewer frames than states skips evenly."""
    trellis = _Trellis([scores], chains)
    cells = np.arange(trellis.edges[-1])
    entered = [np.maximum.accumulate(cells[: len(entry)] * (entry == peak)) for entry, peak in trellis.advance()]
    durations, ends = np.empty(len(chains.columns), dtype=np.intp), trellis.edges[1:].copy()
    for state in range(len(entered), 0, -1):
        count = trellis.running[state]
        starts = entered[state - 1][ends[:count] - 1]
        durations[trellis.first_state[:count] + state] = ends[:count] - starts
        ends[:count] = starts
    durations[trellis.first_state] = ends - trellis.edges[:-1]
    for i in np.flatnonzero(trellis.lengths < trellis.sizes):
        first, size = trellis.first_state[i], trellis.sizes[i]
        durations[first : first + size] = np.diff(np.arange(size + 1) * trellis.lengths[i] // size)
    return durations
