"""The stored figures, and the tables that are made of them between the markers of the docs."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

ROOT = Path(__file__).parent.parent
RESULTS = "benchmarks/results.jsonl"
PAGES = ("README.md", "docs/results.md")
MARKED = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end of table -->)", re.DOTALL)
SYSTEMS = ("stock", "default", "large")
PERCENT, SCORE, RATIO, TENTHS, COUNT = ".1%", ".3f", ".2f", ".1f", ",.0f"

Record = dict[str, Any]  # a task's figures, with its `task`, `system` and `every`
Records = dict[tuple[str, str], Record]  # by task and system


@dataclass(frozen=True)
class Line:
    """A row of a table. A path is a task's name and the keys of one of its figures, joined by dots."""

    name: str
    path: str
    form: str = PERCENT
    stock: str | None = None  # the path of stock's figure, where a run of ours measures it too

    def figure(self, records: Records, system: str) -> tuple[float, Record] | None:
        """The system's figure and the record that has it, if there is one."""
        is_beside_ours = system == "stock" and self.stock
        task, *keys = (self.stock if is_beside_ours else self.path).split(".")
        for source in SYSTEMS if is_beside_ours else (system,):
            value = record = records.get((task, source))
            for key in keys:
                value = (value or {}).get(key)
            if value is not None:
                return value, record
        return None


def _outcomes(name: str, task: str) -> Iterator[Line]:
    yield Line(f"{name}: understood", f"{task}.right")
    yield Line(f"{name}: accepted and right", f"{task}.accepted_right")
    yield Line(f"{name}: accepted and wrong", f"{task}.accepted_wrong")


def _faults(name: str, task: str) -> Iterator[Line]:
    yield Line(f"{name} accepted with the true text", f"{task}.accepted.true")
    yield Line(f"{name} accepted with one word changed to a similar one", f"{task}.accepted.similar_word")
    yield Line(f"{name} accepted with a spoken word missing from the text", f"{task}.accepted.word_not_in_text")
    yield Line(f"{name} accepted with a word of the text not spoken", f"{task}.accepted.word_not_spoken")


def _scores(name: str, task: str) -> Iterator[Line]:
    for metric, key in (("ROC area", "auc"), ("NCE", "nce"), ("ECE", "ece")):
        yield Line(f"{name}: {metric}", f"{task}.confidence.{key}", SCORE, f"{task}.prob.{key}")


def _corrected(name: str, task: str) -> Iterator[Line]:
    yield Line(f"{name}: word error", f"dictation.{task}.wer", stock=f"{task}.wer")
    for metric, key in (("ROC area", "auc"), ("NCE", "nce"), ("ECE", "ece")):
        yield Line(f"{name}: {metric} of the corrected words", f"dictation.{task}.confidence.{key}", SCORE)
    offered = f"dictation.{task}.right_word_in_3_alternatives"
    yield Line(f"{name}: substitutions with the right word among three alternatives", offered)


def _detection(against: str, keys: str) -> Iterator[Line]:
    for rate in (30, 20, 10):
        name = f"Detection at {rate}% of {against} accepted"
        yield Line(name, f"audiobooks{keys}.confidence.det@{rate}", stock=f"audiobooks{keys}.prob.det@{rate}")
        yield Line(f"{name}, by the paper's FIS", f"paper{keys}.confidence.det@{rate}")


def _stuttering(condition: str, key: str) -> Iterator[Line]:
    for name, figure in (("precision", "precision"), ("recall", "recall"), ("F1", "f1")):
        yield Line(f"{condition}: {name}", f"disfluency.edited.{key}.{figure}", RATIO)
    for kind in ("sound_repetition", "word_repetition", "prolongation", "block"):
        yield Line(f"{condition}: F1 for {kind.replace('_', ' ')}s", f"disfluency.edited.{key}.{kind}", RATIO)
    for name in ("audiobooks", "learners"):
        yield Line(f"{condition}: false events a minute, {name}", f"disfluency.{name}.{key}.per_minute", RATIO)


