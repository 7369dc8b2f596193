"""The Wyoming server, with that package's own client on loopback. The speech is synthetic."""

import asyncio
import os
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from unittest.mock import AsyncMock, Mock

import numpy as np
import pytest
import soxr
from wyoming.asr import Transcribe
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.event import async_read_event
from wyoming.info import Describe, Info
from wyoming.wake import Detect

from sphinx_confidence import InputError, Result
from sphinx_confidence.cli import serve
from sphinx_confidence.integrations import handover, wyoming

from support.material import command
from support.robot_task import RATE, hush
from support.voice_task import CHATTER, DOOR, HOUSE, LIGHT, WAKE, chunks, needs_flite, say, scene

pytestmark = needs_flite
HOST = "127.0.0.1"
TASK = ("--dict", HOUSE["dict"], "--jsgf", HOUSE["jsgf"])


@pytest.fixture(scope="module")
def server():
    return wyoming.Server(HOUSE, [WAKE], most_clients=3)


@pytest.fixture
def run(server):
    """Runs a coroutine function with the port of the listening server."""

    async def serving(talk, server=server):
        server.listeners.wake_ups.clear()
        with closing(await server.start(HOST, 0)) as listening:
            return await asyncio.wait_for(talk(listening.sockets[0].getsockname()[1]), 120)

    return lambda *arguments: asyncio.run(serving(*arguments))


async def speak(client, request, samples, rate=RATE, channels=1):
    await client.write_event(request.event())
    await client.write_event(AudioStart(rate, 2, channels).event())
    for chunk in chunks(samples):
        await client.write_event(AudioChunk(rate, 2, channels, chunk).event())
        await asyncio.sleep(0)
    await client.write_event(AudioStop().event())
    return await client.read_event()


async def ask(port, request, samples, **form):
    async with AsyncTcpClient(HOST, port) as client:
        return await speak(client, request, samples, **form)


async def describe(client):
    await client.write_event(Describe().event())
    return await client.read_event()


def test_only_an_accepted_result_has_text(run):
    async def talk(port):
        stereo = np.repeat(soxr.resample(scene(0.3, DOOR, 0.3), RATE, 48000), 2)
        async with AsyncTcpClient(HOST, port) as client:
            return [
                await speak(client, Transcribe(), scene(2, "turn on", 0.8, "the light", 0.7)),
                await speak(client, Transcribe(), scene(0.3, CHATTER, 0.3)),
                await speak(client, Transcribe(), stereo, rate=48000, channels=2),
                await speak(client, Transcribe(), hush(0)),
            ]

    assert [event.data["text"] for event in run(talk)] == [LIGHT, "", DOOR, ""]


def test_several_clients_at_once(run):
    async def talk(port):
        return await asyncio.gather(
            ask(port, Transcribe(), scene(0.3, LIGHT, 0.3)),
            ask(port, Transcribe(), scene(0.3, DOOR, 0.3)),
            ask(port, Detect([WAKE]), scene(1, WAKE, 1)),
        )

    light, door, detection = run(talk)
    assert (light.data["text"], door.data["text"]) == (LIGHT, DOOR)
    assert (detection.type, detection.data["name"]) == ("detection", WAKE)
    assert 1500 < detection.data["timestamp"] < 2500


def test_no_wake_word(run):
    assert run(lambda port: ask(port, Detect(), scene(0.3, CHATTER))).type == "not-detected"


CHUNK = b'{"type": "audio-chunk", "data": {"rate": %s, "width": 2, "channels": %s}, "payload_length": 4}\nabcd'


@pytest.mark.parametrize(
    ("sent", "message"),
    [
        (b"hello?\n", None),
        (b"[1, 2]\n", "malformed"),
        (b'{"type": "audio-chunk"}\n', "malformed"),
        (CHUNK % (b"0", b"1"), "sample rate"),
        (CHUNK % (b"16000", b"0"), "channels"),
        (CHUNK % (b"16000", b"1") + CHUNK % (b"8000", b"1"), "rate changed"),
        (b'{"type": "audio-chunk", "payload_length": 1000000000}\n', "limit of 4 MB"),
        (b'{"type": "detect", "data": {"names": ["other"]}}\n', "no such wake word as 'other'. It offers 'hello co"),
    ],
)
def test_nonsense_ends_only_that_connection(run, sent, message):
    async def talk(port):
        reader, writer = await asyncio.open_connection(HOST, port)
        with closing(writer):
            writer.write(sent)
            answer = await async_read_event(reader)
            assert await reader.read() == b""
        async with AsyncTcpClient(HOST, port) as client:
            assert (await describe(client)).type == "info"
        return answer

    answer = run(talk)
    assert answer is None if message is None else message in answer.data["text"]


