import json
import shutil
import subprocess
from dataclasses import replace
from itertools import islice, pairwise, repeat

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from sphinx_confidence import InputError, transcribe
from sphinx_confidence.api.transcription import Progress, Splitter, join, split_at_pauses, stretches
from sphinx_confidence.batch.jobs import Batch
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.records import Mode, OovRegion, Result, Verdict, Word

from support.material import command
from support.robot_task import RATE, SAMPLES, hush
from support.voice_task import DOOR, HOUSE, LIGHT, needs_flite, say, scene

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


@needs_flite
@pytest.mark.parametrize("seed", range(40))
def test_no_cut_falls_in_speech_whatever_the_pause_the_level_and_the_noise(seed):
    """The phrases begin and end with soft sounds, and have no pause of their own."""
    rng = np.random.default_rng(seed)
    voice = rng.choice(["rms", "slt"])
    phrases = [say(text, voice) for text in rng.choice(["unlock", "half", "five", "six", "thanks", "no", DOOR], 12)]
    parts = [part for phrase in phrases for part in (np.zeros(round(rng.uniform(0.2, 0.9) * RATE)), phrase)]
    clean = np.concatenate(parts)
    audio = (rng.choice([1, 0.3, 0.05]) * (clean + rng.normal(0, rng.choice([0, 5, 50]), len(clean)))).astype(np.int16)
    found = bounds(split_at_pauses([audio], RATE))
    assert len(found) > 1
    for start, end in np.cumsum([len(part) for part in parts]).reshape(-1, 2):
        assert any(first <= start - 0.03 * RATE and end <= last for first, last in found), (start, end, found)


@pytest.mark.parametrize("pause", [0.16, 0.4, 1.0])
def test_no_cut_takes_back_what_was_certain(pause):
    talk = np.resize(SPEECH[RATE // 2 : RATE], 32 * RATE)
    splitter = Splitter(RATE, pause)
    certain = 0
    ends = []
    for progress in splitter.feed(np.concatenate([SPEECH, hush(0.5), SPEECH, hush(2), talk, hush(2)])):
        assert len(splitter.stretch.samples) >= certain
        certain = len(splitter.certain.samples) if progress is Progress.OPEN else 0
        ends.append(progress)
    assert set(ends) == set(Progress)


@needs_flite
@pytest.mark.parametrize("silence", [1, 31])
@pytest.mark.parametrize(("parts", "is_sentence"), [((LIGHT, 1, DOOR), False), (("turn on", 0.9, "the light"), True)])
@pytest.mark.usefixtures("no_workers")
def test_a_grammar_is_for_the_whole_file_whatever_its_length(tmp_path, parts, is_sentence, silence):
    path = tmp_path / "a.wav"
    soundfile.write(path, scene(0.5, *parts, silence), RATE)
    result = transcribe(path, **HOUSE)
    assert (result.verdict == "accept") == is_sentence
    arguments = ["transcribe", path, "--dict", HOUSE["dict"], "--jsgf", HOUSE["jsgf"], "--format", "json"]
    (line,) = map(json.loads, command(*arguments).stdout.splitlines())
    assert (line["t"], line["verdict"]) == (result.text, result.verdict)
    if not is_sentence:
        assert [json.loads(line)["t"] for line in command(*arguments, "--split").stdout.splitlines()] == [LIGHT, DOOR]


@needs_flite
@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
@pytest.mark.usefixtures("no_workers")
def test_the_chosen_sound_track_is_the_one_that_is_cut_and_decoded(tmp_path):
    for number, text in enumerate((LIGHT, DOOR)):
        soundfile.write(tmp_path / f"{number}.wav", scene(0.3, text, 0.3), RATE)
    subprocess.run("ffmpeg -i 0.wav -i 1.wav -map 0 -map 1 -c flac a.mka", shell=True, cwd=tmp_path, check=True)
    assert transcribe(tmp_path / "a.mka", track=1, **HOUSE).text == DOOR
    recordings = [Recording(tmp_path / "a.mka", "", track=1)]
    for work in (Batch(HOUSE, RATE, 1).transcribe(recordings), Batch(HOUSE, RATE).listen(recordings)):
        assert [result.text for _, results in work for result in results] == [DOOR]


def test_endless_audio_is_no_sentence_of_a_grammar():
    with pytest.raises(InputError, match=r"a\.wav: lasts over 10 minutes.*--split"):
        list(stretches(repeat(SPEECH), RATE, Mode.GRAMMAR, "a.wav"))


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
    hits = join([replace(part, mode=Mode.KEYWORD) for part in (first, second)])
    assert (hits.verdict, hits.confidence) == ("accept", 0.9)
    assert join([first]) == first
    assert join([Result(end=1), Result(start=2, end=3)]) == Result(end=3)
