"""Continuous listening: chunks of audio go in, and results come out as soon as they are complete."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sphinx_confidence.api.speaker import KEPT_LEAD, MAIN_SHARE, Speaker
from sphinx_confidence.api.streams import LiveDecoder, Pcm, Stream
from sphinx_confidence.api.transcription import ENDING_PAUSE, ENDPOINTER_WINDOW, Progress, Stretch
from sphinx_confidence.api.waking import Spotter
from sphinx_confidence.decoder.decoder import scorer_of
from sphinx_confidence.decoder.guard import SEARCH_KEYS
from sphinx_confidence.decoder.starting import fingerprint, start_decoder, with_defaults
from sphinx_confidence.lexicon.text import split_words
from sphinx_confidence.records import InputError, Mode, Result, Verdict

# All in seconds.
CMN_SPEECH = 1.1  # of speech that gives a good cepstral mean; decoding starts after it
WAKE_OVERLAP = 0.03  # of the wake phrase that goes with the command, which may begin with the same sound
COMMAND_TIMEOUT = 5.0  # from the wake word to the start of the command
ANSWER_TIMEOUT = 8.0  # longer, as the device may still be asking its question
PATIENCE = 0.55  # beyond the pause, for a command that may be unfinished
SETTLING_TIME = 2.0  # with no new word and no loud sound end a command in talk that passes for the speaker's
LONGEST_LAG = 6.0  # with no new word end it in loud talk too; until then, the first search may just have lost its way
DROWNED_PAUSE = 1.0  # that ends a command amid other sound, where silence ends nothing

HASTE = 0.4  # the share of the wait that is saved where a grammar cannot go on
MOST_TRIES = 4  # to answer early in one stretch; each decodes all of it
KEPT_SEARCHES = 4  # that are quick to change back to
SEARCH_OPTIONS = (*SEARCH_KEYS, "toprule", "lmname")
NOT_FOR_WAKING = (*SEARCH_OPTIONS, "ignore", "flag_oov", "generic_oov")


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
            settling = SETTLING_TIME if splitter.now - speaker.loud_at > SETTLING_TIME else LONGEST_LAG
            if is_awake and recogniser.settled_seconds() > wait + settling:
                yield from self._answer(Progress.OPEN, is_last=True)

    def _answer(self, progress: Progress, is_last: bool) -> Iterator[Result]:
        """Yields what the stretch in hand comes to, unless more of it is worth waiting for."""
        splitter, is_open = self._splitter, progress is Progress.OPEN
        is_drowned = is_open and not splitter.quiet_seconds  # other talk or noise goes on
        last_sound = self._speaker.heard if is_drowned else splitter.now - splitter.quiet_seconds
        is_unchanged = self._held_at is not None and last_sound <= self._held_at
        command = self._held if is_unchanged else self._command(is_open, is_drowned)
        stretch = splitter.closing if is_open else splitter.stretch
        if command and not is_unchanged and (hit := self._call_in(command, stretch)):
            yield from self._wake(hit, progress)
        elif command is None and is_drowned:  # the speaker may yet begin
            self._use(self._recogniser)
            splitter.drop_before(splitter.now - KEPT_LEAD)
        elif not is_last and self._may_go_on(command):
            self._held, self._held_at = command, splitter.now
            self._tries += 1
        else:
            if command and is_drowned:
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

    def _command(self, is_open: bool, is_drowned: bool) -> Result | None:
        """Returns the result of the stretch in hand, or None if the speaker has said nothing in it."""
        splitter, speaker = self._splitter, self._speaker
        is_behind = is_drowned and not speaker.is_loud(splitter.stretch, MAIN_SHARE)  # even if the network is fooled
        if is_behind or not (speaker.is_loud(splitter.stretch) or speaker.speaks_in(splitter.stretch)):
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
    return {key: value for key, value in with_defaults(options).items() if key in options}


def _without(options: Mapping[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if key not in keys}
