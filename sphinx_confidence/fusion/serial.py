"""A Sugeno system as plain values for JSON, and back. Bad values raise ValueError."""

from dataclasses import fields
from typing import Any

import numpy as np

from sphinx_confidence.arrays import Floats
from sphinx_confidence.fusion.sugeno import Sugeno

ARRAYS = [field.name for field in fields(Sugeno)][1:]


def describe_sugeno(system: Sugeno) -> dict[str, Any]:
    return {"inputs": system.inputs, **{name: getattr(system, name).round(6).tolist() for name in ARRAYS}}


def parse_sugeno(description: dict[str, Any]) -> Sugeno:
    """The caller checks that it has the inputs that the system names."""
    arrays = [np.asarray(description[name], dtype=float) for name in ARRAYS]
    if not all(np.isfinite(array).all() for array in arrays):
        raise ValueError("a value is not finite")
    system = Sugeno(tuple(description["inputs"]), *arrays)
    (rules, premises), inputs = system.centres.shape, len(system.inputs)
    shapes = [(2, inputs), (inputs,), (inputs,), (rules, premises), (rules, premises), (rules, inputs), (rules,)]
    fits = [array.shape for array in arrays] == shapes and premises <= inputs and inputs > 0
    if not (fits and (system.deviation > 0).all() and (system.widths > 0).all()):
        raise ValueError("bad fusion")
    return system


def finite(values: Any, dtype: type = np.float64) -> Floats:
    array: Floats = np.asarray(values, dtype=dtype)
    require(np.isfinite(array).all(), "a value is not finite")
    return array


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)
