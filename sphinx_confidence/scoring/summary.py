"""Scored words to the record of a whole utterance."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from sphinx_confidence.fusion.model import ModeModel
from sphinx_confidence.records import Mode, OovRegion, Result, Thresholds, Word
from sphinx_confidence.scoring.scorer import Scored
from sphinx_confidence.snapshot import GENERIC_OOV

LONGEST_GAP = 0.2  # seconds of pause inside one unknown region


def summarise(parts: Sequence[Scored], fitted: ModeModel | None, bare: Result) -> Result:
    """Fill `bare`, which has the mode, the times and the stock posterior."""
    pairs = [(word, part.heard[i] if part.heard else ()) for part in parts for i, word in enumerate(part.words)]
    if not pairs:
        return replace(bare, out_of_domain=1.0 if bare.mode in (Mode.DICTATION, Mode.GRAMMAR) else None)
    words, heard = zip(*_join_generic(pairs), strict=True)
    confidences = [word.confidence for word in words if word.confidence is not None]
    if fitted is None or len(confidences) < len(words):
        return replace(bare, words=words, confidence=None, expected_accuracy=None, verdict=None)
    confidence, accuracy = fitted.span(confidences) * parts[0].complete, sum(confidences) / len(confidences)
    # A command must be right as a whole. Among keywords one true hit is enough. A transcript goes by its share.
    decisive = {Mode.GRAMMAR: confidence, Mode.KEYWORD: max(confidences)}.get(bare.mode, accuracy)
    return replace(
        bare,
        words=words,
        confidence=confidence,
        expected_accuracy=accuracy,
        verdict=fitted.verdict(decisive),
        out_of_domain=parts[0].out_of_domain,
        oov_regions=_regions(words, heard),
        span_model=fitted.span,
        thresholds=Thresholds(fitted.accept, fitted.reject),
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
            run = [(word, tuple(phone for _, heard in run for phone in heard))]
        joined += run
    return joined


def _regions(words: Sequence[Word], heard: Sequence[tuple[str, ...]]) -> tuple[OovRegion, ...]:
    regions: list[OovRegion] = []
    for i, word in enumerate(words):
        if not word.oov:
            continue
        region = OovRegion(word.start, word.end, i, i, heard[i], word.oov_score)
        if regions and regions[-1].last == i - 1 and word.start - regions[-1].end <= LONGEST_GAP:
            before = regions.pop()
            score = max((part.score for part in (before, region) if part.score is not None), default=None)
            region = OovRegion(before.start, word.end, before.first, i, before.phones + heard[i], score)
        regions.append(region)
    return tuple(regions)
