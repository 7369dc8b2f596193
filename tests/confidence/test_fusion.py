"""Sugeno inference by hand and against scikit-fuzzy, explanations, and the model file."""

import io
import json
import math
from dataclasses import replace

import numpy as np
import pytest
from skfuzzy import gaussmf

from sphinx_confidence import Decoder, InputError, Result, Word, align, transcribe
from sphinx_confidence.confidence.model import Target
from sphinx_confidence.confidence.modelfile import default_model_path, read_model
from sphinx_confidence.confidence.sugeno import PaperFis, Sugeno
from sphinx_confidence.measures.catalogue import MEASURES, Group
from sphinx_confidence.records import Mode, SpanModel

from support.material import command, feed
from support.robot_task import DICT, GRAMMAR, LM, ROOT, SAID, SAMPLES
from support.tiny_models import saved

SHIPPED = read_model(default_model_path())


def test_paper_rules():
    system = PaperFis(lsr=(-2.0, 2.0), hcm=(0.1, 0.2, 0.3, 0.5))
    corners = {"lsr": np.repeat([-9.0, 9], 4), "hybrid_cm": np.tile([0, 0.2, 0.3, 1], 2)}
    assert system(corners) == pytest.approx([0, 0.05, 0.2, 0.3, 0.6, 0.8, 0.9, 1])
    between = 0.25 * (0.2 + 0.3) / 2 + 0.75 * (0.9 + 1) / 2
    assert system({"lsr": np.array([1.0]), "hybrid_cm": np.array([0.4])}) == pytest.approx([between])


def test_first_order_inference_with_scikit_fuzzy_memberships():
    limits, centres, widths = np.array([[-9.0, -9], [9, 5]]), np.array([[-1.0], [1]]), np.array([[1.0], [2]])
    slopes, offsets = np.array([[1.0, 0], [2, -1]]), np.array([0.5, 0])
    system = Sugeno(("x", "y"), limits, np.array([1.0, 1]), np.array([2.0, 4]), centres, widths, slopes, offsets)
    x, y = 0.5, 1.0  # standardised; y after it was held at 5
    first, second = gaussmf(x, -1, 1), gaussmf(x, 1, 2)
    odds = (first * (x + 0.5) + second * (2 * x - y)) / (first + second)
    assert system({"x": np.array([2.0]), "y": np.array([70.0])}) == pytest.approx([1 / (1 + math.exp(-odds))])


@pytest.mark.parametrize("fusion", ["learned", "paper"])
def test_an_explanation_adds_up_to_the_confidence(fusion):
    words = feed(Decoder(dict=DICT, lm=LM, explain=True, fusion=fusion, loglevel="FATAL"), SAMPLES).result().words
    assert len(words) > 5
    for word in words:
        strengths, outputs = np.array([(rule.strength, rule.output) for rule in word.explanation.rules]).T
        if fusion == "learned":
            mixed = 1 / (1 + np.exp(-strengths @ np.log(outputs / (1 - outputs)) / strengths.sum()))
        else:
            mixed = strengths @ outputs
        assert mixed == pytest.approx(word.confidence, abs=0.02)
        assert {reason.measure: reason.value for reason in word.explanation.reasons}["lsr"] == word.lsr


def test_shipped_rules_take_the_papers_inputs_and_can_be_read():
    assert all({"lsr", "hybrid_cm"} <= set(mode.fusions[Target.WORD][0].inputs) for mode in SHIPPED.modes.values())
    stock_rules = SHIPPED.modes["dictation"].fusions["word"][0].offsets
    assert command("rules", "--no-correct").stdout.count("IF ") == len(stock_rules) > 1
    assert "IF LSR is High and HCM is MidLow THEN 0.80" in command("rules", "--fusion", "paper").stdout
    assert sum(path.stat().st_size for path in (ROOT / "models").iterdir()) <= 24e6


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("dictation", {}),
        ("dictation", {"correct": False}),
        ("grammar", {"dict": DICT, "jsgf": GRAMMAR}),
        ("grammar", {"dict": DICT, "jsgf": GRAMMAR, "correct": False}),
        ("keyword", {"dict": DICT, "keyphrase": "turn left"}),
        ("align", {"dict": DICT}),
    ],
)
def test_rules_prints_those_that_fire(mode, options):
    if mode == "align":
        result = align(SAMPLES, SAID, explain=True, **options)
    else:
        result = transcribe(SAMPLES[: 24000 if mode == "dictation" else None], explain=True, **options)
    printed = command("rules", "--mode", mode, *["--no-correct"] * ("correct" in options)).stdout.splitlines()
    fired = {f"IF {rule.condition}" for word in result.words for rule in word.explanation.rules}
    assert fired and fired <= set(printed)


@pytest.mark.parametrize("lost", [{Group.LATTICE}, {Group.LANGUAGE}, {Group.LATTICE, Group.LANGUAGE}])
def test_missing_evidence_selects_a_fusion_fitted_without_it(lost):
    at_hand = {name: None for name, measure in MEASURES.items() if not measure.groups & lost}
    system = SHIPPED.modes[Mode.DICTATION].fusion(Target.WORD, at_hand)
    used = {group for name in system.inputs for group in MEASURES[name].groups}
    assert used >= {Group.NETWORK, Group.LATTICE, Group.LANGUAGE} - lost


def test_span_confidence():
    words = tuple(Word("w", 0, 1, confidence=value) for value in (0.9, 0.25, 0.5, None))
    result = Result(words, span_model=SpanModel(discount=1.0, joint=0.9))
    assert result.span_confidence(0, 0) == 0.9
    assert result.span_confidence(1, 2) == pytest.approx(0.25 * 0.5**0.5 * 0.9)
    assert result.span_confidence(0, -1) is None
    with pytest.raises(IndexError):
        result.span_confidence(2, 1)


def test_a_users_model_sets_the_thresholds(tmp_path):
    strict = replace(SHIPPED.modes[Mode.GRAMMAR], accept=1.0, reject=1.0)
    path = saved(replace(SHIPPED, modes={**SHIPPED.modes, Mode.GRAMMAR: strict}), tmp_path / "model")
    for options, verdict in (({}, "reject"), ({"accept": 0}, "accept"), ({"reject": 0}, "confirm")):
        decoder = Decoder(dict=DICT, jsgf=GRAMMAR, confidence_model=path, loglevel="FATAL", **options)
        assert feed(decoder, SAMPLES).hyp().verdict == verdict


def archive(**arrays):
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "damaged"),
        (default_model_path().read_bytes()[:100000], "damaged"),
        (archive(description=np.array([{"a": 1}], dtype=object)), "damaged"),
        (archive(description=np.frombuffer(json.dumps({"format": 99}).encode(), np.uint8)), "Upgrade"),
        (None, "no such"),
    ],
    ids=["empty", "truncated", "pickle", "newer", "missing"],
)
def test_a_bad_model_file_is_named(tmp_path, content, message):
    if content is not None:
        (tmp_path / "bad.npz").write_bytes(content)
    with pytest.raises(InputError, match=f"bad.npz.*{message}"):
        Decoder(lm=None, dict=DICT, confidence_model=tmp_path / "bad.npz")
