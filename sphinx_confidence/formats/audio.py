"""Audio files and arrays as 16-bit mono samples at the decoder's rate."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from numbers import Integral
from pathlib import Path

import numpy as np
import soxr

from sphinx_confidence.arrays import Floats, Samples, to_samples
from sphinx_confidence.formats.media import BLOCK_SAMPLES, Block, read_blocks, warn_once
from sphinx_confidence.formats.seeking import NEAREST_SEEK, blocks_from
from sphinx_confidence.records import InputError

Audio = str | os.PathLike[str] | Floats
FULL_SCALE = 32768
LOWEST_RATE = 1000  # Hz
LOUDEST_FLOAT = 8  # floats may overshoot 1, but not by this much
MOST_CHANNELS = 8  # of an array: a longer side is time
CANCELLING = 0.25  # the power of the channels' sum over the sum of their powers: 1 if unrelated, 0 if inverted
AUDIBLE_ENERGY = 0.01  # a block's sum of squares: a second of hiss at -60 dB has about this much
LOSSES_NAMED = 5


def stream_audio(
    audio: Audio,
    rate: int,
    offset: float = 0.0,
    duration: float | None = None,
    sample_rate: int | None = None,
    channel: int | None = None,
    track: int | None = None,
) -> Iterator[Samples]:
    """Blocks of a file, or of an array at `sample_rate` (default: `rate`), so that length costs no memory.

    `offset` and `duration` choose a part, in seconds. `channel` counts from 0; without it, the channels are averaged,
    unless they cancel. Times are the container's: there is silence where the sound starts late or drops out.
    `track` counts a file's sound tracks from 0, as FFmpeg's `0:a:N` does; without it, the English or main one is taken.
    """
    if channel is not None and not (isinstance(channel, Integral) and channel >= 0):
        raise InputError(f"channel={channel!r} is no channel. Give 0 for the first (left) one, 1 for the second.")
    if track is not None and not (isinstance(track, Integral) and track >= 0):
        raise InputError(f"track={track!r} is no sound track. Give 0 for the first one, 1 for the second.")
    if isinstance(audio, np.ndarray):
        if track:
            raise InputError(f"the array has no sound track {track}. Leave out track, or give a file.")
        blocks = _array_blocks(audio, sample_rate or rate)
        yield from _converted("the array", _part(blocks, offset, duration), rate, channel)
        return
    name = os.fspath(audio)
    path = Path(audio)
    with closing(blocks_from(path, offset, track) if offset > NEAREST_SEEK else read_blocks(path, track)) as blocks:
        part = _part(blocks, offset, duration, name)
        yield from _converted(name, _with_losses_told(name, part), rate, channel)


def read_audio(
    audio: Audio,
    rate: int,
    offset: float = 0.0,
    duration: float | None = None,
    sample_rate: int | None = None,
    channel: int | None = None,
    track: int | None = None,
) -> Samples:
    """All of `stream_audio` in one array."""
    blocks = stream_audio(audio, rate, offset, duration, sample_rate, channel, track)
    return np.concatenate([np.zeros(0, dtype=np.int16), *blocks])


def _array_blocks(array: Floats, rate: int) -> Iterator[Block]:
    _check_array(array)
    if array.ndim == 1:
        array = array[:, None]
    elif array.shape[1] > max(array.shape[0], MOST_CHANNELS):
        array = array.T
    for start in range(0, len(array), BLOCK_SAMPLES):
        yield Block(array[start : start + BLOCK_SAMPLES], rate, start / rate)


def _check_array(array: Floats) -> None:
    if array.ndim not in (1, 2) or not (array.dtype.kind == "f" or array.dtype in (np.int16, np.int32)):
        raise InputError(f"cannot use a {array.dtype} array of shape {array.shape}. Give int16 or float samples.")
    if array.dtype.kind == "f" and np.nanmax(np.abs(array), initial=0) > LOUDEST_FLOAT:
        raise InputError("float samples must lie between -1 and 1. Divide 16-bit values by 32768.")
    if array.dtype == np.int32:
        fits_24_bits = array.min(initial=0) >= -(1 << 23) and array.max(initial=0) < 1 << 23
        # Quiet audio that was scaled up from 16 bits leaves the lower half empty.
        if fits_24_bits and np.bitwise_or.reduce(array, axis=None) & 0xFFFF:
            raise InputError(
                "the int32 array seems to hold 16-bit or 24-bit values, which would be near silence in its own scale. "
                "Give int16 samples, or floats between -1 and 1."
            )


def _part(blocks: Iterable[Block], offset: float, duration: float | None, name: str = "the array") -> Iterator[Block]:
    end = 0.0
    for block in blocks:
        first = round(offset * block.rate) - round(block.start * block.rate)
        stop = len(block.samples) + 1 if duration is None else first + round(duration * block.rate)
        if first < len(block.samples):
            yield replace(block, samples=block.samples[max(first, 0) : max(stop, 0)])
            if stop <= len(block.samples):
                return
        end = block.start + len(block.samples) / block.rate
    if offset > end:
        raise InputError(f"{name}: the audio ends before the part from {offset:g} s begins. Correct the times.")


def _with_losses_told(name: str, blocks: Iterable[Block]) -> Iterator[Block]:
    losses = {}  # as an ordered set, since a long gap is several blocks
    for block in blocks:
        if block.loss:
            losses[block.loss] = True
        yield block
    if losses:
        places = "; ".join(list(losses)[:LOSSES_NAMED])
        rest = f"; {len(losses) - LOSSES_NAMED} more places" if len(losses) > LOSSES_NAMED else ""
        warn_once(name, f"{places}{rest}. What was said there is not in the result. Look for a complete copy.")


def _converted(name: str, blocks: Iterable[Block], rate: int, channel: int | None) -> Iterator[Samples]:
    for source_rate, run in groupby(blocks, key=lambda block: block.rate):
        if source_rate < LOWEST_RATE:
            raise InputError(f"{name}: a sample rate of {source_rate} Hz cannot hold speech. Check the recording.")
        resampler = soxr.ResampleStream(source_rate, rate, 1)
        for block in run:
            yield to_samples(resampler.resample_chunk(_mono(name, block.samples, channel)) * FULL_SCALE)
        yield to_samples(resampler.resample_chunk(np.zeros(0, dtype=np.float32), last=True) * FULL_SCALE)


def _mono(name: str, samples: Floats, channel: int | None) -> Floats:
    if channel is not None:
        if channel >= samples.shape[1]:
            raise InputError(f"{name}: has no channel {channel}. It has {samples.shape[1]}, counted from 0.")
        samples = samples[:, channel : channel + 1]
    floats = _floats(samples)
    mix = floats.mean(axis=1)
    if floats.shape[1] == 1 or not len(floats):
        return mix
    powers = np.array([column.var() for column in floats.T])
    if mix.var() * len(powers) ** 2 >= CANCELLING * powers.sum():
        return mix
    strong = int(np.argmax(powers >= powers.max() / 2))  # the first, so that twins do not take turns
    if powers[strong] * len(floats) > AUDIBLE_ENERGY:
        warn_once(
            name, f"the channels cancel each other, as when one is inverted. Took channel {strong} where they do."
        )
    return floats[:, strong]


def _floats(samples: Floats) -> Floats:
    """The samples as floats, with full scale at 1."""
    if samples.dtype.kind == "f":
        return np.nan_to_num(samples).clip(-LOUDEST_FLOAT, LOUDEST_FLOAT).astype(np.float32)
    half_range = np.float32(2.0 ** (8 * samples.itemsize - 1))
    scaled = samples.astype(np.float32) / half_range
    return scaled - 1 if samples.dtype.kind == "u" else scaled
