"""Readers for the files that hold an acoustic model's numbers."""

from pathlib import Path

import numpy as np

from sphinx_confidence.acoustics.binary import Cursor, ModelError, damaged, read_file
from sphinx_confidence.acoustics.container import Container
from sphinx_confidence.acoustics.settings import leading_number
from sphinx_confidence.arrays import Floats, Ints

LONGEST_DUMP_LINE = 999


def read_array(path: Path) -> Floats:
    """Transition matrices, mixture weights or feature transforms: any three-dimensional file."""
    return _finite(Container(path).array3(), path)


def read_gaussians(path: Path) -> list[Floats]:
    """Means or variances: for each stream, an array [codebook, Gaussian, dimension]."""
    return [_finite(stream, path) for stream in Container(path).gaussians()]


def _finite(values: Floats, path: Path) -> Floats:
    if not np.isfinite(values).all():
        raise damaged(path, "some values are not finite")
    return values


def read_sendump(path: Path, streams: int, gaussians: int, senones: int) -> Ints:
    """Quantised mixture weights [stream, Gaussian, senone], as costs in the decoder's shifted log units."""
    cursor = Cursor(path)
    header = _dump_header(cursor)
    clusters = header.get("cluster_count", 0)
    bits = header.get("cluster_bits", 8)
    if clusters not in (0, 15, 16) or bits not in (4, 8) or (bits == 4 and not clusters):
        raise cursor.damaged("the header cannot be read")
    table = cursor.array("u1", 16) if clusters else None
    rows, columns = (gaussians, senones) if clusters else cursor.ints(2)
    expected = {"feature_count": streams, "mixture_count": gaussians, "model_count": senones}
    if rows != gaussians or columns < senones or any(header.get(key, n) != n for key, n in expected.items()):
        raise cursor.damaged("its dimensions do not fit the means and the model definition")
    width = (columns + 1) // 2 if bits == 4 else columns
    costs = cursor.array("u1", streams * gaussians * width).reshape(streams, gaussians, width)
    if bits == 4:
        costs = np.stack([costs & 15, costs >> 4], axis=-1).reshape(streams, gaussians, -1)
    return (costs if table is None else table[costs & 15])[:, :, :senones]


def _dump_header(cursor: Cursor) -> dict[str, float]:
    """A title and a description, then lines of a name and a number. Each comes after its length."""
    cursor.choose_byte_order(1, LONGEST_DUMP_LINE)
    lines = []
    while length := cursor.ints(1)[0]:
        if length > LONGEST_DUMP_LINE:
            raise cursor.damaged("the header cannot be read")
        lines.append(cursor.array("u1", length).tobytes().decode("latin-1"))
    if len(lines) < 2 or not all(line.endswith("\0") for line in lines[:2]):
        raise cursor.damaged("the header cannot be read")
    fields = (line.partition(" ") for line in lines[2:])
    return {name: leading_number(value.lstrip()) for name, _, value in fields}


def read_mllr(path: Path, lengths: list[int]) -> list[tuple[Floats, Floats, Floats]]:
    """Per stream: rotation and shift of the means, and scale of the variances. Stock applies class 0 alone."""
    tokens = read_file(path).replace(b",", b".").split()  # stock reads this one file by the locale
    transforms = []
    try:
        classes, streams = map(int, tokens[:2])
        position = 2
        for n in lengths:
            size = n * (n + 2)
            numbers = np.array(tokens[position + 1 : position + 1 + classes * size], dtype=np.float32)
            rows = numbers.reshape(classes, n + 2, n)[0]
            if classes < 1 or streams != len(lengths) or int(tokens[position]) != n or not np.isfinite(rows).all():
                raise ValueError
            transforms.append((rows[:n], rows[n], rows[n + 1]))
            position += 1 + classes * size
    except (ValueError, IndexError, OverflowError):
        raise ModelError(f"{path}: not an MLLR transform for this acoustic model. Estimate it again.") from None
    return transforms
