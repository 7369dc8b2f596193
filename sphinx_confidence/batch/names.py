"""What the recordings of a batch are called in its outputs."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

from sphinx_confidence.formats.ctm import file_field
from sphinx_confidence.formats.recording import Recording


def plain_path(recording: Recording) -> Path:
    """One spelling for each file. A link to a file keeps its own name."""
    return recording.path.parent.resolve() / recording.path.name


def relative_folders(folders: Sequence[PurePath]) -> list[PurePath]:
    """From the deepest folder that holds them all. On Windows there may be none, and each drive becomes a folder."""
    if len({type(folder)(folder.anchor) for folder in folders}) > 1:
        return [PurePath(re.sub(r"\W+", "-", folder.drive).strip("-"), *folder.parts[1:]) for folder in folders]
    top = folders[0]
    for folder in folders:
        while not folder.is_relative_to(top):
            top = top.parent
    return [folder.relative_to(top) for folder in folders]


def folders_of(recordings: Sequence[Recording]) -> dict[Recording, PurePath]:
    """The folders that lead to each recording, within the batch."""
    folders = relative_folders([plain_path(recording).parent for recording in recordings])
    return dict(zip(recordings, folders, strict=True))


def ctm_ids(recordings: Sequence[Recording]) -> dict[Recording, str]:
    """The shortest id that tells a file from the others, even for sclite, which ignores case. Its parts share it.

    A name that the corpus gives comes first.
    """
    files = {recording: folder / recording.path.name for recording, folder in folders_of(recordings).items()}
    choices = {file.as_posix(): map(file_field, _ids(file)) for file in files.values()}
    ids = {file: next(choice) for file, choice in choices.items()}
    while True:
        uses = Counter(name.casefold() for name in ids.values())
        clashing = [file for file, name in ids.items() if uses[name.casefold()] > 1]
        if not clashing:
            named = {recording: file_field(recording.ctm_name[0]) for recording in files if recording.ctm_name}
            return {recording: ids[file.as_posix()] for recording, file in files.items()} | named
        ids |= {file: next(choices[file]) for file in clashing}


def _ids(file: PurePath) -> Iterator[str]:
    """Ever more telling. References name a recording by its bare stem."""
    yield file.stem
    yield (file.parent / file.stem).as_posix()
    yield file.as_posix()
    digest = hashlib.sha256(os.fsencode(file.as_posix())).hexdigest()
    for length in range(8, len(digest)):
        yield f"{file.stem}-{digest[:length]}"
