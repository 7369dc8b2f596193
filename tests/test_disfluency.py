"""All audio here is synthetic or edited, and none of it comes from a person who stutters."""

import json
import runpy
import shutil
import subprocess
import sys
from dataclasses import asdict, astuple, replace
from functools import cache
from itertools import pairwise, product

import numpy as np
import pytest
import soundfile
import soxr
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from material import command, corpus_rows, needs_corpus, write_manifest
from praatio import textgrid
from robot_task import ROOT

from sphinx_confidence.disfluency import Event, Kind, events, find_disfluencies, fit, repetitions, spans
from sphinx_confidence.disfluency.frames import RATE, analyse, default_analyser
from sphinx_confidence.disfluency.model import DisfluencyModel, Question, default_path, read_model, write_model
from sphinx_confidence.disfluency.pitch import track_pitch
from sphinx_confidence.disfluency.prompt import parse_prompt
from sphinx_confidence.disfluency.reading import follow
from sphinx_confidence.disfluency.synthetic import sounds
from sphinx_confidence.disfluency.synthetic.clips import clip
from sphinx_confidence.disfluency.synthetic.editor import Editor
from sphinx_confidence.disfluency.synthetic.examples import Example, Truth, by_speaker, edited
from sphinx_confidence.disfluency.synthetic.manners import FAST
from sphinx_confidence.disfluency.synthetic.matching import matches
from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.audio import read_audio
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.trials.decodes import Runner

HELLO = ROOT / "examples" / "hello.wav"
TEXT = "go forward ten meters and then turn left at the big house"
CLEAN = read_audio(HELLO, RATE)
seeded = settings(derandomize=True, deadline=None, max_examples=25)
both_ways = pytest.mark.parametrize("text", [TEXT, None], ids=["prompt", "no prompt"])
needs_flite = pytest.mark.skipif(not shutil.which("flite"), reason="needs flite")


@cache
def hello():
    """The recording with PocketSphinx's own alignment, which the detectors never see."""
    return next(by_speaker([Recording(HELLO, TEXT)], default_analyser().mdef.names, Runner().cache))


def take(word):
    return hello()[0].takes[TEXT.split().index(word)]


def hush(seconds):
    return np.random.default_rng(0).normal(0, 8, round(seconds * RATE))


def stuttered(kind):
    """Edits that share no code with those that the model was fitted on. Returns the audio, the event and its word."""

    def again(sound, speed):
        return np.concatenate([0.8 * soxr.resample(sound.astype(float), RATE * speed, RATE), hush(0.13)])

    if kind == Kind.SOUND_REPETITION:
        word, at, sound = "left", take("left").start, take("left").sound(0, 2)[:-300]  # "le-" is no word
        added = np.concatenate([again(sound, 1.04), again(sound, 0.95)])
    elif kind == Kind.WORD_REPETITION:
        word, at, added = "turn", take("turn").start, again(take("turn").sound(), 0.96)
    elif kind == Kind.PROLONGATION:
        word, at = "forward", sum(take("forward").edges[1:3]) // 2
        middle = CLEAN[at:][:640].astype(float)
        period = 70 + np.argmax([middle[:320] @ middle[lag : lag + 320] for lag in range(70, 300)])
        added = np.resize(middle[:period], RATE * 3 // 4 // period * period)
    else:
        word, at, added = "turn", take("turn").edges[1], hush(0.9)
    audio = np.concatenate([CLEAN[:at], added, CLEAN[at:]]).astype(np.int16)
    return audio, Truth(kind, (at / RATE, (at + len(added)) / RATE)), word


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
def test_a_held_sound_that_breaks_off_for_a_moment_is_one_event(text):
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
    return follow(analyse([audio], analyser), parse_prompt(text, analyser), analyser)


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


def judged(try_chance, rival, rival_span, rival_chance):
    """One try from frame 100 to 200 and one rival, with classifiers that give just these chances."""

    def one(start, end, chance):
        return spans.Candidates(np.array([start]), np.array([end]), {"chance": np.array([chance])})

    classifiers = dict.fromkeys(Question, lambda measures: measures["chance"])
    classifiers[Question.WHOLE_WORD] = lambda measures: np.array([0.9])
    found = {Question.TRY: one(100, 200, try_chance), Question(rival): one(*rival_span, rival_chance)}
    model = DisfluencyModel(classifiers, classifiers, 1.0, 0)
    return [(event.type, round(event.confidence, 2)) for event in events.judge(found, 300, None, model, 0.5)]


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ((0.4, Kind.BLOCK, (160, 200), 0.4), [(Kind.WORD_REPETITION, 0.64)]),
        ((0.48, Kind.BLOCK, (160, 200), 0.75), [(Kind.WORD_REPETITION, 0.87)]),
        ((0.2, Kind.BLOCK, (160, 200), 0.45), [(Kind.BLOCK, 0.56)]),
        ((0.6, Kind.PROLONGATION, (110, 150), 0.9), [(Kind.WORD_REPETITION, 0.96)]),
        ((0.6, Kind.PROLONGATION, (95, 205), 0.9), [(Kind.PROLONGATION, 0.9)]),
        ((0.4, Kind.BLOCK, (220, 260), 0.4), []),
    ],
)
def test_signs_in_one_place_add_up_and_a_repetition_owns_its_parts(case, expected):
    assert judged(*case) == expected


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
    truths = [Truth(truth.kind, (truth.start + i * seconds, truth.end + i * seconds)) for i in range(14)]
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


