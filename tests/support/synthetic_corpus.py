"""Errands spoken by four of flite's voices, and small language models for them."""

import numpy as np
import soundfile
import soxr
from pocketsphinx.lm import ArpaBoLM

from sphinx_confidence.arrays import to_samples
from sphinx_confidence.evaluation.cache import Cache
from sphinx_confidence.evaluation.trials import with_words

from support.robot_task import RATE
from support.voice_task import scene

VOICES = ("rms", "slt", "awb", "kal16")
SLOTS = (
    ("bring", "send", "show", "give", "lend", "throw"),
    ("susan", "david", "helen", "martin", "george", "nancy"),
    ("the", "a", "my", "your", "that", "one"),
    ("red", "small", "heavy", "green", "broken", "cheap"),
    ("basket", "letter", "hammer", "coat", "bottle", "map"),
    ("today", "now", "again", "please", "soon", "first"),
)
WORDS = {word for slot in SLOTS for word in slot}


def errands(count, seed, choices=6):
    """Of the first `choices` words of each slot."""
    rng = np.random.default_rng(seed)
    return [" ".join(rng.choice(slot[:choices]) for slot in SLOTS) for _ in range(count)]


def take(text, number, noise=30):
    """The voices take turns, and each take has its own speed and noise."""
    rng = np.random.default_rng(number)
    clean = scene(0.25, text, 0.25, voice=VOICES[number % len(VOICES)]).astype(np.float32)
    samples = soxr.resample(clean, RATE * rng.uniform(0.93, 1.07), RATE)
    return to_samples(samples + rng.normal(0, noise, len(samples)))


def recorded(folder, texts):
    """The rows of a manifest. Each voice stands for two speakers."""
    rows = []
    for number, text in enumerate(texts):
        soundfile.write(path := folder / f"{number}.wav", take(text, number), RATE)
        rows.append({"audio_filepath": str(path), "text": text, "speaker": f"speaker {number % 8}"})
    return rows


def language_model(folder, sentences, more_words=()):
    """The options for a trigram of the sentences, with a dictionary that is quick to load."""
    model = ArpaBoLM(text="\n".join(sentences), add_start=True)
    model.compute()
    model.write_file(str(folder / "small.lm"))
    words = {*" ".join(sentences).split(), *more_words}
    return {"lm": str(folder / "small.lm"), "dict": with_words({}, words, Cache(folder / "words"))["dict"]}
