"""Choosing a system's inputs: by a stepwise search, or as a rough-set reduct."""

from collections.abc import Callable, Sequence

import numpy as np
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression

from sphinx_confidence.arrays import Bools, Floats, Ints
from sphinx_confidence.training.fuzzy.method import Method
from sphinx_confidence.training.fuzzy.validation import splits

LEAST_GAIN = 1.5  # nats of validation log loss, summed over all rows
LEVELS = 3  # clusters that each input is cut into for the rough set
PURITY = 0.85  # a class that is this pure belongs to the positive region
SAMPLE = 5000

Loss = Callable[[Sequence[int]], float]


def select(values: Floats, labels: Bools, speakers: Ints, required: Sequence[int], method: Method) -> list[int]:
    """Columns of the standardised `values`, with the required ones among them."""
    every = list(range(values.shape[1]))
    if method.selection == "all":
        return every
    folds = splits(speakers, method.validation)
    rough = method.selection == "rough-set"
    loss = _rough_set_loss(values, labels, folds) if rough else _log_loss(values, labels, folds, method.ridge)
    adding = method.selection != "backward"
    chosen = list(required) if adding else every
    if method.random_start:
        size = len(every) // 2 if method.inputs is None else method.inputs // 2 if adding else 2 * method.inputs
        drawn = [i for i in np.random.default_rng(0).permutation(every).tolist() if i not in required]
        chosen = [*required, *drawn[:size]]
    best = loss(chosen)
    while method.inputs is None or (len(chosen) < method.inputs if adding else len(chosen) > method.inputs):
        if adding:
            steps = [[*chosen, i] for i in every if i not in chosen]
        else:
            steps = [[j for j in chosen if j != i] for i in chosen if i not in required and len(chosen) > 1]
        if not steps:
            break
        value, step = min((loss(step), step) for step in steps)
        if method.inputs is None and chosen and value > best - LEAST_GAIN * (1 if adding else -1):
            break
        best, chosen = value, step
    return chosen


def logistic(values: Floats, labels: Bools, ridge: float) -> LogisticRegression:
    # Weights set the penalty's strength, because its own parameter has another name from scikit-learn 1.10 on.
    return LogisticRegression(solver="newton-cholesky").fit(values, labels, np.full(len(labels), 1 / ridge))


def _log_loss(values: Floats, labels: Bools, folds: list[tuple[Ints, Ints]], ridge: float) -> Loss:
    """The validation loss of a one-rule system, to second order around the fit on all inputs.

    That makes each subset a small least-squares problem, thousands of times cheaper than a fit.
    """
    full = logistic(values, labels, ridge)
    odds, chance = full.decision_function(values), full.predict_proba(values)[:, 1].clip(0.005, 0.995)
    root = np.sqrt(chance * (1 - chance))
    rows = np.column_stack([values, np.ones(len(values)), odds + (labels - chance) / root**2]) * root[:, None]
    total = rows.T @ rows
    held = np.array([rows[test].T @ rows[test] for _, test in folds])
    # Only a bootstrap fits on something other than the rest.
    seen = np.array(
        [
            total - gram if len(train) + len(test) == len(rows) else rows[train].T @ rows[train]
            for (train, test), gram in zip(folds, held, strict=True)
        ]
    )
    scale = 0.5 * len(rows) / sum(len(test) for _, test in folds)

    def loss(chosen: Sequence[int]) -> float:
        at = np.array([*chosen, -2])
        fitted = np.linalg.solve(seen[:, at[:, None], at] + ridge * np.eye(len(at)), seen[:, at, -1:])
        errors = fitted * (held[:, at[:, None], at] @ fitted - 2 * held[:, at, -1:])
        return float(scale * errors.sum())

    return loss


def _rough_set_loss(values: Floats, labels: Bools, folds: list[tuple[Ints, Ints]]) -> Loss:
    """Minus the positive region's size: the validation rows that a nearly pure class of training rows gets right."""
    step = len(values) // SAMPLE + 1
    codes = [
        KMeans(min(LEVELS, len(np.unique(column[::step]))), n_init=1, random_state=0)
        .fit(column[::step])
        .predict(column)
        for column in values.T[:, :, None]
    ]

    def loss(chosen: Sequence[int]) -> float:
        classes = np.zeros(len(labels), dtype=np.int64)
        for i in chosen:
            classes = classes * LEVELS + codes[i]
            if classes.max() > len(labels):
                classes = np.unique(classes, return_inverse=True)[1]
        cells, size, decided = 2 * classes + labels, 2 * (classes.max() + 1), 0
        for train, test in folds:
            counts = np.bincount(cells[train], minlength=size).reshape(-1, 2)
            pure = (counts + 0.5) >= PURITY * (counts.sum(axis=1, keepdims=True) + 1)
            decided += pure.ravel()[cells[test]].sum()
        return -float(decided)

    return loss
