"""Beam search through a word graph: compiling it to states, the Viterbi pass, and the paths back through it.

A path's score and the frames that it has spent in its chain share one integer, the score in the high bits. So each
maximum carries the start of the word along, and no pointers are needed inside words.
"""

import heapq
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.arrays import Bools, Floats, Ints, spans
from sphinx_confidence.grammars.graph import Arc, WordGraph
from sphinx_confidence.search.scores import FrameScores, other_speech_columns, pause_columns, word_columns
from sphinx_confidence.snapshot import Pronunciation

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

PAUSE = "<sil>"
OTHER_SPEECH = "[SPEECH]"
PAUSE_LOG_PROB = -1.0
UNSPELT_FRAMES = 15  # the least that a word without phones lasts

Place = tuple[int, int]  # a number of frames, and the node reached after them


@dataclass(frozen=True, eq=False)
class Jumps:
    """Nodes of which any leads to every later one without a sound, as when a reader leaves words out."""

    nodes: Ints  # rising
    log_prob: float  # of a jump
    log_prob_each: float  # and of each node that it reaches or passes

    def take(self, paths: Ints) -> None:
        """Lets each node's path jump. The cost grows linearly with the distance, so one running maximum tries all."""
        scores, (ramp, landing) = paths[self.nodes], self._costs
        paths[self.nodes] = np.maximum(scores, np.maximum.accumulate(scores - ramp) + landing)

    @cached_property
    def _costs(self) -> tuple[Ints, Ints]:
        ramp = _packed(np.arange(len(self.nodes)) * self.log_prob_each)
        return ramp, ramp + _packed(np.array(self.log_prob))


@dataclass(frozen=True, eq=False)
class StateGraph:
    """Chains of states between nodes, in the order of their targets. Every node has a loop, for a pause."""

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
    def kinds(self) -> tuple[Ints, Ints]:
        """The distinct rows of `columns`, and which of them each state has. A large graph has few for its size."""
        from_zero = self.columns - self.columns.min(axis=0)  # some count from the table's end
        keys = np.ravel_multi_index(tuple(from_zero.T), from_zero.max(axis=0) + 1)
        _, first, of_state = np.unique(keys, return_index=True, return_inverse=True)
        return self.columns[first], of_state

    @cached_property
    def first_chains(self) -> Ints:
        """The first chain that leads to each node, and to one more."""
        return self.targets.searchsorted(np.arange(len(self.finals) + 1))


@dataclass(frozen=True, eq=False)
class Endings:
    """The best path that leaves each of some chains at one frame."""

    chains: Ints
    scores: Floats  # nats, of the whole path
    starts: Ints  # the frame at which it entered the chain


