"""Edited recordings and clips with their true events, and the matching of found events with those."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from recipes.disfluency.editor import Editor, Splice, SpokenPiece, Voice, load_source
from recipes.disfluency.sounds import SPLICE, samples, splice, with_voice
from sphinx_confidence.arrays import Samples, to_samples
from sphinx_confidence.disfluency.frames import RATE, REPETITIONS, Kind
from sphinx_confidence.evaluation import degrade
from sphinx_confidence.evaluation.cache import Cache, seed
from sphinx_confidence.formats.recording import Event, Recording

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

CLIP_SECONDS = (2.0, 3.0)
AT_AN_EDGE = 0.7  # of the clips from a recording with events
# The seconds that a clip must keep of an event, for anybody to hear it as one.
LEAST_HELD = 0.3
LEAST_SPEECH = 0.12  # on each side of a block, and after a restart
UNNOTICED = 0.1  # and so little of one is no event at all

LEAST_OVERLAP = 0.3  # of the time that the two cover together


@dataclass(frozen=True)
class TrueEvent:
    kind: Kind
    marks: tuple[float, ...]  # seconds: its start, the start of each further try, and its end

    @property
    def start(self) -> float:
        return self.marks[0]

    @property
    def end(self) -> float:
        return self.marks[-1]


@dataclass(frozen=True, eq=False)
class EditedRecording:
    recording: Recording
    samples: Samples
    truths: Sequence[TrueEvent] = ()


def by_speaker(
    recordings: Sequence[Recording], names: Sequence[str], cache: Cache
) -> Iterator[tuple[SpokenPiece, Voice]]:
    groups = defaultdict(list)
    for recording in recordings:
        groups[recording.group].append(recording)
    for group in groups.values():
        sources = [load_source(recording, names, cache) for recording in group]
        voice = Voice(sources)
        yield from ((source, voice) for source in sources)


def untouched(source: SpokenPiece) -> EditedRecording:
    return EditedRecording(source.recording, to_samples(source.audio))


def edited(source: SpokenPiece, voice: Voice) -> EditedRecording:
    """The recording with events edited in, under a random condition. It is the same on every run."""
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
    truths = [TrueEvent(kind, tuple((marks / speed / RATE).tolist())) for kind, marks in marked]
    return EditedRecording(source.recording, audio, truths)


def _other_voice(rng: Generator) -> tuple[float, float]:
    """The factors for pitch and formants, and for the tempo. A child's are higher, but not faster."""
    draw = rng.random()
    if draw < CHILD:
        return rng.uniform(1.15, 1.35), rng.uniform(0.88, 1.1)
    speed = rng.uniform(0.88, 1.2) if draw < CHILD + OTHER_SPEED else 1.0
    return speed, speed


def _edits(source: SpokenPiece, voice: Voice, rng: Generator) -> list[Splice]:
    usable = [i for i, take in enumerate(source.takes) if take.phones and take.end < len(source.audio)]
    if not usable:
        return []
    editor = Editor(source, voice, rng)
    edits = list[Splice]()

    def add(edit: Splice | None) -> bool:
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


def clip(example: EditedRecording) -> EditedRecording:
    """A few seconds without a prompt, cut with no regard for words; the whole if no cut leaves each event clear."""
    rng = np.random.default_rng(seed(f"clip:{example.recording.name}"))
    recording = replace(example.recording, text="")
    seconds = len(example.samples) / RATE
    for _ in range(ATTEMPTS):
        length = min(rng.uniform(*CLIP_SECONDS), seconds)
        start = rng.uniform(0, seconds - length)
        if example.truths and rng.random() < AT_AN_EDGE:
            truth = example.truths[int(rng.integers(len(example.truths)))]
            beyond = rng.uniform(-0.3, 0.3)
            start = truth.start - beyond if rng.random() < 0.5 else truth.end + beyond - length
            start = min(max(start, 0), seconds - length)
        end = start + length
        touched = [truth for truth in example.truths if min(truth.end, end) - max(truth.start, start) > UNNOTICED]
        left = [part for truth in touched if (part := _part(truth, start, end))]
        if len(left) == len(touched):
            return EditedRecording(recording, example.samples[samples(start) : samples(end)], left)
    return replace(example, recording=recording)


def _part(truth: TrueEvent, start: float, end: float) -> TrueEvent | None:
    """What a clip keeps of an event, in the clip's own times. None if that is too little to tell."""
    if truth.kind in REPETITIONS:
        marks = [mark for mark in truth.marks if start <= mark <= end - LEAST_SPEECH]
        is_clear = len(marks) > 1
    elif truth.kind == Kind.PROLONGATION:
        marks = [max(truth.start, start), min(truth.end, end)]
        is_clear = marks[1] - marks[0] >= LEAST_HELD
    else:
        marks = list(truth.marks)
        is_clear = start + LEAST_SPEECH <= truth.start and truth.end <= end - LEAST_SPEECH
    return TrueEvent(truth.kind, tuple(mark - start for mark in marks)) if is_clear else None


def matches(
    truths: Sequence[TrueEvent], events: Sequence[Event], same_type: bool = True
) -> list[tuple[TrueEvent, Event]]:
    """The true events paired with found ones. Each is used at most once, and the closest pairs come first."""
    pairs = [(truth, event) for truth in truths for event in events if truth.kind == event.type or not same_type]
    found: dict[TrueEvent, Event] = {}
    for truth, event in sorted(pairs, key=lambda pair: -_overlap(*pair)):
        if _overlap(truth, event) >= LEAST_OVERLAP and truth not in found and event not in found.values():
            found[truth] = event
    return list(found.items())


def _overlap(truth: TrueEvent, event: Event) -> float:
    shared = min(truth.end, event.end) - max(truth.start, event.start)
    return shared / (max(truth.end, event.end) - min(truth.start, event.start))
