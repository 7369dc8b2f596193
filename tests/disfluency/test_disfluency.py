"""Finding disfluencies, in synthetic or edited speech."""

import subprocess
import sys
from dataclasses import astuple

import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st

from recipes.disfluency.examples import TrueEvent, matches
from sphinx_confidence.disfluency import find_disfluencies
from sphinx_confidence.disfluency.frames import RATE, Kind, analyse, default_analyser
from sphinx_confidence.disfluency.prompt import parse_prompt
from sphinx_confidence.disfluency.reading import follow
from sphinx_confidence.formats.audio import read_audio

from support.robot_task import ROOT
from support.stuttering import CLEAN, HELLO, TEXT, both_ways, hello, hush, seeded, stuttered, take
from support.voice_task import needs_flite


def say(text, folder):
    subprocess.run(["flite", "-voice", "rms", "-t", text, "-o", folder / "said.wav"], check=True)
    return read_audio(folder / "said.wav", RATE)


def read(found):
    return " ".join(word.word for word in found.words if word.mark != "skipped")


@both_ways
@pytest.mark.parametrize("kind", Kind)
def test_each_kind_is_found_where_it_was_put(kind, text):
    audio, truth, word = stuttered(kind)
    found = find_disfluencies(audio, text)
    [event] = found.events
    assert matches([truth], [event])
    assert event.word == (text and word)
    assert found.summary.events_per_minute == pytest.approx(60 * RATE / len(audio))
    assert found.summary.share_of_words_affected == pytest.approx(1 / 12, rel=1e-6 if text else 0.3)
    assert read(found) == (text or "")


@both_ways
def test_fluent_speech_has_no_events_and_its_true_rate(text):
    found = find_disfluencies(HELLO, text)
    minutes = (take("house").end - take("go").start) / RATE / 60
    assert found.events == ()
    assert astuple(found.summary) == pytest.approx((0, 0, 12 / minutes, 14 / minutes), rel=0.2)


def test_words_lie_where_pocketsphinx_aligns_them():
    words = find_disfluencies(HELLO, TEXT).words
    assert [word.start for word in words] == pytest.approx([t.start / RATE for t in hello()[0].takes], abs=0.08)


@both_ways
def test_a_block_of_digital_silence_is_found_at_any_level_and_rate(text):
    audio, truth, _ = stuttered(Kind.BLOCK)
    audio[round(truth.start * RATE) : round(truth.end * RATE)] = 0
    fainter = soxr.resample(audio / 32768 / 8, RATE, 44100)
    for samples, rate in (audio, RATE), (fainter, 44100):
        found = find_disfluencies(samples, text, sample_rate=rate, threshold=0.4)
        assert len(matches([truth], found.events)) == len(found.events) == 1


@both_ways
def test_a_pause_between_sentences_is_no_block(text):
    audio = np.concatenate([CLEAN, hush(0.5).astype(np.int16), CLEAN])
    assert find_disfluencies(audio, text and f"{text} {text}").events == ()


@both_ways
def test_a_held_sound_that_breaks_off_for_a_moment_is_one_event(text, request):
    if text:
        request.applymarker(pytest.mark.xfail(reason="its first part passes for a repetition", strict=True))
    audio, truth, _ = stuttered(Kind.PROLONGATION)
    start, end = round(truth.start * RATE), round(truth.end * RATE)
    audio = np.insert(audio, end, np.append(hush(0.1), audio[start:end]))
    [event] = find_disfluencies(audio, text).events
    assert (event.type, event.end - event.start) == (Kind.PROLONGATION, pytest.approx(1.6, abs=0.25))


def test_a_pause_at_punctuation_is_no_block():
    audio = np.insert(CLEAN, take("big").start, hush(0.9))
    assert [(e.type, e.word) for e in find_disfluencies(audio, TEXT).events] == [(Kind.BLOCK, "big")]
    assert find_disfluencies(audio, TEXT.replace(" big", "... big")).events == ()


@needs_flite
def test_a_repeat_is_an_event_unless_the_prompt_has_it(tmp_path):
    said = "the children were very, very happy with their new garden"
    audio = say(said, tmp_path)
    [event] = find_disfluencies(audio, said.replace("very, ", "")).events
    assert (event.type, event.word) == (Kind.WORD_REPETITION, "very")
    assert find_disfluencies(audio, said).events == ()


