"""One self-contained HTML page: the transcript shaded by confidence, with its audio."""

import base64
import io
import json
import logging
from collections import deque
from collections.abc import Iterator, Mapping
from html import escape
from importlib.resources import files
from string import Template
from typing import TextIO

from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.outputs.values import effect_label, event_label, number, printable, seconds, shown
from sphinx_confidence.formats.transcript import Event, Transcript
from sphinx_confidence.records import OovRegion, Result, Word

RATE = 16000
CLIP_SECONDS = 20  # the browser decodes only the clips that it plays, so a long recording opens at once
MP3_COMPRESSION = 0.9
RULES_SHOWN, REASONS_SHOWN = 2, 5

logger = logging.getLogger(__name__)


def write(transcript: Transcript, out: TextIO) -> None:
    top, bottom = _asset("page.html").split("$content\n")
    summary = "".join(
        f"<div><dt>{_text(key.replace('_', ' '))}</dt><dd>{shown(value)}</dd></div>"
        for key, value in transcript.summary.items()
    )
    out.write(Template(top).substitute(title=_text(transcript.name), style=_asset("page.css"), summary=summary))
    out.writelines(_paragraphs(transcript))
    try:
        out.writelines(_clips(transcript))
    except InputError as error:
        logger.warning("The page lacks audio: %s", error)
    out.write(Template(bottom).substitute(script=_asset("page.js")))


def _asset(name: str) -> str:
    return files("sphinx_confidence.formats.outputs").joinpath(name).read_text(encoding="utf-8")


def _text(text: str) -> str:
    return escape(printable(text))


def _paragraphs(transcript: Transcript) -> Iterator[str]:
    events = deque(sorted(transcript.events, key=lambda event: event.start))
    for result in transcript.results:
        if result.words:
            yield _paragraph(result.start, result.end, " ".join(_items(result, events)))
    if events:
        yield _paragraph(events[0].start, events[-1].end, " ".join(map(_event, events)))


def _paragraph(start: float, end: float, content: str) -> str:
    minutes, second = divmod(int(start), 60)
    time = f'<button class="time" tabindex="-1" title="Play this stretch" {_times(start, end)}>{minutes}:{second:02}'
    return f'<div class="stretch">{time}</button><p>{content}</p></div>\n'


def _items(result: Result, events: deque[Event]) -> Iterator[str]:
    """The words, with each event before the word that it leads into."""
    firsts = {region.first for region in result.oov_regions}
    lasts = {region.last: region for region in result.oov_regions}
    for index, word in enumerate(result.words):
        while events and events[0].start < word.end:
            yield _event(events.popleft())
        opening = '<span class="region">' if index in firsts else ""
        yield opening + _word(word) + (_region(lasts[index]) + "</span>" if index in lasts else "")
    while events and events[0].start < result.end:
        yield _event(events.popleft())


def _times(start: float, end: float) -> str:
    return f'data-start="{seconds(start)}" data-end="{seconds(end)}"'


def _item(kind: str, label: str, record: Word | Event | OovRegion, details: Mapping[str, object]) -> str:
    """Something to select and hear. The details sit in single quotes, so JSON's own need no escaping."""
    data = escape(json.dumps(details, separators=(",", ":")), quote=False).replace("'", "&#39;")
    attributes = f"{_times(record.start, record.end)} data-details='{data}'"
    return f'<span class="item {kind}" role="button" tabindex="-1" {attributes}>{_text(label)}</span>'


def _word(word: Word) -> str:
    notes = {
        str(word.verdict): word.verdict is not None,
        "skipped: not spoken": word.mark == "skipped",
        "not in the dictionary": word.mark == "unknown",
        f"out of vocabulary {shown(word.oov_score)}": word.oov,
    }
    details: dict[str, object] = {
        "confidence": number(word.confidence),
        "notes": [note for note, applies in notes.items() if applies],
        "phones": [[p.name, number(p.confidence), seconds(p.start), seconds(p.end)] for p in word.phones],
    }
    if word.explanation:
        details["reasons"] = [
            [effect_label(reason), reason.meaning, shown(reason.value)]
            for reason in word.explanation.reasons[:REASONS_SHOWN]
        ]
        details["rules"] = [
            f"If {rule.condition}: {shown(rule.output)} (strength {shown(rule.strength)})"
            for rule in word.explanation.rules[:RULES_SHOWN]
        ]
    elif word.hybrid_cm is not None:
        details["reasons"] = [
            ["", "acoustic confidence measure", shown(word.acoustic_cm)],
            ["", "duration confidence measure", shown(word.duration_cm)],
            ["", "likelihood score ratio", shown(word.lsr)],
        ]
    return _item(f"word {word.mark or ''}".strip(), word.word, word, details)


def _region(region: OovRegion) -> str:
    details = {"confidence": number(region.score), "notes": ["probably a word that the decoder cannot output"]}
    return _item("tag", f"OOV: {' '.join(region.phones)}", region, details)


def _event(event: Event) -> str:
    return _item("tag event", event_label(event), event, {"confidence": number(event.confidence), "notes": []})


def _clips(transcript: Transcript) -> Iterator[str]:
    from sphinx_confidence.formats.audio import stream_audio

    if transcript.path is None or not transcript.path.is_file():  # a pipe cannot be read twice
        return
    start, pending, size = transcript.offset, bytearray(), 2 * RATE * CLIP_SECONDS
    for block in stream_audio(
        transcript.path, RATE, transcript.offset, transcript.duration, channel=transcript.channel
    ):
        pending += block.tobytes()
        while len(pending) >= size:
            yield _clip(start, pending[:size])
            del pending[:size]
            start += CLIP_SECONDS
    if pending:
        yield _clip(start, pending)


def _clip(start: float, pcm: bytearray) -> str:
    """MP3, as every browser decodes it. At a variable bit rate it has the header that keeps times exact."""
    import soundfile

    mp3 = io.BytesIO()
    with soundfile.SoundFile(
        mp3, "w", RATE, 1, format="MP3", compression_level=MP3_COMPRESSION, bitrate_mode="VARIABLE"
    ) as file:
        file.buffer_write(pcm, "int16")
    times = _times(start, start + len(pcm) / 2 / RATE)
    return f'<script class="clip" type="audio/mpeg" {times}>{base64.b64encode(mp3.getvalue()).decode()}</script>\n'
