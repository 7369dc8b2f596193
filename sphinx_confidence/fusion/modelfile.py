"""The model file: a NumPy archive of plain arrays, one of which is a JSON description. It holds no pickle."""

import json
import zipfile
import zlib
from dataclasses import asdict
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np

from sphinx_confidence.errors import InputError
from sphinx_confidence.fusion.baseline import Baseline
from sphinx_confidence.fusion.model import ConfidenceModel, Identity, ModeModel, Target
from sphinx_confidence.fusion.networkfile import describe_network, network_arrays, parse_network
from sphinx_confidence.fusion.paper import HCM_TERMS, LSR_TERMS, PaperFis
from sphinx_confidence.fusion.serial import describe_sugeno, finite, parse_sugeno, require
from sphinx_confidence.fusion.sugeno import Sugeno
from sphinx_confidence.lexicon.common import NO_PHONE, CommonWords
from sphinx_confidence.measures.catalogue import MEASURES
from sphinx_confidence.measures.instruments import Instruments
from sphinx_confidence.measures.tables import LEVELS, DurationTable, LikelihoodTable
from sphinx_confidence.options import models_folder
from sphinx_confidence.records import Mode, SpanModel
from sphinx_confidence.search.weighing import SCORES

FORMAT = 3
MAX_BYTES = 256 << 20  # unpacked
DAMAGE = (ValueError, KeyError, IndexError, TypeError, AttributeError, EOFError, MemoryError, OverflowError, OSError)
DAMAGE_TO_ARCHIVE = (zipfile.BadZipFile, zlib.error, RuntimeError, SyntaxError, TokenError)


def default_model_path(network: str | None = None) -> Path:
    return models_folder() / ("en-us-large.npz" if network == "large" else "en-us.npz")


def write_model(model: ConfidenceModel, file: BinaryIO) -> None:
    instruments = model.instruments
    description = {
        "format": FORMAT,
        "identity": asdict(model.identity),
        "language_signature": instruments.language_signature,
        "network": instruments.network and describe_network(instruments.network),
        "paper": asdict(model.paper),
        "fitted_with": instruments.network and instruments.network.digest,
        "modes": {mode: _describe_mode(fitted) for mode, fitted in model.modes.items()},
        "corrected": {mode: _describe_mode(fitted) for mode, fitted in model.corrected.items()},
        "baselines": {
            name: {"inputs": baseline.inputs, "layers": [layer.round(6).tolist() for layer in baseline.layers]}
            for name, baseline in model.baselines.items()
        },
    }
    arrays: dict[str, Any] = {
        "description": np.frombuffer(json.dumps(description).encode(), dtype=np.uint8),
        "likelihood_quantiles": instruments.likelihoods.quantiles.astype(np.float32),
        "duration_units": instruments.durations.units.astype(np.int32),
        "duration_tails": instruments.durations.tails.astype(np.float16),
    }
    if instruments.network:
        arrays |= network_arrays(instruments.network)
    if instruments.common_words:
        arrays |= _common_arrays(instruments.common_words)
    tuned = {"slip_rates": instruments.slip_rates, "rescoring": instruments.rescoring}
    arrays |= {name: values for name, values in tuned.items() if values is not None}
    np.savez(file, **arrays)


def read_model(path: Path) -> ConfidenceModel:
    if not path.is_file():
        raise InputError(
            f"{path}: no such confidence model. Check the path, or make one with `sphinx-confidence train`."
        )
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            size = sum(entry.file_size for entry in zipfile.ZipFile(file).infolist())
            require(size <= MAX_BYTES, f"it unpacks to more than {MAX_BYTES >> 20} MB")
            description = json.loads(archive["description"].tobytes())
            if description["format"] > FORMAT:
                raise InputError(f"{path} has format {description['format']}. Upgrade sphinx-confidence to read it.")
            return _model(_from_format_1(description, archive) if description["format"] == 1 else description, archive)
    except InputError:
        raise
    except (*DAMAGE, *DAMAGE_TO_ARCHIVE) as error:
        raise InputError(f"{path} is damaged or no confidence model ({error}). Copy or train it again.") from None


def _from_format_1(description: dict[str, Any], archive: Any) -> dict[str, Any]:
    """Every network had one shape, and there was no second search."""
    shape = {"window": 9, "stride": 3, "frames": 3, "dilations": [1, 1, 2, 3, 2, 1]}
    network = {"kind": "small", "shape": shape, "loudness": "mean"} if "network_log_priors" in archive else None
    return description | {"network": network, "corrected": {}}


