"""The training audio and its frame labels, end to end in files that all processes map into memory."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.acoustics.networks.posteriors import Posteriors
from sphinx_confidence.acoustics.networks.whisper import RATE, SHIFT
from sphinx_confidence.arrays import Floats, Ints, Samples, to_samples
from sphinx_confidence.formats.atomic import atomic_write
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.training.forced import UNLABELLED
from sphinx_confidence.trials.trial import Trial

PEAK = 20000
STEPS = 255  # the root of a teacher's probability is kept in one byte, since there are millions of frames


@dataclass(frozen=True)
class Outputs:
    """A network's columns: the base states, the phone before, the phone after, and the flag for background speech."""

    phones: int
    states_per_phone: int
    silence: int

    @classmethod
    def of(cls, mdef: ModelDefinition) -> "Outputs":
        return cls(len(mdef.names), mdef.states_per_phone, mdef.silence)

    @property
    def states(self) -> int:
        return self.phones * self.states_per_phone

    @property
    def pause(self) -> int:
        """The middle state of silence, which stands for all that is not speech."""
        return self.silence * self.states_per_phone + self.states_per_phone // 2

    @property
    def heads(self) -> list[int]:
        return [self.states, self.phones, self.phones, 1]


@dataclass(frozen=True)
class Source:
    """A recording, and its part in training."""

    recording: Recording
    is_noise: bool = False
    is_learner: bool = False  # the speaker may not have said the text as it is written
    held_out: bool = False  # the networks are checked on it, and never learn from it
    weight: float = 1.0  # how often it is drawn


@dataclass(frozen=True)
class Clip:
    """Where a source lies in the store."""

    start: int  # frame
    frames: int
    speaker: str
    is_noise: bool
    held_out: bool
    weight: float

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.frames)

    def frames_at(self, frame_rate: int) -> Ints:
        """[frame]: the same moment's frame at a decoder's rate."""
        return np.arange(self.frames) * frame_rate * SHIFT // RATE


@dataclass(frozen=True, eq=False)
class Store:
    """Clips at 16 kHz and 100 frames a second. Frame 0 is silence, and belongs to no clip."""

    folder: Path
    outputs: Outputs

    def __reduce__(self) -> tuple[type, tuple[Path, Outputs]]:
        return Store, (self.folder, self.outputs)  # a worker maps the files itself

    def fill(self, sources: Sequence[Source]) -> None:
        """Writes the audio, unless a finished store is there. Noise is labelled as a pause."""
        index = self.folder / "clips.json"
        if index.exists():
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        clips, start = [], 1
        with (self.folder / "audio").open("wb") as file:
            file.write(np.zeros(SHIFT, np.int16).data)
            for source in sources:
                samples = _whole_frames(Trial(source.recording).samples(RATE))
                file.write(samples.data)
                frames = len(samples) // SHIFT
                clips.append(
                    Clip(start, frames, source.recording.group, source.is_noise, source.held_out, source.weight)
                )
                start += frames
            file.write(np.zeros(2 * SHIFT, np.int16).data)
        labels = np.full((start, 4), UNLABELLED, dtype=np.int16)
        labels[0, 0] = self.outputs.pause
        for clip in clips:
            labels[clip.span, 0] = self.outputs.pause if clip.is_noise else UNLABELLED
        np.save(self.folder / "labels.npy", labels)
        np.lib.format.open_memmap(self.folder / "teacher.npy", "w+", np.uint8, (start, sum(self.outputs.heads) - 1))
        with atomic_write(index) as file:
            json.dump(list(map(asdict, clips)), file)

    @cached_property
    def clips(self) -> list[Clip]:
        return [Clip(**fields) for fields in json.loads((self.folder / "clips.json").read_text(encoding="utf-8"))]

    @cached_property
    def audio(self) -> Samples:
        return np.asarray(np.memmap(self.folder / "audio", np.int16, "r+"))

    @cached_property
    def labels(self) -> Ints:
        """[frame, (base state, phone before, phone after, the word's number)], from transcripts."""
        return np.asarray(np.load(self.folder / "labels.npy", "r+"))

    @cached_property
    def teacher(self) -> Ints:
        """[frame, output]: the roots of a teacher's probabilities, in STEPS. All 0 where none has listened."""
        return np.asarray(np.load(self.folder / "teacher.npy", "r+"))

    def samples(self, clip: Clip) -> Samples:
        return self.audio[clip.start * SHIFT :][: clip.frames * SHIFT]

    def teach(self, clip: Clip, heard: Posteriors) -> None:
        """Keeps a teacher's posteriors for the clip."""
        states = np.exp(heard.states)
        speech = 1 - states[:, self.outputs.pause, None]  # a pause has no neighbours
        probabilities = np.hstack([states, np.exp(heard.left) * speech, np.exp(heard.right) * speech])
        self.teacher[clip.span] = np.round(STEPS * np.sqrt(probabilities.clip(0, 1)))

    def log_priors(self) -> Floats:
        """The states' shares of the labelled frames. No state is so rare that dividing by its share does harm."""
        states = self.labels[:, 0]
        counts = np.bincount(states[states != UNLABELLED], minlength=self.outputs.states)
        counts = counts + counts.mean() / 20
        return np.log(counts / counts.sum()).astype(np.float32)


def _whole_frames(samples: Samples) -> Samples:
    """At one peak level."""
    signal = samples[: len(samples) // SHIFT * SHIFT].astype(np.float32)
    return to_samples(signal * (PEAK / np.abs(signal).max(initial=1)))
