"""Audio and video files as blocks of samples, through PyAV."""

import io
import logging
import math
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, dropwhile
from pathlib import Path
from typing import Any

import av
import numpy as np

from sphinx_confidence.arrays import Floats, Ints
from sphinx_confidence.errors import InputError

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
COUNTS_SAMPLES = frozenset({"aiff", "au", "caf", "flac", "nistsphere", "w64", "wav"})  # in its timestamps
SEEKS_BY_BYTE = frozenset({"aac", "ac3", "eac3", "mp3", "wav"})  # FFmpeg finds a time in these slowly, or roughly

BLOCK_SAMPLES = 1 << 16
NEAR_START = 10.0  # seconds; up to here, reading from the start is as quick as seeking
LANDMARK_STEP = 1.0  # seconds; also the least time that a decoder gets to settle after a seek

ENGLISH = ("en", "eng", "english")  # the bundled acoustic model's language; a model's files do not name theirs
SIDE_TRACK = av.stream.Disposition.comment | av.stream.Disposition.visual_impaired

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive samples. The rate and the channels can change from one block to the next, as in joined files."""

    samples: Floats  # (time, channel), integers or floats as the source has them
    rate: int
    start: float  # seconds from the first sample


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Packets whose true times are known, since the timestamps of compressed audio can be rounded, or start anew."""

    positions: Ints  # bytes into the file
    timestamps: Ints
    starts: Floats  # seconds from the first sample
    end: float  # of the audio; after a seek, a decoder may not know where the encoder's padding begins
    restarts: bool  # the timestamps go back somewhere, as in chained Ogg, where FFmpeg loses its way after a seek


def read_blocks(path: Path, offset: float = 0.0, track: int | None = None) -> Generator[Block, None, None]:
    """The file's audio to its end, from `offset` seconds or somewhat before."""
    with _opened(path, track) as stream:
        tracks = stream.container.streams.audio
        if track is None and len(tracks) > 1:
            choice = f"took sound track {tracks.index(stream)} of {_listed(tracks)}. Choose another with --track."
            warn_once(str(path), choice)
        if offset <= NEAR_START or not path.is_file():
            yield from _blocks(_decoded(stream), 0.0)
            return
        if blocks := _seek(path, track, stream, offset):
            yield from blocks
            return
    with _opened(path, track) as stream:
        yield from _blocks(_decoded(stream), 0.0)


@lru_cache(maxsize=1024)
def warn_once(name: str, message: str) -> None:
    """A file is read anew for each of its parts, and for the page."""
    logger.warning("%s: %s", name, message)


def audio_seconds(path: Path, track: int | None = None) -> float:
    """The true length. It costs one pass over the file, however often it is asked for."""
    return _landmarks(path, track).end


def holds_audio(path: Path) -> bool:
    """Judged by the content, whatever the name."""
    try:
        with _opened(path) as stream:
            return any(frames for _, frames in _decoded(stream))
    except InputError:
        return False


def is_frame_stream(head: bytes) -> bool:
    """Whether these bytes are mostly frames of a format such as MP3, which has no signature at its start."""
    try:
        with _opened(io.BytesIO(head)) as stream:
            return sum(packet.size for packet, frames in _decoded(stream) if frames) > len(head) / 2
    except InputError:
        return False


Decoded = Iterator[tuple[av.Packet, list[av.AudioFrame]]]


@contextmanager
def _opened(source: Path | io.BytesIO, track: int | None = None) -> Iterator[Any]:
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
        raise InputError(
            f"{source}: cannot be read as audio. It is damaged, cut short or of another kind. "
            "Give a complete audio or video file, such as WAV, FLAC, MP3 or M4A."
        ) from None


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


def _decoded(stream: Any, packets: Iterable[av.Packet] | None = None) -> Decoded:
    """Each packet with its frames. In a bare run of frames, a packet that is no audio is passed over."""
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
            continue
        any_audio = any_audio or bool(frames)
        yield packet, frames
        if not packet.size and packet.pos is None:
            break  # this one emptied the decoder; PyAV would go on, and trip over any stream that began midway
    if refusal and not any_audio:
        raise refusal


