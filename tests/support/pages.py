"""Made-up results for the transcript page, with audio of tones."""

import math
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from sphinx_confidence.formats.outputs import WRITERS
from sphinx_confidence.formats.recording import Transcript
from sphinx_confidence.records import (
    Alternative,
    Explanation,
    ExtraSpeech,
    FiredRule,
    Mode,
    OovRegion,
    Phone,
    Reason,
    Result,
    Thresholds,
    Verdict,
    Word,
)

RATE = 16000
# Sends what the page plays into a buffer, at the rate of a sound card.
RECORD = """
window.tape = new OfflineAudioContext(1, 48000, 48000);
tape.resume = () => {};
window.AudioContext = function () { return tape; };
"""
LOUD_SAMPLES = """
const done = arguments[0];
(async function wait() {
  if (!playback?.sources.size) return setTimeout(wait, 10);
  const samples = (await tape.startRendering()).getChannelData(0);
  done([...samples.keys()].filter((index) => Math.abs(samples[index]) > 0.25));
})();
"""


def phone(name, confidence=0.9, heard=None, start=2.0, end=2.1):
    return Phone(name, start, end, 0, 9, confidence, 1, 1, 1, (), (), heard)


def sure(word, start, end, **fields):
    return Word(word, start, end, confidence=0.95, verdict=Verdict.ACCEPT, **fields)


def skipped(word, time, **fields):
    return Word(word, time, time, confidence=0.0, verdict=Verdict.REJECT, mark="skipped", **fields)


REASONS = (Reason("lsr", "fit to the sound", -2.5, -1.25), Reason("log_phones", "number of phones", math.log(6), 0.5))
FOR = Word(
    "for",
    2.0,
    2.3,
    confidence=0.6,
    verdict=Verdict.CONFIRM,
    phones=(phone("F", 0.25), phone("AO", None)),
    explanation=Explanation((FiredRule("lsr is low", 0.8, 0.3),), REASONS),
    alternatives=(Alternative("forward", 0.3), Alternative("", 0.05)),
)
MET = Word("met", 20.8, 21.2, confidence=0.1, verdict=Verdict.REJECT, oov=True, oov_score=0.7)
THRESHOLDS = Thresholds(accept=0.7731, reject=0.3)
RESULTS = [
    Result((sure("go", 1.5, 2.0), FOR, Word("ten", 3.0, 3.5)), 1.0, 4.0, thresholds=THRESHOLDS),
    Result((MET,), 20.5, 22.0, oov_regions=(OovRegion(20.8, 21.2, 0, 0, ("M", "IY"), 0.7),), thresholds=THRESHOLDS),
]
THINK = (phone("TH", 0.1, "S"), phone("IH", 0.9, "IH"), phone("K", 0.2, ""))
READING = Result(
    (
        sure("i", 1.0, 1.5, written="I"),
        Word("think", 2.0, 2.3, confidence=0.1, verdict=Verdict.REJECT, phones=THINK, written="think,"),
        skipped("the", 2.3, written="the"),
        skipped("old", 2.3, written="old"),
        replace(FOR, word="75", start=2.4, end=3.0, written="75"),
        sure("well", 5.0, 5.2, written="well-"),
        sure("known", 5.2, 5.6, written="known."),
    ),
    end=6.0,
    mode=Mode.ALIGN,
    extra_speech=(ExtraSpeech(3.2, 4.7, ("AH", "M")),),
    thresholds=THRESHOLDS,
)


def write_tones(folder):
    """Silence, but for a tone during "for" and another during "met", which lies across two clips."""
    samples = np.zeros(45 * RATE)
    for word in FOR, MET:
        during = np.arange(round(word.start * RATE), round(word.end * RATE))
        samples[during] = 0.5 * np.sin(2 * np.pi * 500 * during / RATE)
    path = folder / "tones.wav"
    soundfile.write(path, samples, RATE)
    return path


def write_page(folder, path, results, name="page", **fields):
    with (folder / "page.html").open("w", encoding="utf-8") as out:
        WRITERS["html"].write(Transcript(path, str(path or name), iter(results), **fields), out)
    return folder / "page.html"


def assert_plays(browser, word):
    loud = np.array(browser.driver.execute_async_script(LOUD_SAMPLES)) / 48000
    assert loud[-1] - loud[0] == pytest.approx(word.end - word.start, abs=0.005)
    assert np.diff(loud).max() < 0.005
