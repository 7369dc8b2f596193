"""The fitted classifiers, and their JSON file."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.atomic import atomic_write
from sphinx_confidence.formats.textfile import read_text
from sphinx_confidence.fusion.modelfile import DAMAGE, default_model_path
from sphinx_confidence.fusion.serial import describe_sugeno, parse_sugeno
from sphinx_confidence.fusion.sugeno import Sugeno

FORMAT = 1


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


def default_path() -> Path:
    return default_model_path().with_name("disfluency.json")


def write_model(model: DisfluencyModel, path: Path) -> None:
    description = {"format": FORMAT, "words_per_syllable": round(model.words_per_syllable, 4)}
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
        if description["format"] != FORMAT:
            raise ValueError(f"it has format {description['format']}, not {FORMAT}")
        if not 0 < (ratio := float(description["words_per_syllable"])) < 10:
            raise ValueError("bad words_per_syllable")
        unprompted, prompted = (
            {question: parse_sugeno(description[name][question.value]) for question in Question}
            for name in ("unprompted", "prompted")
        )
    except (*DAMAGE, RecursionError) as error:
        raise InputError(f"{path} is damaged or no disfluency model ({error}). Copy or fit it again.") from None
    return DisfluencyModel(unprompted, prompted, ratio)
