"""The part of a large word graph that sounds most like a given sentence."""

import itertools
from collections.abc import Sequence

from sphinx_confidence.search.grammars.paths import Routes, arcs_from, routes_from_start, routes_to_end
from sphinx_confidence.search.graph import Arc, WordGraph
from sphinx_confidence.snapshot import Pronunciation

COST_PER_NAT = 0.001  # the grammar's own probabilities only break ties


def part_around(graph: WordGraph, words: Sequence[str], most_arcs: int) -> WordGraph:
    """The path of the words, as far as the graph has one, and then whole sentences, the most similar first."""
    if len(graph.arcs) <= most_arcs:
        return graph
    unlike = _unlikeness(graph, words)
    costs = [unlike[arc.word] - COST_PER_NAT * arc.log_prob for arc in graph.arcs]
    before = routes_from_start(graph, costs)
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


def _unlikeness(graph: WordGraph, words: Sequence[str]) -> dict[str, float]:
    """For each word of the graph: 0 if it sounds as one of `words` does, up to 1 if it shares no phone with any."""
    given = [_sounds(graph.pronunciations[word]) for word in set(words) if word in graph.pronunciations]
    unlike = {}
    for word, pronunciations in graph.pronunciations.items():
        sounds = _sounds(pronunciations)
        overlaps = [2 * len(sounds & other) / (len(sounds) + len(other)) for other in given]
        unlike[word] = (1 - max(overlaps, default=0.0)) ** 2  # two near misses come before one unrelated word
    return unlike


def _sounds(pronunciations: Sequence[Pronunciation]) -> set[object]:
    """A word's phones and its pairs of neighbouring phones."""
    phones = pronunciations[0]
    return {*phones, *itertools.pairwise(("", *phones, ""))}


def _path_of(graph: WordGraph, words: Sequence[str]) -> list[int]:
    """The arcs of the best path for as many of the words as have one. One that ends a sentence is preferred."""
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
    """The arcs of a node's route, up to where it joins one that was followed before."""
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