@dataclass(frozen=True, eq=False)
class Trellis:
    """A Viterbi pass: for each block of frames, its chains and the packed paths [frame, chain] that leave them."""

    graph: StateGraph
    frames: int
    block_frames: int
    blocks: list[tuple[Ints, Ints]]

    def endings(self, end: int, first_node: int, last_node: int) -> Endings:
        """Returns the paths that reach these nodes after `end` frames."""
        block, frame = divmod(end - 1, self.block_frames)
        chains, packed = self.blocks[block]
        low, high = chains.searchsorted(self.graph.first_chains[[first_node, last_node + 1]])
        alive = low + np.flatnonzero(packed[frame, low:high] > IMPOSSIBLE // 2)
        paths = packed[frame, alive]
        return Endings(chains[alive], (paths >> LENGTH_BITS) / STEPS_PER_NAT, end - (paths & LENGTH_MASK))


def viterbi(graph: StateGraph, scores: FrameScores) -> Trellis:
    """Returns the trellis of a beam search in which all paths start at node 0."""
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
    columns, of_state = graph.kinds
    kinds = np.zeros(exits[-1], dtype=np.intp)  # of each cell but the first
    kinds[cells - 1] = of_state[used]
    emissions = _packed(scores.of(columns)) + 1
    paths = np.full(len(kinds) + 1, IMPOSSIBLE)
    paths[cells] = states[used]

    sources = graph.sources[chains]
    costs = _packed(graph.log_probs[chains])
    targets, groups = np.unique(graph.targets[chains], return_index=True)
    leaving = np.empty((len(scores), len(chains)), dtype=np.int64)
    staying, moving = paths[1:], paths[:-1]
    for emitted, left in zip(emissions, leaving, strict=True):
        if graph.jumps:
            graph.jumps.take(nodes)
        paths[entrances] = nodes[sources] + costs
        np.add(np.maximum(staying, moving), emitted.take(kinds), out=staying)
        left[:] = paths[exits]
        nodes[targets] = np.maximum.reduceat(left, groups) & ~LENGTH_MASK
    states[used] = paths[cells]
    return leaving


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
    """Returns whether each chain can be entered within a block, given the earliest known arrival at each node."""
    while True:
        entered = arrivals[graph.sources] < BEAM_FRAMES
        through = arrivals[graph.sources[entered]] + graph.sizes[entered]
        if (through >= arrivals[graph.targets[entered]]).all():
            return entered
        np.minimum.at(arrivals, graph.targets[entered], through)


def _packed(nats: Floats) -> Ints:
    return np.rint(nats * STEPS_PER_NAT).astype(np.int64) << LENGTH_BITS


@dataclass(frozen=True)
class Penalties:
    """Weights in nats, on the scale of the frame scores, which count every 10 ms as if it were independent."""

    grammar_weight: float
    word: float
    other_speech: float


@dataclass(frozen=True, slots=True)
class Chain:
    """One pronunciation of an arc's word. A filler has none, and neither has a word whose sounds nobody knows."""

    arc: Arc
    variant: int = 0
    phones: Pronunciation = ()

    @property
    def is_filler(self) -> bool:
        return self.arc.source == self.arc.target and not self.phones


@dataclass(frozen=True, eq=False)
class CompiledGraph:
    chains: list[Chain]
    states: StateGraph


def compile_graph(
    graph: WordGraph, mdef: ModelDefinition, penalties: Penalties, jumps: Jumps | None = None
) -> CompiledGraph:
    chains = [
        Chain(arc, variant, phones)
        for arc in graph.arcs
        for variant, phones in enumerate(graph.pronunciations[arc.word] or [()])
    ]
    for node in range(graph.nodes):
        chains.append(Chain(Arc(node, node, PAUSE, PAUSE_LOG_PROB)))
        chains.append(Chain(Arc(node, node, OTHER_SPEECH, penalties.other_speech)))
    chains.sort(key=lambda chain: chain.arc.target)

    by_phones = {phones: word_columns(phones, mdef) for phones in {chain.phones for chain in chains} if phones}
    by_phones[()] = other_speech_columns(mdef, UNSPELT_FRAMES)
    fillers = {PAUSE: pause_columns(mdef), OTHER_SPEECH: other_speech_columns(mdef)}
    columns = [fillers[chain.arc.word] if chain.is_filler else by_phones[chain.phones] for chain in chains]
    log_probs = [
        chain.arc.log_prob if chain.is_filler else penalties.grammar_weight * chain.arc.log_prob + penalties.word
        for chain in chains
    ]
    finals = np.full(graph.nodes, -np.inf)
    finals[list(graph.finals)] = [penalties.grammar_weight * log_prob for log_prob in graph.finals.values()]
    return compile_chains(chains, columns, log_probs, finals, jumps)


def compile_chains(
    chains: list[Chain], columns: list[Ints], log_probs: list[float], finals: Floats, jumps: Jumps | None
) -> CompiledGraph:
    """Returns the graph of chains in the order of their targets, each with its states' columns and its weight."""
    states = StateGraph(
        sources=np.array([chain.arc.source for chain in chains]),
        targets=np.array([chain.arc.target for chain in chains]),
        log_probs=np.array(log_probs),
        sizes=np.array([len(part) for part in columns]),
        columns=np.concatenate(columns),
        finals=finals,
        jumps=jumps,
    )
    return CompiledGraph(chains, states)


@dataclass(frozen=True, slots=True)
class Step:
    """A chain on a path. `end` is one past its last frame."""

    chain: Chain
    start: int
    end: int
    score: float = 0.0  # nats, of this chain alone


def best_path(graph: CompiledGraph, trellis: Trellis) -> list[Step]:
    """Returns the best path's steps, or none if the frames are too few for any sentence."""
    steps: list[Step] = []
    end, onward = trellis.frames, graph.states.finals
    while end:
        reachable = np.flatnonzero(onward > -np.inf)
        endings = trellis.endings(end, reachable[0], reachable[-1])
        totals = endings.scores + onward[graph.states.targets[endings.chains]]
        if not np.isfinite(totals).any():
            return []
        best = totals.argmax()
        if steps:  # the later step had the score of the whole path up to its end
            steps[-1] = replace(steps[-1], score=steps[-1].score - totals.item(best))
        chain = graph.chains[endings.chains[best]]
        steps.append(Step(chain, endings.starts.item(best), end, endings.scores.item(best)))
        end, onward = steps[-1].start, _leading_to(graph, steps[-1].chain.arc.source)
    return steps[::-1]


def _leading_to(graph: CompiledGraph, node: int) -> Floats:
    """Returns the log probability of getting from each node to `node` without a sound."""
    log_probs = np.full(node + 1, -np.inf)
    jumps = graph.states.jumps
    if jumps and node in jumps.nodes:
        earlier = jumps.nodes[jumps.nodes < node]
        log_probs[earlier] = jumps.log_prob + jumps.log_prob_each * np.arange(len(earlier), 0, -1)
    log_probs[node] = 0
    return log_probs


def steps_near_best(graph: CompiledGraph, trellis: Trellis, beam: float, most_places: int) -> list[Step]:
    """Returns the steps of the paths within `beam` nats of the best one, for a graph without jumps.

    A word keeps only its best start for each end, so a sentence is found about once, and not once for every way to
    place its boundaries. Past `most_places` word boundaries, the paths that are left are finished but not branched.
    """
    last = trellis.endings(trellis.frames, 0, len(graph.states.finals) - 1)
    nodes = graph.states.targets[last.chains]
    totals = last.scores + graph.states.finals[nodes]
    if not np.isfinite(totals).any():
        return []
    # A place's loss is how far the best path through it falls short of the best one of all.
    near = np.flatnonzero(totals >= totals.max() - beam)
    queue = [(totals.max() - totals[i], (trellis.frames, int(nodes[i]))) for i in near]
    heapq.heapify(queue)
    endings: dict[Place, Endings] = {}
    found: list[tuple[Place, int]] = []
    while queue:
        loss, place = heapq.heappop(queue)
        end, node = place
        if place in endings or not end:
            continue
        here = endings[place] = trellis.endings(end, node, node)
        losses = here.scores.max() - here.scores
        allowed = max(beam - loss, 0) if len(endings) <= most_places else 0
        for i in np.flatnonzero(losses <= allowed).tolist():
            found.append((place, i))
            heapq.heappush(queue, (loss + losses[i], (int(here.starts[i]), int(graph.states.sources[here.chains[i]]))))

    steps = []
    for place, i in found:
        chain, start = graph.chains[endings[place].chains[i]], int(endings[place].starts[i])
        before = endings[start, chain.arc.source].scores.max() if start else 0.0
        after = graph.states.finals[place[1]] if place[0] == trellis.frames else 0.0
        steps.append(Step(chain, start, place[0], float(endings[place].scores[i] - before + after)))
    return steps
