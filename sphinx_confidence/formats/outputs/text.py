"""The outputs to read: plain text, and a table."""

from collections import deque
from collections.abc import Iterator
from typing import TextIO

from sphinx_confidence.confidence.sugeno import shown_value
from sphinx_confidence.formats.outputs.values import (
    alternatives_label,
    effect_label,
    event_label,
    printable,
    shown,
    sounds_label,
)
from sphinx_confidence.formats.recording import Transcript
from sphinx_confidence.records import Explanation, ExtraSpeech, Mode, OovRegion, Result, Verdict, Word

DOUBTS: dict[Verdict | None, str] = {Verdict.CONFIRM: "?", Verdict.REJECT: "??", None: ": unscored"}

Line = tuple[str, str]  # text and rich style

STYLES: dict[Verdict | None, str] = {Verdict.ACCEPT: "green", Verdict.CONFIRM: "yellow", Verdict.REJECT: "bold red"}
MARKS = {"skipped": "skipped", "unknown": "not in the dictionary", None: ""}
WORD_WIDTH = 18
EVENT_WIDTH = 32
INDENT = " " * 18
RULES_SHOWN = 2
REASONS_SHOWN = 4
ALTERNATIVES_SHOWN = 3
PHONES_SHOWN = 20


def write_text(transcript: Transcript, out: TextIO) -> None:
    """Writes a line for each stretch of speech, with doubtful words in brackets."""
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


def write_table(transcript: Transcript, out: TextIO) -> None:
    """Writes a table, coloured on a terminal. Its columns have fixed widths, so that it can stream."""
    from rich.console import Console
    from rich.text import Text

    console = Console(file=out, soft_wrap=True)
    for text, style in _lines(transcript):
        line = printable(text.rstrip())
        if console.is_terminal:
            console.print(Text(line, style))
        else:  # rich would take most of a batch's writing time, and exits when a pipe closes
            print(line, file=out, flush=True)


def _lines(transcript: Transcript) -> Iterator[Line]:
    heading = [
        (transcript.name, "bold"),
        (f"{'start':>8}{'end':>8}  {'word':<{WORD_WIDTH}} confidence  verdict", "dim"),
    ]
    for result in transcript.results:
        if result.words or result.extra_speech:
            yield from heading  # not before the first result, so that a file that fails leaves no empty table
            heading = []
            yield from _result(result)
    if heading:
        yield heading[0]
        if transcript.events:
            yield f"{'start':>8}{'end':>8}  {'event':<{EVENT_WIDTH}} confidence", "dim"
        else:
            yield f"{INDENT}(no {'events' if transcript.summary else 'words'})", "dim"
    for event in transcript.events:
        yield _row(event.start, event.end, event_label(event).ljust(EVENT_WIDTH), event.confidence), "magenta"
    for key, value in transcript.summary.items():
        yield f"{INDENT}{key.replace('_', ' ')}: {shown(value)}", ""
    yield "", ""


def _result(result: Result) -> Iterator[Line]:
    yield from _timeline(result)
    whole = f"all correct {shown(result.confidence)}, expected accuracy {shown(result.expected_accuracy)}"
    yield f"{INDENT}utterance: {whole}{f', {result.verdict}' if result.verdict else ''}", "dim"
    if result.intent:
        slots = ", ".join(f"{name}={value}" for name, value in result.slots.items())
        yield f"{INDENT}intent {result.intent}{f': {slots}' if slots else ''}", "cyan"
    for tag in result.tags:
        words = " ".join(word.word for word in result.words[tag.first : tag.last + 1])
        yield f"{INDENT}tag {{{tag.text}}} {shown(tag.confidence)}{f': {words}' if words else ''}", "cyan"
    if result.verdict != Verdict.ACCEPT:
        for sentence in result.alternatives[:ALTERNATIVES_SHOWN]:
            yield f'{INDENT}or "{sentence.text}" {shown(sentence.probability)}', "dim"


def _timeline(result: Result) -> Iterator[Line]:
    """Yields the words, with the OOV regions and the extra speech in their places."""
    regions = {region.last: region for region in result.oov_regions}
    extra = deque(result.extra_speech)
    for index, word in enumerate(result.words):
        while extra and extra[0].start < word.start:
            yield _sounds_like(extra.popleft(), "extra speech")
        yield _word(word, result.mode)
        if word.explanation:
            yield from _explanation(word.explanation)
        if region := regions.get(index):
            yield _sounds_like(region, f"OOV region ({shown(region.score)})")
    for speech in extra:
        yield _sounds_like(speech, "extra speech")


def _sounds_like(span: OovRegion | ExtraSpeech, label: str) -> Line:
    phones = " ".join(span.phones[:PHONES_SHOWN]) + (" ..." if len(span.phones) > PHONES_SHOWN else "")
    return f"{span.start:8.2f}{span.end:8.2f}  {label}{f', sounds like {phones}' if phones else ''}", "magenta"


def _word(word: Word, mode: Mode) -> Line:
    notes = [MARKS[word.mark]]
    if word.oov:
        notes.append(f"OOV {shown(word.oov_score)}")
    if word.alternatives and word.verdict != Verdict.ACCEPT:
        notes.append(f"or {alternatives_label(word, ALTERNATIVES_SHOWN)}")
    # In dictation a wrong sound is more often the recogniser's fault than the speaker's.
    if mode != Mode.DICTATION and (sounds := sounds_label(word)):
        notes.append(f"heard {sounds}")
    row = _row(word.start, word.end, word.word, word.confidence)
    return f"{row}  {word.verdict or '-':<7}  {'; '.join(filter(None, notes))}", STYLES.get(word.verdict, "")


def _row(start: float, end: float, label: str, confidence: float | None) -> str:
    return f"{start:8.2f}{end:8.2f}  {label:<{WORD_WIDTH}} {shown(confidence):>10}"


def _explanation(explanation: Explanation) -> Iterator[Line]:
    for rule in explanation.rules[:RULES_SHOWN]:
        yield f"{INDENT}  if {rule.condition} then {shown(rule.output)} (strength {shown(rule.strength)})", "dim"
    for reason in explanation.reasons[:REASONS_SHOWN]:
        effect = f"{effect_label(reason)} ".lstrip()
        yield f"{INDENT}  {effect}{reason.meaning} ({reason.measure} = {shown_value(reason)})", "dim"
