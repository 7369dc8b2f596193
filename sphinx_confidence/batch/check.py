"""Whether each row of a data set says its text, and the folder in which `check` writes that."""

import csv
import io
import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import groupby
from typing import Any

from sphinx_confidence.batch.jobs import RecordingFailed
from sphinx_confidence.batch.oov_places import OovOccurrence, OovPlace, logged_occurrences, occurrences_in
from sphinx_confidence.batch.resume import LogEntry, ResumeLog, audio_stamp
from sphinx_confidence.formats.files import plain_path
from sphinx_confidence.formats.manifests.fields import Subset
from sphinx_confidence.formats.outputs.data import as_text
from sphinx_confidence.formats.outputs.values import number, sounds_label
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.records import InputError, Result, Verdict, Word

COMMAND = "check"
REASONS_NAME = "reasons.csv"
SUMMARY_NAME = "summary.json"
NO_WORDS = "the text has no words"

FAULTS_SHOWN = 5
WORDS_SHOWN = 8  # of one run of words
EDGE_SECONDS = 0.03  # seconds; a word this near to an end of the audio may be cut off


@dataclass(frozen=True)
class RowCheck:
    """What came of checking one row."""

    verdict: str | None = None  # None if the row was not aligned
    confidence: float | None = None
    seconds: float = 0.0
    reason: str = ""  # why it is dropped
    failed: bool = False  # the row could not be checked, as when its audio is missing
    unknown: Sequence[OovOccurrence] = ()  # the text's words that the dictionary lacks

    @property
    def kept(self) -> bool:
        return self.verdict == Verdict.ACCEPT


class CheckFolder:
    """The folder that `check` writes and resumes from. It refuses at once to replace any file of the user's."""

    def __init__(self, resume_log: ResumeLog, rows: Sequence[Recording], subset: Subset, settings: str) -> None:
        self._resume_log = resume_log
        self._rows = rows
        self._subset = subset
        self._stamps = {row: _stamp(row, settings) for row in rows}
        self._row_checks: dict[Recording, RowCheck] = {}
        for row, stamp in self._stamps.items():
            with suppress(KeyError, TypeError):
                found = resume_log.entries[stamp or ""].found
                self._row_checks[row] = RowCheck(**found | {"unknown": logged_occurrences(found["unknown"])})
        self.names = self._output_names()
        self._refuse_clashes()

    def pending(self) -> list[Recording]:
        return [row for row in self._rows if row not in self._row_checks]

    def row_checks(self) -> list[RowCheck]:
        return [self._row_checks[row] for row in self._rows]

    def oov_places(self) -> list[OovPlace]:
        return [(row, occurrence) for row in self._rows for occurrence in self._row_checks[row].unknown]

    def drop_wordless(self) -> None:
        """Notes the rows that have nothing to align, so that they are no longer pending."""
        for row in self.pending():
            if not any(character.isalnum() for character in row.text):
                self._note(row, RowCheck(reason=NO_WORDS))

    def save(self, row: Recording, results: Iterator[Result]) -> None:
        """Notes the check of the row's one result. A failure is not logged, so that a rerun tries the row again."""
        try:
            [result] = results
        except RecordingFailed as error:
            self._row_checks[row] = RowCheck(reason=error.reason, failed=True)
            raise
        self._note(row, replace(row_check_of(result), unknown=list(occurrences_in(result))))

    def write(self, summary: Mapping[str, Any]) -> None:
        """Writes the kept rows, the dropped rows, the reasons and the summary, once every row has its check."""
        kept = {i: row for i, row in enumerate(self._rows) if self._row_checks[row].kept}
        dropped = {i: row for i, row in enumerate(self._rows) if i not in kept}
        files = self._manifests(kept, dropped)
        files[REASONS_NAME] = self._reasons(dropped.values())
        files[SUMMARY_NAME] = json.dumps(summary, indent=2) + "\n"
        encoded = {name: text.encode(errors="backslashreplace") for name, text in files.items()}
        self._resume_log.publish(COMMAND, encoded)

    def _note(self, row: Recording, row_check: RowCheck) -> None:
        self._row_checks[row] = row_check
        if stamp := self._stamps[row]:
            self._resume_log.note(LogEntry(stamp, found=asdict(row_check)))

    def _manifests(self, kept: Mapping[int, Recording], dropped: Mapping[int, Recording]) -> dict[str, str]:
        folder = self._resume_log.folder
        return self._subset("kept", kept, folder) | self._subset("dropped", dropped, folder)

    def _output_names(self) -> list[str]:
        # A row that names its channel can need a further file.
        sample = dict([max(enumerate(self._rows), key=lambda numbered: numbered[1].channel is not None)])
        return [*self._manifests(sample, sample), REASONS_NAME, SUMMARY_NAME]

    def _refuse_clashes(self) -> None:
        resume_log = self._resume_log
        resume_log.require_free(self.names)
        for name in resume_log.outputs_of(COMMAND):
            if name not in self.names and not resume_log.overwrite:  # it would pass for a part of this run's result
                raise InputError(
                    f"{resume_log.folder / name}: is left from another manifest. "
                    "Choose another folder, or add --overwrite."
                )

    def _reasons(self, dropped: Iterable[Recording]) -> str:
        out = io.StringIO()
        writer = csv.writer(out, lineterminator="\n")
        writer.writerow(["row", "file", "offset", "text", "verdict", "confidence", "reason", "channel"])
        for row in dropped:
            row_check = self._row_checks[row]
            place = as_text(row.source), as_text(str(row.path)), row.offset
            judgement = row_check.verdict, number(row_check.confidence), as_text(row_check.reason)
            writer.writerow([*place, as_text(row.text), *judgement, row.channel])
        return out.getvalue()


