"""An utterance's results, each worked out when it is first asked for. No failure costs the user the transcript."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from sphinx_confidence.lexicon.pronouncing import Lookup
from sphinx_confidence.lexicon.text import base_word
from sphinx_confidence.records import Result, Word
from sphinx_confidence.scoring.fusing import Scored, bare_word
from sphinx_confidence.scoring.scorer import Examination
from sphinx_confidence.scoring.summary import summarise
from sphinx_confidence.snapshot import Snapshot, Token

if TYPE_CHECKING:
    from sphinx_confidence.scoring.hits import HitCheck

logger = logging.getLogger(__name__)


@contextmanager
def without_confidences() -> Iterator[None]:
    """Logs whatever goes wrong in the block, and goes on after it."""
    try:
        yield
    except Exception as error:
        logger.warning("No confidences for this utterance: %s", error, exc_info=logger.isEnabledFor(logging.DEBUG))


class Part:
    """What is scored together: a keyword hit, or else the whole utterance."""

    def __init__(self, tokens: tuple[Token, ...], examination: Examination | None, frame_rate: float) -> None:
        self.words = [token for token in tokens if not token.filler]
        self._examination = examination
        self._frame_rate = frame_rate

    @cached_property
    def stock(self) -> Scored:
        if self._examination:
            with without_confidences():
                return self._examination.stock
        return Scored(tuple(bare_word(token, self._frame_rate) for token in self.words))

    @cached_property
    def corrected(self) -> Scored | None:
        if self._examination:
            with without_confidences():
                return self._examination.corrected
        return None


class Hit(Part):
    """A keyword hit. It is scored at once and drops its features, as an open search keeps its hits for hours."""

    def __init__(self, tokens: tuple[Token, ...], examination: Examination | None, frame_rate: float) -> None:
        super().__init__(tokens, examination, frame_rate)
        self.stock = replace(self.stock, measures={})
        self._examination = None
        self._check: HitCheck | None = None
        if examination and examination.scorer.options.correct:
            from sphinx_confidence.scoring import hits  # the search of texts would slow every start

            self._check = hits.HitCheck(examination.scorer, self.words[0], self.stock, examination.hearing is not None)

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
class Assessment:
    bare: Result  # has the mode, the times and the stock posterior
    parts: Sequence[Part]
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
