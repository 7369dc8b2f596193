"""What else may have been said, on made-up frame scores."""

import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein

from sphinx_confidence.lexicon.text import LONGEST_ENTRY_PHONES, similar_sounding
from sphinx_confidence.measures.competitors import (
    NAT,
    USUAL_EDIT_RATE,
    competitor_measures,
    contrast_measures,
    find_competitors,
    word_candidates,
)
from sphinx_confidence.measures.network import NetworkOutput, network_measures
from sphinx_confidence.search import scores as scores_module
from sphinx_confidence.search.scores import EDGE_FRAMES, IMPOSSIBLE, REACH_FRAMES, Units, edit_gains

from support.made_up import MDEF, MODEL, aligned, emissions, ids, lexicon, posteriors_of, random_scores, words_in

COMMON = lexicon(["a", "at", "bat", "cat", "cut", "cart", "dog", "dig", "the", "elephant"])
USUAL = np.full((len(MDEF.names) + 1,) * 2, USUAL_EDIT_RATE)


def units_of(text):
    words = words_in(text)
    return Units.of(words, np.full(len(words.phones), 6), 6 * len(ids(text)), MDEF)


def rivals_of(text, said):
    network_output, words = NetworkOutput.of(posteriors_of(said), 0.0, MDEF), words_in(text)
    units = Units.of(
        words, network_measures(MODEL, network_output, words).phone_lengths, len(network_output.speech), MDEF
    )
    return find_competitors(network_output.scores, network_output.phones, words, units, COMMON, MDEF)


def measures_of(text, said, edit_rates=USUAL):
    return competitor_measures(rivals_of(text, said), words_in(text), text.replace("_", "").split(), edit_rates)


@pytest.mark.parametrize(
    ("written", "said", "is_beaten"),
    [("sixty", "sixty", False), ("sixty", "forty", True), ("off", "off", False), ("off", "on_", True),
     ("unlock", "__lock", True), ("lock", "lock", False), ("cat", "cut", False)],
)  # fmt: skip
def test_a_word_is_weighed_against_other_numbers_and_its_opposite_alone(written, said, is_beaten):
    known = lexicon(["sixty", "forty", "on", "off", "up", "lock", "unlock", "cat", "cut"])
    scores, units = NetworkOutput.of(posteriors_of(said), 0.0, MDEF).scores, units_of(written)
    measures = contrast_measures(scores, [written], words_in(written), units, known, MDEF)
    assert (measures["contrast_margin"].item() < 0) == is_beaten


@pytest.mark.parametrize("seed", range(3))
def test_sound_alikes_against_rapidfuzz(seed):
    rng = np.random.default_rng(seed)
    words = ["".join(rng.choice(list("abc"), rng.integers(1, LONGEST_ENTRY_PHONES + 1))) for _ in range(300)]
    common = lexicon(words)
    for word in [*words[:30], "z", "ab" * 7, "ab" * 20]:
        entries, distances = similar_sounding(common, tuple(ids(word).tolist()))
        expected = {i: Levenshtein.distance(word, other) for i, other in enumerate(common.words)}
        assert dict(zip(entries, distances, strict=True)) == {i: far for i, far in expected.items() if far in (1, 2)}


def test_units_are_the_phones_with_the_pauses_between_and_around_them():
    units = units_of("ab __ c d")
    assert units.phones.tolist() == ids("_ab_cd_").tolist() and units.of_phone.tolist() == [1, 2, 4, 5]
    assert units.starts.tolist() == [-EDGE_FRAMES, 0, 6, 12, 24, 30, 36]
    assert units.ends.tolist() == [0, 6, 12, 24, 30, 36, 36 + EDGE_FRAMES]


