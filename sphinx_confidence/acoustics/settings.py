"""Settings, read as PocketSphinx reads them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sphinx_confidence.acoustics.binary import read_file

FILE_NAMES = {  # in a model's folder, by the setting that can name another file
    "mdef": "mdef",
    "mean": "means",
    "var": "variances",
    "tmat": "transition_matrices",
    "mixw": "mixture_weights",
    "sendump": "sendump",
    "fdict": "noisedict",
    "lda": "feature_transform",
    "featparams": "feat.params",
    "senmgau": "senmgau",
}
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
TOKEN = re.compile(r"""#.*|"[^"]*"|'[^']*'|[^ \t\r\n]+""")


def leading_number(text: str) -> float:
    """The number that the text starts with, or else 0, even after a space. The decimal mark is always a point."""
    found = NUMBER.match(text)
    return float(found[0]) if found else 0.0


def model_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """The configuration as stock will complete it, from the model's folder and `feat.params`."""
    settings = dict(config.items())
    for key, name in FILE_NAMES.items():
        if settings["hmm"] and not settings[key] and Path(settings["hmm"], name).is_file():
            settings[key] = str(Path(settings["hmm"], name))
    if settings["featparams"] and Path(settings["featparams"]).is_file():
        given = _read_feature_parameters(Path(settings["featparams"]))
        settings |= {key: _like(settings[key], text) for key, text in given.items() if key in settings}
    return settings


def _like(example: object, text: str) -> object:
    """The text as a value of the example's type."""
    if isinstance(example, bool):
        return text.startswith(tuple("yYtT1"))
    if isinstance(example, int):
        return int(np.nan_to_num(leading_number(text)))
    return leading_number(text) if isinstance(example, float) else text


def _read_feature_parameters(path: Path) -> dict[str, str]:
    text = read_file(path).decode(errors="surrogateescape")
    tokens = [token.strip("\"'") for token in TOKEN.findall(text) if not token.startswith("#")]
    if tokens and not tokens[0].startswith("-"):  # stock takes it for a program's name
        del tokens[0]
    return {name.lstrip("-"): value for name, value in zip(tokens[::2], tokens[1::2], strict=False)}