def _describe_mode(fitted: ModeModel) -> dict[str, Any]:
    fusions = {target: list(map(describe_sugeno, systems)) for target, systems in fitted.fusions.items()}
    return {**vars(fitted), "fusions": fusions, "span": asdict(fitted.span)}


def _model(description: dict[str, Any], archive: Any) -> ConfidenceModel:
    identity = Identity(**description["identity"])
    paper = PaperFis(*(tuple(finite(description["paper"][name]).tolist()) for name in ("lsr", "hcm")))
    likelihoods = LikelihoodTable(finite(archive["likelihood_quantiles"], np.float32))
    durations = DurationTable(archive["duration_units"].astype(int), finite(archive["duration_tails"], np.float16))
    require(identity.frame_rate > 0 and likelihoods.quantiles.shape[1:] == LEVELS.shape, "bad likelihood table")
    require(durations.tails.ndim == 2 and durations.units.shape == durations.tails.shape[:1], "bad duration table")
    for peaks, terms in ((paper.lsr, LSR_TERMS), (paper.hcm, HCM_TERMS)):
        require(len(peaks) == len(terms) and (np.diff(peaks) > 0).all(), "bad breakpoints")
    network = parse_network(description["network"], archive) if description["network"] else None
    if network and "fitted_with" in description:
        require(description["fitted_with"] == network.digest, "its fusions belong to another network")
    instruments = Instruments(
        likelihoods,
        durations,
        network,
        tuple(description["language_signature"]),
        common_words=_common_words(archive) if "common_words" in archive else None,
        slip_rates=finite(archive["slip_rates"]) if "slip_rates" in archive else None,
        rescoring=finite(archive["rescoring"]) if "rescoring" in archive else None,
    )
    rates, rescoring = instruments.slip_rates, instruments.rescoring
    require(rates is None or (rates.ndim == 2 and len(rates) == rates.shape[1]), "bad slip rates")
    require(rescoring is None or rescoring.shape == (len(SCORES),), "bad weights for the second search")
    corrected = {Mode(mode): _mode(fitted) for mode, fitted in description["corrected"].items()}
    modes = {mode: _mode(description["modes"][mode]) for mode in Mode}
    baselines = {name: _baseline(**fitted) for name, fitted in description.get("baselines", {}).items()}
    return ConfidenceModel(identity, instruments, paper, modes, baselines, corrected)


def _common_arrays(common: CommonWords) -> dict[str, Any]:
    return {
        "common_words": np.frombuffer(" ".join(common.words).encode(), dtype=np.uint8),
        "common_phones": common.phones,
        "common_log_probs": common.log_probs.astype(np.float32),
    }


def _common_words(archive: Any) -> CommonWords:
    words = tuple(archive["common_words"].tobytes().decode().split(" "))
    phones = archive["common_phones"].astype(np.uint8)
    log_probs = finite(archive["common_log_probs"])
    require(phones.shape[1:] == log_probs.shape == (len(words),), "bad common words")
    return CommonWords(words, phones, (phones != NO_PHONE).sum(axis=0), log_probs)


def _baseline(inputs: list[str], layers: list[Any]) -> Baseline:
    baseline = Baseline(tuple(inputs), tuple(map(finite, layers)))
    baseline(dict.fromkeys(MEASURES, np.zeros(1)))  # fails if an input is unknown or the layers do not fit
    return baseline


def _mode(description: dict[str, Any]) -> ModeModel:
    fusions = {Target(target): tuple(map(_sugeno, systems)) for target, systems in description["fusions"].items()}
    span = SpanModel(**{name: float(value) for name, value in description["span"].items()})
    thresholds = [float(description[name]) for name in ("accept", "reject", "oov")]
    require(all(0 <= value <= 1 for value in (*thresholds, span.joint)) and span.discount >= 0, "bad thresholds")
    accept, reject, oov = thresholds
    return ModeModel(fusions, accept, reject, oov, span)


def _sugeno(description: dict[str, Any]) -> Sugeno:
    system = parse_sugeno(description)
    require(MEASURES.keys() >= set(system.inputs), "a fusion has an unknown input")
    return system
