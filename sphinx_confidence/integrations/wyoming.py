"""A server for Home Assistant's Wyoming protocol: speech to text, and wake words."""

import asyncio
import logging
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import numpy as np
from wyoming.asr import Transcribe
from wyoming.audio import AudioChunk, AudioChunkConverter, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event, Eventable, async_read_event, async_write_event
from wyoming.info import AsrModel, AsrProgram, Attribution, Describe, Info, WakeModel, WakeProgram
from wyoming.ping import Ping, Pong
from wyoming.wake import Detect

from sphinx_confidence.api.streams import PcmStream
from sphinx_confidence.integrations.requests import Listeners, Request, SpeechStream, WakeStream
from sphinx_confidence.records import InputError

MOST_CLIENTS = 8  # transcripts at one time
WAKE_STREAMS_PER_CLIENT = 4  # every room keeps one open, but few speak at once
CONNECTIONS_PER_CLIENT = 16
LONGEST_WAIT = 60.0  # seconds for a client to take our event or, unless it waits for a wake word, to send its next
LARGEST_EVENT = 1 << 22  # bytes
TURN_BYTES = 1 << 12  # of one client's audio, before the others get their turn
KEEPALIVE = 60  # seconds of quiet, after which TCP asks whether a client is still there

NAME = "sphinx-confidence"

logger = logging.getLogger(__name__)


class Server:
    """Serves several clients in one thread."""

    def __init__(
        self,
        options: Mapping[str, Any],
        wake: Sequence[str] = (),
        language: str = "en",
        most_clients: int = MOST_CLIENTS,
    ) -> None:
        self.listeners = Listeners(options, wake)
        self.info = _info(list(self.listeners.wake.values()), language)
        self._most_clients = most_clients
        self._clients: list[Client] = []

    async def start(self, host: str, port: int) -> asyncio.Server:
        return await asyncio.start_server(self._serve, host, port)

    def require_room(self, kind: type) -> None:
        """Refuses one more request of a kind that is at its limit. Neither kind takes room from the other."""
        most = self._most_clients * (WAKE_STREAMS_PER_CLIENT if kind is WakeStream else 1)
        if sum(isinstance(client.request, kind) for client in self._clients) >= most:
            name = "wake word streams" if kind is WakeStream else "transcripts"
            raise InputError(f"the server has its limit of {most} {name}. Try again later, or raise --max-clients.")

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client = Client(self, reader, writer)
        self._clients.append(client)
        try:
            if len(self._clients) > (most := self._most_clients * CONNECTIONS_PER_CLIENT):
                raise InputError(f"the server has its limit of {most} connections. Try again later.")
            await client.converse()
        except (OSError, EOFError, asyncio.CancelledError):  # it has vanished or fallen silent, or the server stops
            pass
        except Exception as error:  # whatever one client sends, the others are still served
            message = str(error) if isinstance(error, InputError) else f"a malformed event ({error!r:.100})"
            logger.warning("Dropped a client: %s", message)
            with suppress(OSError):
                await client.send(Error(message))
        finally:
            self._clients.remove(client)
            writer.close()
            client.request.reset()


class Client:
    """One connection. Its audio is transcribed, unless it has asked for wake words."""

    def __init__(self, server: Server, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._server = server
        self._reader: Any = LimitedReader(reader)
        self._writer = writer
        self._host = (writer.get_extra_info("peername") or [""])[0]
        self._rate = 0  # while audio is coming
        self.request = Request()

    async def converse(self) -> None:
        _keep_alive(self._writer.get_extra_info("socket"))
        while event := await self._receive():
            await self._handle(event)
            await asyncio.sleep(0)  # events that have already arrived would not let the others in

    async def send(self, *messages: Eventable) -> None:
        async with asyncio.timeout(LONGEST_WAIT):
            for message in messages:
                await async_write_event(message.event(), self._writer)

    async def _receive(self) -> Event | None:
        async with asyncio.timeout(None if isinstance(self.request, WakeStream) else LONGEST_WAIT):
            return await async_read_event(self._reader)

    async def _handle(self, event: Event) -> None:
        """Acts on an event. The protocol asks that events of other types be ignored."""
        if Describe.is_type(event.type):
            await self.send(self._server.info)
        elif Ping.is_type(event.type):
            await self.send(Pong(Ping.from_event(event).text))
        elif Transcribe.is_type(event.type):
            self._forget()
        elif Detect.is_type(event.type):
            self._forget()
            self._server.require_room(WakeStream)
            self.request = WakeStream(self._server.listeners, self._host, Detect.from_event(event).names)
        elif AudioStart.is_type(event.type):
            self._end_audio()
        elif AudioChunk.is_type(event.type):
            await self._hear(AudioChunk.from_event(event))
        elif AudioStop.is_type(event.type):
            answers = await self.request.stop()
            self._end_audio()
            await self.send(*answers)

    async def _hear(self, chunk: AudioChunk) -> None:
        if chunk.channels not in (1, 2) or chunk.width not in (1, 2, 3, 4):
            raise InputError("cannot use this audio. Send one or two channels, with samples of 1 to 4 bytes.")
        if not self._rate:
            PcmStream(chunk.rate, chunk.rate)  # refuses a rate that no listener takes
            self._rate = chunk.rate
            if not isinstance(self.request, WakeStream):
                self._server.require_room(SpeechStream)
                self.request = SpeechStream(self._server.listeners, self._host, chunk.rate)
        if chunk.rate != self._rate:
            raise InputError("the sample rate changed within a stream. Send audio-start first.")
        pcm = _mono(chunk)
        for start in range(0, len(pcm), TURN_BYTES):
            await self.send(*await self.request.hear(pcm[start : start + TURN_BYTES], self._rate))
            await asyncio.sleep(0)

    def _end_audio(self) -> None:
        self._rate = 0
        self.request.reset()
        if not isinstance(self.request, WakeStream):
            self.request = Request()

    def _forget(self) -> None:
        self._end_audio()
        self.request = Request()


class LimitedReader:
    """The part of a stream reader that `wyoming` uses. On its own it would hold as much as an event announces."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader
        self.readline = reader.readline  # limited to 64 kB already

    async def readexactly(self, size: int) -> bytes:
        if size > LARGEST_EVENT:  # no InputError: `wyoming` takes any ValueError for the end of the stream
            raise OverflowError(f"an event is over the limit of {LARGEST_EVENT >> 20} MB")
        return await self._reader.readexactly(size)


async def announce(address: str, port: int) -> object:
    """Returns the announcer of the server by zeroconf, which must be kept. Address 0.0.0.0 stands for the main one."""
    from wyoming.zeroconf import HomeAssistantZeroconf

    name = f"{NAME}-{socket.gethostname().partition('.')[0][:30]}-{port}"  # other services take the default name
    announcer = HomeAssistantZeroconf(port, name, None if address == "0.0.0.0" else address)
    await announcer.register_server()
    return announcer


def _keep_alive(connection: socket.socket) -> None:
    """Has TCP find a client that lost power, as a wake word stream never times out."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if hasattr(socket, "TCP_KEEPIDLE"):  # elsewhere it takes two hours
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, KEEPALIVE)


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
