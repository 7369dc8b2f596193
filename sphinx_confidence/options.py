"""The keyword arguments that our decoder takes beside PocketSphinx's."""

import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from sphinx_confidence.records import InputError


@dataclass(frozen=True)
class Options:
    fusion: str = "learned"
    confidence_model: str | os.PathLike[str] | None = None
    accept: float | None = None
    reject: float | None = None
    flag_oov: bool = False
    generic_oov: bool = False
    explain: bool = False
    network: str | None = None  # None: that of the confidence model, or else the small one
    correct: bool = False

    def __post_init__(self) -> None:
        if self.fusion not in ("learned", "paper"):
            raise InputError(f"fusion={self.fusion!r} is unknown. Use 'learned' or 'paper'.")
        if self.network not in (None, "small", "large"):
            raise InputError(f"network={self.network!r} is unknown. Use 'small' or 'large'.")
        for name, value in (("accept", self.accept), ("reject", self.reject)):
            if value is not None and not (isinstance(value, int | float) and 0 <= value <= 1):
                raise InputError(f"{name}={value!r} is no probability. Give a number from 0 to 1.")
        if self.accept is not None and self.reject is not None and self.reject > self.accept:
            raise InputError(f"reject={self.reject} is above accept={self.accept}. Swap them.")


def split_options(arguments: dict[str, Any]) -> tuple[Options, dict[str, Any]]:
    """Returns our options, and the arguments for the stock decoder."""
    ours = {field.name for field in fields(Options)}
    stock = {name: value for name, value in arguments.items() if name not in ours}
    return Options(**{name: arguments[name] for name in ours & arguments.keys()}), stock


def models_folder() -> Path:
    """Returns the folder of the shipped models. A wheel holds it inside the package, and a checkout beside it."""
    package = Path(__file__).parent
    return (package if (package / "models").is_dir() else package.parent) / "models"
