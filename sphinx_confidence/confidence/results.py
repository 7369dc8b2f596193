"""An utterance's results, each worked out when it is first asked for. No failure costs the user the transcript."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING

from sphinx_confidence.confidence.fusion import Scored, bare_word
from sphinx_confidence.confidence.scorer import ScoredUtterance
from sphinx_confidence.confidence.verdicts import utterance_verdict
from sphinx_confidence.lexicon.text import Lookup, base_word
from sphinx_confidence.records import Mode, OovRegion, Result, Word
from sphinx_confidence.snapshot import GENERIC_OOV, Snapshot, Token

if TYPE_CHECKING:
    from sphinx_confidence.confidence.aligned import HitCheck


logger = logging.getLogger(__name__)


# Scored words to the record of a whole utterance.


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


# An utterance's results, each worked out when it is first asked for. No failure costs the user the transcript.


@contextmanager
def without_confidences() -> Iterator[None]:
    """Logs whatever goes wrong in the block, and goes on after it."""
    try:
        yield
    except Exception as error:
        logger.warning("No confidences for this utterance: %s", error, exc_info=logger.isEnabledFor(logging.DEBUG))


class UtterancePart:
    """What is scored together: a keyword hit, or else the whole utterance."""

    def __init__(self, tokens: tuple[Token, ...], scored_utterance: ScoredUtterance | None, frame_rate: float) -> None:
        self.words = [token for token in tokens if not token.filler]
        self._scored_utterance = scored_utterance
        self._frame_rate = frame_rate

    @cached_property
    def stock(self) -> Scored:
        if self._scored_utterance:
            with without_confidences():
                return self._scored_utterance.stock
        return Scored(tuple(bare_word(token, self._frame_rate) for token in self.words))

    @cached_property
    def corrected(self) -> Scored | None:
        if self._scored_utterance:
            with without_confidences():
                return self._scored_utterance.corrected
        return None


class Hit(UtterancePart):
    """A keyword hit. It is scored at once and drops its features, as an open search keeps its hits for hours."""

    def __init__(self, tokens: tuple[Token, ...], scored_utterance: ScoredUtterance | None, frame_rate: float) -> None:
        super().__init__(tokens, scored_utterance, frame_rate)
        self.stock = replace(self.stock, measures={})
        self._scored_utterance = None
        self._check: HitCheck | None = None
        if scored_utterance and scored_utterance.scorer.options.correct:
            from sphinx_confidence.confidence import aligned  # the search of texts would slow every start

            self._check = aligned.HitCheck(
                scored_utterance.scorer, self.words[0], self.stock, scored_utterance.network_output is not None
            )

    @property
    def checked(self) -> Scored | None:
        """After its second search, if it gets one. None while that needs more audio."""
        return self._check.outcome if self._check else self.stock

    def check_against(self, audio: Snapshot, lookup: Lookup, has_ended: bool) -> None:
        check, self._check = self._check, None  # after a failure, the hit stays as it was
        if check:
            with without_confidences():
                check.hear(audio, lookup, has_ended)
                self._check = check


@dataclass(frozen=True, eq=False)
class UtteranceResults:
    bare: Result  # has the mode, the times and the stock posterior
    parts: Sequence[UtterancePart]
    correct: bool

    @cached_property
    def stock_result(self) -> Result:
        return summarise([part.stock for part in self.parts], self.bare)

    @cached_property
    def words(self) -> dict[tuple[str, int, int], Word]:
        """By the stock segment's word and frames."""
        pairs = (pair for part in self.parts for pair in zip(part.words, part.stock.words, strict=True))
        return {(token.word, token.start_frame, token.end_frame): word for token, word in pairs}

    @cached_property
    def result(self) -> Result:
        if hits := [part for part in self.parts if isinstance(part, Hit)]:
            return summarise([hit.checked for hit in hits if hit.checked], self.bare)
        corrected = self.parts[0].corrected if self.correct and self.parts else None
        if corrected is None:
            return self.stock_result
        unchanged = [base_word(token.word) for token in self.parts[0].words] == [word.word for word in corrected.words]
        return summarise([corrected], self.bare if unchanged else replace(self.bare, prob=None))
