"""An utterance's results, each worked out when it is first asked for. No failure costs the user the transcript."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from sphinx_confidence.confidence.fusion import Scored, bare_word
from sphinx_confidence.confidence.scorer import ScoredUtterance, Scorer
from sphinx_confidence.confidence.sugeno import with_limit
from sphinx_confidence.confidence.verdicts import DOUBTFUL, utterance_verdict, verdict
from sphinx_confidence.lexicon.g2p import proposed_spelling
from sphinx_confidence.lexicon.text import Lookup, base_word
from sphinx_confidence.records import Mode, OovRegion, Phone, Result, Verdict, Word
from sphinx_confidence.search.dictation import run_weights
from sphinx_confidence.snapshot import GENERIC_OOV, Snapshot, Token

logger = logging.getLogger(__name__)

LONGEST_GAP_SECONDS = 0.2  # of pause inside one unknown region
RUN_GAIN = 2.5  # from the `oov_score` of the words in a run of free phones to that of the whole
WAITS = (20, 40, 60, 80)  # frames after a hit. They are fixed, so that the outcome does not depend on when it is read
SYLLABLE_PHONES = 2  # in a row; if all of them are wrong, so is the phrase
SUREST = 1 - 1e-6
CLEARANCE_FRAMES = 8  # between a whole phrase and the end of the audio that was searched


@contextmanager
def without_confidences() -> Iterator[None]:
    """Logs whatever goes wrong in the block, and goes on after it."""
    try:
        yield
    except Exception as error:
        logger.warning("No confidences for this utterance: %s", error, exc_info=logger.isEnabledFor(logging.DEBUG))


def unscored(tokens: Sequence[Token], frame_rate: float) -> Scored:
    """Returns the words without confidences."""
    return Scored(tuple(bare_word(token, frame_rate) for token in tokens))


class Hit:
    """A keyword hit, which is followed until the audio after it has decided it.

    PocketSphinx often ends a hit early, with the last phones squeezed into a few frames. Up to there, "okay house" and
    "okay how are you" sound the same. So only later audio tells whether the whole phrase was said, and when it ended.
    """

    def __init__(self, token: Token, stock: Scored, scorer: Scorer | None = None) -> None:
        self.token = token
        self.stock = stock  # from the hit's own frames
        self.checked = None if scorer else stock  # after its second search; None while that needs more audio
        self._scorer = scorer
        self._waits = list(WAITS)

    @classmethod
    def of(cls, scored_utterance: ScoredUtterance, correct: bool, keep_measures: bool = False) -> "Hit":
        """Returns the hit, scored at once and without its features, as an open search keeps its hits for hours."""
        scorer, stock = scored_utterance.scorer, scored_utterance.stock
        can_align = Mode.ALIGN in scorer.corrected and scored_utterance.network_output is not None
        is_candidate = stock.words[0].verdict in (Verdict.ACCEPT, Verdict.CONFIRM)
        is_searched = correct and can_align and is_candidate and scorer.options.fusion == "learned"
        stock = stock if keep_measures else replace(stock, measures={})
        return cls(scored_utterance.snapshot.words[0], stock, scorer if is_searched else None)

    def check(self, audio: Snapshot, lookup: Lookup, has_ended: bool) -> None:
        """Goes on with the second search. `audio` holds the hit, and whatever has come after it."""
        if self.checked is None and self._scorer:
            self.checked = self.stock  # so it stays, should the search fail
            self.checked = self._search(self._scorer, audio, lookup, has_ended)

    def _search(self, scorer: Scorer, audio: Snapshot, lookup: Lookup, has_ended: bool) -> Scored | None:
        from sphinx_confidence.confidence.aligned import aligned_phrase  # the search of texts would slow every start

        available = audio.first_frame + len(audio.log_mel)
        while (end := self.token.end_frame + 1 + self._waits[0]) <= available or has_ended:
            del self._waits[0]
            words = aligned_phrase(scorer, self.token, lookup, audio, min(end, available)).words
            checked = self._as_aligned(words)
            is_clear = words[-1].end * scorer.bank.frate + CLEARANCE_FRAMES <= end
            is_last = not self._waits or end > available
            if is_last or (is_clear and checked.words[0].verdict == self.stock.words[0].verdict):
                return checked
        return None

    def _as_aligned(self, words: Sequence[Word]) -> Scored:
        """Returns the hit in these words' place. It is no surer than the most doubtful one, and takes its measures."""
        assert self.stock.fitted
        [hit] = self.stock.words
        start, end = words[0].start, words[-1].end
        if any(word.mark == "skipped" for word in words) or end <= hit.start or start >= hit.end:
            checked = replace(hit, confidence=0.0)
        else:
            doubtful = min(hit, *words, key=lambda word: word.confidence or 0.0)
            phones = tuple(phone for word in words for phone in word.phones)
            checked = replace(doubtful, word=hit.word, prob=hit.prob, written=None, alternatives=hit.alternatives)
            checked = replace(checked, start=start, end=end, phones=phones)
        return _at_most(replace(self.stock, words=(checked,)), _all_there(checked.phones))