CPU = (
    Line("Drop-in decoder in dictation: CPU time over stock's", "speed.dictation.ratio", RATIO),
    Line("Drop-in decoder under a grammar: CPU time over stock's", "speed.grammar.ratio", RATIO),
)
TABLES: dict[str, Sequence[Line]] = {
    "headline": (
        *_outcomes("Coffee orders in kitchen noise", "orders"),
        Line("The orders in real rooms: understood", "rooms.right"),
        Line("The orders with another voice behind: understood", "talk.right"),
        Line("Orders with a value that the grammar lacks: wrongly accepted", "absent.accepted"),
        Line("Audiobooks: word error", "dictation.audiobooks.wer", stock="audiobooks.wer"),
        Line(
            "Telling PocketSphinx's right words from its wrong ones (ROC area: 0.5 is chance, 1 is perfect)",
            "audiobooks.confidence.auc",
            RATIO,
            "audiobooks.prob.auc",
        ),
        *CPU,
    ),
    "commands": (
        *_outcomes("Orders in kitchen noise", "orders"),
        *_outcomes("Orders in real rooms", "rooms"),
        *_outcomes("Orders with another voice behind", "talk"),
        *_outcomes("Commands with a letter and a digit", "letters"),
        *_outcomes("Drug names", "names"),
        *_outcomes("Four telephone digits", "pins"),
        Line("Orders accepted with a value that the grammar lacks", "absent.accepted"),
        *_faults("Sentences", "nearmiss"),
    ),
    "wake": (
        Line("Woken by the phrase in noise", "wake.woken_in_noise"),
        Line("Woken by a part of the phrase", "wake.woken_by_a_part"),
        Line("False wakings an hour of other talk", "wake.false_per_hour", TENTHS),
        Line("Hours of other talk", "wake.hours", RATIO),
    ),
    "device": (
        Line("Hours of other speech", "overheard.hours", TENTHS),
        Line("False wakings an hour, by both phrases together", "overheard.all_per_hour", RATIO),
        Line("False wakings an hour, by the worse phrase", "overheard.worst_per_hour", RATIO),
        Line("Waiting: CPU time over that of stock's keyword search", "waiting.over_stock", RATIO),
        Line("With a television: woken", "television.woken"),
        Line("With a television: orders accepted and right", "television.accepted_right"),
        Line("With a television: orders accepted and wrong", "television.accepted_wrong"),
        Line("Seconds from an order's end to the answer, median", "television.seconds_to_answer", RATIO),
        Line("CPU milliseconds in that time, median", "television.cpu_ms_to_answer", COUNT),
    ),
    "alignment": (
        *_faults("Rows", "rows"),
        Line("Rows accepted with the text cut short", "rows.accepted.cut_short"),
        Line("Whole recordings accepted", "cut.whole_accepted"),
        Line("Recordings accepted that stop inside their last word", "cut.cut_accepted"),
        Line("Word boundaries: mean error in ms", "boundaries.mean_ms", TENTHS),
        Line("Word boundaries within 50 ms", "boundaries.within_50_ms"),
        Line("Changed phones that score under 0.5", "sounds.changed_under_half"),
        Line("Other phones that score under 0.5", "sounds.others_under_half"),
        Line("Changed phones for which the spoken one is named", "sounds.spoken_phone_named"),
        Line("Learners' words: correlation with the experts", "learners.word_r", RATIO),
        Line("Learners' sentences: correlation with the experts", "learners.sentence_r", RATIO),
        Line("Chapter: spoken words placed", "chapter.spoken_words_placed"),
        Line("Chapter: unspoken words skipped", "chapter.unspoken_words_skipped"),
        Line("Chapter: extra sentences found", "chapter.extra_sentences_found"),
    ),
    "dictation": (
        *_corrected("Audiobooks", "audiobooks"),
        *_corrected("Common Voice", "crowd"),
        Line("Telling other languages from English by `out_of_domain`: ROC area", "foreign.auc", SCORE),
    ),
    "unknown": (
        Line("Unknown words spoken", "unknown.unknown_words", COUNT),
        Line("Unknown words flagged", "unknown.flagged"),
        Line("Unknown words spelt exactly", "unknown.spelt_right"),
        Line("Flagged regions that are right", "unknown.regions_right"),
        Line("Recurring unknown words listed", "unknown.recurring_listed"),
        Line("Entries of the list", "unknown.list", COUNT),
        Line("Entries of the list that are right", "unknown.list_right"),
        Line("Word error before the list is added", "unknown.wer"),
        Line("Word error with the list, unedited", "unknown.wer_with_list"),
        Line(
            "Audiobooks: ROC area of `oov_score`, or of a low `prob`",
            "audiobooks.oov_against_rest.oov_score",
            SCORE,
            "audiobooks.oov_against_rest.prob",
        ),
    ),
    "decoder": (
        Line("Audiobooks: words", "audiobooks.n", COUNT, "audiobooks.n"),
        *_scores("Audiobooks", "audiobooks"),
        *_scores("Common Voice", "crowd"),
        *_scores("Alignment", "align"),
        *_scores("Grammar", "grammar"),
        Line("Grammar: right commands accepted", "grammar.accepted.right"),
        Line("Grammar: wrong commands accepted", "grammar.accepted.wrong_command"),
        Line("Grammar: other words accepted", "grammar.accepted.other_words"),
        Line("Grammar: other speech accepted", "grammar.accepted.other_speech"),
        Line("Grammar: noise accepted", "grammar.accepted.noise"),
        *_scores("Keywords", "keyword"),
        Line("Keywords: spoken phrases accepted", "keyword.accepted"),
        Line("Keywords: false hits accepted an hour", "keyword.false_accepts_per_hour", TENTHS),
    ),
    "paper": (*_detection("wrong words", ""), *_detection("OOV words", ".right_against_oov")),
    "combination": (
        *(Line(f"Word error of system {i}", f"combination.system_{i}") for i in (1, 2, 3)),
        Line("Word error of plain voting", "combination.plain.wer"),
        Line("Word error of voting by stock `prob`", "combination.prob.wer"),
        Line("Word error of voting by `confidence`", "combination.confidence.wer"),
    ),
    "disfluency": (*_stuttering("With a prompt", "prompted"), *_stuttering("Without a prompt", "unprompted")),
    "cost": (
        Line("Dictation: stock's CPU seconds per second of audio", "", SCORE, "speed.dictation.stock_xrt"),
        Line("Grammar: stock's CPU seconds per second of audio", "", SCORE, "speed.grammar.stock_xrt"),
        *CPU,
        Line("`transcribe()` in dictation: CPU time over stock's", "cost.over_stock", RATIO),
        Line("`align()` on a chapter: CPU seconds per second of audio", "chapter.xrt", SCORE),
        Line("Seconds from a new process to its first result", "startup.ours.seconds", RATIO, "startup.stock.seconds"),
        Line("Peak MB for an utterance of 30 seconds", "startup.ours.megabytes", COUNT, "startup.stock.megabytes"),
    ),
}


