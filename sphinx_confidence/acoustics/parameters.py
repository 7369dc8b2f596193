"""Readers for the files that hold an acoustic model's numbers."""

import math
from pathlib import Path

import numpy as np

from sphinx_confidence.acoustics.binary import Cursor
from sphinx_confidence.arrays import Floats, Ints
from sphinx_confidence.errors import InputError

BYTE_ORDER_MARK = 0x11223344


def _open(path: Path) -> Cursor:
    cursor = Cursor(path)
    cursor.until(b"endhdr\n")
    cursor.choose_byte_order(BYTE_ORDER_MARK, BYTE_ORDER_MARK)
    if cursor.ints(1) != [BYTE_ORDER_MARK]:
        raise cursor.damaged("the byte order mark is wrong")
    return cursor


def _values(cursor: Cursor, *shape: int) -> Floats:
    if min(shape) < 1 or cursor.ints(1) != [math.prod(shape)]:
        raise cursor.damaged("the dimensions do not match the data")
    values = cursor.array("f4", math.prod(shape)).astype(np.float32, copy=False)
    if not np.isfinite(values).all():
        raise cursor.damaged("some values are not finite")
    return values.reshape(shape)


def read_array(path: Path) -> Floats:
    """Transition matrices, mixture weights or feature transforms: any three-dimensional file."""
    cursor = _open(path)
    return _values(cursor, *cursor.ints(3))


def read_gaussians(path: Path) -> list[Floats]:
    """Means or variances: for each stream, an array [codebook, Gaussian, dimension]."""
    cursor = _open(path)
    codebooks, streams, gaussians = cursor.ints(3)
    lengths = cursor.ints(streams)
    if min([gaussians, streams, *lengths]) < 1:
        raise cursor.damaged("a dimension is empty")
    values = _values(cursor, codebooks, gaussians * sum(lengths))
    blocks = np.split(values, np.cumsum(lengths[:-1], dtype=int) * gaussians, axis=1)
    return [block.reshape(codebooks, gaussians, -1) for block in blocks]


def read_sendump(path: Path, streams: int, gaussians: int, senones: int) -> Ints:
    """Quantised mixture weights [stream, Gaussian, senone], as costs in the decoder's shifted log units."""
    cursor = Cursor(path)
    cursor.choose_byte_order(1, 999)
    header = {}
    while length := cursor.ints(1)[0]:
        key, _, value = cursor.array("u1", length).tobytes().rstrip(b"\0").partition(b" ")
        header[key] = value
    table = None
    if header.get(b"cluster_count", b"0") == b"0":
        gaussians, columns = cursor.ints(2)
    else:
        table, columns = cursor.array("u1", 16), senones
    packed = header.get(b"cluster_bits") == b"4"
    width = (columns + 1) // 2 if packed else columns
    if gaussians < 1 or columns < senones:
        raise cursor.damaged("it has too few weights")
    costs = cursor.array("u1", streams * gaussians * width).reshape(streams, gaussians, width)
    if packed:
        costs = np.stack([costs & 15, costs >> 4], axis=-1).reshape(streams, gaussians, -1)
    return (costs if table is None else table[costs & 15])[:, :, :senones]


def read_mllr(path: Path, lengths: list[int]) -> list[tuple[Floats, Floats, Floats]]:
    """Per stream: rotation and shift of the means, and scale of the variances. Stock applies class 0 alone."""
    try:
        numbers = np.array(path.read_bytes().split(), dtype=np.float32)
        classes, position, transforms = int(numbers[0]), 2, []
        for n in lengths:
            rows = numbers[position + 1 : position + 1 + n * (n + 2)].reshape(n + 2, n)
            if numbers[position] != n or not np.isfinite(rows).all():
                raise ValueError
            transforms.append((rows[:n], rows[n], rows[n + 1]))
            position += 1 + classes * n * (n + 2)
    except (ValueError, IndexError, OverflowError):
        raise InputError(f"{path}: not an MLLR transform for this acoustic model. Estimate it again.") from None
    return transforms


def check_transitions(path: Path) -> None:
    """PocketSphinx ends the whole process on any fault in this one file."""
    try:
        cursor = _open(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path of the acoustic model.") from None
    start, counts = cursor.position, _values(cursor, *cursor.ints(3))
    if counts.shape[2] != counts.shape[1] + 1 or np.tril(counts, -1).any() or np.triu(counts, 3).any():
        raise cursor.damaged("the transitions do not run from left to right")
    if b"chksum0" in cursor.data[:start]:
        cursor.position, checksum = start, 0
        for word in cursor.array("u4", 4 + counts.size).tolist():
            checksum = ((checksum << 20 | checksum >> 12) + word) & 0xFFFFFFFF
        if cursor.array("u4", 1)[0] != checksum:
            raise cursor.damaged("the checksum is wrong")
    if cursor.position != len(cursor.data):
        raise cursor.damaged("there is more data than the dimensions allow")
