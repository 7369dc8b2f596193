"""A server for Home Assistant's Wyoming protocol: speech to text, and wake words."""

import asyncio
import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import numpy as np
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioChunkConverter, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event, Eventable, async_read_event, async_write_event
from wyoming.info import AsrModel, AsrProgram, Attribution, Describe, Info, WakeModel, WakeProgram
from wyoming.ping import Ping, Pong
from wyoming.wake import Detect, Detection, NotDetected

from sphinx_confidence.api.listener import Listener, Stream, WakeListener
from sphinx_confidence.api.transcription import join
from sphinx_confidence.records import InputError, Result, Verdict

MOST_CLIENTS = 8
LONGEST_UTTERANCE = 30.0  # seconds of audio for speech to text; a wake word stream has no end
LONGEST_WAIT = 60.0  # seconds for a client to send its next event, or to take ours
LARGEST_EVENT = 1 << 22  # bytes
TURN_BYTES = 1 << 12  # of one client's audio, before the others get their turn

NAME = "sphinx-confidence"
SPEECH = None  # among the wake phrases, the key of speech to text

logger = logging.getLogger(__name__)


class Server:
    """Serves several clients in one thread. Starting a listener is slow, so those that clients leave are kept."""

    def __init__(
        self,
        options: Mapping[str, Any],
        wake: Sequence[str] = (),
        language: str = "en",
        most_clients: int = MOST_CLIENTS,
    ) -> None:
        self.wake = list(dict.fromkeys(wake))
        self.info = _info(self.wake, language)
        self._options = options
        self._most_clients = most_clients
        self._clients = 0
        self._idle = {key: [self._new_listener(key)] for key in (SPEECH, *self.wake)}  # bad options fail here

    async def start(self, host: str, port: int) -> asyncio.Server:
        return await asyncio.start_server(self._serve, host, port)

    def lend(self, key: str | None) -> Stream:
        return self._idle[key].pop() if self._idle[key] else self._new_listener(key)

    def take_back(self, key: str | None, listener: Stream) -> None:
        listener.reset()
        self._idle[key].append(listener)

    def _new_listener(self, key: str | None) -> Stream:
        if key is None:
            return Listener(pause=math.inf, **self._options)  # the client says when the utterance ends
        return WakeListener(key, **self._options)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client = Client(self, reader, writer)
        self._clients += 1
        try:
            if self._clients > self._most_clients:
                raise InputError(f"the server has its limit of {self._most_clients} clients. Try again later.")
            await client.converse()
        except (OSError, EOFError, asyncio.CancelledError):  # it has vanished or fallen silent, or the server stops
            pass
        except Exception as error:  # whatever one client sends, the others are still served
            message = str(error) if isinstance(error, InputError) else f"a malformed event ({error!r:.100})"
            logger.warning("Dropped a client: %s", message)
            with suppress(OSError):
                await client.send(Error(message))
        finally:
            self._clients -= 1
            writer.close()
            client.return_listeners()


