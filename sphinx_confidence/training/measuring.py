"""The examples of a question, through the cache, so that a refit measures nothing twice."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from sphinx_confidence.measures.alternatives import Candidates
from sphinx_confidence.records import Mode
from sphinx_confidence.training.examples import Example, Question, examples_of
from sphinx_confidence.training.forced import force_align
from sphinx_confidence.trials.cache import Arrays, Cache, content_key
from sphinx_confidence.trials.decodes import scorer_with
from sphinx_confidence.trials.trial import Trial


def measure(model: Path, guide: Mapping[str, Any], question: Question, cache: Cache) -> list[Example]:
    """With the instruments of the model file. `guide` holds the options that made the forced alignments."""
    trial = question.trial

    def compute() -> Arrays:
        scorer = scorer_with(model, guide)
        utterance = None if trial.pieces else force_align(Trial(trial.recording, guide), cache)
        return _pack(list(examples_of(question, scorer, utterance, cache)))

    key = ["examples", source_digest(), content_key(model), trial.key(), trial.recording.text, trial.recording.group]
    return _unpack(cache.get([*key, question.further, question.texts_only], compute))


@cache
def source_digest() -> str:
    """A digest of all the package's code, so that no change to it is served stale measures."""
    digest = hashlib.sha256()
    for file in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def _pack(examples: Sequence[Example]) -> Arrays:
    """One array for all the numbers, since an archive is slow with hundreds of small ones."""
    numbers: list[Any] = []

    def describe(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return vars(value)
        numbers.append(value)
        return {"array": value.dtype.kind, "size": len(value)}

    text = json.dumps(examples, default=describe)
    return {"text": np.frombuffer(text.encode(), np.uint8), "numbers": np.concatenate([[], *numbers], dtype=np.float32)}


def _unpack(arrays: Arrays) -> list[Example]:
    position = 0

    def restore(fields: dict[str, Any]) -> Any:
        nonlocal position
        if "array" in fields:
            values = arrays["numbers"][position : position + fields["size"]]
            position += fields["size"]
            return values if fields["array"] == "f" else values.astype(bool if fields["array"] == "b" else int)
        if "owners" in fields:
            return Candidates(**fields)
        return Example(Mode(fields.pop("mode")), **fields) if "mode" in fields else fields

    return json.loads(arrays["text"].tobytes(), object_hook=restore)
