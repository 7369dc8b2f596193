"""What a Wyoming client can ask of its audio, wake words or a transcript, and the listeners that all clients share."""

import asyncio
import logging
import math
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from wyoming.asr import Transcript
from wyoming.event import Eventable
from wyoming.wake import Detection, NotDetected

from sphinx_confidence.api.listener import WAKE_OVERLAP, Listener, WakeListener
from sphinx_confidence.api.transcription import join
from sphinx_confidence.decoder.starting import fingerprint
from sphinx_confidence.integrations.handover import (
    LONGEST_HANDOVER,
    PROMPT_HANDOVER,
    SEAM,
    WakeUp,
    starts_in_speech,
    without_later_talk,
)
from sphinx_confidence.records import InputError, Result, Verdict

LONGEST_UTTERANCE = 30.0  # seconds of audio for speech to text; a wake word stream has no end
SETTLING_TIME = 0.01  # seconds without more audio show that a wake word stream has been read to its end
VERSION_SUFFIX = re.compile(r"v\d+(?:\.\d+)+")

logger = logging.getLogger(__name__)


class Listeners:
    """A server's listeners and latest detections. Starting a listener is slow, so those that clients leave are kept."""

    def __init__(self, options: Mapping[str, Any], wake: Sequence[str]) -> None:
        self.wake = {_wake_key(phrase): phrase for phrase in wake}
        self.options = options
        self.wake_ups: list[WakeUp] = []  # whose commands have not come yet
        self.spotters: dict[tuple[str, ...], list[WakeListener]] = {}  # idle ones, by their phrases
        if phrases := tuple(sorted(self.wake.values())):
            self.spotters[phrases] = [WakeListener(phrases, **options)]
        self._pool = Pool(options, fingerprint(options))  # bad options fail here
        self._seen = self._pool.stamp

    def pool(self) -> "Pool":
        """Returns the listeners for the files as they are now or, while those are broken, as they last worked."""
        stamp = _stamp(self.options)
        if stamp not in (self._seen, self._pool.stamp):
            try:
                self._pool = Pool(self.options, stamp)
            except (InputError, OSError) as error:
                logger.warning("The last version that worked stays in use: %s", error)
        self._seen = stamp
        return self._pool

    def recent_wake_ups(self) -> list[WakeUp]:
        self.wake_ups = [wake_up for wake_up in self.wake_ups if not wake_up.is_stale]
        return self.wake_ups


class Pool:
    """The listeners of one version of the grammar and the other files. No more can start once those have changed."""

    def __init__(self, options: Mapping[str, Any], stamp: str) -> None:
        self.stamp = stamp
        self.lent: dict[SpeechStream, Listener] = {}
        self._options = options
        self._idle = [self._start()]
        self._can_grow = True

    def lend(self, utterance: "SpeechStream", is_urgent: bool) -> None:
        """Lends a listener if there is one. Urgency takes one from an utterance that is still being spoken."""
        if self._idle:
            self.lent[utterance] = self._idle.pop()
            return
        self._can_grow = self._can_grow and _stamp(self._options) == self.stamp
        if self._can_grow:
            self.lent[utterance] = self._start()
        elif is_urgent:
            self.lent[utterance] = self.lent.pop(next(iter(self.lent)))

    def take_back(self, utterance: "SpeechStream") -> None:
        if listener := self.lent.pop(utterance, None):
            self._idle.append(listener)

    def _start(self) -> Listener:
        return Listener(pause=math.inf, **self._options)  # the client says when the utterance ends


class Request:
    """What a client wants done with its audio. This one has had none."""

    async def hear(self, pcm: bytes, rate: int) -> Sequence[Eventable]:
        """Takes 16-bit mono samples, and returns the answers that are due."""
        return []

    async def stop(self) -> Sequence[Eventable]:
        """Returns the answers to the end of the audio."""
        return [_transcript(Result())]

    def reset(self) -> None:
        """Drops the audio, and gives its listeners back."""


class WakeStream(Request):
    """A request for wake words. It keeps its last few seconds, which may hold the beginning of a command."""

    def __init__(self, listeners: Listeners, host: str, names: list[str] | None) -> None:
        self._listeners = listeners
        self._host = host
        self._names = _wake_names(listeners.wake, names)
        self._idle = listeners.spotters.setdefault(tuple(sorted(self._names)), [])
        self._spotter: WakeListener | None = None
        self._wake_up: WakeUp | None = None
        self.reset()

    async def hear(self, pcm: bytes, rate: int) -> Sequence[Eventable]:
        if not self._spotter:
            options = self._listeners.options
            self._spotter = self._idle.pop() if self._idle else WakeListener(list(self._names), **options)
            self._spotter.reset(rate)
            self._rate = rate
        self._recent += pcm
        self._length += len(pcm)
        del self._recent[: -2 * round(2 * LONGEST_HANDOVER * rate)]
        if self._wake_up and not self._wake_up.is_stale:
            self._wake_up.audio += pcm
        return [self._detect(hit) for hit in self._spotter.feed(pcm)]

    async def stop(self) -> Sequence[Eventable]:
        last = [self._detect(hit) for hit in self._spotter.close()] if self._spotter else []
        return last if self._wake_up else [NotDetected()]

    def reset(self) -> None:
        if self._spotter:
            self._idle.append(self._spotter)
        if self._wake_up:
            self._wake_up.ended = time.monotonic()
        self._spotter = None
        self._wake_up = None
        self._recent = bytearray()
        self._length = 0  # of the whole stream, in bytes

    def _detect(self, hit: Result) -> Detection:
        dropped = self._length - len(self._recent)
        start, end = (max(2 * round(at * self._rate) - dropped, 0) for at in (hit.start, hit.end - WAKE_OVERLAP))
        others = [wake_up for wake_up in self._listeners.recent_wake_ups() if wake_up is not self._wake_up]
        self._wake_up = WakeUp(self._host, self._rate, self._recent.copy(), slice(start, min(end, len(self._recent))))
        self._listeners.wake_ups = [*others, self._wake_up]
        names = {_wake_key(phrase): name for phrase, name in self._names.items()}
        [key] = get_close_matches(_wake_key(hit.text), names, n=1, cutoff=0)  # a hit has the dictionary's spelling
        return Detection(names[key], timestamp=round(1000 * hit.end))


