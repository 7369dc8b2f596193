"""The network's, the context's and the second search's measures, on cases small enough to work out by hand."""

import math
from dataclasses import replace

import numpy as np
import pytest

from sphinx_confidence.acoustics.network import Posteriors
from sphinx_confidence.arrays import logit, sigmoid
from sphinx_confidence.confidence.legacy import RESCORINGS, network_link_scores, rescored_posteriors
from sphinx_confidence.decoder.stock import parse_lattice
from sphinx_confidence.measures.catalogue import DOUBT_FLOOR
from sphinx_confidence.measures.competitors import sentence_candidates
from sphinx_confidence.measures.context import (
    background_measures,
    cut_measures,
    extra_speech,
    language_measures,
    neighbour_measures,
    own_speech,
    residual_measures,
    utterance_measures,
)
from sphinx_confidence.measures.evidence import FORGIVEN, meaning_confidences, utterance_inputs, with_confidence
from sphinx_confidence.measures.lattice import (
    WordSpans,
    dictation_measures,
    grammar_measures,
    meaning,
    rival_measures,
    stock_measures,
)
from sphinx_confidence.measures.network import SLACK, NetworkOutput, network_measures
from sphinx_confidence.search.lattice import SearchResult, TranscriptWord, WordLattice

from support.made_up import MDEF, MODEL, grammar_of, ids, posteriors_of, words_in
from support.shared import LATTICE, words_at

ORDERS = grammar_of("[please] (a | an) (small {small} | large {large}) (tea | latte) {drink}")


def doubt(log_posterior):
    return -math.log(DOUBT_FLOOR - log_posterior)


def unsure_posteriors(likeliest, second):
    """In each frame the first phone has 0.9 and the second 0.1, each in the state that is due."""
    states = 0.9 * np.exp(posteriors_of(likeliest).states) + 0.1 * np.exp(posteriors_of(second).states)
    return replace(posteriors_of(likeliest), states=np.log(states))


def test_posteriors_are_three_softmaxes_and_a_phone_sums_its_states():
    posteriors = Posteriors.from_logits(np.log([[1.0, 2, 3, 4, 1, 3, 5, 5]]) + 50, 4)
    assert np.exp(posteriors.states[0]) == pytest.approx([0.1, 0.2, 0.3, 0.4])
    assert np.exp([*posteriors.left[0], *posteriors.right[0]]) == pytest.approx([0.25, 0.75, 0.5, 0.5])
    assert posteriors.phones(2)[0] == pytest.approx([0.3, 0.7])


