"""Fit the paper's baselines, and a calibrated stock posterior."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from sphinx_confidence.fusion.baseline import Baseline
from sphinx_confidence.training.fusions import PAPER_INPUTS
from sphinx_confidence.training.fuzzy.method import Dataset

HIDDEN_UNITS = 5


def fit_baselines(data: Dataset, chosen: Sequence[str]) -> dict[str, Baseline]:
    """On the paper's two inputs, and on those chosen for the learned system."""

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
