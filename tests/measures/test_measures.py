"""Each measure on a case small enough to work out by hand."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from sphinx_confidence.acoustics.alignment import StateAlignment
from sphinx_confidence.confidence.legacy import lattice_links
from sphinx_confidence.decoder.language import in_nats
from sphinx_confidence.decoder.stock import parse_lattice
from sphinx_confidence.measures.evidence import error_runs
from sphinx_confidence.measures.lattice import lattice_measures
from sphinx_confidence.measures.paper import (
    LEVELS,
    DurationTable,
    LikelihoodTable,
    acoustic_measures,
    deviation_tails,
    transition_durations,
)
from sphinx_confidence.search.dictation import ngram_log_probs
from sphinx_confidence.search.lattice import word_links
from sphinx_confidence.training.forced import fit_durations

from support.shared import LATTICE, PHONES, words_at


def test_frame_cm_is_the_share_of_lower_likelihoods():
    seen = np.random.default_rng(0).normal(-150, 8, 50000)
    table, asked = LikelihoodTable(np.quantile(seen, LEVELS)[None]), np.array([-170.0, -155, -150, -141, -135])
    assert table.cm(np.zeros(5, int), asked) == pytest.approx([(seen <= x).mean() for x in asked], abs=0.01)
    assert table.cm(np.zeros(2, int), np.array([-1e6, 0])) == pytest.approx([1e-4, 1])


def test_duration_cm_is_the_chance_of_a_deviation_as_large():
    tails = deviation_tails(np.array([[0, 0.1, 0.5, 0.3, 0.1]]))  # the mean is 2.4
    assert tails[0] == pytest.approx([0, 0.2, 1, 0.5, 0.1])
    table = DurationTable(np.array([0, 9]), np.vstack([tails, np.full(5, 0.7)]))
    triphone, backed_off, too_long = table.cm(np.array([9, 8, 0]), np.zeros(3, int), np.array([3, 3, 50]))
    assert (triphone, backed_off, too_long) == pytest.approx((0.7, 0.5, 0.1))


def test_durations_from_transitions_and_from_alignments():
    mdef = SimpleNamespace(names=["A"], bases=np.zeros(3, int))
    model = SimpleNamespace(stay=np.log([[0.5, 0.5]]), mdef=mdef)
    assert transition_durations(model)[0, :5] == pytest.approx([0, 0, 1 / 4, 2 / 8, 3 / 16])
    seen = SimpleNamespace(units=np.repeat([1, 2], [200, 3]), phone_lengths=np.repeat([10, 4], [200, 3]))
    table = fit_durations(model, [seen])
    assert table.units.tolist() == [0, 1]  # the rare triphone has no row
    assert table.tails[1, 10] > 0.9 and table.tails[1, 20] < 0.01


def test_phone_and_word_measures():
    """One word: phone 0 for two frames, then phone 1 for one. The loop prefers phone 1 throughout."""
    mdef = SimpleNamespace(base_states=np.array([0, 1]))
    base = np.array([[-9.0, -2], [-9, -3], [-9, -1]])
    path = StateAlignment(np.array([[2], [1]]), np.array([0, 0, 1]), np.array([-4.0, -1, -4]), base)
    likelihoods = SimpleNamespace(cm=lambda *_: np.array([0.2, 0.8, 0.1]))
    durations = SimpleNamespace(cm=lambda *_: np.array([0.5, 1.0]))
    model = SimpleNamespace(mdef=mdef, stay=np.log([[0.5], [0.5]]))
    found = acoustic_measures(model, likelihoods, durations, words_at([0], [3], [2]), path)
    hybrids = [0.4**0.8 * 0.5**0.2, 0.1**0.8]
    assert found.phones["acoustic_cm"] == pytest.approx([0.4, 0.1])
    assert found.phones["hybrid_cm"] == pytest.approx(hybrids)
    assert found.words["acoustic_cm"] == pytest.approx([0.2])
    assert found.words["duration_cm"] == pytest.approx([math.sqrt(0.5)])
    assert found.words["hybrid_cm"] == pytest.approx([math.sqrt(math.prod(hybrids))])
    assert found.words["lsr"] == pytest.approx([(-9 + 6) / 3])
    assert found.words["phone_lsr"] == pytest.approx([(0 - 3) / 2])


def test_lattice_measures_sum_over_variants_and_start_times():
    lattice = parse_lattice(LATTICE, PHONES.get, 100, 25)
    assert sorted(lattice.pronunciations) == [(), (), (), ("AH",), ("B",), ("K",), ("S",)]
    found = lattice_measures(word_links(lattice, lattice.posteriors), ["a", "c"], words_at([1, 10], [9, 10]), "x")
    shares = {name: 1 / (1 + np.exp(-values)) for name, values in found.items()}
    assert shares["x_mean"] == pytest.approx([0.75, 0.95])
    assert shares["x_max"] == pytest.approx([0.75, 1], abs=1e-3)
    assert shares["x_rival"] == pytest.approx([0.25, 0.05])
    assert found["x_entropy"][0] == pytest.approx(-0.75 * math.log(0.75) - 0.25 * math.log(0.25))


def test_rescoring_multiplies_path_posteriors_by_the_new_evidence():
    lattice = parse_lattice(LATTICE, PHONES.get, 100, 25)
    is_b = np.array(lattice.words)[lattice.entries[lattice.sources]] == "b"
    given_source = np.log(lattice.posteriors / np.bincount(lattice.sources, lattice.posteriors)[lattice.sources])
    unchanged = lattice_links(lattice).posteriors(given_source)
    favoured = lattice_links(lattice).posteriors(given_source + is_b * math.log(9))
    assert unchanged == pytest.approx(lattice.posteriors)
    assert favoured[is_b] == pytest.approx([0.25 * 9 / (0.25 * 9 + 0.75)])


def test_expected_size_of_a_run_of_errors():
    runs = error_runs(np.array([0.5, 0.0, 1.0, 0.2]), np.array([10.0, 20, 30, 40]))
    assert runs == pytest.approx([10 + 20, 5 + 20, 25 + 30 + 32, 40])


def test_language_scores_ask_for_the_newest_word_first():
    known = {("b",): -3, ("b", "a"): -2, ("b", "a", "<s>"): -1}
    language = in_nats(lambda words: known.get(tuple(words), -1000), math.e)
    assert ngram_log_probs(language, ["a", "b"]).tolist() == [[-25] * 3, [-3, -2, -1], [-25] * 3]
