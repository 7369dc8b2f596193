"""Acoustic models that the shipped confidence model was not trained for."""

import shutil
from pathlib import Path

import numpy as np
import pocketsphinx
import pytest

from sphinx_confidence import Decoder, InputError
from sphinx_confidence.confidence.modelfile import default_model_path, read_model
from sphinx_confidence.measures.catalogue import MEASURES

from support.material import AN4, TESTDATA, TIDIGITS, feed, needs_testdata, raw
from support.robot_task import DICT, GRAMMAR, SAMPLES

SHIPPED = read_model(default_model_path())
TURTLE = {**AN4, "dict": str(TESTDATA / "turtle.dic")}


@needs_testdata
@pytest.mark.parametrize(
    ("options", "audio", "right", "wrong"),
    [
        (TURTLE, "goforward.raw", "go forward ten meters", "go around six meters"),
        (TIDIGITS, "tidigits/dhd.2934z.raw", "two nine three four zero", "two six seven four zero"),
    ],
    ids=["continuous", "semi-continuous"],
)
def test_an_unseen_model_gets_useful_confidence_from_portable_inputs(options, audio, right, wrong):
    beams = dict.fromkeys(("beam", "pbeam", "wbeam"), 1e-200)
    decoder, middles = Decoder(lm=None, bestpath=False, explain=True, loglevel="FATAL", **options, **beams), []
    for text in (right, wrong):
        decoder.set_align_text(text)
        words = feed(decoder, raw(audio)).result().words
        middles.append(np.mean([word.confidence for word in words[1:3]]))
        assert all(MEASURES[reason.measure].portable for reason in words[0].explanation.reasons)
    assert middles[0] > middles[1] + 0.2
    assert decoder._sphinx_confidence.scorer.model.parts.network is None


@needs_testdata
def test_a_chosen_model_is_never_applied_to_another_acoustic_model():
    with pytest.raises(InputError, match="another acoustic model"):
        Decoder(lm=None, confidence_model=default_model_path(), loglevel="FATAL", **TURTLE)


def test_an_adapted_copy_keeps_the_network_and_durations_but_not_the_likelihoods(tmp_path):
    rows = " ".join(map(str, np.vstack([np.eye(13) * 1.02, np.zeros(13), np.ones(13)]).ravel()))
    (tmp_path / "mllr").write_text("1 3" + f" 13 {rows}" * 3)
    decoder = Decoder(dict=DICT, jsgf=GRAMMAR, mllr=str(tmp_path / "mllr"), loglevel="FATAL")
    kept = decoder._sphinx_confidence.scorer.model.parts
    assert kept.network and np.array_equal(kept.durations.tails, SHIPPED.parts.durations.tails)
    assert not np.allclose(kept.likelihoods.quantiles, SHIPPED.parts.likelihoods.quantiles)
    assert feed(decoder, SAMPLES).hyp().verdict == "accept"


def test_another_front_end_loses_the_network(tmp_path):
    folder = Path(shutil.copytree(pocketsphinx.Config()["hmm"], tmp_path / "model"))
    (folder / "feat.params").write_text((folder / "feat.params").read_text().replace("6800", "6000"))
    decoder = Decoder(hmm=str(folder), dict=DICT, jsgf=GRAMMAR, loglevel="FATAL")
    assert decoder._sphinx_confidence.scorer.model.parts.network is None
    assert feed(decoder, SAMPLES).hyp().confidence > 0