class Client:
    """One connection. Its audio is transcribed, unless it has asked for wake words."""

    def __init__(self, server: Server, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._server = server
        self._reader: Any = LimitedReader(reader)
        self._writer = writer
        self._phrases: list[str] | None = None  # to detect
        self._listeners: dict[str | None, Stream] = {}  # while audio is coming
        self._results: list[Result] = []  # of the utterance, or the last detection
        self._rate = 0
        self._seconds = 0.0

    async def converse(self) -> None:
        while event := await self._receive():
            await self._handle(event)
            await asyncio.sleep(0)  # events that have already arrived would not let the others in

    async def send(self, message: Eventable) -> None:
        async with asyncio.timeout(LONGEST_WAIT):
            await async_write_event(message.event(), self._writer)

    def return_listeners(self) -> None:
        while self._listeners:
            self._server.take_back(*self._listeners.popitem())
        self._results = []

    async def _receive(self) -> Event | None:
        async with asyncio.timeout(LONGEST_WAIT):
            return await async_read_event(self._reader)

    async def _handle(self, event: Event) -> None:
        """Acts on an event. The protocol asks that events of other types be ignored."""
        if Describe.is_type(event.type):
            await self.send(self._server.info)
        elif Ping.is_type(event.type):
            await self.send(Pong(Ping.from_event(event).text))
        elif Transcribe.is_type(event.type):
            self._phrases = None
            self.return_listeners()
        elif Detect.is_type(event.type):
            self._phrases = self._chosen_phrases(Detect.from_event(event).names)
            self.return_listeners()
        elif AudioStart.is_type(event.type):
            self.return_listeners()
        elif AudioChunk.is_type(event.type):
            await self._hear(AudioChunk.from_event(event))
        elif AudioStop.is_type(event.type):
            await self._stop()

    def _chosen_phrases(self, names: list[str] | None) -> list[str]:
        chosen = [phrase for phrase in self._server.wake if not names or phrase in names]
        if not chosen:
            raise InputError("the server has no such wake word. Start it with --wake PHRASE.")
        return chosen

    async def _hear(self, chunk: AudioChunk) -> None:
        if chunk.channels not in (1, 2) or chunk.width not in (1, 2, 3, 4):
            raise InputError("cannot use this audio. Send one or two channels, with samples of 1 to 4 bytes.")
        if not self._listeners:
            self._borrow_listeners(chunk.rate)
        if chunk.rate != self._rate:
            raise InputError("the sample rate changed within a stream. Send audio-start first.")
        self._seconds += chunk.seconds
        if self._phrases is None and round(self._seconds, 6) > LONGEST_UTTERANCE:
            raise InputError(f"the utterance is over the limit of {LONGEST_UTTERANCE:g} seconds. Send a shorter one.")
        pcm = _mono(chunk)
        for start in range(0, len(pcm), TURN_BYTES):
            for key, listener in self._listeners.items():
                await self._note(key, listener.feed(pcm[start : start + TURN_BYTES]))
            await asyncio.sleep(0)

    def _borrow_listeners(self, rate: int) -> None:
        self._rate = rate
        self._seconds = 0.0
        for key in self._phrases or (SPEECH,):
            self._listeners[key] = self._server.lend(key)
            self._listeners[key].reset(rate)

    async def _note(self, key: str | None, results: list[Result]) -> None:
        if key is SPEECH:
            self._results += results
            return
        for hit in results:
            self._results = [hit]
            await self.send(Detection(key, timestamp=round(1000 * hit.end)))

    async def _stop(self) -> None:
        for key, listener in self._listeners.items():
            await self._note(key, listener.close())
        if self._phrases is None:
            result = join(self._results or [Result()])
            text = result.text if result.verdict == Verdict.ACCEPT else ""
            await self.send(Transcript(text, context={"confidence": result.confidence, "verdict": result.verdict}))
        elif not self._results:
            await self.send(NotDetected())
        self.return_listeners()


class LimitedReader:
    """The part of a stream reader that `wyoming` uses. On its own it would hold as much as an event announces."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader
        self.readline = reader.readline  # limited to 64 kB already

    async def readexactly(self, size: int) -> bytes:
        if size > LARGEST_EVENT:  # no InputError: `wyoming` takes any ValueError for the end of the stream
            raise OverflowError(f"an event is over the limit of {LARGEST_EVENT >> 20} MB")
        return await self._reader.readexactly(size)


def _mono(chunk: AudioChunk) -> bytes:
    """Returns the chunk as 16-bit mono samples. The package's own mix adds the channels, which clips."""
    pcm = AudioChunkConverter(width=2).convert(chunk).audio
    if chunk.channels == 1:
        return pcm
    return np.frombuffer(pcm, "<i2").reshape(-1, 2).mean(axis=1).astype("<i2").tobytes()


def _info(wake: Sequence[str], language: str) -> Info:
    about: dict[str, Any] = {
        "attribution": Attribution("CMU Sphinx", "https://github.com/cmusphinx/pocketsphinx"),
        "installed": True,
        "version": version(NAME),
    }
    speech = AsrModel(name=NAME, description="PocketSphinx with confidences", languages=[language], **about)
    phrases = [WakeModel(name=text, description=text, phrase=text, languages=[language], **about) for text in wake]
    return Info(
        asr=[AsrProgram(name=NAME, description=speech.description, models=[speech], **about)],
        wake=[WakeProgram(name=NAME, description=speech.description, models=phrases, **about)] if wake else [],
    )
