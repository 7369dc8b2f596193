"""Continuous listening: chunks of audio go in, and results come out as soon as they are complete."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import soxr

from sphinx_confidence.acoustics.frontend import Filterbank, FrontEnd
from sphinx_confidence.api.speaker import KEPT_LEAD, Speaker
from sphinx_confidence.api.transcription import ENDING_PAUSE, ENDPOINTER_WINDOW, Progress, Splitter, Stretch, decode
from sphinx_confidence.api.waking import Spotter
from sphinx_confidence.arrays import Samples, to_samples
from sphinx_confidence.decoder.decoder import Decoder, scorer_of
from sphinx_confidence.decoder.guard import SEARCH_KEYS
from sphinx_confidence.decoder.starting import completed, fingerprint, start_decoder
from sphinx_confidence.grammars.graph import Arc
from sphinx_confidence.lexicon.text import split_words
from sphinx_confidence.records import InputError, Mode, Result, Verdict

Pcm = bytes | bytearray | memoryview | Samples

LOWEST_RATE = 4000
HIGHEST_RATE = 384000
BLOCK_BYTES = 1 << 16  # converted at once, so that a huge chunk costs no more memory

# All in seconds.
CMN_SPEECH = 1.1  # of speech that gives a good cepstral mean; decoding starts after it
WAKE_OVERLAP = 0.03  # of the wake phrase that goes with the command, which may begin with the same sound
COMMAND_TIMEOUT = 5.0  # from the wake word to the start of the command
ANSWER_TIMEOUT = 8.0  # longer, as the device may still be asking its question
PATIENCE = 0.55  # beyond the pause, for a command that may be unfinished
SETTLING_TIME = 0.8  # with no new word, beyond the pause, end a command in talk that passes for the speaker's
DROWNED_PAUSE = 1.0  # that ends a command amid other sound, where silence ends nothing

HASTE = 0.4  # the share of the wait that is saved where a grammar cannot go on
MOST_TRIES = 4  # to answer early in one stretch; each decodes all of it
KEPT_SEARCHES = 4  # that are quick to change back to
SEARCH_OPTIONS = (*SEARCH_KEYS, "toprule", "lmname")
NOT_FOR_WAKING = (*SEARCH_OPTIONS, "ignore", "flag_oov", "generic_oov")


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
        self.decoder = decoder
        self.mode = decoder.search_mode()
        self._onward: dict[int, list[Arc]] = defaultdict(list)  # from each node of the grammar
        grammar = decoder.active_grammar()
        self._ignored = set(chain(*grammar.ignored)) if grammar else set()
        if grammar and self._ignored:  # these words could always follow, and are not worth waiting for
            grammar = replace(grammar, ignored=())
        for arc in grammar.bare_graph.arcs if grammar else ():
            self._onward[arc.source].append(arc)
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

    def can_go_on(self, result: Result) -> bool:
        """Returns whether a longer sentence of the grammar may begin with the result's words."""
        nodes = {0}
        for word in result.words:
            reached = {arc.target for node in nodes for arc in self._onward[node] if arc.word == word.word}
            nodes = reached | nodes if word.word in self._ignored else reached
        return not nodes or any(self._onward[node] for node in nodes)

    def settled_seconds(self) -> float:
        """Returns for how long the words have stayed the same, or 0 without words. Ask after each `follow`."""
        hypothesis = None if self._start is None else self.decoder.hyp()
        text = hypothesis.hypstr if hypothesis else ""
        if not text or text != self._text:
            self._text = text
            self._changed = self._taken
        return (self._taken - self._changed) / self.rate

    def finish(self, stretch: Stretch) -> Result:
        """Returns the result of a stretch that has ended. One that was not followed is decoded whole."""
        if stretch.start != self._start:
            self.abandon()
            return decode(self.decoder, stretch)
        self._catch_up(stretch)
        self._end_utterance()
        return self.decoder.result().shifted(stretch.start)

    def abandon(self) -> None:
        """Stops following, without a result."""
        if self._start is not None:
            self._end_utterance()

    def _begin(self, stretch: Stretch) -> None:
        self.abandon()
        self.decoder.reinit_feat()  # so that no result depends on the stretches before it
        if self._has_cmn:
            self._set_cmn(stretch.samples)
        self.decoder.start_utt()
        self._start = stretch.start
        self._taken = self._changed = 0
        self._text = ""

    def _set_cmn(self, samples: Samples) -> None:
        cepstra = FrontEnd(self._bank).feed(samples) @ self._bank.to_cepstra
        audible = cepstra[cepstra[:, 0] >= 0]  # as in the decoder, digital silence does not count
        if len(audible):
            self.decoder.set_cmn(",".join(f"{value:.4f}" for value in audible.mean(axis=0)))

    def _catch_up(self, stretch: Stretch) -> None:
        if len(stretch.samples) > self._taken:
            self.decoder.process_raw(stretch.samples[self._taken :].tobytes())
            self._taken = len(stretch.samples)

    def _end_utterance(self) -> None:
        self._start = None
        self.decoder.end_utt()


