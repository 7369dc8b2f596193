"""Back through a trellis: the best path, and the lattice of the paths near it."""

import heapq
from dataclasses import dataclass

import numpy as np

from sphinx_confidence.arrays import Floats
from sphinx_confidence.search.compiling import Chain, CompiledGraph
from sphinx_confidence.search.trellis import Endings, Trellis

Place = tuple[int, int]  # a number of frames, and the node reached after them


@dataclass(frozen=True, slots=True)
class Step:
    """A chain on a path. `end` is one past its last frame."""

    chain: Chain
    start: int
    end: int
    score: float = 0.0  # nats, of this chain alone


def best_path(graph: CompiledGraph, trellis: Trellis) -> list[Step]:
    """Empty if the frames are too few for any sentence."""
    steps: list[Step] = []
    end, onward = trellis.frames, graph.states.finals
    while end:
        reachable = np.flatnonzero(onward > -np.inf)
        endings = trellis.endings(end, reachable[0], reachable[-1])
        totals = endings.scores + onward[graph.states.targets[endings.chains]]
        if not np.isfinite(totals).any():
            return []
        best = totals.argmax()
        steps.append(Step(graph.chains[endings.chains[best]], int(endings.starts[best]), end))
        end, onward = steps[-1].start, _leading_to(graph, steps[-1].chain.arc.source)
    return steps[::-1]


def _leading_to(graph: CompiledGraph, node: int) -> Floats:
    """[node]: the log probability of getting from each one to `node` without a sound."""
    log_probs = np.full(node + 1, -np.inf)
    jumps = graph.states.jumps
    if jumps and node in jumps.nodes:
        earlier = jumps.nodes[jumps.nodes < node]
        log_probs[earlier] = jumps.log_prob + jumps.log_prob_each * np.arange(len(earlier), 0, -1)
    log_probs[node] = 0
    return log_probs


def steps_near_best(graph: CompiledGraph, trellis: Trellis, beam: float, most_places: int) -> list[Step]:
    """The steps of the paths within `beam` nats of the best one, for a graph without jumps.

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
