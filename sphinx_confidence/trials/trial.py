"""A trial is one recording, decoded in one way."""

import json
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sphinx_confidence.arrays import Samples
from sphinx_confidence.decoding.cache import shared
from sphinx_confidence.decoding.hook import Hook
from sphinx_confidence.decoding.starting import start_hook
from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.audio import read_audio
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.options import split_options
from sphinx_confidence.records import Mode
from sphinx_confidence.snapshot import Snapshot
from sphinx_confidence.trials import degrade
from sphinx_confidence.trials.cache import Cache, content_key, options_key
from sphinx_confidence.trials.packing import pack, unpack
from sphinx_confidence.trials.split import seed

LONGEST_SECONDS = 600  # each row is one utterance
CONDITIONS = ("clean", "noisy", "narrowband", "room", "telephone")  # that users may ask for; training has "talk" too
SOFTER = 0.25  # 12 dB

_last_samples: dict[str, Samples] = {}


@dataclass(frozen=True)
class Trial:
    recording: Recording
    options: Mapping[str, Any] = field(default_factory=dict)  # of `Decoder`
    search: tuple[Mode, str] | None = None  # for this trial alone: JSGF, a keyphrase list, or a text to align
    condition: str = "clean"
    chunk: int = 0  # bytes; 0 passes the whole utterance
    pieces: tuple[tuple[float, float], ...] = ()  # if any, only these spans of the recording, joined
    pauses: tuple[float, float] = (0.0, 0.0)  # seconds added before and after
    background: Recording | None = None  # the noise in a room, or the other voice's talk
    soft_until: float = 0.0  # seconds at the start that are said softly

    @property
    def search_options(self) -> dict[str, Any]:
        """Those that change what the decoder outputs."""
        ours, stock = split_options(dict(self.options))
        return stock | {"generic_oov": True} if ours.generic_oov else stock

    def audio_key(self) -> list[Any]:
        """The part of the recording that is used."""
        recording = self.recording
        part = recording.offset, recording.duration, recording.channel, recording.track
        return [content_key(recording.path), *part, self.pieces]

    def key(self) -> list[Any]:
        return [self._sound_key(), options_key(self.search_options), self.search, self.chunk]

    def samples(self, rate: int) -> Samples:
        """The audio in its condition. The last one is kept, as several searches in a row often share it."""
        key = json.dumps([self._sound_key(), rate])
        if (samples := _last_samples.get(key)) is None:
            samples = self._samples(rate)
            _last_samples.clear()
            _last_samples[key] = samples
        return samples

    def _sound_key(self) -> list[Any]:
        background = self.background and Trial(self.background).audio_key()
        return [self.audio_key(), self.condition, degrade.RECIPE, self.pauses, background, self.soft_until]

    def _samples(self, rate: int) -> Samples:
        recording = self.recording
        duration = min(recording.duration or 1e9, LONGEST_SECONDS + 1)
        samples = read_audio(
            recording.path, rate, recording.offset, duration, channel=recording.channel, track=recording.track
        )
        if len(samples) > LONGEST_SECONDS * rate:
            raise InputError(f"{recording.path}: over {LONGEST_SECONDS} s. List its parts, with offset and duration.")
        if soft := round(self.soft_until * rate):
            samples[:soft] = samples[:soft] * SOFTER
        if self.pieces:
            samples = np.concatenate([samples[round(start * rate) : round(end * rate)] for start, end in self.pieces])
        samples = np.pad(samples, [round(seconds * rate) for seconds in self.pauses])
        return samples if self.condition == "clean" or not len(samples) else self._degraded(samples, rate)

    def _degraded(self, samples: Samples, rate: int) -> Samples:
        rng = np.random.default_rng(seed(f"noise:{self.recording.name}:{len(samples)}"))
        if self.condition == "narrowband":
            return degrade.narrowband(samples, rate)
        if self.condition == "noisy":
            return degrade.noisy(samples, rate, rng)
        if self.condition == "telephone":
            return degrade.on_a_telephone(samples, rate, rng)
        background = Trial(self.background)._samples(rate) if self.background else samples[:0]
        return (degrade.behind_talk if self.condition == "talk" else degrade.in_a_room)(samples, rate, background, rng)


def hook_for(options: Mapping[str, Any]) -> Hook:
    """A decoder that takes snapshots and needs no confidence model. It is shared within the thread."""
    return shared(json.dumps(["hook", options_key(options)], sort_keys=True), lambda: start_hook(options))


def snapshots(trial: Trial, cache: Cache) -> list[Snapshot]:
    return unpack(cache.get(trial.key(), lambda: pack(decode(trial).snapshots())))


def decode(trial: Trial) -> Hook:
    """From a reset front end, so that the order of trials cannot matter."""
    hook = hook_for(trial.search_options)
    audio = trial.samples(int(hook.config["samprate"])).tobytes()
    if trial.search:
        _activate(hook, *trial.search)
    hook.reinit_feat()
    hook.start_utt()
    try:
        for start in range(0, len(audio), trial.chunk or len(audio) + 1):
            hook.process_raw(audio[start : start + (trial.chunk or len(audio))], full_utt=not trial.chunk)
    finally:
        hook.end_utt()
    return hook


def _activate(hook: Hook, mode: Mode, text: str) -> None:
    if mode == Mode.ALIGN:
        hook.set_align_text(text)
        return
    if mode == Mode.GRAMMAR:
        hook.add_jsgf_string("trial", text)
    elif mode == Mode.ALLPHONE:
        hook.add_allphone_file("trial")
    else:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "keyphrases").write_text(text, encoding="utf-8")
            hook.add_kws("trial", str(Path(folder, "keyphrases")))
    hook.activate_search("trial")
