"""Texts that hold more than speech: subtitles, interviews, plays. The audio is synthetic."""

import io

import pytest
import srt

from sphinx_confidence import InputError, align
from sphinx_confidence.formats.outputs.sentences import sentences, text_of, write_srt
from sphinx_confidence.formats.recording import Transcript
from sphinx_confidence.lexicon.readings import expand

from support.robot_task import CLIP, SAID, hush
from support.voice_task import needs_flite, scene

SRT = "1\n00:00:01,000 --> 00:00:02,000\n{}\n\n2\n00:00:03,000 --> 00:00:04,000\n{}\n"
SCRIPTS = [
    SRT,
    "\ufeff[My film]\n\n" + SRT.replace("\n", "\r\n"),
    SRT.format('{{\\an8}}<font color="#fff">ANNA: {}</font>\n- [door slams]', "<i>{}</i>"),
    "WEBVTT\n\nNOTE a draft\n\nintro\n00:01.000 --> 00:02.000 align:start\n<v Anna B>{}\n\n00:03.000 --> 00:04.000\n{}",
    "HOST: {}\nGUEST 2: (laughs) {}",
    "HOST: {}\u00a0GUEST\u00a02 (softly): {}",
    "[00:01] Anna: {}\n[00:05] Dr. Bob Lee: (to Anna) {}",
    "Anna Lee  0:03\n{}\n\nspeaker_01  10:09\n{}",
    "0:03\n{}\n1:02:07 - {}",
    "[00:00.000 --> 00:05.000]  {}\n>> {} *sighs*",
    "ANNA.\n{}\n(She goes to the window, and looks out for a while.)\nANNA. {}\n[Exit, followed by the dog]\n",
    "1 {}\n2 {}\n3 [Selah]",
]


def written(text):
    return " ".join(expansion.written for expansion in expand(text))


@pytest.mark.parametrize("script", SCRIPTS)
def test_only_the_speech_is_left(script):
    assert written(script.format("Who is it?", "It is 2.")) == "Who is it? It is 2."


@pytest.mark.parametrize(
    "text",
    [
        "Warning: do not (ever) open it.",
        "Go on. (Do not stop.) It is *really* near.",
        "He said: go.\nShe said: stay.",
        "12:30 is too late.",
        "2 Eggs and\n3 Apples",
        "THE END: ALL GO HOME",
        "Take the pill\n(not the red one) at noon.",
    ],
)
def test_the_words_of_a_sentence_must_be_said(text):
    assert written(text) == " ".join(text.split())


def test_punctuation_outlasts_an_aside():
    assert written("[T]he end [cough], sir (he [sic] said) (laughs).") == "The end, sir (he said)."


def test_captions_that_roll_up_are_read_once():
    cues = ["go<00:00:01.000><c> on</c>", "go on", "go on\nand<00:00:03.000><c> on</c>"]
    text = "WEBVTT\n" + "".join(f"\n00:00:0{i}.000 --> 00:00:0{i + 1}.000\n{cue}\n" for i, cue in enumerate(cues))
    assert written(text) == "go on and on"


def test_damaged_subtitles_are_refused():
    with pytest.raises(InputError, match="subtitles are damaged"):
        expand("1\n00:00:01,000 --> 5\nGo on\n")


def test_a_faultless_reading_loses_nothing_to_its_script():
    lines = "Go forward ten meters.", "And then turn left at the big house."
    clean = align(CLIP, "\n\n".join(lines))
    for script in (SCRIPTS[2], SCRIPTS[4], SCRIPTS[6], "A: {}\nQ: {} [house]"):
        assert align(CLIP, script.format(*lines)) == clean


@pytest.mark.parametrize("text", ["GO: forward ten meters [and then turn left] at the big [house]", f"({SAID})"])
def test_an_aside_that_was_spoken_stays(text):
    result = align(CLIP, text)
    assert text_of(result.words) == text and not any(word.mark for word in result.words)


def test_an_aside_excuses_neither_other_speech_nor_silence():
    assert align(CLIP, "Go forward ten meters [inaudible] at the big house").verdict == "reject"
    assert align(hush(1), "(go forward)").verdict == "reject"


@needs_flite
def test_signs_and_addresses_are_checked_against_the_audio():
    audio = scene(0.3, "send five to anna at example dot com today", 0.3)
    right = align(audio, text := "Send 5 to anna@example.com today.")
    assert (text_of(right.words), len(right.words), right.verdict) == (text, 5, "accept")
    for signed in ("-5", ".5", "5++"):
        assert align(audio, text.replace("5", signed)).verdict != "accept"


@pytest.mark.parametrize("script", ["{}\r\n \r\n[hums] {}", "ANNA: {}\nBOB: {}", SRT])
def test_no_sentence_runs_over_a_blank_line_or_a_turn(script):
    parts = ["Go forward ten\nmeters and then", "turn left at the big house"]
    for stop in ("", "."):
        found = sentences(align(CLIP, script.format(parts[0], parts[1] + stop)).words)
        assert list(map(text_of, found)) == ["Go forward ten meters and then", parts[1] + stop]


def test_a_cue_keeps_the_lines_of_verse():
    verse = "Go forward ten meters and then turn left\nAt the big house."
    out = io.StringIO()
    write_srt(Transcript(CLIP, "hello", [align(CLIP, verse)]), out)
    assert [cue.content for cue in srt.parse(out.getvalue())] == [verse]
