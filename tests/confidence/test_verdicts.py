"""The rules that turn confidences into verdicts."""

import pytest

from sphinx_confidence.confidence.fusion import Scored
from sphinx_confidence.confidence.model import ModeModel
from sphinx_confidence.confidence.results import summarise
from sphinx_confidence.confidence.verdicts import joint_verdict, utterance_verdict, verdict
from sphinx_confidence.records import Mode, Result, SpanModel, Thresholds, Word

THRESHOLDS = Thresholds(accept=0.7, reject=0.3)


def test_each_threshold_belongs_to_the_better_verdict():
    verdicts = [verdict(confidence, THRESHOLDS) for confidence in (0, 0.299, 0.3, 0.699, 0.7, 1)]
    assert verdicts == ["reject", "reject", "confirm", "confirm", "accept", "accept"]


@pytest.mark.parametrize(
    ("mode", "is_command", "expected"),
    [
        (Mode.GRAMMAR, False, "reject"),
        (Mode.ALIGN, False, "reject"),
        (Mode.DICTATION, True, "reject"),
        (Mode.DICTATION, False, "confirm"),
        (Mode.ALLPHONE, False, "confirm"),
        (Mode.KEYWORD, False, "accept"),
    ],
)
def test_one_wrong_word_among_right_ones(mode, is_command, expected):
    assert utterance_verdict(mode, 0.02, [0.99, 0.02, 0.99], THRESHOLDS, is_command) == expected


def test_a_command_goes_by_the_whole_and_an_impossible_one_is_never_accepted():
    assert utterance_verdict(Mode.GRAMMAR, 0.8, [0.4, 0.9], THRESHOLDS) == "accept"
    assert utterance_verdict(Mode.GRAMMAR, 0.0, [0.99, 0.99], Thresholds(accept=0, reject=0)) == "reject"


@pytest.mark.parametrize(
    ("mode", "verdicts", "expected"),
    [
        (Mode.GRAMMAR, ["accept", "accept"], "accept"),
        (Mode.GRAMMAR, ["accept", "reject"], "confirm"),
        (Mode.DICTATION, ["reject", "reject"], "reject"),
        (Mode.KEYWORD, ["reject", "accept"], "accept"),
        (Mode.KEYWORD, ["reject", "confirm"], "confirm"),
        (Mode.KEYWORD, ["accept", None], None),
    ],
)
def test_stretches_as_one(mode, verdicts, expected):
    assert joint_verdict(mode, verdicts) == expected


@pytest.mark.parametrize(
    ("hits", "accept", "expected"),
    [([0.0, 0.9, 0.1], 0.5, (0.9, "accept")), ([0.9], 0.5, (0.9, "accept")), ([0.0, 0.0], 0, (0, "reject"))],
)
def test_keywords_have_the_confidence_of_the_hit_that_gives_the_verdict(hits, accept, expected):
    fitted = ModeModel({}, accept, reject=0, oov=1, span=SpanModel())
    parts = [Scored((Word("stop", i, i + 1, confidence=hit),), fitted, hit) for i, hit in enumerate(hits)]
    result = summarise(parts, Result(mode=Mode.KEYWORD))
    assert (result.confidence, result.verdict) == expected
