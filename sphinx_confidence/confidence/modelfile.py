"""Reads and writes model files, and chooses the model that a decoder's options ask for.

A model file is a NumPy archive of plain arrays, one of which is a JSON description. It holds no pickle.
"""

import json
import zipfile
import zlib
from contextlib import suppress
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np

from sphinx_confidence.acoustics.frontend import Filterbank
from sphinx_confidence.acoustics.model import AcousticModel
from sphinx_confidence.acoustics.network import (
    MATRICES,
    WIDTH,
    AdaptedWhisper,
    Conformer,
    PhoneNetwork,
    SpectralNetwork,
)
from sphinx_confidence.acoustics.whisper import BANDS
from sphinx_confidence.arrays import Floats
from sphinx_confidence.confidence.legacy import (
    convolutional_arrays,
    describe_convolutional,
    from_format_1,
    parse_convolutional,
)
from sphinx_confidence.confidence.model import Baseline, ConfidenceModel, Identity, ModeModel, Target
from sphinx_confidence.confidence.sugeno import (
    HCM_TERMS,
    LSR_TERMS,
    PaperFis,
    Sugeno,
    describe_sugeno,
    finite,
    parse_sugeno,
    require,
)
from sphinx_confidence.lexicon.text import NO_PHONE, Lexicon
from sphinx_confidence.measures.catalogue import MEASURES
from sphinx_confidence.measures.evidence import ModelParts
from sphinx_confidence.measures.paper import LEVELS, DurationTable, LikelihoodTable
from sphinx_confidence.options import Options, models_folder
from sphinx_confidence.records import InputError, Mode, SpanModel
from sphinx_confidence.search.dictation import CLOSED_WEIGHTS, LANGUAGE, USUAL_WEIGHTS

WEIGHTS_PREFIX = "network."

FORMAT = 3
MAX_BYTES = 256 << 20  # unpacked
DAMAGE = (ValueError, KeyError, IndexError, TypeError, AttributeError, EOFError, MemoryError, OverflowError, OSError)
DAMAGE_TO_ARCHIVE = (zipfile.BadZipFile, zlib.error, RuntimeError, SyntaxError, TokenError)


def default_model_path(network: str | None = None) -> Path:
    return models_folder() / ("en-us-large.npz" if network == "large" else "en-us.npz")


def model_for(options: Options, acoustic: AcousticModel, bank: Filterbank) -> ConfidenceModel:
    path = Path(options.confidence_model or default_model_path(options.network)).absolute()
    changed = path.stat().st_mtime_ns if path.exists() else 0
    chosen = options.confidence_model is not None or options.network == "large"
    model = _read(path, changed, acoustic, Identity.of(acoustic, bank), chosen)
    network = model.parts.network
    if options.network and network and network.kind != options.network:
        raise InputError(f"{path} was fitted with the {network.kind} network. Leave out network={options.network!r}.")
    if options.network == "large" and not network:
        raise InputError(f"{path} was fitted without a network. Leave out network='large'.")
    return model


def has_open_search(options: Options) -> bool:
    """Returns whether the options' model corrects dictation by an open search. It is asked before a decoder starts."""
    path = options.confidence_model or default_model_path(options.network)
    with suppress(*DAMAGE, *DAMAGE_TO_ARCHIVE), Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        corrects = Mode.DICTATION in json.loads(archive["description"].tobytes())["corrected"]
        return corrects and len(archive["rescoring"]) > len(CLOSED_WEIGHTS)
    return False  # what is wrong with the file is said when it is read


def with_thresholds(fitted: ModeModel, options: Options) -> ModeModel:
    """Returns the mode with the user's thresholds. One that is given pushes the other out of its way."""
    accept = max(fitted.accept, options.reject or 0) if options.accept is None else options.accept
    reject = min(fitted.reject, accept) if options.reject is None else options.reject
    return replace(fitted, accept=accept, reject=reject)


@lru_cache(maxsize=2)
def _read(path: Path, changed: int, acoustic: AcousticModel, identity: Identity, chosen: bool) -> ConfidenceModel:
    model = read_model(path)
    if chosen and not model.identity.is_related(identity):
        raise InputError(
            f"{path} was trained for another acoustic model or front end ({model.identity.front_end}). "
            "Use the one that it belongs to, or train a confidence model for this one."
        )
    return model.carried_over(acoustic, identity)


def write_model(model: ConfidenceModel, file: BinaryIO) -> None:
    parts = model.parts
    description = {
        "format": FORMAT,
        "identity": asdict(model.identity),
        "language_signature": parts.language_signature,
        "network": parts.network and describe_network(parts.network),
        "paper": asdict(model.paper),
        "fitted_with": parts.network and parts.network.digest,
        "modes": {mode: _describe_mode(fitted) for mode, fitted in model.modes.items()},
        "corrected": {mode: _describe_mode(fitted) for mode, fitted in model.corrected.items()},
        "baselines": {
            name: {"inputs": baseline.inputs, "layers": [layer.round(6).tolist() for layer in baseline.layers]}
            for name, baseline in model.baselines.items()
        },
    }
    arrays: dict[str, Any] = {
        "description": np.frombuffer(json.dumps(description).encode(), dtype=np.uint8),
        "likelihood_quantiles": parts.likelihoods.quantiles.astype(np.float32),
        "duration_units": parts.durations.units.astype(np.int32),
        "duration_tails": parts.durations.tails.astype(np.float16),
    }
    if parts.network:
        arrays |= network_arrays(parts.network)
    if parts.lexicon:
        arrays |= _lexicon_arrays(parts.lexicon)
    tuned = {"slip_rates": parts.edit_rates, "rescoring": parts.rescoring}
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
            return _model(from_format_1(description, archive) if description["format"] == 1 else description, archive)
    except InputError:
        raise
    except (*DAMAGE, *DAMAGE_TO_ARCHIVE) as error:
        raise InputError(f"{path} is damaged or no confidence model ({error}). Copy or train it again.") from None


