"""Starts a decoder for a set of options, or says why it cannot start. Each thread keeps its last few.

PocketSphinx passes over many faults in a grammar or a list of keyphrases, and prints what it cannot parse. So these
are read here, and the decoder starts without a search and is then handed a clean one.
"""

import json
import os
import re
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import pocketsphinx

from sphinx_confidence.confidence.modelfile import has_open_search
from sphinx_confidence.decoder.decoder import Decoder
from sphinx_confidence.decoder.guard import DEFAULT_SEARCH, SEARCH_KEYS
from sphinx_confidence.decoder.keyphrases import Keyphrase, parse_keyphrase, read_keyphrases
from sphinx_confidence.decoder.language import add_generic_oov
from sphinx_confidence.decoder.observer import SnapshotDecoder
from sphinx_confidence.decoder.searches import (
    GRAMMAR_DEFAULTS,
    GRAMMAR_KEYS,
    ignored_phrases,
    read_grammar,
    sentence_sources,
    without_own_search,
)
from sphinx_confidence.decoder.vocabulary import DecoderVocabulary, as_path_or_lines, read_words
from sphinx_confidence.grammars.grammar import Grammar
from sphinx_confidence.grammars.jsgf import is_jsgf_text, jsgf_files
from sphinx_confidence.options import split_options
from sphinx_confidence.records import InputError

MODEL_PATHS = frozenset(
    {"hmm", "featparams", "mdef", "senmgau", "tmat", "mean", "var", "mixw", "sendump", "mllr", "lda", "dict", "fdict"}
    | {"lm", "lmctl", "fsg", "jsgf", "kws", "allphone", "words", "sentences", "confidence_model"}
)
# Stock's threshold misses many true hits. The verdict weeds out the false ones that this lets through.
# Stock also holds back hits in the last `kws_delay` frames, even once the audio has ended.
KEYPHRASE_DEFAULTS = {"kws_threshold": 1e-60, "kws_delay": 0}
# The searches that are read here, with the settings that each has unless the user gives others.
SEARCH_DEFAULTS: dict[str, Mapping[str, Any]] = {
    **dict.fromkeys(GRAMMAR_KEYS, GRAMMAR_DEFAULTS),
    "keyphrase": KEYPHRASE_DEFAULTS,
    "kws": KEYPHRASE_DEFAULTS,
}
# An open second search finds the words itself, so stock need only give it a start: one pass, with few paths.
# A low `maxwpf` is no way to save more: it can prune the sentence's start, and then there is no result.
QUICK_DICTATION = {"fwdflat": False, "maxhmmpf": 1200, "wbeam": 1e-20}
# With any of these, the search is another than the one that those settings were tried on.
NOT_QUICK = (*SEARCH_KEYS, "sentences", *QUICK_DICTATION, "hmm", "fwdtree", "bestpath", "beam", "pbeam", "maxwpf")
START_STOCK = "import json, sys, pocketsphinx; pocketsphinx.Decoder(**json.load(sys.stdin))"
LOGGED_ERROR = re.compile(r'^(?:ERROR|FATAL): "[^"]*", line \d+: (.*)', re.MULTILINE)
DECODERS_KEPT = 3  # a decoder with the default language model takes 90 MB

AnyDecoder = TypeVar("AnyDecoder", bound=SnapshotDecoder)
Started = TypeVar("Started")

_local = threading.local()  # Dask's workers, and users' programs, may have several threads


def decoder_for(options: Mapping[str, Any]) -> Decoder:
    """Returns a decoder that later callers share: reset its front end, and leave its search and dictionary as found."""
    plain = with_defaults(options)
    return cached_decoder(fingerprint(plain), lambda: start_decoder(plain))


def cached_decoder(key: str, start: Callable[[], Started]) -> Started:
    """Returns this thread's decoder for the key. The one unused for longest makes room for a new one."""
    cache = vars(_local).setdefault("decoders", {})
    cache[key] = cache.pop(key) if key in cache else start()
    if len(cache) > DECODERS_KEPT:
        del cache[next(iter(cache))]
    return cache[key]


def start_decoder(options: Mapping[str, Any]) -> Decoder:
    """Returns a new decoder. `options` are the keyword arguments of `Decoder`, and `words`.

    It corrects unless told not to.
    """
    return _start(Decoder, {"correct": True} | with_defaults(quickened(options)))


def quickened(options: Mapping[str, Any]) -> Mapping[str, Any]:
    """Returns the options with `QUICK_DICTATION`, if an open second search is to choose the words."""
    ours = split_options({"correct": True, **options})[0]
    if ours.correct and not ours.generic_oov and takes_quick_settings(options) and has_open_search(ours):
        return {**options, **QUICK_DICTATION}
    return options


def takes_quick_settings(options: Mapping[str, Any]) -> bool:
    """Returns whether these options dictate with the bundled models, and leave the passes to us."""
    return options.get("lm", True) is not None and all(options.get(key) is None for key in NOT_QUICK)


