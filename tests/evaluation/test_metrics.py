import math
import re
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

from sphinx_confidence.evaluation.labels import label_words
from sphinx_confidence.evaluation.metrics import PROBABILITY, RANKING, ScoredWords, intervals, measure, prior_scores

seeded = settings(derandomize=True, deadline=None, max_examples=40)
tied_words = st.lists(st.tuples(st.booleans(), st.integers(1, 12)), max_size=30).map(
    lambda words: np.array([(True, 7), (False, 5), *words]).T
)


def calibrated(count, seed=0):
    rng = np.random.default_rng(seed)
    scores = rng.uniform(0.01, 0.99, count)
    return rng.random(count) < scores, scores


def test_a_case_worked_on_paper():
    # Corners: (0, 0), (0, 2/3), (1/2, 2/3), (1/2, 1), (1, 1).
    result = measure([True, True, False, True, False], [0.95, 0.85, 0.65, 0.62, 0.25])
    prior_loss = -(3 * math.log(0.6) + 2 * math.log(0.4))
    assert result == pytest.approx(
        {
            "roc_area": 5 / 6,
            "eer": 1 / 3,
            "fom": 1 / 2,
            "detection_at_30": 2 / 3,
            "detection_at_20": 2 / 3,
            "detection_at_10": 2 / 3,
            "nce": 1 + math.log(0.95 * 0.85 * 0.35 * 0.62 * 0.75) / prior_loss,
            "ece": (0.05 + 0.15 + (0.65 + 0.62 - 1) + 0.25) / 5,
            "mse": (0.05**2 + 0.15**2 + 0.65**2 + 0.38**2 + 0.25**2) / 5,
            "classification_error": 1 / 5,
        }
    )


def test_the_priors_are_chance():
    right = np.arange(10) < 3
    chance = {"roc_area": 0.5, "eer": 0.5, "fom": 0.1, "nce": 0, "ece": 0, "mse": 0.21, "classification_error": 0.3}
    chance |= {"detection_at_30": 0.3, "detection_at_20": 0.2, "detection_at_10": 0.1}
    assert measure(right, prior_scores(right)) == pytest.approx(chance)


@seeded
@given(tied_words)
def test_against_scikit_learn(words):
    right, scores = words[0] == 1, words[1] / 13
    result = measure(right, scores)
    false_acceptance, detection, _ = reference.roc_curve(right, scores)
    # With the classes swapped FOM is a partial area, which scikit-learn rescales to start at 0.5.
    partial = reference.roc_auc_score(~right, -scores, max_fpr=0.2)
    expected = {
        "roc_area": reference.roc_auc_score(right, scores),
        "fom": 0.1 + 0.9 * (2 * partial - 1),
        "nce": 1 - reference.log_loss(right, scores) / reference.log_loss(right, np.full(len(right), right.mean())),
        "mse": reference.brier_score_loss(right, scores),
        "classification_error": reference.zero_one_loss(right, scores >= 0.5),
        **{f"detection_at_{n}": np.interp(n / 100, false_acceptance, detection) for n in (30, 20, 10)},
    }
    assert {name: result[name] for name in expected} == pytest.approx(expected, abs=1e-9)
    before, after = np.interp([result["eer"] - 1e-9, result["eer"] + 1e-9], false_acceptance, detection)
    assert before - 1e-6 <= 1 - result["eer"] <= after + 1e-6 or result["eer"] in (0, 1)


def test_reliability_against_scikit_learn():
    right, scores = calibrated(500)
    accuracy, confidence = calibration_curve(right, scores**2, n_bins=10, strategy="uniform")
    words = ScoredWords(right, scores**2)
    bins = words.reliability()
    assert bins.accuracy == pytest.approx(accuracy)
    assert bins.confidence == pytest.approx(confidence)
    assert words.metrics()["ece"] == pytest.approx(np.average(abs(accuracy - confidence), weights=bins.words))


@pytest.mark.parametrize(
    ("right", "scores", "is_probability", "undefined"),
    [
        ([], [], True, RANKING + PROBABILITY),
        ([True, True], [0.2, 0.9], True, (*RANKING, "nce")),
        ([False], [0.2], True, (*RANKING, "nce")),
        ([True, False], [-3.0, -math.inf], False, PROBABILITY),
        ([True, False], [0.0, 1.0002], True, ()),
    ],
)
def test_a_metric_is_finite_or_none(right, scores, is_probability, undefined):
    result = measure(right, scores, is_probability)
    assert {name for name, value in result.items() if value is None} == set(undefined)
    assert all(math.isfinite(value) for value in result.values() if value is not None)


@pytest.mark.parametrize("scores", [[0.5, None], [0.5]])
def test_a_missing_score_is_refused(scores):
    with pytest.raises(ValueError, match="one score"):
        measure([True, False], scores)


@seeded
@given(st.lists(st.integers(0, 3), min_size=5, max_size=5))
def test_a_weight_repeats_a_speakers_words(weights):
    right, scores = calibrated(60)
    scores, groups, weights = scores.round(1), np.arange(60) % 5, np.array(weights)
    repeated = measure(right.repeat(weights[groups]), scores.repeat(weights[groups]))
    assert ScoredWords(right, scores, groups=groups).metrics(weights) == pytest.approx(repeated)


def test_intervals_follow_the_speakers_not_the_words():
    right, scores = calibrated(400)
    error = np.mean((scores >= 0.5) != right)
    margin = 1.96 * math.sqrt(error * (1 - error) / 400)
    speakers = np.arange(400)
    found = intervals(ScoredWords(right, scores, groups=speakers))
    assert found["classification_error"] == pytest.approx((error - margin, error + margin), abs=0.006)
    repeated = intervals(ScoredWords(right.repeat(4), scores.repeat(4), groups=speakers.repeat(4)))
    assert np.array(list(repeated.values())) == pytest.approx(np.array(list(found.values())))


def test_one_speaker_has_no_intervals():
    assert intervals(ScoredWords(*calibrated(50))) == dict.fromkeys(RANKING + PROBABILITY)


@pytest.mark.skipif(not shutil.which("sctk"), reason="needs Debian's sctk")
def test_nce_agrees_with_sclite(tmp_path):
    rng = np.random.default_rng(0)
    edits = [["w{}"]] * 5 + [["x{}"], ["w{}", "x{}"], []]  # kept, replaced, followed by an insertion, missed
    stm, ctm, right, scores = [], [], [], []
    for take in range(10, 30):
        transcript = " ".join(f"W{i}" for i in range(21))
        # Two words in three are kept, so that sclite's costs and ours lead to the same alignment.
        heard = [word.format(i) for i in range(21) for word in (["w{}"] if i % 3 else edits[rng.integers(8)])]
        confidences = [round(rng.beta(4, 1.5) if word[0] == "w" else rng.beta(2, 3), 4) for word in heard]
        stm.append(f"take{take} A speaker 0 60 {transcript}\n")
        ctm += [f"take{take} A {i} 1 {word} {confidences[i]}\n" for i, word in enumerate(heard)]
        right.extend(label_words(transcript, heard).right)
        scores += confidences
    (tmp_path / "ref.stm").write_text("".join(stm))
    (tmp_path / "hyp.ctm").write_text("".join(ctm))
    command = ["sctk", "sclite", "-r", "ref.stm", "stm", "-h", "hyp.ctm", "ctm", "-o", "sum", "stdout"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    nce = float(re.search(r"Sum/Avg.*\| *(\S+) *\|", output)[1])
    assert measure(right, scores)["nce"] == pytest.approx(nce, abs=0.001)
