"""The second search through a graph of words, against trying every sentence and every boundary."""

import itertools
import math
from collections import defaultdict
from functools import cache

import numpy as np
import pytest

from sphinx_confidence.grammars.graph import Arc, WordGraph
from sphinx_confidence.search import grammar as grammar_module
from sphinx_confidence.search import trellis
from sphinx_confidence.search.grammar import SCALE, GrammarSearch, search_sentences
from sphinx_confidence.search.lattice import Links, WordLattice, confusion_bins
from sphinx_confidence.search.trellis import (
    OTHER_SPEECH,
    PAUSE,
    PAUSE_LOG_PROB,
    Jumps,
    Penalties,
    best_path,
    compile_graph,
    steps_near_best,
    viterbi,
)

from support.made_up import MDEF, aligned, definition, emissions, grammar_of, look_up, random_scores, scores_of, spelt
from support.shared import paths_through, text_of

TINY = definition("abc", 1)
PENALTIES = Penalties(grammar_weight=2.0, word=-0.5, other_speech=-1.0)
WORDS = {"a": (("a",),), "ab": (("a", "b"),), "cab": (("c", "a", "b"), ("c", "b")), "bc": (("b", "c"),)}
SEEDS = range(12)
THINGS = ["".join(letters) for letters in itertools.product("bdfgkm", "aeiou", "lnrst")]


def random_graph(rng, nodes=4):
    """A sentence through all nodes, and further arcs, which may be loops."""
    pairs = [*itertools.pairwise(range(nodes)), *rng.integers(nodes, size=(3, 2)).tolist()]
    arcs = tuple(Arc(*pair, str(rng.choice(list(WORDS))), int(rng.integers(-8, 1)) / 4) for pair in pairs)
    return WordGraph(nodes, arcs, {int(rng.integers(1, nodes)): -1.5, nodes - 1: 0.0}, WORDS)


class BruteForce:
    def __init__(self, graph, scores, mdef=TINY, penalties=PENALTIES, jumps=None):
        self.graph = graph
        self.scores = scores
        self.mdef = mdef
        self.penalties = penalties
        self.jumps = jumps
        self.sentences = cache(self._sentences)
        self.fit = cache(self._fit)

    def _fit(self, word, phones, start, end):
        scores = self.scores.at(slice(start, end))
        beside = scores.left[:, -1] + scores.right[:, -1]
        if word == PAUSE:
            return (scores.pause + beside).sum()
        if word == OTHER_SPEECH:
            return (scores.states[:, -1] + beside).sum() if end - start >= 6 else -math.inf
        return aligned(emissions(scores, [self.mdef.ids[phone] for phone in phones], self.mdef))

    def price(self, arc):
        if arc.word in (PAUSE, OTHER_SPEECH):
            return PAUSE_LOG_PROB if arc.word == PAUSE else self.penalties.other_speech
        return self.penalties.grammar_weight * arc.log_prob + self.penalties.word

    def jump(self, source, target):
        nodes = self.jumps.nodes.tolist() if self.jumps else []
        if source < target and source in nodes and target in nodes:
            return self.jumps.log_prob + self.jumps.log_prob_each * (nodes.index(target) - nodes.index(source))
        return 0.0 if source == target else -math.inf

    def final(self, node):
        return self.penalties.grammar_weight * self.graph.finals.get(node, -math.inf)

    def _sentences(self, start=0, node=0):
        """The best score of each string of words from here to the end."""
        if start == len(self.scores):
            return {(): self.final(node)}
        fillers = [Arc(at, at, word) for at in range(self.graph.nodes) for word in (PAUSE, OTHER_SPEECH)]
        found = defaultdict(lambda: -math.inf)
        for arc, end in itertools.product([*self.graph.arcs, *fillers], range(start + 1, len(self.scores) + 1)):
            fit = max(
                self.fit(arc.word, phones, start, end) for phones in self.graph.pronunciations.get(arc.word, [()])
            )
            score = self.jump(node, arc.source) + self.price(arc) + fit
            for rest, later in self.sentences(end, arc.target).items() if score > -math.inf else ():
                words = rest if arc.word in (PAUSE, OTHER_SPEECH) else (arc.word, *rest)
                found[words] = max(found[words], score + later)
        return {words: score for words, score in found.items() if score > -math.inf}

    def step(self, step):
        return self.price(step.chain.arc) + self.fit(step.chain.arc.word, step.chain.phones, step.start, step.end)

    def path(self, steps):
        """Its score, which is minus infinity unless the steps follow each other in the graph."""
        assert [0, *(step.end for step in steps)] == [*(step.start for step in steps), len(self.scores)]
        nodes = [0, *(step.chain.arc.target for step in steps)]
        jumps = [self.jump(node, step.chain.arc.source) for node, step in zip(nodes, steps, strict=False)]
        return sum(jumps) + sum(map(self.step, steps)) + self.final(nodes[-1])


def searched(graph, scores, jumps=None):
    compiled = compile_graph(graph, TINY, PENALTIES, jumps)
    return compiled, viterbi(compiled.states, scores)


