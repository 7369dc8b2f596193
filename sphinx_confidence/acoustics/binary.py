"""A bounds-checked cursor over a binary Sphinx file."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sphinx_confidence.errors import InputError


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
    """Reads a file from its start. Whatever goes wrong is a `ModelError` that names it."""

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
        """Take the order in which the next 32-bit word, which is not consumed, lies in this range."""
        word = self.data[self.position : self.position + 4]
        self.byte_order = "<" if lowest <= int.from_bytes(word, "little") <= highest else ">"