class SpeechStream(Request):
    """A request for a transcript. It keeps its audio, so that any listener of its pool can take over."""

    def __init__(self, listeners: Listeners, host: str, rate: int) -> None:
        self._listeners = listeners
        self._host = host
        self._rate = rate
        self._audio = bytearray()
        self._received = 0  # bytes, without any that were recovered
        self._pool: Pool | None = None  # until the audio's beginning is settled
        self._is_whole: bool | None = None  # as far as the wake word streams tell
        self._fed = 0  # bytes
        self._results: list[Result] = []

    async def hear(self, pcm: bytes, rate: int) -> Sequence[Eventable]:
        self._audio += pcm
        self._received += len(pcm)
        if self._received > 2 * LONGEST_UTTERANCE * rate:
            raise InputError(f"the utterance is over the limit of {LONGEST_UTTERANCE:g} seconds. Send a shorter one.")
        if self._pool or self._has_new_audio():
            await self._catch_up(is_urgent=False)
        return []

    async def stop(self) -> Sequence[Eventable]:
        if listener := await self._catch_up(is_urgent=True):
            self._results += listener.close()
        result = join(without_later_talk(self._results, self._audio, self._rate) or [Result()])
        if result.verdict != Verdict.ACCEPT or self._is_whole:
            return [_transcript(result)]
        if self._is_whole is None and not starts_in_speech(self._audio, self._rate, result):
            return [_transcript(result)]
        logger.warning("Withheld a transcript whose beginning may be lost. Pause after the wake word or its chime.")
        return [_transcript(replace(result, verdict=Verdict.CONFIRM))]

    def reset(self) -> None:
        if self._pool:
            self._pool.take_back(self)

    def _has_new_audio(self) -> bool:
        """Returns whether there is enough to compare with the wake word streams. A client may repeat their ends."""
        is_repeated = any(self._audio in wake_up.audio for wake_up in self._listeners.recent_wake_ups())
        return len(self._audio) >= 2 * SEAM * self._rate and not is_repeated

    async def _recover_beginning(self) -> None:
        wake_ups = self._listeners.recent_wake_ups()
        lengths: list[int] = []
        for _ in range(round(PROMPT_HANDOVER / SETTLING_TIME)):  # their last chunks may be on the way
            if lengths == (lengths := [len(wake_up.audio) for wake_up in wake_ups]):
                break
            await asyncio.sleep(SETTLING_TIME)
        wake_ups = self._listeners.recent_wake_ups()
        joined = {each: audio for each in wake_ups if (audio := each.continued_by(self._audio, self._rate, self._host))}
        if len(joined) == 1:
            wake_up, self._audio = joined.popitem()
            wake_ups.remove(wake_up)
            self._is_whole = True
        elif any(wake_up.holds_speech for wake_up in wake_ups):
            self._is_whole = False

    async def _catch_up(self, is_urgent: bool) -> Listener | None:
        """Returns the listener, which has now had all the audio. Only urgency makes sure of one."""
        if self._pool is None:
            await self._recover_beginning()
            self._pool = self._listeners.pool()
        if self not in self._pool.lent:
            self._pool.lend(self, is_urgent)
            self._fed = 0
        if listener := self._pool.lent.get(self):
            if not self._fed:
                listener.reset(self._rate)
                self._results = []
            self._results += listener.feed(self._audio[self._fed :])
            self._fed = len(self._audio)
        return listener


def _stamp(options: Mapping[str, Any]) -> str:
    """Returns a text that changes with the options' files, also while they cannot be read."""
    try:
        return fingerprint(options)
    except (InputError, OSError) as error:
        return str(error)


def _wake_key(name: str) -> str:
    """Returns a name as satellites compare it, so that "Hey_Computer_v0.1" is "hey computer"."""
    return " ".join(re.findall(r"[^\W_]+", VERSION_SUFFIX.sub("", name.casefold())))


def _wake_names(offered: Mapping[str, str], names: list[str] | None) -> dict[str, str]:
    """Returns the client's name for each phrase that it wants. Home Assistant ignores a detection under another."""
    names = names or list(offered.values())
    chosen = {offered[key]: name for name in names if (key := _wake_key(name)) in offered}
    unknown = [name for name in names if _wake_key(name) not in offered]
    problem = (
        f"the server has no such wake word{f' as {unknown[0]!r:.60}' if unknown else ''}. "
        f"It offers {', '.join(map(repr, offered.values())) or 'none'}. Add one with --wake PHRASE."
    )
    if not chosen:
        raise InputError(problem)
    if unknown:
        logger.warning("Warning: %s", problem)
    return chosen


def _transcript(result: Result) -> Transcript:
    text = result.text if result.verdict == Verdict.ACCEPT else ""
    return Transcript(text, context={"confidence": result.confidence, "verdict": result.verdict})
