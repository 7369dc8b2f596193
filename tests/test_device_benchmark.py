"""benchmarks/device.py, on a few seconds of synthetic speech."""

import json

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from benchmarks import device

from support.robot_task import RATE
from support.voice_task import CHATTER, DOOR, WAKE, needs_flite, say

HUM = np.sin(2 * np.pi * 60 * np.arange(RATE) / RATE) / 10

pytestmark = needs_flite


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"wakes": WAKE, "commands": DOOR, "talk": CHATTER, "noise": ""}.items():
        soundfile.write(f"{name}.wav", say(text, "slt" if name == "talk" else "rms") if text else HUM, RATE)
        (tmp_path / name).write_text(json.dumps({"audio_filepath": f"{name}.wav", "text": text}))
    return lambda line: json.loads(CliRunner().invoke(device.main, line, catch_exceptions=False).stdout)


def test_television(run):
    figures = run("television wakes commands talk noise --minutes 0.1")
    assert (figures["n"], figures["woken"], figures["wrong"]) == (1, 1, 0)


def test_waking(run):
    figures = run("waking wakes noise talk --minutes 0.02")
    assert figures["0.5"] == {"missed": 0, "false_per_hour": 0}
    assert figures["cpu"] > 0 < figures["stock_cpu"]
