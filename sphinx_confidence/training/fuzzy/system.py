"""From labelled rows to a Sugeno system."""

from collections.abc import Sequence

import numpy as np

from sphinx_confidence.arrays import Floats
from sphinx_confidence.fusion.sugeno import Sugeno
from sphinx_confidence.training.fuzzy.clustering import clusters, without_outliers
from sphinx_confidence.training.fuzzy.method import Dataset, Method
from sphinx_confidence.training.fuzzy.selection import SAMPLE, logistic, select
from sphinx_confidence.training.fuzzy.tuning import tune

FEWEST = 15  # rows of the rarer label, for any system at all
ROWS_PER_RULE = 300  # of the rarer label
PREMISES = 4
TAIL = 0.002  # inputs are held within the range that leaves out this share at each end
MOST_ALIKE = 0.8  # correlation between two premises


def learn(data: Dataset, candidates: Sequence[str], method: Method, required: Sequence[str] = ()) -> Sugeno | None:
    """None if the data is too little."""
    rarer = min(np.count_nonzero(data.labels), np.count_nonzero(~data.labels))
    if rarer < FEWEST:
        return None
    raw = np.column_stack([data.columns[name] for name in candidates])
    limits = np.quantile(raw, [TAIL, 1 - TAIL], axis=0)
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
        points = values[:: len(values) // SAMPLE + 1, chosen[: len(premises)]]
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
