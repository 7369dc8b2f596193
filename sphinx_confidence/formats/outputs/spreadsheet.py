"""CSV with a row for each word, safe to open in a spreadsheet."""

import csv
import re
from typing import TextIO

from sphinx_confidence.formats.outputs.values import MEASURES, number, printable, seconds
from sphinx_confidence.formats.transcript import Transcript

SCORES = ("oov_score", "prob", *MEASURES)
HEADER = ",".join(("file", "start", "end", "word", "confidence", "verdict", "mark", "oov", *SCORES)) + "\n"
FORMULA_START = re.compile(r'(?:^|(?<=;))(?=[\s"]*[=+\-@])')  # some locales also split cells at a semicolon


def write(transcript: Transcript, out: TextIO) -> None:
    writer = csv.writer(out, lineterminator="\n")
    name = _as_text(transcript.name)
    for result in transcript.results:
        for word in result.words:
            place = name, seconds(word.start), seconds(word.end), _as_text(word.word)
            flags = word.verdict, word.mark, None if word.oov is None else int(word.oov)
            writer.writerow([*place, number(word.confidence), *flags, *(number(getattr(word, key)) for key in SCORES)])
        out.flush()


def _as_text(text: str) -> str:
    return FORMULA_START.sub("'", printable(text))
