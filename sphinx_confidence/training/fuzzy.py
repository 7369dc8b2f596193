"""Learns a Sugeno system from labelled rows: outliers, input selection, clustering and tuning."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax
from skfuzzy.cluster import cmeans
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, GroupShuffleSplit, LeaveOneGroupOut
from sklearn.neighbors import NearestNeighbors

from sphinx_confidence.arrays import Bools, Floats, Ints, sigmoid
from sphinx_confidence.confidence.sugeno import Sugeno

CLUSTERINGS = ("c-means", "k-means")
SELECTIONS = ("forward", "backward", "rough-set", "all")
VALIDATIONS = ("k-fold", "hold-out", "leave-one-speaker-out", "bootstrap")

FOLDS = 5
BOOTSTRAPS = 10

OUTLIER_NEIGHBOURS = 10
OUTLIER_SHARE = 0.02
K_MEANS_RESTARTS = 5
FUZZIFIER = 2.0
LEAST_WIDTH = 0.3

LEAST_GAIN = 1.5  # nats of validation log loss, summed over all rows
ROUGH_SET_LEVELS = 3  # clusters that each input is cut into
PURITY = 0.85  # a class that is this pure belongs to the positive region
CLUSTERED_ROWS = 5000

# Rules are pulled towards one shared consequent, so that a rule with little data stays sensible.
RULE_PENALTY = 100.0
PREMISE_PENALTY = 5.0
ITERATIONS = 120

FEWEST_ROWS = 15  # of the rarer label, for any system at all
ROWS_PER_RULE = 300  # of the rarer label
PREMISES = 4
CLIPPED_SHARE = 0.002  # inputs are held within the range that leaves out this share at each end
MOST_ALIKE = 0.8  # correlation between two premises


Loss = Callable[[Sequence[int]], float]


@dataclass(frozen=True)
class Method:
    """How a fuzzy system is learned."""

    clustering: str = "c-means"
    rules: int = 4  # at most; small data gets fewer
    remove_outliers: bool = True
    selection: str = "forward"
    random_start: bool = False  # search from a random subset, instead of from none or all
    inputs: int | None = None  # stop at this count; None stops when nothing gains
    validation: str = "k-fold"
    ridge: float = 3.0  # the pull of every slope towards 0


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled rows of named inputs."""

    columns: Mapping[str, Floats]
    labels: Bools
    speakers: Ints

    def rows(self, chosen: Bools | Ints) -> "Dataset":
        columns = {name: values[chosen] for name, values in self.columns.items()}
        return Dataset(columns, self.labels[chosen], self.speakers[chosen])


