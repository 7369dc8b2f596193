"""Continuous listening: chunks of audio go in, and results come out as soon as they are complete."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sphinx_confidence.api.live import LiveDecoder
from sphinx_confidence.api.pcm import Pcm, PcmStream
from sphinx_confidence.api.stretches import PAUSE, WINDOW, Progress, Splitter
from sphinx_confidence.arrays import Floats
from sphinx_confidence.decoding.guarded import SEARCH_KEYS
from sphinx_confidence.decoding.starting import completed, start_decoder
from sphinx_confidence.errors import InputError
from sphinx_confidence.lexicon.text import split_words
from sphinx_confidence.records import Result, Verdict

# All in seconds.
LEAD = 1.1  # of speech that gives a good cepstral mean; decoding starts after it
WAKE_LEAD = 0.6  # less, so that a wake word is reported soon
HIT_DELAY = 0.2  # of silence after a stretch, which lets its last hit out
OVERLAP = 0.03  # of the wake phrase that goes with the command, which may begin with the same sound
PATIENCE = 5.0  # from the wake word to the start of the command
LEVEL_SPAN = 0.03  # over which loudness is measured
SETTLING = 0.8  # with no new word, beyond the pause, end a command in noise that the endpointer takes for speech
BRIEF = 0.3  # of loud sound; what has less and is rejected was no attempt at a command

HELD_FRAMES = 10  # at the end of a growing stretch, whose hits may yet improve
LOUD_SHARE = 0.2  # of the wake word's peak amplitude
NOT_FOR_WAKING = (*SEARCH_KEYS, "toprule", "lmname", "flag_oov", "generic_oov")


class Stream(ABC):
    """Splits chunks of audio at pauses, and lets a subclass hear each stretch while it grows."""

    def __init__(self, sample_rate: int, model_rate: int, pause: float) -> None:
        if not (isinstance(pause, int | float) and pause > WINDOW):
            raise InputError(f"pause={pause!r} is too short. Give seconds, more than {WINDOW}.")
        self._sample_rate = sample_rate
        self._model_rate = model_rate
        self._pause = pause
        self.reset()

    def feed(self, pcm: Pcm) -> list[Result]:
        """Takes 16-bit mono samples, and returns the results that they complete, timed from the stream's start."""
        results = []
        for samples in self._pcm.feed(pcm):
            results += self._hear_all(self._splitter.feed(samples))
        return results

    def close(self) -> list[Result]:
        """Ends the stream, and returns its last results. Any further audio begins a new stream."""
        results = self._hear_all(self._splitter.feed(self._pcm.close()))
        results += self._hear_all(self._splitter.close())
        self.reset()
        return results

    def reset(self, sample_rate: int | None = None) -> None:
        """Forgets the stream, with any speech in hand. The next one may have another sample rate."""
        sample_rate = self._sample_rate if sample_rate is None else sample_rate
        self._pcm = PcmStream(sample_rate, self._model_rate)
        self._sample_rate = sample_rate
        self._splitter = Splitter(self._model_rate, self._pause)

    def _hear_all(self, steps: Iterable[Progress]) -> list[Result]:
        return [result for progress in steps for result in self._hear(progress)]

    @abstractmethod
    def _hear(self, progress: Progress) -> Iterator[Result]:
        """Called after each frame of the splitter's stretch."""


