"""The audio from far inside a file, without decoding all that comes before, and at the same times as if it were."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, dropwhile
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from sphinx_confidence.formats.media import (
    UNTIMED,
    Block,
    clock_of,
    decode_packets,
    file_blocks,
    open_stream,
    read_blocks,
    tell_track,
)

COUNTS_SAMPLES = frozenset({"aiff", "au", "caf", "flac", "nistsphere", "w64", "wav"})  # in its timestamps
NEAREST_SEEK = 10.0  # seconds; up to here, reading from the start is as quick as seeking
LANDMARK_STEP = 1.0  # seconds; also the least time that a decoder gets to settle after a seek
# A packet's byte in the file, its timestamp, its seconds from the start of the file, and the clock's origin there.
LANDMARK = np.dtype([("position", int), ("timestamp", int), ("start", float), ("origin", float)])


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Packets whose true times are known, since the timestamps of compressed audio can be rounded, or start anew."""

    packets: NDArray[np.void]  # of the type LANDMARK
    end: float  # of the audio; after a seek, a decoder may not know where the encoder's padding begins
    restarts: bool  # the timestamps go back somewhere, as in chained Ogg, where FFmpeg loses its way after a seek


def blocks_from(path: Path, offset: float, track: int | None = None) -> Generator[Block, None, None]:
    """The file's audio to its end, from `offset` seconds or somewhat before."""
    if path.is_file():
        with open_stream(path, track) as stream:
            tell_track(path, track, stream)
            if rest := _seek(path, track, stream, offset):
                yield from rest
                return
    yield from read_blocks(path, track)


def audio_seconds(path: Path, track: int | None = None) -> float:
    """The true length of the audio. It costs one pass over the file, however often it is asked for."""
    return _landmarks(path, track).end


def _seek(path: Path, track: int | None, stream: Any, offset: float) -> Iterator[Block] | None:
    """The audio from a little before `offset`. None if the file must be read from its start."""
    codec = stream.codec_context.name
    if stream.container.format.name in COUNTS_SAMPLES and (codec == "flac" or codec.startswith("pcm_")):
        return _seek_by_timestamp(path, stream, offset)
    return _seek_by_landmark(path, stream, _landmarks(path, track), offset)


def _seek_by_timestamp(path: Path, stream: Any, offset: float) -> Iterator[Block] | None:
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
    decoded = decode_packets(stream, chain([first], packets))
    return file_blocks(path, stream, decoded, clock_of(stream, start)) if start <= offset else None


def _seek_by_landmark(path: Path, stream: Any, landmarks: Landmarks, offset: float) -> Iterator[Block] | None:
    """The audio from the landmark before `offset`. It seeks to the one before that, so that the decoder can settle."""
    index = int(np.searchsorted(landmarks.packets["start"], offset, "right")) - 1
    by_byte = stream.container.format.name in UNTIMED
    if index < 1 or (landmarks.restarts and not by_byte):
        return None
    earlier = landmarks.packets[index - 1]
    position, _, start, origin = landmarks.packets[index].item()
    try:
        if by_byte:
            stream.container.seek(int(earlier["position"]), unsupported_byte_offset=True)
        else:
            stream.container.seek(int(earlier["timestamp"]), stream=stream)
        decoded = decode_packets(stream)
        first, _ = next(decoded)
        if first.pos is None or first.pos >= position:
            return None
        rest = dropwhile(lambda pair: (pair[0].pos or 0) < position, decoded)
        packet, frames = next(rest)
    except (av.FFmpegError, StopIteration):
        return None
    if packet.pos != position:
        return None
    clock = replace(clock_of(stream, start), origin=origin)
    return file_blocks(path, stream, chain([(packet, frames)], rest), clock, landmarks.end)


def _landmarks(path: Path, track: int | None) -> Landmarks:
    """The file's landmarks. One pass over it serves all the parts that a manifest takes from it, in any order."""
    status = path.stat()
    return _find_landmarks(path.absolute(), track, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=1024)  # an hour of audio takes 120 kB
def _find_landmarks(path: Path, track: int | None, size: int, changed: int) -> Landmarks:
    found: list[tuple[int, int, float, float]] = []
    due = 0.0
    furthest = -1
    latest = -math.inf
    restarts = False
    with open_stream(path, track) as stream:
        clock = clock_of(stream)
        for packet, frames in decode_packets(stream):
            if packet.pos is not None and packet.pos > furthest:  # the packets of an Ogg page share its position
                furthest = packet.pos
                if packet.pts is not None and clock.now >= due:
                    found.append((packet.pos, packet.pts, clock.now, clock.origin or 0.0))
                    due = clock.now + LANDMARK_STEP
            if packet.pts is not None:
                restarts = restarts or packet.pts < latest
                latest = packet.pts
            clock.place(packet, frames)
    return Landmarks(np.array(found, LANDMARK), clock.now, restarts)
