"""A decoder that remembers its features, and detaches them with its result as snapshots."""

from collections.abc import Callable, Iterable, Sequence
from math import inf
from typing import Any

from pocketsphinx import Config
from pocketsphinx import Decoder as Stock

from sphinx_confidence.acoustics.frontend import Filterbank
from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.decoder.cycle import Phase
from sphinx_confidence.decoder.guard import DEFAULT_SEARCH, STATE_SEARCH, TEXT_SEARCH, Attached, Guard, GuardedDecoder
from sphinx_confidence.decoder.keyphrases import Keyphrase, best_pronunciations, keyphrase_file
from sphinx_confidence.decoder.language import in_nats, language_of, signature
from sphinx_confidence.decoder.searches import JsgfText, SearchGrammars, stock_fsg
from sphinx_confidence.decoder.stock import read_lattice
from sphinx_confidence.decoder.tracker import Chunk, FeatureTracker
from sphinx_confidence.grammars.grammar import Grammar
from sphinx_confidence.lexicon.text import base_word
from sphinx_confidence.measures.evidence import ModelParts, Search
from sphinx_confidence.records import Mode
from sphinx_confidence.search.dictation import ngram_log_probs
from sphinx_confidence.search.grammar import GrammarSearch
from sphinx_confidence.snapshot import LanguageScores, Lattice, Pronunciation, Snapshot, Token

# Frames around a keyword hit. PocketSphinx reports a hit ten frames late, so it scores the same whenever it is read.
BEFORE_HIT = 100
AFTER_HIT = 8