def _all_there(phones: Sequence[Phone]) -> float:
    """Returns the chance that no syllable is missing. A long word's good start would outvote an end that is."""
    wrong = [1 - (phone.confidence or 0.0) for phone in phones]
    runs = (math.prod(wrong[i : i + SYLLABLE_PHONES]) for i in range(len(wrong) - SYLLABLE_PHONES + 1))
    return 1 - max(runs, default=0.0)


def _at_most(hit: Scored, limit: float) -> Scored:
    """Returns the hit no surer than the limit, with the verdict that goes with that."""
    assert hit.fitted
    [word] = hit.words
    confidence = min(word.confidence or 0.0, limit)
    word = replace(
        word,
        confidence=confidence,
        verdict=verdict(confidence, hit.fitted.thresholds),
        explanation=with_limit(word.explanation, confidence),
    )
    return replace(hit, words=(word,), confidence=min(confidence, hit.confidence))


def _rivals(hits: Sequence[Scored]) -> list[list[int]]:
    """Returns for each hit those of other phrases that lie on the same sounds, and so cannot have been said too."""
    words = [hit.words[0] for hit in hits]
    rivals: list[list[int]] = [[] for _ in hits]
    unfinished: list[int] = []
    for i in sorted(range(len(words)), key=lambda i: words[i].start):
        unfinished = [j for j in unfinished if words[j].end > words[i].start]
        for j in unfinished:
            if _exclude_each_other(words[j], words[i]):
                rivals[i].append(j)
                rivals[j].append(i)
        unfinished.append(i)
    return rivals


def _exclude_each_other(first: Word, second: Word) -> bool:
    """Returns whether they mostly overlap, unless their words can too, as "lights on" holds "lights"."""
    overlap = min(first.end, second.end) - second.start
    if overlap <= min(first.end - first.start, second.end - second.start) / 2:
        return False
    one, other = first.word.split(), second.word.split()
    is_inside = f" {first.word} " in f" {second.word} " or f" {second.word} " in f" {first.word} "
    return not (is_inside or any(one[-size:] == other[:size] for size in range(1, len(other))))


def _sharing(hits: Sequence[Scored]) -> list[Scored]:
    """Returns the hits, each sharing one probability with its best rival in proportion to their odds.

    All rivals together would let a long list's many faint hits outweigh a true one.
    """
    odds = [1 / (1 - min(hit.words[0].confidence or 0.0, SUREST)) - 1 for hit in hits]
    return [
        _at_most(hit, own / (1 + own + max(odds[i] for i in rivals))) if rivals and hit.fitted else hit
        for hit, own, rivals in zip(hits, odds, _rivals(hits), strict=True)
    ]


@dataclass(frozen=True, eq=False)
class UtteranceResults:
    """The one way from scored snapshots to results, for the live decoder and for cached trials."""

    bare: Result  # has the mode, the times and the stock posterior
    tokens: Sequence[Token]  # the decoder's own words
    frame_rate: float
    scored_utterance: ScoredUtterance | None = None  # None in keyword search, and where there are no confidences
    hits: Sequence[Hit] = ()
    correct: bool = False
    on_failure: Callable[[], AbstractContextManager[None]] = without_confidences

    @cached_property
    def stock_parts(self) -> list[Scored]:
        """The decoder's own words: each keyword hit, or else the whole utterance."""
        if self.hits:
            return _sharing([hit.stock for hit in self.hits])
        if self.scored_utterance:
            with self.on_failure():
                return [with_unknown_words(self.scored_utterance.stock, self.frame_rate)]
        return [unscored(self.tokens, self.frame_rate)]

    @cached_property
    def parts(self) -> list[Scored]:
        """The words of `result`: those of the second search, if it was asked for and has any to give."""
        if self.hits:
            latest = [hit.checked or hit.stock for hit in self.hits]
            return [part for part, hit in zip(_sharing(latest), self.hits, strict=True) if hit.checked]
        if self.correct and self.scored_utterance:
            with self.on_failure():
                if corrected := self.scored_utterance.corrected:
                    return [with_unknown_words(corrected, self.frame_rate)]
        return self.stock_parts

    @cached_property
    def words(self) -> dict[tuple[str, int, int], Word]:
        """The decoder's own words, by the stock segment's word and frames."""
        pairs = zip(self.tokens, (word for part in self.stock_parts for word in part.words), strict=True)
        return {(token.word, token.start_frame, token.end_frame): word for token, word in pairs}

    @cached_property
    def stock_result(self) -> Result:
        return summarise(self.stock_parts, self.bare)

    @cached_property
    def result(self) -> Result:
        if self.hits:
            return summarise(self.parts, self.bare)
        unchanged = [base_word(token.word.strip()) for token in self.tokens] == [
            word.word for word in self.parts[0].words
        ]
        return summarise(self.parts, self.bare if unchanged else replace(self.bare, prob=None))


