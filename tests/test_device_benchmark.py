"""benchmarks/device.py, on a few seconds of synthetic speech."""

import json

import numpy as np
import pytest
import soundfile

from benchmarks import device
from benchmarks.common import Run

from support.robot_task import RATE
from support.voice_task import CHATTER, WAKE, needs_flite, say, scene

HUM = np.sin(2 * np.pi * 60 * np.arange(RATE) / RATE) / 10
SLOTS = {"size": ["small", "large"], "roast": ["dark roast"], "shots": ["double shot"], "drink": ["coffee", "mocha"]}
SLOTS |= {"milk": ["milk"], "sugar": ["sugar"]}

pytestmark = needs_flite


def add(folder, name, audio, **row):
    folder.mkdir(exist_ok=True)
    soundfile.write(folder / f"{name}.wav", audio, RATE)
    (folder / f"{name}.jsonl").write_text(json.dumps({"audio_filepath": f"{name}.wav", **row}))


@pytest.fixture
def run(tmp_path):
    test = tmp_path / "test"
    add(test, "wakewords", say(WAKE), text=WAKE)
    add(test, "orders", say("give me a large coffee"), slots={"size": "large", "drink": "coffee"})
    add(test, "audiobooks", say(CHATTER, "slt"), text=CHATTER)
    add(test, "noise", HUM)
    setup = {"keyphrases": [WAKE, "okay house"], "slots": SLOTS, "order_noise": "noise.wav"}
    (test / "setup.json").write_text(json.dumps(setup))
    return Run(tmp_path)


def test_television(run):
    figures = device.television(run)
    assert (figures["n"], figures["woken"], figures["accepted_wrong"]) == (1, 1, 0)
    assert 0 < figures["seconds_to_answer"] < 2 and figures["cpu_ms_to_answer"] > 0


def test_hours_count_once_and_only_speech_whose_text_lacks_the_phrases(run):
    clip = scene(0.5, WAKE, 0.5)
    for name, text in zip(device.OTHER_SPEECH, ("Hello, computer!", "Okay house.", "yellow", "mellow"), strict=True):
        add(run.corpus / "train", name, clip, text=text)
    figures = device.overheard(run)
    assert figures["hours"] == pytest.approx(2 * len(clip) / RATE / 3600)
    assert figures["wakes"] == {WAKE: 2, "okay house": 0}


def test_waiting(run):
    assert device.waiting(run)["over_stock"] > 0