@pytest.mark.parametrize("at_once", [7, 2000])
def test_edit_gains_against_aligning_each_edit(at_once, monkeypatch):
    monkeypatch.setattr(scores_module, "EDITS_AT_ONCE", at_once)
    rng, text = np.random.default_rng(0), "___ the cat ____ sat _ on ___"
    units, scores = units_of(text), random_scores(rng, 6 * len(ids(text)), MDEF)
    phones = units.phones.tolist()

    def fit(first, last, middle):
        start = max(units.starts[first - 1], units.ends[first - 1] - REACH_FRAMES)
        end = min(units.ends[last], units.starts[last] + REACH_FRAMES)
        left, right = [MDEF.silence, *phones][first - 1], [*phones, MDEF.silence][last + 1]
        return aligned(
            emissions(scores.at(slice(start, end)), [phones[first - 1], *middle, phones[last]], MDEF, left, right)
        )

    tried = [
        (first, min(first + replaced, len(phones) - 1), tuple(rng.integers(1, 27, count).tolist()))
        for first in range(1, len(phones))
        for replaced, count in ((1, 1), (1, 0), (0, 1), (3, 2), (0, 9))
    ]
    expected = [max(fit(*edit) - fit(*edit[:2], phones[edit[0] : edit[1]]), IMPOSSIBLE) for edit in tried]
    assert edit_gains(scores, units, tried, MDEF) == pytest.approx(expected, abs=1e-3)
    assert 0 < expected.count(IMPOSSIBLE) < len(expected) / 4


@pytest.mark.parametrize("pause", ["", "__"])
def test_no_rival_beats_the_words_that_were_said(pause):
    text = f"{pause} the cat {pause}"
    words, phones = measures_of(text, text)
    assert all((values > 0).all() for name, values in (words | phones).items() if name.endswith("margin"))


def test_a_changed_phone_is_named_and_its_margin_is_its_frames():
    phone_edits = rivals_of("_ the cat _", "_ the cut _").phone_edits
    assert phone_edits.changed_to[4, phone_edits.change_gains[4].argmax()] == MDEF.ids["u"]
    words, phones = measures_of("_ the cat _", "_ the cut _")
    margin = -np.log1p(6 * 12 / (2 * NAT))
    assert phones["change_margin"][4] == words["worst_change_margin"][1] == pytest.approx(margin)
    assert words["alike_margin"][1] == pytest.approx(margin) and words["worst_slip_margin"][0] > 0
    assert (phones["change_margin"] < 0).tolist() == [False] * 4 + [True, False]


def test_a_slip_that_the_network_often_makes_counts_less():
    often = USUAL.copy()
    often[MDEF.ids["a"], MDEF.ids["u"]] += 2
    phones = measures_of("_ the cat _", "_ the cut _", often)[1]
    assert phones["change_margin"][4] == pytest.approx(-np.log1p((6 * 12 - NAT) / (2 * NAT)))
    assert phones["plain_change_margin"][4] == pytest.approx(-np.log1p(6 * 12 / (2 * NAT)))


@pytest.mark.parametrize(
    ("text", "said", "measure"),
    [
        ("__ dog cart __", "__ dog cat ___", "worst_drop_margin"),
        ("__ dog cat ___", "__ dog cats __", "worst_addition_margin"),
        ("__ dog cat __", "__ dog ___ __", "omission_margin"),
        ("__ dog cut __ __", "__ dog cut at __", "insertion_margin"),
        ("__ dog _ cart __", "__ dog _ ca__ __", "ending_margin"),
    ],
    ids=["phone dropped", "phone added", "word not said", "short word added", "word broken off"],
)
def test_each_kind_of_slip_shows_in_its_own_measure_and_word(text, said, measure):
    right, wrong = measures_of(text, said)[0][measure]
    assert wrong < 0 < right


@pytest.mark.parametrize(("said", "best"), [("cut", "cut"), ("bat", "bat"), ("___", "")])
def test_the_best_candidate_is_what_was_said(said, best):
    text = "_ the cat _"
    candidates = word_candidates(rivals_of(text, f"_ the {said} _"), None, ["the", "cat"], words_in(text))
    gains = zip(candidates.owners, candidates.texts, candidates.measures["candidate_gain"], strict=True)
    own = {text: gain for owner, text, gain in gains if owner == 1}
    assert max(own, key=own.get) == best and own[best] > 0 and "cat" not in own
