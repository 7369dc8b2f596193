"""Word graphs as the second search takes them: their cheapest paths, and the part that sounds like a sentence."""

import heapq
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sphinx_confidence.snapshot import Pronunciation

COST_PER_NAT = 0.001  # the grammar's own probabilities only break ties


@dataclass(frozen=True, slots=True)
class Arc:
    """One word between two nodes."""

    source: int
    target: int
    word: str
    log_prob: float = 0.0  # nats


@dataclass(frozen=True, eq=False)
class WordGraph:
    """A graph of words, in which every sentence starts at node 0. It may have loops, but no arc without a word."""

    nodes: int
    arcs: tuple[Arc, ...]
    finals: Mapping[int, float]  # the nodes at which a sentence may end, with the log probability that it does
    pronunciations: Mapping[str, tuple[Pronunciation, ...]]  # of every word, in the order of the dictionary's variants


class Routes(NamedTuple):
    """The cost of each node's cheapest path, and that path's arc at the node, or None where the path ends."""

    costs: list[float]
    arcs: list[int | None]


def arcs_from(graph: WordGraph) -> list[list[int]]:
    """Returns for each node the indices of the arcs that leave it."""
    leaving: list[list[int]] = [[] for _ in range(graph.nodes)]
    for index, arc in enumerate(graph.arcs):
        leaving[arc.source].append(index)
    return leaving


def routes_to_end(graph: WordGraph, costs: Sequence[float], final_costs: Mapping[int, float]) -> Routes:
    """Returns the cheapest paths from each node to an end. `costs` has one for each arc, and none is negative."""
    return _dijkstra(graph.nodes, [(arc.target, arc.source) for arc in graph.arcs], costs, final_costs)


def _dijkstra(nodes: int, steps: list[tuple[int, int]], costs: Sequence[float], origins: Mapping[int, float]) -> Routes:
    leaving: list[list[int]] = [[] for _ in range(nodes)]
    for index, (node, _) in enumerate(steps):
        leaving[node].append(index)
    routes = Routes([origins.get(node, math.inf) for node in range(nodes)], [None] * nodes)
    queue = sorted((cost, node) for node, cost in origins.items())
    while queue:
        cost, node = heapq.heappop(queue)
        if cost > routes.costs[node]:
            continue
        for index in leaving[node]:
            neighbour = steps[index][1]
            total = cost + costs[index]
            if total < routes.costs[neighbour]:
                routes.costs[neighbour] = total
                routes.arcs[neighbour] = index
                heapq.heappush(queue, (total, neighbour))
    return routes


def part_around(graph: WordGraph, words: Sequence[str], most_arcs: int) -> WordGraph:
    """Returns a subgraph with the words' path, as far as there is one, and then the most similar whole sentences."""
    if len(graph.arcs) <= most_arcs:
        return graph
    distances = _sound_distances(graph, words)
    costs = [distances[arc.word] - COST_PER_NAT * arc.log_prob for arc in graph.arcs]
    before = _dijkstra(graph.nodes, [(arc.source, arc.target) for arc in graph.arcs], costs, {0: 0.0})
    after = routes_to_end(graph, costs, dict.fromkeys(graph.finals, 0.0))
    through = [
        before.costs[arc.source] + cost + after.costs[arc.target] for arc, cost in zip(graph.arcs, costs, strict=True)
    ]
    own = _path_of(graph, words)
    chosen = set(own)
    finished: set[int] = set()
    started: set[int] = set()
    chosen.update(_follow(graph, after, graph.arcs[own[-1]].target if own else 0, finished))
    for index in sorted(range(len(costs)), key=through.__getitem__):
        if len(chosen) >= most_arcs:
            break
        chosen.add(index)
        chosen.update(_follow(graph, before, graph.arcs[index].source, started))
        chosen.update(_follow(graph, after, graph.arcs[index].target, finished))
    return _subgraph(graph, [graph.arcs[index] for index in sorted(chosen)])


def _sound_distances(graph: WordGraph, words: Sequence[str]) -> dict[str, float]:
    """Returns for each word of the graph 0 if it sounds as one of `words` does, up to 1 if it shares no phone."""
    given = [_sounds(graph.pronunciations[word]) for word in set(words) if word in graph.pronunciations]
    distances = {}
    for word, pronunciations in graph.pronunciations.items():
        sounds = _sounds(pronunciations)
        overlaps = [2 * len(sounds & other) / (len(sounds) + len(other)) for other in given]
        distances[word] = (1 - max(overlaps, default=0.0)) ** 2  # two near misses come before one unrelated word
    return distances


def _sounds(pronunciations: Sequence[Pronunciation]) -> set[object]:
    """Returns a word's phones and its pairs of neighbouring phones."""
    phones = pronunciations[0]
    return {*phones, *itertools.pairwise(("", *phones, ""))}


def _path_of(graph: WordGraph, words: Sequence[str]) -> list[int]:
    """Returns the arcs of the best path for as many of the words as have one, ending a sentence if it can."""
    leaving = arcs_from(graph)
    scores = {0: 0.0}
    history: list[dict[int, int]] = []  # for each word, the best arc into each node
    for word in words:
        matching = [index for node in scores for index in leaving[node] if graph.arcs[index].word == word]
        if not matching:
            break
        totals = {index: scores[graph.arcs[index].source] + graph.arcs[index].log_prob for index in matching}
        history.append({graph.arcs[index].target: index for index in sorted(matching, key=totals.__getitem__)})
        scores = {node: totals[index] for node, index in history[-1].items()}
    node = max(scores, key=lambda node: (node in graph.finals, scores[node] + graph.finals.get(node, 0.0)))
    path = []
    for arcs_into in reversed(history):
        path.append(arcs_into[node])
        node = graph.arcs[path[-1]].source
    return path[::-1]


def _follow(graph: WordGraph, routes: Routes, node: int, followed: set[int]) -> list[int]:
    """Returns the arcs of a node's route, up to where it joins one that was followed before."""
    path = []
    while node not in followed and (index := routes.arcs[node]) is not None:
        followed.add(node)
        path.append(index)
        arc = graph.arcs[index]
        node = arc.target if node == arc.source else arc.source
    return path


def _subgraph(graph: WordGraph, arcs: list[Arc]) -> WordGraph:
    nodes = sorted({0, *(arc.target for arc in arcs)})
    numbers = {node: number for number, node in enumerate(nodes)}
    return WordGraph(
        len(nodes),
        tuple(Arc(numbers[arc.source], numbers[arc.target], arc.word, arc.log_prob) for arc in arcs),
        {numbers[node]: graph.finals[node] for node in nodes if node in graph.finals},
        {arc.word: graph.pronunciations[arc.word] for arc in arcs},
    )
