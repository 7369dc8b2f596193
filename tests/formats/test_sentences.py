"""Subtitles, and the manifest with a row for each sentence."""

import io
import json
import shutil
import subprocess
from dataclasses import replace
from html import unescape
from itertools import pairwise

import pytest
import srt
import webvtt
from hypothesis import given, settings
from hypothesis import strategies as st

from sphinx_confidence.formats.manifests import read_manifest
from sphinx_confidence.formats.outputs import WRITERS
from sphinx_confidence.formats.outputs.sentences import sentences, text_of
from sphinx_confidence.formats.recording import Transcript
from sphinx_confidence.records import ExtraSpeech, InputError, Result, Word

from support.material import command
from support.robot_task import CLIP, DICT


def reading(text):
    """Words of 0.3 s each, from 1 s on. "|" is a pause of 0.6 s, and "~word" was skipped."""
    words, now = [], 1.0
    for token in text.split():
        if token == "|":
            now += 0.6
        elif token.startswith("~"):
            words.append(Word("x", now, now, confidence=0.0, mark="skipped", written=token[1:]))
        else:
            words.append(Word("x", now, now + 0.3, confidence=0.9, written=token))
            now += 0.3
    return Result(tuple(words), end=now + 1)


def written(kind, *results, path=CLIP, **fields):
    out = io.StringIO()
    WRITERS[kind].write(Transcript(path, "hello.wav", iter(results), **fields), out)
    return out.getvalue()


def cues(*results):
    return [(c.start.total_seconds(), c.end.total_seconds(), c.content) for c in srt.parse(written("srt", *results))]


def rows(*results):
    return [json.loads(line) for line in written("nemo", *results).splitlines()]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It rained, | and we left. Why? | Nobody knows", ["It rained, and we left.", "Why?", "Nobody knows"]),
        ("Mr. J. Smith paid $3.50. So did I. Good.", ["Mr. J. Smith paid $3.50.", "So did I.", "Good."]),
        ("The U.S. Army left at 5 p.m. | We stayed.", ["The U.S. Army left at 5 p.m.", "We stayed."]),
        ('"Stop!" | he said. “No.” A well- known end.', ['"Stop!" he said.', "“No.”", "A well-known end."]),
        ("is it you? yes. good", ["is it you?", "yes.", "good"]),
        ("no marks, | only pauses here", ["no marks,", "only pauses here"]),
        ("", []),
    ],
)
def test_sentences(text, expected):
    assert [text_of(words) for words in sentences(reading(text).words)] == expected


def test_cues_break_at_sentences_pauses_and_commas_and_leave_out_skipped_words():
    text = "Go ~far on. ~Never ~said. | Wait | | for it. When the long evening had come at last, "
    found = cues(reading(text + "every passenger came out to look at the small green island."))
    assert found[:3] == [(1.0, 2.0, "Go on."), (2.2, 3.2, "Wait"), (3.7, 4.3, "for it.")]
    assert [text for *_, text in found[3:]] == [
        "When the long evening had come at last,",
        "every passenger came out to\nlook at the small green island.",
    ]


TOKENS = st.sampled_from(["a", "ferry", "extraordinarily", "Then", "end.", "yes,", "|", "~gone", "~Gone."])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(TOKENS, max_size=80))
def test_cues_are_readable_and_hold_each_spoken_word_once(tokens):
    result = reading(" ".join(tokens))
    found = cues(result)
    assert [word for *_, text in found for word in text.split()] == [token for token in tokens if token[0] not in "|~"]
    assert all(0 < end - start <= 7.5 and text.count("\n") <= 1 for start, end, text in found)
    assert all(len(line) <= 42 for *_, text in found for line in text.splitlines())
    assert all(before[1] <= after[0] for before, after in pairwise(found))
    assert [caption.text for caption in webvtt.from_string(written("vtt", result))] == [text for *_, text in found]


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
@pytest.mark.parametrize("kind", ["srt", "vtt"])
def test_a_player_takes_no_text_for_markup(kind):
    result = Result((Word("x", 1, 2, written="<i>R&D</i>\n\n--> {\\an8}up"),))
    convert = ["ffmpeg", "-v", "error", "-f", {"vtt": "webvtt"}.get(kind, kind), "-i", "-", "-f", "ass", "-"]
    played = subprocess.run(convert, input=written(kind, result), capture_output=True, encoding="utf-8", check=True)
    (cue,) = [line for line in played.stdout.splitlines() if line.startswith("Dialogue")]
    assert "0:00:01.00,0:00:02.30" in cue and "R&D" in unescape(cue) and cue.endswith("up")
    assert "{\\i1}" not in cue and ",{\\an8}" not in cue and " {\\an8}" not in cue


def test_a_row_is_sure_only_if_its_audio_says_its_text(caplog):
    result = reading("All right. | Not ~quite right. ~Never ~read. | Much | | more. | | | Fine again.")
    extra = ExtraSpeech(4.0, 4.5, ("AH",)), ExtraSpeech(5.8, 6.5, ("AH",))  # within a sentence, and between two
    assert [list(row.values())[1:] for row in rows(replace(result, extra_speech=extra))] == [
        [0.9, 0.8, "All right.", 0.81],
        [2.1, 0.8, "Not quite right.", 0],
        [3.3, 2.0, "Much more.", 0],
        [6.9, 0.8, "Fine again.", 0.81],
    ]
    assert "1 of 5 sentences were not spoken" in caplog.text


def test_rows_are_short_and_never_overlap():
    found = rows(reading("on and " * 2000 + "on."))
    assert sum(len(row["text"].split()) for row in found) == 4001
    assert all(10 < row["duration"] <= 30 for row in found)
    assert all(a["offset"] + a["duration"] <= b["offset"] + 1e-6 for a, b in pairwise(found))


def test_a_row_keeps_its_channel_and_needs_a_file(tmp_path):
    (tmp_path / "a.manifest").write_text(written("nemo", reading("Yes."), channel=1))
    assert [row.channel for row in read_manifest(tmp_path / "a.manifest")] == [1]
    with pytest.raises(InputError, match="standard input"):
        written("nemo", reading("Yes."), path=None)


def test_align_writes_subtitles_and_a_manifest_that_reads_back(tmp_path):
    text = "go forward ten meters and then turn left at the big house"
    for name in ("a.srt", "cuts/a.manifest"):
        command("align", CLIP, text, "--dict", DICT, "-o", tmp_path / name)
    assert " ".join(cue.content for cue in srt.parse((tmp_path / "a.srt").read_text())).split() == text.split()
    (row,) = read_manifest(tmp_path / "cuts/a.manifest")
    assert (row.path, row.text) == (CLIP, text)
    assert 2.5 < row.duration < 3.5 - row.offset
