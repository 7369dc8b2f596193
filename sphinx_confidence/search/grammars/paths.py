"""Cheapest paths in a word graph."""

import heapq
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sphinx_confidence.search.graph import WordGraph


class Routes(NamedTuple):
    """For each node: the cost of its cheapest path, and that path's arc at the node, or None where the path ends."""

    costs: list[float]
    arcs: list[int | None]


def arcs_from(graph: WordGraph) -> list[list[int]]:
    """For each node, the indices of the arcs that leave it."""
    leaving: list[list[int]] = [[] for _ in range(graph.nodes)]
    for index, arc in enumerate(graph.arcs):
        leaving[arc.source].append(index)
    return leaving


def routes_from_start(graph: WordGraph, costs: Sequence[float]) -> Routes:
    """`costs` has a cost for each arc, and none is negative."""
    return _dijkstra(graph.nodes, [(arc.source, arc.target) for arc in graph.arcs], costs, {0: 0.0})


def routes_to_end(graph: WordGraph, costs: Sequence[float], final_costs: Mapping[int, float]) -> Routes:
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
