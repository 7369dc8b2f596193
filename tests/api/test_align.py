"""`align` with texts that differ from the audio, which is synthetic."""

import json
import subprocess

import numpy as np
import pytest

from sphinx_confidence import Decoder, InputError, align
from sphinx_confidence.batch.jobs import align_recording
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.search import text as text_module

from support.material import command
from support.robot_task import CLIP, SAID, SAMPLES, decode, hush
from support.voice_task import needs_flite, scene

DIARY = [
    "A narrow path ran down to the river.",
    "Old willows leaned over the water.",
    "Emma unpacked the bread and the apples.",
    "Around noon a barge came slowly past.",
    "Its owner waved from the cabin roof.",
]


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
    assert unknown.confidence > 0.5 and (unknown.start, unknown.end) == pytest.approx((1.03, 1.39), abs=0.1)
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


@pytest.mark.parametrize("offset", [0.0, 0.05])
def test_the_chosen_sound_track_is_aligned(offset, tmp_path):
    path = tmp_path / "two.mka"
    tracks = ["-f", "lavfi", "-i", "anullsrc=d=4", "-i", CLIP, "-map", "0", "-map", "1", "-c:a", "flac"]
    subprocess.run(["ffmpeg", "-v", "error", *tracks, path], check=True)
    results = [align_recording({}, 16000, Recording(path, SAID, offset=offset, track=track)) for track in (0, 1)]
    assert [len(marks(result)) for result in results] == [12, 0]


def test_a_text_without_words_is_an_error():
    with pytest.raises(InputError, match="no words"):
        align(CLIP, " ... ")


def test_the_command_takes_words_or_a_file(tmp_path):
    (tmp_path / "text.txt").write_text(SAID.replace(" and", ",\r\n\r\nAnd"), encoding="utf-16")
    given = SAID.replace(" and", ", And"), tmp_path / "text.txt"
    lines = [command("align", CLIP, text, "--format", "json").stdout for text in given]
    assert lines[0] == lines[1] and json.loads(lines[0])["t"] == SAID
    assert "missing.txt" in command("align", CLIP, "missing.txt", code=1).stderr
    assert "is an input" in command("align", CLIP, tmp_path / "text.txt", "-o", tmp_path / "text.txt", code=1).stderr
    words = tmp_path / "words.dict"
    words.write_text("go G OW\n")
    assert (
        "is an input" in command("align", CLIP, "go", "--dict", words, "-o", words, "--format", "json", code=1).stderr
    )


@needs_flite
def test_no_sentence_is_lost_at_a_short_pause_in_long_audio():
    pauses = [0.45, 0.47, 0.49, 0.51] * 3
    lines = (DIARY * 3)[: len(pauses)]
    audio = scene(*(part for pair in zip(lines, pauses, strict=True) for part in pair))
    result = align(audio, " ".join(lines))
    assert result.end > 30 and not marks(result) and not result.extra_speech
    assert result.words[-1].end == pytest.approx(result.end - pauses[-1], abs=0.15)


@needs_flite
@pytest.mark.parametrize("kept", [0, 1], ids=["end", "start"])
def test_speech_that_the_text_lacks_is_reported_and_not_accepted(kept):
    result = align(scene(0.3, DIARY[0], 0.3, DIARY[1], 0.3), DIARY[kept])
    middle = len(scene(0.3, DIARY[0], 0.15)) / 16000
    assert not marks(result) and result.verdict == "reject"
    assert sum(part.end - part.start for part in result.extra_speech) > 1.5
    assert all((part.start < middle) == bool(kept) and part.phones for part in result.extra_speech)


@needs_flite
def test_a_misread_word_keeps_its_place_and_the_text_is_not_accepted():
    audio = scene(0.3, DIARY[2], 0.3)
    true, misread = align(audio, DIARY[2]), align(audio, DIARY[2].replace("bread", "cushions"))
    word = misread.words[3]
    assert true.verdict == "accept" != misread.verdict
    assert (word.word, word.verdict, word.mark) == ("cushions", "reject", None) and word.phones
    assert true.words[3].start - 0.1 < word.start < word.end < true.words[3].end + 0.1
    assert misread.words[1].verdict == misread.words[-1].verdict == "accept"


@needs_flite
@pytest.mark.parametrize("unread", [(8, 0), (0, 8), (8, 8)], ids=["before", "after", "around"])
def test_unread_pages_are_skipped(unread):
    before, after = (" ".join(DIARY[1:] * pages) for pages in unread)
    result = align(scene(0.3, DIARY[0], 0.3), f"{before} {DIARY[0]} {after}")
    assert " ".join(word.written for word in result.words if not word.mark) == DIARY[0]


def test_the_search_does_not_grow_with_text_that_is_out_of_reach(monkeypatch):
    sizes, viterbi = [], text_module.viterbi
    monkeypatch.setattr(text_module, "viterbi", lambda *args: sizes.append(len(args[0].columns)) or viterbi(*args))
    totals = []
    for pages in (20, 200):
        sizes.clear()
        assert not align(CLIP, SAID + " Quillan met Drovic there." * pages).words[0].mark
        totals.append(sum(sizes))
    assert totals[0] == totals[1]


@needs_flite
def test_numbers_are_checked_against_the_audio():
    audio = scene(0.3, "the third ticket cost forty dollars in nineteen sixty two", 0.3)
    assert align(audio, "The 3rd ticket cost $40 in 1962.").verdict == "accept"
    for text, wrong in (("The 3rd ticket cost $87 in 1962.", 4), ("The 3rd ticket cost $40 in 1955.", 6)):
        result = align(audio, text)
        assert result.verdict != "accept" and result.words[wrong].confidence < 0.5


@needs_flite
def test_names_outside_the_dictionary_are_checked_against_the_audio():
    audio = scene(0.3, "we drove to tarnwick last spring", 0.3)
    right, wrong = (align(audio, f"We drove to {name} last spring.").words[3] for name in ("Tarnwick", "Belmoshy"))
    assert right.mark == wrong.mark == "unknown"
    assert right.confidence > 0.5 and wrong.confidence < 0.3


@needs_flite
def test_text_as_people_type_it():
    audio = scene(0.3, "she isn't so naive about the well known floor at six p m", 0.3)
    result = align(audio, "<s> She isn\u2019t so na\u00efve about the well-known \ufb02oor [cough] at 6 p.m.")
    assert result.verdict == "accept" and "skipped" not in dict(marks(result)).values()
    assert [word.written for word in result.words[:4]] == ["She", "isn\u2019t", "so", "na\u00efve"]


def test_a_pronunciation_variant_in_the_text_is_the_one_that_is_used():
    words = align(CLIP, SAID.replace(" the ", " the(2) ")).words
    assert len(words) == 12 and [phone.name for phone in words[9].phones] == ["DH", "IY"]


def test_times_stand_at_the_middle_of_a_frames_window():
    words = align(SAMPLES, SAID).words
    times = [time for word in words for part in (word, *word.phones) for time in (part.start, part.end)]
    assert {round(1000 * time) % 10 for time in times} == {8}