class Listener(Stream):
    """Listens to a stream, and gives a result for each stretch of speech.

    With a `wake` phrase, it gives only each accepted hit of that phrase, and the command that follows it. A stretch
    ends after `pause` seconds without speech. `options` are the keyword arguments of `Decoder`.
    """

    def __init__(
        self, wake: str | None = None, sample_rate: int = 16000, *, pause: float = PAUSE, **options: Any
    ) -> None:
        options = completed(options)  # `words` may be an iterator, and two decoders read it
        self._spotter = None if wake is None else _spotter(wake, options)
        self._wake_words = split_words(wake or "")
        self._recogniser = LiveDecoder(start_decoder(options))
        super().__init__(sample_rate, self._recogniser.rate, pause)

    def reset(self, sample_rate: int | None = None) -> None:
        super().reset(sample_rate)
        self._awake_until = -math.inf
        self._loud = 0.0  # the amplitude of speech, judged by the last wake word
        self._recogniser.abandon()
        if self._spotter:
            self._spotter.abandon()

    def _hear(self, progress: Progress) -> Iterator[Result]:
        if self._spotter:
            yield from self._wake_and_command(self._spotter, progress)
        elif result := self._recognise(progress):
            yield result

    def _wake_and_command(self, spotter: LiveDecoder, progress: Progress) -> Iterator[Result]:
        is_awake = self._splitter.stretch.start <= self._awake_until
        command = self._recognise(progress) if is_awake else None
        if is_awake and command is None:
            _follow_wake(spotter, self._splitter)
            if self._recogniser.settled_seconds() > self._pause + SETTLING:
                self._splitter.end_soon()
            return
        # A command may hold or resemble the wake phrase, so a good one is not searched for it.
        may_be_a_call = command is None or command.verdict == Verdict.REJECT or self._opens_with_wake(command)
        if may_be_a_call and (hit := _spot(spotter, self._splitter, progress)):
            self._awake_until = hit.end + PATIENCE
            self._loud = LOUD_SHARE * self._levels(hit).max(initial=0)
            self._splitter.drop_before(hit.end - OVERLAP)
            yield hit
            yield from self._wake_and_command(spotter, progress)  # the rest of the stretch
        elif command and not self._is_stray_sound(command):
            self._awake_until = -math.inf
            yield command

    def _opens_with_wake(self, command: Result) -> bool:
        """As when a repeated wake phrase is taken down as dictation."""
        return split_words(command.text)[: len(self._wake_words)] == self._wake_words

    def _recognise(self, progress: Progress) -> Result | None:
        if progress is not Progress.OPEN:
            return self._recogniser.finish(self._splitter.stretch)
        if self._splitter.speech_seconds >= LEAD:
            self._recogniser.follow(self._splitter.certain)  # a decoder cannot give audio back
        return None

    def _is_stray_sound(self, result: Result) -> bool:
        """Such as the end of the wake word, a click, or the device's own beep."""
        loud_seconds = (self._levels(result) > self._loud).sum() * LEVEL_SPAN
        return result.verdict == Verdict.REJECT and loud_seconds < BRIEF

    def _levels(self, result: Result) -> Floats:
        """The amplitude of each `LEVEL_SPAN` of a result that lies in the stretch in hand."""
        stretch = self._splitter.stretch
        first, last = (max(round((time - stretch.start) * self._model_rate), 0) for time in (result.start, result.end))
        samples = stretch.samples[first:last]
        size = round(LEVEL_SPAN * self._model_rate)
        return samples[: len(samples) - len(samples) % size].reshape(-1, size).std(axis=1)


class WakeListener(Stream):
    """Gives each accepted hit of a wake phrase and nothing else, for assistants that record the command themselves."""

    def __init__(self, wake: str, sample_rate: int = 16000, **options: Any) -> None:
        self._spotter = _spotter(wake, options)
        super().__init__(sample_rate, self._spotter.rate, PAUSE)

    def reset(self, sample_rate: int | None = None) -> None:
        super().reset(sample_rate)
        self._spotter.abandon()

    def _hear(self, progress: Progress) -> Iterator[Result]:
        if hit := _spot(self._spotter, self._splitter, progress):
            self._splitter.drop_before(hit.end)
            yield hit


def _spotter(wake: str, options: Mapping[str, Any]) -> LiveDecoder:
    if not (isinstance(wake, str) and wake.strip()):
        raise InputError(f'the wake phrase is {wake!r}. Give its words, as in "hey computer".')
    shared = {key: value for key, value in options.items() if key not in NOT_FOR_WAKING}
    return LiveDecoder(start_decoder({"kws_delay": HELD_FRAMES} | shared | {"keyphrase": wake, "correct": True}))


def _follow_wake(spotter: LiveDecoder, splitter: Splitter) -> bool:
    """Whether the stretch has enough speech to be searched yet."""
    if splitter.speech_seconds < WAKE_LEAD:
        return False
    spotter.follow(splitter.stretch)
    return True


def _spot(spotter: LiveDecoder, splitter: Splitter, progress: Progress) -> Result | None:
    """The first accepted hit in the splitter's stretch. The caller must drop it from there."""
    if progress is Progress.ENDED:
        silence = np.zeros(round(HIT_DELAY * spotter.rate), dtype=np.int16)
        result = spotter.finish(replace(splitter.stretch, samples=np.concatenate([splitter.stretch.samples, silence])))
    elif _follow_wake(spotter, splitter):
        result = spotter.so_far()
    else:
        return None
    accepted = [word for word in result.words if word.verdict == Verdict.ACCEPT]
    if not accepted:
        return None
    hit = min(accepted, key=lambda word: word.start)
    spotter.abandon()
    return replace(
        result,
        words=(hit,),
        start=hit.start,
        end=hit.end,
        confidence=hit.confidence,
        expected_accuracy=hit.confidence,
        verdict=hit.verdict,
        provisional=False,
    )
