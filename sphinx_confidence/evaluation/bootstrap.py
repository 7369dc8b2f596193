"""95% intervals by resampling speakers: one speaker's words are alike, so resampling words would promise too much."""

import numpy as np

from sphinx_confidence.evaluation.metrics import ScoredWords

RESAMPLES = 1000
SEED = 0  # the same for every score, so that all are judged on the same resamples

Interval = tuple[float, float]


def intervals(words: ScoredWords) -> dict[str, Interval | None]:
    """Percentile intervals, each over the resamples in which its metric is defined. None for a single speaker."""
    drawn: dict[str, list[float]] = {name: [] for name in words.metrics()}
    speakers, rng = words.group_count, np.random.default_rng(SEED)
    for _ in range(RESAMPLES if speakers > 1 else 0):
        weights = np.bincount(rng.integers(speakers, size=speakers), minlength=speakers)
        for name, value in words.metrics(weights).items():
            if value is not None:
                drawn[name].append(value)
    return {name: _middle(values) if values else None for name, values in drawn.items()}


def _middle(values: list[float]) -> Interval:
    low, high = np.percentile(values, [2.5, 97.5])
    return float(low), float(high)
