"""What a program that acts on spoken commands can rely on. The speech is synthetic."""

import pytest

from sphinx_confidence import Decoder, transcribe

from support.material import feed, grammar
from support.synthetic_corpus import language_model
from support.voice_task import CHATTER, HOUSE, LIGHT, needs_flite, scene

pytestmark = needs_flite


def test_a_command_under_a_small_language_model_must_be_right_as_a_whole(tmp_path):
    orders = [
        f"{order} {place}" for order in ("now carry the boxes down to the", "sweep the") for place in ("cellar", "yard")
    ]
    options = language_model(tmp_path, orders)
    assert transcribe(scene(0.3, orders[0], 0.3), **options).verdict == "accept"
    result = transcribe(scene(0.3, "now carry the boxes down to the kitchen", 0.3), **options)
    assert result.text.startswith("now carry the boxes down") and result.verdict != "accept"


@pytest.mark.parametrize("voice", ["rms", "slt"])
def test_a_code_with_a_digit_missing_is_never_accepted(tmp_path, voice):
    (tmp_path / "code.gram").write_text(grammar(" ".join(["(four | six | seven | zero)"] * 4)))
    options = {"jsgf": str(tmp_path / "code.gram")}
    audio = scene(0.3, "seven zero four", 0.3, voice=voice)
    assert transcribe(audio, **options).verdict != "accept"
    assert feed(Decoder(loglevel="FATAL", **options), audio).result().verdict != "accept"


def test_a_path_that_stops_inside_the_grammar_is_rejected_whatever_the_thresholds():
    decoder = Decoder(accept=0, reject=0, loglevel="FATAL", **HOUSE)
    decoder.start_utt()
    decoder.process_raw(scene(0.3, "turn on the").tobytes())
    result = decoder.result()
    assert result.text.startswith("turn on") and result.words[0].verdict == "accept"
    assert (result.confidence, result.verdict, result.tags) == (0, "reject", ())


def test_tags_come_with_their_words_and_a_confidence():
    result = transcribe(scene(0.3, LIGHT, 0.3), **HOUSE)
    [tag] = result.tags
    assert (result.text, result.verdict, result.extra_speech) == (LIGHT, "accept", ())
    assert (tag.text, tag.first, tag.last) == ("on", 1, 1) and result.confidence <= tag.confidence <= 1


def test_a_wake_phrase_outside_the_dictionary_is_spotted():
    options = {"keyphrase": "Okay Zandrik"}
    assert transcribe(scene(0.3, "so, okay zandrik, play some music", 0.3), **options).verdict == "accept"
    assert transcribe(scene(0.3, CHATTER, 0.3), **options).verdict != "accept"
