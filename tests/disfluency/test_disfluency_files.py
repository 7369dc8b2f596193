"""The disfluency command, its model file, and fitting one."""

import json
import shutil
from dataclasses import asdict, replace

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from praatio import textgrid

from recipes.disfluency import fit
from recipes.disfluency.examples import matches
from sphinx_confidence.disfluency import find_disfluencies, with_words, words_read
from sphinx_confidence.disfluency.events import default_path, read_model
from sphinx_confidence.disfluency.frames import RATE, Kind, default_analyser
from sphinx_confidence.disfluency.prompt import Role, parse_prompt, spoken_words
from sphinx_confidence.disfluency.reading import PromptAlignment
from sphinx_confidence.formats.recording import Event
from sphinx_confidence.records import InputError

from support.material import command, corpus_rows, needs_corpus, write_manifest
from support.robot_task import ROOT
from support.stuttering import HELLO, TEXT, both_ways, stuttered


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


def reading_of(path):
    """A second for each step of the search's path: a word of TEXT, "<" for a restart, or "?" for other talk."""
    steps = path.split()
    roles = np.repeat([{"<": Role.RESTART, "?": Role.LOST}.get(step, Role.PHONE) for step in steps], 100)
    words = [steps[i + 1] if step == "<" else step for i, step in enumerate(steps)]
    places = np.repeat([-1 if word == "?" else TEXT.split().index(word) for word in words], 100)
    states = np.tile(np.arange(100), len(steps))
    prompt = spoken_words(parse_prompt(TEXT, default_analyser()), {})
    return PromptAlignment(prompt, roles, places, states, np.full(len(roles), 100), np.zeros(len(roles)))


@pytest.mark.parametrize(
    ("path", "kind", "start", "end", "word"),
    [
        ("go turn < forward ten meters and", Kind.PROLONGATION, 0.9, 2.0, "forward"),  # a visit four words ahead
        ("go forward ten < go meters and", Kind.PROLONGATION, 3.5, 5.0, "meters"),  # and one back
        ("go forward left < left < ten meters and", Kind.SOUND_REPETITION, 1.9, 5.0, "ten"),
        ("go forward ten < ten meters and", Kind.WORD_REPETITION, 1.9, 5.0, "ten"),  # it takes in the last try
        ("go forward ten < forward ten meters and", Kind.WORD_REPETITION, 0.9, 4.0, "forward"),
        ("go forward ten meters and", Kind.PROLONGATION, 1.5, 2.4, "ten"),
        ("go forward ten meters and", Kind.BLOCK, 1.5, 2.0, "ten"),
        ("go forward ? ? ten meters and", Kind.BLOCK, 2.5, 3.0, None),
    ],
)
def test_an_event_is_named_after_the_word_that_the_reader_has_come_to(path, kind, start, end, word):
    reading = reading_of(path)
    [event] = with_words([Event(kind, start, end, 0.9)], reading)
    assert event.word == word
    assert [(read.word, read.mark) for read in words_read(reading)] == [(said, None) for said in TEXT.split()[:5]]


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
    fit.write_model(read_model(default_path()), path := tmp_path / "model.json")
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
    assert read_model(default_path()).fitted_with == default_analyser().network.digest


def test_a_model_of_another_network_works_with_one_warning(tmp_path, caplog):
    fit.write_model(replace(read_model(default_path()), fitted_with=1), path := tmp_path / "model.json")
    audio = stuttered(Kind.WORD_REPETITION)[0]
    first, second = (find_disfluencies(audio, TEXT, model=path) for _ in range(2))
    assert first == second == find_disfluencies(audio, TEXT)
    [warning] = [message for message in caplog.messages if str(path) in message]
    assert "python -m recipes.disfluency.fit" in warning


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
