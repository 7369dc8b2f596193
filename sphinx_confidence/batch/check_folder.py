"""The folder that `check` writes. Its ledger keeps the findings, from which a rerun resumes."""

import csv
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from sphinx_confidence.batch.checking import Finding
from sphinx_confidence.batch.ledger import Ledger, Receipt, audio_stamp
from sphinx_confidence.batch.names import plain_path
from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.corpora.fields import Subset
from sphinx_confidence.formats.outputs.spreadsheet import as_text
from sphinx_confidence.formats.outputs.values import number
from sphinx_confidence.formats.recording import Recording

COMMAND = "check"
REASONS = "reasons.csv"
SUMMARY = "summary.json"


class CheckFolder:
    """Refuses at once a folder in which an input, or any other file of the user's, would be replaced."""

    def __init__(self, ledger: Ledger, rows: Sequence[Recording], subset: Subset, settings: str) -> None:
        self._ledger = ledger
        self._rows = rows
        self._subset = subset
        self._stamps = {row: _stamp(row, settings) for row in rows}
        self._findings: dict[Recording, Finding] = {}
        for row, stamp in self._stamps.items():
            with suppress(KeyError, TypeError):
                self._findings[row] = Finding(**ledger.receipts[stamp or ""].found)
        self._refuse_clashes()

    def pending(self) -> list[Recording]:
        return [row for row in self._rows if row not in self._findings]

    def findings(self) -> list[Finding]:
        return [self._findings[row] for row in self._rows]

    def note(self, row: Recording, finding: Finding) -> None:
        """A failure is not kept, so that a rerun tries the row again."""
        self._findings[row] = finding
        if (stamp := self._stamps[row]) and not finding.failed:
            self._ledger.note(Receipt(stamp, found=asdict(finding)))

    def write(self, summary: Mapping[str, Any]) -> None:
        """Call when every row has its finding."""
        kept = {i: row for i, row in enumerate(self._rows) if self._findings[row].kept}
        dropped = {i: row for i, row in enumerate(self._rows) if i not in kept}
        files = self._manifests(kept, dropped)
        files[REASONS] = self._reasons(dropped.values())
        files[SUMMARY] = json.dumps(summary, indent=2) + "\n"
        self._ledger.publish(COMMAND, {name: text.encode(errors="backslashreplace") for name, text in files.items()})

    def _manifests(self, kept: Mapping[int, Recording], dropped: Mapping[int, Recording]) -> dict[str, str]:
        folder = self._ledger.folder
        return self._subset("kept", kept, folder) | self._subset("dropped", dropped, folder)

    def _refuse_clashes(self) -> None:
        ledger = self._ledger
        # A row that names its channel can need a further file.
        sample = dict([max(enumerate(self._rows), key=lambda numbered: numbered[1].channel is not None)])
        names = [*self._manifests(sample, sample), REASONS, SUMMARY]
        ledger.require_free(names)
        for name in ledger.outputs_of(COMMAND):
            if name not in names and not ledger.overwrite:  # it would pass for a part of this run's result
                raise InputError(
                    f"{ledger.folder / name}: is left from another manifest. Choose another folder, or add --overwrite."
                )

    def _reasons(self, dropped: Iterable[Recording]) -> str:
        out = io.StringIO()
        writer = csv.writer(out, lineterminator="\n")
        writer.writerow(["row", "file", "offset", "text", "verdict", "confidence", "reason", "channel"])
        for row in dropped:
            finding = self._findings[row]
            place = as_text(row.source), as_text(str(row.path)), row.offset
            judgement = finding.verdict, number(finding.confidence), as_text(finding.reason)
            writer.writerow([*place, as_text(row.text), *judgement, row.channel])
        return out.getvalue()


def _stamp(row: Recording, settings: str) -> str | None:
    """Without the row's line number, so that rows can be added or removed."""
    part = row.offset, row.duration, row.channel, row.track
    return audio_stamp(row.path, settings, str(plain_path(row)), *part, row.text)
