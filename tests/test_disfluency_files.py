"""The disfluency command, its model file, and fitting one."""

import json
import runpy
import shutil
from dataclasses import asdict, replace

import pytest
import soundfile
from click.testing import CliRunner
from material import command, corpus_rows, needs_corpus, write_manifest
from praatio import textgrid
from robot_task import ROOT
from stuttering import HELLO, TEXT, both_ways, hello, stuttered

from sphinx_confidence.disfluency import Kind, find_disfluencies, fit
from sphinx_confidence.disfluency.frames import RATE, default_analyser
from sphinx_confidence.disfluency.model import default_path, read_model, write_model
from sphinx_confidence.disfluency.synthetic.examples import edited
from sphinx_confidence.disfluency.synthetic.matching import matches
from sphinx_confidence.errors import InputError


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
