"""A PocketSphinx acoustic model: its Gaussian mixtures, and its loading, which also checks its files."""

import math
import re
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from sphinx_confidence.acoustics.files import (
    FILE_NAMES,
    ModelError,
    damaged,
    mismatch,
    model_settings,
    read_array,
    read_file,
    read_gaussians,
    read_mllr,
    read_sendump,
    read_senone_map,
    read_transform,
)
from sphinx_confidence.acoustics.frontend import FeatureLayout, Filterbank, parse_subvectors
from sphinx_confidence.acoustics.mdef import ModelDefinition, read_mdef
from sphinx_confidence.arrays import Floats, Ints
from sphinx_confidence.records import InputError

Settings = Mapping[str, Any]

BLOCK_DENSITIES = 1 << 17  # a block of densities should fit in the processor's cache

# exp() would be half of all the work. An integer that holds x in these units, read as a float, is exp(x) within 4%.
BITS_PER_NAT = 2**23 / np.log(2).item()
BITS_OF_ONE = np.float32((127 - 0.0573) * 2**23)  # the offset makes the error in the log average 0
NEGLIGIBLE = np.float32(BITS_OF_ONE - 40 * BITS_PER_NAT)  # also keeps the sums clear of slow denormals

FILE_KEYS = ("mdef", "mean", "var", "tmat", "sendump", "mixw", "lda", "mllr", "senmgau")
LOADING_KEYS = (*FILE_KEYS, "hmm", "feat", "svspec", "ldadim", "varfloor", "mixwfloor", "logbase")
SCORE_SHIFT = 1024  # the searches drop ten bits of every log

MOST_BANDS = 1024
STREAM_LENGTHS = re.compile(r"(\d+(?:,\d+)*)(?::\d+)?")  # a `feat` that only splits the cepstra
VALID_SETTINGS = {
    "cmn": re.compile("none|batch|live|current|prior"),
    "agc": re.compile("none|max|emax|noise"),
    "feat": re.compile(r"s2_4x|s3_1x39|1s_12c_12d_3p_12dd|(1s_c|cep|1s_3c|1s_4c).*|" + STREAM_LENGTHS.pattern),
    "svspec": re.compile(r"\d{1,4}(-\d{1,4})?([,/]\d{1,4}(-\d{1,4})?)*"),
}


@dataclass(frozen=True, eq=False)
class Mixtures:
    """The senones' Gaussian mixtures. Tied, semi-continuous and continuous ones differ only in sharing codebooks."""

    means: list[Floats]  # per stream: [codebook, Gaussian, dimension]
    variances: list[Floats]
    weights: Floats  # [stream, Gaussian, senone]; bytes are indices into `weight_values`
    codebooks: Ints  # [senone]
    weight_values: Floats | None = None

    @cached_property
    def _quadratic(self) -> list[Floats]:
        """Each stream's [Gaussian, codebook, term], whose dot product with (x², x, 1) is a log density in bits."""
        forms = []
        for mean, variance in zip(self.means, self.variances, strict=True):
            constant = -0.5 * (np.log(2 * np.pi * variance) + mean**2 / variance).sum(axis=2, keepdims=True)
            terms = np.concatenate([-0.5 / variance, mean / variance, constant], axis=2, dtype=np.float32)
            forms.append(np.ascontiguousarray(terms.swapaxes(0, 1)) * BITS_PER_NAT)
        return forms

    @cached_property
    def _weights_by_senone(self) -> Floats:
        return np.ascontiguousarray(self.weights.swapaxes(1, 2))

    def weights_of(self, senones: Ints) -> Floats:
        """The mixture weights of these senones, as [stream, senone, Gaussian]."""
        weights = self._weights_by_senone.take(senones, axis=1)
        return weights if self.weight_values is None else self.weight_values.take(weights)

    def log_likelihoods(self, streams: list[Floats], senones: Ints) -> Floats:
        """The log likelihoods [frame, senone] in nats, summed over all Gaussians."""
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


