"""The model file holds a network of any shape, with everything that was fitted on it."""

import json
from dataclasses import asdict, replace

import numpy as np
import pytest

from sphinx_confidence import Decoder, InputError
from sphinx_confidence.confidence.modelfile import read_model
from sphinx_confidence.records import Mode
from sphinx_confidence.search.dictation import USUAL_WEIGHTS

from support.made_up import lexicon
from support.material import feed
from support.robot_task import DICT, GRAMMAR, SAID, SAMPLES
from support.shared import FORMAT_1_MODEL as FORMAT_1
from support.tiny_models import NETWORKS, PHONES, saved, tiny_model


def full_model(kind="small"):
    model = tiny_model(kind)
    parts = replace(
        model.parts,
        lexicon=lexicon(["cat", "a", "elephant"]),
        edit_rates=-np.random.default_rng(0).random((PHONES + 1, PHONES + 1)),
        rescoring=USUAL_WEIGHTS * 1.5,
    )
    corrected = {Mode.GRAMMAR: replace(model.modes[Mode.GRAMMAR], accept=0.625)}
    return replace(model, parts=parts, corrected=corrected)


def result_under(path, **options):
    return feed(Decoder(dict=DICT, jsgf=GRAMMAR, confidence_model=path, loglevel="FATAL", **options), SAMPLES).result()


@pytest.mark.parametrize("kind", NETWORKS)
def test_a_model_survives_the_file(tmp_path, kind):
    model = full_model(kind)
    copy = read_model(saved(model, tmp_path / "first"))
    assert copy.parts.network.kind == kind.removeprefix("old ")
    np.testing.assert_equal(asdict(copy), asdict(model))
    assert saved(copy, tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes()


@pytest.mark.parametrize("kind", ["small", "old small"])
def test_a_network_of_another_shape_and_the_corrected_fusions_are_used(tmp_path, kind):
    path = saved(full_model(kind), tmp_path / "model")
    stock, corrected = result_under(path), result_under(path, correct=True)
    assert stock.text == SAID and all(0 <= word.confidence <= 1 for word in stock.words)
    assert corrected.thresholds.accept == 0.625 != stock.thresholds.accept


def test_a_format_1_model_means_the_same_once_written_anew(tmp_path):
    assert result_under(saved(read_model(FORMAT_1), tmp_path / "model")) == result_under(FORMAT_1)


def changed(path, change):
    with np.load(path) as archive:
        arrays = dict(archive)
    description = json.loads(arrays.pop("description").tobytes())
    change(description, arrays)
    np.savez(path, description=np.frombuffer(json.dumps(description).encode(), np.uint8), **arrays)
    return path


def with_array(name, change):
    return lambda _, arrays: arrays.update({name: change(arrays[name])})


def with_network(**fields):
    return lambda description, _: description["network"].update(fields)


def with_shape(**fields):
    return lambda description, _: description["network"]["shape"].update(fields)


DAMAGE = {
    "a missing layer": ("old small", lambda _, arrays: arrays.pop("network_weights_1")),
    "layers that do not fit": ("old small", with_array("network_weights_1", lambda weights: weights[1:])),
    "a weight that is no number": ("old small", with_array("network_weights_0", lambda weights: weights * np.nan)),
    "too few priors": ("old small", with_array("network_log_priors", lambda priors: priors[1:])),
    "too few common words": ("old small", with_array("common_log_probs", lambda values: values[1:])),
    "no stride": ("old small", with_shape(stride=0)),
    "an endless reach": ("old small", with_shape(dilations=[10**9, 1])),
    "an unknown kind": ("old small", with_network(kind="medium")),
    "an unknown normalisation": ("old small", with_network(loudness="median")),
    "a layer that the encoder lacks": ("old large", with_network(encoder_layers=[9])),
    "an unknown architecture": ("small", with_network(architecture="recurrent")),
    "another architecture's weights": ("small", with_network(architecture="adapted-whisper")),
    "a Conformer without a layer": ("small", lambda _, arrays: arrays.pop("network.layers.1.first.weight")),
    "a Conformer that does not fit": ("small", with_array("network.conv2.weight", lambda weights: weights[:, 1:])),
    "a Conformer with too few priors": ("small", with_array("network_log_priors", lambda priors: priors[1:])),
    "a missing update": ("large", lambda _, arrays: arrays.pop("network.up.layers/5/fc1")),
    "an update of no matrix": ("large", lambda _, arrays: arrays.update({"network.up.layers/6/fc1": np.ones((1, 1))})),
    "an update that does not fit": ("large", with_array("network.down.conv2", lambda weights: weights[:, 1:])),
    "an update that is no number": ("large", with_array("network.down.conv2", lambda weights: weights * np.nan)),
    "an output that does not fit": ("large", with_array("network.output.bias", lambda biases: biases[2:])),
    "updates with too few priors": ("large", with_array("network_log_priors", lambda priors: priors[1:])),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_named_when_the_file_is_read(tmp_path, damage):
    kind, change = DAMAGE[damage]
    with pytest.raises(InputError, match=r"bad\.npz is damaged"):
        read_model(changed(saved(full_model(kind), tmp_path / "bad.npz"), change))


@pytest.mark.parametrize(("kind", "last"), [("small", "network.output.weight"), ("old small", "network_weights_3")])
def test_fusions_are_never_used_with_another_network(tmp_path, kind, last):
    retrained = with_array(last, lambda weights: weights[::-1])
    with pytest.raises(InputError, match="belong to another network"):
        read_model(changed(saved(full_model(kind), tmp_path / "mixed.npz"), retrained))


@pytest.mark.parametrize(("fitted", "asked"), [("small", "large"), ("large", "small")])
def test_asking_for_the_other_network_is_an_error(tmp_path, fitted, asked):
    with pytest.raises(InputError, match=f"fitted with the {fitted} network"):
        result_under(saved(tiny_model(fitted), tmp_path / "model"), network=asked)
