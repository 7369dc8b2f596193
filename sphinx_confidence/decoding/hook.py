"""A decoder that remembers its features, and detaches them with its result as snapshots."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pocketsphinx import Config

from sphinx_confidence.acoustics.filterbank import Filterbank
from sphinx_confidence.arrays import Floats
from sphinx_confidence.decoding.guarded import STATE_SEARCH, TEXT_SEARCH, GuardedDecoder, Phase
from sphinx_confidence.decoding.lattice import read_lattice
from sphinx_confidence.decoding.tracker import FeatureTracker, Piece
from sphinx_confidence.lexicon.text import base_word
from sphinx_confidence.records import Mode
from sphinx_confidence.snapshot import LanguageScores, Snapshot, Token

# Frames around a keyword hit. PocketSphinx reports a hit ten frames late, so it scores the same whenever it is read.
BEFORE_HIT, AFTER_HIT = 100, 8
LOWEST_LOG_PROB = -25.0


class Hook(GuardedDecoder):
    _mode = Mode.DICTATION
    _bank: Filterbank | None = None

    def start_utt(self) -> None:
        super().start_utt()
        self._mode = self.search_mode()
        self._utterance_tracker = self._tracker  # stays with the result when reinit_feat() makes a new one
        self._tracker.start()

    def end_utt(self) -> None:
        if self._phase == Phase.OPEN:
            self._tracker.end()
        super().end_utt()

    def get_cmn(self, update: bool = False) -> str:
        mean = super().get_cmn(update)
        if update:
            self._tracker.set_mean(None)
        return mean

    def set_cmn(self, cmn: str) -> None:
        super().set_cmn(cmn)
        self._tracker.set_mean(self._mean())

    def start_stream(self) -> None:
        super().start_stream()
        self._tracker.forget_noise()

    def load_dict(self, dict_path: str, fdict_path: str | None = None, _format: str | None = None) -> None:
        self._require_usable()
        try:
            super().load_dict(dict_path, fdict_path, _format)
        finally:
            self._pronunciations.clear()

    def _set_up(self, initialise: Callable[..., None], config: Config) -> None:
        self._pronunciations: dict[str, str] = {}
        super()._set_up(initialise, config)

    def _pronunciation(self, word: str) -> str | None:
        """Remembered, because every stock `lookup_word` that succeeds leaks its answer."""
        if word not in self._pronunciations and (phones := self.lookup_word(word)):
            self._pronunciations[word] = phones
        return self._pronunciations.get(word)

    def _read_feature_settings(self) -> None:
        super()._read_feature_settings()
        bank = Filterbank.from_config(self.config)
        self._bank = self._bank if self._bank and bank == self._bank else bank  # an equal one has its matrices ready
        self._tracker = FeatureTracker(self.config, self._bank, self._mean())

    def _after_input(self, data: Any, is_cepstra: bool, whole: bool) -> None:
        self._tracker.add(Piece(bytes(data), is_cepstra, whole))

    def _mean(self) -> Floats | None:
        return np.array(super().get_cmn().split(","), dtype=float) if self._has_mean else None

    def search_mode(self) -> Mode:
        """The kind of the active search."""
        if self._search in (TEXT_SEARCH, STATE_SEARCH):
            return Mode.ALIGN
        if self.get_lm(self._search):
            return Mode.DICTATION
        if self.get_fsg(self._search):
            return Mode.GRAMMAR
        return Mode.ALLPHONE if self.get_kws(self._search) is None else Mode.KEYWORD

    def _tokens(self) -> tuple[Token, ...]:
        """The stock segments of the utterance in hand, with their pronunciations."""
        hyp = None if self._search == STATE_SEARCH else GuardedDecoder.hyp(self)
        spoken, tokens = set(hyp.hypstr.split()) if hyp else set(), []
        for seg in GuardedDecoder.seg(self) or ():
            found = [seg.word] if self._mode == Mode.ALLPHONE else map(self._pronunciation, seg.word.split())
            phones = tuple(tuple(word.split()) for word in found if word)
            filler = all(phone == "SIL" or phone[0] == "+" for word in phones for phone in word)
            if self._mode != Mode.KEYWORD and hyp:
                filler |= base_word(seg.word) not in spoken and seg.word not in spoken
            tokens.append(Token(seg.word, seg.start_frame, seg.end_frame, seg.prob, phones, filler))
        return tuple(tokens)

    def _snapshot(self, tokens: tuple[Token, ...]) -> Snapshot:
        """In keyword search, `tokens` is one hit, and the features are a window around it."""
        tracker, lattice, language = self._utterance_tracker, None, None
        (log_mel, cepstra), first = tracker.features(), tracker.first_frame
        if self._mode == Mode.KEYWORD:
            start = max(tokens[0].start_frame - BEFORE_HIT - first, 0)
            window = slice(start, max(tokens[0].end_frame + 1 + AFTER_HIT - first, 0))
            log_mel, cepstra, first = log_mel[window], cepstra[window], first + start
        if self._mode == Mode.DICTATION:
            words = [base_word(token.word) for token in tokens if not token.filler]
            language = language_scores(self.get_lm(self._search).prob, words, self.config["logbase"])
            # Without bestpath, and before the end, every posterior in the lattice is 1.
            if self._phase == Phase.ENDED and self.config["bestpath"] and (stock := self.get_lattice()):
                lattice = read_lattice(stock, self._pronunciation, self.config["frate"], len(cepstra))
        return Snapshot(self._mode, tokens, first, log_mel, cepstra, lattice, language)

    def snapshots(self) -> list[Snapshot]:
        """The last utterance, or each keyword hit in it. For training and evaluation, which score them later."""
        tokens = self._tokens()
        return [self._snapshot(part) for part in scoring_units(self._mode, tokens)]


def scoring_units(mode: Mode, tokens: tuple[Token, ...]) -> list[tuple[Token, ...]]:
    if mode == Mode.KEYWORD:
        return [(token,) for token in tokens if not token.filler]
    return [tokens] if any(not token.filler for token in tokens) else []


def language_scores(prob: Callable[[list[str]], int], words: Sequence[str], base: float) -> LanguageScores:
    sentence = ["<s>", *words, "</s>"]
    histories = (sentence[max(i - 2, 0) : i + 1][::-1] for i in range(1, len(sentence)))
    raw = [[prob(history[:order]) for order in (1, 2, 3)] for history in histories]
    log_probs = np.maximum(np.array(raw) * math.log(base), LOWEST_LOG_PROB)
    return LanguageScores((prob(["</s>"]), prob(["</s>", "<s>"])), log_probs)
