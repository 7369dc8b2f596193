"""What the writers of subsets have in common."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from sphinx_confidence.formats.recording import Recording

# From a name, such as "kept", and rows, to the text of each file by its path within the folder.
Subset = Callable[[str, Sequence[Recording]], dict[str, str]]


def path_from(folder: Path, written: str, file: Path) -> str:
    """The path as it was written if that leads to the file from the folder too, or else an absolute one."""
    absolute = file.parent.resolve() / file.name
    return written if os.path.realpath(folder / written) == os.path.realpath(absolute) else str(absolute)


def line_number(source: str) -> int:
    return int(source.rpartition(":")[2])
