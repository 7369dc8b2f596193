"""Audio and video files as blocks of samples, through PyAV, at the times that their container gives them."""

import io
import logging
import math
import re
import struct
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import av
import numpy as np

from sphinx_confidence.arrays import Floats
from sphinx_confidence.records import InputError

logger = logging.getLogger(__name__)

PacketFrames = list[av.AudioFrame] | None  # of one packet; None if the decoder refused it
Decoded = Iterator[tuple[av.Packet, PacketFrames]]

BLOCK_SAMPLES = 1 << 16
# Seconds by which a timestamp lies after the count of samples.
TIMESTAMP_ROUNDING = 0.05  # up to here either way, the count is the more exact
SHORTEST_GAP = 0.1
LONGEST_GAP = 3600.0  # beyond this, or
LONGEST_OVERLAP = -1.0  # before this, the timestamps start anew, as in joined files
MOST_STRETCH = 0.01  # of a frame, to keep up with a clock that runs faster or slower than the sound card's
TAG_SIGNATURE = re.compile(rb"\0*(ID3|TAG|APETAGEX|LYRICS)")

# FFmpeg's readers of files that hold their own audio. Playlists (hls, concat, dash) name other files and URLs.
CONTAINERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,avr,caf,dss,dts,eac3,epaf,flac,flv,gsm,iff,ircam,loas,matroska,mov,mp3,mpc,mpc8,"
    "mpeg,mpegts,mxf,nistsphere,nut,ogg,pvf,rm,sds,shn,sox,tak,tta,voc,w64,wav,wv,wve"
)
OPEN_OPTIONS = {
    "format_whitelist": CONTAINERS,
    "protocol_whitelist": "file",
    "max_probe_packets": "0",  # or FFmpeg searches a WAV file's samples for other codecs, at ten times the cost
}
# PyAV 18 fails on a tag that is not UTF-8 unless it is told otherwise. Later ones do not, and refuse the keyword.
TAG_OPTIONS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
# Bare runs of frames. They are cut and joined anywhere, so tags and halves of frames lie between the good ones.
FRAME_STREAMS = frozenset({"aac", "ac3", "eac3", "mp3", "mpeg", "mpegts"})
UNTIMED = frozenset({"aac", "ac3", "eac3", "mp3", "wav"})  # FFmpeg makes up their timestamps, and seeks badly by them
STATES_LENGTH = frozenset({"aiff", "au", "flac", "mp3", "nistsphere"})
WAV_SIZES = {b"RIFF": "<4xI", b"RIFX": ">4xI", b"riff": "<16xQ"}  # by signature; the other kinds are RF64's

LONGEST_HEADER = 1 << 14  # bytes
SHORTEST_LOSS = 0.2  # seconds at the end; a header may count the encoder's padding

ENGLISH = ("en", "eng", "english")  # the bundled acoustic model's language; a model's files do not name theirs
SIDE_TRACK = av.stream.Disposition.comment | av.stream.Disposition.visual_impaired


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive samples. The rate and the channels can change from one block to the next, as in joined files."""

    samples: Floats  # (time, channel), integers or floats as the source has them
    rate: int
    start: float  # seconds from the start of the file
    loss: str = ""  # what is missing here, in words; the samples are then silence, or there are none


@dataclass(frozen=True)
class PlacedFrame:
    """A frame, and what lies between it and the one before."""

    frame: av.AudioFrame
    start: float  # of the gap
    gap: int  # samples of silence before the frame
    length: int  # samples that the frame is to last
    loss: str


@dataclass
class Clock:
    """How far a file has been read. A copy can go on from the same packet after a seek."""

    tick: float | None  # seconds in a unit of the timestamps; None if the format has none of its own
    origin: float | None  # the timestamp of the file's start, in seconds; None: that of the first frame
    now: float = 0.0
    refused: bytes | None = None  # the first packet that was refused since the last frame

    def place(self, packet: av.Packet, frames: PacketFrames) -> list[PlacedFrame]:
        """The packet's frames with their times. The clock moves to their end."""
        if frames is None and self.refused is None:
            self.refused = bytes(packet)
        placed = []
        for index, frame in enumerate(frames or ()):
            lag = 0.0 if index else self._lag(frame)  # a packet has one timestamp
            gap = round(lag * frame.rate) if self._is_gap(lag) else 0
            length = frame.samples if gap else frame.samples + _stretch(frame, lag)
            placed.append(PlacedFrame(frame, self.now, gap, length, self._loss(gap / frame.rate)))
            self.now += (gap + length) / frame.rate
            self.refused = None
        return placed

    def _lag(self, frame: av.AudioFrame) -> float:
        if self.tick is None or frame.pts is None:
            return 0.0
        stamp = frame.pts * self.tick
        if self.origin is None or not LONGEST_OVERLAP < stamp - self.origin - self.now < LONGEST_GAP:
            self.origin = stamp - self.now
        return stamp - self.origin - self.now

    def _is_gap(self, lag: float) -> bool:
        return lag > (SHORTEST_GAP if self.now else TIMESTAMP_ROUNDING)

    def _loss(self, gap: float) -> str:
        if not self.now:  # sound may start after the picture, and a radio stream inside a frame
            return ""
        if gap:
            return f"no sound from {self.now:.2f} to {self.now + gap:.2f} s"
        if self.refused is not None and not TAG_SIGNATURE.match(self.refused):
            return f"damaged at {self.now:.2f} s"
        return ""