def summarise(parts: Sequence[Scored], bare: Result) -> Result:
    """Returns `bare` filled with the parts' words and confidences. Only keyword hits come in several parts."""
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
    regions = first.unknown or _flagged_runs(words, phones)
    return replace(
        bare,
        words=words,
        confidence=confidence,
        expected_accuracy=sum(confidences) / len(confidences),
        verdict=utterance_verdict(bare.mode, confidence, confidences, first.fitted.thresholds, first.is_command),
        out_of_domain=first.out_of_domain,
        oov_regions=tuple(replace(one, spelling=one.spelling or proposed_spelling(one.phones)) for one in regions),
        span_model=first.fitted.span,
        thresholds=first.fitted.thresholds,
        tags=first.tags,
        slots=first.slots,
        intent=first.intent,
        alternatives=first.alternatives,
        extra_speech=first.extra_speech,
    )


def _join_generic(pairs: list[tuple[Word, tuple[str, ...]]]) -> list[tuple[Word, tuple[str, ...]]]:
    """Returns the pairs with each generic OOV word, which the search spells phone by phone, shown once."""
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


def with_unknown_words(scored: Scored, frame_rate: float) -> Scored:
    """Returns the words with only those of the search's unknown ones that are likely, and flagged where these lie."""
    words = scored.words
    if not (scored.fitted and scored.unknown) or any(word.word.startswith(GENERIC_OOV) for word in words):
        return replace(scored, unknown=())
    starts, ends, scores, confidences = np.array([(w.start, w.end, w.oov_score, w.confidence) for w in words]).T
    regions: list[OovRegion] = []
    flags = np.zeros(len(words), dtype=bool)
    for span in scored.unknown:
        seconds, overlaps = span.end - span.start, (np.minimum(ends, span.end) - np.maximum(starts, span.start)).clip(0)
        own = np.flatnonzero(2 * overlaps > np.minimum(ends - starts, seconds))
        own = own[own > regions[-1].last] if regions else own
        doubtful = own[confidences[own] < DOUBTFUL]
        evidence = run_weights(np.array(span.score), np.array(seconds * frame_rate)) * (overlaps @ scores) / seconds
        score = scores[own].max(initial=0) if span.spelling else 1 - np.exp(-RUN_GAIN * evidence)
        if len(doubtful) and score >= scored.fitted.oov:
            region = replace(span, first=own.item(0), last=own.item(-1), score=float(score))
            if regions and regions[-1].end == span.start and not (span.spelling or regions[-1].spelling):
                region = _joined(regions.pop(), region)  # one long word is likelier than two unknown ones in a row
            regions.append(region)
            flags[doubtful] = True
    flagged = tuple(replace(word, oov=flag) for word, flag in zip(words, flags.tolist(), strict=True))
    return replace(scored, words=flagged, unknown=tuple(regions))


def _joined(before: OovRegion, after: OovRegion) -> OovRegion:
    score = max((part.score for part in (before, after) if part.score is not None), default=None)
    return OovRegion(before.start, after.end, before.first, after.last, before.phones + after.phones, score)


def _flagged_runs(words: Sequence[Word], loop_phones: Sequence[tuple[str, ...]]) -> list[OovRegion]:
    """Returns the regions where no search has placed them."""
    regions: list[OovRegion] = []
    for i, word in enumerate(words):
        if not word.oov:
            continue
        region = OovRegion(word.start, word.end, i, i, loop_phones[i], word.oov_score)
        if regions and regions[-1].last == i - 1 and word.start - regions[-1].end <= LONGEST_GAP_SECONDS:
            region = _joined(regions.pop(), region)
        regions.append(region)
    return [_with_overflow(region, words, loop_phones) for region in regions]


def _with_overflow(region: OovRegion, words: Sequence[Word], loop_phones: Sequence[tuple[str, ...]]) -> OovRegion:
    """Returns the region with the spare sounds of a neighbour that was stretched over the unknown word's edge."""
    before, after, phones = region.first - 1, region.last + 1, region.phones
    if before >= 0 and words[before].phones and words[before].end >= region.start:
        phones = loop_phones[before][len(words[before].phones) :] + phones
    if after < len(words) and words[after].phones and words[after].start <= region.end:
        phones += loop_phones[after][: -len(words[after].phones)]
    return replace(region, phones=phones)
