"""The stock decoder's methods, each handed on to a `Guard`.

Users subclass the decoder, and any name that stock leaves free is theirs. So all our state and logic lives in the
guard, under the one attribute `_sphinx_confidence`, and the guard never calls a method that a subclass could override.
"""

import weakref
from collections.abc import Callable
from functools import wraps
from typing import Any, Generic, TypeVar

from pocketsphinx import Decoder as Stock

from sphinx_confidence.decoder.guard import Guard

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
        return getattr(self._sphinx_confidence, stock_method.__name__)(*args, **kwargs)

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
