"""Stands between a program and the stock decoder, which some call sequences crash.

Where stock usually survives such a call, the guard does the nearest safe thing. Where it never does, the guard raises.

Users subclass the decoder, and any name that stock leaves free is theirs. So all our state and logic lives in the
guard, under the one attribute `_sphinx_confidence`, and the guard never calls a method that a subclass could override.
"""

import weakref
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, Generic, TypeVar

import pocketsphinx
from pocketsphinx import Decoder as Stock

from sphinx_confidence.decoder.cycle import STOCK_SEARCHES, CycleGuard, Phase, SavedResult
from sphinx_confidence.decoder.stock import Alignment, single_path_lattice

DEFAULT_SEARCH = "_default"
TEXT_SEARCH = "_align"
STATE_SEARCH = "_state_align"
SEARCH_KEYS = (*STOCK_SEARCHES, "sentences")


class Guard(CycleGuard):
    """A guard that also stands for the methods of results, searches and the dictionary."""

    # Results

    def hyp(self) -> Any:
        self._require_hypothesis("hyp")
        if saved := self._saved.get(self.search):
            return saved.hypothesis
        return Stock.hyp(self.decoder) if self.search in self._stamps else None

    def seg(self) -> Any:
        if saved := self._saved.get(self.search):
            return saved.segments
        segments = Stock.seg(self.decoder) if self.search in self._stamps else None
        return None if segments is None else list(segments)

    def get_prob(self) -> float:
        self._require_hypothesis("get_prob")
        if saved := self._saved.get(self.search):
            return saved.prob
        return Stock.get_prob(self.decoder) if self.search in self._stamps else 1.0

    def get_lattice(self) -> pocketsphinx.Lattice | None:
        self._require_hypothesis("get_lattice")
        if saved := self._saved.get(self.search):
            return saved.lattice
        if self._in_dictation():
            return single_path_lattice(Guard.seg(self) or [])
        return Stock.get_lattice(self.decoder) if self.search in self._stamps else None

    def nbest(self) -> Iterator[pocketsphinx.Hypothesis | None] | None:
        self._require_hypothesis("nbest")
        if self.search in self._saved or self._in_dictation():
            best = Guard.hyp(self)
            return iter([] if best is None else [best])
        paths = Stock.nbest(self.decoder) if self.search in self._stamps else None
        if paths is None:
            return None
        return self._while_valid(iter(paths), self.search, self._stamps[self.search], self.decoder)

    def get_alignment(self) -> Alignment | None:
        stock = Stock.get_alignment(self.decoder)
        return None if stock is None else Alignment(stock)

    def _in_dictation(self) -> bool:
        """Whether dictation is under way. Stock's lattice would then read up to a mark that only `end_utt()` sets."""
        return self.phase == Phase.OPEN and self._dictation

    def _while_valid(self, paths: Iterator[Any], search: str | None, stamp: object, _owner: Stock) -> Iterator[Any]:
        """The paths, until the search moves on. They lie in the decoder's memory, so this holds on to their owner."""
        end = object()
        while self._stamps.get(search) is stamp:
            path = next(paths, end)
            if path is end:
                return
            yield path
        raise RuntimeError("The search has moved on: copy what you need from nbest() before using it again")

    def _require_hypothesis(self, method: str) -> None:
        if self.search == STATE_SEARCH:
            raise RuntimeError(f"{method}() has no result after set_alignment(): use get_alignment() or seg()")

    # Searches

    def add_search(self, add: Callable[..., Any], name: str, *args: Any, **kwargs: Any) -> RuntimeError | None:
        """Stands for each `add_` method of a search. Three of them return their exception."""
        replacing = name == self.search
        if replacing:
            self._prepare_change(add.__name__)
        if error := add(self.decoder, name, *args, **kwargs):
            return error
        self._forget(name)
        if replacing:  # stock has freed the old search, but still points to it
            Stock.activate_search(self.decoder, name)
        return None

    def set_alignment(self, alignment: pocketsphinx.Alignment | None = None) -> None:
        self._prepare_change("set_alignment")
        if alignment is None and self.search not in self._stamps:
            raise RuntimeError("set_alignment() needs a result under this dictionary: decode the audio first")
        Stock.set_alignment(self.decoder, alignment.stock if isinstance(alignment, Alignment) else alignment)
        self.search = STATE_SEARCH
        self._forget(STATE_SEARCH)

    def set_align_text(self, text: str) -> None:
        self._prepare_change("set_align_text")
        Stock.set_align_text(self.decoder, text)
        self.search = TEXT_SEARCH
        self._forget(TEXT_SEARCH)

    def activate_search(self, search_name: str | None = None) -> None:
        self._before_change()
        Stock.activate_search(self.decoder, search_name)
        self.search = DEFAULT_SEARCH if search_name is None else search_name

    def remove_search(self, search_name: str) -> None:
        active = search_name == self.search
        if active:
            self._prepare_change("remove_search")
        Stock.remove_search(self.decoder, search_name)
        self._forget(search_name)
        if active:
            self.search = None

    def current_search(self) -> str | None:
        """The active search's name, or None if there is none."""
        return self.search

    def _prepare_change(self, method: str) -> None:
        self.require_usable()
        if self.phase == Phase.OPEN:
            raise RuntimeError(f"{method}() cannot change the search inside an utterance: call end_utt() first")
        self._before_change()

    # The dictionary

    def add_word(self, word: str, phones: str, update: bool = True) -> None:
        if not word.strip() or not phones.strip():
            raise RuntimeError(f"Failed to add word {word!r}: give a word and at least one phone")
        if update:
            self._between_utterances(lambda: Stock.add_word(self.decoder, word, phones, update))
        else:
            Stock.add_word(self.decoder, word, phones, update)

    def load_dict(self, dict_path: str, fdict_path: str | None = None, _format: str | None = None) -> None:
        self._between_utterances(lambda: self._load_dict(dict_path, fdict_path, _format))

    def _load_dict(self, *arguments: str | None) -> None:
        active = self.search
        if active is not None:  # else there is no way back from another search
            for search in self._stamps:
                Guard.activate_search(self, search)
                self._saved[search] = self._read_result()
            Guard.activate_search(self, active)
        self._stamps.clear()
        Stock.load_dict(self.decoder, *arguments)

    def _read_result(self) -> SavedResult:
        if self.search == STATE_SEARCH:
            return SavedResult(Guard.seg(self))
        return SavedResult(Guard.seg(self), Guard.hyp(self), self.get_prob(), self.get_lattice())