def table(lines: Sequence[Line], records: Records) -> str:
    """Markdown, without the rows and columns that have no figures. A note names the tasks that ran on a sample."""
    cells = {(line, system): found for line in lines for system in SYSTEMS if (found := line.figure(records, system))}
    if not cells:
        return ""
    systems = [system for system in SYSTEMS if any((line, system) in cells for line in lines)]
    rows = [["", *map(str.capitalize, systems)], ["---", *["---:"] * len(systems)]]
    for line in lines:
        row = [format(cells[line, system][0], line.form) if (line, system) in cells else "" for system in systems]
        if any(row):
            rows.append([line.name, *row])
    text = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return f"\n{text}{_samples_note([record for _, record in cells.values()])}\n"


def _samples_note(records: Sequence[Record]) -> str:
    sentences = []
    for every in sorted({record["every"] for record in records} - {1}):
        runs = {(record["task"], record["system"]) for record in records if record["every"] == every}
        tasks = [
            f"`{task}` ({', '.join(system for system in SYSTEMS if (task, system) in runs)})"
            for task in sorted({task for task, _ in runs})
        ]
        sentences.append(f"Measured on one recording in {every}: {', '.join(tasks)}.")
    return f"\n{' '.join(sentences)}\n" if sentences else ""


def stored(root: Path) -> Records:
    path = root / RESULTS
    records = map(json.loads, path.read_text("utf-8").splitlines() if path.exists() else ())
    return {(record["task"], record["system"]): record for record in records}


def with_tables(page: str, records: Records) -> str:
    return MARKED.sub(lambda match: match[1] + table(TABLES[match[2]], records) + match[3], page)


def write(root: Path = ROOT) -> None:
    records = stored(root)
    for path in (root / page for page in PAGES):
        path.write_text(with_tables(path.read_text("utf-8"), records), "utf-8")


def store(record: Record, root: Path = ROOT) -> None:
    """Keeps a record in place of that of the same task and system, and writes the tables."""
    with FileLock(root / f"{RESULTS}.lock"):  # several runs may go side by side
        records = stored(root) | {(record["task"], record["system"]): record}
        (root / RESULTS).write_text("".join(f"{json.dumps(records[key])}\n" for key in sorted(records)), "utf-8")
        write(root)
