"""Fits a search mode's fusions and the baselines, and compares the learning methods."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_curve
from sklearn.neural_network import MLPClassifier

from sphinx_confidence.arrays import Bools, Floats, logit
from sphinx_confidence.confidence.model import Baseline, ModeModel, Target
from sphinx_confidence.confidence.sugeno import Sugeno
from sphinx_confidence.evaluation.metrics import measure
from sphinx_confidence.measures.catalogue import MEASURES, Group, Systems
from sphinx_confidence.measures.evidence import with_confidence
from sphinx_confidence.records import Mode, SpanModel
from sphinx_confidence.training.examples import Example, later_datasets, word_dataset
from sphinx_confidence.training.fuzzy import CLUSTERINGS, SELECTIONS, VALIDATIONS, Dataset, Method, learn, splits

PAPER_INPUTS = ("lsr", "hybrid_cm")
THRESHOLDS = {  # accept, reject
    Mode.DICTATION: (0.7, 0.3),
    Mode.GRAMMAR: (0.7, 0.2),
    Mode.KEYWORD: (0.5, 0.2),
    Mode.ALIGN: (0.6, 0.3),
    Mode.ALLPHONE: (0.7, 0.3),
}
LATER_TARGETS = {
    Mode.DICTATION: (Target.PHONE, Target.COMPLETE, Target.OOV, Target.OUT_OF_DOMAIN, Target.OTHER_WORD),
    Mode.GRAMMAR: (
        *(Target.PHONE, Target.UTTERANCE, Target.OOV, Target.OUT_OF_DOMAIN),
        *(Target.OTHER_WORD, Target.OTHER_SENTENCE),
    ),
    Mode.KEYWORD: (Target.PHONE,),
    Mode.ALIGN: (Target.PHONE, Target.UTTERANCE, Target.OTHER_WORD),
    Mode.ALLPHONE: (),
}
# With few examples and many weak inputs, all inputs under a strong ridge beat any selection of them.
WEAK_EVIDENCE = {Target.OOV: 3.0, Target.OUT_OF_DOMAIN: 0.04}
LOWEST_FLAG = 0.2  # of `oov_score`; below it, most flags are false however the rest score
LONGEST_SPAN = 6
# Whoever looks at an aligned text's phones has a learner before them, who gets far more wrong than our faulty texts.
MISREAD_PHONES = 0.25

HIDDEN_UNITS = 5

FOLDS = 3
METRICS = {"roc_area": "ROC area", "nce": "NCE", "ece": "ECE", "mse": "MSE", "classification_error": "Error"}


@dataclass(frozen=True)
class FeatureSet:
    """One set of evidence that a result may come with."""

    without: frozenset[Group] = frozenset()
    portable: bool = False
    word_system: Systems = Systems.WORD

    def inputs(self, names: Collection[str]) -> list[str]:
        known = ((name, MEASURES[name]) for name in sorted(names))
        return [name for name, kind in known if not kind.groups & self.without and kind.portable >= self.portable]


def back_off(mode: Mode, corrected: bool) -> list[FeatureSet]:
    """Returns the feature sets from most evidence to least. The second search's words always come with its own."""
    language, lattice = frozenset({Group.LANGUAGE}), frozenset({Group.LATTICE})
    network = frozenset({Group.NETWORK})  # it cannot hear cepstra that the caller has made
    if corrected and mode == Mode.GRAMMAR:  # Whisper is asked only about a command that passes without it
        return [FeatureSet(), FeatureSet(frozenset({Group.WHISPER}))]
    if corrected:
        return [FeatureSet(), FeatureSet(language)]
    if mode == Mode.DICTATION:
        fitted = [
            FeatureSet(),
            FeatureSet(language),
            FeatureSet(lattice),
            FeatureSet(language | lattice),
            FeatureSet(network),
        ]
        return [
            *fitted,
            FeatureSet(frozenset(), True, Systems.PORTABLE_WORD),
            FeatureSet(lattice, True, Systems.PORTABLE_WORD),
        ]
    # Where in the talk a keyword falls says nothing about it, and training would teach otherwise.
    without = frozenset({Group.CONTEXT} if mode == Mode.KEYWORD else ())
    return [
        FeatureSet(without),
        FeatureSet(without | {Group.SEARCH}),
        FeatureSet(without | network),
        FeatureSet(without, portable=True),
    ]


def examples_for(feature_set: FeatureSet, examples: Sequence[Example]) -> tuple[list[Example], list[str]]:
    """Returns the examples that have all of this evidence, and the names of its measures."""
    names = feature_set.inputs({name for example in examples for name in example.words})
    needed = set(names)
    return [example for example in examples if example.words.keys() >= needed], names


def fit_mode(examples: Sequence[Example], method: Method) -> ModeModel | None:
    """Returns the fusions for examples of one mode, all corrected or none. None if they are too few."""
    if not examples:
        return None
    mode = examples[0].mode
    fusions: dict[Target, list[Sugeno]] = {}
    tried: set[tuple[str, ...]] = set()
    settings = None
    for feature_set in back_off(mode, examples[0].corrected):
        usable, names = examples_for(feature_set, examples)
        if not usable or (Target.WORD, *names) in tried:
            continue
        tried.add((Target.WORD, *names))
        candidates = _offered_to(feature_set.word_system, names)
        word = learn(word_dataset(usable), candidates, method, () if feature_set.portable else PAPER_INPUTS)
        if word is None:
            continue
        fusions.setdefault(Target.WORD, []).append(word)
        confidences = [word(example.words) for example in usable]
        for target, data in later_datasets(LATER_TARGETS[mode], usable, confidences):
            inputs = _later_inputs(target, feature_set, data)
            if inputs and (target, *inputs) not in tried and (system := _fit_later(target, data, inputs, method)):
                tried.add((target, *inputs))
                if (mode, target) == (Mode.ALIGN, Target.PHONE):
                    system = _assuming(system, data, MISREAD_PHONES)
                fusions.setdefault(target, []).append(system)
        if settings is None:
            settings = _oov_threshold(fusions.get(Target.OOV), usable, confidences), _span(usable, confidences)
    if settings is None:
        return None
    accept, reject = THRESHOLDS[mode]
    return ModeModel({target: tuple(systems) for target, systems in fusions.items()}, accept, reject, *settings)


