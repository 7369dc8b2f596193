"""The confidence model that a decoder's options ask for, made to fit its acoustic model."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from sphinx_confidence.acoustics.filterbank import Filterbank
from sphinx_confidence.acoustics.model import AcousticModel
from sphinx_confidence.errors import InputError
from sphinx_confidence.fusion.model import ConfidenceModel, Identity, ModeModel
from sphinx_confidence.fusion.modelfile import default_model_path, read_model
from sphinx_confidence.options import Options


def model_for(options: Options, acoustic: AcousticModel, bank: Filterbank) -> ConfidenceModel:
    path = Path(options.confidence_model or default_model_path(options.network)).absolute()
    changed = path.stat().st_mtime_ns if path.exists() else 0
    chosen = options.confidence_model is not None or options.network == "large"
    model = _read(path, changed, acoustic, Identity.of(acoustic, bank), chosen)
    network = model.instruments.network
    if options.network and network and network.kind != options.network:
        raise InputError(f"{path} was fitted with the {network.kind} network. Leave out network={options.network!r}.")
    if options.network == "large" and not network:
        raise InputError(f"{path} was fitted without a network. Leave out network='large'.")
    return model


def with_thresholds(fitted: ModeModel, options: Options) -> ModeModel:
    """A threshold that the user gives pushes the other one out of its way."""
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