@dataclass(frozen=True, eq=False)
class AcousticModel:
    """The HMMs and Gaussians by which the decoder scores a frame against a phone's states."""

    mdef: ModelDefinition
    layout: FeatureLayout
    mixtures: Mixtures
    stay: Floats  # [base phone, state]: log probability of a state's self-loop
    not_finite: str | None = None  # a file with such values, which stock tolerates

    @cached_property
    def gaussians_digest(self) -> int:
        """A checksum of the Gaussians, which any adaptation changes."""
        parts = [*self.mixtures.means, *self.mixtures.variances, self.mixtures.weights, self.layout.transform]
        digest = 0
        for part in parts:
            digest = digest if part is None else zlib.crc32(np.ascontiguousarray(part).data, digest)
        return digest


def load_acoustic_model(config: Settings) -> AcousticModel:
    """The model of a started decoder. All decoders share one copy, for as long as its files stay unchanged."""
    model = _shared_model(config)
    if model.not_finite:
        raise damaged(model.not_finite, "some values are not finite")
    return model


def check_model(config: Settings) -> None:
    """Raises a `ModelError` that names the file on which stock would crash or end the process.

    A model that stock can use passes, even if we cannot score with it.
    """
    settings = model_settings(config)
    source = settings["featparams"] or "a configuration without feat.params"
    check_feature_settings(settings, source)
    _check_streams(_shared_model(settings), settings, source)
    if settings["fdict"]:
        read_file(Path(settings["fdict"]))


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


@lru_cache(maxsize=8)  # each `reinit_feat()` asks again
def _has_empty_filter(bank: Filterbank) -> bool:
    if not (0 < bank.nfilt <= MOST_BANDS and 0 <= bank.lowerf < bank.upperf):
        return True
    if bank.upperf > bank.samprate / 2 + 1:  # stock explains this itself
        return False
    low, _, high = (bank.corners * bank.fft_size / bank.samprate).round(3)  # in FFT bins
    nyquist = bank.fft_size // 2  # stock leaves this bin out, and passes over a filter above it
    return bool(((np.ceil(low) > np.minimum(high, nyquist - 1)) & (low <= nyquist)).any())


def _check_streams(model: AcousticModel, settings: Settings, source: str) -> None:
    """The front end must give streams of the lengths that the Gaussians have."""

    def lengths(layout: FeatureLayout) -> list[int]:
        with np.errstate(invalid="ignore"):
            return [stream.shape[1] for stream in layout.streams(np.zeros((1, settings["ceplen"])), np.arange(1))]

    try:
        plain = lengths(FeatureLayout(settings["feat"]))
    except InputError:  # a type that only stock knows, which reports a mismatch itself
        return
    if model.layout.transform is not None and plain != [model.layout.transform.shape[1]]:
        raise mismatch(settings["lda"], source)
    with suppress(IndexError):  # svspec names a column that is not there
        if lengths(model.layout) == [means.shape[2] for means in model.mixtures.means]:
            return
    raise mismatch(settings["lda"] or source, settings["mean"])


def _shared_model(settings: Settings) -> AcousticModel:
    files = [Path(settings[key]).absolute() for key in FILE_KEYS if settings[key]]
    stamps = tuple((path, path.stat().st_size, path.stat().st_mtime_ns) for path in files if path.is_file())
    return _load(tuple(settings[key] for key in LOADING_KEYS), stamps)


@lru_cache(maxsize=2)
@np.errstate(all="ignore")  # values that are not finite are noted at the end
def _load(values: tuple[Any, ...], _stamps: tuple[Any, ...]) -> AcousticModel:
    settings = dict(zip(LOADING_KEYS, values, strict=True))
    mdef = read_mdef(_required(settings, "mdef"))
    stay = _self_loops(settings, mdef)
    mixtures = _mixtures(settings, mdef)
    rows = settings["ldadim"] if settings["ldadim"] > 0 else None
    transform = read_transform(Path(settings["lda"]))[:rows] if settings["lda"] else None
    layout = FeatureLayout(settings["feat"], transform, parse_subvectors(settings["svspec"]))
    arrays = {"mean": mixtures.means, "var": mixtures.variances, "mixw": [mixtures.weights]}
    arrays["lda"] = [] if transform is None else [transform]
    not_finite = (settings[key] for key, parts in arrays.items() for part in parts if not np.isfinite(part).all())
    return AcousticModel(mdef, layout, mixtures, stay, next(not_finite, None))