def test_network_measures_of_a_right_word_and_of_one_with_a_wrong_phone():
    network_output = NetworkOutput.of(unsure_posteriors("_ ab cx y _", "_ zz zd z _"), 0.0, MDEF)
    found = network_measures(MODEL, network_output, words_in("_ ab cd _ _"))
    right, wrong, lost = math.log(0.9), math.log(0.1), math.log(9)
    expected = {
        "net_phone": [doubt(right), doubt((right + wrong) / 2)],
        "net_worst": [doubt(right), doubt(wrong)],
        "net_first": [doubt(right), doubt(right)],
        "net_last": [doubt(right), doubt(wrong)],
        "net_worst_peak": [doubt(right), doubt(wrong)],
        "net_total_ratio": [0, -math.log1p(6 * lost)],
        "net_worst_moment": [0, -math.log1p(lost)],
        "net_mismatch": [0, math.log1p(6 * (lost - SLACK))],
        "net_beside": [0, math.log1p(6)],  # the "y" after the second word
        "net_context": [doubt(-math.log(len(MDEF.names)))] * 2,
        "net_entropy": [-0.9 * right - 0.1 * wrong] * 2,
        "net_speech": [1, 1],
    }
    for name, values in expected.items():
        assert found.words[name] == pytest.approx(values, abs=0.01), name
    assert found.phones["net_phone"] == pytest.approx([doubt(right)] * 3 + [doubt(wrong)], abs=0.01)
    assert found.phone_lengths.tolist() == [6] * 4
    assert (found.loop_states // 3).tolist() == ids("abcx").repeat(6).tolist()


def test_the_network_is_asked_for_each_phones_true_neighbours():
    def sure_of(letters):
        return np.log(np.eye(len(MDEF.names))[ids(letters).repeat(6)].clip(math.exp(-4)))

    posteriors = replace(posteriors_of("ab c"), left=sure_of("_a b"), right=sure_of("bc x"))
    found = network_measures(MODEL, NetworkOutput.of(posteriors, 0.0, MDEF), words_in("ab c"))
    assert found.phones["net_context"] == pytest.approx([doubt(0), doubt(0), doubt(-4 / 2)])
    assert found.words["net_edges"] == pytest.approx([doubt(0), doubt(-4 / 2)])


def test_the_network_rescores_a_lattice_by_each_links_best_alignment():
    lattice = parse_lattice(LATTICE, {"a": "a", "b": "b", "c": "k", "c(2)": "k"}.get, 100, 25)
    words = np.array(lattice.words)[lattice.entries[lattice.sources]]
    log_posteriors = np.full((25, MDEF.senones.size), -3.0)
    log_posteriors[:, MDEF.senones[MDEF.ids["b"]]] = -2
    scores = network_link_scores(lattice, MDEF, log_posteriors, np.full(MDEF.senones.size, -4.0))
    frames = lattice.frames[lattice.targets] - lattice.frames[lattice.sources]
    assert scores == pytest.approx(frames * np.where(words == "b", 2, 1))
    for name, posteriors in rescored_posteriors(lattice, scores).items():
        stock, _, network = RESCORINGS[name]
        odds = stock * math.log(0.25 / 0.75) + network * 11  # "b" lasts 11 frames, and the acoustic scores are equal
        assert posteriors[words == "b"] == pytest.approx([sigmoid(odds)])


def test_language_measures():
    found = language_measures(np.array([[-5.0, -4, -2], [-6, -7, -90], [-3, -1, -1]]))
    assert {name: values.tolist() for name, values in found.items()} == {
        "lm_unigram": [-5, -6],
        "lm_trigram": [-2, -25],
        "lm_order": [2, 0],
        "lm_next": [-19, 2],
    }


def test_neighbours_and_pauses():
    found = neighbour_measures({"net_state": np.array([1.0, 2, 3])}, words_at([4, 14, 26], [10] * 3, [1] * 3), 500)
    assert np.expm1([found["pause_before"], found["pause_after"]]) == pytest.approx(np.array([[4, 0, 2], [0, 2, 30]]))
    assert (found["previous_net_state"].tolist(), found["next_net_state"].tolist()) == ([1, 1, 2], [2, 3, 3])


def test_utterance_measures_count_the_sound_outside_the_words():
    level = np.repeat([0.0, 8, 4, 7, 0], 20)  # the words, a murmur, and a loud sound
    cepstra = np.tile([[4.0], [2.0]], (50, 1))
    measures = {"net_state": np.array([1.0, 2.0])}
    found = utterance_measures(measures, words_at([20, 30], [10, 10]), level[:, None], cepstra, level / 8)
    expected = {
        "utterance_net_state": 1.5,
        "log_words": math.log(2),
        "dynamic_range": 8,
        "mean_offset": math.log1p(3),
        "sound_outside": math.log1p(20 / 5),
        "net_outside": math.log1p((10 + 17.5) / 5),
    }
    assert found == pytest.approx(expected, abs=1e-3)


def test_leftovers_find_the_worst_stretch_and_the_speech_outside():
    words = words_at([30, 80], [30, 30])
    speech = np.zeros(150)
    speech[words.frames] = 1
    of_words, overall = residual_measures(words, np.zeros(60), speech)
    assert [*of_words["worst_stretch"], *overall.values()] == [0] * 6

    speech[5:20] = speech[65:70] = sigmoid(3)
    speech[130:140] = 0.5
    mismatch = np.zeros(60)
    mismatch[45:50] = -6
    of_words, overall = residual_measures(words, mismatch, speech)
    assert of_words["worst_stretch"] == pytest.approx(-np.log1p([2 * 3 / 15, 5 * 6 / 15]))
    expected = {
        "worst_stretch_anywhere": -math.log1p(3),
        "speech_at_edges": math.log1p((15 * sigmoid(3) ** 2 + 10 / 4) / 5),
        "speech_between": math.log1p(sigmoid(3) ** 2),
        "speech_left_over": math.log1p(20 * (3 - 1) / 5),
    }
    assert overall == pytest.approx(expected)


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([(97, 123)], []),
        ([(10, 20)], []),
        ([(10, 20), (40, 50)], [(10, 50)]),
        ([(0, 15), (60, 75)], [(0, 15), (60, 75)]),
        ([(80, 140)], [(80, 97), (123, 140)]),
    ],
    ids=["fringes", "a click", "a short break", "a long break", "on both sides of a word"],
)
def test_extra_speech(runs, expected):
    speech = np.zeros(200)
    for start, end in runs:
        speech[start:end] = 1
    assert extra_speech(np.array([[100, 120]]), speech) == expected


def test_the_meaning_is_the_tags_with_their_words_or_else_the_sentence():
    def of(text, grammar=ORDERS):
        return meaning(grammar, text.split())

    assert of("a small tea") == of("please an small tea")
    assert len({of("a small tea"), of("a large tea"), of("a small latte")}) == 3
    assert of("a small") is None
    assert of("a tea", grammar_of("(a | an) tea")) != of("an tea", grammar_of("(a | an) tea"))
    partly_tagged = grammar_of("stop | wait | go {go}")
    assert of("stop", partly_tagged) != of("wait", partly_tagged)


