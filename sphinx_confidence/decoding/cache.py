"""A decoder for a set of options, started once in each process, or an error that says why it cannot start."""

import json
import os
import re
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pocketsphinx

import sphinx_confidence
from sphinx_confidence.errors import InputError

if TYPE_CHECKING:
    from sphinx_confidence import Decoder

MODEL_PATHS = frozenset(
    {"hmm", "featparams", "mdef", "senmgau", "tmat", "mean", "var", "mixw", "sendump", "mllr", "lda", "dict", "fdict"}
    | {"lm", "lmctl", "fsg", "jsgf", "kws", "allphone", "confidence_model"}
)
KEPT = 3  # a decoder with the default language model takes 90 MB
START_STOCK = "import json, sys, pocketsphinx; pocketsphinx.Decoder(**json.load(sys.stdin))"
LOGGED_ERROR = re.compile(r'^(?:ERROR|FATAL): "[^"]*", line \d+: (.*)', re.MULTILINE)

Started = TypeVar("Started")

_local = threading.local()  # Dask's workers, and users' programs, may have several threads


def decoder_for(options: Mapping[str, Any]) -> "Decoder":
    """The decoder is shared with later callers: reset its front end, and leave its search and dictionary as found."""
    return shared(fingerprint(options), lambda: _start(options))


def shared(key: str, start: Callable[[], Started]) -> Started:
    """This thread's decoder for the key. The one that has gone unused for longest makes room for a new one."""
    cache = vars(_local).setdefault("decoders", {})
    cache[key] = cache.pop(key) if key in cache else start()
    if len(cache) > KEPT:
        del cache[next(iter(cache))]
    return cache[key]


def model_files(options: Mapping[str, Any]) -> list[Path]:
    """The files that a decoder with these options reads."""
    paths = [Path(value) for key, value in sorted(options.items()) if key in MODEL_PATHS and value]
    return [file for path in paths for file in files_at(path) if file.is_file()]


def files_at(path: Path) -> list[Path]:
    """An acoustic model is a folder of files."""
    return sorted(file for file in path.iterdir() if file.is_file()) if path.is_dir() else [path]


def fingerprint(options: Mapping[str, Any]) -> str:
    """Changes when an option does, or a file that one names."""
    return json.dumps([options, [file_stamp(file) for file in model_files(options)]], sort_keys=True, default=str)


def file_stamp(path: Path) -> tuple[str, int, int]:
    status = path.stat()
    return str(path.absolute()), status.st_size, status.st_mtime_ns


def _start(options: Mapping[str, Any]) -> "Decoder":
    plain = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in options.items()}
    try:
        decoder = sphinx_confidence.Decoder(**{"loglevel": "FATAL", **plain})
    except KeyError as error:
        raise InputError(f"{error.args[0]}. See PocketSphinx's list of configuration parameters.") from None
    except RuntimeError as error:
        raise InputError(f"the decoder cannot start: {_logged_cause(plain) or error}") from None
    _check_keyphrases(decoder)
    return decoder


def _logged_cause(options: Mapping[str, Any]) -> str:
    """PocketSphinx only logs the cause, and its log belongs to the process. So fail once more in another."""
    known = pocketsphinx.Config()
    stock = {key: value for key, value in options.items() if key in known} | {"loglevel": "ERROR", "logfn": None}
    command = [sys.executable, "-P", "-c", START_STOCK]
    log = subprocess.run(command, input=json.dumps(stock), capture_output=True, text=True, errors="replace").stderr
    causes = list(dict.fromkeys(cause.strip(" .") for cause in LOGGED_ERROR.findall(log)))[-3:]
    named = [str(value) for key, value in stock.items() if key in MODEL_PATHS and value]
    return "; ".join(causes) + f". Check {', '.join(named) or 'the settings'}." if causes else ""


def _check_keyphrases(decoder: "Decoder") -> None:
    """PocketSphinx drops a keyphrase with an unknown word, and then listens for nothing."""
    source, text = "the keyphrase", decoder.config["keyphrase"] or ""
    if path := decoder.config["kws"]:
        source, text = path, Path(path).read_bytes().decode(errors="replace")
        if text.startswith(("\ufeff", "\ufffd")):
            raise InputError(f"{path}: PocketSphinx cannot read this encoding. Save it as UTF-8 without a BOM.")
        if re.search(r"\r[^\r\n]", text):
            raise InputError(f"{path}: PocketSphinx cannot read these line ends. Save it with LF or CRLF.")
        text = re.sub(r"^\s*#.*|/[^/\n]*/\s*$", "", text, flags=re.MULTILINE)  # comments and thresholds
        if not text.strip():
            raise InputError(f"{path}: lists no keyphrases. Write one on each line.")
    if unknown := [word for word in dict.fromkeys(text.split()) if decoder.lookup_word(word) is None]:
        raise InputError(
            f"{source}: the dictionary lacks {', '.join(map(repr, unknown[:10]))}. "
            "Spell each word as the dictionary does (the default one is in lower case), or add it there."
        )