def _required(settings: Settings, key: str) -> Path:
    if settings[key]:
        return Path(settings[key])
    path = Path(settings["hmm"] or "", FILE_NAMES[key])
    raise ModelError(f"{path} is missing. Give as hmm the folder of a complete acoustic model.")


def _self_loops(settings: Settings, mdef: ModelDefinition) -> Floats:
    """The log probability of staying in each state, as [base phone, state]."""
    counts = read_array(_required(settings, "tmat"))
    if not np.isfinite(counts).all() or (counts < 0).any() or np.tril(counts, -1).any() or np.triu(counts, 3).any():
        raise damaged(settings["tmat"], "the transitions do not run from left to right")
    states = mdef.states_per_phone
    if counts.shape[1:] != (states, states + 1) or mdef.matrices.max() >= len(counts):
        raise mismatch(settings["tmat"], settings["mdef"])
    shares = _normalised(counts[mdef.matrices[: len(mdef.names)]].astype(float))
    return np.log(np.diagonal(shares, axis1=1, axis2=2).clip(1e-4, 1 - 1e-4))


def _mixtures(settings: Settings, mdef: ModelDefinition) -> Mixtures:
    means, variances = _gaussians(settings)
    books, gaussians, _ = means[0].shape
    codebooks = _codebooks(settings, mdef, books)
    tied = books in (1, len(mdef.names)) and not settings["senmgau"]
    if tied and settings["sendump"]:
        costs = read_sendump(Path(settings["sendump"]), len(means), gaussians, mdef.senone_count)
        values = np.exp(-np.arange(256, dtype=np.float32) * (SCORE_SHIFT * math.log(settings["logbase"])))
        return Mixtures(means, variances, np.ascontiguousarray(costs[:, :, : len(codebooks)]), codebooks, values)
    if tied and not settings["mixw"]:
        raise damaged(settings["hmm"], "both sendump and mixture_weights are missing")
    counts = read_array(_required(settings, "mixw"))
    if counts.shape != (mdef.senone_count, len(means), gaussians):
        raise mismatch(settings["mixw"], f"{settings['mdef']} and {settings['mean']}")
    weights = _normalised(np.maximum(_normalised(counts), settings["mixwfloor"]))
    return Mixtures(means, variances, np.ascontiguousarray(weights.transpose(1, 2, 0)), codebooks)


def _gaussians(settings: Settings) -> tuple[list[Floats], list[Floats]]:
    """Each stream's means and variances, adapted and floored."""
    means = read_gaussians(_required(settings, "mean"))
    variances = read_gaussians(_required(settings, "var"))
    if [part.shape for part in means] != [part.shape for part in variances]:
        raise mismatch(settings["var"], settings["mean"])
    if settings["mllr"]:
        transforms = read_mllr(Path(settings["mllr"]), [part.shape[2] for part in means])
        means = [mean @ rotation.T + shift for mean, (rotation, shift, _) in zip(means, transforms, strict=True)]
        variances = [variance * scale for variance, (_, _, scale) in zip(variances, transforms, strict=True)]
    return means, [np.maximum(variance, np.float32(settings["varfloor"])) for variance in variances]


def _codebooks(settings: Settings, mdef: ModelDefinition, books: int) -> Ints:
    """The codebook of each senone, among the `books` that the Gaussians have."""
    name = settings["senmgau"] or {len(mdef.names): ".ptm.", 1: ".semi."}.get(books, ".cont.")
    if name == ".semi.":
        return np.zeros_like(mdef.base_states)
    if name == ".ptm." and books >= len(mdef.names):
        return mdef.base_states // mdef.states_per_phone
    if name == ".cont." and books >= mdef.senone_count:
        return np.arange(len(mdef.base_states))
    if name not in (".ptm.", ".cont."):
        chosen, stated = read_senone_map(Path(name), books)
        if len(chosen) == mdef.senone_count and chosen.max() < stated <= books:
            return chosen
    raise mismatch(settings["mean"], settings["senmgau"] or settings["mdef"])


def _normalised(counts: Floats) -> Floats:
    return counts / np.maximum(counts.sum(axis=2, keepdims=True), 1e-30)
