"""Outlier removal, and the clusters that seed the rules."""

import numpy as np
from skfuzzy.cluster import cmeans
from sklearn.cluster import KMeans
from sklearn.neighbors import NearestNeighbors

from sphinx_confidence.arrays import Floats

NEIGHBOURS = 10
OUTLIER_SHARE = 0.02
RESTARTS = 5
FUZZIFIER = 2.0
NARROWEST = 0.3


def without_outliers(points: Floats) -> Floats:
    """Drops the points that lie farthest from their nearest neighbours."""
    distances = NearestNeighbors(n_neighbors=min(NEIGHBOURS, len(points) - 1)).fit(points).kneighbors()[0].mean(axis=1)
    return points[distances <= np.quantile(distances, 1 - OUTLIER_SHARE)]


def clusters(points: Floats, count: int, clustering: str) -> tuple[Floats, Floats]:
    """Centres and widths, each [cluster, dimension]."""
    if clustering == "k-means":
        weights = np.eye(count)[KMeans(count, n_init=RESTARTS, random_state=0).fit_predict(points)].T
    else:  # cmeans(seed=) would reseed numpy's global generator
        start = np.random.default_rng(0).dirichlet(np.ones(count), len(points)).T
        weights = cmeans(points.T, count, FUZZIFIER, error=1e-2, maxiter=100, init=start)[1] ** FUZZIFIER
    weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-12)
    centres = weights @ points
    return centres, np.sqrt(np.maximum(weights @ points**2 - centres**2, NARROWEST**2))
