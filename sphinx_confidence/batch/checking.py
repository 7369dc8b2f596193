"""Whether each row of a data set says its text, and if not, why."""

import math
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

from sphinx_confidence.batch.aligning import align_recording, for_worker
from sphinx_confidence.formats.outputs.values import sounds_label
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.parallel.pool import run_jobs
from sphinx_confidence.records import Result, Verdict, Word

FAULTS_SHOWN = 5
WORDS_SHOWN = 8  # of one run of words
EDGE = 0.03  # seconds; a word this near to an end of the audio may be cut off


@dataclass(frozen=True)
class Finding:
    """What came of checking one row."""

    verdict: str | None = None  # None if the row was not aligned
    confidence: float | None = None
    seconds: float = 0.0
    reason: str = ""  # why it is dropped
    failed: bool = False  # the row could not be checked, as when its audio is missing

    @property
    def kept(self) -> bool:
        return self.verdict == Verdict.ACCEPT


@dataclass(frozen=True)
class Fault:
    """One place where the audio and the text disagree."""

    doubt: float  # from 0 to 1
    description: str


def check_all(
    rows: Sequence[Recording], options: dict[str, Any], rate: int, workers: int | None, scheduler: str | None
) -> Generator[tuple[Recording, Finding], None, None]:
    """Each row with its finding, in order. `rate` is the acoustic model's."""
    jobs = [for_worker(row) for row in rows]
    running = run_jobs(
        partial(_check, options, rate), jobs, workers=workers, scheduler=scheduler, description="Checking"
    )
    with closing(running):
        for row, outcome in zip(rows, running, strict=True):
            yield row, outcome.value if outcome.error is None else Finding(reason=outcome.error, failed=True)


def finding_of(result: Result) -> Finding:
    """The verdict alone decides. The reason names the worst faults first."""
    verdict = result.verdict and str(result.verdict)
    seconds = round(result.end - result.start, 3)
    if result.verdict == Verdict.ACCEPT:
        return Finding(verdict, result.confidence, seconds)
    faults = sorted(_faults(result), key=lambda fault: -fault.doubt)
    reasons = [fault.description for fault in faults[:FAULTS_SHOWN]] or [_overall_doubt(result)]
    if len(faults) > FAULTS_SHOWN:
        reasons.append(f"and {len(faults) - FAULTS_SHOWN} more")
    return Finding(verdict, result.confidence, seconds, "; ".join(reasons))


def summary_of(findings: Sequence[Finding]) -> dict[str, Any]:
    """Counts of rows, and seconds of audio."""
    kept = [finding for finding in findings if finding.kept]
    verdicts = Counter(finding.verdict for finding in findings)
    return {
        "rows": len(findings),
        "kept": len(kept),
        "dropped": len(findings) - len(kept),
        "failed": sum(finding.failed for finding in findings),
        "verdicts": {str(verdict): verdicts[verdict] for verdict in Verdict},
        "seconds": round(sum(finding.seconds for finding in findings), 3),
        "kept_seconds": round(sum(finding.seconds for finding in kept), 3),
    }


def _check(options: dict[str, Any], rate: int, row: Recording) -> Finding:
    if not any(character.isalnum() for character in row.text):
        return Finding(reason="the text has no words")
    return finding_of(align_recording(options, rate, row))


def _faults(result: Result) -> Iterator[Fault]:
    for speech in result.extra_speech:
        phones = " ".join(speech.phones[: 3 * WORDS_SHOWN])
        yield Fault(1.0, f"extra speech from {speech.start:.2f} to {speech.end:.2f} s ({phones})")
    for skipped, run in groupby(result.words, key=lambda word: word.mark == "skipped"):
        words = list(run)
        if skipped:
            yield Fault(1.0, f"not spoken: {_quoted(words)}")
            continue
        for word in words:
            if word.verdict != Verdict.ACCEPT:
                yield Fault(1 - (word.confidence or 0.0), f"doubtful word: {_described(word, result)}")


def _overall_doubt(result: Result) -> str:
    """Returns what to listen for in a row whose every word passes, and how to keep rows like it."""
    if not result.words:
        return "the text has no words"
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
    return min(word.start - result.start, result.end - word.end) < EDGE


def _quoted(words: Sequence[Word]) -> str:
    text = " ".join(word.written or word.word for word in words[:WORDS_SHOWN])
    return f'"{text} ..." ({len(words)} words)' if len(words) > WORDS_SHOWN else f'"{text}"'
