"""The outputs for other programs, with an entry for each word: JSON lines, CSV, CTM and TextGrid."""

import csv
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TextIO

from sphinx_confidence.formats.ctm import CtmWord, write_ctm
from sphinx_confidence.formats.outputs.values import (
    MEASURES,
    alternatives_label,
    event_label,
    is_mispronounced,
    number,
    printable,
    seconds,
    shown,
    sound_label,
    sounds_label,
)
from sphinx_confidence.formats.recording import Event, Transcript
from sphinx_confidence.records import (
    Explanation,
    ExtraSpeech,
    InputError,
    OovRegion,
    Phone,
    Result,
    Sentence,
    Tag,
    Verdict,
    Word,
)

SCORES = ("oov_score", "prob", *MEASURES)
DETAILS = ("written", "alternatives", "heard", "tags")
CSV_COLUMNS = ("file", "start", "end", "word", "confidence", "verdict", "mark", "oov", *SCORES, *DETAILS)
CSV_HEADER = ",".join(CSV_COLUMNS) + "\n"
FORMULA_START = re.compile(r'(?:^|(?<=;))(?=[\s"]*[=+\-@])')  # some locales also split cells at a semicolon

TierInterval = tuple[float, float, str]
TIERS_ALWAYS_WRITTEN = ("words", "confidence", "phones")


def write_json(transcript: Transcript, out: TextIO) -> None:
    """Writes a JSON line for each result. The short keys (b, d, p, t, w) are those of the `pocketsphinx` command."""
    lines = _json_lines(transcript)
    if transcript.events or transcript.summary:
        *earlier, last = lines
        last["events"] = [_event(event) for event in transcript.events]
        last["summary"] = {key: number(value) for key, value in transcript.summary.items()}
        lines = iter([*earlier, last])
    for line in lines:
        out.write(json.dumps(line, ensure_ascii=False, allow_nan=False) + "\n")
        out.flush()


def _json_lines(transcript: Transcript) -> Iterator[dict[str, Any]]:
    """Yields each result's object. A recording without speech still gets one."""
    empty = True
    for result in transcript.results:
        empty = False
        yield _result(result, transcript.name)
    if empty:
        yield _result(Result(start=transcript.offset, end=transcript.offset), transcript.name)


def _times(record: Result | Word | Phone | OovRegion | ExtraSpeech | Event) -> dict[str, Any]:
    return {"b": seconds(record.start), "d": seconds(record.end - record.start)}


def _numbers(record: object, *names: str) -> dict[str, Any]:
    return {name: number(getattr(record, name)) for name in names}


def _result(result: Result, name: str) -> dict[str, Any]:
    return {
        **_times(result),
        "p": number(result.prob),
        "t": result.text,
        "file": name,
        "mode": result.mode,
        **_numbers(result, "confidence", "expected_accuracy", "out_of_domain"),
        "verdict": result.verdict,
        "thresholds": _numbers(result.thresholds, "accept", "reject") if result.thresholds else None,
        "oov_regions": [_region(region) for region in result.oov_regions],
        "tags": [_tag(tag) for tag in result.tags],
        "slots": result.slots,
        "intent": result.intent,
        "alternatives": [_sentence(sentence) for sentence in result.alternatives],
        "extra_speech": [{**_times(speech), "phones": speech.phones} for speech in result.extra_speech],
        "w": [_word(word) for word in result.words],
    }


def _word(word: Word) -> dict[str, Any]:
    fields = {
        **_times(word),
        "p": number(word.prob),
        "t": word.word,
        "confidence": number(word.confidence),
        "verdict": word.verdict,
        **_numbers(word, *MEASURES),
        "phones": [_phone(phone) for phone in word.phones],
        "alternatives": [{"word": other.word, **_numbers(other, "probability")} for other in word.alternatives],
    }
    if word.written is not None:
        fields["written"] = word.written
    if word.oov is not None:
        fields |= {"oov": bool(word.oov), "oov_score": number(word.oov_score)}
    if word.mark:
        fields["mark"] = word.mark
    if word.explanation:
        fields["explanation"] = _explanation(word.explanation)
    return fields


def _phone(phone: Phone) -> dict[str, Any]:
    return {
        **_times(phone),
        "t": phone.name,
        "heard": phone.heard,
        **_numbers(phone, "confidence", "acoustic_cm", "duration_cm", "hybrid_cm"),
    }


def _region(region: OovRegion) -> dict[str, Any]:
    words = {"first": int(region.first), "last": int(region.last)}
    heard = {"phones": region.phones, "spelling": region.spelling}
    return {**_times(region), **words, **heard, "score": number(region.score)}


def _tag(tag: Tag) -> dict[str, Any]:
    return {"text": tag.text, "first": int(tag.first), "last": int(tag.last), **_numbers(tag, "confidence")}


def _sentence(sentence: Sentence) -> dict[str, Any]:
    return {"text": sentence.text, "tags": [_tag(tag) for tag in sentence.tags], **_numbers(sentence, "probability")}


def _explanation(explanation: Explanation) -> dict[str, Any]:
    return {
        "rules": [{"condition": rule.condition, **_numbers(rule, "strength", "output")} for rule in explanation.rules],
        "reasons": [
            {"measure": reason.measure, "meaning": reason.meaning, **_numbers(reason, "value", "effect")}
            for reason in explanation.reasons
        ],
        **_numbers(explanation, "baseline"),
    }


