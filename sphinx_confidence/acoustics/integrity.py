"""Finds a damaged or incomplete acoustic model before PocketSphinx loads it, which would crash or end the process.

A model that stock can use passes, even if we cannot score with it.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from sphinx_confidence.acoustics.binary import ModelError, damaged, mismatch, read_file
from sphinx_confidence.acoustics.container import Container
from sphinx_confidence.acoustics.features import FeatureLayout, parse_subvectors
from sphinx_confidence.acoustics.filterbank import Filterbank
from sphinx_confidence.acoustics.mdef import ModelDefinition, read_mdef
from sphinx_confidence.acoustics.parameters import read_mllr, read_sendump
from sphinx_confidence.acoustics.settings import FILE_NAMES, leading_number, model_settings
from sphinx_confidence.errors import InputError

Settings = Mapping[str, Any]

MOST_BANDS = 1024
STREAM_LENGTHS = re.compile(r"(\d+(?:,\d+)*)(?::\d+)?")  # a `feat` that only splits the cepstra
VALID_SETTINGS = {
    "cmn": re.compile("none|batch|live|current|prior"),
    "agc": re.compile("none|max|emax|noise"),
    "feat": re.compile(r"s2_4x|s3_1x39|1s_12c_12d_3p_12dd|(1s_c|cep|1s_3c|1s_4c).*|" + STREAM_LENGTHS.pattern),
    "svspec": re.compile(r"\d{1,4}(-\d{1,4})?([,/]\d{1,4}(-\d{1,4})?)*"),
}


def check_model(config: Settings) -> None:
    """Raises a `ModelError` that names the file at fault. Files that have passed are not read again."""
    settings = model_settings(config)
    files = [Path(settings[key]) for key in (*FILE_NAMES, "mllr") if settings[key]]
    stamps = [(path.absolute(), path.stat().st_size, path.stat().st_mtime_ns) for path in files if path.is_file()]
    _check_once(tuple(settings.items()), tuple(stamps))


def check_feature_settings(settings: Settings, source: str = "the configuration") -> None:
    """Refuses the settings of the front end on which stock would end the process."""
    invalid = [key for key, valid in VALID_SETTINGS.items() if settings[key] and not valid.fullmatch(settings[key])]
    if not 0 < settings["ceplen"] <= MOST_BANDS:
        invalid.append("ceplen")
    lengths = STREAM_LENGTHS.fullmatch(settings["feat"])
    if lengths and sum(map(int, lengths[1].split(","))) != settings["ceplen"]:
        invalid.append("feat")
    if not invalid and any(not 0 < len(part) == len(set(part)) for part in parse_subvectors(settings["svspec"])):
        invalid.append("svspec")
    if invalid:
        raise ModelError(f"{source}: {invalid[0]} cannot be {settings[invalid[0]]!r}. Correct it.")
    if _has_empty_filter(Filterbank.from_config(settings)):
        raise ModelError(f"{source}: lowerf, upperf and nfilt leave a filter without frequencies. Correct them.")


def _has_empty_filter(bank: Filterbank) -> bool:
    if not (0 < bank.nfilt <= MOST_BANDS and 0 <= bank.lowerf < bank.upperf):
        return True
    if bank.upperf > bank.samprate / 2 + 1:  # stock explains this itself
        return False
    low, _, high = (bank.corners * bank.fft_size / bank.samprate).round(3)  # in FFT bins
    nyquist = bank.fft_size // 2  # stock leaves this bin out, and passes over a filter above it
    return bool(((np.ceil(low) > np.minimum(high, nyquist - 1)) & (low <= nyquist)).any())


@lru_cache(maxsize=8)
def _check_once(items: tuple[tuple[str, Any], ...], _stamps: tuple[Any, ...]) -> None:
    settings = dict(items)
    mdef = read_mdef(_required(settings, "mdef"))
    _check_transitions(settings, mdef)
    shapes = _gaussian_shapes(_required(settings, "mean"))
    if _gaussian_shapes(_required(settings, "var")) != shapes:
        raise mismatch(settings["var"], settings["mean"])
    codebooks, gaussians, _ = shapes[0]
    lengths = [shape[2] for shape in shapes]
    _check_features(settings, lengths)
    _check_codebooks(settings, mdef, codebooks)
    tied = codebooks in (1, len(mdef.names)) and not settings["senmgau"]
    if tied and settings["sendump"]:
        read_sendump(Path(settings["sendump"]), len(lengths), gaussians, mdef.senone_count)
    elif tied and not settings["mixw"]:
        raise damaged(settings["hmm"], "both sendump and mixture_weights are missing")
    else:
        _check_weights(settings, (mdef.senone_count, len(lengths), gaussians))
    if settings["mllr"]:
        read_mllr(Path(settings["mllr"]), lengths)
    if settings["fdict"]:
        read_file(Path(settings["fdict"]))


def _required(settings: Settings, key: str) -> Path:
    if settings[key]:
        return Path(settings[key])
    path = Path(settings["hmm"] or "", FILE_NAMES[key])
    raise ModelError(f"{path} is missing. Give as hmm the folder of a complete acoustic model.")


def _check_transitions(settings: Settings, mdef: ModelDefinition) -> None:
    file = Container(_required(settings, "tmat"))
    counts = file.array3()
    file.check_end()
    if not np.isfinite(counts).all() or (counts < 0).any() or np.tril(counts, -1).any() or np.triu(counts, 3).any():
        raise file.damaged("the transitions do not run from left to right")
    states = mdef.states_per_phone
    if counts.shape[1:] != (states, states + 1) or mdef.matrices.max() >= len(counts):
        raise mismatch(settings["tmat"], settings["mdef"])


def _gaussian_shapes(path: Path) -> list[tuple[int, ...]]:
    file = Container(path)
    streams = file.gaussians()
    file.check_end()
    return [stream.shape for stream in streams]


def _check_features(settings: Settings, lengths: list[int]) -> None:
    """The front end must give streams of the lengths that the Gaussians have."""
    source = settings["featparams"] or "a configuration without feat.params"
    check_feature_settings(settings, source)
    transform = Container(Path(settings["lda"])).array3()[0] if settings["lda"] else None
    cepstra = np.zeros((1, settings["ceplen"]))
    frames = np.arange(1)
    try:
        plain = FeatureLayout(settings["feat"]).streams(cepstra, frames)
    except InputError:  # a type that only stock knows, which reports a mismatch itself
        return
    if transform is not None:
        if [stream.shape[1] for stream in plain] != [transform.shape[1]]:
            raise mismatch(settings["lda"], source)
        transform = np.zeros_like(transform[: settings["ldadim"] if settings["ldadim"] > 0 else None])
    layout = FeatureLayout(settings["feat"], transform, parse_subvectors(settings["svspec"]))
    try:
        streams = layout.streams(cepstra, frames)
    except IndexError:
        streams = []
    if [stream.shape[1] for stream in streams] != lengths:
        raise mismatch(settings["lda"] or source, settings["mean"])


def _check_codebooks(settings: Settings, mdef: ModelDefinition, codebooks: int) -> None:
    """Each senone must have one."""
    name = settings["senmgau"]
    needed = {".semi.": 1, ".ptm.": len(mdef.names), ".cont.": mdef.senone_count}  # names, not files
    if not name:
        fits = codebooks in needed.values() or codebooks > mdef.senone_count
    elif name in needed:
        fits = codebooks >= needed[name]
    else:
        file = Container(Path(name))
        counted = leading_number(file.header.get(b"version", b"").decode("latin-1")) >= 1.1
        stated = file.ints(1)[0] if counted else codebooks
        chosen = file.array("u4", file.ints(1)[0])
        file.check_end()
        fits = len(chosen) == mdef.senone_count and chosen.max() < stated <= codebooks
    if not fits:
        raise mismatch(settings["mean"], name or settings["mdef"])


def _check_weights(settings: Settings, shape: tuple[int, int, int]) -> None:
    file = Container(_required(settings, "mixw"))
    weights = file.array3()
    file.check_end()
    if weights.shape != shape:
        raise mismatch(settings["mixw"], f"{settings['mdef']} and {settings['mean']}")
