"""Audio files and arrays as 16-bit mono samples at the decoder's rate."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr

from sphinx_confidence.arrays import Floats, Samples, to_samples
from sphinx_confidence.errors import InputError

Audio = str | os.PathLike[str] | Floats
FULL_SCALE = 32768
BLOCK_FRAMES = 1 << 16
LOWEST_RATE = 1000


def stream_audio(
    audio: Audio, rate: int, offset: float = 0.0, duration: float | None = None, sample_rate: int | None = None
) -> Iterator[Samples]:
    """Blocks of a file, or of an array at `sample_rate` (default: `rate`), so that length costs no memory."""
    if isinstance(audio, np.ndarray):
        yield from _convert("the array", _array_blocks(audio), sample_rate or rate, rate)
        return
    path = Path(audio)
    try:
        with path.open("rb") as raw, soundfile.SoundFile(raw.fileno(), closefd=False) as file:
            if offset:
                file.seek(round(offset * file.samplerate))
            frames = np.inf if duration is None else round(duration * file.samplerate)
            yield from _convert(str(path), _file_blocks(file, frames), file.samplerate, rate)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    except soundfile.LibsndfileError as error:
        raise InputError(
            f"{path}: cannot be read as audio ({error.error_string.strip('. ') or 'damaged'}). "
            "Give a complete WAV, FLAC, Ogg or MP3 file."
        ) from None


def read_audio(
    audio: Audio, rate: int, offset: float = 0.0, duration: float | None = None, sample_rate: int | None = None
) -> Samples:
    return np.concatenate(list(stream_audio(audio, rate, offset, duration, sample_rate)))


def _file_blocks(file: soundfile.SoundFile, frames: float) -> Iterator[Floats]:
    while len(block := file.read(int(min(BLOCK_FRAMES, frames)), dtype="float32", always_2d=True)):
        frames -= len(block)
        yield block


def _array_blocks(array: Floats) -> Iterator[Floats]:
    if array.ndim not in (1, 2) or not (array.dtype.kind == "f" or array.dtype in (np.int16, np.int32)):
        raise InputError(f"cannot use a {array.dtype} array of shape {array.shape}. Give int16 or float samples.")
    columns = array[:, None] if array.ndim == 1 else array.T if array.shape[0] < array.shape[1] > 8 else array
    if array.dtype.kind == "f" and np.nanmax(np.abs(columns), initial=0) > 8:
        raise InputError("float samples must lie between -1 and 1. Divide 16-bit values by 32768.")
    scale = 1 if array.dtype.kind == "f" else -np.iinfo(array.dtype).min
    for start in range(0, len(columns), BLOCK_FRAMES):
        yield columns[start : start + BLOCK_FRAMES].astype(np.float32) / np.float32(scale)


def _convert(name: str, blocks: Iterator[Floats], source_rate: int, rate: int) -> Iterator[Samples]:
    if source_rate < LOWEST_RATE:
        raise InputError(f"{name}: a sample rate of {source_rate} Hz cannot hold speech. Check the recording.")
    resampler = soxr.ResampleStream(source_rate, rate, 1)
    for block in blocks:
        yield to_samples(resampler.resample_chunk(np.nan_to_num(block).clip(-8, 8).mean(axis=1)) * FULL_SCALE)
    yield to_samples(resampler.resample_chunk(np.zeros(0, dtype=np.float32), last=True) * FULL_SCALE)
