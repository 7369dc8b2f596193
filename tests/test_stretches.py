from dataclasses import replace
from itertools import islice, pairwise, repeat

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from robot_task import RATE, SAMPLES, hush

from sphinx_confidence.api.stretches import split_at_pauses, stretches
from sphinx_confidence.api.transcription import join
from sphinx_confidence.records import Mode, OovRegion, Result, Verdict, Word

LOUD = np.flatnonzero(np.abs(SAMPLES) > 500)
SPEECH = SAMPLES[LOUD[0] : LOUD[-1]]


def blocks(samples, size=10000):
    return (samples[start : start + size] for start in range(0, len(samples), size))


def bounds(found, rate=RATE):
    return [(round(s.start * rate), round(s.start * rate) + len(s.samples)) for s in found]


def test_short_audio_stays_whole():
    audio = np.concatenate([hush(3), SPEECH, hush(3), SPEECH])
    (stretch,) = stretches(blocks(audio), RATE)
    assert stretch.start == 0
    assert np.array_equal(stretch.samples, audio)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 3), min_size=1, max_size=12), st.integers(100, 70000))
def test_stretches_are_disjoint_slices_that_hold_all_the_speech(pauses, size):
    audio = np.concatenate([part for pause in pauses for part in (hush(pause), SPEECH)])
    found = list(split_at_pauses(blocks(audio, size), RATE))
    covered = np.zeros(len(audio), dtype=int)
    for stretch, (start, end) in zip(found, bounds(found), strict=True):
        assert np.array_equal(stretch.samples, audio[start:end])
        assert end - start <= 30 * RATE
        covered[start:end] += 1
    assert covered.max() == 1
    assert covered[np.abs(audio) > 100].all()
    assert bounds(found) == bounds(split_at_pauses([audio], RATE))


@pytest.mark.parametrize("rate", [8000, 11025, 16000, 44100])
def test_each_sentence_is_a_stretch_with_margins(rate):
    audio = soxr.resample(np.tile(np.concatenate([hush(2), SPEECH, hush(2)]), 6), RATE, rate)
    found = list(stretches(blocks(audio), rate))
    assert len(found) == 6
    for number, stretch in enumerate(found):
        onset = number * (4 + len(SPEECH) / RATE) + 2
        assert 0.1 < onset - stretch.start < 0.6
        assert 0.1 < stretch.start + len(stretch.samples) / rate - onset - len(SPEECH) / RATE < 1


@pytest.mark.parametrize("extra", [0, 1, 479])
def test_speech_that_runs_to_the_end_is_kept(extra):
    audio = np.concatenate([hush(30), SPEECH])[: 480 * 1050 + extra]  # stock loses a whole number of frames
    assert bounds(stretches(blocks(audio), RATE))[-1][1] == len(audio)


def test_a_word_of_a_fifth_of_a_second_is_kept():
    audio = np.concatenate([hush(20), SPEECH[: RATE // 5], hush(20)])
    ((start, end),) = bounds(stretches(blocks(audio), RATE))
    assert start < 20 * RATE < 20.2 * RATE < end


def test_speech_without_a_pause_is_cut_at_its_quietest_place():
    audio = np.resize(SPEECH[RATE // 2 : RATE], 70 * RATE)
    audio[22 * RATE : 22 * RATE + 2400] = 0
    found = bounds(stretches(blocks(audio), RATE))
    assert 22 * RATE < found[0][1] < 22 * RATE + 2400
    assert all(before[1] == after[0] for before, after in pairwise(found))
    assert found[-1][1] == len(audio)
    assert max(end - start for start, end in found) <= 30 * RATE


def test_an_endless_stream_is_split_as_it_comes():
    assert len(list(islice(stretches(repeat(np.concatenate([SPEECH, hush(1)])), RATE), 20))) == 20


def test_long_silence_is_one_empty_stretch():
    assert bounds(stretches(blocks(hush(40)), RATE)) == [(0, 0)]


def test_joining_shifts_regions_and_pools_the_figures():
    def result(text, start, confidence, verdict):
        words = tuple(Word(word, start + i, start + i + 1) for i, word in enumerate(text.split()))
        region = OovRegion(start, start + 1, 0, 0, ("AH",), 0.9)
        figures = {"confidence": confidence, "expected_accuracy": confidence, "verdict": verdict}
        return Result(words, start, start + len(words), oov_regions=(region,), **figures)

    first, second = result("a b c", 0, 0.9, Verdict.ACCEPT), result("d", 10, 0.1, Verdict.REJECT)
    whole = join([first, Result(start=5, end=6), second])
    assert (whole.text, whole.start, whole.end, whole.verdict) == ("a b c d", 0, 11, "confirm")
    assert [whole.words[region.first].word for region in whole.oov_regions] == ["a", "d"]
    assert (whole.confidence, whole.expected_accuracy) == pytest.approx((0.09, 0.7))
    assert join([first, first.shifted(5)]).verdict == "accept"
    assert join([replace(part, mode=Mode.KEYWORD) for part in (first, second)]).verdict == "accept"
    assert join([first]) == first
    assert join([Result(end=1), Result(start=2, end=3)]) == Result(end=3)
