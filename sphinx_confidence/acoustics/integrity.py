"""Finds a damaged acoustic model before PocketSphinx loads it, which would crash or end the process."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sphinx_confidence.acoustics.parameters import check_transitions


def check_model(config: Mapping[str, Any]) -> None:
    in_model = Path(config["hmm"] or "", "transition_matrices")
    if config["tmat"] or in_model.is_file():
        check_transitions(Path(config["tmat"] or in_model))
