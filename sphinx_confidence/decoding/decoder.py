"""The drop-in decoder, and the stock convenience classes on top of it."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pocketsphinx

from sphinx_confidence.decoding.generic_oov import add_generic_oov
from sphinx_confidence.decoding.guarded import STATE_SEARCH, Phase
from sphinx_confidence.decoding.hook import Hook, scoring_units
from sphinx_confidence.decoding.segments import Hypothesis, Segment
from sphinx_confidence.errors import InputError
from sphinx_confidence.fusion.model import ModeModel
from sphinx_confidence.options import Options, split_options
from sphinx_confidence.records import Mode, Result, Word
from sphinx_confidence.scoring.scorer import Scored, Scorer, bare_word
from sphinx_confidence.scoring.summary import summarise
from sphinx_confidence.snapshot import Token

KEYWORD_FRAMES = 3000  # of features that an open keyword search keeps; it trims at twice this

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    result: Result
    words: dict[tuple[str, int, int], Word]  # by the stock word and frames


class Decoder(Hook):
    """`pocketsphinx.Decoder` with confidences. It takes every stock argument, and the fields of `Options`."""

    _options = Options()
    _scorer: Scorer | None = None
    _unscored = False  # a finished utterance that nobody has asked about yet

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._options, stock = split_options(kwargs)
        super().__init__(*args, **stock)

    def start_utt(self) -> None:
        super().start_utt()
        self._outcomes.pop(self._search, None)
        self._hits: dict[tuple[Token, ...], Scored] = {}
        self._unscored, self._utterance_scorer = False, self._scorer

    def end_utt(self) -> None:
        super().end_utt()
        self._unscored = True

    def hyp(self) -> Hypothesis | None:
        stock = super().hyp()
        if stock is None:
            return None
        outcome = self._outcome()
        return Hypothesis.of(stock, outcome.result if outcome else None)

    def seg(self) -> list[Segment] | None:
        stock = super().seg()
        if stock is None:
            return None
        words = outcome.words if (outcome := self._outcome()) else {}
        return [Segment.of(seg, words.get((seg.word, seg.start_frame, seg.end_frame))) for seg in stock]

    def result(self) -> Result:
        """The utterance as one record, in seconds and without fillers. Mid-utterance it is provisional."""
        self._require_usable()
        outcome = self._score() if self._phase == Phase.OPEN else self._outcome()
        return outcome.result if outcome else Result()

    def mode_model(self, mode: Mode) -> ModeModel | None:
        """The fusions and thresholds in use for a kind of search; None if this decoder cannot score."""
        return self._scorer.modes[mode] if self._scorer else None

    def _set_up(self, initialise: Callable[..., None], config: pocketsphinx.Config) -> None:
        self._outcomes: dict[str | None, Outcome] = {}  # like the stock result, each stays with its search
        self._unscored = False
        self._scorer_settings: tuple[Any, ...] = ()
        super()._set_up(initialise, config)
        if self._options.generic_oov:
            add_generic_oov(self)

    def _read_feature_settings(self) -> None:
        super()._read_feature_settings()
        settings = self._bank, self.config["feat"], self.config["lda"]
        if settings == self._scorer_settings:
            return
        self._scorer, self._scorer_settings = None, settings
        try:
            self._scorer = Scorer(self.config, self._options)
        except (InputError, OSError) as error:
            if self._options.confidence_model is not None:
                raise
            logger.warning("No confidences: %s", error)

    def _after_input(self, data: Any, is_cepstra: bool, whole: bool) -> None:
        super()._after_input(data, is_cepstra, whole)
        tracker = self._tracker
        too_long = tracker.end_frame - tracker.first_frame > 2 * KEYWORD_FRAMES
        # With no_search, the search has yet to find the hits in what would be dropped.
        if too_long and self._mode == Mode.KEYWORD and self._is_searched():
            self._score()
            tracker.keep_last(KEYWORD_FRAMES)

    def _is_searched(self) -> bool:
        return self.n_frames() > self._tracker.end_frame - KEYWORD_FRAMES // 2

    def _before_change(self) -> None:
        if self._unscored:
            self._unscored = False
            self._outcomes[self._search] = self._score()

    def _outcome(self) -> Outcome | None:
        if self._phase == Phase.OPEN:
            return self._score() if self._mode == Mode.KEYWORD else None
        self._before_change()
        return self._outcomes.get(self._search) if self._search in self._decoded else None

    def _score(self) -> Outcome:
        tokens, scorer, rate = self._tokens(), self._utterance_scorer, self.config["frate"]
        units = scoring_units(self._mode, tokens)
        parts = [self._hits.get(unit) or self._score_unit(unit) for unit in units]
        if self._mode == Mode.KEYWORD:
            self._hits = dict(zip(units, parts, strict=True))
        prob = self.get_prob() if units and self._search != STATE_SEARCH else None
        end = max(self.n_frames() - 1, 0) / rate
        bare = Result(end=end, mode=self._mode, prob=prob, provisional=self._phase == Phase.OPEN)
        keys = [(token.word, token.start_frame, token.end_frame) for token in tokens if not token.filler]
        words = dict(zip(keys, (word for part in parts for word in part.words), strict=True))
        return Outcome(summarise(parts, scorer.modes[self._mode] if scorer else None, bare), words)

    def _score_unit(self, tokens: tuple[Token, ...]) -> Scored:
        if self._utterance_scorer:
            try:
                return self._utterance_scorer.score(self._snapshot(tokens))
            except Exception as error:  # whatever went wrong, the user still gets the transcript
                logger.warning(
                    "No confidences for this utterance: %s", error, exc_info=logger.isEnabledFor(logging.DEBUG)
                )
        return Scored(tuple(bare_word(token, self.config["frate"]) for token in tokens if not token.filler))


class AudioFile(pocketsphinx.AudioFile, Decoder):
    """`pocketsphinx.AudioFile` with confidences. The times in `result()` count from the start of the file."""

    def result(self) -> Result:
        return super().result().shifted(self.start_frame / self.config["frate"])

    def confidence(self) -> float | None:
        return hyp.confidence if (hyp := self.hyp()) else None


class LiveSpeech(pocketsphinx.LiveSpeech, Decoder):
    """`pocketsphinx.LiveSpeech` with confidences."""

    confidence = AudioFile.confidence
