"""Chunks of raw audio, as a microphone or a socket gives them, to samples at the decoder's rate."""

from collections.abc import Iterator

import numpy as np
import soxr

from sphinx_confidence.arrays import Samples, to_samples
from sphinx_confidence.errors import InputError

Pcm = bytes | bytearray | memoryview | Samples

LOWEST_RATE = 4000
HIGHEST_RATE = 384000
BLOCK_BYTES = 1 << 16  # converted at once, so that a huge chunk costs no more memory


class PcmStream:
    """16-bit little-endian mono samples. A chunk may end inside a sample."""

    def __init__(self, source_rate: int, rate: int) -> None:
        if not (isinstance(source_rate, int | float | np.integer) and LOWEST_RATE <= source_rate <= HIGHEST_RATE):
            raise InputError(
                f"a sample rate of {source_rate!r} cannot be used. Give {LOWEST_RATE} to {HIGHEST_RATE} Hz."
            )
        self._resampler = soxr.ResampleStream(source_rate, rate, 1)
        self._odd_byte = b""

    def feed(self, chunk: Pcm) -> Iterator[Samples]:
        data = _bytes_of(chunk)
        for start in range(0, len(data), BLOCK_BYTES):
            block = self._odd_byte + data[start : start + BLOCK_BYTES]
            samples = np.frombuffer(block, "<i2", len(block) // 2)
            self._odd_byte = block[samples.nbytes :]
            yield to_samples(self._resampler.resample_chunk(samples.astype(np.float32)))

    def close(self) -> Samples:
        """What the resampler still holds."""
        return to_samples(self._resampler.resample_chunk(np.zeros(0, dtype=np.float32), last=True))


def _bytes_of(chunk: Pcm) -> bytes:
    """Any bytes pass for samples, so floats or a second channel would be heard as noise if they were not refused."""
    if isinstance(chunk, bytes):
        return chunk
    array = np.asarray(chunk)
    if array.itemsize == 1 and array.ndim == 1:
        return array.tobytes()
    if array.dtype.kind != "i" or array.itemsize != 2 or array.size not in (0, *array.shape):
        raise InputError(f"cannot use {array.dtype} samples of shape {array.shape}. Give int16 samples of one channel.")
    return array.astype("<i2").tobytes()