def learn(data: Dataset, candidates: Sequence[str], method: Method, required: Sequence[str] = ()) -> Sugeno | None:
    """A Sugeno system on some of the candidate inputs, or None if the data is too little."""
    rarer = min(np.count_nonzero(data.labels), np.count_nonzero(~data.labels))
    if rarer < FEWEST_ROWS:
        return None
    raw = np.column_stack([data.columns[name] for name in candidates])
    limits = np.quantile(raw, [CLIPPED_SHARE, 1 - CLIPPED_SHARE], axis=0)
    raw = raw.clip(*limits)
    mean, deviation = raw.mean(axis=0), np.maximum(raw.std(axis=0), 1e-3)
    values = (raw - mean) / deviation
    chosen = np.array(select(values, data.labels, data.speakers, list(map(candidates.index, required)), method))
    linear = logistic(values[:, chosen], data.labels, method.ridge)
    rules = int(np.clip(rarer // ROWS_PER_RULE, 1, method.rules))
    order = np.argsort(-np.abs(linear.coef_[0]), kind="stable").tolist()
    premises = _premises(values[:, chosen], order) if rules > 1 else []
    order = [*premises, *(i for i in order if i not in premises)]
    chosen, consequents = chosen[order], np.append(linear.coef_[0][order], linear.intercept_)[None]
    centres = widths = np.zeros((1, 0))
    if rules > 1:
        points = values[:: len(values) // CLUSTERED_ROWS + 1, chosen[: len(premises)]]
        seeds = clusters(without_outliers(points) if method.remove_outliers else points, rules, method.clustering)
        centres, widths, consequents = tune(values[:, chosen], data.labels, consequents[0], *seeds, method.ridge)
    names, scaling = tuple(candidates[i] for i in chosen), (limits[:, chosen], mean[chosen], deviation[chosen])
    return Sugeno(names, *scaling, centres, widths, consequents[:, :-1], consequents[:, -1])


def _premises(values: Floats, by_weight: Sequence[int]) -> list[int]:
    """The weightiest inputs that do not repeat each other. Few premises keep the rules readable."""
    alike, premises = np.abs(values.T @ values) > MOST_ALIKE * len(values), list[int]()
    for i in by_weight:
        if len(premises) < PREMISES and not alike[i, premises].any():
            premises.append(i)
    return premises


def splits(speakers: Ints, validation: str, folds: int = FOLDS) -> list[tuple[Ints, Ints]]:
    """Rows to fit on, and rows to validate on. With a single speaker, blocks of rows stand in for speakers."""
    if len(np.unique(speakers)) < 2:
        speakers = np.arange(len(speakers)) * folds // len(speakers)
    names, speakers = np.unique(speakers, return_inverse=True)
    if validation == "bootstrap":
        rng, rows = np.random.default_rng(0), np.arange(len(speakers))
        # One speaker in turn is kept out of each draw, so that somebody is always left to validate on.
        draws = [(rng.integers(1, len(names), len(names)) + turn) % len(names) for turn in range(BOOTSTRAPS)]
        counts = [np.bincount(draw, minlength=len(names))[speakers] for draw in draws]
        return [(rows.repeat(count), rows[count == 0]) for count in counts]
    splitter = {
        "k-fold": GroupKFold(min(folds, len(names))),
        "hold-out": GroupShuffleSplit(1, test_size=0.3, random_state=0),
        "leave-one-speaker-out": LeaveOneGroupOut(),
    }[validation]
    return list(splitter.split(speakers, groups=speakers))


def without_outliers(points: Floats) -> Floats:
    """The points without those that lie farthest from their nearest neighbours."""
    neighbours = NearestNeighbors(n_neighbors=min(OUTLIER_NEIGHBOURS, len(points) - 1)).fit(points)
    distances = neighbours.kneighbors()[0].mean(axis=1)
    return points[distances <= np.quantile(distances, 1 - OUTLIER_SHARE)]


def clusters(points: Floats, count: int, clustering: str) -> tuple[Floats, Floats]:
    """Centres and widths, each [cluster, dimension]."""
    if clustering == "k-means":
        weights = np.eye(count)[KMeans(count, n_init=K_MEANS_RESTARTS, random_state=0).fit_predict(points)].T
    else:  # cmeans(seed=) would reseed numpy's global generator
        start = np.random.default_rng(0).dirichlet(np.ones(count), len(points)).T
        weights = cmeans(points.T, count, FUZZIFIER, error=1e-2, maxiter=100, init=start)[1] ** FUZZIFIER
    weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-12)
    centres = weights @ points
    return centres, np.sqrt(np.maximum(weights @ points**2 - centres**2, LEAST_WIDTH**2))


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
    step = len(values) // CLUSTERED_ROWS + 1
    codes = [
        KMeans(min(ROUGH_SET_LEVELS, len(np.unique(column[::step]))), n_init=1, random_state=0)
        .fit(column[::step])
        .predict(column)
        for column in values.T[:, :, None]
    ]

    def loss(chosen: Sequence[int]) -> float:
        classes = np.zeros(len(labels), dtype=np.int64)
        for i in chosen:
            classes = classes * ROUGH_SET_LEVELS + codes[i]
            if classes.max() > len(labels):
                classes = np.unique(classes, return_inverse=True)[1]
        cells, size, decided = 2 * classes + labels, 2 * (classes.max() + 1), 0
        for train, test in folds:
            counts = np.bincount(cells[train], minlength=size).reshape(-1, 2)
            pure = (counts + 0.5) >= PURITY * (counts.sum(axis=1, keepdims=True) + 1)
            decided += pure.ravel()[cells[test]].sum()
        return -float(decided)

    return loss


def tune(
    values: Floats, labels: Bools, shared: Floats, centres: Floats, widths: Floats, ridge: float
) -> tuple[Floats, Floats, Floats]:
    """Centres, widths and consequents [rule, inputs and then the offset], from a start with one `shared` consequent."""
    rules, premises = centres.shape
    design, tested = np.column_stack([values, np.ones(len(values))]), values[:, :premises]
    powers = np.column_stack([tested**2, tested, np.ones(len(values))])
    start = np.concatenate([shared, np.zeros(rules * len(shared)), centres.ravel(), np.log(widths).ravel()])
    edges = np.cumsum([len(shared), rules * len(shared), centres.size])
    penalties = np.repeat([ridge, RULE_PENALTY, PREMISE_PENALTY], [edges[0], edges[1] - edges[0], 2 * centres.size])
    anchor = np.where(np.arange(len(start)) < edges[1], 0, start)

    def unpack(parameters: Floats) -> tuple[Floats, Floats, Floats]:
        common, own, centre, log_width = np.split(parameters, edges)
        return centre.reshape(rules, -1), np.exp(log_width).reshape(rules, -1), common + own.reshape(rules, -1)

    def objective(parameters: Floats) -> tuple[float, Floats]:
        centre, width, consequents = unpack(parameters)
        precision = width**-2
        forms = np.column_stack([-0.5 * precision, centre * precision, -0.5 * (centre**2 * precision).sum(axis=1)])
        strengths, outputs = softmax(forms @ powers.T, axis=0), consequents @ design.T
        odds = (strengths * outputs).sum(axis=0)
        errors = strengths * (sigmoid(odds) - labels)
        by_rule = errors @ design
        squares, sums, counts = np.hsplit((errors * (outputs - odds)) @ powers, [premises, 2 * premises])
        by_centre = (sums - centre * counts) * precision
        by_width = (squares - 2 * centre * sums + centre**2 * counts) * precision
        gradient = np.concatenate([by_rule.sum(axis=0), by_rule.ravel(), by_centre.ravel(), by_width.ravel()])
        pull = penalties * (parameters - anchor)
        return (np.logaddexp(0, odds) - labels * odds).sum() + 0.5 * pull @ (parameters - anchor), gradient + pull

    return unpack(minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": ITERATIONS}).x)
