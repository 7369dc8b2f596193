"""Examples as labelled rows, for each target."""

from collections.abc import Iterable, Sequence

import numpy as np

from sphinx_confidence.arrays import Bools, Floats
from sphinx_confidence.fusion.model import Target
from sphinx_confidence.measures.acoustic import Measures
from sphinx_confidence.measures.fused import candidate_inputs, phone_inputs, utterance_inputs, with_confidence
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
    return stack((example, (example.words, example.right)) for example in examples)


def later_datasets(
    targets: Iterable[Target], examples: Sequence[Example], confidences: Sequence[Floats]
) -> Iterable[tuple[Target, Dataset]]:
    """For the targets that take the words' confidences as inputs, and have any rows."""
    pairs = list(zip(examples, confidences, strict=True))
    measures = [with_confidence(example.words, sure) for example, sure in pairs]
    for target in targets:
        parts = [
            (example, _rows(target, example, own, sure)) for (example, sure), own in zip(pairs, measures, strict=True)
        ]
        if kept := [(example, rows) for example, rows in parts if rows]:
            yield target, stack(kept)


def _rows(target: Target, example: Example, measures: Measures, confidences: Floats) -> Rows | None:
    wrong = ~example.right
    match target:
        case Target.PHONE if example.phones_right is not None:
            return phone_inputs(example.phones, example.word_of_phone, confidences), example.phones_right
        case Target.OOV if not example.out_of_domain and wrong.any():
            return _chosen(measures, example.oov, wrong)
        case Target.OUT_OF_DOMAIN:
            return utterance_inputs(measures, confidences), np.array([example.out_of_domain])
        case Target.COMPLETE if not wrong.any() and example.joined[1:].all():
            return utterance_inputs(measures, confidences), np.array([example.exact])
        case Target.UTTERANCE if example.complete:
            return utterance_inputs(measures, confidences), np.array([example.exact])
        case Target.OTHER_WORD if example.other_words and example.other_words_right is not None and wrong.any():
            inputs = candidate_inputs(example.other_words, measures)
            return _chosen(inputs, example.other_words_right, wrong[example.other_words.owners])
        case Target.OTHER_SENTENCE if example.other_sentences and example.other_sentences_right is not None:
            inputs = candidate_inputs(example.other_sentences, measures)
            return None if example.exact else (inputs, example.other_sentences_right)
    return None


def _chosen(measures: Measures, labels: Bools, chosen: Bools) -> Rows:
    return {name: values[chosen] for name, values in measures.items()}, labels[chosen]