def search_for(rule):
    grammar = grammar_of(rule)
    return GrammarSearch(grammar, look_up, MDEF)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("block_cells", [1, 100, 1 << 18])
def test_viterbi_finds_the_best_path_in_blocks_of_any_size(seed, block_cells, monkeypatch):
    monkeypatch.setattr(trellis, "BLOCK_CELLS", block_cells)
    rng = np.random.default_rng(seed)
    graph, scores = random_graph(rng), random_scores(rng, 10, TINY)
    truth = BruteForce(graph, scores)
    assert truth.path(best_path(*searched(graph, scores))) == max(truth.sentences().values())


def test_jumps_leave_out_words_at_their_price():
    jumped = 0
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        graph, scores = random_graph(rng, nodes=6), random_scores(rng, 8, TINY)
        jumps = Jumps(np.array([0, 1, 3, 4, 5]), -1.0, -0.25)
        truth = BruteForce(graph, scores, jumps=jumps)
        path = best_path(*searched(graph, scores, jumps))
        assert truth.path(path) == max(truth.sentences().values())
        jumped += BruteForce(graph, scores).path(path) == -math.inf
    assert jumped > len(SEEDS) / 2


def test_too_few_frames_for_any_sentence_give_no_path():
    graph = WordGraph(3, (Arc(0, 1, "ab"), Arc(1, 2, "bc")), {2: 0.0}, WORDS)
    scores = random_scores(np.random.default_rng(0), 4, TINY)
    assert len(best_path(*searched(graph, scores))) == 2
    assert best_path(*searched(graph, scores.at(slice(3)))) == []
    assert search_sentences(compile_graph(graph, TINY, PENALTIES), scores.at(slice(3))) is None


@pytest.mark.parametrize("seed", SEEDS)
def test_each_step_of_the_lattice_has_its_own_score(seed):
    rng = np.random.default_rng(seed)
    graph, scores = random_graph(rng), random_scores(rng, 10, TINY)
    truth = BruteForce(graph, scores)
    steps = steps_near_best(*searched(graph, scores), beam=30, most_places=1000)
    assert len(steps) > len(steps_near_best(*searched(graph, scores), beam=0, most_places=1000)) > 0
    for step in steps:
        assert step.score == truth.step(step) + (truth.final(step.chain.arc.target) if step.end == 10 else 0)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_best_sentence_is_exact_and_no_other_is_overrated(seed):
    """The lattice keeps one start for each end of a word, so it may miss another sentence's best boundaries."""
    rng = np.random.default_rng(seed)
    graph, scores = random_graph(rng), random_scores(rng, 10, TINY)
    truth = BruteForce(graph, scores).sentences()
    search_result = search_sentences(compile_graph(graph, TINY, PENALTIES), scores)
    best = tuple(text_of(search_result).split())
    shares = list(search_result.sentences.values())
    assert truth[best] == max(truth.values()) == truth[next(iter(search_result.sentences))]
    assert sum(shares) == pytest.approx(1) and (np.diff(shares) < 1e-9).all()
    for words, share in search_result.sentences.items():
        assert math.log(share / shares[0]) <= SCALE * (truth[words] - truth[best]) + 1e-9
    links = search_result.links
    covering = [links.posteriors[(links.starts <= frame) & (frame < links.ends)].sum() for frame in range(10)]
    assert covering == pytest.approx([1] * 10)


def test_sentences_with_the_same_boundaries_get_their_exact_posteriors():
    graph = grammar_of("(/3/ bad | /1/ bed) (pin | pen)").graph(spelt)
    scores = scores_of("bad pin")
    for wrong, right in (("e", "a"), ("e", "i")):
        scores.states[:, MDEF.senones[MDEF.ids[wrong]]] += 11 * (scores.states[:, MDEF.senones[MDEF.ids[right]]] == 0)
    truth = BruteForce(graph, scores, MDEF, grammar_module.PENALTIES).sentences()
    total = sum(math.exp(SCALE * score) for score in truth.values())
    search_result = search_sentences(compile_graph(graph, MDEF, grammar_module.PENALTIES), scores)
    expected = {words: math.exp(SCALE * score) / total for words, score in truth.items()}
    assert search_result.sentences == pytest.approx(expected, abs=0.002) and min(expected.values()) > 0.02