def test_a_prompt_as_people_write_it():
    prompt = "A Title Nobody Reads\n\n“Go forward 10 METERS,” and then slowly turn left at the big house. More follows."
    found = find_disfluencies(stuttered(Kind.WORD_REPETITION)[0], prompt)
    assert [(event.type, event.word) for event in found.events] == [(Kind.WORD_REPETITION, "turn")]
    assert read(found) == TEXT.replace("ten", "10")
    assert {word.word: word.mark for word in found.words if word.mark} == {"slowly": "skipped"}
    assert [word.written for word in found.words[:4]] == ["“Go", "forward", "10", "METERS,”"]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_phrases_end_at_punctuation_and_paragraphs_but_not_at_titles(line_end):
    text = "Well, Mr. Smith paid 3.50 – twice.\nHe sat\ndown\n\nThen".replace("\n", line_end)
    prompt = parse_prompt(text, default_analyser())
    opening = [item.word for item, opens in zip(prompt.items, prompt.opens_phrase, strict=True) if opens]
    assert opening == ["well", "mr", "twice", "he", "then"]


@needs_flite
def test_a_number_is_followed_as_it_was_read_and_a_name_by_guessed_phones(tmp_path):
    audio = say("in nineteen eighty, eighty four we met blorvish at the station", tmp_path)
    found = find_disfluencies(audio, "In 1984 we met Blorvish at the station")
    assert [(event.type, event.word) for event in found.events] == [(Kind.WORD_REPETITION, "1984")]
    assert read(found) == "in 1984 we met blorvish at the station"
    assert {word.word: word.mark for word in found.words if word.mark} == {"blorvish": "unknown"}


def followed(audio, text):
    analyser = default_analyser()
    return follow(analyse(audio, analyser), parse_prompt(text, analyser), analyser)


def test_the_search_goes_back_over_a_phrase_said_twice_without_a_pause():
    start, end = take("turn").start, take("left").end
    reading = followed(np.concatenate([CLEAN[:end], CLEAN[start:]]), TEXT)
    begun = [reading.prompt[place].spelling for place in reading.words[reading.tries[:, 0]]]
    assert " ".join(begun) == TEXT.replace("turn left", "turn left turn left")
    assert reading.abandoned.ravel() == pytest.approx([100 * start / RATE, 100 * end / RATE], abs=8)


def test_a_word_without_phones_and_a_long_silence_lose_no_word():
    audio = np.concatenate([CLEAN, hush(12).astype(np.int16), CLEAN])
    text = f"{TEXT} {TEXT.replace('meters', 'метров')}"
    assert read(find_disfluencies(audio, text)) == text


def test_the_wrong_prompt_is_reported_and_set_aside(caplog):
    audio, truth, _ = stuttered(Kind.SOUND_REPETITION)
    found = find_disfluencies(audio, "she sells shiny shoes by a sunny sea shore")
    assert "does not follow the prompt" in caplog.text
    assert matches([truth], found.events)


def test_a_long_reading_that_jumps_far_ahead_in_its_prompt():
    once, truth, _ = stuttered(Kind.WORD_REPETITION)
    unread = "purple elephants visit us every June. " * 60
    found = find_disfluencies(np.tile(once, 14), unread + f"{TEXT}. " * 14 + unread)
    seconds = len(once) / RATE
    truths = [TrueEvent(truth.kind, (truth.start + i * seconds, truth.end + i * seconds)) for i in range(14)]
    assert len(matches(truths, found.events)) == len(found.events) == 14
    assert read(found) == " ".join([TEXT] * 14)


@both_ways
@pytest.mark.parametrize("audio", [np.zeros(0), np.zeros(3), np.zeros(2 * RATE), hush(3) / 1000], ids=len)
def test_no_speech_gives_no_events_and_no_rate(audio, text, caplog):
    found = find_disfluencies(audio, text)
    assert (found.events, found.words) == ((), ())
    assert astuple(found.summary) == (0.0 if len(audio) else None, None, None, None)
    assert "No speech" in caplog.text


@seeded
@pytest.mark.filterwarnings("error")
@given(st.lists(st.tuples(st.integers(0, len(CLEAN)), st.integers(1, 9000)), min_size=1, max_size=5), st.booleans())
def test_any_jumble_gives_ordered_events_within_the_audio(pieces, prompted):
    audio = np.concatenate([CLEAN[start : start + length] for start, length in pieces])
    found = find_disfluencies(audio, TEXT if prompted else None, threshold=0.05)
    times = [0, *(time for event in found.events for time in (event.start, event.end)), found.seconds + 0.01]
    assert times == sorted(times)
    assert all(0.05 <= event.confidence <= 1 and event.start < event.end for event in found.events)
    assert 0 <= (found.summary.share_of_words_affected or 0) <= 1


def test_decoding_does_not_import_it():
    code = "import sys, sphinx_confidence.decoder.decoder, sphinx_confidence.api.transcription; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert "sphinx_confidence.confidence.scorer" in modules
    assert "disfluency" not in modules