class Observer(Guard):
    """A guard that also follows the decoder's features, and takes snapshots."""

    def __init__(self) -> None:
        super().__init__()
        self.keep_samples = False  # whether snapshots hold the audio; it applies from the next new front end
        self.mode = Mode.DICTATION  # of the latest utterance
        self.guessed: set[str] = set()  # the added words whose phones are guesses
        self._pronunciations: dict[str, str] = {}
        self._grammars = SearchGrammars()
        self._own_keyphrases: set[str] = set()  # the searches from `use_keyphrases`
        self._second_searches: dict[str | None, Search] = {}
        self._searched_with: ModelParts | None = None  # what those were made for
        self._added: dict[str, float] = {}  # words, each with the least log probability that the second search gives it

    def get_cmn(self, update: bool = False) -> str:
        mean = super().get_cmn(update)
        if update:
            self.tracker.update_mean()
        return mean

    def set_cmn(self, cmn: str) -> None:
        super().set_cmn(cmn)
        self.tracker.set_mean(cmn)

    def start_stream(self) -> None:
        super().start_stream()
        self.tracker.forget_noise()

    def add_search(self, add: Callable[..., Any], name: str, *args: Any, **kwargs: Any) -> RuntimeError | None:
        error = super().add_search(add, name, *args, **kwargs)
        if not error:
            self._grammars.note(name, JsgfText.given_to(add, *args, *kwargs.values()))
            self._own_keyphrases.discard(name)
            self._second_searches.pop(name, None)
        return error

    def add_word(self, word: str, phones: str, update: bool = True) -> None:
        super().add_word(word, phones, update)
        self._added.setdefault(base_word(word), -inf)
        self._second_searches.clear()

    def favour_words(self, words: Iterable[str], log_prob: float) -> None:
        self._added |= dict.fromkeys(words, log_prob)
        self._second_searches.clear()

    def set_align_text(self, text: str) -> None:
        super().set_align_text(text)
        self._grammars.note(TEXT_SEARCH, None)

    def remove_search(self, search_name: str) -> None:
        super().remove_search(search_name)
        self._grammars.note(search_name, None)

    def use_grammar(self, name: str, grammar: Grammar) -> None:
        self._prepare_change("use_grammar")
        self.add_search(Stock.add_fsg, name, stock_fsg(self.decoder, name, grammar))
        self._grammars.note(name, grammar)
        self.activate_search(name)

    def use_keyphrases(self, name: str, phrases: Sequence[Keyphrase]) -> None:
        self._prepare_change("use_keyphrases")
        with keyphrase_file(phrases) as path:
            if error := self.add_search(Stock.add_kws, name, path):
                raise error
        self._own_keyphrases.add(name)
        self.activate_search(name)

    def active_grammar(self) -> Grammar | None:
        self.require_usable()
        return self._grammars.of(self.decoder, self.search)

    def second_search(self, mdef: ModelDefinition, parts: ModelParts) -> Search:
        """Returns the second search that goes with the active search. It is made once."""
        if parts is not self._searched_with:
            self._searched_with = parts
            self._second_searches.clear()
        if self.search not in self._second_searches:
            self._second_searches[self.search] = self._new_second_search(mdef, parts)
        return self._second_searches[self.search]

    def search_mode(self) -> Mode:
        """Returns the kind of the active search."""
        self.require_usable()
        if self.search in (TEXT_SEARCH, STATE_SEARCH):
            return Mode.ALIGN
        if Stock.get_lm(self.decoder):
            return Mode.DICTATION
        if Stock.get_fsg(self.decoder):
            return Mode.GRAMMAR
        return Mode.ALLPHONE if Stock.get_kws(self.decoder) is None else Mode.KEYWORD

    def pronunciation(self, word: str) -> str | None:
        """Returns the word's phones. They are remembered, as every stock `lookup_word` that succeeds leaks them."""
        if word not in self._pronunciations and (phones := Stock.lookup_word(self.decoder, word)):
            self._pronunciations[word] = phones
        return self._pronunciations.get(word)

    def tokens(self) -> tuple[Token, ...]:
        """Returns the stock segments of the utterance in hand, with their pronunciations."""
        hypothesis = None if self.search == STATE_SEARCH else Guard.hyp(self)
        spoken = set(hypothesis.hypstr.split()) if hypothesis else set()
        tokens = []
        for seg in Guard.seg(self) or ():
            phones = self._phones_of(seg.word)
            filler = all(phone == "SIL" or phone[0] == "+" for word in phones for phone in word)
            if self.mode != Mode.KEYWORD and hypothesis:
                filler |= base_word(seg.word) not in spoken and seg.word not in spoken
            tokens.append(Token(seg.word, seg.start_frame, seg.end_frame, seg.prob, phones, filler))
        return best_pronunciations(tokens) if self.search in self._own_keyphrases else tuple(tokens)

    def snapshot(self, tokens: tuple[Token, ...], after_hit: int = AFTER_HIT) -> Snapshot:
        """Returns the tokens with their features. In keyword search they are one hit, with a window around it."""
        tracker = self._utterance_tracker
        log_mel, cepstra = tracker.features()
        window = slice(0, None)
        if self.mode == Mode.KEYWORD:
            start = tokens[0].start_frame - BEFORE_HIT - tracker.first_frame
            stop = tokens[0].end_frame + 1 + after_hit - tracker.first_frame
            window = slice(max(start, 0), max(stop, 0))
        dictation = self.mode == Mode.DICTATION
        return Snapshot(
            mode=self.mode,
            tokens=tokens,
            first_frame=tracker.first_frame + window.start,
            log_mel=log_mel[window],
            cepstra=cepstra[window],
            lattice=self._lattice(len(cepstra)) if dictation else None,
            language=self._language_scores(tokens) if dictation else None,
            samples=tracker.samples(window),
        )

    def _new_second_search(self, mdef: ModelDefinition, parts: ModelParts) -> Search:
        mode = self.search_mode()
        if mode == Mode.DICTATION:
            return language_of(Stock.get_lm(self.decoder), self.config, self.pronunciation, mdef, parts, self._added)
        if mode == Mode.GRAMMAR and (grammar := self.active_grammar()):
            return GrammarSearch(grammar, self.pronunciation, mdef, self._added, self.guessed)
        return None

    def _phones_of(self, segment_word: str) -> tuple[Pronunciation, ...]:
        if self.mode == Mode.ALLPHONE:
            return ((segment_word,),)
        found = map(self.pronunciation, segment_word.split())
        return tuple(tuple(phones.split()) for phones in found if phones)

    def _language_scores(self, tokens: tuple[Token, ...]) -> LanguageScores:
        words = [base_word(token.word) for token in tokens if not token.filler]
        prob = Stock.get_lm(self.decoder).prob
        return LanguageScores(signature(prob), ngram_log_probs(in_nats(prob, self.config["logbase"]), words))

    def _lattice(self, frames: int) -> Lattice | None:
        if self.phase != Phase.ENDED or not self.config["bestpath"]:  # every posterior would be 1
            return None
        stock = self.get_lattice()
        return read_lattice(stock, self.pronunciation, self.config["frate"], frames) if stock else None

    def _reset(self, config: Config) -> None:
        self._pronunciations.clear()
        self._second_searches.clear()
        self._added.clear()
        self.guessed.clear()
        self._grammars = SearchGrammars()
        self._grammars.note(DEFAULT_SEARCH, JsgfText.of_file(config["jsgf"]) if config["jsgf"] else None)
        self._own_keyphrases.clear()
        super()._reset(config)

    def _load_dict(self, *arguments: str | None) -> None:
        self._pronunciations.clear()
        self._second_searches.clear()
        super()._load_dict(*arguments)

    def _after_new_front_end(self) -> None:
        super()._after_new_front_end()
        self.tracker = FeatureTracker(self.config, Filterbank.from_config(self.config), self.keep_samples)

    def _after_start(self) -> None:
        self.mode = self.search_mode()
        self._utterance_tracker = self.tracker  # stays with the result when reinit_feat() makes a new one
        self.tracker.start()

    def _after_input(self, chunk: Chunk) -> None:
        self.tracker.add(chunk)

    def _end(self) -> None:
        if self.phase == Phase.OPEN:
            self.tracker.end()
        super()._end()