@pytest.mark.parametrize("seed", SEEDS)
def test_a_wide_beam_drops_only_chains_that_cannot_be_reached(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    graph, scores = random_graph(rng, nodes=12), random_scores(rng, 40, TINY)
    truth = BruteForce(graph, scores)
    whole = best_path(*searched(graph, scores))
    for name, value in {"FEWEST_PRUNED": 0, "BEAM_FRAMES": 1 + seed % 5, "BEAM": 1e4}.items():
        monkeypatch.setattr(trellis, name, value)
    compiled, pruned = searched(graph, scores)
    assert len(pruned.blocks[0][0]) < len(compiled.chains)
    assert truth.path(best_path(compiled, pruned)) == truth.path(whole)


@pytest.mark.parametrize("most_active", [20, 3000])
def test_the_usual_beam_keeps_the_best_path_and_few_others(most_active, monkeypatch):
    rng = np.random.default_rng(0)
    phrases = [" ".join(rng.choice(THINGS, 8)) for _ in range(60)]
    compiled = compile_graph(grammar_of(" | ".join(phrases)).graph(spelt), MDEF, grammar_module.PENALTIES)
    monkeypatch.setattr(trellis, "MOST_ACTIVE", most_active)
    for phrase in phrases[:3]:
        scores = scores_of(f"___ {phrase} ___", noise=2)
        monkeypatch.setattr(trellis, "FEWEST_PRUNED", math.inf)
        whole = best_path(compiled, viterbi(compiled.states, scores))
        monkeypatch.setattr(trellis, "FEWEST_PRUNED", 0)
        pruned = viterbi(compiled.states, scores)
        assert best_path(compiled, pruned) == whole
        assert [step.chain.arc.word for step in whole if not step.chain.is_filler] == phrase.split()
        assert len(pruned.blocks[-1][0]) < len(compiled.chains) / 2


def test_other_speech_is_passed_over_and_fits_worse():
    search = search_for("(open | shut) the (door | gate)+")
    plain = search(scores_of("_ shut the gate door _"), [])
    buried = search(scores_of("_ wxyzwxyz shut the _ gate _"), [])
    assert (text_of(plain), text_of(buried)) == ("shut the gate door", "shut the gate")
    assert [token.start_frame for token in buried.tokens if not token.filler] == [54, 78, 102]
    assert buried.fits[6:54].mean() < plain.fits.mean() - 1


def test_a_grammar_past_the_limit_is_searched_around_stocks_result(monkeypatch):
    rng = np.random.default_rng(0)
    others = [" ".join(rng.choice(THINGS, 3)) for _ in range(200)]
    search = search_for(" | ".join([*others, "play some jazz", "play some jigs"]))
    monkeypatch.setattr(grammar_module, "MOST_ARCS", 100)
    monkeypatch.setattr(grammar_module, "ARCS_AROUND", 12)
    scores = scores_of("_ play some jazz _")
    for stock_words in ("play some jazz", "play some jigs", "play some"):
        assert text_of(search(scores, stock_words.split())) == "play some jazz"
    assert text_of(search(scores, others[0].split())) in others
    monkeypatch.undo()
    assert text_of(search(scores, others[0].split())) == "play some jazz"


def random_links(rng, nodes=7):
    """Two nodes share each frame but the first and the last, and some are dead ends."""
    frames = (np.arange(nodes + 1) + 1) // 2
    pairs = [pair for pair in itertools.combinations(range(nodes + 1), 2) if frames[pair[0]] < frames[pair[1]]]
    sources, targets = np.array([pair for pair in pairs if rng.random() < 0.5 or pair == (0, nodes)]).T
    return Links(sources, targets, frames[sources], np.array([0]), np.array([nodes]))


@pytest.mark.parametrize("seed", SEEDS)
def test_forward_backward_sums_over_all_paths(seed):
    rng = np.random.default_rng(seed)
    links = random_links(rng)
    scores = rng.normal(size=len(links.sources))
    paths = paths_through(links)
    weights = np.exp([scores[path].sum() for path in paths])
    expected = [weights @ [link in path for path in paths] / weights.sum() for link in range(len(scores))]
    assert links.posteriors(scores) == pytest.approx(expected)
    assert links.best_path(scores) == paths[weights.argmax()]


def test_a_lattice_without_a_path_has_no_weight_even_beside_another():
    links = Links(np.array([0, 3, 3]), np.array([1, 4, 4]), np.zeros(3, int), np.array([0, 3]), np.array([2, 4]))
    assert links.posteriors(np.log([1, 1, 3]), np.array([0, 1, 1])) == pytest.approx([0, 0.25, 0.75])
    assert links.best_path(np.zeros(3)) == []


@pytest.mark.parametrize("seed", range(4))
def test_slots_and_agreement_against_counting_frames(seed):
    rng = np.random.default_rng(seed)
    starts = rng.integers(25, size=20)
    ends = starts + rng.integers(1, 9, size=20)
    links = WordLattice.of(("a", "b", "a", ""), rng.integers(4, size=20), starts, ends, rng.random(20))
    table = np.zeros((3, 40))
    for spelling, start, end, posterior in zip(links.spellings, starts, ends, links.posteriors, strict=True):
        table[spelling, start:end] += posterior
    agreement = [table[links.spellings[link], starts[link] : ends[link]].sum() for link in range(20)]
    assert links.agreement() == pytest.approx(agreement)
    bins = confusion_bins(links, np.array([2, 7, 20]), np.array([5, 9, 20]))
    shares = np.zeros((3, 3))
    shares[bins.bins, bins.spellings] = bins.shares
    assert shares == pytest.approx(np.array([table[:, a:b].mean(axis=1) for a, b in ((2, 7), (7, 16), (20, 40))]))
