"""A decoder for a set of options, started once in each thread."""

import json
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from sphinx_confidence.decoding.decoder import Decoder
from sphinx_confidence.decoding.files import file_stamp, model_files
from sphinx_confidence.decoding.starting import completed, start_decoder

KEPT = 3  # a decoder with the default language model takes 90 MB

Started = TypeVar("Started")

_local = threading.local()  # Dask's workers, and users' programs, may have several threads


def decoder_for(options: Mapping[str, Any]) -> Decoder:
    """The decoder is shared with later callers: reset its front end, and leave its search and dictionary as found."""
    complete = completed(options)
    return shared(fingerprint(complete), lambda: start_decoder(complete))


def shared(key: str, start: Callable[[], Started]) -> Started:
    """This thread's decoder for the key. The one that has gone unused for longest makes room for a new one."""
    cache = vars(_local).setdefault("decoders", {})
    cache[key] = cache.pop(key) if key in cache else start()
    if len(cache) > KEPT:
        del cache[next(iter(cache))]
    return cache[key]


def fingerprint(options: Mapping[str, Any]) -> str:
    """Changes when an option does, or its default, or a file that it leads the decoder to read."""
    stamps = [file_stamp(file) for file in model_files(options)]
    return json.dumps([completed(options), stamps], sort_keys=True, default=str)