def order_opinion():
    sentences = {
        "a small tea": 0.5,
        "an small tea": 0.3,
        "a large tea": 0.12,
        "an large tea": 0.03,
        "a small latte": 0.05,
    }
    starts = np.array([0, 0, 10, 10, 20, 20])
    posteriors = np.array([0.67, 0.33, 0.85, 0.15, 0.95, 0.05])
    links = WordLattice.of(("a", "an", "small", "large", "tea", "latte"), np.arange(6), starts, starts + 10, posteriors)
    fits = np.repeat([0.0, 0, -4], 10)
    expected = np.column_stack([fits, np.repeat([-0.1, -0.5, -0.9], 10)])
    return SearchResult((), links, {tuple(text.split()): share for text, share in sentences.items()}, fits, expected)


def test_doubt_that_changes_no_tag_is_harmless():
    names, words = ["a", "small", "tea"], words_at([0, 10, 20], [10] * 3, [1] * 3)
    measures, overall = grammar_measures(order_opinion(), ORDERS, names, words, np.ones(30))
    assert measures["harmless_doubt"] == pytest.approx([0.3, 0, 0])
    assert sigmoid(measures["grammar_mean"]) == pytest.approx([0.67, 0.85, 0.95])
    assert overall == pytest.approx(
        {"meaning_posterior": math.log(0.8 / 0.2), "log_tags": math.log1p(2), "grammar_fit": -math.log1p(40 / 40)}
    )


def test_other_sentences_are_offered_once_for_each_meaning():
    candidates = sentence_candidates(order_opinion(), ORDERS, ["a", "small", "tea"])
    assert candidates.texts == ["a large tea", "a small latte"]
    assert sigmoid(candidates.measures["candidate_posterior"]) == pytest.approx([0.15, 0.05])
    assert np.exp(candidates.measures["candidate_share"]) == pytest.approx([0.75, 0.25])


def test_a_word_is_unknown_where_the_network_is_sure_and_nothing_fits():
    names, words = ["a", "small", "tea"], words_at([0, 10, 20], [10] * 3, [1] * 3)
    found = dictation_measures(order_opinion(), names, words, np.array([0, math.log(2), 0]))
    assert found["vocabulary_fit"] == pytest.approx([0, 0, -math.log1p(4)])
    assert found["sure_but_unfit"] == pytest.approx(np.log1p([15, 30 / 4, 30]))


def test_the_second_search_tells_how_well_and_how_likely_the_speech_around_a_word_is():
    names, words = ["a", "small", "tea"], words_at([0, 10, 20], [10] * 3, [1] * 3)
    found = dictation_measures(order_opinion(), names, words, np.zeros(3))
    # Each word's window has 40 frames. Of the utterance, they hold frames 0 to 24, all, and 5 to 29.
    assert found["second_fit"] == pytest.approx(-np.log1p(np.array([20, 40, 40]) / 40))
    assert np.exp(found["second_surprise"]) == pytest.approx(0.02 + np.array([10.5, 15, 14.5]) / 40)
    agreed = np.array([0.67**2 + 0.33**2, 0.85**2 + 0.15**2, 0.95**2 + 0.05**2])
    frames = np.array([[10, 10, 5], [10, 10, 10], [5, 10, 10]])
    assert found["second_certainty"] == pytest.approx(logit(frames @ agreed / 40, margin=0.02))


def test_an_utterance_goes_by_its_worst_word_that_matters():
    measures = {
        "harmless_doubt": np.array([0.5, 0, 0, 0.9]),
        "log_phones": np.log([1, 5, 3, 2]),
        "log_frames": np.zeros(4),
        "worst_slip_margin": np.array([-2.0, 1, 0.5, -3]),
    }
    confidences = np.array([0.45, 0.8, 0.6, 0.3])
    assert meaning_confidences(measures, confidences) == pytest.approx([0.9, 0.8, 0.6, FORGIVEN])
    inputs = utterance_inputs(with_confidence(measures, confidences), confidences)
    expected = {
        "all_words": logit(0.9 * 0.8 * 0.6 * FORGIVEN),
        "least_confidence": logit(0.6),
        "least_long_confidence": logit(0.8),
        "least_worst_slip_margin": 0.5,
    }
    assert {name: inputs[name].item() for name in expected} == pytest.approx(expected)