def test_a_client_that_vanishes_leaves_nothing_behind(run):
    async def talk(port):
        for _ in range(4):  # more than the server takes at once
            async with AsyncTcpClient(HOST, port) as client:
                await client.write_event(AudioChunk(RATE, 2, 1, scene(0.3, LIGHT).tobytes()).event())
                assert (await describe(client)).type == "info"
        return await ask(port, Transcribe(), scene(0.3, DOOR, 0.3))

    assert run(talk).data["text"] == DOOR


def test_limits_on_clients_length_and_silence(run, monkeypatch):
    async def talk(port):
        clients = [AsyncTcpClient(HOST, port) for _ in range(4)]
        for client in clients:
            await client.connect()
            await client.write_event(AudioChunk(RATE, 2, 1, hush(0.01).tobytes()).event())
            answer = await describe(client)
        assert "limit of 3 transcripts" in answer.data["text"]
        await clients[0].write_event(AudioChunk(RATE, 2, 1, hush(31).tobytes()).event())
        assert "limit of 30 seconds" in (await clients[0].read_event()).data["text"]
        monkeypatch.setattr(wyoming, "LONGEST_WAIT", 0.05)
        await describe(clients[1])
        assert await clients[1].read_event() is None
        for client in clients:
            await client.disconnect()

    run(talk)


@pytest.mark.parametrize("name", ["hello_computer", "Hello-Computer_v0.1"])
def test_a_wake_word_is_reported_under_the_name_that_was_asked_for(run, name):
    assert run(lambda port: ask(port, Detect(["other", name]), scene(0.3, WAKE, 0.3))).data["name"] == name


def test_each_of_several_wake_words_is_reported_to_those_who_want_it(run):
    async def talk(port):
        requests = [(None, WAKE), (None, DOOR), ([WAKE], DOOR)]
        return [await ask(port, Detect(names), scene(0.3, text, 0.3)) for names, text in requests]

    answers = run(talk, wyoming.Server(HOUSE, [WAKE, DOOR.title()]))
    assert [answer.data.get("name") for answer in answers] == [WAKE, DOOR.title(), None]


def test_wake_streams_have_their_own_limit_and_never_time_out(run, monkeypatch):
    async def talk(port):
        rooms = [AsyncTcpClient(HOST, port) for _ in range(13)]
        for room in rooms:
            await room.connect()
            await room.write_event(Detect().event())
            answer = await describe(room)
        assert "limit of 12 wake word streams" in answer.data["text"]
        assert (await ask(port, Transcribe(), scene(0.3, DOOR, 0.3))).data["text"] == DOOR
        monkeypatch.setattr(wyoming, "LONGEST_WAIT", 0.05)
        await describe(rooms[0])
        await asyncio.sleep(0.2)
        assert (await describe(rooms[0])).type == "info"
        for room in rooms:
            await room.disconnect()

    run(talk)


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    """A server under whose grammar a command without its first words is a command too."""
    grammar = tmp_path_factory.mktemp("digits") / "digits.gram"
    grammar.write_text("#JSGF V1.0; grammar digits; public <code> = (nine | four | six | seven)+;")
    return wyoming.Server({"jsgf": str(grammar)}, [WAKE])


async def wake(client, samples):
    """Sends all the samples, and waits for their detection."""
    await client.write_event(Detect().event())
    for chunk in chunks(samples):
        await client.write_event(AudioChunk(RATE, 2, 1, chunk).event())
    assert (await client.read_event()).type == "detection"


CODE = "nine four six seven"


@pytest.mark.parametrize(("late", "rewound"), [(0.45, 0), (0.9, 0), (0.45, 0.1), (0.45, 1.5)])
def test_a_command_in_one_breath_gets_its_beginning_back(run, digits, late, rewound):
    samples = scene(0.5, WAKE, 0.05, CODE, 0.3)
    cut = len(scene(0.5, WAKE, late))

    async def talk(port):
        async with AsyncTcpClient(HOST, port) as client:  # Home Assistant hangs up on a detection
            await wake(client, samples[:cut])
        return await ask(port, Transcribe(), samples[cut - round(rewound * RATE) :])

    assert run(talk, digits).data["text"] == CODE


@pytest.mark.parametrize(("first", "text"), [("nine", ""), (0.4, "six seven")])
def test_speech_before_a_gap_is_neither_joined_nor_ignored(run, digits, first, text):
    async def talk(port):
        async with AsyncTcpClient(HOST, port) as satellite:  # it stays connected, and is deaf while it chimes
            await wake(satellite, scene(0.5, WAKE, 0.05, first, 0.2))
            return await ask(port, Transcribe(), -scene(0.3, "six seven", 0.3))  # the same hush would be a rewind

    assert run(talk, digits).data["text"] == text


