"""`Listener`, on synthetic speech."""

from concurrent.futures import ThreadPoolExecutor
from itertools import zip_longest

import numpy as np
import pytest
import soxr

from sphinx_confidence import Decoder, InputError, Listener, transcribe
from sphinx_confidence.api.listener import WakeListener

from support.leaks import bytes_left_behind
from support.robot_task import DICT, LM, RATE, SAID, SAMPLES, hush
from support.voice_task import CHATTER, DOOR, HOUSE, LIGHT, WAKE, chunks, needs_flite, say, scene

pytestmark = needs_flite


@pytest.fixture(scope="module")
def plain():
    return Listener(**HOUSE)


@pytest.fixture(scope="module")
def waking():
    return Listener(WAKE, **HOUSE)


def hear(listener, samples, size=2048):
    return [result for chunk in chunks(samples, size) for result in listener.feed(chunk)] + listener.close()


def texts(results):
    return [result.text for result in results]


def test_each_stretch_comes_when_it_ends_with_the_streams_times(plain):
    (first,) = plain.feed(scene(2, LIGHT, 1))
    assert plain.feed(say(DOOR)) == []
    (second,) = plain.close()
    assert [(result.text, result.verdict, result.provisional) for result in (first, second)] == [
        (LIGHT, "accept", False),
        (DOOR, "accept", False),
    ]
    assert first.words[0].start == pytest.approx(2, abs=0.15)
    assert second.words[0].start == pytest.approx(3 + len(say(LIGHT)) / RATE, abs=0.15)
    assert hear(plain, hush(3)) == plain.close() == []


@pytest.mark.parametrize("rate", [8000, 44100])
def test_neither_the_chunks_nor_earlier_streams_matter(rate):
    listener = Listener(sample_rate=rate, **HOUSE)
    audio = soxr.resample(scene(1, LIGHT, 1), RATE, rate)
    whole = hear(listener, audio, size=10**7)
    assert texts(whole) == [LIGHT]
    assert whole[0].words[0].start == pytest.approx(1, abs=0.15)
    listener.feed(audio[: 2 * rate])
    listener.reset()
    assert hear(listener, audio, size=333) == whole


def test_streaming_is_as_sure_as_decoding_whole_on_a_quiet_muffled_microphone():
    muffled = (np.convolve(SAMPLES, np.hanning(9), "same") / 60).astype(np.int16)
    (streamed,) = hear(Listener(dict=DICT, lm=LM), muffled)
    whole = transcribe(muffled, dict=DICT, lm=LM)
    assert streamed.text == whole.text == SAID
    assert streamed.expected_accuracy > whole.expected_accuracy - 0.05


def test_most_of_the_audio_is_decoded_while_it_is_spoken(monkeypatch):
    taken, process = [], Decoder.process_raw
    monkeypatch.setattr(Decoder, "process_raw", lambda self, data, **k: taken.append(data) or process(self, data, **k))
    assert Listener(dict=DICT, lm=LM).feed(SAMPLES[: 3 * RATE]) == []
    assert sum(map(len, taken)) > 2 * 2.8 * RATE


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ((1, f"{WAKE} {LIGHT}", 1), [WAKE, LIGHT]),
        ((WAKE, 3, DOOR), [WAKE, DOOR]),
        ((1, DOOR, 1, CHATTER, 1, WAKE, 1, LIGHT, 1, DOOR, 1), [WAKE, LIGHT]),
        ((1, WAKE, 7, DOOR, 1), [WAKE]),
        ((1, WAKE, 1, f"{WAKE} {DOOR}", 1), [WAKE, WAKE, DOOR]),
        ((1, WAKE), [WAKE]),
    ],
    ids=["one breath", "after a pause", "nothing else", "too late", "called twice", "at the very end"],
)
def test_waking(waking, parts, expected):
    results = hear(waking, scene(*parts))
    assert texts(results) == expected
    assert [result.mode for result in results] == ["keyword" if text == WAKE else "grammar" for text in expected]
    assert all(result.verdict != "reject" and not result.provisional for result in results)


