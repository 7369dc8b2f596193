"""Starts a decoder as `transcribe`, `Listener` and the commands want it, or says why it cannot start.

PocketSphinx passes over many faults in a grammar or a list of keyphrases, and prints what it cannot parse. So these are
read here, and the decoder starts without a search and is then handed a clean one.
"""

import itertools
import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import pocketsphinx

from sphinx_confidence.decoding.decoder import Decoder
from sphinx_confidence.decoding.files import MODEL_PATHS
from sphinx_confidence.decoding.generic_oov import add_generic_oov
from sphinx_confidence.decoding.grammars import filler_test
from sphinx_confidence.decoding.guarded import DEFAULT_SEARCH, SEARCH_KEYS
from sphinx_confidence.decoding.hook import Hook
from sphinx_confidence.decoding.keyphrases import Keyphrase, parse_keyphrase, read_keyphrases
from sphinx_confidence.decoding.vocabulary import Vocabulary
from sphinx_confidence.decoding.word_list import as_path_or_lines, read_words
from sphinx_confidence.errors import InputError
from sphinx_confidence.options import split_options
from sphinx_confidence.search.grammars import Grammar, parse_fsg, read_jsgf
from sphinx_confidence.search.grammars.source import read_source

# Under a grammar, `bestpath` gives paths that stop before the end, and can take minutes.
GRAMMAR_DEFAULTS = {"bestpath": False}
# Stock's threshold misses many true hits. The verdict weeds out the false ones that this lets through.
# Stock also holds back hits in the last `kws_delay` frames, even once the audio has ended.
KEYPHRASE_DEFAULTS = {"kws_threshold": 1e-60, "kws_delay": 0}
# The searches that are read here, with the settings that each has unless the user gives others.
SEARCH_DEFAULTS: dict[str, Mapping[str, Any]] = {
    "jsgf": GRAMMAR_DEFAULTS,
    "fsg": GRAMMAR_DEFAULTS,
    "keyphrase": KEYPHRASE_DEFAULTS,
    "kws": KEYPHRASE_DEFAULTS,
}
MOST_WAYS = 16  # to say one keyphrase
START_STOCK = "import json, sys, pocketsphinx; pocketsphinx.Decoder(**json.load(sys.stdin))"
LOGGED_ERROR = re.compile(r'^(?:ERROR|FATAL): "[^"]*", line \d+: (.*)', re.MULTILINE)

AnyHook = TypeVar("AnyHook", bound=Hook)


def start_decoder(options: Mapping[str, Any]) -> Decoder:
    """A decoder of the caller's own. `options` are the keyword arguments of `Decoder`, and `words`.

    It corrects unless told not to.
    """
    return _start(Decoder, {"correct": True} | completed(options))


def start_hook(options: Mapping[str, Any]) -> Hook:
    """The same search as `start_decoder` gives, in a decoder that needs no confidence model."""
    ours, stock = split_options(completed(options))
    hook = _start(Hook, stock)
    if ours.generic_oov:
        add_generic_oov(hook)
    return hook


def completed(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options as plain values, with the defaults of their search."""
    plain = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in options.items()}
    if plain.get("words") is not None:
        plain["words"] = as_path_or_lines(plain["words"])
    for search, defaults in SEARCH_DEFAULTS.items():
        if plain.get(search):
            plain = {**defaults, **plain}
    return plain


def _start(kind: Callable[..., AnyHook], options: dict[str, Any]) -> AnyHook:
    search = _read_search(options)
    words = options.pop("words", None)
    listed = read_words(words) if words else []
    decoder = _construct(kind, options | {key: None for key in SEARCH_DEFAULTS if key in options})
    vocabulary = Vocabulary(decoder)
    if path := options.get("lm"):
        vocabulary.add_cased(path)
    if listed:
        vocabulary.add_listed(listed)
    if listed or vocabulary.variants:
        vocabulary.rebuild_dictation()
    if (path := options.get("lm") or options.get("lmctl")) and decoder.get_lm():
        vocabulary.require_shared_word(path)
    if isinstance(search, Grammar):
        decoder.use_grammar(DEFAULT_SEARCH, _spelled_grammar(search, vocabulary))
    elif search:
        decoder.use_keyphrases(DEFAULT_SEARCH, [way for phrase in search for way in _ways_to_say(phrase, vocabulary)])
    vocabulary.report_guesses()
    return decoder


def _read_search(options: Mapping[str, Any]) -> Grammar | list[Keyphrase] | None:
    searches = [key for key in SEARCH_KEYS if options.get(key)]
    if len(searches) > 1:
        raise InputError(f"the decoder runs one search. Give only one of {' and '.join(searches)}.")
    if path := options.get("jsgf"):
        return read_jsgf(path, options.get("toprule"))
    if path := options.get("fsg"):
        return parse_fsg(read_source(Path(path)), path=Path(path))
    if path := options.get("kws"):
        return read_keyphrases(Path(path))
    if options.get("keyphrase") not in (None, False):
        return [parse_keyphrase(options["keyphrase"], "the keyphrase")]
    return None


def _spelled_grammar(grammar: Grammar, vocabulary: Vocabulary) -> Grammar:
    spellings = {word: vocabulary.spelling(word, grammar.source) for word in grammar.written.words}
    fillers = frozenset(filter(filler_test(vocabulary.decoder), spellings.values()))
    spelled = replace(grammar.respelled(spellings), fillers=fillers)
    if not spelled.words:
        raise InputError(f"{grammar.source}: has no words, which leaves nothing to hear. Add some.")
    return spelled


def _ways_to_say(phrase: Keyphrase, vocabulary: Vocabulary) -> list[Keyphrase]:
    """Stock listens for one pronunciation of a phrase. So each that was given or guessed becomes a phrase."""
    words = [vocabulary.spelling(word, phrase.place) for word in phrase.words]
    ways = itertools.product(*(vocabulary.variants.get(word, [word]) for word in words))
    return [replace(phrase, words=way) for way in itertools.islice(ways, MOST_WAYS)]


def _construct(kind: Callable[..., AnyHook], options: Mapping[str, Any]) -> AnyHook:
    try:
        return kind(**{"loglevel": "FATAL", **options})
    except KeyError as error:
        raise InputError(f"{error.args[0]}. See PocketSphinx's list of configuration parameters.") from None
    except InputError:  # a damaged acoustic model is a RuntimeError too
        raise
    except RuntimeError as error:
        raise InputError(f"the decoder cannot start: {_logged_cause(options) or error}") from None


def _logged_cause(options: Mapping[str, Any]) -> str:
    """PocketSphinx only logs the cause, and its log belongs to the process. So fail once more in another."""
    known = pocketsphinx.Config()
    stock = {key: value for key, value in options.items() if key in known} | {"loglevel": "ERROR", "logfn": None}
    command = [sys.executable, "-P", "-c", START_STOCK]
    log = subprocess.run(command, input=json.dumps(stock), capture_output=True, text=True, errors="replace").stderr
    causes = list(dict.fromkeys(cause.strip(" .") for cause in LOGGED_ERROR.findall(log)))[-3:]
    named = [str(value) for key, value in stock.items() if key in MODEL_PATHS and value]
    return "; ".join(causes) + f". Check {', '.join(named) or 'the settings'}." if causes else ""