def read_blocks(path: Path, track: int | None = None) -> Generator[Block, None, None]:
    """The file's audio, from its start to its end."""
    with open_stream(path, track) as stream:
        tell_track(path, track, stream)
        yield from file_blocks(path, stream, decode_packets(stream), clock_of(stream))


def tell_track(path: Path, track: int | None, stream: Any) -> None:
    """Warns if the stream is one of several sound tracks, and the user chose none."""
    tracks = stream.container.streams.audio
    if track is None and len(tracks) > 1:
        choice = f"took sound track {tracks.index(stream)} of {_listed(tracks)}. Choose another with --track."
        warn_once(str(path), choice)


@lru_cache(maxsize=1024)
def warn_once(name: str, message: str) -> None:
    """Logs a warning only once, as a file is read anew for each of its parts, and for the page."""
    logger.warning("%s: %s", name, message)


def holds_audio(path: Path) -> bool:
    """Whether the file's content is audio, whatever its name."""
    try:
        with open_stream(path) as stream:
            return any(frames for _, frames in decode_packets(stream))
    except InputError:
        return False


def is_frame_stream(head: bytes) -> bool:
    """Whether these bytes are mostly frames of a format such as MP3, which has no signature at its start."""
    try:
        with open_stream(io.BytesIO(head)) as stream:
            return sum(packet.size for packet, frames in decode_packets(stream) if frames) > len(head) / 2
    except InputError:
        return False


@contextmanager
def open_stream(source: Path | io.BytesIO, track: int | None = None) -> Iterator[Any]:
    """The audio stream. An error of FFmpeg's inside the block becomes an `InputError`."""
    try:
        if isinstance(source, Path):
            _check_path(source)
        # The prefix keeps a name such as "http:x" a file's name.
        name = f"file:{source}" if isinstance(source, Path) else source
        with av.open(name, "r", container_options=OPEN_OPTIONS, **TAG_OPTIONS) as container:
            stream = _sound_track(source, container, track)
            if stream is None or stream.codec_context is None:
                raise InputError(f"{source}: has no sound track that can be read. Give a file with audio.")
            stream.codec_context.thread_count = 1
            yield stream
    except av.FFmpegError:
        raise _unreadable(source) from None


def _unreadable(source: Path | io.BytesIO, seconds: float = 0.0) -> InputError:
    place = f" after {seconds:.2f} s" if seconds else ""
    return InputError(
        f"{source}: cannot be read as audio{place}. It is damaged, cut short or of another kind. "
        "Give a complete audio or video file, such as WAV, FLAC, MP3 or M4A."
    )


def _sound_track(source: Path | io.BytesIO, container: Any, track: int | None) -> Any:
    """The track with this number. Without one: no commentary, English if there is any, and else the file's choice."""
    tracks = container.streams.audio
    if track is not None and tracks:
        if track >= len(tracks):
            raise InputError(f"{source}: has no sound track {track}. Choose from {_listed(tracks)}.")
        return tracks[track]
    main = container.streams.best("audio")

    def merit(stream: Any) -> tuple[bool, ...]:
        is_english = (stream.language or "").lower().partition("-")[0] in ENGLISH
        return stream.codec_context is not None, not stream.disposition & SIDE_TRACK, is_english, stream is main

    return max(tracks, key=merit, default=None)


def _listed(tracks: Iterable[Any]) -> str:
    return ", ".join(f"{number} ({stream.language or 'no language'})" for number, stream in enumerate(tracks))


def _check_path(path: Path) -> None:
    try:
        if not path.is_fifo():  # closing a pipe would end its writer
            path.open("rb").close()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None


def decode_packets(stream: Any, packets: Iterable[av.Packet] | None = None) -> Decoded:
    """Each packet with its frames. In a bare run of frames, a packet that is no audio is no error."""
    forgiving = stream.container.format.name in FRAME_STREAMS
    refusal = None
    any_audio = False
    for packet in packets or stream.container.demux(stream):
        try:
            frames = stream.decode(packet)
        except av.FFmpegError as error:
            if not forgiving:
                raise
            refusal = error
            frames = None
        any_audio = any_audio or bool(frames)
        yield packet, frames
        if not packet.size and packet.pos is None:
            break  # this one emptied the decoder; PyAV would go on, and trip over any stream that began midway
    if refusal and not any_audio:
        raise refusal