def row_check_of(result: Result) -> RowCheck:
    """Returns the check of an aligned row. The verdict alone decides, and the reason names the worst faults first."""
    verdict = result.verdict and str(result.verdict)
    seconds = round(result.end - result.start, 3)
    if result.verdict == Verdict.ACCEPT:
        return RowCheck(verdict, result.confidence, seconds)
    faults = sorted(_faults(result), key=lambda fault: -fault[0])
    reasons = [description for _, description in faults[:FAULTS_SHOWN]] or [_overall_doubt(result)]
    if len(faults) > FAULTS_SHOWN:
        reasons.append(f"and {len(faults) - FAULTS_SHOWN} more")
    return RowCheck(verdict, result.confidence, seconds, "; ".join(reasons))


def summary_of(row_checks: Sequence[RowCheck]) -> dict[str, Any]:
    """Returns counts of rows, and seconds of audio."""
    kept = [row_check for row_check in row_checks if row_check.kept]
    verdicts = Counter(row_check.verdict for row_check in row_checks)
    return {
        "rows": len(row_checks),
        "kept": len(kept),
        "dropped": len(row_checks) - len(kept),
        "failed": sum(row_check.failed for row_check in row_checks),
        "verdicts": {str(verdict): verdicts[verdict] for verdict in Verdict},
        "seconds": round(sum(row_check.seconds for row_check in row_checks), 3),
        "kept_seconds": round(sum(row_check.seconds for row_check in kept), 3),
    }


def _faults(result: Result) -> Iterator[tuple[float, str]]:
    """Yields each place where the audio and the text disagree: the doubt, from 0 to 1, and a description."""
    for speech in result.extra_speech:
        phones = " ".join(speech.phones[: 3 * WORDS_SHOWN])
        yield 1.0, f"extra speech from {speech.start:.2f} to {speech.end:.2f} s ({phones})"
    for skipped, run in groupby(result.words, key=lambda word: word.mark == "skipped"):
        words = list(run)
        if skipped:
            yield 1.0, f"not spoken: {_quoted(words)}"
            continue
        for word in words:
            if word.verdict != Verdict.ACCEPT:
                yield 1 - (word.confidence or 0.0), f"doubtful word: {_described(word, result)}"


def _overall_doubt(result: Result) -> str:
    """Returns what to listen for in a row whose every word passes, and how to keep rows like it."""
    if not result.words:
        return NO_WORDS
    odd = [_described(word, result) for word in result.words if sounds_label(word) or _is_at_edge(word, result)]
    advice = f"listen to {' and '.join(odd[:2])}, and" if odd else "listen"
    reason = f"each word passes, but the whole does not: {advice} for a short word that the text lacks"
    if threshold := math.floor(100 * (result.confidence or 0.0)) / 100:
        reason += f" (if the row is right, --accept {threshold:g} keeps it)"
    return reason


def _described(word: Word, result: Result) -> str:
    """Returns the word and its time, with what may be wrong there."""
    notes = [] if word.confidence is None or word.verdict == Verdict.ACCEPT else [f"{word.confidence:.2f}"]
    if word.mark == "unknown":
        notes.append("not in the dictionary")
    if sounds := sounds_label(word):
        notes.append(f"heard {sounds}")
    if _is_at_edge(word, result):
        notes.append("may be cut off")
    return f"{_quoted([word])} at {word.start:.2f} s ({', '.join(notes) or 'no confidence'})"


def _is_at_edge(word: Word, result: Result) -> bool:
    return min(word.start - result.start, result.end - word.end) < EDGE_SECONDS


def _quoted(words: Sequence[Word]) -> str:
    text = " ".join(word.written or word.word for word in words[:WORDS_SHOWN])
    return f'"{text} ..." ({len(words)} words)' if len(words) > WORDS_SHOWN else f'"{text}"'


def _stamp(row: Recording, settings: str) -> str | None:
    """Returns the row's key in the resume log. It lacks the line number, so that rows can be added or removed."""
    part = row.offset, row.duration, row.channel, row.track
    return audio_stamp(row.path, settings, str(plain_path(row.path)), *part, row.text)
