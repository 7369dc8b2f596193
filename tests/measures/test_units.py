"""A reason's value is shown as the quantity itself, not as the fusion stores it."""

import numpy as np
import pytest

from sphinx_confidence.confidence.sugeno import shown_value
from sphinx_confidence.evaluation.cache import unpack
from sphinx_confidence.evaluation.trials import scorer_for
from sphinx_confidence.measures.catalogue import MEASURES
from sphinx_confidence.measures.evidence import with_confidence
from sphinx_confidence.records import Reason

from support.robot_task import ROOT

FOLDER = ROOT / "tests" / "data" / "format1"


@pytest.mark.parametrize(
    ("measure", "stored", "shown"),
    [
        ("log_phones", np.log(6), "6"),
        ("next_log_phones", np.log(2), "2"),
        ("log_frames", np.log(34), "34 frames"),
        ("pause_before", np.log1p(30), "30 frames or more"),
        ("lattice_max", np.log(0.25 / 0.75), "25.0%"),
        ("lattice_rival", np.log(1e-4), "under 0.1%"),
        ("lm_unigram", np.log(1 / 3400), "1 in 3,400"),
        ("net_phone", -np.log(0.05 - np.log(0.4)), "40.0%"),
        ("base_lsr", -np.log1p(7), "-7.00"),
        ("dynamic_range", np.log(1000), "30 dB"),
        ("lsr", -2.5, "-2.50"),
        ("lsr", float("nan"), "-"),
    ],
)
def test_a_value_is_shown_in_its_own_unit(measure, stored, shown):
    assert shown_value(Reason(measure, "", stored, None)) == shown


def test_units_give_back_what_was_measured():
    with np.load(FOLDER / "snapshot.npz") as archive:
        [snapshot] = unpack(dict(archive))
    evidence = scorer_for({"confidence_model": FOLDER / "model.npz"}).score_utterance(snapshot).measure(snapshot)
    confidences = np.linspace(0.1, 0.9, len(snapshot.words))
    measures = with_confidence(evidence.words, confidences)

    def restored(name):
        return [MEASURES[name].unit.restore(value) for value in measures[name]]

    assert restored("log_phones") == pytest.approx(evidence.lexical.sizes)
    assert restored("log_frames") == pytest.approx(evidence.lexical.lengths)
    assert restored("stock_prob") == pytest.approx([word.prob for word in snapshot.words], abs=1e-3)
    assert restored("confidence") == pytest.approx(confidences)
    for name in measures.keys() & MEASURES.keys():
        if any("%" in MEASURES[name].unit.show(value) for value in measures[name]):
            assert all(-1e-6 <= value <= 1 + 1e-6 for value in restored(name)), name
