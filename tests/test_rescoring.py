"""The second search in dictation, against listing every path of a small lattice."""

import itertools
import math
import zlib

import numpy as np
import pytest
from made_up import MDEF, aligned, emissions, ids, random_scores, scores_of
from test_search import paths_through, text_of

from sphinx_confidence.search import rescoring
from sphinx_confidence.search.rescoring import expand, lattice_links, rescore
from sphinx_confidence.snapshot import Lattice

WEIGHTS = np.array([0.03, 0.2, 0.8, -0.3, -1.0])
NETWORK, LANGUAGE = np.eye(5)[[0, 2]]


def lattice_of(columns, rng, frames=18):
    """Every word of a column leads to every word of the next. The first column is a pause."""
    columns = [[""], *columns, [""]]
    column_of = np.repeat(range(len(columns)), list(map(len, columns)))
    nodes = list(itertools.chain(*columns))
    words = tuple(dict.fromkeys(nodes))
    sources, targets = np.nonzero(column_of[:, None] + 1 == column_of)
    entries = np.array([words.index(word) for word in nodes])
    acoustic, posteriors = rng.normal(size=len(sources)), rng.uniform(0.1, 1, len(sources))
    return Lattice(words, tuple(map(tuple, words)), entries, frames * column_of, sources, targets, acoustic, posteriors)


def any_trigram(words):
    """Another value for each word after each history."""
    return -(zlib.crc32(" ".join(words).encode()) % 400) / 100


def words_on(lattice, path):
    return [lattice.words[lattice.entries[lattice.sources[link]]] for link in path]


def path_scores(lattice, path, scores):
    words = words_on(lattice, path)
    network = 0
    for word, link in zip(words, path, strict=True):
        own = scores.at(slice(lattice.frames[lattice.sources[link]], lattice.frames[lattice.targets[link]]))
        network += aligned(emissions(own, ids(word or "_"), MDEF))
    sentence = ["<s>", *filter(None, words), "</s>"]
    language = sum(any_trigram(tuple(sentence[max(i - 2, 0) : i + 1][::-1])) for i in range(1, len(sentence)))
    return [network, lattice.acoustic[path].sum(), language, len(sentence) - 2, words.count("")]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("nodes_at_once", [2, 2000])
def test_link_posteriors_are_those_of_whole_paths_under_the_trigram(seed, nodes_at_once, monkeypatch):
    monkeypatch.setattr(rescoring, "HISTORIES", 100)
    monkeypatch.setattr(rescoring, "NODES_AT_ONCE", nodes_at_once)
    rng = np.random.default_rng(seed)
    lattice = lattice_of([["a", "the"], ["cat", "", "cut"], ["sat", "a"], ["down", "", "on"]], rng)
    scores = random_scores(rng, lattice.frames[-1], MDEF)
    paths = paths_through(lattice_links(lattice))
    weights = np.exp([WEIGHTS @ path_scores(lattice, path, scores) for path in paths])
    expected = [weights @ [link in path for path in paths] / weights.sum() for link in range(len(lattice.sources))]
    opinion = rescore(expand(lattice, lattice.posteriors, scores, MDEF, any_trigram), WEIGHTS)
    assert opinion.links.posteriors == pytest.approx(expected, abs=1e-6)


def test_the_words_have_the_fewest_expected_errors_though_another_sentence_is_likelier():
    chances = {("tin", "cup"): 0.4, ("ten", "cap"): 0.3, ("ten", "cop"): 0.3}

    def language(words):
        return math.log(chances.get(words[:0:-1], 1e-9)) if words[0] == "</s>" else 0.0

    lattice = lattice_of([["tin", "ten"], ["cup", "cap", "cop"]], np.random.default_rng(0))
    assert (
        text_of(rescore(expand(lattice, lattice.posteriors, scores_of("_" * 9), MDEF, language), LANGUAGE)) == "ten cup"
    )


def test_the_network_chooses_and_the_fit_shows_where_no_word_was_said():
    lattice = lattice_of([["tin", "ten"], ["cup", "cap"]], np.random.default_rng(0))
    opinion = rescore(expand(lattice, lattice.posteriors, scores_of("___ ten cxp"), MDEF, any_trigram), NETWORK)
    assert [(token.word, token.start_frame, token.end_frame) for token in opinion.tokens[1:2]] == [("ten", 18, 35)]
    pause, right, wrong = opinion.fits.reshape(3, 18).mean(axis=1)
    assert len(opinion.fits) == 54 and min(pause, right) >= 0 and right - wrong == pytest.approx(12 / 3)


def test_pruning_to_next_to_nothing_keeps_the_likeliest_path(monkeypatch):
    monkeypatch.setattr(rescoring, "LINKS_PER_FRAME", 0)
    monkeypatch.setattr(rescoring, "HISTORIES", 1)
    rng = np.random.default_rng(0)
    lattice = lattice_of([["a", "the"], ["cat", "cot", "cut"], ["sat", "set"]], rng)
    likeliest = max(paths_through(lattice_links(lattice)), key=lambda path: lattice.posteriors[path].prod())
    expansion = expand(lattice, lattice.posteriors, random_scores(rng, 72, MDEF), MDEF, any_trigram)
    assert text_of(rescore(expansion, WEIGHTS)).split() == words_on(lattice, likeliest)[1:]
