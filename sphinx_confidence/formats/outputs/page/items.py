"""What a reader can select and hear on the page, and what the side panel says of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from sphinx_confidence.confidence.sugeno import shown_value
from sphinx_confidence.formats.outputs.values import (
    effect_label,
    event_label,
    is_mispronounced,
    number,
    printable,
    seconds,
    shown,
    sound_label,
)
from sphinx_confidence.formats.recording import Event
from sphinx_confidence.records import ExtraSpeech, OovRegion, Phone, Result, Tag, Verdict, Word
from sphinx_confidence.snapshot import GENERIC_OOV

RULES_SHOWN = 2
REASONS_SHOWN = 5
PHONES_SHOWN = 12  # of extra speech, which can last minutes

PhoneBox = tuple[str, float | None, float, float]  # label, confidence, start, end

# A word for each phone of the CMU dictionary. Other models' phones go without.
EXAMPLES = {
    **{"AA": "father", "AE": "cat", "AH": "cup", "AO": "law", "AW": "cow", "AY": "my", "EH": "bed", "ER": "her"},
    **{"EY": "day", "IH": "sit", "IY": "see", "OW": "go", "OY": "boy", "UH": "book", "UW": "too"},
    **{"B": "bee", "CH": "chew", "D": "do", "DH": "the", "F": "fee", "G": "guy", "HH": "he", "JH": "joy"},
    **{"K": "key", "L": "low", "M": "me", "N": "no", "NG": "ring", "P": "pie", "R": "row", "S": "say"},
    **{"SH": "she", "T": "tea", "TH": "thin", "V": "view", "W": "we", "Y": "you", "Z": "zoo", "ZH": "vision"},
}


class Difference(StrEnum):
    """How a reading differs from its text."""

    MISREAD = "misread"
    DOUBTFUL = "in doubt"
    UNKNOWN = "not in the dictionary"
    SKIPPED = "skipped"
    ADDED = "added"


@dataclass(frozen=True)
class PageItem:
    """Something on the page that a reader can select. The page's script gets these fields as they are."""

    kind: str  # "word", "gap", "oov", "tag" or "event"
    label: str
    start: float
    end: float
    confidence: float | None = None
    notes: tuple[str, ...] = ()
    text: str | None = None  # what a download holds until it is edited; None if it is not part of the transcript
    missing: bool = False  # its words are not known
    mark: str | None = None
    difference: Difference | None = None
    finding: str = ""  # what the list of differences says after the word
    changes: tuple[str, ...] = ()  # which sound was heard for which
    alternatives: tuple[tuple[str, float | None], ...] = ()
    phones: tuple[PhoneBox, ...] = ()
    reasons: tuple[tuple[str, str, str], ...] = ()  # measure, value, effect
    rules: tuple[str, ...] = ()


def word_item(word: Word, aligned: bool) -> PageItem:
    text = printable(word.written or word.word)
    changes = tuple(sound_changes(word))
    difference = _difference(word, bool(changes)) if aligned else None
    fired = word.explanation.rules[:RULES_SHOWN] if word.explanation else ()
    return PageItem(
        "word",
        text,
        seconds(word.start),
        seconds(word.end),
        # Not rounded, so that it lies on the same side of a threshold as for the verdict.
        confidence=None if number(word.confidence) is None else word.confidence,
        notes=_notes(word),
        text="" if word.mark == "skipped" else text,
        missing=word.word == GENERIC_OOV,
        mark=word.mark,
        difference=difference,
        finding=_finding(word, changes) if difference else "",
        changes=changes,
        alternatives=tuple((printable(other.word), number(other.probability)) for other in word.alternatives),
        phones=tuple(map(_phone, word.phones)),
        reasons=_reasons(word),
        rules=tuple(f"If {rule.condition}: {shown(rule.output)} (strength {shown(rule.strength)})" for rule in fired),
    )


