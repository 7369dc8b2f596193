"""One self-contained HTML page: the transcript shaded by confidence, with its audio and the means to correct it."""

import base64
import hashlib
import io
import json
import logging
import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path
from typing import TextIO

from sphinx_confidence.formats.outputs.page.items import (
    PageItem,
    event_item,
    extra_speech_item,
    no_words_item,
    region_item,
    tag_item,
    word_item,
)
from sphinx_confidence.formats.outputs.sentences import SENTENCE_END
from sphinx_confidence.formats.outputs.values import load_template, number, printable, seconds, shown
from sphinx_confidence.formats.recording import Event, Transcript
from sphinx_confidence.records import InputError, Mode, Result, Thresholds, Word

# All in seconds. Only a result longer than any one stretch, such as an aligned chapter, is cut into paragraphs.
LONGEST_UNCUT = 35.0
SHORT_PARAGRAPH = 10.0  # from here on, the end of a sentence or a pause ends it
LONG_PARAGRAPH = 30.0
SHORT_PAUSE = 0.4
LONG_PAUSE = 3.0
PARAGRAPH_MARGIN = 0.5  # the most of a pause that a paragraph keeps at a cut

EVEN_ODDS = Thresholds(accept=0.5, reject=0.5)  # for results that do not state their own

ItemGroup = tuple[PageItem, ...]  # one item, or the items inside the box of an OOV region

# The audio is in short MP3 clips. The browser decodes only those that it plays, so a long page opens at once.
CLIP_RATE = 16000
BYTES_PER_SECOND = 2 * CLIP_RATE
CLIP_SECONDS = 20
MP3_COMPRESSION = 0.9

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Paragraph:
    """Items that the page shows together, under their start time."""

    start: float
    end: float
    groups: Sequence[ItemGroup]
    note: str = ""

    @property
    def items(self) -> list[PageItem]:
        return [item for group in self.groups for item in group]

    @property
    def clock(self) -> str:
        minutes, second = divmod(int(self.start), 60)
        return f"{minutes}:{second:02}"


@dataclass(frozen=True)
class Layout:
    """What the page needs of the results, which can be read only once and are far larger."""

    paragraphs: Sequence[Paragraph]
    thresholds: Thresholds
    aligned: bool


@dataclass(frozen=True)
class AudioClip:
    """A part of the recording that the browser decodes by itself."""

    start: float
    end: float
    mp3: str  # in base64


def write_page(transcript: Transcript, out: TextIO) -> None:
    layout = lay_out(transcript)
    items = [item for paragraph in layout.paragraphs for item in paragraph.items]
    title = printable(transcript.path.name if transcript.path else transcript.name)  # a path would tell too much
    disfluency = bool(transcript.events or transcript.summary)
    data = {
        "key": _edits_key(title, items),
        "title": title,
        "audioFile": title if transcript.path and transcript.path.is_file() else "",
        "channel": transcript.channel,
        "track": transcript.track,
        "thresholds": asdict(layout.thresholds),
        "items": [vars(item) for item in items],
    }
    parts = load_template(__name__, "page.html").generate(
        title=title,
        paragraphs=layout.paragraphs,
        thresholds=layout.thresholds,
        disfluency=disfluency,
        editable=not disfluency and bool(items),
        scored=any(item.kind == "word" and item.confidence is not None for item in items),
        aligned=layout.aligned,
        event_counts=Counter(event.type.replace("_", " ") for event in transcript.events).most_common(),
        summary=[(name.replace("_", " "), _figure(name, value)) for name, value in transcript.summary.items()],
        clips=clips(transcript),
        data=data,
    )
    out.writelines(parts)


def lay_out(transcript: Transcript) -> Layout:
    events = deque(sorted(transcript.events, key=lambda event: event.start))
    paragraphs: list[Paragraph] = []
    thresholds = EVEN_ODDS
    aligned = False
    for result in transcript.results:
        thresholds = result.thresholds or thresholds
        aligned = result.mode == Mode.ALIGN
        groups = list(_with_events(_with_extra_speech(result), events, result))
        if groups:
            paragraphs += _paragraphs(result, groups)
        elif result.end > result.start and not (transcript.events or transcript.summary):
            paragraphs += _paragraphs(result, [(no_words_item(result),)])
    if events:
        rest = [(event_item(event),) for event in events]
        paragraphs.append(Paragraph(seconds(events[0].start), seconds(events[-1].end), rest))
    return Layout(paragraphs, thresholds, aligned)


def _words(result: Result) -> Iterator[ItemGroup]:
    """Yields the words, each followed by the tags that end on it, and those of an OOV region as one group."""
    tags = defaultdict(list)
    for tag in result.tags if result.words else ():
        tags[max(tag.last, 0)].append(tag_item(tag, result))
    inside = {index: region for region in result.oov_regions for index in range(region.first, region.last + 1)}
    boxed: list[PageItem] = []
    for index, word in enumerate(result.words):
        items = [word_item(word, result.mode == Mode.ALIGN), *tags[index]]
        if index not in inside:
            yield from ((item,) for item in items)
        elif index < inside[index].last:
            boxed += items
        else:
            yield (*boxed, *items, region_item(inside[index]))
            boxed = []


