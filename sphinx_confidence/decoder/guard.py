"""Stands between a program and the stock decoder, which some call sequences crash.

Where stock usually survives such a call, the guard does the nearest safe thing. Where it never does, the guard raises.
"""

import contextlib
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import pocketsphinx
from pocketsphinx import Config
from pocketsphinx import Decoder as Stock

from sphinx_confidence.acoustics.model import check_feature_settings, check_model
from sphinx_confidence.decoder.stock import Alignment, single_path_lattice
from sphinx_confidence.decoder.tracker import Buffers, Chunk, chunk_of

DEFAULT_SEARCH = "_default"
TEXT_SEARCH = "_align"
STATE_SEARCH = "_state_align"
MARKER_SEARCH = "_sphinx_confidence"  # outlives a failed `reinit()` only if stock gave up before freeing anything
STOCK_SEARCHES = ("lm", "lmctl", "jsgf", "fsg", "keyphrase", "kws", "allphone")
SEARCH_KEYS = (*STOCK_SEARCHES, "sentences")

logger = logging.getLogger(__name__)


class Phase(Enum):
    """Where a decoder is in its cycle of utterances."""

    UNUSABLE = auto()
    NEW = auto()
    OPEN = auto()
    ENDED = auto()


@dataclass(frozen=True)
class SavedResult:
    """A search's result, read while the dictionary that numbered its words was still loaded."""

    segments: list[pocketsphinx.Segment] | None
    hypothesis: pocketsphinx.Hypothesis | None = None
    prob: float = 1.0
    lattice: pocketsphinx.Lattice | None = None


