"""The drop-in decoder beside the stock one."""

import logging
import pickle
import sys
import tempfile

import numpy as np
import pocketsphinx
import pytest

import sphinx_confidence
from sphinx_confidence import Decoder, InputError
from sphinx_confidence.acoustics.frontend import Filterbank, FrontEnd
from sphinx_confidence.confidence import scorer

from support.material import feed, grammar
from support.robot_task import CLIP, GRAMMAR, LM, SAID, SAMPLES, FakeMicrophone, hush
from support.shared import confidences, small, stock_view

SEARCHES = [{"lm": LM}, {"lm": LM, "bestpath": False}, {"jsgf": GRAMMAR}, {"keyphrase": "turn left"}]


@pytest.mark.parametrize("search", SEARCHES, ids=str)
def test_stock_fields_stay_equal_through_a_session(search):
    ours, stock = small(**search), small(pocketsphinx.Decoder, **search)
    bank = Filterbank.from_config(stock.config)
    cepstra = (FrontEnd(bank).feed(SAMPLES, last=True) @ bank.to_cepstra).astype(np.float32)

    def from_cepstra(decoder):
        decoder.start_utt()
        decoder.process_cep(bytearray(cepstra.tobytes()), full_utt=True)
        decoder.end_utt()

    def switch(decoder):
        decoder.add_word("forwood", "F AO R W UH D")
        decoder.add_jsgf_string("other", grammar("go forwood [ten meters]"))
        decoder.activate_search("other")
        feed(decoder, SAMPLES[:23000])

    steps = [
        lambda decoder: feed(decoder, SAMPLES),
        from_cepstra,
        lambda decoder: feed(decoder, SAMPLES // 2, 2048),
        lambda decoder: feed(decoder, SAMPLES),
        lambda decoder: (decoder.reinit_feat(), feed(decoder, SAMPLES, 1000)),
        switch,
        lambda decoder: decoder.activate_search(),
    ]
    for step in steps:
        step(ours), step(stock)
        assert stock_view(ours) == stock_view(stock)
        for seg in ours.seg() or ():
            assert seg.confidence is None if seg.word[0] in "<[(" else 0 <= seg.confidence <= 1
    assert ours.result().words


def test_segments_and_result_tell_the_same_story():
    decoder = feed(small(), SAMPLES)
    result, hyp = decoder.result(), decoder.hyp()
    segments = [seg for seg in decoder.seg() if seg.confidence is not None]
    assert isinstance(hyp, pocketsphinx.Hypothesis) and isinstance(segments[0], pocketsphinx.Segment)
    assert (result.text, result.confidence, result.verdict) == (hyp.hypstr, hyp.confidence, hyp.verdict)
    assert (
        hyp.confidence
        <= min(confidences(decoder))
        <= hyp.expected_accuracy
        == pytest.approx(np.mean(confidences(decoder)))
    )
    for seg, word in zip(segments, result.words, strict=True):
        assert (seg.confidence, seg.start_frame / 100, seg.oov) == (word.confidence, word.start, None)
        assert [phone.name for phone in seg.phones] == decoder.lookup_word(seg.word).split()
        assert (seg.phones[0].start_frame, seg.phones[-1].end_frame) == (seg.start_frame, seg.end_frame)
        assert all(len(p.states) == len(p.frame_cm) == p.end_frame + 1 - p.start_frame for p in seg.phones)
    feed(decoder, SAMPLES[:9000])
    assert pickle.loads(pickle.dumps(segments[0])).confidence == result.words[0].confidence


def test_an_utterance_is_scored_once_and_only_on_request(monkeypatch):
    calls, gather = [], scorer.gather
    monkeypatch.setattr(scorer, "gather", lambda *args: calls.append(1) or gather(*args))
    decoder = small()
    decoder.start_utt()
    decoder.process_raw(SAMPLES[:30000].tobytes())
    assert decoder.hyp().hypstr and decoder.hyp().confidence is None
    assert {seg.confidence for seg in decoder.seg()} == {None} and not calls
    assert decoder.result().provisional and None not in confidences(decoder)
    calls.clear()
    decoder.end_utt()
    assert not calls
    assert decoder.hyp() and decoder.seg() and not decoder.result().provisional and len(calls) == 1


def test_a_result_outlasts_changes_to_the_decoder():
    expected = feed(small(), SAMPLES).result()
    decoder = feed(small(), SAMPLES)
    decoder.reinit_feat()
    decoder.set_alignment()
    words = list(feed(decoder, SAMPLES).get_alignment())
    assert [phone.name for phone in words[1]] == ["G", "OW"]
    for method in (decoder.hyp, decoder.get_prob, decoder.get_lattice, decoder.nbest):
        pytest.raises(RuntimeError, method)
    decoder.activate_search()
    assert decoder.result() == expected


def test_calls_that_crash_stock_raise_or_work(tmp_path):
    decoder = feed(small(), SAMPLES)
    segments, paths = decoder.seg(), decoder.nbest()
    pytest.raises(RuntimeError, decoder.add_word, "word", "")
    feed(decoder, SAMPLES[:9000])
    assert "house" in [seg.word for seg in segments]
    pytest.raises(RuntimeError, next, paths)
    assert small(lm=None).current_search() is None
    pytest.raises(RuntimeError, Decoder.__new__(Decoder).start_utt)
    decoder.config["varnorm"] = True
    decoder.reinit_feat()
    pytest.raises(RuntimeError, feed, decoder, SAMPLES, 2048)
    decoder.end_utt()
    decoder.config["cmn"] = "none"
    decoder.reinit_feat()
    pytest.raises(RuntimeError, decoder.get_cmn)
    (tmp_path / "tmat").write_bytes(b"junk")
    with pytest.raises(InputError, match="tmat"):
        small(lm=None, tmat=str(tmp_path / "tmat"))


@pytest.mark.parametrize("before", [SAMPLES[:14000], np.tile(SAMPLES, 2)], ids=len)
@pytest.mark.parametrize("search", [*SEARCHES, {"lm": LM, "fwdflat": False}], ids=str)
def test_large_chunks_after_a_whole_utterance_lose_no_audio(search, before):
    samples = np.concatenate([hush(2), SAMPLES, hush(3)])
    ours = feed(feed(small(**search), before), samples, 200_000)
    stock = feed(feed(small(pocketsphinx.Decoder, **search), before), samples, 2048)
    assert ours.hyp().hypstr == stock.hyp().hypstr
    assert ours.n_frames() == pytest.approx(stock.n_frames(), abs=4)  # stock can drop its last four


def test_streamed_cepstra_lose_no_frames_in_a_single_pass():
    views = []
    for kind, frames in [(Decoder, 1000), (pocketsphinx.Decoder, 7)]:
        decoder = small(kind, lm=LM, fwdflat=False)
        bank = Filterbank.from_config(decoder.config)
        cepstra = (FrontEnd(bank).feed(SAMPLES, last=True) @ bank.to_cepstra).astype(np.float32)
        decoder.start_utt()
        for start in range(0, len(cepstra), frames):
            decoder.process_cep(bytearray(cepstra[start : start + frames].tobytes()))
        decoder.end_utt()
        views.append(stock_view(decoder))
    assert views[0] == views[1] and "house" in views[0][0][0]


@pytest.mark.parametrize("samples", [SAMPLES[:0], SAMPLES[:1], SAMPLES[5000:5080]], ids=len)
@pytest.mark.parametrize("chunk", [0, 2048])
def test_next_to_no_audio_is_empty_and_rejected(samples, chunk):
    assert small().result().verdict == "reject"
    result = feed(small(), samples, chunk).result()
    assert (result.words, result.text, result.confidence, result.verdict) == ((), "", 0, "reject")


@pytest.mark.parametrize("fusion", ["learned", "paper"])
def test_the_word_that_stock_invents_for_digital_silence_is_rejected(fusion):
    decoder = feed(Decoder(fusion=fusion, loglevel="FATAL"), np.zeros(16000, np.int16))
    assert confidences(decoder) and max(confidences(decoder)) < 0.1


@pytest.mark.parametrize(
    "samples",
    [
        (SAMPLES * 40.0).clip(-32768, 32767),
        np.pad(SAMPLES, 16000),
        np.tile([32767, -32768], 8000),
        np.full(16000, 9000),
    ],
    ids=["clipped", "padded with zeros", "square wave", "constant"],
)
def test_extreme_audio_gives_finite_values(samples):
    result = feed(small(lm=LM, flag_oov=True), samples.astype(np.int16)).result()
    values = [result.confidence, result.out_of_domain]
    values += [value for word in result.words for value in (word.confidence, word.lsr, word.hybrid_cm, word.oov_score)]
    assert np.isfinite(values).all()


def test_a_scoring_failure_keeps_the_transcript(monkeypatch, caplog):
    monkeypatch.setattr(scorer, "gather", lambda *_: 1 / 0)
    decoder = feed(small(jsgf=GRAMMAR), SAMPLES)
    assert decoder.hyp().hypstr == decoder.result().text == SAID
    assert decoder.hyp().confidence is None and set(confidences(decoder)) == {None}
    assert "division by zero" in caplog.text


def test_no_file_is_left_and_none_is_needed(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with_lattice = confidences(feed(small(), SAMPLES))
    assert not list(tmp_path.iterdir())
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "nowhere"))
    with caplog.at_level(logging.WARNING):
        without = confidences(feed(small(), SAMPLES))
    assert "without the lattice" in caplog.text and None not in without and without != with_lattice


