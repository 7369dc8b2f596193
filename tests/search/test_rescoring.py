"""The second search in dictation, against listing every path of a small lattice."""

import itertools
import math
import zlib

import numpy as np
import pytest

from sphinx_confidence.search import dictation
from sphinx_confidence.search import scores as scores_module
from sphinx_confidence.search.dictation import expand, rescore
from sphinx_confidence.search.lattice import Links, filler_token, word_links
from sphinx_confidence.search.proposals import PAUSE_ENTRY, STEP, SearchVocabulary, propose, search_words
from sphinx_confidence.snapshot import Lattice, Token

from support.made_up import MDEF, aligned, emissions, ids, lexicon, random_scores, scores_of
from support.shared import paths_through, text_of


def weights(**named):
    return np.array([named.get(name.replace(" ", "_"), 0.0) for name in dictation.SCORES])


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


def vocabulary_of(words, lacking=()):
    return SearchVocabulary(lexicon(words), lambda word, phones: None if word in lacking else word)


def expanded(columns, scores, language, vocabulary=None, seed=0):
    """The decoder's own words are the first of each column."""
    lattice = lattice_of(columns, np.random.default_rng(seed))
    own = [Token(word, 18 * i, 18 * i + 17, 1.0, (tuple(word),), False) for i, (word, *_) in enumerate(columns, 1)]
    proposals = propose(lattice, [filler_token(0, 18), *own], vocabulary, scores, MDEF)
    return expand(proposals, word_links(lattice, lattice.posteriors), scores, MDEF, language)


def any_trigram(words):
    """Another value for each word after each history."""
    return -(zlib.crc32(" ".join(words).encode()) % 400) / 100


def path_score(proposals, path, scores):
    words = [proposals.words[entry] for entry in proposals.entries[path]]
    network = 0
    for word, row in zip(words, path, strict=True):
        own = scores.at(slice(proposals.starts[row], proposals.ends[row]))
        network += aligned(emissions(own, ids(word or "_"), MDEF))
    sentence = ["<s>", *filter(None, words), "</s>"]
    language = sum(any_trigram(tuple(sentence[max(i - 2, 0) : i + 1][::-1])) for i in range(1, len(sentence)))
    return 0.03 * network + 0.8 * language - 0.3 * (len(sentence) - 2) + 0.2 * len("".join(words))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("chains_at_once", [2, 2000])
def test_posteriors_are_those_of_whole_paths_under_the_trigram(seed, chains_at_once, monkeypatch):
    monkeypatch.setattr(dictation, "HISTORIES", 100)
    monkeypatch.setattr(dictation, "BEAM", math.inf)
    monkeypatch.setattr(scores_module, "CHAINS_AT_ONCE", chains_at_once)
    scores = random_scores(np.random.default_rng(seed), 90, MDEF)
    expansion = expanded([["a", "the"], ["cat", "", "cut"], ["sat", "a"], ["down", "", "on"]], scores, any_trigram)
    proposals = expansion.proposals
    paths = paths_through(Links.in_time(proposals.starts, proposals.ends))
    assert len(paths) == 2 * 3 * 2 * 3
    chances = np.exp([path_score(proposals, path, scores) for path in paths])
    expected = [chances @ [row in path for path in paths] / chances.sum() for row in range(len(proposals.starts))]
    search_result = rescore(expansion, weights(network=0.03, language_model=0.8, is_a_word=-0.3, phones=0.2))
    assert search_result.links.posteriors == pytest.approx(expected, abs=1e-6)


def test_the_words_have_the_fewest_expected_errors_though_another_sentence_is_likelier(monkeypatch):
    monkeypatch.setattr(dictation, "BEAM", math.inf)
    chances = {("tin", "cup"): 0.4, ("ten", "cap"): 0.3, ("ten", "cop"): 0.3}

    def language(words):
        return math.log(chances.get(words[:0:-1], 1e-9)) if words[0] == "</s>" else 0.0

    expansion = expanded([["tin", "ten"], ["cup", "cap", "cop"]], scores_of("_" * 9), language)
    assert text_of(rescore(expansion, weights(language_model=1))) == "ten cup"


