"""A bounds-checked cursor over a binary Sphinx file."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sphinx_confidence.errors import InputError


class Cursor:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.data = path.read_bytes()
        self.position = 0
        self.byte_order = "<"

    def damaged(self, reason: str) -> InputError:
        return InputError(f"{self.path}: {reason}. Restore the acoustic model from its source.")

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
        stop = self.data.find(end, self.position)
        if stop < 0:
            raise self.damaged(f"{end!r} is missing")
        text, self.position = self.data[self.position : stop], stop + len(end)
        return text

    def choose_byte_order(self, lowest: int, highest: int) -> None:
        """Take the order in which the next 32-bit word, which is not consumed, lies in this range."""
        word = self.data[self.position : self.position + 4]
        self.byte_order = "<" if lowest <= int.from_bytes(word, "little") <= highest else ">"
