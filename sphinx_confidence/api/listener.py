"""Continuous listening: chunks of audio go in, and results come out as soon as they are complete."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import soxr

from sphinx_confidence.acoustics.frontend import Filterbank, FrontEnd
from sphinx_confidence.api.transcription import ENDING_PAUSE, ENDPOINTER_WINDOW, Progress, Splitter, Stretch, decode
from sphinx_confidence.arrays import Floats, Samples, to_samples
from sphinx_confidence.decoder.decoder import Decoder
from sphinx_confidence.decoder.guard import SEARCH_KEYS
from sphinx_confidence.decoder.starting import completed, start_decoder
from sphinx_confidence.lexicon.text import split_words
from sphinx_confidence.records import InputError, Result, Verdict

Pcm = bytes | bytearray | memoryview | Samples

LOWEST_RATE = 4000
HIGHEST_RATE = 384000
BLOCK_BYTES = 1 << 16  # converted at once, so that a huge chunk costs no more memory

# All in seconds.
CMN_SPEECH = 1.1  # of speech that gives a good cepstral mean; decoding starts after it
WAKE_CMN_SPEECH = 0.6  # less, so that a wake word is reported soon
HIT_DELAY = 0.2  # of silence after a stretch, which lets its last hit out
WAKE_OVERLAP = 0.03  # of the wake phrase that goes with the command, which may begin with the same sound
COMMAND_TIMEOUT = 5.0  # from the wake word to the start of the command
LEVEL_SPAN = 0.03  # over which loudness is measured
SETTLING_TIME = 0.8  # with no new word, beyond the pause, end a command in noise that the endpointer takes for speech
SHORTEST_COMMAND = 0.3  # of loud sound; what has less and is rejected was no attempt at a command

HELD_FRAMES = 10  # at the end of a growing stretch, whose hits may yet improve
LOUD_SHARE = 0.2  # of the wake word's peak amplitude
NOT_FOR_WAKING = (*SEARCH_KEYS, "toprule", "lmname", "flag_oov", "generic_oov")


class PcmStream:
    """A stream of 16-bit little-endian mono samples, brought to the decoder's rate. A chunk may end inside a sample."""

    def __init__(self, source_rate: int, rate: int) -> None:
        if not (isinstance(source_rate, int | float | np.integer) and LOWEST_RATE <= source_rate <= HIGHEST_RATE):
            raise InputError(
                f"a sample rate of {source_rate!r} cannot be used. Give {LOWEST_RATE} to {HIGHEST_RATE} Hz."
            )
        self._resampler = soxr.ResampleStream(source_rate, rate, 1)
        self._odd_byte = b""

    def feed(self, chunk: Pcm) -> Iterator[Samples]:
        data = _bytes_of(chunk)
        for start in range(0, len(data), BLOCK_BYTES):
            block = self._odd_byte + data[start : start + BLOCK_BYTES]
            samples = np.frombuffer(block, "<i2", len(block) // 2)
            self._odd_byte = block[samples.nbytes :]
            yield to_samples(self._resampler.resample_chunk(samples.astype(np.float32)))

    def close(self) -> Samples:
        """Returns what the resampler still holds."""
        return to_samples(self._resampler.resample_chunk(np.zeros(0, dtype=np.float32), last=True))


def _bytes_of(chunk: Pcm) -> bytes:
    """Returns the chunk's bytes. It refuses floats and a second channel, which would be heard as noise."""
    if isinstance(chunk, bytes):
        return chunk
    array = np.asarray(chunk)
    if array.itemsize == 1 and array.ndim == 1:
        return array.tobytes()
    if array.dtype.kind != "i" or array.itemsize != 2 or array.size not in (0, *array.shape):
        raise InputError(f"cannot use {array.dtype} samples of shape {array.shape}. Give int16 samples of one channel.")
    return array.astype("<i2").tobytes()


class LiveDecoder:
    """Follows one stretch at a time, with a decoder that nobody else uses.

    A streaming decoder cannot know the utterance's cepstral mean, and PocketSphinx's first guess can double the
    errors. So the mean is measured on the audio that has come when `follow` is first called.
    """

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        config = decoder.config
        self.rate = int(config["samprate"])
        self._bank = Filterbank.from_config(config)
        self._has_cmn = config["cmn"] != "none"
        self._can_stream = not config["varnorm"] and config["agc"] == "none"  # these need the whole utterance
        self._start: float | None = None  # of the stretch that the decoder has begun
        self._taken = 0  # samples of it
        self._text = ""  # its words when they were last looked at
        self._changed = 0  # `_taken` when they last changed

    def follow(self, stretch: Stretch) -> None:
        """Takes what is new in a stretch that is still growing."""
        if not self._can_stream:
            return
        if stretch.start != self._start:
            self._begin(stretch)
        self._catch_up(stretch)

    def so_far(self) -> Result:
        """Returns the provisional result of the stretch that is being followed."""
        return Result() if self._start is None else self._decoder.result().shifted(self._start)

    def settled_seconds(self) -> float:
        """Returns for how long the words have stayed the same, or 0 without words. Ask after each `follow`."""
        hypothesis = None if self._start is None else self._decoder.hyp()
        text = hypothesis.hypstr if hypothesis else ""
        if not text or text != self._text:
            self._text = text
            self._changed = self._taken
        return (self._taken - self._changed) / self.rate

    def finish(self, stretch: Stretch) -> Result:
        """Returns the result of a stretch that has ended. One that was not followed is decoded whole."""
        if stretch.start != self._start:
            self.abandon()
            return decode(self._decoder, stretch)
        self._catch_up(stretch)
        self._end_utterance()
        return self._decoder.result().shifted(stretch.start)

    def abandon(self) -> None:
        """Stops following, without a result."""
        if self._start is not None:
            self._end_utterance()

    def _begin(self, stretch: Stretch) -> None:
        self.abandon()
        self._decoder.reinit_feat()  # so that no result depends on the stretches before it
        if self._has_cmn:
            self._set_cmn(stretch.samples)
        self._decoder.start_utt()
        self._start = stretch.start
        self._taken = self._changed = 0
        self._text = ""

    def _set_cmn(self, samples: Samples) -> None:
        cepstra = FrontEnd(self._bank).feed(samples) @ self._bank.to_cepstra
        audible = cepstra[cepstra[:, 0] >= 0]  # as in the decoder, digital silence does not count
        if len(audible):
            self._decoder.set_cmn(",".join(f"{value:.4f}" for value in audible.mean(axis=0)))

    def _catch_up(self, stretch: Stretch) -> None:
        if len(stretch.samples) > self._taken:
            self._decoder.process_raw(stretch.samples[self._taken :].tobytes())
            self._taken = len(stretch.samples)

    def _end_utterance(self) -> None:
        self._start = None
        self._decoder.end_utt()


class Stream(ABC):
    """Splits chunks of audio at pauses, and lets a subclass hear each stretch while it grows."""

    def __init__(self, sample_rate: int, model_rate: int, pause: float) -> None:
        if not (isinstance(pause, int | float) and pause > ENDPOINTER_WINDOW):
            raise InputError(f"pause={pause!r} is too short. Give seconds, more than {ENDPOINTER_WINDOW}.")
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
        """Yields the results that the latest frame of the splitter's stretch completes."""


class Listener(Stream):
    """Listens to a stream, and gives a result for each stretch of speech.

    With a `wake` phrase, it gives only each accepted hit of that phrase, and the command that follows it. A stretch
    ends after `pause` seconds without speech. `options` are the keyword arguments of `Decoder`.
    """

    def __init__(
        self, wake: str | None = None, sample_rate: int = 16000, *, pause: float = ENDING_PAUSE, **options: Any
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
            if self._recogniser.settled_seconds() > self._pause + SETTLING_TIME:
                self._splitter.end_soon()
            return
        # A command may hold or resemble the wake phrase, so a good one is not searched for it.
        may_be_a_call = command is None or command.verdict == Verdict.REJECT or self._opens_with_wake(command)
        if may_be_a_call and (hit := _spot(spotter, self._splitter, progress)):
            self._awake_until = hit.end + COMMAND_TIMEOUT
            self._loud = LOUD_SHARE * self._levels(hit).max(initial=0)
            self._splitter.drop_before(hit.end - WAKE_OVERLAP)
            yield hit
            yield from self._wake_and_command(spotter, progress)  # the rest of the stretch
        elif command and not self._is_stray_sound(command):
            self._awake_until = -math.inf
            yield command

    def _opens_with_wake(self, command: Result) -> bool:
        """Returns whether the wake phrase begins the command, as when it is repeated and taken down as dictation."""
        return split_words(command.text)[: len(self._wake_words)] == self._wake_words

    def _recognise(self, progress: Progress) -> Result | None:
        if progress is not Progress.OPEN:
            return self._recogniser.finish(self._splitter.stretch)
        if self._splitter.speech_seconds >= CMN_SPEECH:
            self._recogniser.follow(self._splitter.certain)  # a decoder cannot give audio back
        return None

    def _is_stray_sound(self, result: Result) -> bool:
        """Returns whether the result is no command but, say, the end of the wake word, a click or the device's beep."""
        loud_seconds = (self._levels(result) > self._loud).sum() * LEVEL_SPAN
        return result.verdict == Verdict.REJECT and loud_seconds < SHORTEST_COMMAND

    def _levels(self, result: Result) -> Floats:
        """Returns the amplitude of each `LEVEL_SPAN` of a result that lies in the stretch in hand."""
        stretch = self._splitter.stretch
        first, last = (max(round((time - stretch.start) * self._model_rate), 0) for time in (result.start, result.end))
        samples = stretch.samples[first:last]
        size = round(LEVEL_SPAN * self._model_rate)
        return samples[: len(samples) - len(samples) % size].reshape(-1, size).std(axis=1)


class WakeListener(Stream):
    """Gives each accepted hit of a wake phrase and nothing else, for assistants that record the command themselves."""

    def __init__(self, wake: str, sample_rate: int = 16000, **options: Any) -> None:
        self._spotter = _spotter(wake, options)
        super().__init__(sample_rate, self._spotter.rate, ENDING_PAUSE)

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
    """Lets the spotter follow the stretch, and returns whether that has enough speech to be searched yet."""
    if splitter.speech_seconds < WAKE_CMN_SPEECH:
        return False
    spotter.follow(splitter.stretch)
    return True


def _spot(spotter: LiveDecoder, splitter: Splitter, progress: Progress) -> Result | None:
    """Returns the first accepted hit in the splitter's stretch. The caller must drop it from there."""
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
