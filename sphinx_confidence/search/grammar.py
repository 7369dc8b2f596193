"""The second search under a grammar: its best sentence, and the posteriors of the others."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.arrays import Floats
from sphinx_confidence.grammars.grammar import Grammar
from sphinx_confidence.lexicon.g2p import variants
from sphinx_confidence.lexicon.text import Lookup, dictionary_form
from sphinx_confidence.search.lattice import Links, SearchResult, WordLattice, Words, tokens_of
from sphinx_confidence.search.scores import FrameScores
from sphinx_confidence.search.trellis import CompiledGraph, Penalties, Step, compile_graph, steps_near_best, viterbi
from sphinx_confidence.snapshot import Pronunciation

PENALTIES = Penalties(grammar_weight=2.0, word=-4.0, other_speech=-40.0)
SCALE = 0.1  # from scores to log probabilities: frames are far from independent
BEAM = 80.0  # nats below the best sentence
MOST_ARCS = 30000  # of a grammar that is searched whole; 10,000 phrases of a few words have fewer
ARCS_AROUND = 3000  # that are searched in a larger one
PLACES_PER_FRAME = 1.0  # word boundaries in the lattice
MOST_SENTENCES = 12
MOST_EXTENSIONS = 20  # of partial sentences, for each link of the lattice


class GrammarSearch:
    """The second search under one grammar, which is compiled when it is first used."""

    def __init__(
        self,
        grammar: Grammar,
        lookup: Lookup,
        mdef: ModelDefinition,
        added: Iterable[str] = (),
        guessed: Iterable[str] = (),
    ) -> None:
        self.grammar = grammar
        self.added = frozenset(added)  # words that the dictionary lacked
        self.guessed = frozenset(guessed)  # those of them whose phones nobody gave
        self.lookup = lookup
        self._pronunciations = {word: variants(lookup, word) for word in grammar.words}
        self._pronounce = self._pronunciations.__getitem__
        self._mdef = mdef

    def __call__(self, scores: FrameScores, stock_words: Sequence[str]) -> SearchResult | None:
        """Returns None if the audio is too short for any sentence. The stock words only matter in a huge grammar."""
        if len(self.grammar.bare_graph.arcs) <= MOST_ARCS:
            return search_sentences(self._compiled, scores)
        part = self.grammar.graph_around(stock_words, self._pronounce, ARCS_AROUND)
        return search_sentences(compile_graph(part, self._mdef, PENALTIES), scores)

    def known_form(self, word: str) -> str | None:
        """Returns a lower-case word as the grammar spells it or its homophone, or else as the dictionary does."""
        form = dictionary_form(self.lookup, word)
        if form is None or form in self._pronunciations:
            return form
        homophones = (self._by_sound.get(phones) for phones in variants(self.lookup, form))
        return next(filter(None, homophones), form)

    @cached_property
    def _by_sound(self) -> dict[Pronunciation, str]:
        return {phones: word for word, own in self._pronunciations.items() for phones in own}

    @cached_property
    def _compiled(self) -> CompiledGraph:
        return compile_graph(self.grammar.graph(self._pronounce), self._mdef, PENALTIES)


def search_sentences(graph: CompiledGraph, scores: FrameScores) -> SearchResult | None:
    most_places = 100 + int(PLACES_PER_FRAME * len(scores))
    steps = sorted(steps_near_best(graph, viterbi(graph.states, scores), BEAM, most_places), key=lambda s: s.start)
    if not steps:
        return None
    links = _links(steps, len(scores))
    weights = SCALE * np.array([step.score for step in steps])
    names = tuple("" if step.chain.is_filler else step.chain.arc.word for step in steps)
    ends = np.array([step.end for step in steps])
    word_links = WordLattice.of(names, np.arange(len(steps)), links.starts, ends, links.posteriors(weights))
    best = [steps[link] for link in links.best_path(weights)]
    lengths = np.array([step.end - step.start for step in best])
    fits = np.repeat([step.score for step in best] / lengths, lengths)
    return SearchResult(tokens_of(best), word_links, _n_best(links, weights, names), fits)


def _links(steps: Sequence[Step], frames: int) -> Links:
    """Returns the steps as links between places in time and in the grammar. All paths end in node 1."""
    nodes = {(0, 0): 0, (frames, -1): 1}
    sources = [nodes.setdefault((step.start, step.chain.arc.source), len(nodes)) for step in steps]
    targets = [1 if step.end == frames else nodes[step.end, step.chain.arc.target] for step in steps]
    starts = np.array([step.start for step in steps])
    return Links(np.array(sources), np.array(targets), starts, first=np.array([0]), last=np.array([1]))


def _n_best(links: Links, weights: Floats, names: Sequence[str]) -> dict[Words, float]:
    """Returns the likeliest sentences, by A* search. Each counts by its best path: pauses and variants add nothing."""
    ahead = links.backward(weights, np.maximum).tolist()
    leaving = defaultdict(list)
    for link in zip(links.sources.tolist(), links.targets.tolist(), weights.tolist(), names, strict=True):
        leaving[link[0]].append(link[1:])
    queue: list[tuple[float, int, Words]] = [(0.0, 0, ())]  # the loss against the best path, the node, the words
    visited: set[tuple[int, Words]] = set()
    losses: dict[Words, float] = {}
    while queue and len(losses) < MOST_SENTENCES and len(visited) < MOST_EXTENSIONS * len(names):
        loss, node, words = heapq.heappop(queue)
        if (node, words) in visited:
            continue
        visited.add((node, words))
        if node == 1:
            losses[words] = loss
        for target, weight, name in leaving[node]:
            onward = loss + ahead[node] - weight - ahead[target]
            heapq.heappush(queue, (onward, target, (*words, name) if name else words))
    shares = np.exp(-np.array(list(losses.values())))
    return dict(zip(losses, (shares / shares.sum()).tolist(), strict=True))
