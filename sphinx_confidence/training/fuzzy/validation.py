"""Splits that keep each speaker on one side."""

import numpy as np
from sklearn.model_selection import GroupKFold, GroupShuffleSplit, LeaveOneGroupOut

from sphinx_confidence.arrays import Ints

FOLDS = 5
BOOTSTRAPS = 10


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