def start_snapshot_decoder(options: Mapping[str, Any]) -> SnapshotDecoder:
    """Returns a decoder with the same search as `start_decoder` gives, which needs no confidence model."""
    ours, stock = split_options(with_defaults(options))
    decoder = _start(SnapshotDecoder, stock)
    if ours.generic_oov:
        add_generic_oov(decoder)
    return decoder


def with_defaults(options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the options as plain values, with the defaults of their search."""
    plain = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in options.items()}
    if plain.get("words") is not None:
        plain["words"] = as_path_or_lines(plain["words"])
    if plain.get("ignore") is not None:
        plain["ignore"] = ignored_phrases(plain["ignore"])
    for search, defaults in SEARCH_DEFAULTS.items():
        if plain.get(search):
            plain = {**defaults, **plain}
    return plain


def _start(kind: Callable[..., AnyDecoder], options: dict[str, Any]) -> AnyDecoder:
    search = _read_search(options)
    words = options.pop("words", None)
    listed = read_words(words) if words else []
    decoder = _construct(kind, without_own_search(options))
    vocabulary = DecoderVocabulary(decoder)
    if path := options.get("lm"):
        vocabulary.add_cased(path)
    if listed:
        vocabulary.add_listed(listed)
    if listed or vocabulary.variants:
        vocabulary.rebuild_dictation()
    if (path := options.get("lm") or options.get("lmctl")) and decoder.get_lm():
        vocabulary.require_shared_word(path)
    if isinstance(search, Grammar):
        decoder.use_grammar(DEFAULT_SEARCH, vocabulary.spelled_grammar(search))
    elif search:
        decoder.use_keyphrases(DEFAULT_SEARCH, [way for phrase in search for way in vocabulary.ways_to_say(phrase)])
    vocabulary.report_guesses()
    return decoder


def _read_search(options: Mapping[str, Any]) -> Grammar | list[Keyphrase] | None:
    if grammar := read_grammar(options):
        return grammar
    if path := options.get("kws"):
        return read_keyphrases(Path(path))
    if options.get("keyphrase") not in (None, False):
        return [parse_keyphrase(options["keyphrase"], "the keyphrase")]
    return None


def _construct(kind: Callable[..., AnyDecoder], options: Mapping[str, Any]) -> AnyDecoder:
    try:
        return kind(**{"loglevel": "FATAL", **options})
    except KeyError as error:
        raise InputError(f"{error.args[0]}. See PocketSphinx's list of configuration parameters.") from None
    except InputError:  # a damaged acoustic model is a RuntimeError too
        raise
    except RuntimeError as error:
        raise InputError(f"the decoder cannot start: {_logged_cause(options) or error}") from None


def _logged_cause(options: Mapping[str, Any]) -> str:
    """Returns why stock fails. It only logs that, and its log belongs to the process, so it fails again in another."""
    known = pocketsphinx.Config()
    stock = {key: value for key, value in options.items() if key in known} | {"loglevel": "ERROR", "logfn": None}
    command = [sys.executable, "-P", "-c", START_STOCK]
    log = subprocess.run(command, input=json.dumps(stock), capture_output=True, text=True, errors="replace").stderr
    causes = list(dict.fromkeys(cause.strip(" .") for cause in LOGGED_ERROR.findall(log)))[-3:]
    named = [str(value) for key, value in stock.items() if key in MODEL_PATHS and value]
    return "; ".join(causes) + f". Check {', '.join(named) or 'the settings'}." if causes else ""


def fingerprint(options: Mapping[str, Any]) -> str:
    """Returns a text that changes when an option does, or its default, or a file that the decoder reads for it."""
    stamps = [file_stamp(file) for file in model_files(options)]
    return json.dumps([with_defaults(options), stamps], sort_keys=True, default=str)


def model_files(options: Mapping[str, Any]) -> list[Path]:
    """Returns the files that a decoder with these options reads, with those that its grammar imports."""
    return [file for key, value in sorted(options.items()) for file in files_of_option(key, value)]


def files_of_option(key: str, value: Any) -> list[Path]:
    """Returns the existing files that an option names. There are none for an option that is no path."""
    if key == "sentences" and value:
        return [file for file in sentence_sources(value) if isinstance(file, Path) and os.path.isfile(file)]  # noqa: PTH113
    if key not in MODEL_PATHS or not value or not isinstance(value, str | os.PathLike):
        return []
    if key == "jsgf" and is_jsgf_text(value):
        return jsgf_files(value)
    files = [file for file in files_at(Path(value)) if file.is_file()]
    return jsgf_files(Path(value)) if key == "jsgf" and files else files


def files_at(path: Path) -> list[Path]:
    """Returns the files of a folder, such as an acoustic model, or else the path itself."""
    return sorted(file for file in path.iterdir() if file.is_file()) if path.is_dir() else [path]


def file_stamp(path: Path) -> tuple[str, int, int]:
    """Returns a value that changes when the file does."""
    status = path.stat()
    return str(path.absolute()), status.st_size, status.st_mtime_ns
