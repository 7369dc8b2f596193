"""`Listener`, on synthetic speech."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import zip_longest

import numpy as np
import pytest
import soxr
from scipy.ndimage import maximum_filter1d

from sphinx_confidence import Decoder, InputError, Listener, transcribe
from sphinx_confidence.acoustics.frontend import FrontEnd
from sphinx_confidence.api.listener import WakeListener
from sphinx_confidence.api.streams import LiveDecoder
from sphinx_confidence.api.transcription import Progress, Splitter
from sphinx_confidence.confidence.modelfile import model_for
from sphinx_confidence.confidence.scorer import Scorer

from support.leaks import bytes_left_behind
from support.material import grammar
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


def test_a_command_ends_in_noise_that_never_pauses(waking):
    audio = scene(0.5, f"{WAKE} {LIGHT}", 3)
    time = np.arange(len(audio)) / RATE
    audio += (np.sin(2 * np.pi * 300 * time) * 400 * (time % 0.3 < 0.2)).astype(np.int16)
    assert set(Splitter(RATE).feed(audio)) == {Progress.OPEN}  # so the endpointer finds no pause
    assert texts(waking.feed(audio)) == [WAKE, LIGHT]
    waking.reset()


@pytest.mark.parametrize("gap", [0.43, 0.46, 0.49, 0.52, 0.55])
def test_a_command_keeps_its_first_sound_after_a_pause_that_only_just_ends_a_stretch(plain, gap):
    results = hear(plain, scene(0.5, LIGHT, gap, DOOR, 1))
    onset = 0.5 + len(say(LIGHT)) / RATE + gap
    assert all(not onset - 0.05 < edge < onset + 0.5 for result in results for edge in (result.start, result.end))


def test_a_longer_pause_keeps_a_halting_command_together():
    assert texts(hear(Listener(pause=1.5, **HOUSE), scene(1, "turn on", 0.9, "the light", 2))) == [LIGHT]


def listening(folder, rule, *arguments, **options):
    path = folder / "commands.gram"
    path.write_text(grammar(rule))
    return Listener(*arguments, jsgf=path, **options)


def accepted(results):
    return [result.text for result in results if result.verdict == "accept"]


@pytest.mark.parametrize("gap", [0.3, 0.6, 1.5])
@pytest.mark.parametrize("breath", [0.01, 0.3])
@pytest.mark.parametrize("word", ["don't", "never"])
def test_a_short_word_before_the_command_is_not_dropped(waking, word, breath, gap):
    assert accepted(hear(waking, scene(0.5, WAKE, breath, word, gap, DOOR, 1))) == [WAKE]


def test_a_short_word_is_judged_with_the_command_without_a_wake_phrase_too(plain):
    assert accepted(hear(plain, scene(0.5, "never", 0.6, DOOR, 1))) == []


def test_the_wait_is_long_only_where_the_grammar_can_go_on(tmp_path):
    listener = listening(tmp_path, "set a timer for an hour [and ten minutes]", ignore="please")
    (whole,) = listener.feed(scene(0.5, "please set a timer for an hour", 0.7, "and ten minutes", 0.48))
    assert whole.text == "please set a timer for an hour and ten minutes"
    assert listener.feed(scene(1, "set a timer for an hour", 0.8)) == []
    assert texts(listener.feed(hush(0.5))) == ["set a timer for an hour"]


def test_halting_talk_is_not_decoded_again_at_every_pause(plain, monkeypatch):
    ends, end = [], Decoder.end_utt
    monkeypatch.setattr(Decoder, "end_utt", lambda self: ends.append(end(self)))
    assert len(hear(plain, scene(*["fishing", 0.6] * 8))) == 1
    assert len(ends) <= 5


@pytest.fixture
def soft_is_background(monkeypatch, request):
    """Whatever the network, speech 12 dB under the loudest is another voice, in all frames or some of each hundred."""
    posteriors = Scorer.posteriors

    def with_background(scorer, snapshot):
        log_mel = FrontEnd(scorer.bank).feed(snapshot.samples, last=True)[: len(snapshot.log_mel)]
        level = maximum_filter1d(log_mel.max(axis=1), 15)
        is_behind = (level < level.max() - 2.8) & (np.arange(len(level)) % 100 < getattr(request, "param", 100))
        return replace(posteriors(scorer, snapshot), background=is_behind.astype(np.float32))

    monkeypatch.setattr(Scorer, "posteriors", with_background)


def with_television(audio):
    return audio + np.resize(say(CHATTER, "slt"), len(audio)) // 25


@pytest.mark.usefixtures("soft_is_background")
@pytest.mark.parametrize("gap", [0.1, 3])
def test_a_command_ends_when_its_speaker_stops_although_talk_goes_on(waking, gap):
    found = texts(waking.feed(with_television(scene(2, WAKE, gap, DOOR, 0.8))))
    waking.reset()
    assert found == [WAKE, DOOR]


@pytest.mark.parametrize("soft_is_background", [100, 60], indirect=True)
def test_a_television_gives_no_command(waking, soft_is_background):
    audio = scene(0.5, WAKE, 1, LIGHT, 1)
    audio[round(RATE * 1.2) + len(say(WAKE)) :] //= 15
    assert texts(hear(waking, audio)) == [WAKE]


@pytest.mark.parametrize("soft_is_background", [0], indirect=True)
def test_soft_talk_that_the_network_takes_for_the_speaker_does_not_use_up_the_call(waking, soft_is_background):
    talk = say(CHATTER, "slt") // 12
    clatter = np.sin(2 * np.pi * 300 * np.arange(2 * RATE) / RATE) * 400 * (np.arange(2 * RATE) % 4800 < 3200)
    audio = np.concatenate([scene(0.5, WAKE), talk[:RATE], clatter.astype(np.int16), scene(DOOR, 1.5)])
    assert texts(hear(waking, audio)) == [WAKE, DOOR]


@pytest.mark.usefixtures("soft_is_background")
def test_a_command_that_could_go_on_is_decoded_once_although_talk_does(tmp_path, monkeypatch):
    listener = listening(tmp_path, f"{DOOR} [and the window]", WAKE)
    results, result = [], Decoder.result
    monkeypatch.setattr(Decoder, "result", lambda self: results.append(result(self)) or results[-1])
    assert texts(listener.feed(with_television(scene(1, WAKE, 0.1, DOOR, 1.6)))) == [WAKE, DOOR]
    assert len(results) == 1


def test_a_command_is_not_cut_off_while_the_first_search_lags(waking, monkeypatch):
    monkeypatch.setattr(LiveDecoder, "settled_seconds", lambda self: 4.0)
    (_, command) = hear(waking, scene(0.5, WAKE, 0.5, f"{CHATTER} {LIGHT}", 1))
    assert command.end > len(scene(0.5, WAKE, 0.5, f"{CHATTER} {LIGHT}")) / RATE


@pytest.mark.usefixtures("soft_is_background")
def test_without_pauses_only_other_talk_ends_a_command():
    listener = Listener(pause=math.inf, **HOUSE)
    assert listener.feed(scene(0.5, "open", 1.5, "the door", 2)) == []
    assert texts(listener.close()) == [DOOR]
    assert texts(listener.feed(with_television(scene(0.3, DOOR, 3)))) == [DOOR]
    assert listener.close() == []


@pytest.mark.usefixtures("soft_is_background")
def test_long_talk_before_the_speaker_is_no_part_of_the_command():
    (command,) = hear(Listener(pause=math.inf, **HOUSE), with_television(scene(6, DOOR, 0.5)))
    assert (command.text, command.start) == (DOOR, pytest.approx(5, abs=0.3))


def test_any_of_several_phrases_wakes_but_no_part_of_one():
    listener = WakeListener(["hey jarvis", "Okay House"])
    for voice in ("slt", "rms"):
        said = scene(1, "hey jar", 1, "okay house", 1, "jarvis", 1, "hey jarvis", 1, "okay", 1, voice=voice)
        assert texts(hear(listener, said)) == ["okay house", "hey jarvis"]


def test_a_model_without_a_network_wakes_too(monkeypatch):
    def without_network(*arguments):
        model = model_for(*arguments)
        modes = {mode: fitted.portable() for mode, fitted in model.modes.items()}
        return replace(model, parts=replace(model.parts, network=None), modes=modes, corrected={})

    monkeypatch.setattr("sphinx_confidence.confidence.scorer.model_for", without_network)
    assert texts(hear(Listener(WAKE, **HOUSE), scene(0.5, CHATTER, 1, WAKE, 1, DOOR, 1))) == [WAKE, DOOR]


def test_an_answer_is_taken_under_its_own_search_and_without_the_wake_phrase(tmp_path):
    listener = listening(tmp_path, DOOR, WAKE)
    (tmp_path / "answer.gram").write_text(grammar("yes please | no thanks"))
    audio = scene(1, "yes please", 1, DOOR, 1, WAKE, 0.2, DOOR, 1)
    assert listener.feed(audio[: round(1.3 * RATE)]) == []
    listener.expect(jsgf=tmp_path / "answer.gram")  # the answer has begun
    assert accepted(listener.feed(audio[round(1.3 * RATE) :])) == ["yes please", WAKE, DOOR]

    listener.expect(jsgf=tmp_path / "answer.gram")
    (nothing,) = listener.feed(scene(10, "yes please", 1))
    assert (nothing.text, nothing.verdict) == ("", "reject")


def test_the_search_changes_in_mid_speech_and_a_broken_one_changes_nothing(tmp_path):
    listener = listening(tmp_path, "lock the door")
    audio = scene(0.5, LIGHT, 1, DOOR, 1)
    assert listener.feed(audio[: round(1.6 * RATE)]) == []
    listener.set_search(jsgf=HOUSE["jsgf"])
    with pytest.raises(InputError, match=r"missing\.gram"):
        listener.set_search(jsgf=tmp_path / "missing.gram")
    assert accepted(listener.feed(audio[round(1.6 * RATE) :])) == [LIGHT, DOOR]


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


@pytest.mark.parametrize(
    "bad", [{"sample_rate": 16}, {"sample_rate": "fast"}, {"wake": " "}, {"wake": []}, {"pause": 0}]
)
def test_bad_arguments(bad):
    with pytest.raises(InputError, match=next(iter(bad)).replace("_", " ")):
        Listener(**bad, **HOUSE)
