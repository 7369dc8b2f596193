"""The large network: Whisper's encoder against `transformers`, its blocks, and where its weights come from."""

import hashlib
import os
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from sphinx_confidence import Decoder, InputError
from sphinx_confidence.acoustics import network, whisper
from sphinx_confidence.acoustics.network import AdaptedWhisper
from sphinx_confidence.acoustics.whisper import LEAD, PEAK, SHIFT, WINDOW, whisper_spectra

from support.material import feed
from support.robot_task import CLIP, DICT, GRAMMAR, RATE, SAID, SAMPLES, hush, python
from support.tiny_models import saved, tiny_model

FRAMES = len(SAMPLES) // SHIFT - 2
LAYERS = (2, 4, 6)


@pytest.fixture
def model(tmp_path):
    """A new file for each test, since a model that has been read keeps its encoder."""
    return saved(tiny_model("large"), tmp_path / "model.npz")


@pytest.fixture(scope="module")
def weights_file():
    from huggingface_hub import hf_hub_download

    return hf_hub_download(whisper.BASE.name, whisper.FILE, revision=whisper.BASE.revision)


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
    reference = transformers.WhisperModel.from_pretrained(whisper.BASE.name, revision=whisper.BASE.revision).encoder
    # It insists on 30 seconds, unless it has only as many positions as the audio has steps.
    steps = reference.config.max_source_positions = 150
    reference.embed_positions = torch.nn.Embedding.from_pretrained(reference.embed_positions.weight[:steps])
    outputs = []
    for layer in LAYERS:
        reference.layers[layer - 1].register_forward_hook(lambda _, __, output: outputs.append(output[0]))
    spectra = whisper_spectra(SAMPLES, 2 * steps)
    with torch.no_grad():
        reference(torch.from_numpy(spectra.T[None]))
    theirs = np.hstack([torch.nn.functional.layer_norm(output, output.shape[-1:]).numpy() for output in outputs])
    assert np.abs(whisper.load_encoder(whisper.BASE).layers(spectra, LAYERS) - theirs).mean() < mean_error


@pytest.mark.parametrize("frames", [1, 2, 101, 333])
def test_blocks_are_short_and_keep_every_frame_in_its_place(frames):
    """With a network that only hands on the spectra, a seam or a shift by one frame would show."""
    lengths = []

    def handed_on(spectra):
        lengths.append(len(spectra))
        return spectra

    samples = (hush(4) * 50.0 + 20000 * np.sin(np.arange(4 * RATE) * np.pi / 8)).astype(np.int16)  # a steady peak
    joined = network.in_blocks(handed_on, samples, frames, block=50)
    np.testing.assert_allclose(joined, whisper_spectra(samples, frames), atol=0.01)
    assert len(joined) == frames and max(lengths) <= 50 + 2 * network.MARGIN_FRAMES


@pytest.mark.network
def test_the_network_hears_the_same_samples_whole_or_streamed(model, monkeypatch):
    heard, posteriors = [], AdaptedWhisper.posteriors
    monkeypatch.setattr(AdaptedWhisper, "posteriors", lambda *args: heard.append(args[2]) or posteriors(*args))
    decoder = decoder_with(model)
    for chunk in (0, 2048):
        result = feed(decoder, SAMPLES, chunk).result()
        assert result.text == SAID and result.confidence is not None
    np.testing.assert_array_equal(heard, [SAMPLES, SAMPLES])


@pytest.mark.network
def test_a_folder_stands_in_for_the_hub(model, weights_file, tmp_path, monkeypatch):
    expected = feed(decoder_with(model), SAMPLES[:23000]).result()
    (tmp_path / whisper.FILE).symlink_to(weights_file)
    (tmp_path / "vocab.json").symlink_to(whisper.locate(whisper.VOCABULARY))
    monkeypatch.setenv(whisper.FOLDER_VARIABLE, str(tmp_path))
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    copy = model.rename(tmp_path / "copy.npz")
    assert feed(decoder_with(copy), SAMPLES[:23000]).result() == expected and expected.confidence is not None


@pytest.mark.parametrize("content", [None, b"other weights"])
def test_a_folder_without_the_right_file_is_an_error_at_the_start(model, tmp_path, monkeypatch, content):
    if content:
        (tmp_path / whisper.FILE).write_bytes(content)
    monkeypatch.setenv(whisper.FOLDER_VARIABLE, str(tmp_path))
    with pytest.raises(InputError, match=f"{whisper.FILE} is missing, or is not the .* of {whisper.BASE.name}"):
        decoder_with(model)


def test_without_the_extra_the_error_names_it(model, tmp_path, monkeypatch):
    monkeypatch.setenv(whisper.FOLDER_VARIABLE, str(tmp_path))
    monkeypatch.setitem(sys.modules, "safetensors", None)
    with pytest.raises(InputError, match=r"safetensors.*\[large\]"):
        decoder_with(model)


def test_offline_with_an_empty_cache_the_command_says_what_to_do(model, tmp_path):
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path), whisper.FOLDER_VARIABLE: ""}
    options = ["--dict", DICT, "--jsgf", GRAMMAR, "--confidence-model", model]
    run = python("-m", "sphinx_confidence", "transcribe", CLIP, *options, env=environment)
    assert run.returncode == 1 and "Traceback" not in run.stderr
    assert "Go online once" in run.stderr and whisper.FOLDER_VARIABLE in run.stderr


@pytest.fixture
def client(tmp_path, monkeypatch):
    """A hub with one small model. Like the real client, it keeps a file that it has unless it is forced."""
    from safetensors.numpy import save

    content = save({f"{whisper.PREFIX}kept": np.ones(2, np.float16), "model.decoder.other": np.ones(1)})
    model = whisper.Published("some/model", "a1b2", hashlib.sha256(content).hexdigest(), 1)
    client = SimpleNamespace(model=model, content=content, blob=tmp_path / "blob", downloads=0)
    link = tmp_path / whisper.FILE

    def cached(name, file, revision):
        assert (name, file, revision) == (model.name, whisper.FILE, model.revision)
        return str(link) if link.is_symlink() else None

    def download(name, file, revision, force_download=False):
        if not cached(name, file, revision):
            link.symlink_to(client.blob)
        if client.content is None:
            raise ConnectionError
        if force_download or not client.blob.exists():
            client.blob.write_bytes(client.content)
            client.downloads += 1
        return str(link)

    client.try_to_load_from_cache, client.hf_hub_download = cached, download
    monkeypatch.setitem(sys.modules, "huggingface_hub", client)
    monkeypatch.delenv(whisper.FOLDER_VARIABLE, raising=False)
    return client


def test_the_pinned_revision_is_fetched_once(client):
    for _ in range(2):
        np.testing.assert_equal(whisper.load_encoder(client.model).weights, {"kept": [1, 1]})
    assert client.downloads == 1


@pytest.mark.parametrize("damage", [lambda blob: blob.write_bytes(b"half"), Path.unlink], ids=["damaged", "dangling"])
def test_a_bad_cached_file_is_fetched_again(client, damage):
    whisper.load_encoder(client.model)
    damage(client.blob)
    np.testing.assert_equal(whisper.load_encoder(client.model).weights, {"kept": [1, 1]})
    assert client.downloads == 2


@pytest.mark.parametrize(("content", "message"), [(None, "Go online once"), (b"half", "arrived damaged")])
def test_a_failed_download_says_what_to_do(client, content, message):
    client.content = content
    with pytest.raises(InputError, match=f"{message}.*{whisper.FOLDER_VARIABLE}"):
        whisper.load_encoder(client.model)
