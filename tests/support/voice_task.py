"""A wake phrase and a few commands, spoken by the flite synthesiser, with a dictionary that is quick to load."""

import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import soundfile

from support.robot_task import ROOT, hush

WAKE = "hello computer"
HOUSE = {"dict": str(ROOT / "tests/data/house/house.dict"), "jsgf": str(ROOT / "tests/data/house/house.gram")}
LIGHT = "turn on the light"
DOOR = "open the door"
CHATTER = "we should all go fishing on saturday"

needs_flite = pytest.mark.skipif(not shutil.which("flite"), reason="needs Debian's flite")


@cache
def say(text, voice="rms"):
    """16 kHz samples, without the silence at either end."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["flite", "-voice", voice, "-t", text, "-o", Path(folder, "a.wav")], check=True)
        samples = soundfile.read(Path(folder, "a.wav"), dtype="int16")[0]
    loud = np.flatnonzero(np.abs(samples) > 300)
    return samples[loud[0] : loud[-1]]


def scene(*parts, voice="rms"):
    """Texts are spoken, and numbers are seconds of a quiet room."""
    return np.concatenate([say(part, voice) if isinstance(part, str) else hush(part) for part in parts])


def chunks(samples, size=2048):
    data = samples.tobytes()
    return [data[start : start + size] for start in range(0, len(data), size)]
