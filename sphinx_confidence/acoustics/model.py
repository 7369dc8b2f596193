"""A PocketSphinx acoustic model: its Gaussian mixtures, its loading, and the check that its files are whole."""

import math
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from sphinx_confidence.acoustics.files import (
    FILE_NAMES,
    Container,
    ModelError,
    damaged,
    leading_number,
    mismatch,
    model_settings,
    read_array,
    read_file,
    read_gaussians,
    read_mllr,
    read_sendump,
)
from sphinx_confidence.acoustics.frontend import FeatureLayout, Filterbank, parse_subvectors
from sphinx_confidence.acoustics.mdef import ModelDefinition, read_mdef
from sphinx_confidence.arrays import Floats, Ints
from sphinx_confidence.records import InputError

# True state log likelihoods for tied-mixture, semi-continuous and continuous models alike.


BLOCK_DENSITIES = 1 << 17  # a block of densities should fit in the processor's cache

# exp() would be half of all the work. An integer that holds x in these units, read as a float, is exp(x) within 4%.
BITS_PER_NAT = 2**23 / np.log(2).item()
BITS_OF_ONE = np.float32((127 - 0.0573) * 2**23)  # the offset makes the error in the log average 0
NEGLIGIBLE = np.float32(BITS_OF_ONE - 40 * BITS_PER_NAT)  # also keeps the sums clear of slow denormals


@dataclass(frozen=True, eq=False)
class Mixtures:
    """The kinds of model differ only in how many senones share a codebook."""

    means: list[Floats]  # per stream: [codebook, Gaussian, dimension]
    variances: list[Floats]
    weights: Floats  # [stream, Gaussian, senone]; bytes are indices into `weight_values`
    codebooks: Ints  # [senone]
    weight_values: Floats | None = None

    @cached_property
    def _quadratic(self) -> list[Floats]:
        """Per stream, [Gaussian, codebook, term]: the dot product with (x², x, 1) is a log density in bits."""
        forms = []
        for mean, variance in zip(self.means, self.variances, strict=True):
            constant = -0.5 * (np.log(2 * np.pi * variance) + mean**2 / variance).sum(axis=2, keepdims=True)
            terms = np.concatenate([-0.5 / variance, mean / variance, constant], axis=2, dtype=np.float32)
            forms.append(np.ascontiguousarray(terms.swapaxes(0, 1)) * BITS_PER_NAT)
        return forms

    def weights_of(self, senones: Ints) -> Floats:
        """[stream, senone, Gaussian]"""
        weights = self.weights.take(senones, axis=2).transpose(0, 2, 1)
        return weights if self.weight_values is None else self.weight_values.take(weights)

    def log_likelihoods(self, streams: list[Floats], senones: Ints) -> Floats:
        """[frame, senone] in nats, summed over all Gaussians."""
        used, book = np.unique(self.codebooks[senones], return_inverse=True)
        order = np.argsort(book, kind="stable")
        slot = np.empty_like(book)
        slot[order] = np.arange(len(book)) - np.searchsorted(book[order], book[order])
        gaussians, frames = self.weights.shape[1], len(streams[0])
        # One padded weight matrix per codebook turns the mixing into a batched product.
        mixing = np.zeros((len(streams), len(used), slot.max() + 1, gaussians), dtype=np.float32)
        mixing[:, book, slot] = self.weights_of(senones)
        total = np.zeros((len(senones), frames), dtype=np.float32)
        step = max(1, BLOCK_DENSITIES // (gaussians * frames))
        for stream, forms, weights in zip(streams, self._quadratic, mixing, strict=True):
            terms = np.concatenate([stream**2, stream, np.ones((frames, 1))], axis=1, dtype=np.float32).T.copy()
            best = np.empty((len(used), frames), dtype=np.float32)
            mixed = np.empty((*weights.shape[:2], frames), dtype=np.float32)
            for first in range(0, len(used), step):
                part = slice(first, first + step)
                logs = (forms.take(used[part], axis=1).reshape(-1, len(terms)) @ terms).reshape(gaussians, -1, frames)
                logs -= logs.max(axis=0, out=best[part]) - BITS_OF_ONE
                densities = logs.clip(NEGLIGIBLE, BITS_OF_ONE, out=logs).astype(np.int32).view(np.float32)
                np.matmul(weights[part], densities.swapaxes(0, 1), out=mixed[part])
            total += np.log(mixed[book, slot]) + best[book] / BITS_PER_NAT
        return total.T

    # The quotes keep numpy.random, and the megabytes of OpenSSL behind it, out of a process that only decodes.
    def draw(self, senone: int, count: int, rng: "np.random.Generator") -> list[Floats]:
        """Feature vectors sampled from one senone."""
        book, streams = self.codebooks[senone], []
        weights = self.weights_of(np.array([senone]))[:, 0].astype(float)
        for mean, variance, weight in zip(self.means, self.variances, weights, strict=True):
            chosen = rng.choice(len(weight), count, p=weight / weight.sum())
            streams.append(rng.normal(mean[book, chosen], np.sqrt(variance[book, chosen])))
        return streams


# A PocketSphinx acoustic model, read from the files that a decoder's configuration names.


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


# Finds a damaged or incomplete acoustic model before PocketSphinx loads it, which would crash or end the process.
#
# A model that stock can use passes, even if we cannot score with it.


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
