"""What a user gets back: frozen records that stay valid whatever the decoder does next, or an `InputError`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Literal, TypeVar

Opening = Literal["line", "paragraph"]


class InputError(ValueError):
    """A file or option that cannot be used. The message names it and says what to do."""


class Verdict(StrEnum):
    """What a program should do with a word or an utterance."""

    ACCEPT = "accept"
    CONFIRM = "confirm"  # ask the speaker
    REJECT = "reject"


class Mode(StrEnum):
    """The kind of search. Each makes its own kind of errors, and has its own fusions."""

    DICTATION = "dictation"
    GRAMMAR = "grammar"
    KEYWORD = "keyword"
    ALIGN = "align"
    ALLPHONE = "allphone"


@dataclass(frozen=True)
class Phone:
    """A phone of a word. Frames count from the utterance's start, and `end_frame` is inclusive, as in PocketSphinx."""

    name: str
    start: float
    end: float
    start_frame: int
    end_frame: int
    confidence: float | None
    acoustic_cm: float
    duration_cm: float
    hybrid_cm: float
    states: tuple[int, ...] = field(repr=False)  # the senone at each frame
    frame_cm: tuple[float, ...] = field(repr=False)
    heard: str | None = None  # the phone most likely said in its place: `name` if it is right, "" if it was left out


@dataclass(frozen=True)
class FiredRule:
    """One fuzzy rule's part in a word's confidence."""

    condition: str
    strength: float  # the strengths of a word's rules add up to 1
    output: float  # the confidence that this rule alone would give


@dataclass(frozen=True)
class Reason:
    """One measure's part in a word's confidence."""

    measure: str
    meaning: str
    value: float  # as the fusion takes it, often a logarithm or log odds
    effect: float | None  # log odds added, against an average word; None for the paper's constant rules


@dataclass(frozen=True)
class Explanation:
    """Why a word has its confidence, with the strongest rules and the largest effects first."""

    rules: tuple[FiredRule, ...]
    reasons: tuple[Reason, ...]
    baseline: float | None = None  # log odds; with the reasons' effects, it adds up to those of the confidence


@dataclass(frozen=True)
class Alternative:
    """Another word that may have been said in a word's place. An empty one means that nothing was said."""

    word: str
    probability: float


@dataclass(frozen=True)
class Word:
    """A word of a result. Times are in seconds, and a value that could not be computed is None."""

    word: str
    start: float
    end: float
    prob: float | None = None  # PocketSphinx's own
    confidence: float | None = None
    verdict: Verdict | None = None
    acoustic_cm: float | None = None
    duration_cm: float | None = None
    hybrid_cm: float | None = None
    lsr: float | None = None
    oov: bool | None = None
    oov_score: float | None = None
    mark: Literal["skipped", "unknown"] | None = None  # from `align`: not spoken, or not in the dictionary
    phones: tuple[Phone, ...] = field(default=(), repr=False)
    explanation: Explanation | None = field(default=None, repr=False)
    alternatives: tuple[Alternative, ...] = field(default=(), repr=False)  # up to five, likeliest first
    written: str | None = None  # from `align`: as the text has it, with its capitals and punctuation
    opens: Opening | None = field(default=None, repr=False)  # from `align`: a line of verse, or a paragraph or turn


@dataclass(frozen=True)
class OovRegion:
    """Neighbouring flagged words, `words[first : last + 1]`, and the phones heard there."""

    start: float
    end: float
    first: int
    last: int
    phones: tuple[str, ...]
    score: float | None  # the highest `oov_score`; None without `flag_oov`
    spelling: str = ""  # a proposal, in lower case; empty if the phones suggest none


@dataclass(frozen=True)
class Tag:
    """A JSGF tag on the path, for `words[first : last + 1]`. A tag on no word has `last` below `first`."""

    text: str
    first: int
    last: int
    confidence: float | None = None


@dataclass(frozen=True)
class Sentence:
    """Another sentence of the grammar that may have been said."""

    text: str
    tags: tuple[Tag, ...]  # their indices count the words of this sentence
    probability: float


@dataclass(frozen=True)
class ExtraSpeech:
    """Speech that the words do not account for, and the phones heard there."""

    start: float
    end: float
    phones: tuple[str, ...]


@dataclass(frozen=True)
class SpanModel:
    """The confidence of a span of words. Errors come in runs, so it is above the product of theirs.

    The confidences are sorted, lowest first, and the i-th counts with the power `(i + 1) ** -discount`.
    """

    discount: float = 0.0
    joint: float = 1.0  # the chance that no word was missed between two right ones

    def __call__(self, confidences: Sequence[float]) -> float:
        product = math.prod(value ** (i + 1) ** -self.discount for i, value in enumerate(sorted(confidences)))
        return product * self.joint ** (len(confidences) - 1)


@dataclass(frozen=True)
class Thresholds:
    """What verdicts go by: accept from `accept` up, reject below `reject`, and confirm in between."""

    accept: float
    reject: float


@dataclass(frozen=True)
class Result:
    """One utterance, without fillers. With nothing heard it is empty and rejected."""

    words: tuple[Word, ...] = ()
    start: float = 0.0
    end: float = 0.0
    mode: Mode = Mode.DICTATION
    prob: float | None = None  # PocketSphinx's own
    confidence: float | None = 0.0
    expected_accuracy: float | None = 0.0
    verdict: Verdict | None = Verdict.REJECT
    out_of_domain: float | None = None
    oov_regions: tuple[OovRegion, ...] = ()
    provisional: bool = False
    span_model: SpanModel = field(default=SpanModel(), repr=False)
    tags: tuple[Tag, ...] = ()
    alternatives: tuple[Sentence, ...] = field(default=(), repr=False)  # likeliest first
    extra_speech: tuple[ExtraSpeech, ...] = ()
    thresholds: Thresholds | None = field(default=None, repr=False)  # None if nothing was judged
    slots: dict[str, Any] = field(default_factory=dict, hash=False)  # by a tag's name: a number, words or its value
    intent: str | None = None  # with `sentences`

    @property
    def text(self) -> str:
        return " ".join(word.word for word in self.words)

    def span_confidence(self, first: int, last: int) -> float | None:
        """Returns the probability that `words[first]` to `words[last]`, inclusive, are all right."""
        count = len(self.words)
        if not (-count <= first < count and -count <= last < count and first % count <= last % count):
            raise IndexError(f"no span from word {first} to word {last} among {count} words")
        span = self.words[first % count : last % count + 1]
        confidences = [word.confidence for word in span if word.confidence is not None]
        return self.span_model(confidences) if len(confidences) == len(span) else None

    def shifted(self, seconds: float) -> "Result":
        """Returns the same result for audio that starts this much later."""

        def move(record: "Timed") -> "Timed":
            return replace(record, start=round(record.start + seconds, 6), end=round(record.end + seconds, 6))

        words = tuple(replace(move(word), phones=tuple(map(move, word.phones))) for word in self.words)
        regions = tuple(map(move, self.oov_regions))
        extra_speech = tuple(map(move, self.extra_speech))
        return replace(move(self), words=words, oov_regions=regions, extra_speech=extra_speech)


Timed = TypeVar("Timed", Phone, Word, OovRegion, ExtraSpeech, Result)