class Stream(ABC):
    """Splits chunks of audio at pauses, and lets a subclass hear each stretch while it grows."""

    def __init__(self, sample_rate: int, model_rate: int, pause: float) -> None:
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

    With a `wake` phrase, or a list of them, it gives only each accepted hit and the command that follows it. A stretch
    ends after `pause` seconds without speech: sooner where a grammar cannot go on, and later where it can. A command
    also ends when its speaker stops and only other talk or noise goes on. With `pause=math.inf` nothing else ends it.
    `options` are the keyword arguments of `Decoder`.
    """

    def __init__(
        self,
        wake: str | Sequence[str] | None = None,
        sample_rate: int = 16000,
        *,
        pause: float = ENDING_PAUSE,
        **options: Any,
    ) -> None:
        if not (isinstance(pause, int | float) and pause > ENDPOINTER_WINDOW):
            raise InputError(f"pause={pause!r} is too short. Give seconds, more than {ENDPOINTER_WINDOW}.")
        self._ending_pause = pause
        self._options = _plain(options)
        self._spotter = None if wake is None else Spotter(wake, _without(self._options, NOT_FOR_WAKING))
        self._wake_words = [split_words(phrase) for phrase in ([wake] if isinstance(wake, str) else wake or ())]
        self._started: dict[str, LiveDecoder] = {}
        self._commands = self._recogniser = self._start(self._options)
        decoder = self._commands.decoder
        self._speaker = Speaker(decoder.config, scorer_of(decoder))
        super().__init__(sample_rate, self._commands.rate, pause + PATIENCE)

    def expect(self, **search: Any) -> None:
        """Takes the next utterance under this search, such as `jsgf=...`, and without a wake phrase.

        If none begins within eight seconds, its result is empty and rejected. A wake phrase calls it off.
        """
        self._use(self._start(self._with(search)))
        self._is_asking = True
        self._awake_until = self._splitter.now + ANSWER_TIMEOUT

    def set_search(self, **search: Any) -> None:
        """Changes the commands for good, also for speech that is under way. After an error the old ones stay."""
        options = self._with(search)
        self._commands = self._start(options)
        self._options = options
        if not self._is_asking:
            self._use(self._commands)

    def feed(self, pcm: Pcm) -> list[Result]:
        return [*super().feed(pcm), *self._unanswered()]

    def reset(self, sample_rate: int | None = None) -> None:
        super().reset(sample_rate)
        self._speaker.reset()
        self._rest()
        if self._spotter:
            self._spotter.reset()

    def _with(self, search: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the options with these changes. A new search takes the old one's place."""
        is_new = any(key in search for key in SEARCH_KEYS)
        return _without(self._options, SEARCH_OPTIONS if is_new else ()) | _plain(search)

    def _start(self, options: Mapping[str, Any]) -> LiveDecoder:
        key = fingerprint(options)
        live = self._started.pop(key, None) or LiveDecoder(start_decoder(options))
        if any(other.rate != live.rate for other in self._started.values()):
            raise InputError("a listener cannot change its decoder's sample rate. Start another.")
        self._started = dict([*self._started.items(), (key, live)][-KEPT_SEARCHES:])
        return live

    def _use(self, recogniser: LiveDecoder) -> None:
        """Lets this recogniser begin anew on the stretch in hand."""
        self._recogniser.abandon()
        self._recogniser = recogniser
        self._held_at: float | None = None  # when a pause was found, after which more may come
        self._held: Result | None = None  # what was said before it
        self._tries = 0

    def _rest(self) -> None:
        """Goes back to the commands, and to waiting for a wake phrase if there is one."""
        self._use(self._commands)
        self._is_asking = False
        self._awake_until = -math.inf

    def _unanswered(self) -> Iterator[Result]:
        if self._is_asking and self._splitter.stretch.start > self._awake_until:
            yield Result(start=self._awake_until, end=self._awake_until, mode=self._recogniser.mode)
            self._rest()

    def _hear(self, progress: Progress) -> Iterator[Result]:
        yield from self._unanswered()
        if self._spotter and self._splitter.stretch.start > self._awake_until:
            if hit := self._spotter.follow(self._splitter, progress):
                yield from self._wake(hit, progress)
        elif progress is not Progress.OPEN:
            yield from self._answer(progress, is_last=True)
        else:
            yield from self._attend()

    def _wake(self, hit: Result, progress: Progress) -> Iterator[Result]:
        splitter = self._splitter
        splitter.drop_before(hit.start)
        phrase = splitter.stretch.samples[: round((hit.end - hit.start) * self._model_rate)]
        self._speaker.remember(Stretch(hit.start, phrase))
        splitter.drop_before(hit.end - WAKE_OVERLAP)
        self._rest()
        self._awake_until = hit.end + COMMAND_TIMEOUT
        yield hit
        yield from self._hear(progress)  # the rest of the stretch

    def _attend(self) -> Iterator[Result]:
        """Follows an open stretch, and answers if its speaker has stopped for long enough."""
        splitter, speaker, recogniser = self._splitter, self._speaker, self._recogniser
        speaker.follow(splitter)
        if self._held_at is not None and speaker.heard > self._held_at:
            self._held_at = None
        pause, has_grammar = self._ending_pause, recogniser.mode == Mode.GRAMMAR
        is_early = has_grammar and self._held_at is None and self._tries < MOST_TRIES and pause < math.inf
        wait = pause + PATIENCE if has_grammar and not is_early else pause
        silence = pause - HASTE * (pause - ENDPOINTER_WINDOW) if is_early else wait
        is_awake = self._awake_until > -math.inf
        has_stopped = speaker.has_paused(splitter, silence)
        if not has_stopped and (is_awake or has_grammar or pause == math.inf):
            has_stopped = speaker.is_drowned(splitter, DROWNED_PAUSE if pause == math.inf else wait)
        if has_stopped:
            yield from self._answer(Progress.OPEN, is_last=not is_early)
        elif self._held_at is None and splitter.speech_seconds >= CMN_SPEECH:
            recogniser.follow(splitter.certain)  # a decoder cannot give audio back
            if is_awake and recogniser.settled_seconds() > wait + SETTLING_TIME:
                yield from self._answer(Progress.OPEN, is_last=True)

    def _answer(self, progress: Progress, is_last: bool) -> Iterator[Result]:
        """Yields what the stretch in hand comes to, unless more of it is worth waiting for."""
        splitter, is_open = self._splitter, progress is Progress.OPEN
        is_unchanged = self._held_at is not None and splitter.now - splitter.quiet_seconds <= self._held_at
        command = self._held if is_unchanged else self._command(is_open)
        stretch = splitter.closing if is_open else splitter.stretch
        if command and not is_unchanged and (hit := self._call_in(command, stretch)):
            yield from self._wake(hit, progress)
        elif command is None and is_open and not splitter.quiet_seconds:  # the speaker may yet begin, amid other talk
            self._use(self._recogniser)
            splitter.drop_before(splitter.now - KEPT_LEAD)
        elif not is_last and self._may_go_on(command):
            self._held, self._held_at = command, splitter.now
            self._tries += 1
        else:
            if command and is_open and not splitter.quiet_seconds:
                self._speaker.remember(stretch)  # so that what goes on is not taken for the next command
            if is_open:
                splitter.end()
            if command:
                self._rest()
                yield command
            self._use(self._recogniser)

    def _may_go_on(self, command: Result | None) -> bool:
        """Returns whether the stretch may be the start of something. A soft sound may be a word; a beep is none."""
        if command is None:
            return not self._speaker.is_loud(self._splitter.stretch)
        return command.verdict == Verdict.REJECT or self._recogniser.can_go_on(command)

    def _command(self, is_open: bool) -> Result | None:
        """Returns the result of the stretch in hand, or None if the speaker has said nothing in it."""
        splitter, speaker = self._splitter, self._speaker
        if not (speaker.is_loud(splitter.stretch) or speaker.speaks_in(splitter.stretch)):
            return None
        if self._recogniser.mode == Mode.GRAMMAR:
            splitter.drop_before(speaker.beginning(splitter.stretch))
        result = self._recogniser.finish(splitter.closing if is_open else splitter.stretch)
        is_stray = result.verdict == Verdict.REJECT and not speaker.speaks_in(splitter.stretch)
        return None if is_stray else result

    def _call_in(self, command: Result, stretch: Stretch) -> Result | None:
        """Returns a wake phrase that was said again. A good command may hold or resemble one, and is not searched."""
        words = split_words(command.text)
        opens_with_wake = any(words[: len(phrase)] == phrase for phrase in self._wake_words)  # as in dictation
        may_be_a_call = command.verdict == Verdict.REJECT or opens_with_wake
        return self._spotter.search(stretch) if self._spotter and may_be_a_call else None


class WakeListener(Stream):
    """Gives each accepted hit of a wake phrase and nothing else, for assistants that record the command themselves."""

    def __init__(self, wake: str | Sequence[str], sample_rate: int = 16000, **options: Any) -> None:
        self._spotter = Spotter(wake, _without(options, NOT_FOR_WAKING))
        super().__init__(sample_rate, self._spotter.rate, ENDING_PAUSE + PATIENCE)

    def reset(self, sample_rate: int | None = None) -> None:
        super().reset(sample_rate)
        self._spotter.reset()

    def _hear(self, progress: Progress) -> Iterator[Result]:
        if hit := self._spotter.follow(self._splitter, progress):
            self._splitter.drop_before(hit.end)
            yield hit


def _plain(options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the options as plain values. `words` may be an iterator, and several decoders read it."""
    return {key: value for key, value in completed(options).items() if key in options}


def _without(options: Mapping[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if key not in keys}
