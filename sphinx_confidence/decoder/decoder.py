"""The drop-in decoder, its segments, the stock convenience classes on top of it, and `install`."""

import logging
from types import ModuleType
from typing import Any

import pocketsphinx
from pocketsphinx import Decoder as Stock

from sphinx_confidence.acoustics.frontend import Filterbank
from sphinx_confidence.confidence.results import Hit, UtteranceResults, unscored, without_confidences
from sphinx_confidence.confidence.scorer import ScoredUtterance, Scorer
from sphinx_confidence.decoder.cycle import Phase
from sphinx_confidence.decoder.guard import DEFAULT_SEARCH, STATE_SEARCH, Attached
from sphinx_confidence.decoder.language import add_generic_oov
from sphinx_confidence.decoder.observer import Observer, SnapshotDecoder, scoring_units
from sphinx_confidence.decoder.searches import GRAMMAR_DEFAULTS, is_beyond_stock, read_grammar, without_own_search
from sphinx_confidence.decoder.tracker import Chunk
from sphinx_confidence.grammars.grammar import Grammar
from sphinx_confidence.options import Options, split_options
from sphinx_confidence.records import Explanation, InputError, Mode, Phone, Result, Verdict, Word
from sphinx_confidence.snapshot import Token

logger = logging.getLogger(__name__)

STOCK_FIELDS = ("word", "start_frame", "end_frame", "ascore", "lscore", "prob", "lback")

KEYWORD_FRAMES = 3000  # of features that an open keyword search keeps; it trims at twice this


class Segment(pocketsphinx.Segment):
    """A stock segment with our fields. They are None on fillers, and mid-utterance except on keyword hits."""

    confidence: float | None = None
    verdict: Verdict | None = None
    acoustic_cm: float | None = None
    duration_cm: float | None = None
    hybrid_cm: float | None = None
    lsr: float | None = None
    oov: bool | None = None
    oov_score: float | None = None
    phones: tuple[Phone, ...] = ()
    explanation: Explanation | None = None

    @classmethod
    def of(cls, stock: pocketsphinx.Segment, word: Word | None) -> "Segment":
        segment = cls()
        for name in STOCK_FIELDS:
            setattr(segment, name, getattr(stock, name))
        if word:
            segment.__dict__.update({name: getattr(word, name) for name in Segment.__annotations__})
        return segment


class Hypothesis(pocketsphinx.Hypothesis):
    confidence: float | None = None
    expected_accuracy: float | None = None
    verdict: Verdict | None = None

    @classmethod
    def of(cls, stock: pocketsphinx.Hypothesis, result: Result | None) -> "Hypothesis":
        hypothesis = cls(stock.hypstr, stock.score, stock.prob)
        if result:
            hypothesis.__dict__.update({name: getattr(result, name) for name in Hypothesis.__annotations__})
        return hypothesis


