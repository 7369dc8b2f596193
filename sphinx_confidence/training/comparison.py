"""Cross-validated tables of the learning methods, and of what each group of inputs adds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from sphinx_confidence.evaluation.metrics import measure
from sphinx_confidence.measures.catalogue import MEASURES, Group
from sphinx_confidence.training.datasets import word_dataset
from sphinx_confidence.training.examples import Example
from sphinx_confidence.training.fusions import PAPER_INPUTS, Rung, examples_for
from sphinx_confidence.training.fuzzy.method import CLUSTERINGS, SELECTIONS, VALIDATIONS, Dataset, Method
from sphinx_confidence.training.fuzzy.system import learn
from sphinx_confidence.training.fuzzy.validation import splits

FOLDS = 3
METRICS = {"roc_area": "ROC area", "nce": "NCE", "ece": "ECE", "mse": "MSE", "classification_error": "Error"}


def compare(examples: Sequence[Example], method: Method) -> Iterator[str]:
    """Lines of Markdown. Each method differs from the given one in the way that its row names."""
    usable, names = examples_for(Rung(), examples)
    data = word_dataset(usable)
    share = data.labels.mean()
    yield f"{len(data.labels):,} words, {share:.1%} right. From the prior alone, MSE is {share * (1 - share):.3f}."
    variants = {
        "as given": method,
        **{f"clustering {name}": replace(method, clustering=name) for name in CLUSTERINGS},
        "outliers the other way": replace(method, remove_outliers=not method.remove_outliers),
        **{f"{count} rules": replace(method, rules=count) for count in (1, 2, 4, 8)},
        **{f"selection {name}": replace(method, selection=name) for name in SELECTIONS},
        **{
            f"{name} from a random subset": replace(method, selection=name, random_start=True)
            for name in SELECTIONS[:2]
        },
        "stop at 10 inputs": replace(method, inputs=10),
        **{f"validation {name}": replace(method, validation=name) for name in VALIDATIONS},
    }
    yield from _heading("Method")
    for name, variant in variants.items():
        if name == "as given" or variant != method:
            yield _row(name, data, names, variant)
    yield from _heading("Groups")
    groups = [group for group in Group if any(group in MEASURES[name].groups for name in names)]
    for count, group in enumerate(groups, 1):
        yield _row(f"+ {group}", data, Rung(frozenset(groups[count:])).inputs(names), method)


def _heading(title: str) -> Iterator[str]:
    yield ""
    yield f"| {title} | Inputs | {' | '.join(METRICS.values())} |"
    yield "| --- " * (len(METRICS) + 2) + "|"


def _row(name: str, data: Dataset, candidates: Sequence[str], method: Method) -> str:
    confidences, sizes = np.full(len(data.labels), data.labels.mean()), []
    for train, test in splits(data.speakers, "k-fold", FOLDS):
        if system := learn(data.rows(train), candidates, method, PAPER_INPUTS):
            confidences[test] = system(data.rows(test).columns)
        sizes.append(len(system.inputs) if system else 0)
    figures = measure(data.labels, confidences)
    return f"| {name} | {np.mean(sizes):.0f} | {' | '.join(f'{figures[metric]:.4f}' for metric in METRICS)} |"
