"""The drop-in decoder, and the stock convenience classes on top of it."""

import logging
from typing import Any

import pocketsphinx
from pocketsphinx import Decoder as Stock

from sphinx_confidence.acoustics.filterbank import Filterbank
from sphinx_confidence.decoding.buffers import Chunk
from sphinx_confidence.decoding.facade import Attached
from sphinx_confidence.decoding.generic_oov import add_generic_oov
from sphinx_confidence.decoding.guarded import STATE_SEARCH, Phase
from sphinx_confidence.decoding.hook import Hook, Observer, scoring_units
from sphinx_confidence.decoding.segments import Hypothesis, Segment
from sphinx_confidence.errors import InputError
from sphinx_confidence.options import Options, split_options
from sphinx_confidence.records import Mode, Result
from sphinx_confidence.scoring.assessment import Assessment, Hit, Part, without_confidences
from sphinx_confidence.scoring.scorer import Examination, Scorer
from sphinx_confidence.snapshot import Token

KEYWORD_FRAMES = 3000  # of features that an open keyword search keeps; it trims at twice this

logger = logging.getLogger(__name__)


class Assessor(Observer):
    """An observer that also scores its snapshots, when somebody asks for a result."""

    def __init__(self) -> None:
        super().__init__()
        self.options = Options()
        self.scorer: Scorer | None = None
        self._scorer_settings: tuple[Any, ...] = ()
        self._assessments: dict[str | None, Assessment] = {}  # like the stock result, each stays with its search
        self._hits: dict[tuple[Token, ...], Hit] = {}  # this utterance's keyword hits so far
        self._unscored = False  # a finished utterance that nobody has asked about yet

    def initialise(self, *args: Any, **kwargs: Any) -> None:
        super().initialise(*args, **kwargs)
        self._extend_vocabulary()

    def reinit(self, config: pocketsphinx.Config | None = None) -> None:
        was_usable = self.phase != Phase.UNUSABLE  # else it goes through `initialise`
        super().reinit(config)
        if was_usable:
            self._extend_vocabulary()

    def hyp(self) -> Hypothesis | None:
        stock = super().hyp()
        if stock is None:
            return None
        assessment = self._assessment()
        return Hypothesis.of(stock, assessment.stock_result if assessment else None)

    def seg(self) -> list[Segment] | None:
        stock = super().seg()
        if stock is None:
            return None
        assessment = self._assessment()
        words = assessment.words if assessment else {}
        return [Segment.of(seg, words.get((seg.word, seg.start_frame, seg.end_frame))) for seg in stock]

    def result(self) -> Result:
        self.require_usable()
        assessment = self._assess() if self.phase == Phase.OPEN else self._assessment()
        return assessment.result if assessment else Result()

    def _extend_vocabulary(self) -> None:
        if self.options.generic_oov:
            add_generic_oov(self.decoder)

    def _reset(self, config: pocketsphinx.Config) -> None:
        self._assessments.clear()
        self._unscored = False
        self._scorer_settings = ()
        super()._reset(config)

    def _after_new_front_end(self) -> None:
        settings = (Filterbank.from_config(self.config), self.config["feat"], self.config["lda"])
        if settings != self._scorer_settings:
            self._scorer_settings = settings
            self.scorer = self._new_scorer()
        self.keep_samples = bool(self.scorer and self.scorer.needs_samples)
        super()._after_new_front_end()

    def _new_scorer(self) -> Scorer | None:
        try:
            return Scorer(self.config, self.options)
        except (InputError, OSError) as error:
            if self.options.confidence_model is not None or self.options.network == "large":
                raise
            logger.warning("No confidences: %s", error)
            return None

    def _after_start(self) -> None:
        super()._after_start()
        self._hits = {}
        self._unscored = False
        self._utterance_scorer = self.scorer

    def _after_input(self, chunk: Chunk) -> None:
        super()._after_input(chunk)
        tracker = self.tracker
        too_long = tracker.end_frame - tracker.first_frame > 2 * KEYWORD_FRAMES
        # With no_search, the search has yet to find the hits in what would be dropped.
        if too_long and self.mode == Mode.KEYWORD and self._is_searched():
            self._assess()
            tracker.keep_last(KEYWORD_FRAMES)

    def _is_searched(self) -> bool:
        return Stock.n_frames(self.decoder) > self.tracker.end_frame - KEYWORD_FRAMES // 2

    def _end(self) -> None:
        super()._end()
        self._unscored = True

    def _forget(self, search: str | None) -> None:
        super()._forget(search)
        self._assessments.pop(search, None)

    def _before_change(self) -> None:
        if self._unscored:
            self._unscored = False
            self._assessments[self.search] = self._assess()

    def _assessment(self) -> Assessment | None:
        """Mid-utterance, only keyword hits have one."""
        if self.phase == Phase.OPEN:
            return self._assess() if self.mode == Mode.KEYWORD else None
        self._before_change()
        return self._assessments.get(self.search)

    def _assess(self) -> Assessment:
        tokens = self.tokens()
        units = scoring_units(self.mode, tokens)
        bare = Result(
            end=max(Stock.n_frames(self.decoder) - 1, 0) / self.config["frate"],
            mode=self.mode,
            prob=self.get_prob() if units and self.search != STATE_SEARCH else None,
            provisional=self.phase == Phase.OPEN,
        )
        correct = self.options.correct and not bare.provisional  # half a sentence has no best whole one
        if not units and correct and self.mode == Mode.GRAMMAR and bare.end:
            units = [tokens]  # the second search may find what stock did not
        rate = self.config["frate"]
        if self.mode != Mode.KEYWORD:
            return Assessment(bare, [Part(unit, self._examine(unit), rate) for unit in units], correct)
        self._hits = {unit: self._hits.get(unit) or Hit(unit, self._examine(unit), rate) for unit in units}
        self._check_hits()
        return Assessment(bare, [self._hits[unit] for unit in units], correct)

    def _check_hits(self) -> None:
        """Against the audio that has come since, for as long as they are undecided."""
        for tokens, hit in self._hits.items():
            if hit.checked is None:
                audio = self.snapshot(tokens, after_hit=KEYWORD_FRAMES)
                hit.check_against(audio, self.pronunciation, has_ended=self.phase != Phase.OPEN)

    def _examine(self, tokens: tuple[Token, ...]) -> Examination | None:
        scorer = self._utterance_scorer
        if scorer:
            with without_confidences():
                snapshot = self.snapshot(tokens)
                search = self.second_search(scorer.acoustic.mdef, scorer.model.instruments.common_words)
                return scorer.examine(snapshot, search)
        return None


class Decoder(Hook):
    """`pocketsphinx.Decoder` with confidences. It takes every stock argument, and the fields of `Options`."""

    _sphinx_confidence: Attached[Assessor] = Attached(Assessor)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        options, stock_arguments = split_options(kwargs)
        self._sphinx_confidence.options = options
        super().__init__(*args, **stock_arguments)

    def result(self) -> Result:
        """The utterance as one record, in seconds and without fillers. Mid-utterance it is provisional."""
        return self._sphinx_confidence.result()


class AudioFile(pocketsphinx.AudioFile, Decoder):
    """`pocketsphinx.AudioFile` with confidences. The times in `result()` count from the start of the file."""

    def result(self) -> Result:
        return super().result().shifted(self.start_frame / self._sphinx_confidence.config["frate"])

    def confidence(self) -> float | None:
        return hyp.confidence if (hyp := self._sphinx_confidence.hyp()) else None


class LiveSpeech(pocketsphinx.LiveSpeech, Decoder):
    """`pocketsphinx.LiveSpeech` with confidences."""

    confidence = AudioFile.confidence