AnyGuard = TypeVar("AnyGuard", bound=Guard, covariant=True)


class Attached(Generic[AnyGuard]):
    """A descriptor that gives each decoder a guard of this class on first use, which may come before `__init__`."""

    def __init__(self, kind: type[AnyGuard]) -> None:
        self._kind = kind

    def __get__(self, decoder: Stock, _: type | None = None) -> AnyGuard:
        if decoder is None:
            raise AttributeError("only an instance has a guard")
        attributes = vars(decoder)
        if "_sphinx_confidence_guard" not in attributes:
            attributes["_sphinx_confidence_guard"] = self._kind()
        guard = attributes["_sphinx_confidence_guard"]
        # Weak, so that a dropped decoder is freed at once. Renewed, as the collector clears it before a `__del__`.
        guard.reference = weakref.ref(decoder)
        return guard


def _guarded(stock_method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(stock_method)
    def method(self: "GuardedDecoder", *args: Any, **kwargs: Any) -> Any:
        guard = self._sphinx_confidence
        if stock_method.__name__ not in ("reinit", "current_search"):
            guard.require_usable()
        return getattr(guard, stock_method.__name__)(*args, **kwargs)

    return method


def _when_usable(stock_method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(stock_method)
    def method(self: "GuardedDecoder", *args: Any, **kwargs: Any) -> Any:
        self._sphinx_confidence.require_usable()
        return stock_method(self, *args, **kwargs)

    return method


def _adds_search(stock_method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(stock_method)
    def method(self: "GuardedDecoder", name: str, *args: Any, **kwargs: Any) -> Any:
        self._sphinx_confidence.require_usable()
        return self._sphinx_confidence.add_search(stock_method, name, *args, **kwargs)

    return method


class GuardedDecoder(Stock):
    """`pocketsphinx.Decoder`, but no sequence of calls crashes the interpreter."""

    _sphinx_confidence: Attached[Guard] = Attached(Guard)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._sphinx_confidence.initialise(*args, **kwargs)

    activate_search = _guarded(Stock.activate_search)
    add_word = _guarded(Stock.add_word)
    current_search = _guarded(Stock.current_search)
    end_utt = _guarded(Stock.end_utt)
    get_alignment = _guarded(Stock.get_alignment)
    get_cmn = _guarded(Stock.get_cmn)
    get_lattice = _guarded(Stock.get_lattice)
    get_prob = _guarded(Stock.get_prob)
    hyp = _guarded(Stock.hyp)
    load_dict = _guarded(Stock.load_dict)
    nbest = _guarded(Stock.nbest)
    process_cep = _guarded(Stock.process_cep)
    process_raw = _guarded(Stock.process_raw)
    reinit = _guarded(Stock.reinit)
    reinit_feat = _guarded(Stock.reinit_feat)
    remove_search = _guarded(Stock.remove_search)
    seg = _guarded(Stock.seg)
    set_align_text = _guarded(Stock.set_align_text)
    set_alignment = _guarded(Stock.set_alignment)
    set_cmn = _guarded(Stock.set_cmn)
    start_stream = _guarded(Stock.start_stream)
    start_utt = _guarded(Stock.start_utt)

    add_allphone_file = _adds_search(Stock.add_allphone_file)
    add_fsg = _adds_search(Stock.add_fsg)
    add_jsgf_file = _adds_search(Stock.add_jsgf_file)
    add_jsgf_string = _adds_search(Stock.add_jsgf_string)
    add_keyphrase = _adds_search(Stock.add_keyphrase)
    add_kws = _adds_search(Stock.add_kws)
    add_lm = _adds_search(Stock.add_lm)
    add_lm_file = _adds_search(Stock.add_lm_file)

    create_fsg = _when_usable(Stock.create_fsg)
    get_fsg = _when_usable(Stock.get_fsg)
    get_in_speech = _when_usable(Stock.get_in_speech)
    get_kws = _when_usable(Stock.get_kws)
    get_lm = _when_usable(Stock.get_lm)
    get_logmath = _when_usable(Stock.get_logmath)
    lookup_word = _when_usable(Stock.lookup_word)
    n_frames = _when_usable(Stock.n_frames)
    parse_jsgf = _when_usable(Stock.parse_jsgf)
    read_fsg = _when_usable(Stock.read_fsg)
    read_jsgf = _when_usable(Stock.read_jsgf)
    save_dict = _when_usable(Stock.save_dict)
