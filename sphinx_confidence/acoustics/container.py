"""The container of most model files: a text header, a byte order mark, 32-bit numbers, and perhaps a checksum."""

import math
import zlib
from pathlib import Path

import numpy as np

from sphinx_confidence.acoustics.binary import Cursor
from sphinx_confidence.arrays import Floats

BYTE_ORDER_MARK = 0x11223344
MOST_HEADER_FIELDS = 32
# The checksum needs a Python loop over every number. These CRCs, of the bundled means and variances, spare us that.
KNOWN_GOOD = frozenset({0xA77F2FB9, 0xF25BB993})


class Container(Cursor):
    """A cursor that starts at the first number."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.header = self._read_header()
        self.choose_byte_order(BYTE_ORDER_MARK, BYTE_ORDER_MARK)
        if self.ints(1) != [BYTE_ORDER_MARK]:
            raise self.damaged("the byte order mark is wrong")
        self._first_number = self.position

    def floats(self, *shape: int) -> Floats:
        """A count, and then that many values."""
        if min(shape) < 1 or self.ints(1) != [math.prod(shape)]:
            raise self.damaged("the dimensions do not match the data")
        return self.array("f4", math.prod(shape)).astype(np.float32, copy=False).reshape(shape)

    def array3(self) -> Floats:
        """The whole content of a file of transition matrices, mixture weights or feature transforms."""
        return self.floats(*self.ints(3))

    def gaussians(self) -> list[Floats]:
        """The whole content of a file of means or variances: for each stream, [codebook, Gaussian, dimension]."""
        codebooks, streams, gaussians = self.ints(3)
        lengths = self.ints(streams)
        if min([gaussians, streams, *lengths]) < 1:
            raise self.damaged("a dimension is empty")
        values = self.floats(codebooks, gaussians * sum(lengths))
        blocks = np.split(values, np.cumsum(lengths[:-1], dtype=int) * gaussians, axis=1)
        return [block.reshape(codebooks, gaussians, -1) for block in blocks]

    def check_end(self) -> None:
        """Call it when the content has been read."""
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
