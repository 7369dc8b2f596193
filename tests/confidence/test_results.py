"""What `evaluate` makes of results, on examples small enough to count by hand."""

import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from sphinx_confidence.confidence.modelfile import default_model_path, read_model
from sphinx_confidence.evaluation.judging import build_report, judge
from sphinx_confidence.evaluation.page import roc_plot
from sphinx_confidence.evaluation.report import print_report, to_json
from sphinx_confidence.evaluation.trials import ScoredTrial
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.records import Mode, OovRegion, Result, Thresholds, Word


@pytest.fixture(scope="module")
def model():
    return read_model(default_model_path())


def row(said, words, mode=Mode.DICTATION, stock=None, confidence=0.5, speaker=None):
    """`words` maps each word to its confidence, and `stock` each of stock's to its `prob`."""
    probs = stock or words
    ours = tuple(Word(word, 0, 1, probs.get(word), value, oov_score=1 - value) for word, value in words.items())
    result = Result(ours, mode=mode, confidence=confidence, thresholds=Thresholds(0.75, 0.25)) if words else Result()
    measures = {name: np.full(len(words), 0.5) for name in ("lsr", "acoustic_cm", "duration_cm", "hybrid_cm")}
    stock_words = tuple(Word(word, 0, 1, prob) for word, prob in probs.items())
    scored = ScoredTrial(result, [measures] if words else [], stock_words)
    return judge(Recording(Path("a.wav"), said, speaker), scored, lambda word: word != "ten")


def accepted(report):
    return {point.threshold: (point.right_accepted, point.wrong_accepted) for point in report.thresholds.points}


def test_correction_is_reported_and_prob_is_measured_on_stocks_own_words(model):
    corrected = {"go": 0.9, "forward": 0.75, "tin": 0.3, "meters": 0.6}
    stock = {"go": 0.5, "for": 0.9, "tin": 0.2, "meters": 0.8}
    report = build_report("", [row("Go forward ten meters.", corrected, stock=stock)], model, oov=True)
    assert report.result == (
        "Confidence tells right words from wrong ones better than PocketSphinx's prob: ROC area 1.000 against 0.500. "
        "Word error is 25.0% (50.0% before correction), and at a threshold of 0.75 "
        "the verdict accepts 66.7% of the right words and 0.0% of the wrong words."
    )
    assert {threshold: accepted(report)[threshold] for threshold in (0.25, 0.5, 0.75)} == {
        0.25: (3, 1),
        0.5: (3, 0),
        0.75: (2, 0),
    }
    words, against_oov, _ = report.tables
    areas = {score.name: score.metrics["roc_area"].value for score in words.without_baselines().rows}
    assert areas == {"confidence": 1.0, "stock prob": 0.5}  # on the words that survived, it would be 1
    assert "4 words from before correction, of which 50.0% are right" in words.summary
    assert "prob, calibrated" not in [score.name for score in words.rows]
    assert against_oov.words == 4


def test_without_correction_there_is_one_word_error(model):
    report = build_report("", [row("go on", {"go": 0.9, "on": 0.5})], model, oov=False)
    assert report.result.endswith("0.0%, and at a threshold of 0.75 the verdict accepts 50.0% of the right words.")
    assert list(report.facts) == ["Recordings", "Word error"]
    assert not report.tables[0].notes


def test_under_a_grammar_thresholds_go_by_whole_commands(model):
    sure = {"go": 0.99, "left": 0.99}
    rows = [
        row("go left", sure, Mode.GRAMMAR, confidence=0.9),
        row("go left", sure, Mode.GRAMMAR, confidence=0.5),
        row("don't go left", sure, Mode.GRAMMAR, confidence=0.8),
        row("hello", {}),
    ]
    report = build_report("", rows, model, oov=False)
    assert ". Of the commands heard, 2 in 3 are right" in report.result
    assert (accepted(report)[0.75], accepted(report)[0.9]) == ((1, 1), (1, 0))
    assert report.facts["Recordings with nothing heard"] == 1


def test_keyword_thresholds_go_by_hits_which_may_overlap(model):
    report = build_report(
        "", [row("go left now", {"go": 0.9, "go left": 0.8, "stop": 0.4}, Mode.KEYWORD)], model, oov=False
    )
    assert (report.thresholds.unit, accepted(report)[0.4], accepted(report)[0.75]) == ("hits", (2, 1), (2, 0))
    assert "Word error" not in report.facts


def test_nothing_heard_is_said_plainly(model):
    report = build_report("", [row("hello", {})], model, oov=True)
    assert report.result.startswith("Nothing was heard")
    assert report.thresholds is None


@pytest.mark.parametrize(
    ("said", "words", "expected"),
    [
        ("go on", {"go": 0.1, "in": 0.9}, "worse than PocketSphinx's prob: ROC area 0.000 against 1.000"),
        ("go on", {"go": 0.9, "in": 0.1}, "about as well as PocketSphinx's prob"),
        ("go in", {"go": 0.9, "in": 0.1}, "cannot be compared"),
    ],
)
def test_the_first_sentence_compares_confidence_with_prob(model, said, words, expected):
    report = build_report("", [row(said, words, stock={"go": 0.9, "in": 0.1})], model, oov=False)
    assert expected in report.result.split(". ")[0]


@pytest.mark.parametrize(
    ("speakers", "name", "count"),
    [([None], "files", 1), (["ann", "bo"], "speakers", 2), (["ann", None], "speakers or files", 2)],
)
def test_files_are_not_called_speakers(model, speakers, name, count):
    report = build_report("", [row("go", {"go": 0.9}, speaker=speaker) for speaker in speakers], model, oov=False)
    assert f"{name.capitalize()}: {count}." in report.tables[0].summary
    assert json.loads(to_json(report))["tables"][0][name.replace(" ", "_")] == count
    assert ("speakers" in (report.tables[0].summary + to_json(report)).lower()) == any(speakers)


def test_the_regions_have_a_precision_and_a_recall(model):
    def flagged(*places):
        judged = row("go ten on then", {"go": 0.9, "tin": 0.2, "on": 0.8, "than": 0.4})
        regions = tuple(OovRegion(0, 1, place, place, (), 0.9) for place in places)
        return replace(judged, scored=replace(judged.scored, result=replace(judged.result, oov_regions=regions)))

    report = build_report("", [flagged(1, 2, 3), flagged()], model, oov=True)
    assert report.facts["OOV regions, recall"] == "50.0% (1 of 2 unknown words found)"
    assert report.facts["OOV regions, precision"] == "33.3% (1 of 3 regions right), 25.0 false in 100 words"
    assert "the paper's table 4" in report.tables[1].summary


def test_oov_words_are_not_called_right(model):
    report = build_report("", [row("go ten", {"go": 0.9, "tin": 0.2}, stock={"no": 0.5, "tin": 0.4})], model, oov=True)
    print_report(report, out := io.StringIO())
    text = out.getvalue().split("OOV words against all others")[1]
    assert "50.0% are OOV" in text
    assert "right" not in text + roc_plot(report.tables[2]).axes[0].get_ylabel()
    assert json.loads(to_json(report))["tables"][2]["oov"] == 1
