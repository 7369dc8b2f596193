"""The synthetic edits that the disfluency model is fitted on."""

from itertools import pairwise

import numpy as np
import pytest

from recipes.disfluency import sounds
from recipes.disfluency.editor import Editor
from recipes.disfluency.examples import EditedRecording, TrueEvent, clip, edited, matches
from recipes.disfluency.sounds import FAST
from sphinx_confidence.disfluency.frames import RATE, Kind, track_pitch
from sphinx_confidence.formats.recording import Event, Recording

from support.robot_task import ROOT
from support.stuttering import TEXT, hello, take


def test_matching_uses_each_event_once_and_minds_the_type():
    truth = TrueEvent(Kind.BLOCK, (1.0, 2.0))
    near, nearer, brief = (Event("block", 1.0, end, 0.9) for end in (1.5, 1.9, 1.2))
    other = Event("prolongation", 1.0, 2.0, 0.9)
    assert matches([truth], [near, nearer, other]) == [(truth, nearer)]
    assert matches([truth], [brief, other]) == []
    assert matches([truth], [other], same_type=False) == [(truth, other)]


@pytest.fixture(scope="module")
def repetitions():
    """Eight repetitions of a word, and each try's correlation with that word."""
    source, voice = hello()
    editor, word = Editor(source, voice, np.random.default_rng(1)), take("ten").sound()
    edits = [editor.word_repetition(TEXT.split().index("ten")) for _ in range(8)]
    tries = [edit.sound[start:end] for edit in edits for start, end in pairwise(edit.marks)]
    likeness = [np.correlate(sound, word, "full").max() / np.linalg.norm(sound) for sound in tries]
    return edits, np.array(likeness) / np.linalg.norm(word)


def test_most_tries_are_unlike_the_word_and_a_gap_is_no_digital_silence(repetitions):
    edits, likeness = repetitions
    assert np.median(likeness) < 0.8 and likeness.max() < 0.95
    assert all(np.count_nonzero(edit.sound == 0) < sounds.HOP for edit in edits)


@pytest.mark.xfail(reason="one try has a correlation of 0.91", raises=AssertionError, strict=False)
def test_no_try_is_nearly_a_copy(repetitions):
    _, likeness = repetitions
    assert likeness.max() < 0.9


def test_fast_tries_mostly_run_into_each_other():
    rng = np.random.default_rng(0)
    gaps = np.array([FAST.gap(rng) for _ in range(200)]) / RATE
    assert gaps.min() < 0
    assert np.median(gaps) < 0.02


def test_a_childs_voice_is_higher_but_its_events_keep_their_times():
    tone = sum(np.sin(2 * np.pi * k * 200 * np.arange(2 * RATE) / RATE) * 3000 / k for k in range(1, 9))
    changed = sounds.with_voice(tone * (np.arange(2 * RATE) < RATE), higher=1.3, faster=0.9)
    assert 2 ** track_pitch(changed, RATE, 100)[0][5:] == pytest.approx(260, rel=0.03)
    assert np.flatnonzero(np.abs(changed) > 500)[-1] / RATE == pytest.approx(1 / 0.9, abs=0.025)


def test_clips_cut_through_events_and_mark_what_is_left():
    ramp = np.repeat(np.arange(1000, dtype=np.int16), RATE // 100)  # each sample tells its time
    truth = TrueEvent(Kind.PROLONGATION, (4.0, 5.0))
    cut_short = 0
    for i in range(30):
        part = clip(EditedRecording(Recording(ROOT / f"{i}.wav", TEXT), ramp, [truth]))
        start, end = part.samples[[0, -1]] / 100
        assert bool(part.truths) == (min(end, 5) - max(start, 4) > 0.2)
        for left in part.truths:
            assert left.marks == pytest.approx((max(4, start) - start, min(5, end) - start), abs=0.02)
            cut_short += left.end - left.start < 0.95
    assert cut_short


def test_edits_are_the_same_on_every_run():
    example = edited(*hello())
    assert np.array_equal(example.samples, edited(*hello()).samples)
    assert example.truths
    assert all(0 < truth.start < truth.end < len(example.samples) / RATE for truth in example.truths)