class SnapshotDecoder(GuardedDecoder):
    """The decoder of training and evaluation, which score its snapshots later."""

    _sphinx_confidence: Attached[Observer] = Attached(Observer)

    def search_mode(self) -> Mode:
        """Returns the kind of the active search."""
        return self._sphinx_confidence.search_mode()

    def use_grammar(self, name: str, grammar: Grammar) -> None:
        """Adds the grammar as a search, and activates it. Its words must be in the dictionary."""
        self._sphinx_confidence.use_grammar(name, grammar)

    def use_keyphrases(self, name: str, phrases: Sequence[Keyphrase]) -> None:
        """As `use_grammar`. Phrases that differ only in their variants, such as `a(2)`, give one word in a result."""
        self._sphinx_confidence.use_keyphrases(name, phrases)

    def active_grammar(self) -> Grammar | None:
        """Returns the active search's grammar. None for another kind of search, and for a grammar past our limits."""
        return self._sphinx_confidence.active_grammar()

    def favour_words(self, words: Iterable[str], log_prob: float) -> None:
        """Has dictation's second search give these words at least this log probability, after any words."""
        self._sphinx_confidence.favour_words(words, log_prob)

    def note_guess(self, word: str) -> None:
        """Tells the confidences that the phones just added for this word are guesses."""
        self._sphinx_confidence.guessed.add(word)

    def second_search(self, mdef: ModelDefinition, parts: ModelParts) -> Search:
        """Returns what the second search needs of the active search."""
        return self._sphinx_confidence.second_search(mdef, parts)

    def snapshots(self) -> list[Snapshot]:
        """Returns a snapshot of the last utterance, or of each keyword hit in it."""
        observer = self._sphinx_confidence
        return [observer.snapshot(unit) for unit in scoring_units(observer.mode, observer.tokens())]


def scoring_units(mode: Mode, tokens: tuple[Token, ...]) -> list[tuple[Token, ...]]:
    """Returns what is scored together: each keyword hit, or else the whole utterance if it has a word."""
    if mode == Mode.KEYWORD:
        return [(token,) for token in tokens if not token.filler]
    return [tokens] if any(not token.filler for token in tokens) else []
