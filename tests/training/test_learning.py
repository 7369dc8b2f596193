"""Selection, clustering and tuning, on made-up data whose truth is known."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from sphinx_confidence.training.fuzzy import (
    CLUSTERINGS,
    VALIDATIONS,
    Dataset,
    Method,
    clusters,
    learn,
    splits,
    without_outliers,
)

NAMES = list("abcdef")


def dataset(odds, rows=4000, seed=0):
    rng = np.random.default_rng(seed)
    columns = dict(zip(NAMES, rng.normal(size=(len(NAMES), rows)), strict=True))
    return Dataset(columns, rng.logistic(size=rows) < odds(**columns), rng.integers(12, size=rows))


LINEAR = dataset(lambda b, e, **_: 3 * b - 2 * e)


@pytest.mark.parametrize(
    "method",
    [
        *(Method(validation=validation) for validation in VALIDATIONS),
        Method(selection="backward"),
        Method(selection="backward", inputs=2),
        Method(selection="rough-set", inputs=2),
        Method(inputs=2),
    ],
    ids=str,
)
def test_selection_finds_the_inputs_that_matter(method):
    inputs = set(learn(LINEAR, NAMES, method).inputs)
    assert {"b", "e"} <= inputs and len(inputs) <= (method.inputs or 3)


def test_a_random_start_keeps_its_draw_and_required_inputs_stay():
    assert set(learn(LINEAR, NAMES, Method(random_start=True)).inputs) > {"b", "e"}
    assert set(learn(LINEAR, NAMES, Method(selection="backward", inputs=3), ["a"]).inputs) == {"a", "b", "e"}


@pytest.mark.parametrize("clustering", CLUSTERINGS)
def test_rules_learn_what_a_linear_classifier_cannot(clustering):
    def odds(a, b, **_):
        return 2 * a + 3 * b * (a > 0)

    train, test = dataset(odds), dataset(odds, seed=1)
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    system = learn(train, NAMES, Method(clustering))
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002
    linear = LogisticRegression().fit(np.column_stack(list(train.columns.values())), train.labels)
    theirs = linear.predict_proba(np.column_stack(list(test.columns.values())))
    assert log_loss(test.labels, system(test.columns)) < log_loss(test.labels, theirs) - 0.02


@pytest.mark.parametrize("clustering", CLUSTERINGS)
def test_clusters_without_the_outlier(clustering):
    points = np.random.default_rng(0).normal([[-5], [5]] * 100, 0.5)
    centres, _ = clusters(without_outliers(np.vstack([points, [[900.0]]])), 2, clustering)
    assert sorted(centres[:, 0]) == pytest.approx([-5, 5], abs=0.2)


@pytest.mark.parametrize("validation", VALIDATIONS)
def test_no_speaker_is_on_both_sides(validation):
    for train, test in splits(LINEAR.speakers, validation):
        assert len(train) and len(test) and not set(LINEAR.speakers[train]) & set(LINEAR.speakers[test])


def test_too_little_data_gives_no_system():
    assert learn(LINEAR.rows(np.arange(20)), NAMES, Method()) is None
