"""Whole edited recordings with their true events, under several recording conditions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from sphinx_confidence.arrays import Samples, to_samples
from sphinx_confidence.disfluency.frames import RATE
from sphinx_confidence.disfluency.kinds import Kind
from sphinx_confidence.disfluency.synthetic.editor import Edit, Editor
from sphinx_confidence.disfluency.synthetic.sounds import SPLICE, samples, splice, with_voice
from sphinx_confidence.disfluency.synthetic.takes import Source, Voice, load_source
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.trials import degrade
from sphinx_confidence.trials.cache import Cache
from sphinx_confidence.trials.split import seed

WORDS_PER_EVENT = 7
WORDS_PER_DECOY = 8
PAUSES_RECUT = 0.4
ATTEMPTS = 20  # to find a word that suits an edit
APART = samples(0.25)  # between events
# Shares of the recordings.
NOISY = 0.35
NARROWBAND = 0.08
CHILD = 0.2
OTHER_SPEED = 0.25


@dataclass(frozen=True)
class Truth:
    kind: Kind
    marks: tuple[float, ...]  # seconds: its start, the start of each further try, and its end

    @property
    def start(self) -> float:
        return self.marks[0]

    @property
    def end(self) -> float:
        return self.marks[-1]


@dataclass(frozen=True, eq=False)
class Example:
    recording: Recording
    samples: Samples
    truths: Sequence[Truth] = ()


def by_speaker(recordings: Sequence[Recording], names: Sequence[str], cache: Cache) -> Iterator[tuple[Source, Voice]]:
    groups = defaultdict(list)
    for recording in recordings:
        groups[recording.group].append(recording)
    for group in groups.values():
        sources = [load_source(recording, names, cache) for recording in group]
        voice = Voice(sources)
        yield from ((source, voice) for source in sources)


def untouched(source: Source) -> Example:
    return Example(source.recording, to_samples(source.audio))


def edited(source: Source, voice: Voice) -> Example:
    """The same on every run."""
    rng = np.random.default_rng(seed(f"stutter:{source.recording.name}"))
    parts = []
    marked = []
    done = 0
    length = 0
    for edit in _edits(source, voice, rng):
        parts += [source.audio[done : edit.start + SPLICE], edit.sound]
        length += edit.start - done
        if edit.kind:
            marked.append((edit.kind, length + np.array(edit.marks)))
        done = edit.end - SPLICE
        length = length + len(edit.sound) - SPLICE
    higher, speed = _other_voice(rng)
    audio = to_samples(with_voice(splice([*parts, source.audio[done:]]), higher, speed))
    if rng.random() < NOISY:
        audio = degrade.noisy(audio, RATE, rng)
    if rng.random() < NARROWBAND:
        audio = degrade.narrowband(audio, RATE)
    truths = [Truth(kind, tuple((marks / speed / RATE).tolist())) for kind, marks in marked]
    return Example(source.recording, audio, truths)


def _other_voice(rng: Generator) -> tuple[float, float]:
    """The factors for pitch and formants, and for the tempo. A child's are higher, but not faster."""
    draw = rng.random()
    if draw < CHILD:
        return rng.uniform(1.15, 1.35), rng.uniform(0.88, 1.1)
    speed = rng.uniform(0.88, 1.2) if draw < CHILD + OTHER_SPEED else 1.0
    return speed, speed


def _edits(source: Source, voice: Voice, rng: Generator) -> list[Edit]:
    usable = [i for i, take in enumerate(source.takes) if take.phones and take.end < len(source.audio)]
    if not usable:
        return []
    editor = Editor(source, voice, rng)
    edits = list[Edit]()

    def add(edit: Edit | None) -> bool:
        if edit is None:
            return False
        room = (APART if edit.kind and other.kind else 2 * SPLICE for other in edits)
        free = all(edit.start > e.end + gap or e.start > edit.end + gap for e, gap in zip(edits, room, strict=True))
        edits.extend([edit] * free)
        return free

    events = (editor.sound_repetition, editor.word_repetition, editor.prolongation, editor.block)
    for makers, words in ((events, WORDS_PER_EVENT), ((editor.retake, editor.drawl), WORDS_PER_DECOY)):
        for _ in range(rng.poisson(len(usable) / words)):
            make = makers[rng.integers(len(makers))]
            any(add(make(i)) for i in rng.choice(usable, ATTEMPTS))
    for i in usable:
        if rng.random() < PAUSES_RECUT:
            add(editor.pause(i))
    return sorted(edits, key=lambda edit: edit.start)
