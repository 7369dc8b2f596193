"""Plain text, a line for each stretch of speech, with doubtful words in brackets."""

from typing import TextIO

from sphinx_confidence.formats.outputs.values import printable
from sphinx_confidence.formats.transcript import Transcript
from sphinx_confidence.records import Verdict, Word

DOUBTS: dict[Verdict | None, str] = {Verdict.CONFIRM: "?", Verdict.REJECT: "??", None: ": unscored"}


def write(transcript: Transcript, out: TextIO) -> None:
    empty = True
    for result in transcript.results:
        if result.words:
            empty = False
            out.write(printable(" ".join(map(_marked, result.words))) + "\n")
            out.flush()
    if empty:
        out.write("\n")


def _marked(word: Word) -> str:
    if word.mark or word.oov:
        return f"[{word.word}: {word.mark or 'oov'}]"
    return f"[{word.word}{DOUBTS[word.verdict]}]" if word.verdict in DOUBTS else word.word
