"""An output folder's record of what was done and written there, so that a rerun resumes and spoils nobody's work."""

import hashlib
import io
import json
import os
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, fields, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from sphinx_confidence.confidence.modelfile import default_model_path
from sphinx_confidence.decoder.starting import file_stamp, fingerprint
from sphinx_confidence.formats.files import atomic_write, naming_full_disk
from sphinx_confidence.records import InputError

LOG_NAME = ".sphinx-confidence-ledger"
LOCK_NAME = ".sphinx-confidence-lock"

# Why a file is not replaced.
INPUT = "is an input"
FOREIGN = "was not written by sphinx-confidence"
EDITED = "has been edited since it was written"


@dataclass(frozen=True)
class LogEntry:
    """One line of the resume log: a job that is done, and the file that it wrote."""

    source: str  # names the job
    output: str | None = None  # relative to the folder
    stamp: str | None = None  # a digest of the settings and the state of the audio
    found: Any = None  # what a rerun needs to know of the result, in JSON's types
    content: str | None = None  # a digest of the output


class ResumeLog:
    """A folder's entries, and the only way to write there. Get one from `locked_resume_log`.

    Its file is only ever added to, and an entry goes in before its output, so a kill at any moment is harmless.
    """

    def __init__(self, folder: Path, inputs: Iterable[Path], overwrite: bool) -> None:
        self.folder = folder
        self.overwrite = overwrite
        self.entries: dict[str, LogEntry] = {}  # each source's last
        self.left: dict[str, str] = {}  # the files that stood in this run's way, each with the reason
        self._inputs = set(filter(None, map(_identity, inputs)))
        self._contents: dict[str, set[str | None]] = defaultdict(set)  # all that each output has held
        for entry in _read(folder / LOG_NAME):
            self._remember(entry)

    def note(self, entry: LogEntry) -> None:
        path = self.folder / LOG_NAME
        with naming_full_disk(path), path.open("a", encoding="ascii") as file:
            file.write("\n" + json.dumps(asdict(entry)))  # a line that a kill cut short does not spoil this one
        self._remember(entry)

    def obstacle(self, output: str) -> str | None:
        """Returns why the file of this name must stay as it is, or None if it may be written."""
        path = self.folder / output
        if _identity(path) in self._inputs:
            return INPUT
        if self.overwrite or not os.path.lexists(path) or self._is_untouched(output):
            return None
        return EDITED if output in self._contents else FOREIGN

    def holds(self, entry: LogEntry) -> bool:
        """Returns whether the entry's output is there, just as it was written."""
        return _content(self.folder / (entry.output or "")) == entry.content

    def write(self, entry: LogEntry, data: Any) -> None:
        """Copies a binary file to the entry's output, unless something has come in the way during the run."""
        assert entry.output
        if reason := self.obstacle(entry.output):
            self.left[entry.output] = reason
            return
        data.seek(0)
        self.note(replace(entry, content=hashlib.file_digest(data, "sha256").hexdigest()))
        data.seek(0)
        with atomic_write(self.folder / entry.output, "wb") as file:
            shutil.copyfileobj(data, file)

    def discard(self, output: str) -> None:
        """Removes an outdated output, unless it is somebody's work by now."""
        if self._is_untouched(output) and not self.obstacle(output):
            (self.folder / output).unlink()

    def outputs_of(self, command: str) -> list[str]:
        """Returns the files that the command has published here, and that are still there."""
        outputs = [one.output for one in self.entries.values() if one.source == f"{command} {one.output}"]
        return [output for output in outputs if output and os.path.lexists(self.folder / output)]

    def require_free(self, outputs: Iterable[str]) -> None:
        for output in outputs:
            if reason := self.obstacle(output):
                force = "" if reason == INPUT else ", or add --overwrite"
                raise InputError(f"{self.folder / output}: {reason}, so it is left. Choose another folder{force}.")

    def publish(self, command: str, files: Mapping[str, bytes]) -> None:
        """Writes files that belong together in place of the command's earlier ones, or none if one is in the way."""
        self.require_free(files)
        for output, data in files.items():
            self.write(LogEntry(f"{command} {output}", output), io.BytesIO(data))
        for output in set(self.outputs_of(command)) - files.keys():
            self.discard(output)

    def _is_untouched(self, output: str) -> bool:
        return output in self._contents and _content(self.folder / output) in self._contents[output]

    def _remember(self, entry: LogEntry) -> None:
        output = Path(entry.output or "")
        if entry.output:
            self._contents[entry.output].add(entry.content)
        if not output.anchor and ".." not in output.parts:  # a folder from elsewhere must not direct writes outside it
            self.entries[entry.source] = entry


@contextmanager
def locked_resume_log(folder: Path, inputs: Collection[Path], overwrite: bool) -> Iterator[ResumeLog]:
    """Yields the folder's resume log, and refuses other runs meanwhile. The system frees the lock of a killed run."""
    import filelock  # it loads asyncio

    lock = filelock.FileLock(folder / LOCK_NAME, timeout=0)
    is_new = not os.path.lexists(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"{folder}: another run is writing here. Wait for it, or choose another folder.") from None
    except OSError as error:
        raise InputError(f"{folder}: cannot be written ({error.strerror}). Choose another place.") from None
    try:
        yield ResumeLog(folder, inputs, overwrite)
    finally:
        lock.release()
        if is_new and not (folder / LOG_NAME).exists():  # a run that did nothing leaves no folder
            with suppress(OSError), lock:  # unless another run has it by now
                (folder / LOCK_NAME).unlink()
            with suppress(OSError):
                folder.rmdir()


def settings_stamp(command: str, options: Mapping[str, Any]) -> str:
    """Returns a digest of all but the input that bears on a result: options, the files they name, and versions."""
    shipped = [file_stamp(file) for file in sorted(default_model_path().parent.rglob("*")) if file.is_file()]
    return digest(command, fingerprint(options), shipped, version("sphinx-confidence"), version("pocketsphinx"))


def audio_stamp(path: Path, *context: object) -> str | None:
    """Returns a digest of the file's size and time and the context, or None if it is missing, which reading reports."""
    try:
        _, size, changed = file_stamp(path)
    except OSError:
        return None
    return digest(size, changed, *context)


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:24]


def _read(path: Path) -> Iterator[LogEntry]:
    with suppress(FileNotFoundError), path.open("rb") as file:
        for line in file:
            with suppress(ValueError, AttributeError):
                values = json.loads(line)
                entry = LogEntry(*(values.get(field.name) for field in fields(LogEntry)))
                if isinstance(entry.source, str) and isinstance(entry.output, str | None):
                    yield entry


def _content(path: Path) -> str:
    """Returns a digest of the file's bytes, which survives copying as times do not. It is empty for no plain file."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _identity(path: Path) -> tuple[int, int] | None:
    """Returns what all the names of one file share, or None if there is no such file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
