"""Output files that appear whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from sphinx_confidence.errors import InputError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic_write(path: Path, mode: Literal["w", "wb"] = "w") -> Iterator[Any]:
    """Like `open`, but `path` is replaced only when the block ends well. Text is UTF-8. Missing folders are made."""
    if path.exists() and not path.is_file():  # a pipe or a device such as /dev/null must not be replaced
        with naming_full_disk(path), _open(path, mode, path) as file:
            yield file
        return
    target = path.resolve()  # write through a link
    temporary = target.with_name(f".{secrets.token_hex(8)}.part")
    file = _open(temporary, mode, path)
    try:
        with naming_full_disk(path):
            with file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def naming_full_disk(name: Path | str) -> Iterator[None]:
    """Says what was being written when the room ran out, which the system's own error does not."""
    try:
        yield
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        raise InputError(f"{name}: cannot be written ({error.strerror}). Make room, or choose another place.") from None


def check_output(output: Path, inputs: Iterable[Path]) -> None:
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output}: is an input, so it is not overwritten. Choose another output.")


def _open(path: Path, mode: str, name: Path) -> Any:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if mode == "wb":
            return path.open(mode)
        return path.open(mode, encoding="utf-8", errors="backslashreplace", newline="")  # file names can be any bytes
    except OSError as error:
        raise InputError(f"{name}: cannot be written ({error.strerror}). Choose another place.") from None