def clock_of(stream: Any, now: float = 0.0) -> Clock:
    """A clock that counts from the start of the file's first track, as players do."""
    container = stream.container
    tick = None if container.format.name in UNTIMED else float(stream.time_base)
    origin = None if container.start_time is None else container.start_time / av.time_base
    return Clock(tick, origin, now)


def file_blocks(path: Path, stream: Any, decoded: Decoded, clock: Clock, end: float = math.inf) -> Iterator[Block]:
    """The blocks of samples, and then an empty one if the file ends too early."""
    try:
        yield from _timed_blocks(decoded, clock, end)
    except av.FFmpegError:
        raise _unreadable(path, clock.now) from None
    codec = stream.codec_context
    if not clock.now and (not codec.rate or path.stat().st_size > LONGEST_HEADER):  # and so no empty recording
        raise _unreadable(path)
    stated = _stated_seconds(path, stream, clock.now) if path.is_file() else 0.0
    if stated > clock.now + SHORTEST_LOSS:
        loss = f"ends at {clock.now:.2f} s, though its header says {stated:.2f} s"
        yield Block(np.zeros((0, codec.channels), np.int16), codec.rate, clock.now, loss)


def _timed_blocks(decoded: Decoded, clock: Clock, end: float = math.inf) -> Iterator[Block]:
    """The samples up to `end` seconds, with silence in the gaps."""
    for run in _runs(placed for packet, frames in decoded for placed in clock.place(packet, frames)):
        first = run[0]
        rate = first.frame.rate
        samples = np.concatenate([_samples(placed) for placed in run])
        if first.gap or first.loss:
            for done in range(0, max(first.gap, 1), BLOCK_SAMPLES):
                silence = np.zeros((min(first.gap - done, BLOCK_SAMPLES), samples.shape[1]), np.int16)
                yield Block(silence, rate, first.start + done / rate, first.loss)
        start = first.start + first.gap / rate
        if start + len(samples) / rate > end:
            samples = samples[: max(round((end - start) * rate), 0)]
        yield Block(samples, rate, start)


def _stretch(frame: av.AudioFrame, lag: float) -> int:
    """The samples to add to a frame, or to take from it."""
    seconds = min(max(abs(lag) - TIMESTAMP_ROUNDING, 0), MOST_STRETCH * frame.samples / frame.rate)
    return round(math.copysign(seconds, lag) * frame.rate)


def _runs(frames: Iterable[PlacedFrame]) -> Iterator[list[PlacedFrame]]:
    """About a block's worth of frames at a time, all of one kind, with nothing missing between them."""
    run: list[PlacedFrame] = []
    run_kind = None
    length = 0
    for placed in frames:
        kind = (placed.frame.rate, placed.frame.layout.nb_channels, placed.frame.format.name)
        if run and (kind != run_kind or length >= BLOCK_SAMPLES or placed.gap or placed.loss):
            yield run
            run = []
            length = 0
        run.append(placed)
        run_kind = kind
        length += placed.length
    if run:
        yield run


def _samples(placed: PlacedFrame) -> Floats:
    frame = placed.frame
    array = frame.to_ndarray()
    samples = array.T if frame.format.is_planar else array.reshape(frame.samples, -1)
    if placed.length == frame.samples:
        return samples
    return samples[np.arange(placed.length) * frame.samples // placed.length]


def _stated_seconds(path: Path, stream: Any, found: float) -> float:
    """The length in the header of a file of which `found` seconds were read, or 0 if it gives none to go by."""
    container = stream.container
    name = container.format.name
    byte_rate = (stream.codec_context.bit_rate or 0) / 8
    size = path.stat().st_size
    if name in ("wav", "w64") and byte_rate:  # FFmpeg measures a short one by its size, and hides the header's figure
        with path.open("rb") as file:
            head = file.read(28)
        stated_size = struct.unpack_from(WAV_SIZES.get(head[:4], "<20xQ"), head)[0]
        return 0.0 if _is_placeholder(stated_size) else found + (stated_size - size) / byte_rate
    seconds = (container.duration or 0) / av.time_base
    is_guess = 0 < seconds * byte_rate <= size or _is_placeholder(seconds * byte_rate)  # FFmpeg's, or the writer's
    if name == "matroska,webm" and len(container.streams) == 1 and not is_guess:
        return seconds - (container.start_time or 0) / av.time_base
    return seconds if name in STATES_LENGTH and not is_guess else 0.0


def _is_placeholder(size: float) -> bool:
    """Whether this is about the most that a header can hold, which programs state when they write to a pipe."""
    return any(math.isclose(size, 1 << bits, rel_tol=0.01) for bits in (31, 32, 63, 64))
