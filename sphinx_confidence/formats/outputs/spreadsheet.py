"""CSV with a row for each word, safe to open in a spreadsheet."""

import csv
import re
from typing import TextIO

from sphinx_confidence.formats.outputs.values import (
    MEASURES,
    alternatives_label,
    number,
    printable,
    seconds,
    sounds_label,
)
from sphinx_confidence.formats.transcript import Transcript
from sphinx_confidence.records import Result, Word

SCORES = ("oov_score", "prob", *MEASURES)
DETAILS = ("written", "alternatives", "heard", "tags")
COLUMNS = ("file", "start", "end", "word", "confidence", "verdict", "mark", "oov", *SCORES, *DETAILS)
HEADER = ",".join(COLUMNS) + "\n"
FORMULA_START = re.compile(r'(?:^|(?<=;))(?=[\s"]*[=+\-@])')  # some locales also split cells at a semicolon


def write(transcript: Transcript, out: TextIO) -> None:
    writer = csv.DictWriter(out, COLUMNS, lineterminator="\n")
    for result in transcript.results:
        for word, tags in zip(result.words, _tags_by_word(result), strict=True):
            writer.writerow(_row(transcript.name, word, tags))
        out.flush()


def _row(name: str, word: Word, tags: list[str]) -> dict[str, object]:
    texts = {
        "file": name,
        "word": word.word,
        "written": word.written or "",
        "alternatives": alternatives_label(word),
        "heard": sounds_label(word),
        "tags": ", ".join(tags),
    }
    return {
        **{column: as_text(text) for column, text in texts.items()},
        **{column: number(getattr(word, column)) for column in ("confidence", *SCORES)},
        "start": seconds(word.start),
        "end": seconds(word.end),
        "verdict": word.verdict,
        "mark": word.mark,
        "oov": None if word.oov is None else int(word.oov),
    }


def _tags_by_word(result: Result) -> list[list[str]]:
    tags: list[list[str]] = [[] for _ in result.words]
    for tag in result.tags:
        for texts in tags[tag.first : tag.last + 1]:
            texts.append(tag.text)
    return tags


def as_text(text: str) -> str:
    return FORMULA_START.sub("'", printable(text))
