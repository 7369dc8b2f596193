"""The large network: Whisper's encoder against `transformers`, its blocks, and where its weights come from."""

import os
import sys
from functools import partial

import numpy as np
import pytest
from material import feed
from robot_task import CLIP, DICT, GRAMMAR, RATE, SAID, SAMPLES, hush, python
from tiny_models import saved, tiny_model

from sphinx_confidence import Decoder, InputError
from sphinx_confidence.acoustics.networks import hub, large
from sphinx_confidence.acoustics.networks.whisper import LEAD, PEAK, SHIFT, WINDOW, Encoder, whisper_spectra

FRAMES = len(SAMPLES) // SHIFT - 2


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return saved(tiny_model("large"), tmp_path_factory.mktemp("large") / "model.npz")


@pytest.fixture(scope="module")
def weights_file():
    from huggingface_hub import hf_hub_download

    return hf_hub_download(hub.NAME, hub.FILE)


def decoder_with(model, **options):
    return Decoder(dict=DICT, jsgf=GRAMMAR, confidence_model=model, loglevel="FATAL", **options)


@pytest.mark.network
def test_the_features_are_whispers_own_but_for_the_level():
    transformers = pytest.importorskip("transformers")
    lead = 2 * SHIFT - WINDOW // 2  # so that their third window, which is centred on its frame, is our first
    signal = np.pad(SAMPLES[LEAD:] / 32768, (lead, 0))
    extracted = transformers.WhisperFeatureExtractor()(signal, sampling_rate=RATE, padding="longest")
    theirs = np.array(extracted["input_features"][0]).T[2 : 2 + FRAMES]
    np.testing.assert_allclose(whisper_spectra(SAMPLES, FRAMES), theirs - theirs.max() + (PEAK + 4) / 4, atol=1e-3)


def test_the_recording_level_makes_no_difference_but_digital_silence_stays_low():
    quiet = SAMPLES // 8
    np.testing.assert_allclose(whisper_spectra(quiet, FRAMES), whisper_spectra(quiet * 8, FRAMES), atol=1e-3)
    assert whisper_spectra(0 * SAMPLES, FRAMES).max() == pytest.approx(whisper_spectra(quiet, FRAMES).min(), abs=1e-4)


@pytest.mark.network
@pytest.mark.parametrize(("gelu", "mean_error"), [("tanh", 1e-4), ("none", 0.005)], ids=["our GELU", "the exact one"])
def test_the_encoder_against_transformers(gelu, mean_error, monkeypatch):
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    monkeypatch.setattr(torch.nn.functional, "gelu", partial(torch.nn.functional.gelu, approximate=gelu))
    reference = transformers.WhisperModel.from_pretrained(hub.NAME).encoder
    # It insists on 30 seconds, unless it has only as many positions as the audio has steps.
    steps = reference.config.max_source_positions = 150
    reference.embed_positions = torch.nn.Embedding.from_pretrained(reference.embed_positions.weight[:steps])
    outputs = []
    for layer in large.LAYERS:
        reference.layers[layer - 1].register_forward_hook(lambda _, __, output: outputs.append(output[0]))
    spectra = whisper_spectra(SAMPLES, 2 * steps)
    with torch.no_grad():
        reference(torch.from_numpy(spectra.T[None]))
    theirs = np.hstack([torch.nn.functional.layer_norm(output, output.shape[-1:]).numpy() for output in outputs])
    assert np.abs(hub.load_encoder().layers(spectra, large.LAYERS) - theirs).mean() < mean_error


@pytest.mark.parametrize("frames", [1, 2, 101, 333])
def test_blocks_are_short_and_keep_every_frame_in_its_place(frames, monkeypatch):
    """With an encoder and a head that only hand on the spectra, a seam or a shift by one frame would show."""
    lengths = []

    def handed_on(_, spectra, wanted):
        lengths.append(len(spectra))
        return spectra

    monkeypatch.setattr(large, "load_encoder", lambda: Encoder({}))
    monkeypatch.setattr(Encoder, "layers", handed_on)
    network = large.LargeNetwork(lambda spectra: spectra, np.zeros(60))
    samples = (hush(4) * 50.0 + 20000 * np.sin(np.arange(4 * RATE) * np.pi / 8)).astype(np.int16)  # a steady peak
    whole = network.posteriors(np.zeros((frames, 25)), samples).states
    monkeypatch.setattr(large, "BLOCK_FRAMES", 50)
    lengths.clear()
    np.testing.assert_allclose(network.posteriors(np.zeros((frames, 25)), samples).states, whole, atol=0.01)
    assert len(whole) == frames and max(lengths) <= 50 + 2 * large.MARGIN_FRAMES


@pytest.mark.network
def test_the_network_hears_the_same_samples_whole_or_streamed(model, monkeypatch):
    heard, posteriors = [], large.LargeNetwork.posteriors
    monkeypatch.setattr(large.LargeNetwork, "posteriors", lambda *args: heard.append(args[2]) or posteriors(*args))
    decoder = decoder_with(model)
    for chunk in (0, 2048):
        result = feed(decoder, SAMPLES, chunk).result()
        assert result.text == SAID and result.confidence is not None
    np.testing.assert_array_equal(heard, [SAMPLES, SAMPLES])


@pytest.mark.network
def test_a_folder_stands_in_for_the_hub(model, weights_file, tmp_path, monkeypatch):
    expected = feed(decoder_with(model), SAMPLES[:23000]).result()
    (tmp_path / hub.FILE).symlink_to(weights_file)
    monkeypatch.setenv(hub.FOLDER_VARIABLE, str(tmp_path))
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert feed(decoder_with(model), SAMPLES[:23000]).result() == expected and expected.confidence is not None


@pytest.mark.parametrize(("content", "message"), [(None, "no such file"), (b"other weights", "that was trained on")])
def test_a_folder_without_the_right_file_is_an_error_at_the_start(model, tmp_path, monkeypatch, content, message):
    if content:
        (tmp_path / hub.FILE).write_bytes(content)
    monkeypatch.setenv(hub.FOLDER_VARIABLE, str(tmp_path))
    with pytest.raises(InputError, match=f"{hub.FILE}.*{message}"):
        decoder_with(model)


def test_without_the_extra_the_error_names_it(model, tmp_path, monkeypatch):
    monkeypatch.setenv(hub.FOLDER_VARIABLE, str(tmp_path))
    monkeypatch.setitem(sys.modules, "safetensors", None)
    with pytest.raises(InputError, match=r"safetensors.*\[large\]"):
        decoder_with(model)


def test_offline_with_an_empty_cache_the_command_says_what_to_do(model, tmp_path):
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path), hub.FOLDER_VARIABLE: ""}
    options = ["--dict", DICT, "--jsgf", GRAMMAR, "--confidence-model", model]
    run = python("-m", "sphinx_confidence", "transcribe", CLIP, *options, env=environment)
    assert run.returncode == 1 and "Traceback" not in run.stderr
    assert "Go online once" in run.stderr and hub.FOLDER_VARIABLE in run.stderr


def test_another_sample_rate_is_an_error(model):
    with pytest.raises(InputError, match="samprate=16000"):
        decoder_with(model, samprate=22050)
