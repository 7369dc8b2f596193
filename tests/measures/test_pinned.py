"""What 0.1.0 measured and answered must not drift: model files name their measures, and outlive releases.

That release wrote everything in `data/format1`, from the synthetic example clip. The model is its shipped one, with a
network of 16 channels in place of the real one. `data/released.json` is what commit 772c88e made of the real files.
"""

import json

import numpy as np
import pytest

from sphinx_confidence import Decoder
from sphinx_confidence.evaluation.cache import unpack
from sphinx_confidence.evaluation.trials import scorer_for
from sphinx_confidence.measures.catalogue import ALL_GROUPS, MEASURES, Group

from support.released import SEARCHES, confidences, released_model
from support.robot_task import DICT, GRAMMAR, decode
from support.shared import FORMAT_1_FOLDER, FORMAT_1_MODEL

EXPECTED = json.loads((FORMAT_1_FOLDER / "expected.json").read_text())
RELEASED = json.loads((FORMAT_1_FOLDER.parent / "released.json").read_text())


@pytest.fixture(scope="module")
def utterance():
    with np.load(FORMAT_1_FOLDER / "snapshot.npz") as archive:
        [snapshot] = unpack(dict(archive))
    return scorer_for({"confidence_model": FORMAT_1_MODEL}).score_utterance(snapshot)


@pytest.fixture(scope="module")
def evidence(utterance):
    return utterance.measure(utterance.snapshot)


@pytest.mark.parametrize("group", [Group.LATTICE, Group.LANGUAGE, Group.CONTEXT, Group.RESCORING])
def test_a_group_that_is_not_asked_for_is_left_out_and_changes_no_other(utterance, evidence, group):
    needed = {name for name in evidence.words if group not in MEASURES[name].groups}
    groups = {group for name in needed for group in MEASURES[name].groups}
    assert groups < ALL_GROUPS
    fewer = utterance.measure(utterance.snapshot, frozenset(groups)).words
    assert needed <= fewer.keys() < evidence.words.keys()
    assert all(np.array_equal(values, evidence.words[name]) for name, values in fewer.items())


def test_only_a_format_1_model_asks_for_the_rescorings(utterance):
    assert Group.RESCORING in utterance.scorer.model.groups
    assert Group.RESCORING not in scorer_for({}).model.groups


@pytest.mark.parametrize("level", ["words", "phones"])
def test_every_measure_keeps_its_value(evidence, level):
    for name, expected in EXPECTED[level].items():
        assert getattr(evidence, level)[name] == pytest.approx(expected, abs=2e-3), name


@pytest.mark.parametrize(("mode", "options"), [("dictation", {}), ("grammar", {"dict": DICT, "jsgf": GRAMMAR})])
def test_a_format_1_model_gives_the_confidences_that_it_gave(mode, options):
    words = decode(Decoder(confidence_model=FORMAT_1_MODEL, **options)).result().words
    assert [word.confidence for word in words] == pytest.approx(EXPECTED["confidences"][mode], abs=2e-3)


@pytest.mark.parametrize("name", ["format 1", "format 2", pytest.param("format 2 large", marks=pytest.mark.network)])
def test_a_released_model_gives_the_confidences_that_it_gave(tmp_path, name):
    model = released_model(name, tmp_path)
    for mode in (*SEARCHES, "align"):
        expected = [[word, pytest.approx(confidence, abs=1e-3)] for word, confidence in RELEASED[name][mode]]
        assert confidences(model, mode) == expected, mode
