"""Our features against the cepstra that the stock decoder logs, and the means that it reports."""

import numpy as np
import pocketsphinx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sphinx_confidence.acoustics.frontend import Filterbank, FrontEnd
from sphinx_confidence.decoder.observer import SnapshotDecoder
from sphinx_confidence.decoder.tracker import wordless_snapshot
from sphinx_confidence.records import Mode

from support.material import feed
from support.robot_task import DICT, GRAMMAR, SAMPLES
from support.shared import logged

BANK = Filterbank.from_config(pocketsphinx.Decoder(lm=None, dict=None, loglevel="FATAL").config)


def stock_mean(decoder):
    return np.array(decoder.get_cmn().split(","), dtype=float)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"transform": "legacy", "nfilt": 40, "lifter": 0, "remove_noise": False},
        {"transform": "htk", "remove_dc": True, "round_filters": False, "unit_area": False},
        {"samprate": 8000, "upperf": 3500, "nfilt": 20, "wlen": 0.025, "frate": 90},
        {"samprate": 44100, "alpha": 0.9, "doublebw": True},
        {"warp_params": "1.08"},
        {"warp_type": "affine", "warp_params": "0.95 20"},
        {"warp_type": "piecewise_linear", "warp_params": "1.05 5000"},
    ],
    ids=str,
)
def test_cepstra_equal_the_logged_ones_as_noise_carries_over(tmp_path, changes):
    decoder = pocketsphinx.Decoder(dict=DICT, jsgf=GRAMMAR, mfclogdir=str(tmp_path), loglevel="FATAL")
    for key, value in changes.items():
        decoder.config[key] = value
    decoder.reinit_feat()
    front_end = FrontEnd(Filterbank.from_config(decoder.config))
    for i, samples in enumerate([SAMPLES[:20000], SAMPLES[9000:30001] // 3]):
        feed(decoder, samples)
        front_end.start()
        ours = front_end.feed(samples, last=True) @ front_end.bank.to_cepstra
        np.testing.assert_allclose(ours, logged(tmp_path, i), atol=5e-3)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 6000), max_size=8))
def test_cutting_the_audio_changes_no_frame(cuts):
    front_end = FrontEnd(BANK)
    parts = [front_end.feed(piece) for piece in np.split(SAMPLES[3000:9000], sorted(cuts))]
    parts.append(front_end.feed(SAMPLES[:0], last=True))
    np.testing.assert_allclose(np.concatenate(parts), FrontEnd(BANK).feed(SAMPLES[3000:9000], last=True), atol=1e-4)


@pytest.mark.parametrize("chunks", [(0, 0), (2048, 2048, 0), (320,), (400000,), (0, 2048, 5000)], ids=str)
def test_features_lack_the_mean_that_the_decoder_subtracted(tmp_path, chunks):
    hook = SnapshotDecoder(dict=DICT, keyphrase="go", mfclogdir=str(tmp_path), loglevel="FATAL")
    for i, chunk in enumerate(chunks):
        before = stock_mean(hook)
        feed(hook, np.tile(SAMPLES, 3) // (i + 1), chunk)
        cepstra = hook._sphinx_confidence.tracker.features()[1]
        subtracted = logged(tmp_path, i)[:5] - cepstra[:5]
        np.testing.assert_allclose(subtracted[0], before if any(chunks[: i + 1]) else stock_mean(hook), atol=0.05)
        np.testing.assert_allclose(hook._sphinx_confidence.tracker._cmn.mean, stock_mean(hook), atol=0.05)


def test_live_mean_changes_at_the_same_frame_as_the_decoders():
    cepstra = (FrontEnd(BANK).feed(np.tile(SAMPLES, 3), last=True) @ BANK.to_cepstra).astype(np.float32)
    stock, hook = (
        kind(dict=DICT, keyphrase="go", loglevel="FATAL") for kind in (pocketsphinx.Decoder, SnapshotDecoder)
    )
    pieces = [bytearray(piece.tobytes()) for piece in np.split(cepstra, range(7, len(cepstra), 7))]
    for decoder in (hook, stock):  # the stock one goes last, as it normalises the pieces in place
        decoder.start_utt()
        for piece in pieces:
            decoder.process_cep(piece)
        decoder.end_utt()
    used = np.frombuffer(b"".join(pieces), np.float32).reshape(-1, 13)
    assert np.ptp((cepstra - used)[:, 0]) > 1
    np.testing.assert_allclose(hook._sphinx_confidence.tracker.features()[1], used, atol=2e-3)


def keeping_samples(**options):
    hook = SnapshotDecoder(dict=DICT, loglevel="FATAL", **options)
    hook._sphinx_confidence.keep_samples = True
    hook.reinit_feat()
    return hook


def test_samples_are_kept_on_request_only_and_never_beside_cepstra():
    assert feed(SnapshotDecoder(dict=DICT, jsgf=GRAMMAR, loglevel="FATAL"), SAMPLES).snapshots()[0].samples is None
    hook = keeping_samples(jsgf=GRAMMAR)
    hook.start_utt()
    hook.process_cep(bytes(520))
    hook.process_raw(SAMPLES.tobytes())
    hook.end_utt()
    assert hook.snapshots()[0].samples is None
    for chunk in (0, 2048):
        samples = feed(hook, SAMPLES, chunk).snapshots()[0].samples
        assert samples.dtype == np.int16 and np.array_equal(samples, SAMPLES)


@pytest.mark.parametrize("whole", [False, True])
def test_a_hits_samples_lie_under_its_frames_after_trimming(whole):
    hook = keeping_samples(keyphrase="turn left")
    hook.config["remove_noise"] = False  # so that a frame depends on its own samples alone
    hook.reinit_feat()
    hook.start_utt()
    hook.process_raw(SAMPLES[:9001].tobytes(), full_utt=whole)
    hook._sphinx_confidence.tracker.keep_last(20)
    hook.process_raw(SAMPLES.tobytes(), full_utt=whole)
    hook.end_utt()
    [hit] = hook.snapshots()
    log_mel = FrontEnd(Filterbank.from_config(hook.config)).feed(hit.samples)
    assert hit.first_frame > 100
    np.testing.assert_allclose(log_mel[1:], hit.log_mel[1:], atol=1e-3)  # the first lacks its pre-emphasis


@pytest.mark.parametrize("length", [0, 1, 409, 410, 411, 569, 570, 571, 40000])
def test_blank_features_have_as_many_frames_as_real_ones(length):
    config = pocketsphinx.Config()
    audio = config, Filterbank.from_config(config), np.full(length, 9, dtype=np.int16), Mode.KEYWORD
    assert len(wordless_snapshot(*audio, blank=True).log_mel) == len(wordless_snapshot(*audio).log_mel)
