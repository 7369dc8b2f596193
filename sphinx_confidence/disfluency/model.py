"""The fitted classifiers, and their JSON file."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from pathlib import Path

from sphinx_confidence.acoustics.networks import PhoneNetwork
from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.atomic import atomic_write
from sphinx_confidence.formats.textfile import read_text
from sphinx_confidence.fusion.modelfile import DAMAGE, default_model_path
from sphinx_confidence.fusion.serial import describe_sugeno, parse_sugeno
from sphinx_confidence.fusion.sugeno import Sugeno

logger = logging.getLogger(__name__)

FORMAT = 2
FORMAT_1_NETWORK = 2258389814  # such a file names no network, but only this one was shipped with that format


class Question(StrEnum):
    """What a classifier gives the probability of."""

    TRY = "try"  # this speech is said again at once
    WHOLE_WORD = "whole_word"  # if so, it is whole words
    REPETITION = "repetition"  # this chain of tries is one
    PROLONGATION = "prolongation"
    BLOCK = "block"


Classifiers = Mapping[Question, Sugeno]


@dataclass(frozen=True, eq=False)
class DisfluencyModel:
    unprompted: Classifiers
    prompted: Classifiers
    words_per_syllable: float  # for the syllables that `Frames.nuclei` finds
    fitted_with: int  # the digest of the phone network


def default_path() -> Path:
    return default_model_path().with_name("disfluency.json")


def write_model(model: DisfluencyModel, path: Path) -> None:
    description = {
        "format": FORMAT,
        "fitted_with": model.fitted_with,
        "words_per_syllable": round(model.words_per_syllable, 4),
    }
    systems = {
        name: {question: describe_sugeno(getattr(model, name)[question]) for question in Question}
        for name in ("unprompted", "prompted")
    }
    with atomic_write(path) as file:
        file.write(json.dumps(description | systems) + "\n")


def read_model(path: Path) -> DisfluencyModel:
    text = read_text(path)
    try:
        description = json.loads(text)
        if description["format"] not in (1, FORMAT):
            raise ValueError(f"it has format {description['format']}, not 1 or {FORMAT}")
        fitted_with = FORMAT_1_NETWORK if description["format"] == 1 else int(description["fitted_with"])
        if not 0 < (ratio := float(description["words_per_syllable"])) < 10:
            raise ValueError("bad words_per_syllable")
        unprompted, prompted = (
            {question: parse_sugeno(description[name][question.value]) for question in Question}
            for name in ("unprompted", "prompted")
        )
    except (*DAMAGE, RecursionError) as error:
        raise InputError(f"{path} is damaged or no disfluency model ({error}). Copy or fit it again.") from None
    return DisfluencyModel(unprompted, prompted, ratio, fitted_with)


def read_model_for(network: PhoneNetwork, path: Path) -> DisfluencyModel:
    """A model that was fitted with another network still works, though less well."""
    model = read_model(path)
    if model.fitted_with != network.digest:
        _warn_once(path)
    return model


@cache
def _warn_once(path: Path) -> None:
    logger.warning(
        "%s was fitted with another phone network, so its confidences are less reliable. "
        "Fit it again: python -m sphinx_confidence.disfluency.fit MANIFEST... -o FILE",
        path,
    )
