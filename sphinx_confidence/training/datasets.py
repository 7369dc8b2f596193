"""Examples as labelled rows, for each target."""

from collections.abc import Iterable, Sequence

import numpy as np

from sphinx_confidence.arrays import Bools, Floats
from sphinx_confidence.fusion.model import Target
from sphinx_confidence.measures.acoustic import Measures
from sphinx_confidence.measures.fused import phone_inputs, with_confidence
from sphinx_confidence.training.examples import Example
from sphinx_confidence.training.fuzzy.method import Dataset
from sphinx_confidence.trials.split import seed

Rows = tuple[Measures, Bools]


def stack(parts: Iterable[tuple[Example, Rows]]) -> Dataset:
    """With the measures that every part has."""
    examples, rows = zip(*parts, strict=True)
    names = sorted(set.intersection(*(set(measures) for measures, _ in rows)))
    return Dataset(
        {name: np.concatenate([measures[name] for measures, _ in rows]).astype(float) for name in names},
        np.concatenate([labels for _, labels in rows]),
        np.repeat([seed(example.speaker) for example in examples], [len(labels) for _, labels in rows]),
    )


def word_dataset(examples: Sequence[Example]) -> Dataset:
    return stack((example, (example.measured.words, example.right)) for example in examples)


def later_dataset(target: Target, examples: Sequence[Example], confidences: Sequence[Floats]) -> Dataset | None:
    """For the targets that take the words' confidences as inputs."""
    parts = [(example, _rows(target, example, sure)) for example, sure in zip(examples, confidences, strict=True)]
    kept = [(example, rows) for example, rows in parts if rows]
    return stack(kept) if kept else None


def _rows(target: Target, example: Example, confidences: Floats) -> Rows | None:
    measured = example.measured
    if target == Target.PHONE:
        phones = phone_inputs(measured.phones, measured.word_of_phone, confidences)
        return None if example.phones_right is None else (phones, example.phones_right)
    measures = with_confidence(measured.words, confidences)
    if target == Target.OOV:
        wrong = ~example.right
        rows = {name: values[wrong] for name, values in measures.items()}, example.oov[wrong]
        return None if example.out_of_domain else rows
    first = {name: values[:1] for name, values in measures.items()}
    if target == Target.OUT_OF_DOMAIN:
        return first, np.array([example.out_of_domain])
    return (first, np.array([example.exact])) if example.right.all() and example.joined[1:].all() else None
