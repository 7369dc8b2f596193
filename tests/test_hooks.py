import re
import runpy
import sys
from types import ModuleType, SimpleNamespace

import numpy as np
import pocketsphinx
import pytest
import soundfile

from sphinx_confidence.decoder.starting import start_decoder

from support.robot_task import CLIP, DICT, GRAMMAR, LM, RATE, ROOT, SAID, SAMPLES, FakeMicrophone
from support.synthetic_corpus import errands, language_model, recorded
from support.voice_task import CHATTER, HOUSE, LIGHT, WAKE, needs_flite, scene


@pytest.fixture
def defaults():
    return {"en-us/en-us.lm.bin": LM, "en-us/cmudict-en-us.dict": DICT}


@pytest.fixture
def hook(monkeypatch, capsys, defaults):
    """Runs a script with the small task as PocketSphinx's default model, and returns the lines that it prints."""
    stock = pocketsphinx.get_model_path
    monkeypatch.setattr(pocketsphinx, "get_model_path", lambda name=None: defaults.get(name) or stock(name))
    monkeypatch.setattr("sphinx_confidence.decoder.starting._local", SimpleNamespace())
    monkeypatch.setitem(sys.modules, "sounddevice", SimpleNamespace(RawInputStream=FakeMicrophone))

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "hooks" / name), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    yield run
    pocketsphinx.__class__ = pocketsphinx.pocketsphinx.__class__ = ModuleType  # undoes install()


def test_the_readme_lists_every_script():
    listed = re.findall(r"^\| \[(\S+)\]", (ROOT / "hooks/README.md").read_text("utf-8"), re.M)
    assert sorted(listed) == sorted(path.name for path in (ROOT / "hooks").glob("*.py"))


def test_file(hook):
    rows = [line.split() for line in hook("audio_file.py", CLIP)]
    assert [row[1] for row in rows] == SAID.split()
    assert all(0 <= float(row[2]) <= 1 and row[3] in ("accept", "confirm", "reject") for row in rows)


def test_microphone(hook):
    (line,) = hook("microphone.py")
    assert [word.strip("[]") for word in line.split()][-6:] == SAID.split()[-6:]


def test_grammar_with_rejection(hook, tmp_path):
    soundfile.write(tmp_path / "noise.wav", np.random.default_rng(0).normal(0, 0.1, 2 * RATE), RATE)
    command, noise = hook("grammar_rejection.py", GRAMMAR, CLIP, tmp_path / "noise.wav")
    assert command == f"{CLIP}: {SAID}"
    assert noise.endswith("noise.wav: not a command")


def test_wake_word(hook):
    assert hook("wake_word.py", "Turn left") == ["awake: turn left"]


@needs_flite
def test_oov_run(hook, tmp_path, request):
    options = [f"--{name}={value}" for name, value in language_model(tmp_path, errands(100, seed=0)).items()]
    (audio := tmp_path / "audio").mkdir()
    recorded(audio, ["bring vishkozoo the red coat", "send vishkozoo my small map"])
    (folder := tmp_path / "run").mkdir()
    (folder / "words.txt").write_text("Vishkozoo\tV IH SH K AA Z UW\n")  # as after a review
    *changes, summary = hook("oov_run.py", audio, "--folder", folder, "--workers=1", *options)
    named = [line.split(".wav")[0] for line in changes if "vishkozoo" in line.split("-> ")[1]]
    assert len(set(named)) == 2
    assert summary == f"{len(changes)} places changed."
    assert (folder / "words.html").read_text().count('class="play"') >= 2
    request.applymarker(pytest.mark.xfail(reason="the name is heard twice in the first recording", strict=True))
    assert len(named) == 2


def test_speech_recognition(hook, tmp_path):
    pytest.importorskip("speech_recognition")
    soundfile.write(tmp_path / "start.wav", SAMPLES[: RATE * 3 // 2], RATE)  # it brings its own, large, model
    rows = [line.split() for line in hook("with_speech_recognition.py", tmp_path / "start.wav")]
    assert [row[0] for row in rows[:2]] == ["go", "forward"]
    assert all(0 <= float(row[1]) <= 1 for row in rows)


@needs_flite
@pytest.mark.parametrize(
    ("said", "thresholds", "printed"),
    [
        ([LIGHT], {}, [f"doing: {LIGHT}"]),
        ([CHATTER], {}, ["sorry, nothing done"]),
        ([LIGHT, 1, "yes"], {"accept": 1.0}, [f'did you mean "{LIGHT}"?', f"doing: {LIGHT}"]),
        ([LIGHT, 1, "no"], {"accept": 1.0}, [f'did you mean "{LIGHT}"?', "sorry, nothing done"]),
        ([LIGHT, 1, "no I said that yesterday"], {"accept": 1.0}, [f'did you mean "{LIGHT}"?', "sorry, nothing done"]),
        ([LIGHT, 9, "yes"], {"accept": 1.0}, [f'did you mean "{LIGHT}"?', "sorry, nothing done"]),
    ],
)
def test_voice_commands(hook, defaults, monkeypatch, said, thresholds, printed):
    def microphone(*arguments, **keywords):
        stream = FakeMicrophone(*arguments, **keywords)
        stream.left = scene(1, WAKE, 0.8, *said, 1.5)
        return stream

    def doubting(options):
        return start_decoder(options | thresholds if options["jsgf"] == HOUSE["jsgf"] else options)

    defaults["en-us/cmudict-en-us.dict"] = HOUSE["dict"]
    monkeypatch.setattr(sys.modules["sounddevice"], "RawInputStream", microphone)
    monkeypatch.setattr("sphinx_confidence.api.listener.start_decoder", doubting)
    lines = hook("voice_commands.py", WAKE, HOUSE["jsgf"])
    assert [line.removesuffix(" {'on': 'on'}") for line in lines] == ["listening", *printed]