def _event(event: Event) -> dict[str, Any]:
    times = {"start": seconds(event.start), "end": seconds(event.end)}
    return {"type": event.type, **times, "confidence": number(event.confidence), "word": event.word}


def write_csv(transcript: Transcript, out: TextIO) -> None:
    """Writes a row for each word, safe to open in a spreadsheet."""
    writer = csv.DictWriter(out, CSV_COLUMNS, lineterminator="\n")
    for result in transcript.results:
        for word, tags in zip(result.words, _tags_by_word(result), strict=True):
            writer.writerow(_csv_row(transcript.name, word, tags))
        out.flush()


def _csv_row(name: str, word: Word, tags: list[str]) -> dict[str, object]:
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
    """Returns a cell that no spreadsheet takes for a formula."""
    return FORMULA_START.sub("'", printable(text))


def write_timed_words(transcript: Transcript, out: TextIO) -> None:
    """Writes the spoken words as CTM."""
    file = _file_id(transcript)
    channel = transcript.ctm_channel or str((transcript.channel or 0) + 1)  # CTM counts from 1
    for result in transcript.results:
        spoken = sorted((word for word in result.words if word.mark != "skipped"), key=lambda word: word.start)
        write_ctm((CtmWord(file, channel, w.start, w.end - w.start, w.word, number(w.confidence)) for w in spoken), out)
        out.flush()


def _file_id(transcript: Transcript) -> str:
    """Returns the recording's name as references have it, without its suffix or part: `talk.wav@3.0` is `talk`."""
    suffix = transcript.path.suffix if transcript.path else ""
    return (suffix and transcript.name.rpartition(suffix)[0]) or transcript.name


def write_textgrid(transcript: Transcript, out: TextIO) -> None:
    """Writes Praat's TextGrid, with tiers for words, confidence and phones, and for whatever else the results hold."""
    from praatio.utilities.textgrid_io import getTextgridAsStr

    results = list(transcript.results)
    spans = _tier_intervals(results, transcript.events)
    tiers: list[dict[str, Any]] = [
        {"class": "IntervalTier", "name": f"{name} {index}" if index > 1 else name, "entries": lane}
        for name, intervals in spans.items()
        if intervals or name in TIERS_ALWAYS_WRITTEN or (name == "events" and transcript.summary)
        for index, lane in enumerate(_lanes(intervals), 1)
    ]
    if points := _marks(results):
        tiers.append({"class": "TextTier", "name": "marks", "entries": points})
    ends = [result.end for result in results] + [end for intervals in spans.values() for _, end, _ in intervals]
    limits = {"xmin": 0.0, "xmax": max(_audio_seconds(transcript), 0.01, *map(seconds, ends))}
    grid = {**limits, "tiers": [tier | limits for tier in tiers]}
    out.write(getTextgridAsStr(grid, "long_textgrid", includeBlankSpaces=True))


def _tier_intervals(results: list[Result], events: Sequence[Event]) -> dict[str, list[TierInterval]]:
    """Returns the intervals by the name of their tier."""
    words = [word for result in results for word in result.words]
    phones = [phone for word in words for phone in word.phones]
    regions = [region for result in results for region in result.oov_regions]
    extra = [speech for result in results for speech in result.extra_speech]
    return {
        "words": [(word.start, word.end, word.word) for word in words],
        "confidence": [(word.start, word.end, shown(word.confidence)) for word in words],
        "phones": [(phone.start, phone.end, phone.name) for phone in phones],
        "oov": [(region.start, region.end, " ".join(region.phones) or "?") for region in regions],
        "events": [(e.start, e.end, f"{event_label(e)} ({shown(e.confidence)})") for e in events],
        "heard": [(phone.start, phone.end, sound_label(phone)) for phone in phones if is_mispronounced(phone)],
        "alternatives": [
            (word.start, word.end, alternatives_label(word))
            for word in words
            if word.alternatives and word.verdict != Verdict.ACCEPT
        ],
        "tags": [
            (result.words[tag.first].start, result.words[tag.last].end, tag.text)
            for result in results
            for tag in result.tags
            if tag.first <= tag.last
        ],
        "extra speech": [(speech.start, speech.end, " ".join(speech.phones) or "?") for speech in extra],
    }


def _marks(results: list[Result]) -> list[tuple[float, str]]:
    """Returns the marked words as points, since a skipped word has no length."""
    labels = defaultdict(list)
    for result in results:
        for word in result.words:
            if word.mark:
                labels[seconds(word.start)].append(f"{word.mark}: {printable(word.word)}")
    return [(time, ", ".join(labels[time])) for time in sorted(labels)]


def _lanes(intervals: Iterable[TierInterval]) -> list[list[TierInterval]]:
    """Returns the intervals on as many tiers as it takes for none to overlap, as events and keyword hits can."""
    lanes: list[list[TierInterval]] = [[]]
    for start, end, label in sorted((seconds(start), seconds(end), label) for start, end, label in intervals):
        if start < end:
            lane = next((lane for lane in lanes if not lane or lane[-1][1] <= start), None)
            if lane is None:
                lanes.append(lane := [])
            lane.append((start, end, printable(label)))
    return lanes


def _audio_seconds(transcript: Transcript) -> float:
    """Returns the length of the sound, which Praat expects the grid to have."""
    from sphinx_confidence.formats.seeking import audio_seconds

    if transcript.path and transcript.path.is_file():
        with suppress(InputError):  # raw samples do not say how long they last
            return audio_seconds(transcript.path)
    return transcript.offset + (transcript.duration or 0.0)
