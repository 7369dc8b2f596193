"""The guard of a decoder's cycle: starting and restarting it, its utterances, and its front end."""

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
from sphinx_confidence.decoder.tracker import Buffers, Chunk, chunk_of

MARKER_SEARCH = "_sphinx_confidence"  # outlives a failed `reinit()` only if stock gave up before freeing anything
STOCK_SEARCHES = ("lm", "lmctl", "jsgf", "fsg", "keyphrase", "kws", "allphone")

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


class CycleGuard:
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

    def _forget(self, search: str | None) -> None:
        self._stamps.pop(search, None)
        self._saved.pop(search, None)

    # The front end

    def get_cmn(self, update: bool = False) -> str:
        self._require_mean("get_cmn")
        return Stock.get_cmn(self.decoder, update)

    def set_cmn(self, cmn: str) -> None:
        self._require_mean("set_cmn")
        Stock.set_cmn(self.decoder, cmn)

    def start_stream(self) -> None:
        Stock.start_stream(self.decoder)

    def _require_mean(self, method: str) -> None:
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
