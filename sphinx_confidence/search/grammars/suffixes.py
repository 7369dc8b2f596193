"""A smaller word graph, in which sentences that end alike share their arcs."""

from collections.abc import Hashable, Iterator

from sphinx_confidence.search.grammars.paths import arcs_from, routes_to_end
from sphinx_confidence.search.graph import Arc, WordGraph

DECIMALS = 6


def share_suffixes(graph: WordGraph) -> WordGraph:
    """Merges nodes whose ways to the end differ by one constant, which moves to the arcs into them.

    It takes one pass, so within loops it may miss some.
    """
    leaving = arcs_from(graph)
    final_costs = {node: -log_prob for node, log_prob in graph.finals.items()}
    to_end = routes_to_end(graph, [-arc.log_prob for arc in graph.arcs], final_costs).costs
    kept = _representatives(graph, leaving, to_end)
    numbers = {0: 0}
    order = [0]
    arcs: dict[tuple[int, int, str], Arc] = {}
    for node in order:  # the list grows as nodes are found
        for index in leaving[node]:
            arc = graph.arcs[index]
            target = kept[arc.target]
            if target not in numbers:
                numbers[target] = len(order)
                order.append(target)
            log_prob = arc.log_prob + (to_end[target] - to_end[arc.target])
            key = (numbers[node], numbers[target], arc.word)
            if key not in arcs or log_prob > arcs[key].log_prob:
                arcs[key] = Arc(*key, log_prob)
    finals = {numbers[node]: graph.finals[node] for node in order if node in graph.finals}
    return WordGraph(len(order), tuple(arcs.values()), finals, graph.pronunciations)


def _representatives(graph: WordGraph, leaving: list[list[int]], to_end: list[float]) -> list[int]:
    """For each node, the one that stands for all like it: that with the best way to the end, so that no arc gains."""
    groups = list(range(graph.nodes))
    by_future: dict[Hashable, int] = {}
    for node in _successors_first(graph, leaving):
        if node == 0:  # no arc leads into the start, to take up a constant
            continue
        arcs = [graph.arcs[index] for index in leaving[node]]
        onward = frozenset(
            (arc.word, groups[arc.target], round(arc.log_prob - to_end[arc.target] + to_end[node], DECIMALS))
            for arc in arcs
        )
        ending = round(graph.finals[node] + to_end[node], DECIMALS) if node in graph.finals else None
        groups[node] = by_future.setdefault((onward, ending), node)
    best: dict[int, int] = {}
    for node in sorted(range(graph.nodes), key=to_end.__getitem__):
        best.setdefault(groups[node], node)
    return [best[group] for group in groups]


def _successors_first(graph: WordGraph, leaving: list[list[int]]) -> Iterator[int]:
    """Each node after those that it leads to, as far as loops allow."""
    seen = {0}
    stack = [(0, iter(leaving[0]))]
    while stack:
        node, untried = stack[-1]
        for index in untried:
            target = graph.arcs[index].target
            if target not in seen:
                seen.add(target)
                stack.append((target, iter(leaving[target])))
                break
        else:
            stack.pop()
            yield node
