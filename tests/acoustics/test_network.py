"""The networks in numpy, their PyTorch modules, and what becomes of their posteriors."""

from dataclasses import replace

import numpy as np
import pocketsphinx
import pytest
import soxr

from sphinx_confidence import Decoder, align
from sphinx_confidence.acoustics.frontend import Filterbank, FrontEnd
from sphinx_confidence.acoustics.network import Posteriors
from sphinx_confidence.acoustics.whisper import whisper_spectra
from sphinx_confidence.confidence import legacy
from sphinx_confidence.confidence.modelfile import describe_network, network_arrays, parse_network
from sphinx_confidence.confidence.scorer import Scorer

from support.material import feed
from support.robot_task import DICT, GRAMMAR, LM, RATE, SAID, SAMPLES, hush
from support.tiny_models import BANDS, OUTPUTS, STATES, saved, tiny_model

BANK = Filterbank.from_config(pocketsphinx.Decoder(lm=None, dict=None, loglevel="FATAL").config)


def test_an_old_networks_blocks_join_without_a_seam(monkeypatch):
    network, log_mel = tiny_model("old small").parts.network, FrontEnd(BANK).feed(SAMPLES)
    whole = network.posteriors(log_mel).states
    monkeypatch.setattr(legacy, "BLOCK_STEPS", 25)
    np.testing.assert_allclose(network.posteriors(log_mel).states, whole, atol=1e-3)


@pytest.mark.parametrize("kind", ["small", "old small"])
@pytest.mark.parametrize("frames", [1, 2, 77])
def test_every_frame_gets_a_distribution(kind, frames):
    heard = tiny_model(kind).parts.network.posteriors(FrontEnd(BANK).feed(SAMPLES)[:frames], SAMPLES)
    assert [len(head) for head in vars(heard).values()] == [frames] * 4
    np.testing.assert_allclose(np.exp(heard.states).sum(axis=1), 1, atol=1e-4)


def test_an_old_networks_inputs_depend_neither_on_the_level_nor_on_the_length_of_the_pauses():
    speech, pause = np.split(FrontEnd(BANK).feed(np.concatenate([SAMPLES, hush(10)])), [400])
    inputs = legacy._relative(speech, "peak")
    assert inputs.shape == (400, BANDS)
    np.testing.assert_allclose(legacy._relative(speech + 3, "peak"), inputs, atol=1e-4)
    np.testing.assert_allclose(legacy._relative(np.vstack([speech, pause]), "peak")[:400], inputs, atol=0.02)


@pytest.mark.network
@pytest.mark.parametrize("kind", ["small", "large"])
def test_the_numpy_network_equals_its_module(kind, monkeypatch):
    torch = pytest.importorskip("torch")
    from sphinx_confidence.training import networks

    gelu = torch.nn.functional.gelu
    monkeypatch.setattr(torch.nn.functional, "gelu", lambda values: gelu(values, approximate="tanh"))
    monkeypatch.setattr(networks, "HAS_BFLOAT16", False)
    torch.manual_seed(0)
    module = networks.new_module(kind, OUTPUTS).requires_grad_(False)
    for parameter in module.parameters():
        parameter.copy_((parameter + 0.03 * torch.randn_like(parameter)).half())
    network = networks.exported(module, np.zeros(STATES, np.float32))
    network = parse_network(describe_network(network), network_arrays(network))
    for frames in (1, 6, 75):
        spectra = whisper_spectra(SAMPLES[RATE:], frames)
        expected = module(torch.tensor(spectra, device=networks.DEVICE)[None])[0].cpu().numpy()
        assert expected.std() > 0.1
        np.testing.assert_allclose(network.logits(spectra), expected, atol=1e-3)


def test_background_speech_moves_from_the_states_of_speech_to_the_pause():
    states = np.log(np.tile([0.1, 0.1, 0.6, 0.2], (3, 1)))
    heard = Posteriors(states, states, states, background=np.array([0, 0.4, 1]))
    main = heard.foreground(np.array([True, True, False, False]), pause=0)
    expected = [[0.1, 0.1, 0.6, 0.2], [0.5, 0.1, 0.3, 0.1], [0.9, 0.1, 0, 0]]
    np.testing.assert_allclose(np.exp(main.states), expected, atol=1e-6)
    assert main.background == pytest.approx([0, 0.4, 0.8])


@pytest.mark.parametrize(
    ("search", "is_heard"),
    [({"jsgf": GRAMMAR}, False), ({"keyphrase": "turn left"}, False), ({"lm": LM}, True), (None, True)],
    ids=["grammar", "keyword", "dictation", "align"],
)
def test_a_voice_in_the_background_is_a_pause_only_to_commands(search, is_heard, monkeypatch):
    posteriors = Scorer.posteriors

    def result(background):
        def flagged(scorer, snapshot):
            heard = posteriors(scorer, snapshot)
            return replace(heard, background=np.full_like(heard.background, background))

        monkeypatch.setattr(Scorer, "posteriors", flagged)
        if search is None:
            return align(SAMPLES, SAID, dict=DICT)
        return feed(Decoder(dict=DICT, loglevel="FATAL", **search), SAMPLES).result()

    ahead, behind = result(0), result(1)
    assert behind == ahead if is_heard else behind.confidence < ahead.confidence / 2


def test_a_decoder_at_another_rate_hears_the_same_frames(monkeypatch, tmp_path):
    heard, posteriors = [], Scorer.posteriors
    monkeypatch.setattr(Scorer, "posteriors", lambda *args: heard.append(posteriors(*args)) or heard[-1])
    model = saved(tiny_model(), tmp_path / "model")
    for rate in (RATE, 32000):
        decoder = Decoder(dict=DICT, jsgf=GRAMMAR, samprate=rate, confidence_model=model, loglevel="FATAL")
        feed(decoder, soxr.resample(SAMPLES, RATE, rate)).result()
    usual, other = (part.states[:300] for part in heard)
    assert np.abs(usual - other).mean() < np.abs(usual[4:] - other[:-4]).mean() / 5
