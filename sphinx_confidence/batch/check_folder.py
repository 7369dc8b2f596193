"""The folder that `check` writes, with a journal of its findings, from which a rerun resumes."""

import csv
import io
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sphinx_confidence.batch.checking import Finding
from sphinx_confidence.batch.journal import Journal, audio_stamp
from sphinx_confidence.batch.names import plain_path
from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.atomic import atomic_write, check_output
from sphinx_confidence.formats.outputs.spreadsheet import as_text
from sphinx_confidence.formats.outputs.values import number
from sphinx_confidence.formats.recording import Recording, files_of
from sphinx_confidence.formats.subsets import subset_writer

JOURNAL = ".sphinx-confidence-check"
REASONS = "reasons.csv"
SUMMARY = "summary.json"


class CheckFolder:
    """Refuses at once a folder in which an input, or any other file of the user's, would be replaced."""

    def __init__(self, folder: Path, manifest: Path, rows: Sequence[Recording], settings: str) -> None:
        self._folder = folder
        self._rows = rows
        self._subset = subset_writer(manifest, rows, folder)
        self._journal = Journal(folder / JOURNAL)
        self._stamps = {row: _stamp(row, settings) for row in rows}
        self._written: set[str] = set()
        earlier = self._read_journal()
        self._findings = {row: earlier[stamp] for row, stamp in self._stamps.items() if stamp and stamp in earlier}
        self._refuse_clashes([manifest, *files_of(rows)])
        folder.mkdir(parents=True, exist_ok=True)

    def pending(self) -> list[Recording]:
        return [row for row in self._rows if row not in self._findings]

    def findings(self) -> list[Finding]:
        return [self._findings[row] for row in self._rows]

    def note(self, row: Recording, finding: Finding) -> None:
        """A failure is not kept, so that a rerun tries the row again."""
        self._findings[row] = finding
        if not finding.failed:
            self._journal.add({"stamp": self._stamps[row], "finding": asdict(finding)})

    def write(self, summary: Mapping[str, Any]) -> None:
        """Call when every row has its finding."""
        kept = [row for row in self._rows if self._findings[row].kept]
        dropped = [row for row in self._rows if not self._findings[row].kept]
        files = self._subset("kept", kept) | self._subset("dropped", dropped)
        files[REASONS] = self._reasons(dropped)
        files[SUMMARY] = json.dumps(summary, indent=2) + "\n"
        self._journal.add({"outputs": sorted(files)})
        for name, text in files.items():
            with atomic_write(self._folder / name) as file:
                file.write(text)

    def _read_journal(self) -> dict[str, Finding]:
        findings = {}
        for line in self._journal:
            with suppress(KeyError, TypeError):
                if "outputs" in line:
                    self._written.update(line["outputs"])
                else:
                    findings[line["stamp"]] = Finding(**line["finding"])
        return findings

    def _refuse_clashes(self, inputs: Sequence[Path]) -> None:
        names = [*self._subset("kept", []), *self._subset("dropped", []), REASONS, SUMMARY]
        for name in names:
            path = self._folder / name
            check_output(path, inputs)
            if os.path.lexists(path) and name not in self._written:
                raise InputError(f"{path}: was not written by check, so it is not replaced. Choose another folder.")
        for name in sorted(self._written.difference(names)):
            if os.path.lexists(self._folder / name):  # it would pass for a part of this run's result
                raise InputError(f"{self._folder / name}: is left from another manifest. Choose another folder.")

    def _reasons(self, dropped: Sequence[Recording]) -> str:
        out = io.StringIO()
        writer = csv.writer(out, lineterminator="\n")
        writer.writerow(["row", "file", "offset", "text", "verdict", "confidence", "reason"])
        for row in dropped:
            finding = self._findings[row]
            place = as_text(row.source), as_text(str(row.path)), row.offset
            judgement = finding.verdict, number(finding.confidence), as_text(finding.reason)
            writer.writerow([*place, as_text(row.text), *judgement])
        return out.getvalue()


def _stamp(row: Recording, settings: str) -> str | None:
    """Without the row's line number, so that rows can be added or removed."""
    return audio_stamp(row.path, settings, str(plain_path(row)), row.offset, row.duration, row.channel, row.text)
