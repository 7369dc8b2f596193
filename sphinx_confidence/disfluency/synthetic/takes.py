"""Aligned recordings, and the words and word onsets that one speaker has said in them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sphinx_confidence.arrays import Floats
from sphinx_confidence.disfluency.frames import FRAME_RATE, RATE, SOUNDS
from sphinx_confidence.disfluency.grammar import STATES
from sphinx_confidence.disfluency.synthetic.sounds import loudness
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.lexicon.text import split_words
from sphinx_confidence.training.forced import force_align
from sphinx_confidence.trials.cache import Cache
from sphinx_confidence.trials.trial import Trial

FRAME = RATE // FRAME_RATE
CENTRE = 125  # samples from the start of a frame's window to the hop at its centre
FAINTEST = 0.12  # against the recording's loudness
VOWELS = frozenset(SOUNDS["vowel"].split())


@dataclass(frozen=True, eq=False)
class Take:
    """One word in one recording."""

    word: str
    audio: Floats  # the whole recording
    phones: tuple[str, ...]  # none if the dictionary lacks the word
    edges: tuple[int, ...]  # of the phones, in samples
    level: float  # the loudness of the whole recording

    @property
    def start(self) -> int:
        return self.edges[0]

    @property
    def end(self) -> int:
        return self.edges[-1]

    def sound(self, first: int = 0, last: int = -1) -> Floats:
        return self.audio[self.edges[first] : self.edges[last]]

    def is_clear(self, first: int, last: int, frames: int) -> bool:
        """These phones last this long, and are neither swallowed nor a pause that the alignment gave to the word."""
        sound = self.sound(first, last)
        if len(sound) < frames * FRAME:
            return False
        return loudness(sound[len(sound) // 4 : -len(sound) // 4]) > FAINTEST * self.level


@dataclass(frozen=True, eq=False)
class Source:
    recording: Recording
    audio: Floats
    takes: Sequence[Take]  # none if it has no text, or cannot be aligned


def load_source(recording: Recording, names: Sequence[str], cache: Cache) -> Source:
    audio = Trial(recording).samples(RATE).astype(np.float64)
    alignment = force_align(Trial(recording), cache).alignment
    if alignment is None:
        return Source(recording, audio, [])
    takes = []
    level = loudness(audio)
    for word, (start, end) in zip(split_words(recording.text), alignment.word_spans.tolist(), strict=True):
        states = alignment.labels[start:end, 0]
        firsts = np.flatnonzero((np.diff(states // STATES, prepend=-1) != 0) | (np.diff(states, prepend=0) < 0))
        phones = tuple(names[state // STATES] for state in states[firsts]) if (states >= 0).all() else ()
        edges = np.minimum(np.append(start + firsts, end) * FRAME + CENTRE, len(audio))
        takes.append(Take(word, audio, phones, tuple(edges.tolist()), level))
    return Source(recording, audio, takes)


class Voice:
    def __init__(self, sources: Sequence[Source]) -> None:
        self.words: dict[str, list[Take]] = defaultdict(list)
        self.onsets: dict[tuple[str, ...], list[Take]] = defaultdict(list)
        self.schwas: list[Floats] = []
        for take in (take for source in sources for take in source.takes):
            self.words[take.word].append(take)
            for i, phone in enumerate(take.phones):
                self.onsets[take.phones[: i + 1]].append(take)
                if phone == "AH" and take.is_clear(i, i + 1, 5):
                    self.schwas.append(take.sound(i, i + 1))