def _blocks(decoded: Decoded, start: float, end: float = math.inf) -> Iterator[Block]:
    for run in _runs(frame for _, frames in decoded for frame in frames):
        samples = np.concatenate([_samples(frame) for frame in run])
        rate = run[0].rate
        if start + len(samples) / rate > end:
            samples = samples[: round((end - start) * rate)]
        yield Block(samples, rate, start)
        start += len(samples) / rate


def _runs(frames: Iterable[av.AudioFrame]) -> Iterator[list[av.AudioFrame]]:
    """About a block's worth of frames at a time, all of one kind."""
    run: list[av.AudioFrame] = []
    run_kind = None
    length = 0
    for frame in frames:
        kind = (frame.rate, frame.layout.nb_channels, frame.format.name)
        if run and (kind != run_kind or length >= BLOCK_SAMPLES):
            yield run
            run = []
            length = 0
        run.append(frame)
        run_kind = kind
        length += frame.samples
    if run:
        yield run


def _samples(frame: av.AudioFrame) -> Floats:
    array = frame.to_ndarray()
    return array.T if frame.format.is_planar else array.reshape(frame.samples, -1)


def _seek(path: Path, track: int | None, stream: Any, offset: float) -> Iterator[Block] | None:
    """The audio from a little before `offset`. None if the file must be read from its start."""
    codec = stream.codec_context.name
    if stream.container.format.name in COUNTS_SAMPLES and (codec == "flac" or codec.startswith("pcm_")):
        return _seek_by_timestamp(stream, offset)
    return _seek_by_landmark(stream, _landmarks(path, track), offset)


def _seek_by_timestamp(stream: Any, offset: float) -> Iterator[Block] | None:
    origin = stream.start_time or 0
    try:
        stream.container.seek(origin + math.floor(offset / stream.time_base), stream=stream)
        packets = stream.container.demux(stream)
        first = next(packets)
    except av.FFmpegError:
        return None
    if first.pts is None:
        return None
    start = float((first.pts - origin) * stream.time_base)
    return _blocks(_decoded(stream, chain([first], packets)), start) if start <= offset else None


def _seek_by_landmark(stream: Any, landmarks: Landmarks, offset: float) -> Iterator[Block] | None:
    """Goes to the landmark before the one that is needed, so that the decoder has settled when it gets there."""
    index = int(np.searchsorted(landmarks.starts, offset, "right")) - 1
    by_byte = stream.container.format.name in SEEKS_BY_BYTE
    if index < 1 or (landmarks.restarts and not by_byte):
        return None
    position = landmarks.positions[index]
    try:
        if by_byte:
            stream.container.seek(int(landmarks.positions[index - 1]), unsupported_byte_offset=True)
        else:
            stream.container.seek(int(landmarks.timestamps[index - 1]), stream=stream)
        decoded = _decoded(stream)
        first, _ = next(decoded)
        if first.pos is None or first.pos >= position:
            return None
        rest = dropwhile(lambda pair: (pair[0].pos or 0) < position, decoded)
        packet, frames = next(rest)
    except (av.FFmpegError, StopIteration):
        return None
    if packet.pos != position:
        return None
    return _blocks(chain([(packet, frames)], rest), float(landmarks.starts[index]), landmarks.end)


def _landmarks(path: Path, track: int | None) -> Landmarks:
    """One pass over the file serves all the parts that a manifest takes from it, in any order."""
    status = path.stat()
    return _find_landmarks(path.absolute(), track, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=1024)  # an hour of audio takes 90 kB
def _find_landmarks(path: Path, track: int | None, size: int, changed: int) -> Landmarks:
    positions: list[int] = []
    timestamps: list[int] = []
    starts: list[float] = []
    now = 0.0
    furthest = -1
    latest = -math.inf
    restarts = False
    with _opened(path, track) as stream:
        for packet, frames in _decoded(stream):
            if packet.pos is not None and packet.pos > furthest:  # the packets of an Ogg page share its position
                furthest = packet.pos
                if packet.pts is not None and (not starts or now >= starts[-1] + LANDMARK_STEP):
                    positions.append(packet.pos)
                    timestamps.append(packet.pts)
                    starts.append(now)
            if packet.pts is not None:
                restarts = restarts or packet.pts < latest
                latest = packet.pts
            now += sum(frame.samples / frame.rate for frame in frames)
    return Landmarks(np.array(positions), np.array(timestamps), np.array(starts), now, restarts)