def test_a_word_is_cut_as_far_as_it_is_still_loud_speech_where_the_recording_stops():
    words, speech = words_at([10, 30], [10, 10]), np.ones(40)

    def cut(last_level, frames=40, speech=speech):
        levels = np.append(np.full(38, 8.0), np.full(frames - 38, last_level))
        return cut_measures(words, levels[:, None], np.resize(speech, frames))

    assert [cut(level)["cut_end"].tolist() for level in (8, 6, 3)] == [[0, 1], [0, 0.5], [0, 0]]
    assert not any([*cut(8, frames=60)["cut_end"], *cut(8, speech=0 * speech)["cut_end"], *cut(8)["cut_start"]])


def test_brief_background_is_highest_for_about_a_word_outside_the_command():
    def score(start, end):
        background = np.zeros(500)
        background[start:end] = 1
        return background_measures(words_at([100], [50]), background, 0 * background)["brief_background"]

    assert score(0, 0) == score(100, 150) == 0
    assert score(20, 70) == pytest.approx(math.log1p(10 * math.exp(-0.5))) and score(0, 500) < 1e-3


def test_speech_outside_the_command_is_stray_unless_another_voice_talks_on():
    speech, talk = np.zeros(500), np.zeros(500)
    speech[70:100] = 1
    alone = background_measures(words_at([100], [50]), talk, speech)
    talk[150:] = 1
    behind = background_measures(words_at([100], [50]), talk, speech)
    assert alone["stray_speech"] == alone["sure_speech_outside"] == pytest.approx(math.log1p(6))
    assert behind["stray_speech"] < 1e-3 and behind["sure_speech_outside"] == alone["sure_speech_outside"]
    assert (alone["background_talk"], behind["background_talk"]) == pytest.approx((0, math.log1p(70)))


def test_behind_lasting_talk_only_sure_speech_outside_the_words_is_the_speakers():
    speech, talk = np.zeros(500), np.zeros(500)
    speech[[20, 90, 120]] = 0.6, 0.99, 0.6
    assert own_speech(words_at([100], [50]), talk, speech) == pytest.approx(speech)
    talk[150:] = 1
    unsure, sure, in_a_word = own_speech(words_at([100], [50]), talk, speech)[[20, 90, 120]]
    assert unsure < 0.02 and sure > 0.9 and in_a_word == 0.6


def test_whispers_other_word_counts_against_a_command_as_far_as_it_fits_better():
    def against(second, fit):
        said = [("a", 0, 10, 0.0), (second, 10, 30, fit), ("now", 30, 40, 0.0)]
        transcript = [TranscriptWord(word, word, (), start, end, 0.5, own) for word, start, end, own in said]
        return rival_measures(transcript, np.full(40, -1.0), ["a", "sixty"], words_at([0, 10], [10, 20]))

    words, overall = against("sixteen", 0.0)
    assert words["whisper_lead"] == pytest.approx([0, math.log1p(2)]) and not words["whisper_lag"].any()
    assert overall["whisper_outside"] == pytest.approx(math.log1p(1))
    assert against("sixteen", -2.0)[0]["whisper_lag"] == pytest.approx([0, math.log1p(2)])
    assert not against("sixty", 0.0)[0]["whisper_lead"].any()


def test_the_second_searchs_words_are_weighed_against_pocketsphinxs():
    def spans(text, lsr=-1.0):
        return WordSpans(text.split(), np.array([0, 10, 20]), np.array([10, 20, 30]), np.array([-1, lsr, -1]))

    def against(stock):
        return stock_measures(order_opinion(), ORDERS, spans("a small tea"), stock)

    words, overall = against(spans("a large tea", lsr=3))
    lead = math.log1p(10 * 4 / 20)
    assert words["stock_agrees"].tolist() == [1, 0, 1] and words["stock_lead"] == pytest.approx([0, lead, 0])
    assert overall == pytest.approx(
        {"stock_same_meaning": 0, "stock_sentence_posterior": math.log(0.15 / 0.85), "stock_sentence_lead": lead}
    )
    words, overall = against(spans("an small tea"))
    assert words["stock_agrees"].tolist() == [0, 1, 1] and overall["stock_same_meaning"] == 1
    words, overall = against(None)
    assert not words["stock_agrees"].any() and overall["stock_same_meaning"] == overall["stock_sentence_lead"] == 0


def test_the_worst_tagged_word_is_not_hidden_by_one_that_has_no_tag():
    names, words = ["a", "small", "tea"], words_at([0, 10, 20], [10] * 3, [1] * 3)
    measures, _ = grammar_measures(order_opinion(), ORDERS, names, words, np.ones(30))
    measures |= {"log_phones": np.zeros(3), "log_frames": np.zeros(3), "alike_margin": np.array([-3.0, -1, 2])}
    confidences = np.array([0.1, 0.6, 0.9])
    inputs = utterance_inputs(with_confidence(measures, confidences), confidences)
    assert measures["acted_on"].tolist() == [0, 1, 1] and inputs["least_tagged_alike_margin"] == -1
    assert inputs["least_tagged_confidence"] == pytest.approx(logit(0.6))