def test_audio_that_starts_in_mid_speech_is_not_accepted(run, digits):
    starts = [say(CODE)[round(lost * RATE) :] for lost in (0.2, 0.35, 0.5, 0.8)]
    starts += [np.concatenate([say("nine")[-3000:], scene(0.4, "six seven")]), scene(0.2, CODE)]

    async def talk(port):
        return [await ask(port, Transcribe(), np.concatenate([start, hush(0.3)])) for start in starts]

    assert [event.data["text"] for event in run(talk, digits)] == ["", "", "", "", "", CODE]


def test_an_edited_grammar_applies_at_once_and_a_broken_one_does_not(run, tmp_path, caplog):
    grammar = Path(tmp_path, "house.gram")
    rule = "#JSGF V1.0; grammar house; public <order> = {};"
    grammar.write_text(rule.format(LIGHT))

    async def door(port):
        return (await ask(port, Transcribe(), scene(0.3, DOOR, 0.3))).data["text"]

    async def talk(port):
        assert await door(port) == ""
        grammar.write_text(rule.format(f"{LIGHT} | {DOOR}"))
        assert await door(port) == DOOR
        grammar.write_text(rule.format("(turn on"))
        async with AsyncTcpClient(HOST, port) as slow:  # it has the only listener, and no other can start
            await slow.write_event(AudioChunk(RATE, 2, 1, scene(0.3, LIGHT, 0.3).tobytes()).event())
            await describe(slow)
            assert await door(port) == DOOR
            await slow.write_event(AudioStop().event())
            assert (await slow.read_event()).data["text"] == LIGHT
        assert caplog.text.count("stays in use") == 1
        assert "house.gram" in caplog.text
        grammar.unlink()
        assert await door(port) == DOOR
        grammar.write_text(rule.format(LIGHT))
        assert await door(port) == ""

    run(talk, wyoming.Server(HOUSE | {"jsgf": str(grammar)}))


def test_edited_sentences_apply_at_once_and_broken_ones_do_not(run, tmp_path):
    sentences = tmp_path / "house.yaml"
    template = "language: en\nintents: {Order: {data: [{sentences: [%s]}]}}"
    sentences.write_text(template % LIGHT)

    async def talk(port):
        texts = []
        for edit in (LIGHT, f"{LIGHT}, {DOOR}", '"(turn on"', "[[: :"):
            sentences.write_text(template % edit)
            texts.append((await ask(port, Transcribe(), scene(0.3, DOOR, 0.3))).data["text"])
        return texts

    assert run(talk, wyoming.Server({"dict": HOUSE["dict"], "sentences": [str(tmp_path)]})) == ["", DOOR, DOOR, DOOR]


@pytest.mark.parametrize(("pause", "gain", "count"), [(5, 0.1, 1), (5, 1, 2), (1, 0.1, 2)])
def test_only_soft_talk_long_after_the_command_is_left_out(pause, gain, count):
    audio = np.concatenate([scene(LIGHT, pause), gain * say(CHATTER)]).astype("<i2")
    end = len(say(LIGHT)) / RATE
    results = [Result((Mock(start=start, end=start + end),)) for start in (0, end + pause)]
    assert handover.without_later_talk(results, bytearray(audio), RATE) == results[:count]


def test_zeroconf_announces_an_address_that_others_can_reach(monkeypatch):
    announcer = Mock(return_value=AsyncMock())
    monkeypatch.setitem(sys.modules, "wyoming.zeroconf", Mock(HomeAssistantZeroconf=announcer))
    with pytest.raises(InputError, match="--host"):
        asyncio.run(serve._announce([(HOST, 10300), ("::", 10300)]))
    announcer.assert_not_called()
    for address, announced in (("192.0.2.7", "192.0.2.7"), ("0.0.0.0", None)):
        asyncio.run(serve._announce([("::", 1), (address, 10300)]))
        port, name, host = announcer.call_args.args
        assert (port, name.startswith("sphinx-confidence-"), host) == (10300, True, announced)
    assert announcer.return_value.register_server.await_count == 2


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_the_command_binds_to_loopback_describes_itself_and_stops():
    async def talk(port):
        async with AsyncTcpClient(HOST, port) as client:
            info = Info.from_event(await describe(client))
            process.send_signal(signal.SIGINT)
            assert await client.read_event() is None
            return info

    program = "import signal, runpy; signal.signal(signal.SIGINT, signal.default_int_handler); "
    program += "runpy.run_module('sphinx_confidence', run_name='__main__')"  # a background job starts deaf to Ctrl-C
    arguments = [sys.executable, "-c", program, "serve", *TASK, "--wake", WAKE, "--port", "0"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            address, _, port = process.stderr.readline().partition(", port ")
            assert address == f"Listening on {HOST}"
            assert "cannot listen" in command("serve", *TASK, "--port", port.strip(), code=1).stderr
            info = asyncio.run(talk(int(port)))
            assert (process.wait(60), process.stderr.read()) == (0, "")
        finally:
            process.kill()
    assert (info.asr[0].models[0].languages, info.wake[0].models[0].phrase) == (["en"], WAKE)
