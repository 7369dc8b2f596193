"""Decoded frames at the times that their container gives them, so that a result fits the picture."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import av
import numpy as np

from sphinx_confidence.arrays import Floats

BLOCK_SAMPLES = 1 << 16
# Seconds by which a timestamp lies after the count of samples.
ROUNDING = 0.05  # up to here either way, the count is the more exact
SHORTEST_GAP = 0.1
LONGEST_GAP = 3600.0  # beyond this, or
LONGEST_OVERLAP = -1.0  # before this, the timestamps start anew, as in joined files
MOST_STRETCH = 0.01  # of a frame, to keep up with a clock that runs faster or slower than the sound card's
TAG = re.compile(rb"\0*(ID3|TAG|APETAGEX|LYRICS)")

Frames = list[av.AudioFrame] | None  # of one packet; None if the decoder refused it
Decoded = Iterator[tuple[av.Packet, Frames]]


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive samples. The rate and the channels can change from one block to the next, as in joined files."""

    samples: Floats  # (time, channel), integers or floats as the source has them
    rate: int
    start: float  # seconds from the start of the file
    loss: str = ""  # what is missing here, in words; the samples are then silence, or there are none


@dataclass(frozen=True)
class Placed:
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

    def place(self, packet: av.Packet, frames: Frames) -> list[Placed]:
        """The packet's frames with their times. The clock moves to their end."""
        if frames is None and self.refused is None:
            self.refused = bytes(packet)
        placed = []
        for index, frame in enumerate(frames or ()):
            lag = 0.0 if index else self._lag(frame)  # a packet has one timestamp
            gap = round(lag * frame.rate) if self._is_gap(lag) else 0
            length = frame.samples if gap else frame.samples + _stretch(frame, lag)
            placed.append(Placed(frame, self.now, gap, length, self._loss(gap / frame.rate)))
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
        return lag > (SHORTEST_GAP if self.now else ROUNDING)

    def _loss(self, gap: float) -> str:
        if not self.now:  # sound may start after the picture, and a radio stream inside a frame
            return ""
        if gap:
            return f"no sound from {self.now:.2f} to {self.now + gap:.2f} s"
        if self.refused is not None and not TAG.match(self.refused):
            return f"damaged at {self.now:.2f} s"
        return ""


def blocks(decoded: Decoded, clock: Clock, end: float = math.inf) -> Iterator[Block]:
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
    seconds = min(max(abs(lag) - ROUNDING, 0), MOST_STRETCH * frame.samples / frame.rate)
    return round(math.copysign(seconds, lag) * frame.rate)


def _runs(frames: Iterable[Placed]) -> Iterator[list[Placed]]:
    """About a block's worth of frames at a time, all of one kind, with nothing missing between them."""
    run: list[Placed] = []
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


def _samples(placed: Placed) -> Floats:
    frame = placed.frame
    array = frame.to_ndarray()
    samples = array.T if frame.format.is_planar else array.reshape(frame.samples, -1)
    if placed.length == frame.samples:
        return samples
    return samples[np.arange(placed.length) * frame.samples // placed.length]
