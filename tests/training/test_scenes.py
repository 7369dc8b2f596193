"""What the networks learn from: labels, scenes and descent, on a store of tones that stand for phones."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile

from sphinx_confidence.acoustics.whisper import RATE, SHIFT, whisper_spectra
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.training.forced import UNLABELLED, ForcedAlignment
from sphinx_confidence.training.store import Outputs, Source, Store, without_misread_words, write_labels

from support.made_up import MDEF, ids, posteriors_of

OUTPUTS = Outputs.of(MDEF)
TEXT = "__ abc __ db _ cad __"
FRAMES = 18  # of a phone


def alignment_of(text, frames=FRAMES):
    phones = ids(text)
    neighbours = np.column_stack([np.roll(phones, 1), np.roll(phones, -1)])
    labels = np.column_stack([MDEF.senones[phones].ravel(), neighbours.repeat(3, axis=0)])
    edges = frames * np.cumsum([0, *map(len, text.split())])
    spans = np.array([edges[i : i + 2] for i, part in enumerate(text.split()) if "_" not in part])
    return ForcedAlignment(spans, np.zeros(len(spans), int), labels.repeat(frames // 3, axis=0))


def store_of(folder, phones):
    """One clip, with a tone for the phone of each frame."""
    hertz = (600 * phones).repeat(SHIFT)
    samples = 0.5 * np.sin(2 * np.pi * hertz * np.arange(len(hertz)) / RATE)
    soundfile.write(folder / "a.wav", samples + np.random.default_rng(0).normal(0, 1e-3, len(hertz)), RATE)
    store = Store(folder / "store", OUTPUTS)
    store.fill([Source(Recording(folder / "a.wav", ""))])
    return store


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = store_of(tmp_path_factory.mktemp("tones"), np.roll(ids(TEXT).repeat(FRAMES), 1))  # a window lags its frame
    write_labels(store, store.clips[0], alignment_of(TEXT))
    return store


def test_a_words_silent_edges_go_back_to_the_pause(tmp_path):
    phones = ids("__ abc __").repeat(FRAMES)
    phones[: 2 * FRAMES + 8] = phones[-2 * FRAMES - 5 :] = 0
    store = store_of(tmp_path, phones)
    write_labels(store, store.clips[0], alignment_of("__ abc __"))
    states, _, _, words = store.labels[store.clips[0].span].T
    sounding = np.flatnonzero(phones)
    # A frame's window reaches into the next two.
    assert np.flatnonzero(words == 0).tolist() == list(range(sounding[0] - 2, sounding[-1] + 1))
    assert list(dict.fromkeys(states[words == 0])) == MDEF.senones[ids("abc")].ravel().tolist()
    assert (states[words != 0] == OUTPUTS.pause).all()


def test_a_misread_word_loses_its_labels_and_the_others_keep_theirs():
    written = alignment_of("_ my zoo is _", frames=6)
    checked = without_misread_words(written, posteriors_of("_ my soo is _"), 3)
    changed = (checked.labels != written.labels).any(axis=1)
    assert np.flatnonzero(changed).tolist() == list(range(*written.word_spans[1]))
    assert (checked.labels[changed] == UNLABELLED).all()


def test_a_teachers_pause_may_be_any_state_of_silence(tmp_path):
    heard = posteriors_of("_ a _")  # it goes through all of silence's states
    phones = ids("_ a _").repeat(len(heard.states) // 3)
    store = store_of(tmp_path, phones)
    store.teach(store.clips[0], heard)
    taught = store.teacher[store.clips[0].span] / 255
    assert (taught[:, OUTPUTS.pause] > 0.99).tolist() == (phones == OUTPUTS.silence).tolist()
    assert not taught[:, [OUTPUTS.pause - 1, OUTPUTS.pause + 1]].any()
    assert taught[phones == OUTPUTS.silence, OUTPUTS.states :].max() < 0.01  # a pause has no neighbours


@pytest.fixture
def scenes():
    pytest.importorskip("torch")
    from sphinx_confidence.training import scenes

    return scenes


class Never:
    """Random numbers by which nothing is left to chance."""

    def random(self, size):
        return np.ones(size)

    def integers(self, _, size):
        return np.zeros(size, int)


@pytest.mark.network
def test_an_undistorted_scene_has_the_spectra_that_the_product_computes(scenes, store):
    from sphinx_confidence.training.scenes import Track

    [clip] = store.clips
    nothing = np.zeros(clip.frames)
    track = Track(np.arange(clip.start, clip.span.stop), nothing, nothing > 0, nothing > 0)
    samples = scenes.Scenes(store)._samples([track])
    [spectra] = scenes._spectra(samples, scenes._tensor(np.arange(clip.frames)[None]), Never()).cpu().numpy()
    np.testing.assert_allclose(spectra[1:-2], whisper_spectra(store.samples(clip), clip.frames)[1:-2], atol=2e-3)


@pytest.mark.network
def test_targets_stay_on_their_frames_through_cuts_tempos_and_splices(scenes, store, monkeypatch):
    monkeypatch.setattr(scenes, "_through_channels", lambda samples, _: samples)
    monkeypatch.setattr(scenes, "_masked", lambda spectra, _: spectra)
    monkeypatch.setattr(scenes, "_warped_filters", lambda: scenes._tensor(np.array([scenes.mel_filters()] * 35)))
    monkeypatch.setattr(scenes.Scenes, "_in_rooms", lambda _, samples, *__: scenes._levelled(samples))
    maker = scenes.Scenes(store)
    maker._noise *= 0
    spectra, targets = (part.cpu().numpy() for part in maker.batch(200, 40, np.random.default_rng(0)))
    bands = scenes.mel_filters()[np.arange(1, 5) * 15].argmax(axis=1)  # of the four tones
    heard = spectra[..., bands].argmax(axis=2) + 1
    said = targets[..., : OUTPUTS.states].argmax(axis=2) // 3

    def error(shift):
        return np.mean((np.roll(heard, shift, axis=1) != said)[said > 0])

    assert error(0) < 0.04 and error(0) < min(error(-1), error(1))
    np.testing.assert_allclose(targets[..., : OUTPUTS.states].sum(axis=2), 1, atol=1e-5)
    assert 0 < targets[..., -1].any(axis=1).mean() < 0.5


@pytest.mark.network
def test_another_voice_is_the_target_only_in_the_main_ones_pauses_and_is_flagged(scenes, store):
    columns = np.eye(sum(OUTPUTS.heads) - 1)
    main, talk = columns[[7, OUTPUTS.pause, OUTPUTS.pause]], columns[[9, 9, OUTPUTS.pause]]
    main = np.pad(main, ((0, 0), (0, 1)))
    [targets] = scenes.Scenes(store)._with_talk(scenes._tensor(main[None]), scenes._tensor(talk[None])).cpu().numpy()
    np.testing.assert_array_equal(targets[:, :-1], columns[[7, 9, OUTPUTS.pause]])
    assert targets[:, -1].tolist() == [0, 1, 0]


@pytest.mark.network
def test_a_tiny_training_learns_and_resumes_to_the_same_weights(scenes, store, tmp_path, monkeypatch):
    import torch

    from sphinx_confidence.training import descent, networks

    monkeypatch.setattr(networks, "WIDTH", 64)
    monkeypatch.setattr(networks, "BLOCKS", 1)
    monkeypatch.setattr(networks, "HAS_BFLOAT16", False)
    monkeypatch.setattr(descent, "LENGTHS", (64,))
    monkeypatch.setattr(descent, "CHECKPOINT_STEPS", 10)
    schedule = replace(descent.SCHEDULES["small"], step_frames=512).of(25 * 512 / descent.HOUR, pace=4)
    gradients, losses = descent._gradients, []

    def trained(name, stop_at=None):
        def counted(*arguments):
            if arguments[-1][1] == stop_at:
                raise KeyboardInterrupt
            loss, found = gradients(*arguments)
            losses.append(loss.item())
            return loss, found

        monkeypatch.setattr(descent, "_gradients", counted)
        losses.clear()
        torch.manual_seed(0)
        module = networks.new_module("small", sum(OUTPUTS.heads))
        descent.descend(module, store, schedule, tmp_path / name)
        return {name: value.cpu().numpy() for name, value in module.state_dict().items()}

    unbroken = trained("unbroken")
    assert np.mean(losses[-16:]) < 0.6 * losses[0]
    pytest.raises(KeyboardInterrupt, trained, "broken", stop_at=23)
    for steps_left in (5, 0):
        np.testing.assert_equal(trained("broken"), unbroken)
        assert len(losses) == steps_left * descent.BATCHES
