"""The uses that PocketSphinx's examples, README and docstrings show. Each runs on the stock classes and on ours."""

import io
import signal
import sys
import wave
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pocketsphinx
import pytest

import sphinx_confidence

from support.robot_task import CLIP, DICT, GRAMMAR, LM, SAID, SAMPLES, FakeMicrophone, decode, hush

pytestmark = pytest.mark.filterwarnings("ignore:get_in_speech")  # the stock LiveSpeech calls it

TASK = {"lm": LM, "dict": DICT}
TWICE = np.concatenate([hush(1), SAMPLES, hush(1), SAMPLES, hush(1)]).tobytes()


def segments(decoder):
    return [(s.word, s.start_frame, s.end_frame, s.prob, s.ascore, s.lscore) for s in decoder.seg()]


def wave_file(api):
    with wave.open(str(CLIP)) as audio:
        decoder = api.Decoder(samprate=audio.getframerate(), **TASK)
        decoder.start_utt()
        decoder.process_raw(audio.getfp().read(), full_utt=True)
        decoder.end_utt()
    return decoder.hyp().hypstr, segments(decoder)


def endpointer_with_partial_results(api):
    endpointer, decoder, stream, seen = pocketsphinx.Endpointer(), api.Decoder(**TASK), io.BytesIO(TWICE), []
    while len(frame := stream.read(endpointer.frame_bytes)) == endpointer.frame_bytes:
        was_speaking = endpointer.in_speech
        if (speech := endpointer.process(frame)) is None:
            continue
        if not was_speaking:
            decoder.start_utt()
        decoder.process_raw(speech)
        seen.append(decoder.hyp() and decoder.hyp().hypstr)
        if not endpointer.in_speech:
            decoder.end_utt()
            seen.append(segments(decoder))
    return seen


def segmenter(api):
    decoder = api.Decoder(**TASK)
    pieces = pocketsphinx.Segmenter().segment(io.BytesIO(TWICE))
    return [segments(decode(decoder, np.frombuffer(piece.pcm, np.int16))) for piece in pieces]


def config_object(api):
    config = pocketsphinx.Config.parse_json(pocketsphinx.Config(**TASK).dumps())
    config["lm"], config["jsgf"] = None, GRAMMAR
    decoder = decode(api.Decoder(config))
    return decoder.config["jsgf"], decoder.hyp().hypstr, segments(decoder)


def two_pass_alignment(api):
    decoder = api.Decoder(lm=None, dict=DICT)
    decoder.set_align_text(SAID)
    words = segments(decode(decoder))
    decoder.set_alignment()
    alignment = decode(decoder).get_alignment()
    return words, [(word.name, phone.name, state.start) for word in alignment for phone in word for state in phone]


def switching_searches(api):
    decoder = api.Decoder(**TASK)
    decoder.add_word("metres", "M IY T ER Z", True)
    words = SAID.replace("meters", "metres").split()
    fsg = decoder.create_fsg("path", 0, len(words), [(i, i + 1, 1.0, word) for i, word in enumerate(words)])
    decoder.add_fsg("path", fsg)
    decoder.add_jsgf_file("robot", GRAMMAR)
    decoder.add_keyphrase("spot", "forward")
    seen = []
    for name in ("path", "robot", "spot", None):
        decoder.activate_search(name)
        seen.append((decoder.current_search(), segments(decode(decoder))))
    return seen


def keyword_polling(api):
    decoder, stream, seen = api.Decoder(keyphrase="turn left", dict=DICT), io.BytesIO(TWICE), []
    decoder.start_utt()
    while chunk := stream.read(1024):
        decoder.process_raw(chunk)
        if decoder.hyp():
            seen += segments(decoder)
            decoder.end_utt()
            decoder.start_utt()
    return seen


def phone_recognition(api):
    return segments(decode(api.Decoder(allphone=pocketsphinx.get_model_path("en-us/en-us-phone.lm.bin"), dict=DICT)))


def lattice_and_nbest(api):
    decoder = decode(api.Decoder(**TASK))
    decoder.get_lattice().write("words.lat")
    return decoder.get_prob(), [h.hypstr for h in decoder.nbest() if h][:5], Path("words.lat").read_text()


def audio_file(api):
    phrases = api.AudioFile(audio_file="twice.raw", verbose=False, dic=DICT, lm=LM, frate=100)
    return [(str(p), p.segments(detailed=True), p.score(), p.probability(), segments(p)) for p in phrases]


def audio_file_keyword(api):
    phrases = api.AudioFile("twice.raw", keyphrase="forward", kws_threshold=1e-20, dict=DICT)
    return [phrase.segments(detailed=True) for phrase in phrases]


def live_speech(api):
    return [(str(phrase), phrase.segments()) for phrase in api.LiveSpeech(sampling_rate=16000, dic=DICT, lm=LM)]


def live_speech_keyword(api):
    phrases = api.LiveSpeech(keyphrase="forward", kws_threshold=1e-20, dict=DICT)
    return [phrase.segments(detailed=True) for phrase in phrases]


@pytest.mark.parametrize(
    "example",
    [
        wave_file,
        endpointer_with_partial_results,
        segmenter,
        config_object,
        two_pass_alignment,
        switching_searches,
        keyword_polling,
        phone_recognition,
        lattice_and_nbest,
        audio_file,
        audio_file_keyword,
        live_speech,
        live_speech_keyword,
    ],
)
def test_same_as_stock(example, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "sounddevice", SimpleNamespace(RawInputStream=FakeMicrophone))
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # AudioFile would keep Ctrl-C from pytest
    monkeypatch.chdir(tmp_path)
    (tmp_path / "twice.raw").write_bytes(TWICE)
    expected = example(pocketsphinx)
    assert expected
    assert example(sphinx_confidence) == expected
