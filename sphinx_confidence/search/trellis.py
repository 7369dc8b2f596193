"""Viterbi search through chains of states between nodes, frame by frame, within a beam.

A path's score and the frames that it has spent in its chain share one integer, the score in the high bits. So each
maximum carries the start of the word along, and no pointers are needed inside words.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sphinx_confidence.arrays import Bools, Floats, Ints, spans
from sphinx_confidence.search.scores import FrameScores

LENGTH_BITS = 22
LENGTH_MASK = (1 << LENGTH_BITS) - 1
STEPS_PER_NAT = 64
NAT = STEPS_PER_NAT << LENGTH_BITS
IMPOSSIBLE = -(1 << 60)
BEAM = 120.0  # nats below the best state
BEAM_FRAMES = 20  # between two prunings
FEWEST_PRUNED = 3000  # states; fewer are searched whole, which costs less than choosing among them
MOST_ACTIVE = 3000  # chains that survive a pruning
BLOCK_CELLS = 1 << 18  # frames times states that are scored at once


@dataclass(frozen=True, eq=False)
class Jumps:
    """Any of these nodes leads to every later one without a sound, as when a reader leaves words out."""

    nodes: Ints  # rising
    log_prob: float  # of a jump
    log_prob_each: float  # and of each node that it reaches or passes


@dataclass(frozen=True, eq=False)
class StateGraph:
    """Chains are in the order of their targets. Every node has a chain that leads back to it, for a pause."""

    sources: Ints  # [chain]
    targets: Ints
    log_probs: Floats
    sizes: Ints  # states
    columns: Ints  # [state, (own, left, right)]
    finals: Floats  # [node]: the log probability of ending there
    jumps: Jumps | None = None

    @cached_property
    def first_states(self) -> Ints:
        return self.sizes.cumsum() - self.sizes

    @cached_property
    def first_chains(self) -> Ints:
        """[node, and one more]: the first chain that leads to it."""
        return self.targets.searchsorted(np.arange(len(self.finals) + 1))


@dataclass(frozen=True, eq=False)
class Endings:
    """The best path that leaves each of some chains at one frame."""

    chains: Ints
    scores: Floats  # nats, of the whole path
    starts: Ints  # the frame at which it entered the chain


@dataclass(frozen=True, eq=False)
class Trellis:
    """For each block of frames, the chains that were searched, and the packed paths [frame, chain] that leave them."""

    graph: StateGraph
    frames: int
    block_frames: int
    blocks: list[tuple[Ints, Ints]]

    def endings(self, end: int, first_node: int, last_node: int) -> Endings:
        """The paths that reach these nodes after `end` frames."""
        block, frame = divmod(end - 1, self.block_frames)
        chains, packed = self.blocks[block]
        low, high = chains.searchsorted(self.graph.first_chains[[first_node, last_node + 1]])
        alive = low + np.flatnonzero(packed[frame, low:high] > IMPOSSIBLE // 2)
        paths = packed[frame, alive]
        return Endings(chains[alive], (paths >> LENGTH_BITS) / STEPS_PER_NAT, end - (paths & LENGTH_MASK))


def viterbi(graph: StateGraph, scores: FrameScores) -> Trellis:
    """All paths start at node 0."""
    pruning = len(graph.columns) >= FEWEST_PRUNED and graph.jumps is None
    block_frames = BEAM_FRAMES if pruning else max(BLOCK_CELLS // len(graph.columns), 1)
    states = np.full(len(graph.columns), IMPOSSIBLE)
    nodes = np.full(len(graph.finals), IMPOSSIBLE)
    nodes[0] = 0
    chains = np.arange(len(graph.sizes))
    blocks = []
    for start in range(0, len(scores), block_frames):
        if pruning:
            chains = _prune(graph, chains, states, nodes)
        blocks.append((chains, _advance(graph, chains, states, nodes, scores.at(slice(start, start + block_frames)))))
    return Trellis(graph, len(scores), block_frames, blocks)


def _advance(graph: StateGraph, chains: Ints, states: Ints, nodes: Ints, scores: FrameScores) -> Ints:
    """Moves `states` and `nodes` past the frames. Returns the paths [frame, chain] that leave the given chains."""
    sizes = graph.sizes[chains]
    used = spans(graph.first_states[chains], sizes)
    # Each chain gets a cell in front, through which paths enter it. Then one shift moves all paths on.
    entrances = (sizes + 1).cumsum() - sizes - 1
    exits = entrances + sizes
    cells = spans(entrances + 1, sizes)
    columns = np.zeros((exits[-1] + 1, 3), dtype=np.intp)
    columns[cells] = graph.columns[used]
    emissions = _packed(scores.of(columns[1:])) + 1
    paths = np.full(len(columns), IMPOSSIBLE)
    paths[cells] = states[used]

    sources = graph.sources[chains]
    costs = _packed(graph.log_probs[chains])
    targets, groups = np.unique(graph.targets[chains], return_index=True)
    leaving = np.empty((len(scores), len(chains)), dtype=np.int64)
    staying, moving = paths[1:], paths[:-1]
    best = np.empty_like(staying)
    jump = _Jumper(graph.jumps) if graph.jumps else None
    for emitted, left in zip(emissions, leaving, strict=True):
        if jump:
            jump(nodes)
        paths[entrances] = nodes[sources] + costs
        np.maximum(staying, moving, out=best)
        np.add(best, emitted, out=staying)
        left[:] = paths[exits]
        nodes[targets] = np.maximum.reduceat(left, groups) & ~LENGTH_MASK
    states[used] = paths[cells]
    return leaving


class _Jumper:
    """The cost grows linearly with the distance, so one running maximum tries every jump."""

    def __init__(self, jumps: Jumps) -> None:
        self._nodes = jumps.nodes
        self._ramp = _packed(np.arange(len(jumps.nodes)) * jumps.log_prob_each)
        self._landing = self._ramp + _packed(np.array(jumps.log_prob))

    def __call__(self, nodes: Ints) -> None:
        scores = nodes[self._nodes]
        nodes[self._nodes] = np.maximum(scores, np.maximum.accumulate(scores - self._ramp) + self._landing)


def _prune(graph: StateGraph, chains: Ints, states: Ints, nodes: Ints) -> Ints:
    """Drops the paths outside the beam. Returns the chains that the others can reach before the next pruning."""
    sizes = graph.sizes[chains]
    used = spans(graph.first_states[chains], sizes)
    best = np.maximum.reduceat(states[used], sizes.cumsum() - sizes)
    lowest = max(best.max(), nodes.max()) - int(BEAM * NAT)
    if len(best) > MOST_ACTIVE:
        lowest = max(lowest, np.partition(best, -MOST_ACTIVE)[-MOST_ACTIVE])
    alive = states[used] >= lowest
    states[used[~alive]] = IMPOSSIBLE
    nodes[nodes < lowest] = IMPOSSIBLE

    owners = chains.repeat(sizes)[alive]
    frames_to_go = graph.first_states[owners] + graph.sizes[owners] - used[alive]
    arrivals = np.where(nodes > IMPOSSIBLE, 0, BEAM_FRAMES)
    np.minimum.at(arrivals, graph.targets[owners], frames_to_go)
    active = _reachable(graph, arrivals)
    active[owners] = True
    return np.flatnonzero(active)


def _reachable(graph: StateGraph, arrivals: Ints) -> Bools:
    """[chain]: whether it can be entered within a block, given the earliest known arrival at each node."""
    while True:
        entered = arrivals[graph.sources] < BEAM_FRAMES
        through = arrivals[graph.sources[entered]] + graph.sizes[entered]
        if (through >= arrivals[graph.targets[entered]]).all():
            return entered
        np.minimum.at(arrivals, graph.targets[entered], through)


def _packed(nats: Floats) -> Ints:
    return np.rint(nats * STEPS_PER_NAT).astype(np.int64) << LENGTH_BITS
