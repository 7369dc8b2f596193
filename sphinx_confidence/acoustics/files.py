"""Readers of an acoustic model's files and settings, which read them as PocketSphinx does."""

import math
import re
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sphinx_confidence.arrays import Floats, Ints
from sphinx_confidence.records import InputError

BYTE_ORDER_MARK = 0x11223344
MOST_HEADER_FIELDS = 32
# The checksum needs a Python loop over every number. These CRCs, of the bundled means and variances, spare us that.
KNOWN_GOOD = frozenset({0xA77F2FB9, 0xF25BB993})

FILE_NAMES = {  # in a model's folder, by the setting that can name another file
    "mdef": "mdef",
    "mean": "means",
    "var": "variances",
    "tmat": "transition_matrices",
    "mixw": "mixture_weights",
    "sendump": "sendump",
    "fdict": "noisedict",
    "lda": "feature_transform",
    "featparams": "feat.params",
    "senmgau": "senmgau",
}
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
TOKEN = re.compile(r"""#.*|"[^"]*"|'[^']*'|[^ \t\r\n]+""")

LONGEST_DUMP_LINE = 999  # bytes


class ModelError(InputError, RuntimeError):
    """An acoustic model that cannot be loaded. Programs written for stock catch that as a `RuntimeError`."""


def damaged(path: Path | str, reason: str) -> ModelError:
    return ModelError(f"{path}: {reason}. Restore the acoustic model from its source.")


def mismatch(path: Path | str, other: Path | str) -> ModelError:
    return ModelError(f"{path} does not fit {other}. Take all the files of the acoustic model from one source.")


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}. Check the path of the acoustic model.") from None


class Cursor:
    """A bounds-checked place in a binary file. Whatever goes wrong is a `ModelError` that names the file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.data = read_file(path)
        self.position = 0
        self.byte_order = "<"

    def damaged(self, reason: str) -> ModelError:
        return damaged(self.path, reason)

    def array(self, kind: Any, count: int) -> NDArray[Any]:
        dtype = np.dtype(kind).newbyteorder(self.byte_order)
        if not 0 <= count * dtype.itemsize <= len(self.data) - self.position:
            raise self.damaged("the file ends too early")
        values = np.frombuffer(self.data, dtype, count, self.position)
        self.position += values.nbytes
        return values

    def ints(self, count: int) -> list[int]:
        return self.array("i4", count).tolist()

    def until(self, end: bytes) -> bytes:
        """The bytes before the next `end`, which is consumed too."""
        stop = self.data.find(end, self.position)
        if stop < 0:
            raise self.damaged("the file ends too early")
        text = self.data[self.position : stop]
        self.position = stop + len(end)
        return text

    def choose_byte_order(self, lowest: int, highest: int) -> None:
        """Takes the byte order in which the next 32-bit word, which is not consumed, lies in this range."""
        word = self.data[self.position : self.position + 4]
        self.byte_order = "<" if lowest <= int.from_bytes(word, "little") <= highest else ">"


class Container(Cursor):
    """A cursor over most model files: a text header, a byte order mark, 32-bit numbers, and perhaps a checksum."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.header = self._read_header()
        self.choose_byte_order(BYTE_ORDER_MARK, BYTE_ORDER_MARK)
        if self.ints(1) != [BYTE_ORDER_MARK]:
            raise self.damaged("the byte order mark is wrong")
        self._first_number = self.position

    def floats(self, *shape: int) -> Floats:
        """The array of this shape that follows its own count."""
        if min(shape) < 1 or self.ints(1) != [math.prod(shape)]:
            raise self.damaged("the dimensions do not match the data")
        return self.array("f4", math.prod(shape)).astype(np.float32, copy=False).reshape(shape)

    def check_end(self) -> None:
        """Checks the checksum, and that nothing follows it. Call it when the content has been read."""
        if b"chksum0" in self.header:
            count = (self.position - self._first_number) // 4
            self.position = self._first_number
            words = self.array("u4", count).astype(np.uint32)
            [stated] = self.array("u4", 1)
            if zlib.crc32(self.data) not in KNOWN_GOOD and _checksum(words.data) != stated:
                raise self.damaged("the checksum is wrong")
        if self.position != len(self.data):
            raise self.damaged("there is more data than the dimensions allow")

    def _read_header(self) -> dict[bytes, bytes]:
        first_line = self.until(b"\n")
        if first_line != b"s3":  # the old style: a version, and then a comment
            if not first_line.split():
                raise self.damaged("the header has no version")
            while self.until(b"\n") != b"*end_comment*":
                pass
            return {b"version": first_line.split()[0]}
        header: dict[bytes, bytes] = {}
        while (words := self.until(b"\n").split())[:1] != [b"endhdr"]:
            if words and words[0].startswith(b"#"):
                continue
            if len(words) < 2 or len(header) == MOST_HEADER_FIELDS or b"\0" in words[0] + words[1]:
                raise self.damaged("the header cannot be read")
            header[words[0]] = words[1]
        return header