def _with_extra_speech(result: Result) -> Iterator[ItemGroup]:
    """Yields the words and the extra speech in the order of their middles, since they may overlap."""
    extras = deque(extra_speech_item(speech, result.mode == Mode.ALIGN) for speech in result.extra_speech)
    for group in _words(result):
        while extras and _middle(extras[0]) < _middle(group[0]):
            yield (extras.popleft(),)
        yield group
    yield from ((extra,) for extra in extras)


def _middle(item: PageItem | Word) -> float:
    return (item.start + item.end) / 2


def _with_events(groups: Iterator[ItemGroup], events: deque[Event], result: Result) -> Iterator[ItemGroup]:
    """Yields the groups, and each event before its word. Takes the events of this result out of `events`."""
    spoken = deque(word for word in result.words if word.mark != "skipped")
    for group in groups:
        while events and _start_of_word(events[0], spoken) < group[-1].end:
            yield (event_item(events.popleft()),)
        yield group
    while events and events[0].start < result.end:
        yield (event_item(events.popleft()),)


def _start_of_word(event: Event, spoken: deque[Word]) -> float:
    """Returns when the word starts that the event names, or else the next one. Takes earlier words out of `spoken`."""
    while spoken:
        word = spoken[0]
        if (word.word == event.word and word.end > event.start) or _middle(word) > event.end:
            return seconds(word.start)
        spoken.popleft()
    return math.inf


def _paragraphs(result: Result, groups: Sequence[ItemGroup]) -> Iterator[Paragraph]:
    start = result.start
    first = 0
    cuttable = groups if result.end - result.start > LONGEST_UNCUT else []
    for index, (before, after) in enumerate(pairwise(cuttable), 1):
        if _is_cut(before[-1], after[0], before[-1].end - start):
            margin = min((after[0].start - before[-1].end) / 2, PARAGRAPH_MARGIN)
            yield Paragraph(seconds(start), seconds(before[-1].end + margin), groups[first:index])
            start = after[0].start - margin
            first = index
    yield Paragraph(seconds(start), seconds(result.end), groups[first:], _verdict_note(result))


def _is_cut(before: PageItem, after: PageItem, length: float) -> bool:
    """Returns whether a paragraph that has this length ends between the two items.

    A skipped word has no time, so it stays with the word before it, as a tag does. An event stays with the next.
    """
    if after.mark == "skipped" or after.kind == "tag":
        return False
    pause = after.start - before.end
    if before.kind == "event" and after.kind == "word":
        return pause >= LONG_PAUSE
    if pause >= LONG_PAUSE or length >= LONG_PARAGRAPH:
        return True
    return length >= SHORT_PARAGRAPH and (pause >= SHORT_PAUSE or bool(SENTENCE_END.search(before.label)))


def _verdict_note(result: Result) -> str:
    """Returns a command's verdict as a whole, which its words alone do not show."""
    if result.mode != Mode.GRAMMAR or not result.words or result.verdict is None:
        return ""
    return f"Whole command: {result.verdict}, confidence {shown(result.confidence)}"


def clips(transcript: Transcript) -> Iterator[AudioClip]:
    """Yields the audio in clips. A page is of use without them, so audio that cannot be read again only warns."""
    if transcript.path is None or not transcript.path.is_file():  # a pipe cannot be read twice
        return
    try:
        for index, pcm in enumerate(_pcm(transcript.path, transcript)):
            start = transcript.offset + index * CLIP_SECONDS
            yield AudioClip(seconds(start), seconds(start + len(pcm) / BYTES_PER_SECOND), as_mp3(pcm))
    except InputError as error:
        logger.warning("The page lacks audio: %s", error)


def _pcm(path: Path, transcript: Transcript) -> Iterator[bytearray]:
    from sphinx_confidence.formats.audio import stream_audio

    size = CLIP_SECONDS * BYTES_PER_SECOND
    pending = bytearray()
    sound = {"channel": transcript.channel, "track": transcript.track}
    for block in stream_audio(path, CLIP_RATE, transcript.offset, transcript.duration, **sound):
        pending += block.tobytes()
        while len(pending) >= size:
            yield pending[:size]
            del pending[:size]
    if pending:
        yield pending


def as_mp3(pcm: bytes | bytearray) -> str:
    """Returns MP3 in base64. Every browser decodes it, and at a variable bit rate its header keeps times exact."""
    import soundfile

    mp3 = io.BytesIO()
    with soundfile.SoundFile(
        mp3, "w", CLIP_RATE, 1, format="MP3", compression_level=MP3_COMPRESSION, bitrate_mode="VARIABLE"
    ) as file:
        file.buffer_write(pcm, "int16")
    return base64.b64encode(mp3.getvalue()).decode()


def _edits_key(title: str, items: Sequence[PageItem]) -> str:
    """Returns a digest of exactly these words, for the stored edits, which name their words by place."""
    identity = [title, [(item.label, item.start, item.end) for item in items]]
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()


def _figure(name: str, value: float | None) -> str:
    if number(value) is None:
        return "-"
    return f"{value:.0%}" if name.startswith("share") else f"{value:.1f}"
