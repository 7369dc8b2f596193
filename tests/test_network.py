"""The numpy network against its PyTorch twin."""

import numpy as np
import pocketsphinx
import pytest
from robot_task import SAMPLES

from sphinx_confidence.acoustics.filterbank import Filterbank
from sphinx_confidence.acoustics.frontend import FrontEnd, MelEnergies
from sphinx_confidence.acoustics.networks import small as network
from sphinx_confidence.fusion.modelfile import default_model_path, read_model
from sphinx_confidence.training.networks.augment import Augmenter, LabelledFrames

BANK = Filterbank.from_config(pocketsphinx.Decoder(lm=None, dict=None, loglevel="FATAL").config)


def test_blocks_join_without_a_seam(monkeypatch):
    shipped, log_mel = read_model(default_model_path()).instruments.network, FrontEnd(BANK).feed(SAMPLES)
    whole = shipped.posteriors(log_mel).states
    monkeypatch.setattr(network, "BLOCK_STEPS", 25)
    np.testing.assert_allclose(shipped.posteriors(log_mel).states, whole, atol=1e-3)
    np.testing.assert_allclose(np.exp(whole).sum(axis=1), 1, atol=1e-4)


@pytest.mark.network
def test_a_tiny_training_learns_and_exports_the_same_function():
    torch = pytest.importorskip("torch")
    from sphinx_confidence.training.networks.convolutions import Trainable, fit

    torch.manual_seed(0)
    energies = MelEnergies(BANK).feed(SAMPLES)
    loud = np.log(energies).mean(axis=1) > np.log(energies).mean()
    clips = [LabelledFrames(energies, np.column_stack([loud, loud, ~loud]).astype(int))] * 10
    model = Trainable(BANK.nfilt, 6, 2, width=16)
    losses = list(fit(model, clips, Augmenter(BANK, [energies[:10]], np.random.default_rng(0)), 40, rate=5.0))
    assert losses[-1] < losses[0] / 2
    for frames in (1, 2, 50):
        inputs = network.network_inputs(np.log(energies[20 : 20 + frames]))
        expected = model(torch.from_numpy(inputs[None]))[0].detach().numpy()
        np.testing.assert_allclose(model.export(np.zeros(6)).logits(inputs), expected, atol=1e-3)