def test_the_hit_comes_before_the_command_has_ended(waking):
    (hit,) = waking.feed(scene(1, f"{WAKE} {LIGHT}")[: -RATE // 2])
    waking.reset()
    assert (hit.verdict, hit.start) == ("accept", pytest.approx(1, abs=0.15))


def test_talk_after_the_wake_word_is_rejected_but_a_click_is_passed_over(waking):
    assert [result.verdict for result in hear(waking, scene(1, WAKE, 1, CHATTER, 1))] == ["accept", "reject"]
    click = np.random.default_rng(0).normal(0, 3000, RATE // 6).astype(np.int16)
    assert texts(hear(waking, np.concatenate([scene(1, WAKE, 1), click, scene(1, DOOR, 1)]))) == [WAKE, DOOR]


def test_a_command_ends_in_noise_that_never_pauses(waking, plain):
    audio = scene(0.5, f"{WAKE} {LIGHT}", 3)
    time = np.arange(len(audio)) / RATE
    audio += (np.sin(2 * np.pi * 300 * time) * 400 * (time % 0.3 < 0.2)).astype(np.int16)
    assert plain.feed(audio) == []  # so the endpointer finds no pause
    plain.reset()
    assert texts(waking.feed(audio)) == [WAKE, LIGHT]
    waking.reset()


@pytest.mark.parametrize("gap", [0.43, 0.46, 0.49, 0.52, 0.55])
def test_a_command_keeps_its_first_sound_after_a_pause_that_only_just_ends_a_stretch(plain, gap):
    results = hear(plain, scene(0.5, LIGHT, gap, DOOR, 1))
    onset = 0.5 + len(say(LIGHT)) / RATE + gap
    assert all(not onset - 0.05 < edge < onset + 0.5 for result in results for edge in (result.start, result.end))


def test_a_longer_pause_keeps_a_halting_command_together():
    assert texts(hear(Listener(pause=1.5, **HOUSE), scene(1, "turn on", 0.9, "the light", 2))) == [LIGHT]


def test_talk_without_a_pause_is_cut_and_no_hit_comes_twice():
    talk = np.tile(say(CHATTER), 15)[: 31 * RATE]
    audio = np.concatenate([talk, say(WAKE), talk[: 2 * RATE]])
    (hit,) = hear(WakeListener(WAKE, dict=HOUSE["dict"]), audio)
    assert hit.start == pytest.approx(31, abs=0.2)


def test_listeners_do_not_disturb_one_another(plain):
    audio = [scene(0.5, LIGHT, 1), scene(0.2, DOOR, 1) // 4]
    alone = [hear(plain, samples) for samples in audio]
    listeners = [plain, Listener(**HOUSE)]
    interleaved = [[], []]
    for turn in zip_longest(*map(chunks, audio), fillvalue=b""):
        for listener, chunk, results in zip(listeners, turn, interleaved, strict=True):
            results += listener.feed(chunk)
    assert interleaved == alone
    for listener in listeners:
        listener.reset()
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(hear, listeners, audio)) == alone


def test_memory_does_not_grow(waking):
    audio = scene(1, f"{WAKE} {DOOR}", 8)
    counts = []
    growth = bytes_left_behind(lambda: counts.append(len(waking.feed(audio))), rounds=3)
    waking.reset()
    assert counts == [2] * 4
    assert growth < 25_000  # a round's audio is 350,000 bytes


@pytest.mark.parametrize("chunk", [np.zeros(100, np.float32), np.zeros((100, 2), np.int16), np.zeros(100, np.int32)])
def test_other_samples_are_refused(plain, chunk):
    with pytest.raises(InputError, match="int16 samples of one channel"):
        plain.feed(chunk)


def test_any_buffer_of_samples_is_taken(plain):
    audio = scene(0.3, DOOR)
    for chunk in (bytearray(audio.tobytes()), audio[:, None], audio.astype(">i2"), np.repeat(audio, 2)[::2]):
        assert texts(plain.feed(chunk) + plain.close()) == [DOOR]


@pytest.mark.parametrize("bad", [{"sample_rate": 16}, {"sample_rate": "fast"}, {"wake": " "}, {"pause": 0}])
def test_bad_arguments(bad):
    with pytest.raises(InputError, match=next(iter(bad)).replace("_", " ")):
        Listener(**bad, **HOUSE)
