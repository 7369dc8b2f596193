"""The model file: a NumPy archive of plain arrays, one of which is a JSON description. It holds no pickle."""

import json
import zipfile
import zlib
from dataclasses import asdict
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np

from sphinx_confidence.acoustics.networks.small import DILATIONS, INPUT_FRAMES, STRIDE, PhoneNetwork
from sphinx_confidence.arrays import Floats
from sphinx_confidence.errors import InputError
from sphinx_confidence.fusion.baseline import Baseline
from sphinx_confidence.fusion.model import ConfidenceModel, Identity, ModeModel, Target
from sphinx_confidence.fusion.paper import HCM_TERMS, LSR_TERMS, PaperFis
from sphinx_confidence.fusion.serial import describe_sugeno, parse_sugeno
from sphinx_confidence.fusion.sugeno import Sugeno
from sphinx_confidence.measures.catalogue import MEASURES
from sphinx_confidence.measures.evidence import Instruments
from sphinx_confidence.measures.tables import LEVELS, DurationTable, LikelihoodTable
from sphinx_confidence.options import models_folder
from sphinx_confidence.records import Mode, SpanModel

FORMAT = 1
MAX_BYTES = 256 << 20  # unpacked
DAMAGE = (ValueError, KeyError, IndexError, TypeError, AttributeError, EOFError, MemoryError, OverflowError, OSError)
DAMAGE_TO_ARCHIVE = (zipfile.BadZipFile, zlib.error, RuntimeError, SyntaxError, TokenError)


def default_model_path() -> Path:
    return models_folder() / "en-us.npz"


def write_model(model: ConfidenceModel, file: BinaryIO) -> None:
    instruments = model.instruments
    description = {
        "format": FORMAT,
        "identity": asdict(model.identity),
        "language_signature": instruments.language_signature,
        "paper": asdict(model.paper),
        "modes": {mode: _describe_mode(fitted) for mode, fitted in model.modes.items()},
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
    if network := instruments.network:
        arrays["network_log_priors"] = network.log_priors
        for i, (weights, biases) in enumerate(zip(network.weights, network.biases, strict=True)):
            arrays |= {f"network_weights_{i}": weights.astype(np.float16), f"network_biases_{i}": biases}
    np.savez(file, **arrays)


def read_model(path: Path) -> ConfidenceModel:
    if not path.is_file():
        raise InputError(
            f"{path}: no such confidence model. Check the path, or make one with `sphinx-confidence train`."
        )
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            size = sum(entry.file_size for entry in zipfile.ZipFile(file).infolist())
            _require(size <= MAX_BYTES, f"it unpacks to more than {MAX_BYTES >> 20} MB")
            description = json.loads(archive["description"].tobytes())
            if description["format"] > FORMAT:
                raise InputError(f"{path} has format {description['format']}. Upgrade sphinx-confidence to read it.")
            return _model(description, archive)
    except InputError:
        raise
    except (*DAMAGE, *DAMAGE_TO_ARCHIVE) as error:
        raise InputError(f"{path} is damaged or no confidence model ({error}). Copy or train it again.") from None


def _describe_mode(fitted: ModeModel) -> dict[str, Any]:
    fusions = {target: list(map(describe_sugeno, systems)) for target, systems in fitted.fusions.items()}
    return {**vars(fitted), "fusions": fusions, "span": asdict(fitted.span)}


def _model(description: dict[str, Any], archive: Any) -> ConfidenceModel:
    identity = Identity(**description["identity"])
    paper = PaperFis(*(tuple(_finite(description["paper"][name]).tolist()) for name in ("lsr", "hcm")))
    likelihoods = LikelihoodTable(_finite(archive["likelihood_quantiles"], np.float32))
    durations = DurationTable(archive["duration_units"].astype(int), _finite(archive["duration_tails"], np.float16))
    _require(identity.frame_rate > 0 and likelihoods.quantiles.shape[1:] == LEVELS.shape, "bad likelihood table")
    _require(durations.tails.ndim == 2 and durations.units.shape == durations.tails.shape[:1], "bad duration table")
    for peaks, terms in ((paper.lsr, LSR_TERMS), (paper.hcm, HCM_TERMS)):
        _require(len(peaks) == len(terms) and (np.diff(peaks) > 0).all(), "bad breakpoints")
    network = _network(archive) if "network_log_priors" in archive else None
    instruments = Instruments(likelihoods, durations, network, tuple(description["language_signature"]))
    modes = {mode: _mode(description["modes"][mode]) for mode in Mode}
    baselines = {name: _baseline(**fitted) for name, fitted in description.get("baselines", {}).items()}
    return ConfidenceModel(identity, instruments, paper, modes, baselines)


def _baseline(inputs: list[str], layers: list[Any]) -> Baseline:
    baseline = Baseline(tuple(inputs), tuple(map(_finite, layers)))
    baseline(dict.fromkeys(MEASURES, np.zeros(1)))  # fails if an input is unknown or the layers do not fit
    return baseline


def _network(archive: Any) -> PhoneNetwork:
    layers = range(len(DILATIONS) + 2)
    weights = tuple(_finite(archive[f"network_weights_{i}"], np.float32) for i in layers)
    biases = tuple(_finite(archive[f"network_biases_{i}"], np.float32) for i in layers)
    priors = _finite(archive["network_log_priors"], np.float32)
    phones = (len(biases[-1]) // STRIDE - len(priors)) // 2
    network = PhoneNetwork(weights, biases, priors, phones)
    outputs = network.logits(np.zeros((1, len(weights[0]) // INPUT_FRAMES)))  # fails if the layers do not fit
    _require(phones > 0 and outputs.shape == (1, len(priors) + 2 * phones), "bad network")
    return network


def _mode(description: dict[str, Any]) -> ModeModel:
    fusions = {Target(target): tuple(map(_sugeno, systems)) for target, systems in description["fusions"].items()}
    span = SpanModel(**{name: float(value) for name, value in description["span"].items()})
    thresholds = [float(description[name]) for name in ("accept", "reject", "oov")]
    _require(all(0 <= value <= 1 for value in (*thresholds, span.joint)) and span.discount >= 0, "bad thresholds")
    accept, reject, oov = thresholds
    return ModeModel(fusions, accept, reject, oov, span)


def _sugeno(description: dict[str, Any]) -> Sugeno:
    system = parse_sugeno(description)
    _require(MEASURES.keys() >= set(system.inputs), "a fusion has an unknown input")
    return system


def _finite(values: Any, dtype: type = np.float64) -> Floats:
    array: Floats = np.asarray(values, dtype=dtype)
    _require(np.isfinite(array).all(), "a value is not finite")
    return array


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)
