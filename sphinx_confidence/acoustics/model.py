"""A PocketSphinx acoustic model, read from the files that a decoder's configuration names."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from sphinx_confidence.acoustics.binary import mismatch
from sphinx_confidence.acoustics.features import FeatureLayout, parse_subvectors
from sphinx_confidence.acoustics.mdef import ModelDefinition, read_mdef
from sphinx_confidence.acoustics.mixtures import Mixtures
from sphinx_confidence.acoustics.parameters import read_array, read_gaussians, read_mllr, read_sendump
from sphinx_confidence.arrays import Floats

FILES = ("mdef", "mean", "var", "tmat", "sendump", "mixw", "lda", "mllr")
SETTINGS = ("feat", "svspec", "ldadim", "varfloor", "mixwfloor", "logbase")
SCORE_SHIFT = 1024  # the searches drop ten bits of every log


@dataclass(frozen=True, eq=False)
class AcousticModel:
    """What scores a frame against a phone's states, as the decoder does."""

    mdef: ModelDefinition
    layout: FeatureLayout
    mixtures: Mixtures
    stay: Floats  # [base phone, state]: log probability of a state's self-loop

    @cached_property
    def gaussians_digest(self) -> int:
        """Changes with any adaptation."""
        parts = [*self.mixtures.means, *self.mixtures.variances, self.mixtures.weights, self.layout.transform]
        digest = 0
        for part in parts:
            digest = digest if part is None else zlib.crc32(np.ascontiguousarray(part).data, digest)
        return digest


def load_acoustic_model(config: Mapping[str, Any]) -> AcousticModel:
    """Decoders of one model share a copy, for as long as its files stay unchanged."""
    paths = {key: Path(config[key]).absolute() for key in FILES if config[key]}
    files = tuple((key, path, path.stat().st_mtime_ns) for key, path in paths.items())
    return _load(files, tuple(config[key] for key in SETTINGS))


@lru_cache(maxsize=2)
def _load(files: tuple[tuple[str, Path, int], ...], values: tuple[Any, ...]) -> AcousticModel:
    paths = {key: path for key, path, _ in files}
    settings = dict(zip(SETTINGS, values, strict=True))
    mdef = read_mdef(paths["mdef"])
    transform = read_array(paths["lda"])[0, : settings["ldadim"] or None] if "lda" in paths else None
    layout = FeatureLayout(settings["feat"], transform, parse_subvectors(settings["svspec"]))
    counts = read_array(paths["tmat"])
    matrices = mdef.matrices[: len(mdef.names)]
    states = mdef.states_per_phone
    if counts.shape[1:] != (states, states + 1) or matrices.max() >= len(counts):
        raise mismatch(paths["tmat"], paths["mdef"])
    rows = counts[matrices].astype(float)
    stay = np.diagonal(rows, axis1=1, axis2=2) / np.maximum(rows.sum(axis=2), 1e-30)
    return AcousticModel(mdef, layout, _mixtures(paths, settings, mdef), np.log(stay.clip(1e-4, 1 - 1e-4)))


def _mixtures(paths: dict[str, Path], settings: dict[str, Any], mdef: ModelDefinition) -> Mixtures:
    means, variances = _gaussians(paths, settings["varfloor"])
    books, gaussians, _ = means[0].shape
    senones = len(mdef.base_states)
    if books == 1:
        codebooks = np.zeros(senones, dtype=np.intp)
    elif books == len(mdef.names):
        codebooks = mdef.base_states // mdef.states_per_phone
    elif books >= senones:
        codebooks = np.arange(senones)
    else:
        raise mismatch(paths["mean"], paths["mdef"])
    if "sendump" in paths and books in (1, len(mdef.names)):
        costs = read_sendump(paths["sendump"], len(means), gaussians, mdef.senone_count)[:, :, :senones]
        values = np.exp(-np.arange(256, dtype=np.float32) * (SCORE_SHIFT * math.log(settings["logbase"])))
        return Mixtures(means, variances, np.ascontiguousarray(costs), codebooks, values)
    weights = _weights(paths["mixw"], settings["mixwfloor"])
    if weights.shape[:2] != (len(means), gaussians) or weights.shape[2] < senones:
        raise mismatch(paths["mixw"], paths["mean"])
    return Mixtures(means, variances, np.ascontiguousarray(weights), codebooks, None)


def _gaussians(paths: dict[str, Path], floor: float) -> tuple[list[Floats], list[Floats]]:
    """Each stream's means and variances, adapted and floored."""
    means = read_gaussians(paths["mean"])
    variances = read_gaussians(paths["var"])
    if [part.shape for part in means] != [part.shape for part in variances]:
        raise mismatch(paths["var"], paths["mean"])
    if "mllr" in paths:
        transforms = read_mllr(paths["mllr"], [part.shape[2] for part in means])
        means = [mean @ rotation.T + shift for mean, (rotation, shift, _) in zip(means, transforms, strict=True)]
        variances = [variance * scale for variance, (_, _, scale) in zip(variances, transforms, strict=True)]
    return means, [np.maximum(variance, np.float32(floor)) for variance in variances]


def _weights(path: Path, floor: float) -> Floats:
    """[stream, Gaussian, senone], from a file of counts."""
    counts = read_array(path)
    floored = np.maximum(counts / np.maximum(counts.sum(axis=2, keepdims=True), 1e-30), floor)
    return (floored / floored.sum(axis=2, keepdims=True)).transpose(1, 2, 0)
