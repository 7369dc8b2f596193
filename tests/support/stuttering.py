"""Synthetic speech with disfluencies edited in. None of it comes from a person who stutters."""

from functools import cache

import numpy as np
import pytest
import soxr
from hypothesis import settings

from recipes.disfluency.examples import TrueEvent, by_speaker
from sphinx_confidence.disfluency.frames import RATE, Kind, default_analyser
from sphinx_confidence.evaluation.trials import Runner
from sphinx_confidence.formats.audio import read_audio
from sphinx_confidence.formats.recording import Recording

from support.robot_task import ROOT

HELLO = ROOT / "examples" / "hello.wav"
TEXT = "go forward ten meters and then turn left at the big house"
CLEAN = read_audio(HELLO, RATE)
seeded = settings(derandomize=True, deadline=None, max_examples=25)
both_ways = pytest.mark.parametrize("text", [TEXT, None], ids=["prompt", "no prompt"])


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
    return audio, TrueEvent(kind, (at / RATE, (at + len(added)) / RATE)), word
