"""Edits stuttering into aligned fluent recordings, and the same kinds of splice where the speech stays fluent."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from recipes.disfluency import sounds
from recipes.disfluency.sounds import EVEN, HOP, any_manner, fade, hold, loudness, rms, samples, splice, stretch
from sphinx_confidence.arrays import Floats
from sphinx_confidence.disfluency.frames import FRAME_RATE, RATE, SOUNDS, Kind
from sphinx_confidence.disfluency.prompt import STATES
from sphinx_confidence.evaluation.cache import Cache
from sphinx_confidence.evaluation.trials import Trial
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.lexicon.text import split_words
from sphinx_confidence.training.forced import force_align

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
class SpokenPiece:
    recording: Recording
    audio: Floats
    takes: Sequence[Take]  # none if it has no text, or cannot be aligned


def load_source(recording: Recording, names: Sequence[str], cache: Cache) -> SpokenPiece:
    audio = Trial(recording).samples(RATE).astype(np.float64)
    alignment = force_align(Trial(recording), cache).alignment
    if alignment is None:
        return SpokenPiece(recording, audio, [])
    takes = []
    level = loudness(audio)
    for word, (start, end) in zip(split_words(recording.text), alignment.word_spans.tolist(), strict=True):
        states = alignment.labels[start:end, 0]
        firsts = np.flatnonzero((np.diff(states // STATES, prepend=-1) != 0) | (np.diff(states, prepend=0) < 0))
        phones = tuple(names[state // STATES] for state in states[firsts]) if (states >= 0).all() else ()
        edges = np.minimum(np.append(start + firsts, end) * FRAME + CENTRE, len(audio))
        takes.append(Take(word, audio, phones, tuple(edges.tolist()), level))
    return SpokenPiece(recording, audio, takes)


class Voice:
    def __init__(self, sources: Sequence[SpokenPiece]) -> None:
        self.words: dict[str, list[Take]] = defaultdict(list)
        self.onsets: dict[tuple[str, ...], list[Take]] = defaultdict(list)
        self.schwas: list[Floats] = []
        for take in (take for source in sources for take in source.takes):
            self.words[take.word].append(take)
            for i, phone in enumerate(take.phones):
                self.onsets[take.phones[: i + 1]].append(take)
                if phone == "AH" and take.is_clear(i, i + 1, 5):
                    self.schwas.append(take.sound(i, i + 1))


UNVOICED = frozenset({"F", "HH", "S", "SH", "TH"})
CONTINUANTS = UNVOICED | VOWELS | {"L", "M", "N", "R", "V", "W", "Y", "Z"}
SOUND_TRIES = (0.4, 0.28, 0.17, 0.1, 0.05)  # the chances of one, two, ... extra tries
WORD_TRIES = (0.62, 0.26, 0.12)
OTHER_TAKE = 0.7  # the chance that a try comes from another take, if there is one
TENSE_HOLD = 0.3  # the chance that a held sound is tense
SHORT_WORD_SPARED = 0.7  # blocks fall mostly on long words
LEAD = samples(0.1)  # the speech before an insertion that is shaped to suit it
ONSET = samples(0.03)  # and after it
PAUSE = samples(0.12)


@dataclass(frozen=True, eq=False)
class Splice:
    """`sound` replaces the samples from `start` to `end`."""

    start: int
    end: int
    sound: Floats
    kind: Kind | None = None  # None: the speech stays fluent
    marks: tuple[int, ...] = ()  # in `sound`: where the event starts, each further try starts, and the event ends


class Editor:
    """Each public method edits at the i-th word, or returns None if that word does not lend itself."""

    def __init__(self, source: SpokenPiece, voice: Voice, rng: Generator) -> None:
        self.audio = source.audio
        self.takes = source.takes
        self.voice = voice
        self.rng = rng
        power = (self.audio[: len(self.audio) // (4 * HOP) * 4 * HOP].reshape(-1, 4 * HOP) ** 2).mean(axis=1)
        self._quietest = np.argsort(power)[: len(power) // 16 + 1] * 4 * HOP
        self._echo = rng.uniform(0.08, 0.4)
        self._level = rms(self.audio)

    def sound_repetition(self, i: int) -> Splice | None:
        take = self.takes[i]
        rng = self.rng
        vowel = next((k for k, phone in enumerate(take.phones) if phone in VOWELS), 0)
        rest = len(take.phones) - vowel - 1
        # A try must fall clearly short of the word, or it would be a word repetition.
        odds = np.array(
            [
                0.2 * (vowel > 0),
                0.25 * (vowel > 0 and rest > 0),
                0.35 * (rest > 1 or rest * vowel > 0),
                0.2 * (rest > 2),
            ]
        )
        if not odds.any() or not take.is_clear(0, vowel + 1, 6):
            return None
        style = rng.choice(["consonant", "schwa", "clipped", "syllable"], p=odds / odds.sum())
        count = 1 + rng.choice(len(SOUND_TRIES), p=SOUND_TRIES)
        return self._insert(i, Kind.SOUND_REPETITION, [self._part_word(take, vowel, style) for _ in range(count)])

    def word_repetition(self, i: int) -> Splice | None:
        rng = self.rng
        phrase = self.takes[i : i + (2 if rng.random() < 0.2 else 1)]
        longest = 0.7 if len(phrase) > 1 or rng.random() < 0.3 else 0.35
        if phrase[-1].end - phrase[0].start > samples(longest) or not all(take.is_clear(0, -1, 8) for take in phrase):
            return None
        count = 1 + rng.choice(len(WORD_TRIES), p=WORD_TRIES)
        tries = [splice([self._word(take) for take in phrase]) for _ in range(count)]
        return self._insert(i, Kind.WORD_REPETITION, tries)

    def prolongation(self, i: int) -> Splice | None:
        take = self.takes[i]
        rng = self.rng
        k = 0 if rng.random() < 0.7 else int(rng.integers(max(len(take.phones) - 1, 1)))
        return self._hold(take, k, float(np.clip(rng.lognormal(np.log(0.55), 0.5), 0.28, 2.0)), Kind.PROLONGATION)

    def block(self, i: int) -> Splice | None:
        take = self.takes[i]
        rng = self.rng
        inside = len(take.phones) > 2 and rng.random() < 0.35
        if not inside and (i == 0 or take.start - self.takes[i - 1].end > PAUSE):
            return None  # it would sound like the pause that is there already
        if len(take.phones) < 4 and rng.random() < SHORT_WORD_SPARED:
            return None
        at = take.edges[rng.integers(1, min(len(take.phones) - 1, 4))] if inside else take.start
        gap = np.zeros(samples(np.clip(rng.lognormal(np.log(0.7), 0.55), 0.3, 3.0)))
        if rng.random() < 0.45:  # the sound that will not come, strained and faint
            strain = hold(self.audio[at : at + samples(0.05)], len(gap) / samples(1), rng.random() < 0.5, rng)
            strain = strain[: len(gap)] * (sounds.wander(len(strain), 0.06, rng)[: len(gap)] - 0.4).clip(0, 1)
            gap[: len(strain)] = strain / rms(strain) * self._level * 10 ** rng.uniform(-2.0, -1.4)
        return self._interrupt(at, at, [gap], [0, 0], Kind.BLOCK)

    def retake(self, i: int) -> Splice:
        """The word, treated as a try is, but said only once."""
        manner = replace(any_manner(self.rng), slower=(0.8, 1.35))
        take = self.takes[i]
        return Splice(take.start, take.end, manner.say(self._word(take), self.rng))

    def drawl(self, i: int) -> Splice | None:
        """A sound held as briefly as in emphasis."""
        take = self.takes[i]
        return self._hold(take, int(self.rng.integers(len(take.phones))), self.rng.uniform(0.03, 0.1), None)

    def pause(self, i: int) -> Splice | None:
        """An ordinary pause, cut and filled as a block is, and sometimes with an "uh" in it."""
        rng = self.rng
        start = self.takes[i - 1].end
        end = self.takes[i].start
        if i == 0 or end - start <= PAUSE:
            return None
        gaps = [samples(np.clip(rng.lognormal(np.log(0.5), 0.6), 0.15, 3.0))]
        if self.voice.schwas and rng.random() < 0.25:
            filler = hold(self.voice.schwas[rng.integers(len(self.voice.schwas))], rng.uniform(0.2, 0.5), True, rng)
            return self._interrupt(start, end, [fade(filler, 0.03, 0.1)], [gaps[0] // 2, EVEN.gap(rng)], None)
        return self._interrupt(start, end, [], gaps, None)

    def _word(self, take: Take) -> Floats:
        other = self._other(take, [other for other in self.voice.words[take.word] if other.is_clear(0, -1, 10)])
        return other.sound() * self._gain(other.sound(), take.sound())

    def _part_word(self, take: Take, vowel: int, style: str) -> Floats:
        rng = self.rng
        model = take.sound(0, vowel + 1)
        if style == "schwa" and self.voice.schwas:
            other = self._other(take, self._onsets((*take.phones[:vowel], "AH")))
            schwa = self.voice.schwas[rng.integers(len(self.voice.schwas))]
            sound = splice([take.sound(0, vowel), 0.7 * schwa * self._gain(schwa, model)])
            sound = sound if other is take else other.sound(0, vowel + 1)
            return sound * self._gain(sound, model)
        last = vowel + int(style == "syllable" and rng.random() < 0.5)
        other = self._other(take, self._onsets(take.phones[: last + 1]))
        length = other.edges[last + 1] - other.edges[last]
        if style == "consonant":  # a stop is not heard without a little of its vowel
            length = min(length, samples(rng.uniform(0.01, 0.04)))
        elif style != "syllable":
            length = round(length * rng.uniform(0.35, 0.75))
        sound = other.audio[other.start : max(other.edges[last] + length, other.start + samples(0.06))]
        return sound * self._gain(other.sound(0, vowel + 1), model)

    def _onsets(self, phones: tuple[str, ...]) -> list[Take]:
        return [take for take in self.voice.onsets.get(phones, ()) if take.is_clear(0, len(phones), 4 * len(phones))]

    def _other(self, take: Take, takes: Sequence[Take]) -> Take:
        others = [other for other in takes if other is not take]
        return others[self.rng.integers(len(others))] if others and self.rng.random() < OTHER_TAKE else take

    def _gain(self, sound: Floats, model: Floats) -> float:
        """To the level of the model; but a stuttered word is not swallowed, as a fluent one may be."""
        return max(rms(model), 0.6 * self._level) / rms(sound)

    def _hold(self, take: Take, k: int, seconds: float, kind: Kind | None) -> Splice | None:
        if take.phones[k] not in CONTINUANTS or not take.is_clear(k, k + 1, 5):
            return None
        phone = take.sound(k, k + 1)
        held = hold(phone, seconds, take.phones[k] not in UNVOICED, self.rng)
        if self.rng.random() < TENSE_HOLD:
            held = sounds.tense(held, self.rng)
        sound = splice([phone[: len(phone) // 2], held, phone[len(phone) // 2 :]])
        return Splice(take.edges[k], take.edges[k + 1], sound, kind, (0, len(sound)))

    def _insert(self, i: int, kind: Kind, tries: list[Floats]) -> Splice | None:
        """A try that runs on is hardly faded, so not even the level sets it off from the next."""
        rng = self.rng
        manner = any_manner(rng)
        gaps = [manner.gap(rng) * (rng.random() < 0.5), *(manner.gap(rng) for _ in tries)]
        spoken = []
        for sound, gap in zip(tries, gaps[1:], strict=True):
            fall = rng.uniform(0.01, 0.06) if gap > 0 else 0.005 - gap / RATE
            spoken.append(fade(manner.say(sound, rng), rng.uniform(0.004, 0.02), fall))
        at = self.takes[i].start
        return self._interrupt(at, at, spoken, gaps, kind)

    def _interrupt(
        self, start: int, end: int, parts: list[Floats], gaps: list[int], kind: Kind | None
    ) -> Splice | None:
        """The speech trails off at `start`, the parts follow with a gap before and after each, and it resumes."""
        rng = self.rng
        if start < LEAD or end + ONSET > len(self.audio):
            return None
        lead = self.audio[start - LEAD : start]
        if gaps[0] > samples(0.05) or kind == Kind.BLOCK:
            lead = fade(stretch(lead, rng.uniform(1.0, 1.9), rng), 0, rng.uniform(0.02, 0.1))
        else:
            lead = fade(lead, 0, 0.005)
        pieces = [lead, *parts, fade(self.audio[end : end + ONSET], rng.uniform(0.004, 0.02), 1e-9)]
        starts = np.cumsum([0, *(len(piece) + gap for piece, gap in zip(pieces, gaps, strict=False))])
        sound = self._room_tone(starts[-1] + ONSET)
        for piece, first in zip(pieces, starts.tolist(), strict=True):
            ringing = np.append(piece, sounds.echo(piece, self._echo, rng))[: len(sound) - first]
            sound[first : first + len(ringing)] += ringing
        return Splice(start - LEAD, end + ONSET, sound, kind, tuple(starts[1:].tolist()))

    def _room_tone(self, length: int) -> Floats:
        count = length // HOP + 2
        centres = self.rng.choice(self._quietest, count) + self.rng.integers(HOP, 3 * HOP, count)
        return sounds.granulate(self.audio, centres, periodic=False)[:length]