def _describe_mode(fitted: ModeModel) -> dict[str, Any]:
    fusions = {target: list(map(describe_sugeno, systems)) for target, systems in fitted.fusions.items()}
    return asdict(replace(fitted, fusions={})) | {"fusions": fusions}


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
    parts = ModelParts(
        likelihoods,
        durations,
        network,
        tuple(description["language_signature"]),
        lexicon=_lexicon(archive) if "common_words" in archive else None,
        edit_rates=finite(archive["slip_rates"]) if "slip_rates" in archive else None,
        rescoring=finite(archive["rescoring"]) if "rescoring" in archive else None,
    )
    rates, rescoring = parts.edit_rates, parts.rescoring
    require(rates is None or (rates.ndim == 2 and len(rates) == rates.shape[1]), "bad slip rates")
    if rescoring is not None:
        is_open = rescoring.shape == USUAL_WEIGHTS.shape and rescoring[LANGUAGE] > 0
        require(is_open or rescoring.shape == CLOSED_WEIGHTS.shape, "bad weights for the second search")
    corrected = {Mode(mode): _mode(fitted) for mode, fitted in description["corrected"].items()}
    modes = {mode: _mode(description["modes"][mode]) for mode in Mode}
    baselines = {name: _baseline(**fitted) for name, fitted in description.get("baselines", {}).items()}
    return ConfidenceModel(identity, parts, paper, modes, baselines, corrected)


def _lexicon_arrays(lexicon: Lexicon) -> dict[str, Any]:
    return {
        "common_words": np.frombuffer(" ".join(lexicon.words).encode(), dtype=np.uint8),
        "common_phones": lexicon.phones,
        "common_log_probs": lexicon.log_probs.astype(np.float32),
    }


def _lexicon(archive: Any) -> Lexicon:
    words = tuple(archive["common_words"].tobytes().decode().split(" "))
    phones = archive["common_phones"].astype(np.uint8)
    log_probs = finite(archive["common_log_probs"])
    require(phones.shape[1:] == log_probs.shape == (len(words),), "bad common words")
    return Lexicon(words, phones, (phones != NO_PHONE).sum(axis=0), log_probs)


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


def describe_network(network: PhoneNetwork) -> dict[str, Any]:
    if isinstance(network, SpectralNetwork):
        return {"kind": network.kind, "architecture": network.architecture}
    return describe_convolutional(network)


def network_arrays(network: PhoneNetwork) -> dict[str, Any]:
    arrays = {"network_log_priors": network.log_priors}
    if isinstance(network, SpectralNetwork):
        return arrays | {WEIGHTS_PREFIX + name: values.astype(np.float16) for name, values in network.weights.items()}
    return arrays | convolutional_arrays(network)


def parse_network(description: dict[str, Any], archive: Any) -> PhoneNetwork:
    log_priors = finite(archive["network_log_priors"], np.float32)
    if "architecture" not in description:
        return parse_convolutional(description, archive, log_priors)
    weights = {
        name.removeprefix(WEIGHTS_PREFIX): finite(archive[name], np.float32)
        for name in archive
        if name.startswith(WEIGHTS_PREFIX)
    }
    if description["architecture"] == AdaptedWhisper.architecture:
        _check_outputs(_adapted_outputs(weights), log_priors)
        return AdaptedWhisper(weights, log_priors)
    require(description["architecture"] == Conformer.architecture, "unknown network")
    network = Conformer(weights, log_priors)
    logits = network.logits(np.zeros((1, BANDS), dtype=np.float32))  # fails if the layers do not fit
    _check_outputs(logits.shape[1], log_priors)
    return network


def _adapted_outputs(weights: dict[str, Floats]) -> int:
    """Returns the number of outputs for each frame. Only shapes are checked, as the encoder may not be at hand."""
    outputs, rank = len(weights["output.bias"]) // 2, len(weights["down.conv1"])
    shapes = {"output.weight": (2 * outputs, WIDTH), "output.bias": (2 * outputs,)}
    for key, (rows, columns) in MATRICES.items():
        shapes |= {f"up.{key}": (rows, rank), f"down.{key}": (rank, columns)}
    require({name: values.shape for name, values in weights.items()} == shapes, "bad network")
    return outputs


def _check_outputs(outputs: int, log_priors: Floats) -> None:
    """Checks that the outputs are the states, the phones twice, and a flag."""
    phones = (outputs - len(log_priors)) // 2
    require(log_priors.ndim == 1 and phones > 0 and len(log_priors) % phones == 0, "bad network")