@pytest.mark.parametrize("hertz", [80, 130, 220, 380])
def test_pitch_is_that_of_a_tone_and_noise_is_not_voiced(hertz):
    tone = sum(np.sin(2 * np.pi * k * hertz * np.arange(RATE) / RATE) * 3000 / k for k in range(1, 9))
    pitch, voicing = track_pitch(np.append(tone, 100 * hush(1)).astype(np.int16), RATE, 200)
    assert 2 ** pitch[5:90] == pytest.approx(hertz, rel=0.03)
    assert voicing[5:90].min() > 0.9 > 0.6 > np.median(voicing[105:])


def test_warping_agrees_with_trying_every_path():
    speech = repetitions.Speech.of(analyse([CLEAN], default_analyser()))
    restart, length, weight = 40, 6, repetitions.SPECTRUM_WEIGHT

    def gain(moves):
        pairs = enumerate(restart + np.cumsum([0, *moves]), restart - length)
        return sum(
            (1 - weight) * speech.directions[i] @ speech.directions[j]
            + weight / (1 + np.sum((speech.cepstra[i] - speech.cepstra[j]) ** 2))
            for i, j in pairs
        ) - repetitions.WARP_COST * sum(move != 1 for move in moves)

    best = max(map(gain, product(range(3), repeat=length - 1)))
    assert repetitions._warp(speech, np.array([restart]))[length, 0, 0] == pytest.approx(best, rel=1e-4)


@seeded
@given(st.lists(st.booleans(), min_size=1, max_size=30))
def test_runs_cover_exactly_the_flags(flags):
    starts, ends = spans.runs(np.array(flags))
    assert spans.covered(starts, ends, len(flags)).tolist() == flags
    assert (starts[1:] > ends[:-1]).all()


def test_matching_uses_each_event_once_and_minds_the_type():
    truth = Truth(Kind.BLOCK, (1.0, 2.0))
    near, nearer, brief = (Event("block", 1.0, end, 0.9) for end in (1.5, 1.9, 1.2))
    other = Event("prolongation", 1.0, 2.0, 0.9)
    assert matches([truth], [near, nearer, other]) == [(truth, nearer)]
    assert matches([truth], [brief, other]) == []
    assert matches([truth], [other], same_type=False) == [(truth, other)]


def test_a_try_is_no_copy_and_a_gap_is_no_digital_silence():
    source, voice = hello()
    editor, word = Editor(source, voice, np.random.default_rng(1)), take("ten").sound()
    edit = editor.word_repetition(TEXT.split().index("ten"))
    for start, end in pairwise(edit.marks):
        sound = edit.sound[start:end]
        assert np.correlate(sound, word, "full").max() < 0.9 * np.linalg.norm(sound) * np.linalg.norm(word)
    assert np.count_nonzero(edit.sound == 0) < sounds.HOP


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
    truth = Truth(Kind.PROLONGATION, (4.0, 5.0))
    cut_short = 0
    for i in range(30):
        part = clip(Example(Recording(ROOT / f"{i}.wav", TEXT), ramp, [truth]))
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