def _checksum(words: memoryview) -> int:
    total = 0
    for word in words:
        total = ((total << 20 | total >> 12) + word) & 0xFFFFFFFF
    return total


def read_array(path: Path) -> Floats:
    """The three-dimensional array in a file of transition matrices or mixture weights."""
    file = Container(path)
    values = file.floats(*file.ints(3))
    file.check_end()
    return values


def read_transform(path: Path) -> Floats:
    """The first matrix in a file of feature transforms, which is all that stock uses of it."""
    file = Container(path)
    return file.floats(*file.ints(3))[0]


def read_gaussians(path: Path) -> list[Floats]:
    """The means or variances of each stream, as [codebook, Gaussian, dimension]."""
    file = Container(path)
    codebooks, streams, gaussians = file.ints(3)
    lengths = file.ints(streams)
    if min([gaussians, streams, *lengths]) < 1:
        raise file.damaged("a dimension is empty")
    values = file.floats(codebooks, gaussians * sum(lengths))
    file.check_end()
    blocks = np.split(values, np.cumsum(lengths[:-1], dtype=int) * gaussians, axis=1)
    return [block.reshape(codebooks, gaussians, -1) for block in blocks]


def read_senone_map(path: Path, codebooks: int) -> tuple[Ints, int]:
    """The codebook of each senone, and the number of codebooks. An old file states none, and gets `codebooks`."""
    file = Container(path)
    if leading_number(file.header.get(b"version", b"").decode("latin-1")) >= 1.1:
        [codebooks] = file.ints(1)
    chosen = file.array("u4", file.ints(1)[0])
    file.check_end()
    return chosen.astype(np.intp), codebooks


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
    """The named numbers that follow a sendump's title and description. Each line comes after its length."""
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
    """Each stream's rotation and shift of the means, and scale of the variances. Stock applies class 0 alone."""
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


def leading_number(text: str) -> float:
    """The number that the text starts with, or else 0, even after a space. The decimal mark is always a point."""
    found = NUMBER.match(text)
    return float(found[0]) if found else 0.0


def model_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """The configuration as stock will complete it, from the model's folder and `feat.params`."""
    settings = dict(config.items())
    for key, name in FILE_NAMES.items():
        if settings["hmm"] and not settings[key] and Path(settings["hmm"], name).is_file():
            settings[key] = str(Path(settings["hmm"], name))
    if settings["featparams"] and Path(settings["featparams"]).is_file():
        given = _read_feature_parameters(Path(settings["featparams"]))
        settings |= {key: _like(settings[key], text) for key, text in given.items() if key in settings}
    return settings


def _like(example: object, text: str) -> object:
    """The text as a value of the example's type."""
    if isinstance(example, bool):
        return text.startswith(tuple("yYtT1"))
    if isinstance(example, int):
        return int(np.nan_to_num(leading_number(text)))
    return leading_number(text) if isinstance(example, float) else text


def _read_feature_parameters(path: Path) -> dict[str, str]:
    text = read_file(path).decode(errors="surrogateescape")
    tokens = [token.strip("\"'") for token in TOKEN.findall(text) if not token.startswith("#")]
    if tokens and not tokens[0].startswith("-"):  # stock takes it for a program's name
        del tokens[0]
    return {name.lstrip("-"): value for name, value in zip(tokens[::2], tokens[1::2], strict=False)}