@pytest.mark.parametrize("options", [{"fusion": "best"}, {"accept": 70}, {"accept": 0.2, "reject": 0.5}], ids=str)
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        small(**options)


def test_audio_file(tmp_path, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    (tmp_path / "a.raw").write_bytes(np.concatenate([hush(2), SAMPLES, hush(1)]).tobytes())
    options = {"audio_file": str(tmp_path / "a.raw"), "lm": LM}
    expected = [phrase.segments(detailed=True) for phrase in small(pocketsphinx.AudioFile, **options)]
    heard = [
        (p.segments(detailed=True), p.confidence(), p.result()) for p in small(sphinx_confidence.AudioFile, **options)
    ]
    assert [segments for segments, _, _ in heard] == expected
    assert heard[-1][1] == heard[-1][2].confidence and 2 < heard[-1][2].words[0].start < 2.5


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_live_speech_verifies_a_keyphrase(monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", type("Module", (), {"RawInputStream": FakeMicrophone}))
    speech = small(sphinx_confidence.LiveSpeech, keyphrase="turn left")
    assert [(str(phrase).strip(), phrase.confidence() > 0.5) for phrase in speech] == [("turn left", True)]


@pytest.mark.xfail(reason='the correction turns "go" into "though"', raises=AssertionError, strict=True)
def test_the_example_starts_with_go_forward():
    assert sphinx_confidence.transcribe(CLIP).text.startswith("go forward")


def test_the_default_decoder_trusts_the_example():
    result = sphinx_confidence.transcribe(CLIP)
    wrong = [word for word, said in zip(result.words, SAID.split(), strict=True) if word.word != said]
    assert len(wrong) <= 1 and all(word.verdict != "accept" for word in wrong)
    assert result.expected_accuracy > 0.7
