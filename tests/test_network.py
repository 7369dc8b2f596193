"""The small network in numpy, and its PyTorch twin."""

import itertools
from dataclasses import replace

import numpy as np
import pocketsphinx
import pytest
from robot_task import SAMPLES, hush
from tiny_models import BANDS, ODD_SHAPE, random_layers, tiny_model

from sphinx_confidence.acoustics.filterbank import Filterbank
from sphinx_confidence.acoustics.frontend import FrontEnd
from sphinx_confidence.acoustics.networks import large, small
from sphinx_confidence.fusion.modelfile import default_model_path, read_model
from sphinx_confidence.trials.cache import Cache

BANK = Filterbank.from_config(pocketsphinx.Decoder(lm=None, dict=None, loglevel="FATAL").config)
SHAPES = pytest.mark.parametrize("shape", [small.SHAPE, large.SHAPE, ODD_SHAPE], ids=["small", "large", "odd"])
STATES = 4
OUTPUTS = STATES + 2 * 2


@pytest.mark.parametrize("model", [read_model(default_model_path()), tiny_model()], ids=["shipped", "odd"])
def test_blocks_join_without_a_seam(model, monkeypatch):
    network, log_mel = model.instruments.network, FrontEnd(BANK).feed(SAMPLES)
    whole = network.posteriors(log_mel).states
    monkeypatch.setattr(small, "BLOCK_STEPS", 25)
    np.testing.assert_allclose(network.posteriors(log_mel).states, whole, atol=1e-3)
    np.testing.assert_allclose(np.exp(whole).sum(axis=1), 1, atol=1e-4)
    assert [len(network.posteriors(log_mel[:frames]).states) for frames in (1, 2, 76)] == [1, 2, 76]


def test_the_inputs_depend_neither_on_the_level_nor_on_the_length_of_the_pauses():
    speech, pause = np.split(FrontEnd(BANK).feed(np.concatenate([SAMPLES, hush(10)])), [400])
    inputs = small.network_inputs(speech)
    assert inputs.shape == (400, BANDS)
    np.testing.assert_allclose(small.network_inputs(speech + 3), inputs, atol=1e-4)
    np.testing.assert_allclose(small.network_inputs(np.vstack([speech, pause]))[:400], inputs, atol=0.02)


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


def new_twin(shape=ODD_SHAPE):
    from sphinx_confidence.training.networks.twin import Twin

    return Twin(shape, channels=5, width=16, outputs=OUTPUTS)


def random_inputs(rng, clips=4, rows=30):
    return rng.normal(1, 2, (clips, rows, 5)).astype(np.float32)


@pytest.mark.network
@SHAPES
def test_export_keeps_the_function(torch, shape):
    twin, rng = new_twin(shape), np.random.default_rng(0)
    for parameter in twin.norms.parameters():
        torch.nn.init.normal_(parameter, 0.5, 0.3)
    twin.train()(torch.from_numpy(random_inputs(rng)))  # moves the normalisations' statistics
    for rows in (1, 2, 50):
        inputs = random_inputs(rng, 1, rows)
        expected = twin.eval()(torch.from_numpy(inputs))[0].detach().numpy()
        np.testing.assert_allclose(twin.export()(inputs[0]), expected, atol=1e-4)


@pytest.mark.network
@SHAPES
def test_load_keeps_the_function_also_when_training_starts(torch, shape):
    twin, layers = new_twin(shape), random_layers(shape, 5, 16, OUTPUTS)
    typical, other = (random_inputs(np.random.default_rng(seed), 30, 90) for seed in (0, 1))
    twin.load(layers, torch.from_numpy(typical))
    np.testing.assert_allclose(twin.export()(other[0]), layers(other[0]), atol=1e-3)
    training = twin.train()(torch.from_numpy(typical))[0].detach().numpy()
    np.testing.assert_allclose(training, layers(typical[0]), atol=0.1)


@pytest.mark.network
def test_further_layers_hardly_change_a_trained_network(torch):
    layers, inputs = random_layers(ODD_SHAPE, 5, 16, OUTPUTS), random_inputs(np.random.default_rng(0), 30, 90)
    twin = new_twin(replace(ODD_SHAPE, dilations=(*ODD_SHAPE.dilations, 4, 1)))
    twin.load(layers, torch.from_numpy(inputs))
    before, after = layers(inputs[0]), twin.train()(torch.from_numpy(inputs))[0].detach().numpy()
    assert 0 < np.std(after - before) < 0.1 * np.std(before)


def batches(rng):
    """The state is the largest of the first four channels, and the neighbours have no labels."""
    while True:
        inputs = random_inputs(rng, clips=8)
        yield inputs, np.eye(OUTPUTS, dtype=np.float32)[inputs[:, :, :STATES].argmax(axis=2)]


@pytest.mark.network
def test_a_tiny_training_learns_and_resumes_from_its_checkpoint(torch, tmp_path, monkeypatch):
    from sphinx_confidence.training.networks import descent

    monkeypatch.setattr(descent, "CHECKPOINT", 40)
    used = []

    def trained(key="data", stop_after=None):
        def counted(rng):
            for batch in itertools.islice(batches(rng), stop_after):
                used.append(batch)
                yield batch
            raise KeyboardInterrupt

        used.clear()
        twin = new_twin()
        descent.train(twin, STATES, counted, descent.Schedule(steps=120, rate=5.0), key, Cache(tmp_path))
        return twin.export()

    def accuracy(layers):
        inputs, targets = next(batches(np.random.default_rng(1)))
        return np.mean([layers(clip)[:, :STATES].argmax(axis=1) for clip in inputs] == targets.argmax(axis=2))

    assert accuracy(new_twin().export()) < 0.4
    pytest.raises(KeyboardInterrupt, trained, stop_after=100)
    resumed = trained()
    assert len(used) == 40 and accuracy(resumed) > 0.8
    assert trained().digest == resumed.digest and not used
    pytest.raises(KeyboardInterrupt, trained, key="other data", stop_after=1)


@pytest.mark.network
def test_training_ends_with_the_normalisations_that_are_shipped(torch, tmp_path):
    from sphinx_confidence.training.networks import descent

    twin, means = new_twin(), []
    twin.register_forward_hook(lambda *_: means.append(twin.norms[0].running_mean.sum().item()))
    descent.train(twin, STATES, batches, descent.Schedule(steps=60, rate=0.25), "data", Cache(tmp_path))
    assert len(set(means[:40])) == 40 and len(set(means[-10:])) == 1