class ScoringObserver(Observer):
    """An observer that also scores its snapshots, when somebody asks for a result."""

    def __init__(self) -> None:
        super().__init__()
        self.options = Options()
        self.own_grammar: Grammar | None = None  # given to the constructor, and beyond stock
        self.scorer: Scorer | None = None
        self._scorer_settings: tuple[Any, ...] = ()
        self._results_by_search: dict[str | None, UtteranceResults] = {}  # as stock's results stay with their search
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
        utterance_results = self._utterance_results()
        return Hypothesis.of(stock, utterance_results.stock_result if utterance_results else None)

    def seg(self) -> list[Segment] | None:
        stock = super().seg()
        if stock is None:
            return None
        utterance_results = self._utterance_results()
        words = utterance_results.words if utterance_results else {}
        return [Segment.of(seg, words.get((seg.word, seg.start_frame, seg.end_frame))) for seg in stock]

    def result(self) -> Result:
        self.require_usable()
        utterance_results = self._score() if self.phase == Phase.OPEN else self._utterance_results()
        return utterance_results.result if utterance_results else Result()

    def _extend_vocabulary(self) -> None:
        if self.own_grammar and self.search is None:
            from sphinx_confidence.decoder.vocabulary import DecoderVocabulary  # it would slow every start

            vocabulary = DecoderVocabulary(self.decoder)
            self.use_grammar(DEFAULT_SEARCH, vocabulary.spelled_grammar(self.own_grammar))
            vocabulary.report_guesses()
        if self.options.generic_oov:
            add_generic_oov(self.decoder)

    def _reset(self, config: pocketsphinx.Config) -> None:
        self._results_by_search.clear()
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
            self._score()
            tracker.keep_last(KEYWORD_FRAMES)

    def _is_searched(self) -> bool:
        return Stock.n_frames(self.decoder) > self.tracker.end_frame - KEYWORD_FRAMES // 2

    def _end(self) -> None:
        super()._end()
        self._unscored = True

    def _forget(self, search: str | None) -> None:
        super()._forget(search)
        self._results_by_search.pop(search, None)

    def _before_change(self) -> None:
        if self._unscored:
            self._unscored = False
            self._results_by_search[self.search] = self._score()

    def _utterance_results(self) -> UtteranceResults | None:
        """Returns the active search's results. Mid-utterance, only keyword hits have any."""
        if self.phase == Phase.OPEN:
            return self._score() if self.mode == Mode.KEYWORD else None
        self._before_change()
        return self._results_by_search.get(self.search)

    def _score(self) -> UtteranceResults:
        tokens = self.tokens()
        units = scoring_units(self.mode, tokens)
        bare = Result(
            end=max(Stock.n_frames(self.decoder) - 1, 0) / self.config["frate"],
            mode=self.mode,
            prob=self.get_prob() if units and self.search != STATE_SEARCH else None,
            provisional=self.phase == Phase.OPEN,
        )
        correct = self.options.correct and not bare.provisional  # half a sentence has no best whole one
        words, rate = [token for token in tokens if not token.filler], self.config["frate"]
        if self.mode == Mode.KEYWORD:
            self._hits = {unit: self._hits.get(unit) or self._new_hit(unit) for unit in units}
            self._check_hits()
            return UtteranceResults(bare, words, rate, hits=[self._hits[unit] for unit in units])
        may_find_words = correct and self.mode == Mode.GRAMMAR and bare.end  # where stock has found none
        scored_utterance = self._score_utterance(tokens) if words or may_find_words else None
        return UtteranceResults(bare, words, rate, scored_utterance, correct=correct)

    def _new_hit(self, tokens: tuple[Token, ...]) -> Hit:
        if scored_utterance := self._score_utterance(tokens):
            with without_confidences():
                return Hit.of(scored_utterance, self.options.correct)
        return Hit(tokens[0], unscored(tokens, self.config["frate"]))

    def _check_hits(self) -> None:
        """Checks the undecided hits against the audio that has come since."""
        for tokens, hit in self._hits.items():
            if hit.checked is None:
                audio = self.snapshot(tokens, after_hit=KEYWORD_FRAMES)
                with without_confidences():
                    hit.check(audio, self.pronunciation, has_ended=self.phase != Phase.OPEN)

    def _score_utterance(self, tokens: tuple[Token, ...]) -> ScoredUtterance | None:
        scorer = self._utterance_scorer
        if scorer:
            with without_confidences():
                snapshot = self.snapshot(tokens)
                search = self.second_search(scorer.acoustic.mdef, scorer.model.parts)
                return scorer.score_utterance(snapshot, search)
        return None


class Decoder(SnapshotDecoder):
    """`pocketsphinx.Decoder` with confidences. It takes stock's arguments, `Options`, `sentences` and `ignore`."""

    _sphinx_confidence: Attached[ScoringObserver] = Attached(ScoringObserver)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        options, stock_arguments = split_options(kwargs)
        self._sphinx_confidence.options = options
        if is_beyond_stock(stock_arguments) and (grammar := read_grammar(stock_arguments)):
            if args:
                raise InputError("this grammar cannot go with a Config. Give all settings as keyword arguments.")
            self._sphinx_confidence.own_grammar = grammar
            stock_arguments = GRAMMAR_DEFAULTS | without_own_search(stock_arguments)
        stock_arguments.pop("ignore", None)
        stock_arguments.pop("sentences", None)
        super().__init__(*args, **stock_arguments)

    def result(self) -> Result:
        """Returns the utterance as one record, in seconds and without fillers. Mid-utterance it is provisional."""
        return self._sphinx_confidence.result()


def scorer_of(decoder: Decoder) -> Scorer | None:
    """Returns the decoder's scorer, or None if it gives no confidences."""
    return decoder._sphinx_confidence.scorer


class AudioFile(pocketsphinx.AudioFile, Decoder):
    """`pocketsphinx.AudioFile` with confidences. The times in `result()` count from the start of the file."""

    def result(self) -> Result:
        return super().result().shifted(self.start_frame / self._sphinx_confidence.config["frate"])

    def confidence(self) -> float | None:
        return hyp.confidence if (hyp := Decoder.hyp(self)) else None


class LiveSpeech(pocketsphinx.LiveSpeech, Decoder):
    """`pocketsphinx.LiveSpeech` with confidences."""

    confidence = AudioFile.confidence


def install() -> None:
    """Makes `pocketsphinx.Decoder`, `AudioFile` and `LiveSpeech` ours in this process.

    Call it before the program's own `from pocketsphinx import ...`. A second call changes nothing.
    """
    _override(pocketsphinx, Decoder, AudioFile, LiveSpeech)
    _override(pocketsphinx.pocketsphinx, Decoder)  # the extension module, where SpeechRecognition looks


def _override(module: ModuleType, *classes: type) -> None:
    """Makes these classes the module's, except to itself: stock calls `super(AudioFile, self)` through its globals.

    A property on the module's class wins over its globals for everybody outside it.
    """
    overrides = {ours.__name__: _variable(ours) for ours in classes}
    module.__class__ = type("module", (ModuleType,), overrides)


def _variable(value: object) -> property:
    """Returns a property that can be assigned to, as any attribute of a module."""
    cell = [value]
    return property(lambda _: cell[0], lambda _, new: cell.__setitem__(0, new))
