"""The stock decoder, with an exception in place of each call sequence that would crash the interpreter."""

from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import wraps
from pathlib import Path
from typing import Any

import pocketsphinx
from pocketsphinx import Decoder as Stock

from sphinx_confidence.acoustics.parameters import check_transitions
from sphinx_confidence.decoding.alignment import Alignment
from sphinx_confidence.decoding.buffers import Buffers

DEFAULT_SEARCH, TEXT_SEARCH, STATE_SEARCH = "_default", "_align", "_state_align"
SEARCH_KEYS = ("lm", "lmctl", "jsgf", "fsg", "keyphrase", "kws", "allphone")


class Phase(Enum):
    UNUSABLE = auto()
    NEW = auto()
    OPEN = auto()
    ENDED = auto()


def _when_usable(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def guarded(self: "GuardedDecoder", *args: Any, **kwargs: Any) -> Any:
        self._require_usable()
        return method(self, *args, **kwargs)

    return guarded


def _adds_search(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def guarded(self: "GuardedDecoder", name: str, *args: Any, **kwargs: Any) -> None:
        replacing = name == self._search
        self._prepare_change(method.__name__) if replacing else self._require_usable()
        if error := method(self, name, *args, **kwargs):  # three of these methods return their exception
            raise error
        self._decoded.discard(name)
        if replacing:  # stock has freed the old search, but still points to it
            Stock.activate_search(self, name)

    return guarded


class GuardedDecoder(Stock):
    _phase = Phase.UNUSABLE
    _search: str | None = None
    _whole: bool | None = None  # the `full_utt` of this utterance's audio
    _dictation = False  # whether this utterance has an n-gram search
    _changes = 0  # counts the calls after which the C side may have freed a result

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        given = len(args) == 1 and isinstance(args[0], pocketsphinx.Config)
        self._set_up(Stock.__init__, args[0] if given else pocketsphinx.Config(*args, **kwargs))

    def reinit(self, config: pocketsphinx.Config | None = None) -> None:
        if self.config is None:
            self._require_usable()
        self._before_change()
        self._set_up(Stock.reinit if self._phase != Phase.UNUSABLE else Stock.__init__, config or self.config)

    def reinit_feat(self, config: pocketsphinx.Config | None = None) -> None:
        self._require_closed("reinit_feat")
        try:
            super().reinit_feat(config)
        finally:
            self._read_feature_settings()

    def start_utt(self) -> None:
        self._require_usable()
        super().start_utt()
        self._phase, self._whole = Phase.OPEN, None
        self._dictation = self.get_lm(self._search) is not None
        self._changes += 1
        self._decoded.add(self._search)

    def process_raw(self, data: Any, no_search: bool = False, full_utt: bool = False) -> None:
        if self._accepts(len(data) >= 2, full_utt):
            for piece in self._buffers.pieces(data, False, full_utt, self._dictation):
                super().process_raw(piece, no_search, full_utt)
                self._after_input(piece, False, full_utt)

    def process_cep(self, data: Any, no_search: bool = False, full_utt: bool = False) -> None:
        if self._accepts(len(data) >= 4 * self.config["ceplen"], full_utt):
            for piece in self._buffers.pieces(data, True, full_utt, self._dictation):
                super().process_cep(bytearray(piece), no_search, full_utt)  # stock writes into its input
                self._after_input(piece, True, full_utt)

    def end_utt(self) -> None:
        self._require_usable()
        self._changes += 1
        try:
            super().end_utt()
        finally:
            if self._phase == Phase.OPEN:
                self._phase = Phase.ENDED

    def hyp(self) -> Any:
        return super().hyp() if self._has_result("hyp") else None

    def seg(self) -> Any:
        self._require_usable()
        segments = super().seg() if self._search in self._decoded else None
        return None if segments is None else list(segments)

    def get_prob(self) -> float:
        return super().get_prob() if self._has_result("get_prob") else 1.0

    def get_lattice(self) -> pocketsphinx.Lattice | None:
        return super().get_lattice() if self._has_lattice("get_lattice") else None

    def nbest(self) -> Iterator[pocketsphinx.Hypothesis | None] | None:
        paths = super().nbest() if self._has_lattice("nbest") else None
        return None if paths is None else self._while_valid(iter(paths), self._changes)

    def get_alignment(self) -> Alignment | None:
        self._require_usable()
        stock = super().get_alignment()
        return None if stock is None else Alignment(stock)

    def set_alignment(self, alignment: pocketsphinx.Alignment | None = None) -> None:
        self._prepare_change("set_alignment")
        if alignment is None and self._search not in self._decoded:
            raise RuntimeError("set_alignment() needs a result: decode the audio first")
        super().set_alignment(alignment.stock if isinstance(alignment, Alignment) else alignment)
        self._switch_to(STATE_SEARCH)

    def set_align_text(self, text: str) -> None:
        self._prepare_change("set_align_text")
        super().set_align_text(text)
        self._switch_to(TEXT_SEARCH)

    def activate_search(self, search_name: str | None = None) -> None:
        self._require_usable()
        self._before_change()
        super().activate_search(search_name)
        self._search = DEFAULT_SEARCH if search_name is None else search_name

    def remove_search(self, search_name: str) -> None:
        active = search_name == self._search
        self._prepare_change("remove_search") if active else self._require_usable()
        super().remove_search(search_name)
        self._changes += 1
        self._decoded.discard(search_name)
        self._search = None if active else self._search

    def current_search(self) -> str | None:
        """None if no search is active."""
        return self._search

    def add_word(self, word: str, phones: str, update: bool = True) -> None:
        if not word.strip() or not phones.strip():
            raise RuntimeError(f"Failed to add word {word!r}: give a word and at least one phone")
        self._prepare_change("add_word") if update else self._require_usable()
        super().add_word(word, phones, update)

    def load_dict(self, dict_path: str, fdict_path: str | None = None, _format: str | None = None) -> None:
        self._prepare_change("load_dict")
        super().load_dict(dict_path, fdict_path, _format)
        self._decoded.clear()  # their words were numbered by the old dictionary

    def get_cmn(self, update: bool = False) -> str:
        self._require_mean("get_cmn")
        return super().get_cmn(update)

    def set_cmn(self, cmn: str) -> None:
        self._require_mean("set_cmn")
        super().set_cmn(cmn)

    add_fsg = _adds_search(Stock.add_fsg)
    add_jsgf_file = _adds_search(Stock.add_jsgf_file)
    add_jsgf_string = _adds_search(Stock.add_jsgf_string)
    add_kws = _adds_search(Stock.add_kws)
    add_keyphrase = _adds_search(Stock.add_keyphrase)
    add_allphone_file = _adds_search(Stock.add_allphone_file)
    add_lm = _adds_search(Stock.add_lm)
    add_lm_file = _adds_search(Stock.add_lm_file)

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
    create_fsg = _when_usable(Stock.create_fsg)
    save_dict = _when_usable(Stock.save_dict)
    start_stream = _when_usable(Stock.start_stream)

    def _after_input(self, data: Any, is_cepstra: bool, whole: bool) -> None:
        """Called with each piece that the stock decoder has taken."""

    def _before_change(self) -> None:
        """The last chance to read the finished utterance's result."""

    def _set_up(self, initialise: Callable[..., None], config: pocketsphinx.Config) -> None:
        in_model = Path(config["hmm"] or "", "transition_matrices")
        if config["tmat"] or in_model.is_file():
            check_transitions(Path(config["tmat"] or in_model))
        self._phase, self._search = Phase.UNUSABLE, None
        self._changes += 1
        self._decoded: set[str | None] = set()  # the searches that hold a result
        initialise(self, config)
        self._phase = Phase.NEW
        if any(config[key] for key in SEARCH_KEYS):
            self._search = super().current_search()
        self._read_feature_settings()

    def _read_feature_settings(self) -> None:
        self._has_mean = self.config["cmn"] != "none"
        self._batch_only = self._has_mean and self.config["varnorm"]
        self._buffers = Buffers(self.config)

    def _switch_to(self, new_search: str) -> None:
        self._search = new_search
        self._decoded.discard(new_search)

    def _accepts(self, any_input: bool, full_utt: bool) -> bool:
        self._require_usable()
        if self._phase == Phase.ENDED:
            raise RuntimeError("The utterance has ended: call start_utt() before passing more audio")
        if not any_input or self._phase == Phase.NEW:  # before the first start_utt(), stock ignores audio too
            return False
        if self._batch_only and (not full_utt or self.config["cmn"] in ("live", "prior")):
            raise RuntimeError("varnorm needs a batch mean: pass the whole utterance with full_utt=True")
        if self._whole not in (None, bool(full_utt)):  # stock loses its place in the feature buffer, and overruns it
            raise RuntimeError("full_utt=True cannot share an utterance with streamed audio: call end_utt() first")
        self._whole = bool(full_utt)
        self._changes += 1
        return True

    def _has_result(self, method: str) -> bool:
        self._require_usable()
        if self._search == STATE_SEARCH:
            raise RuntimeError(f"{method}() has no result after set_alignment(): use get_alignment() or seg()")
        return self._search in self._decoded

    def _has_lattice(self, method: str) -> bool:
        # Stock would look for the last word up to a mark in its backpointer table that only end_utt() sets.
        if self._phase == Phase.OPEN and self._dictation:
            raise RuntimeError(f"{method}() needs a finished utterance in dictation: call end_utt() first")
        return self._has_result(method)

    def _while_valid(self, paths: Iterator[Any], changes: int) -> Iterator[Any]:
        end = object()
        while changes == self._changes:
            if (path := next(paths, end)) is end:
                return
            yield path
        raise RuntimeError("The decoder has moved on: copy what you need from nbest() before using it again")

    def _prepare_change(self, method: str) -> None:
        self._require_closed(method)
        self._before_change()
        self._changes += 1

    def _require_closed(self, method: str) -> None:
        self._require_usable()
        if self._phase == Phase.OPEN:
            raise RuntimeError(f"{method}() cannot change the decoder inside an utterance: call end_utt() first")

    def _require_mean(self, method: str) -> None:
        self._require_usable()
        if not self._has_mean:
            raise RuntimeError(f"{method}() needs a cepstral mean, but cmn is none")

    def _require_usable(self) -> None:
        if self._phase is Phase.UNUSABLE:
            raise RuntimeError("The decoder is not initialised: Decoder.__init__() or reinit() has not succeeded")
