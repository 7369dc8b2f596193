"""The networks' training audio and its frame labels: how they are stored, and where the labels come from."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.acoustics.network import Posteriors
from sphinx_confidence.acoustics.whisper import RATE, SHIFT, whisper_spectra
from sphinx_confidence.arrays import Floats, Ints, Samples, to_samples
from sphinx_confidence.evaluation.trials import Trial
from sphinx_confidence.formats.files import atomic_write
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.training.forced import UNLABELLED, ForcedAlignment, phone_means

PEAK_SAMPLE = 20000
TEACHER_SCALE = 255  # the root of a teacher's probability is kept in one byte, since there are millions of frames

BROAD_BANDS = 5
DECIBELS_PER_UNIT = 40  # of the spectra
ABOVE_THE_PAUSE = 4.0  # dB; a word's edge that is no louder than this, in any broad band, is pause
BELOW_THE_WORD = 42.0  # dB; and so is one that lies this far below the word's peak
PAUSE_FRAMES = (6, 20)  # the fewest and the most that show a pause's level
CLEARLY_HEARD = 0.5  # the mean probability of another phone, for a learner's word to count as misread
MISREAD_RATIO = 4.0  # and that as a multiple of the written phone's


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
        """[frame, output]: the roots of a teacher's probabilities, times TEACHER_SCALE. All 0 without a teacher."""
        return np.asarray(np.load(self.folder / "teacher.npy", "r+"))

    def samples(self, clip: Clip) -> Samples:
        return self.audio[clip.start * SHIFT :][: clip.frames * SHIFT]

    def teach(self, clip: Clip, heard: Posteriors) -> None:
        """Keeps a teacher's posteriors for the clip."""
        states, outputs = np.exp(heard.states), self.outputs
        # The networks of older model files use any of silence's states for a pause.
        is_silence = np.arange(outputs.states) // outputs.states_per_phone == outputs.silence
        pause = states[:, is_silence].sum(axis=1)
        states[:, is_silence] = 0
        states[:, outputs.pause] = pause
        speech = 1 - pause[:, None]  # a pause has no neighbours
        probabilities = np.hstack([states, np.exp(heard.left) * speech, np.exp(heard.right) * speech])
        self.teacher[clip.span] = np.round(TEACHER_SCALE * np.sqrt(probabilities.clip(0, 1)))

    def log_priors(self) -> Floats:
        """The states' shares of the labelled frames. No state is so rare that dividing by its share does harm."""
        states = self.labels[:, 0]
        counts = np.bincount(states[states != UNLABELLED], minlength=self.outputs.states)
        counts = counts + counts.mean() / 20
        return np.log(counts / counts.sum()).astype(np.float32)


def _whole_frames(samples: Samples) -> Samples:
    """The samples of the whole frames, scaled to one peak level."""
    signal = samples[: len(samples) // SHIFT * SHIFT].astype(np.float32)
    return to_samples(signal * (PEAK_SAMPLE / np.abs(signal).max(initial=1)))


def without_misread_words(alignment: ForcedAlignment, heard: Posteriors, states_per_phone: int) -> ForcedAlignment:
    """The alignment without labels on a word in which a network clearly hears another phone.

    A learner's text says "think" where the audio has "sink". A network that learns such labels comes to hear TH in
    every "sink", whoever says it.
    """
    labels, probabilities = alignment.labels.copy(), heard.phones(states_per_phone)
    for start, end in alignment.word_spans.tolist():
        phones, means = phone_means(labels[start:end, 0] // states_per_phone, probabilities[start:end])
        written = means[np.arange(len(phones)), phones.clip(0)]
        if (means.max(axis=1) > np.maximum(CLEARLY_HEARD, MISREAD_RATIO * written)).any():
            labels[start:end] = UNLABELLED
    return replace(alignment, labels=labels)


def write_labels(store: Store, clip: Clip, alignment: ForcedAlignment | None, frame_rate: int = 100) -> None:
    """Replaces the clip's labels. The alignment's frames may have another rate than the store's."""
    labels = store.labels[clip.span]
    labels[:] = UNLABELLED
    if not alignment:
        return
    numbers = np.full(len(alignment.labels), UNLABELLED)
    for number, (start, end) in enumerate(alignment.word_spans.tolist()):
        numbers[start:end] = number
    labels[:] = np.column_stack([alignment.labels, numbers]).take(clip.frames_at(frame_rate), axis=0, mode="clip")
    labels[labels[:, 0] == UNLABELLED] = UNLABELLED
    pause = store.outputs.pause, UNLABELLED, UNLABELLED, UNLABELLED
    labels[(labels[:, 0] != UNLABELLED) & (labels[:, 3] == UNLABELLED)] = pause
    spectra = whisper_spectra(store.samples(clip), clip.frames)
    levels = DECIBELS_PER_UNIT * spectra.reshape(clip.frames, BROAD_BANDS, -1).mean(axis=2)
    for step in (1, -1):
        _trim_onsets(labels[::step], levels[::step], pause, store.outputs.states_per_phone)


def _trim_onsets(labels: Ints, levels: Floats, pause: tuple[int, ...], per_phone: int) -> None:
    """Gives back to a pause the silent start of the word after it. Reversed arrays do the same for words' ends.

    Gaussians see several frames ahead through their deltas, so their first state takes up silence. A network learns
    that from them, and aligning again never undoes it.
    """
    is_pause = labels[:, 0] == pause[0]
    for start in (np.flatnonzero(is_pause[:-1] & (labels[1:, 3] >= 0)) + 1).tolist():
        paused = int(is_pause[max(start - PAUSE_FRAMES[1], 0) : start][::-1].cumprod().sum())
        if paused < min(PAUSE_FRAMES[0], start):
            continue
        word = levels[labels[:, 3] == labels[start, 3]]
        length = int((labels[start:, 0] // per_phone == labels[start, 0] // per_phone).cumprod().sum())
        edge = levels[start : start + max(length - per_phone - 1, 0)]
        is_quiet = (edge < np.median(levels[start - paused : start], axis=0) + ABOVE_THE_PAUSE).all(axis=1)
        silent = int((is_quiet | (edge.max(axis=1) < word.max() - BELOW_THE_WORD)).cumprod().sum())
        phone = labels[start : start + length]
        phone[silent:] = phone[np.linspace(0, length - 1, length - silent).round().astype(int)]
        phone[:silent] = pause