def _offered_to(system: Systems, names: Sequence[str]) -> list[str]:
    return [name for name in names if system in MEASURES[name].systems]


def _later_inputs(target: Target, feature_set: FeatureSet, data: Dataset) -> list[str]:
    if feature_set.portable and target in (Target.OTHER_WORD, Target.OTHER_SENTENCE):
        return []  # there are no candidates without a network
    names = feature_set.inputs(data.columns)
    if target in WEAK_EVIDENCE:
        names = _offered_to(Systems.OOV, names)
    if target in (Target.COMPLETE, Target.UTTERANCE, Target.OUT_OF_DOMAIN):
        names = _offered_to(Systems.UTTERANCE, names)
    return names


def _fit_later(target: Target, data: Dataset, inputs: list[str], method: Method) -> Sugeno | None:
    if target in WEAK_EVIDENCE:
        method = replace(method, selection="all", ridge=WEAK_EVIDENCE[target] * np.sqrt(len(data.labels)))
    return learn(data, inputs, replace(method, inputs=None))


def _assuming(system: Sugeno, data: Dataset, wrong_share: float) -> Sugeno:
    """Returns the system for another share of wrong input than its data had."""
    return system.rescaled(1.0, float(logit(np.array(1 - wrong_share)) - logit(data.labels.mean())))


def _oov_threshold(systems: list[Sugeno] | None, examples: Sequence[Example], confidences: Sequence[Floats]) -> float:
    """Returns the threshold with the best F1."""
    spoken = [pair for pair in zip(examples, confidences, strict=True) if not pair[0].out_of_domain]
    if not systems:
        return 0.5
    scores = [(1 - sure) * systems[0](with_confidence(example.words, sure)) for example, sure in spoken]
    labels = np.concatenate([example.oov for example, _ in spoken])
    precision, recall, thresholds = precision_recall_curve(labels, np.concatenate(scores))
    best = thresholds[(precision * recall / (precision + recall + 1e-9))[:-1].argmax()]
    return max(round(float(best), 3), LOWEST_FLAG)


def _span(examples: Sequence[Example], confidences: Sequence[Floats]) -> SpanModel:
    rng, rows, right = np.random.default_rng(0), [], []
    for example, sure in zip(examples, confidences, strict=True):
        for first in range(len(sure) - 1):
            span = slice(first, first + rng.integers(2, LONGEST_SPAN + 1))
            rows.append(sure[span].tolist())
            right.append(example.right[span].all() and example.joined[span][1:].all())
    step = len(rows) // 5000 + 1
    candidates = [
        SpanModel(*point) for point in product((0.0, 0.2, 0.4, 0.6, 0.8, 1.0, 1.3), (1.0, 0.995, 0.985, 0.97))
    ]
    return min(
        candidates, key=lambda model: _log_loss(np.array(list(map(model, rows[::step]))), np.array(right[::step]))
    )


def _log_loss(chances: Floats, labels: Bools) -> float:
    return float(-np.log(np.where(labels, chances, 1 - chances).clip(1e-4)).sum())


def fit_baselines(data: Dataset, chosen: Sequence[str]) -> dict[str, Baseline]:
    """Returns the baselines on the paper's two inputs, and on those chosen for the learned system."""

    def perceptron() -> MLPClassifier:
        return MLPClassifier((HIDDEN_UNITS,), "tanh", solver="lbfgs", alpha=10.0, max_iter=150, random_state=0)

    wanted = {
        "prob, calibrated": (LogisticRegression(), ("stock_prob",)),
        "LSR, calibrated": (LogisticRegression(), ("lsr",)),
        "Bayesian, LSR + HCM": (LinearDiscriminantAnalysis(), PAPER_INPUTS),
        "MLP, LSR + HCM": (perceptron(), PAPER_INPUTS),
        "Bayesian, all inputs": (LinearDiscriminantAnalysis(), chosen),
        "MLP, all inputs": (perceptron(), chosen),
    }
    return {
        name: _fit(kind, inputs, data) for name, (kind, inputs) in wanted.items() if data.columns.keys() >= {*inputs}
    }


def _fit(classifier: Any, inputs: Sequence[str], data: Dataset) -> Baseline:
    values = np.column_stack([data.columns[name] for name in inputs])
    mean, deviation = values.mean(axis=0), values.std(axis=0) + 1e-6
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the limit is the regulariser
        classifier.fit((values - mean) / deviation, data.labels)
    if isinstance(classifier, MLPClassifier):
        layers = [np.vstack(pair) for pair in zip(classifier.coefs_, classifier.intercepts_, strict=True)]
    else:
        layers = [np.vstack([classifier.coef_.T, classifier.intercept_])]
    layers[0][:-1] /= deviation[:, None]  # fold the standardisation into the first layer
    layers[0][-1] -= mean @ layers[0][:-1]
    return Baseline(tuple(inputs), tuple(layers))


def compare(examples: Sequence[Example], method: Method) -> Iterator[str]:
    """Yields cross-validated tables in Markdown. Each method differs from the given one as its row says."""
    usable, names = examples_for(FeatureSet(), examples)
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
        yield _row(f"+ {group}", data, FeatureSet(frozenset(groups[count:])).inputs(names), method)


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
