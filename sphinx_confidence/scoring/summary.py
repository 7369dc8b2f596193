"""Scored words to the record of a whole utterance."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from sphinx_confidence.records import Mode, OovRegion, Result, Word
from sphinx_confidence.scoring.fusing import Scored
from sphinx_confidence.scoring.verdicts import utterance_verdict
from sphinx_confidence.snapshot import GENERIC_OOV

LONGEST_GAP = 0.2  # seconds of pause inside one unknown region


def summarise(parts: Sequence[Scored], bare: Result) -> Result:
    """Fill `bare`, which has the mode, the times and the stock posterior. Only keyword hits come in several parts."""
    pairs = [
        (word, part.loop_phones[i] if part.loop_phones else ()) for part in parts for i, word in enumerate(part.words)
    ]
    if not pairs:
        return replace(bare, out_of_domain=1.0 if bare.mode in (Mode.DICTATION, Mode.GRAMMAR) else None)
    words, phones = zip(*_join_generic(pairs), strict=True)
    first = parts[0]
    confidences = [word.confidence for word in words if word.confidence is not None]
    if first.fitted is None or len(confidences) < len(words):
        return replace(bare, words=words, confidence=None, expected_accuracy=None, verdict=None)
    confidence = max(confidences) if bare.mode == Mode.KEYWORD else first.confidence  # one true hit is enough
    return replace(
        bare,
        words=words,
        confidence=confidence,
        expected_accuracy=sum(confidences) / len(confidences),
        verdict=utterance_verdict(bare.mode, confidence, confidences, first.fitted.thresholds, first.is_command),
        out_of_domain=first.out_of_domain,
        oov_regions=_regions(words, phones),
        span_model=first.fitted.span,
        thresholds=first.fitted.thresholds,
        tags=first.tags,
        alternatives=first.alternatives,
        extra_speech=first.extra_speech,
    )


def _join_generic(pairs: list[tuple[Word, tuple[str, ...]]]) -> list[tuple[Word, tuple[str, ...]]]:
    """The search spells a generic OOV word phone by phone; a result shows it once."""
    joined = []
    for generic, group in groupby(pairs, key=lambda pair: pair[0].word.startswith(GENERIC_OOV)):
        run = list(group)
        if generic:
            phones = tuple(phone for word, _ in run for phone in word.phones)
            score = max((word.oov_score for word, _ in run if word.oov_score is not None), default=None)
            word = replace(run[0][0], word=GENERIC_OOV, end=run[-1][0].end, phones=phones, oov_score=score)
            run = [(word, tuple(phone for _, loop_phones in run for phone in loop_phones))]
        joined += run
    return joined


def _regions(words: Sequence[Word], loop_phones: Sequence[tuple[str, ...]]) -> tuple[OovRegion, ...]:
    regions: list[OovRegion] = []
    for i, word in enumerate(words):
        if not word.oov:
            continue
        region = OovRegion(word.start, word.end, i, i, loop_phones[i], word.oov_score)
        if regions and regions[-1].last == i - 1 and word.start - regions[-1].end <= LONGEST_GAP:
            before = regions.pop()
            score = max((part.score for part in (before, region) if part.score is not None), default=None)
            region = OovRegion(before.start, word.end, before.first, i, before.phones + loop_phones[i], score)
        regions.append(region)
    return tuple(_with_overflow(region, words, loop_phones) for region in regions)


def _with_overflow(region: OovRegion, words: Sequence[Word], loop_phones: Sequence[tuple[str, ...]]) -> OovRegion:
    """A neighbour may have been stretched over the unknown word's edge. It then holds more sounds than phones."""
    before, after, phones = region.first - 1, region.last + 1, region.phones
    if before >= 0 and words[before].phones and words[before].end >= region.start:
        phones = loop_phones[before][len(words[before].phones) :] + phones
    if after < len(words) and words[after].phones and words[after].start <= region.end:
        phones += loop_phones[after][: -len(words[after].phones)]
    return replace(region, phones=phones)