def test_the_network_chooses_and_the_fit_shows_where_no_word_was_said():
    expansion = expanded([["tin", "ten"], ["cup", "cap"]], scores_of("___ ten cxp"), any_trigram)
    search_result = rescore(expansion, weights(network=1))
    assert [(token.word, token.start_frame, token.end_frame) for token in search_result.tokens[1:2]] == [
        ("ten", 18, 35)
    ]
    for by_frame in (search_result.fits, search_result.expected[:, 0]):
        pause, right, wrong = by_frame.reshape(3, 18).mean(axis=1)
        assert min(pause, right) >= 0 and right - wrong == pytest.approx(12 / 3)


def test_the_decoders_words_keep_a_posterior_however_hard_the_pruning(monkeypatch):
    monkeypatch.setattr(dictation, "PROPOSALS_PER_FRAME", 0)
    monkeypatch.setattr(dictation, "HISTORIES", 1)
    expansion = expanded(
        [["a", "the"], ["cat", "cot", "cut"], ["sat", "set"]], scores_of("___ the cut set"), any_trigram
    )
    search_result = rescore(expansion, weights(network=0.1))
    assert text_of(search_result) == "the cut set"
    kept = {
        search_result.links.words[spelling]
        for spelling in search_result.links.spellings[search_result.links.posteriors > 0]
    }
    assert kept == {"", "a", "cat", "sat", "the", "cut", "set"}


@pytest.mark.parametrize(("lacking", "text"), [((), "to cart"), (("cart",), "to cat")])
def test_words_outside_the_lattice_are_found_unless_the_decoder_lacks_them(lacking, text):
    vocabulary = vocabulary_of(["to", "cart", "cat", "dog"], lacking)
    expansion = expanded([["tin"], ["cup"]], scores_of("___ to cart"), lambda words: -5.0, vocabulary)
    assert text_of(rescore(expansion, dictation.USUAL_WEIGHTS)) == text


@pytest.mark.parametrize("seed", range(6))
def test_every_word_that_was_said_is_spotted_in_its_place(seed):
    rng = np.random.default_rng(seed)
    words = sorted({"".join(rng.permutation(list("abcdefg"))[: rng.integers(2, 7)]) for _ in range(300)})
    said = [part for word in rng.choice(words, 5).tolist() for part in (word, "__")]
    vocabulary = lexicon(words)
    found_words = search_words(vocabulary, scores_of("".join(said), noise=1.0), MDEF)
    names = ["__" if entry == PAUSE_ENTRY else vocabulary.words[entry] for entry in found_words.entries]
    edges = np.cumsum([0, *map(len, said)]) * 6 // STEP
    assert set(zip(said, edges, edges[1:], strict=False)) <= set(
        zip(names, found_words.starts, found_words.ends, strict=True)
    )


def test_words_that_sound_the_same_are_spotted_together():
    vocabulary = lexicon(["to", "t o", "tea"])
    found_words = search_words(vocabulary, scores_of("_to_"), MDEF)
    assert {"to", "t o"} <= {vocabulary.words[entry] for entry in found_words.entries[found_words.starts == 2]}


@pytest.mark.parametrize("frames", [1, 2, 3, 4, 50])
@pytest.mark.parametrize("words", [[], ["a", "cat"]])
def test_what_is_spotted_in_any_scores_reaches_from_end_to_end(frames, words):
    vocabulary = lexicon(["a", "cat"]).only(np.full(2, bool(words)))
    found_words = search_words(vocabulary, random_scores(np.random.default_rng(frames), frames, MDEF), MDEF)
    reached = {0}
    for start, end in sorted(zip(found_words.starts.tolist(), found_words.ends.tolist(), strict=True)):
        reached |= {end} if start in reached else set()
    assert max(reached) == math.ceil(frames / STEP)
