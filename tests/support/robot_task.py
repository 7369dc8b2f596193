"""A twenty-word task that fits the synthetic example clip, so that decoding it costs next to nothing."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import soundfile

ROOT = Path(__file__).parents[2]
CLIP = ROOT / "examples" / "hello.wav"
SAID = "go forward ten meters and then turn left at the big house"
RATE = 16000
SAMPLES = soundfile.read(CLIP, dtype="int16")[0]
DICT, GRAMMAR, LM = (str(ROOT / "tests" / "data" / "robot" / f"robot.{kind}") for kind in ("dict", "gram", "lm"))


def hush(seconds):
    return np.random.default_rng(0).normal(0, 5, round(seconds * RATE)).astype(np.int16)


def decode(decoder, samples=SAMPLES):
    decoder.start_utt()
    decoder.process_raw(samples.tobytes(), full_utt=True)
    decoder.end_utt()
    return decoder


def python(*arguments, **keywords):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **keywords)


class FakeMicrophone:
    """Stands for `sounddevice.RawInputStream`: plays the clip between pauses, and then the user presses Ctrl-C."""

    def __init__(self, samplerate, channels, dtype, **_):
        assert (samplerate, channels, dtype) == (RATE, 1, "int16")
        self.left = np.concatenate([hush(1), SAMPLES, hush(1)])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def read(self, frames):
        if len(self.left) < frames:
            raise KeyboardInterrupt
        block, self.left = self.left[:frames], self.left[frames:]
        return block.tobytes(), False