def extra_speech_item(speech: ExtraSpeech, aligned: bool) -> PageItem:
    phones = " ".join(speech.phones[:PHONES_SHOWN]) + (" …" if len(speech.phones) > PHONES_SHOWN else "")
    what = "speech that is not in the text" if aligned else "speech that the words do not account for"
    return PageItem(
        "gap",
        "added speech" if aligned else "other speech",
        seconds(speech.start),
        seconds(speech.end),
        notes=(what, f"sounds like {phones}") if phones else (what,),
        text="",
        missing=True,
        difference=Difference.ADDED if aligned else None,
    )


def no_words_item(result: Result) -> PageItem:
    """Returns a place where the reader can type what the decoder missed."""
    notes = ("no words were heard",)
    return PageItem("gap", "no words", seconds(result.start), seconds(result.end), notes=notes, text="", missing=True)


def region_item(region: OovRegion) -> PageItem:
    label = f"OOV: {' '.join(region.phones)}"
    notes = ("probably a word that the decoder cannot output",)
    return PageItem("oov", label, seconds(region.start), seconds(region.end), number(region.score), notes)


def tag_item(tag: Tag, result: Result) -> PageItem:
    words = result.words[tag.first : tag.last + 1]
    end = result.words[max(tag.last, 0)].end
    start = words[0].start if words else end
    notes = (f"the grammar's tag for “{' '.join(word.word for word in words)}”" if words else "a tag of the grammar",)
    return PageItem("tag", f"{{{tag.text}}}", seconds(start), seconds(end), number(tag.confidence), notes)


def event_item(event: Event) -> PageItem:
    return PageItem("event", event_label(event), seconds(event.start), seconds(event.end), number(event.confidence))


def _phone(phone: Phone) -> PhoneBox:
    label = sound_label(phone) if is_mispronounced(phone) else phone.name
    return label, number(phone.confidence), seconds(phone.start), seconds(phone.end)


def _notes(word: Word) -> tuple[str, ...]:
    notes = {
        str(word.verdict): word.verdict is not None,
        "skipped: not spoken": word.mark == "skipped",
        "not in the dictionary": word.mark == "unknown",
        f"out of vocabulary {shown(word.oov_score)}": word.oov,
    }
    return tuple(note for note, applies in notes.items() if applies)


def _difference(word: Word, has_changes: bool) -> Difference | None:
    if word.mark == "skipped":
        return Difference.SKIPPED
    if word.mark == "unknown":
        return Difference.UNKNOWN
    if word.verdict == Verdict.REJECT:
        return Difference.MISREAD
    return None if word.verdict == Verdict.ACCEPT and not has_changes else Difference.DOUBTFUL


def _finding(word: Word, changes: Sequence[str]) -> str:
    """Returns the predicate of a sentence. Guessed sounds are too unsure to say which of them were wrong."""
    if number(word.confidence) is None:
        finding = "could not be checked"
    elif word.mark == "unknown":
        finding = "fits its guessed sounds" if word.verdict == Verdict.ACCEPT else "may have been misread"
    else:
        finding = "was misread" if word.verdict == Verdict.REJECT else "may have been misread"
    if word.mark == "unknown":
        return f"is not in the dictionary, and {finding}"
    return f"{finding}: {', and '.join(changes)}" if changes else finding


def _reasons(word: Word) -> tuple[tuple[str, str, str], ...]:
    if word.explanation:
        strongest = word.explanation.reasons[:REASONS_SHOWN]
        return tuple((reason.meaning, shown_value(reason), effect_label(reason)) for reason in strongest)
    if word.hybrid_cm is None:
        return ()
    return (
        ("acoustic confidence measure", shown(word.acoustic_cm), ""),
        ("duration confidence measure", shown(word.duration_cm), ""),
        ("likelihood score ratio", shown(word.lsr), ""),
    )


def sound_changes(word: Word) -> list[str]:
    """Returns a clause for each phone that was not said as the dictionary has it."""
    changes = []
    for phone in filter(is_mispronounced, word.phones):
        if phone.heard:
            changes.append(f"{_with_example(phone.heard)} was heard for {_with_example(phone.name)}")
        else:
            changes.append(f"{_with_example(phone.name)} was left out")
    return changes


def _with_example(phone: str) -> str:
    return f"{phone} (as in {EXAMPLES[phone]})" if phone in EXAMPLES else phone