def test_the_command_writes_the_events_in_each_format(tmp_path):
    audio, prompt = tmp_path / "a.wav", tmp_path / "prompt.txt"
    soundfile.write(audio, stuttered(Kind.WORD_REPETITION)[0], RATE)
    prompt.write_text(TEXT.replace(" and ", "\r\nand "), encoding="utf-16")
    found = find_disfluencies(audio, TEXT)
    [event] = found.events

    written = json.loads(command("disfluency", audio, "--text", prompt, "--format", "json").stdout)
    assert written["events"] == [asdict(event) | {"confidence": pytest.approx(event.confidence, rel=1e-4)}]
    assert written["summary"] == pytest.approx(asdict(found.summary), rel=1e-4)
    assert written["t"] == TEXT
    for name in ("a.TextGrid", "a.html"):
        command("disfluency", audio, "--text", TEXT, "-o", tmp_path / name)
    [interval] = textgrid.openTextgrid(tmp_path / "a.TextGrid", False).getTier("events").entries
    assert (interval.start, interval.end) == (event.start, event.end)
    for shown in (interval.label, (tmp_path / "a.html").read_text("utf-8"), command("disfluency", audio).stdout):
        assert "word repetition" in shown
    assert "(no events)" in command("disfluency", audio, "--threshold", 1).stdout


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ([HELLO, "--text", ""], 1, "the prompt has no words"),
        ([HELLO, "--text", " ... "], 1, "the prompt has no words"),
        ([HELLO, "--text", "a " * 1_100_000], 1, "longer than the limit"),
        ([HELLO, "--text", "missing.txt"], 1, "missing.txt: no such file"),
        ([HELLO, "--threshold", "nan"], 1, "the threshold is nan"),
        ([HELLO, "-o", "events.ctm"], 2, "cannot hold events"),
        (["missing.wav"], 1, "missing.wav"),
        ([ROOT / "LICENSE"], 1, "cannot be read as audio"),
        ([HELLO, "--disfluency-model", ROOT / "LICENSE"], 1, "no disfluency model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_a_message(arguments, code, message):
    assert message in command("disfluency", *arguments, code=code).stderr


def test_a_file_name_is_no_prompt():
    with pytest.raises(InputError, match="looks like a file's name"):
        find_disfluencies(HELLO, "prompt.txt")


def test_the_recording_is_never_overwritten(tmp_path):
    audio = shutil.copy(HELLO, tmp_path / "a.wav")
    assert "is an input" in command("disfluency", audio, "-o", audio, "--format", "json", code=1).stderr
    assert audio.read_bytes() == HELLO.read_bytes()


def test_the_model_file_survives_a_round_trip_and_damage_is_named(tmp_path):
    write_model(read_model(default_path()), path := tmp_path / "model.json")
    text = path.read_text()
    assert json.loads(text)["prompted"] == json.loads(default_path().read_text())["prompted"]
    for old, new, message in [
        ('"format": 2', '"format": 3', "format 3"),
        ('"fitted_with"', '"other"', "fitted_with"),
        ('"inputs": ["', '"inputs": ["x', "unknown"),
    ]:
        path.write_text(text.replace(old, new))
        with pytest.raises(InputError, match=message):
            find_disfluencies(HELLO, model=path)


def test_the_shipped_model_belongs_to_the_shipped_network():
    assert read_model(default_path()).fitted_with == default_analyser().network.layers.digest


def test_a_model_of_another_network_works_with_one_warning(tmp_path, caplog):
    write_model(replace(read_model(default_path()), fitted_with=1), path := tmp_path / "model.json")
    audio = stuttered(Kind.WORD_REPETITION)[0]
    first, second = (find_disfluencies(audio, TEXT, model=path) for _ in range(2))
    assert first == second == find_disfluencies(audio, TEXT)
    [warning] = [message for message in caplog.messages if str(path) in message]
    assert "python -m sphinx_confidence.disfluency.fit" in warning


@both_ways
def test_a_model_of_format_1_still_finds_an_event(text):
    audio, truth, _ = stuttered(Kind.WORD_REPETITION)
    found = find_disfluencies(audio, text, model=ROOT / "tests" / "data" / "format1" / "disfluency.json")
    assert matches([truth], found.events)


def test_too_little_speech_fits_no_model(tmp_path):
    manifest = write_manifest(tmp_path / "m.jsonl", [{"audio_filepath": str(HELLO), "text": TEXT}])
    result = CliRunner().invoke(fit.main, [str(manifest), "-o", str(tmp_path / "model.json")])
    assert (result.exit_code, "too few" in result.stderr) == (1, True)
    assert not (tmp_path / "model.json").exists()


@needs_corpus
def test_a_model_fitted_on_other_speech_finds_a_repetition(tmp_path):
    manifest = write_manifest(tmp_path / "m.jsonl", corpus_rows("train/audiobooks")[::55])
    CliRunner().invoke(fit.main, [str(manifest), "-o", str(tmp_path / "model.json")], catch_exceptions=False)
    audio, truth, _ = stuttered(Kind.WORD_REPETITION)
    assert matches([truth], find_disfluencies(audio, TEXT, model=tmp_path / "model.json").events, same_type=False)


def test_the_benchmark_counts_no_events_in_fluent_speech(tmp_path):
    manifest = str(write_manifest(tmp_path / "m.jsonl", [{"audio_filepath": str(HELLO), "text": TEXT}]))
    main = runpy.run_path(str(ROOT / "benchmarks" / "disfluency.py"))["main"]
    output = CliRunner().invoke(main, [manifest, manifest], catch_exceptions=False).stdout
    assert output.startswith(f"{len(edited(*hello()).truths)} events")
    assert "| m, without | 0.00 |" in output


def test_decoding_does_not_import_it():
    code = "import sys, sphinx_confidence.decoding.decoder, sphinx_confidence.api.transcription; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert "sphinx_confidence.scoring.scorer" in modules
    assert "disfluency" not in modules
