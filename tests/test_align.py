"""`align` with texts that differ from the audio."""

import json

import numpy as np
import pytest
from material import command
from robot_task import CLIP, SAID, SAMPLES, decode, hush

from sphinx_confidence import Decoder, InputError, align


def marks(result):
    return [(word.word, word.mark) for word in result.words if word.mark]


def test_the_true_text_is_accepted_whatever_its_punctuation():
    result = align(CLIP, "“Go forward”, TEN meters -- and then... turn left at the big house!")
    assert (result.text, marks(result), result.verdict) == (SAID, [], "accept")


def test_skipped_and_unknown_words_are_marked_and_the_rest_go_on():
    result = align(CLIP, SAID.replace("forward", "forward very quickly").replace("meters", "meeterz") + " on the hill")
    skipped = [(word, "skipped") for word in ("very", "quickly", "on", "the", "hill")]
    assert marks(result) == [*skipped[:2], ("meeterz", "unknown"), *skipped[2:]]
    unknown = result.words[5]
    assert unknown.confidence is None and (unknown.start, unknown.end) == pytest.approx((1.03, 1.39), abs=0.1)
    assert result.confidence == 0 and min(word.confidence for word in result.words[7:13]) > 0.5


@pytest.mark.parametrize("text", ["it was a dark and stormy night in the town", "please call me when you get home"])
def test_another_text_is_not_accepted(text):
    assert align(CLIP, text).verdict == "reject"
    decoder = Decoder(lm=None, bestpath=False, beam=1e-120, pbeam=1e-120, wbeam=1e-120, loglevel="FATAL")
    decoder.set_align_text(text)
    assert decode(decoder).hyp().hypstr == text and decoder.hyp().expected_accuracy < 0.3


def test_long_audio_follows_the_text_across_pauses():
    audio = np.concatenate([SAMPLES, hush(14), SAMPLES[::-1], hush(14), SAMPLES])
    result = align(audio, f"{SAID}. {SAID}.")
    assert not marks(result)
    assert result.words[12].start - result.words[0].start == pytest.approx(28 + 2 * len(SAMPLES) / 16000, abs=0.1)


@pytest.mark.parametrize("audio", [hush(0), hush(1), np.zeros(16000, np.int16)], ids=["none", "hush", "zeros"])
def test_nothing_said_is_rejected(audio):
    result = align(audio, "go forward")
    assert (result.text, result.verdict) == ("go forward", "reject")


def test_a_text_without_words_is_an_error():
    with pytest.raises(InputError, match="no words"):
        align(CLIP, " ... ")


def test_the_command_takes_words_or_a_file(tmp_path):
    (tmp_path / "text.txt").write_text(SAID.replace(" and", ",\r\n\r\nAnd"), encoding="utf-16")
    lines = [command("align", CLIP, text, "--format", "json").stdout for text in (SAID, tmp_path / "text.txt")]
    assert lines[0] == lines[1] and json.loads(lines[0])["t"] == SAID
    assert "missing.txt" in command("align", CLIP, "missing.txt", code=1).stderr
    assert "is an input" in command("align", CLIP, tmp_path / "text.txt", "-o", tmp_path / "text.txt", code=1).stderr
    words = tmp_path / "words.dict"
    words.write_text("go G OW\n")
    assert (
        "is an input" in command("align", CLIP, "go", "--dict", words, "-o", words, "--format", "json", code=1).stderr
    )
