"""JSON lines. The short keys (b, d, p, t, w) are borrowed from the `pocketsphinx` command."""

import json
from collections.abc import Iterator
from typing import Any, TextIO

from sphinx_confidence.formats.outputs.values import MEASURES, number, seconds
from sphinx_confidence.formats.transcript import Event, Transcript
from sphinx_confidence.records import Explanation, ExtraSpeech, OovRegion, Phone, Result, Sentence, Tag, Word


def write(transcript: Transcript, out: TextIO) -> None:
    lines = _lines(transcript)
    if transcript.events or transcript.summary:
        *earlier, last = lines
        last["events"] = [_event(event) for event in transcript.events]
        last["summary"] = {key: number(value) for key, value in transcript.summary.items()}
        lines = iter([*earlier, last])
    for line in lines:
        out.write(json.dumps(line, ensure_ascii=False, allow_nan=False) + "\n")
        out.flush()


def _lines(transcript: Transcript) -> Iterator[dict[str, Any]]:
    """A recording without speech still gets a line."""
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
    return {**_times(region), **words, "phones": region.phones, "score": number(region.score)}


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