class Guard:
    """One decoder's state. A method with a stock name stands for that method."""

    reference: Callable[[], Stock]  # set by the decoder

    def __init__(self) -> None:
        self.phase = Phase.UNUSABLE
        self.search: str | None = None
        self.config: Config = None  # in force; stock's attribute also shows one that it has refused or ignored
        self._reinit_config: Config = None  # what a bare `reinit()` reads
        self._stamps: dict[str | None, object] = {}  # of the searches that hold a result; a new one when it changes
        self._saved: dict[str | None, SavedResult] = {}
        self._postponed: list[Callable[[], None]] = []  # changes that wait for the end of the utterance
        self._whole_chunks: list[Chunk] = []  # this utterance's `full_utt` input
        self._streamed = False  # whether this utterance has other input
        self._dictation = False  # whether it has an n-gram search
        self._warned_late = False

    @property
    def decoder(self) -> Stock:
        """The decoder. Call it as `Stock.method(decoder)`, which passes by our methods and the user's."""
        return self.reference()

    def require_usable(self) -> None:
        if self.phase is Phase.UNUSABLE:
            raise RuntimeError("The decoder is not initialised: Decoder.__init__() or reinit() has not succeeded")

    # Starting and restarting

    def initialise(self, *args: Any, **kwargs: Any) -> None:
        """Stands for `Decoder.__init__`."""
        given = len(args) == 1 and isinstance(args[0], Config)
        config = args[0] if given else Config(*args, **kwargs)
        check_model(config)
        self.phase = Phase.UNUSABLE
        self._reinit_config = config
        Stock.__init__(self.decoder, config)
        self._reset(config)

    def reinit(self, config: Config | None = None) -> None:
        wanted = self._reinit_config if config is None else config
        if wanted is None:
            self.require_usable()
        if self.phase == Phase.UNUSABLE:
            self.initialise(wanted)
            return
        check_model(wanted)
        self._before_change()
        Stock.add_keyphrase(self.decoder, MARKER_SEARCH, "")
        try:
            Stock.reinit(self.decoder, config)
        except RuntimeError:
            if Stock.get_kws(self.decoder, MARKER_SEARCH) is None:
                self._salvage(wanted)
            else:
                Stock.remove_search(self.decoder, MARKER_SEARCH)
            raise
        self._reset(wanted)

    def reinit_feat(self, config: Config | None = None) -> None:
        self.require_usable()
        check_feature_settings(self.config)
        if self._has_input():
            self._postponed.append(lambda: self.reinit_feat(config))
            return
        if config is not None:  # stock's front end goes on reading the old one
            self._reinit_config = config
        Stock.reinit_feat(self.decoder, config)
        self._after_new_front_end()
        if self.phase == Phase.OPEN:
            self._after_start()

    def _salvage(self, config: Config) -> None:
        """Keeps what still loads after a `reinit()` that failed half way, so that the program can add the rest."""
        self.phase = Phase.UNUSABLE
        self._reinit_config = config
        for left_out in (STOCK_SEARCHES, (*STOCK_SEARCHES, "dict", "fdict")):
            with contextlib.suppress(RuntimeError), _changed(config, dict.fromkeys(left_out)):
                Stock.reinit(self.decoder, config)
                self._reset(config)
                return

    def _reset(self, config: Config) -> None:
        """Starts afresh, once stock has loaded everything anew."""
        self.phase = Phase.NEW
        self.config = config
        self._reinit_config = config
        self.search = Stock.current_search(self.decoder) if any(config[key] for key in STOCK_SEARCHES) else None
        self._stamps.clear()
        self._saved.clear()
        self._postponed.clear()
        self._after_new_front_end()

    def _after_new_front_end(self) -> None:
        if warp := self.config["warp_params"]:
            # Stock skips the parameters that this process gave it last, even if it has switched warping off since.
            with _changed(self.config, {"warp_params": warp + " "}):
                Stock.reinit_feat(self.decoder)
            Stock.reinit_feat(self.decoder)
        self._has_mean = self.config["cmn"] != "none"
        self._batch_only = self._has_mean and self.config["varnorm"]
        self._buffers = Buffers(self.config)

    # Utterances

    def start_utt(self) -> None:
        self.require_usable()
        Stock.start_utt(self.decoder)
        self.phase = Phase.OPEN
        self._whole_chunks = []
        self._streamed = False
        self._dictation = Stock.get_lm(self.decoder) is not None
        self._forget(self.search)
        self._stamps[self.search] = object()
        self._after_start()

    def process_raw(self, data: Any, no_search: bool = False, full_utt: bool = False) -> None:
        self._process(chunk_of(data, is_cepstra=False, whole=bool(full_utt)), no_search)

    def process_cep(self, data: Any, no_search: bool = False, full_utt: bool = False) -> None:
        self._process(chunk_of(data, is_cepstra=True, whole=bool(full_utt)), no_search)

    def end_utt(self) -> None:
        self.require_usable()
        try:
            self._end()
        finally:
            while self._postponed:
                try:
                    self._postponed.pop(0)()
                except RuntimeError as error:
                    logger.warning("A change that waited for the end of the utterance failed: %s", error)

    def _end(self) -> None:
        if self.phase == Phase.OPEN:
            self.phase = Phase.ENDED
            self._whole_chunks = []
            self._stamps[self.search] = object()
        Stock.end_utt(self.decoder)

    def _abandon(self) -> None:
        """Ends the utterance, and drops its result."""
        with contextlib.suppress(RuntimeError):  # an alignment that has not reached its end
            self._end()
        self._forget(self.search)

    def _process(self, chunk: Chunk, no_search: bool) -> None:
        self.require_usable()
        if self.phase != Phase.OPEN:
            if not self._warned_late:
                logger.warning("Audio outside an utterance is ignored: call start_utt() first")
            self._warned_late = True
            return
        if self._buffers.is_empty(chunk):
            return
        if self._batch_only and (not chunk.whole or self.config["cmn"] in ("live", "prior")):
            raise RuntimeError("varnorm needs a batch mean: pass the whole utterance with full_utt=True")
        if chunk.whole and not self._streamed:
            self._whole_chunks.append(chunk)
            self._feed(chunk, no_search)
            return
        # Given both kinds of input, stock loses its place in the feature buffer. So all of it is streamed.
        earlier = self._whole_chunks
        if earlier:
            self._abandon()
            self.start_utt()
        self._streamed = True
        for each in [*earlier, chunk]:
            self._feed(replace(each, whole=False), no_search)

    def _feed(self, chunk: Chunk, no_search: bool) -> None:
        self._stamps[self.search] = object()
        for part in self._buffers.safe_parts(chunk, self._dictation):
            if part.is_cepstra:
                Stock.process_cep(self.decoder, bytearray(part.data), no_search, part.whole)  # writes into its input
            else:
                Stock.process_raw(self.decoder, part.data, no_search, part.whole)
            self._after_input(part)

    def _has_input(self) -> bool:
        return self.phase == Phase.OPEN and (self._streamed or bool(self._whole_chunks))

    # Results

    def hyp(self) -> Any:
        self._require_hypothesis("hyp")
        if saved := self._saved.get(self.search):
            return saved.hypothesis
        return Stock.hyp(self.decoder) if self.search in self._stamps else None

    def seg(self) -> Any:
        self.require_usable()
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
        self.require_usable()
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
        self.require_usable()
        if self.search == STATE_SEARCH:
            raise RuntimeError(f"{method}() has no result after set_alignment(): use get_alignment() or seg()")

    def _forget(self, search: str | None) -> None:
        self._stamps.pop(search, None)
        self._saved.pop(search, None)

    # Searches

    def add_search(self, add: Callable[..., Any], name: str, *args: Any, **kwargs: Any) -> RuntimeError | None:
        """Stands for each `add_` method of a search. Three of them return their exception."""
        self.require_usable()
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
        self.require_usable()
        self._before_change()
        Stock.activate_search(self.decoder, search_name)
        self.search = DEFAULT_SEARCH if search_name is None else search_name

    def remove_search(self, search_name: str) -> None:
        self.require_usable()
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
        self.require_usable()
        if not word.strip() or not phones.strip():
            raise RuntimeError(f"Failed to add word {word!r}: give a word and at least one phone")
        if update:
            self._between_utterances(lambda: Stock.add_word(self.decoder, word, phones, update))
        else:
            Stock.add_word(self.decoder, word, phones, update)

    def load_dict(self, dict_path: str, fdict_path: str | None = None, _format: str | None = None) -> None:
        self.require_usable()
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

    def _between_utterances(self, change: Callable[[], None]) -> None:
        """Makes a change that rebuilds the searches, once that frees nothing which an open utterance is using."""
        if self._has_input():
            self._postponed.append(lambda: self._between_utterances(change))
        elif self.phase == Phase.OPEN:
            self._abandon()
            try:
                change()
            finally:
                self.start_utt()
        else:
            self._before_change()
            change()

    # The front end

    def get_cmn(self, update: bool = False) -> str:
        self._require_mean("get_cmn")
        return Stock.get_cmn(self.decoder, update)

    def set_cmn(self, cmn: str) -> None:
        self._require_mean("set_cmn")
        Stock.set_cmn(self.decoder, cmn)

    def start_stream(self) -> None:
        self.require_usable()
        Stock.start_stream(self.decoder)

    def _require_mean(self, method: str) -> None:
        self.require_usable()
        if not self._has_mean:
            raise RuntimeError(f"{method}() needs a cepstral mean, but cmn is none")

    # For subclasses

    def _after_start(self) -> None:
        """An utterance is open, and has no input yet."""

    def _after_input(self, chunk: Chunk) -> None:
        """Called with each chunk that the stock decoder has taken."""

    def _before_change(self) -> None:
        """The last chance to read the finished utterance's result."""


@contextlib.contextmanager
def _changed(config: Config, changes: dict[str, str | None]) -> Iterator[None]:
    before = {key: config[key] for key in changes}
    try:
        for key, value in changes.items():
            config[key] = value
        yield
    finally:
        for key, value in before.items():
            config[key] = value
