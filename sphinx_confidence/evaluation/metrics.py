"""How well a score tells right words from wrong ones: ROC, calibration, intervals and operating points."""

from dataclasses import dataclass

import numpy as np

from sphinx_confidence.arrays import Bools, Floats, Ints
from sphinx_confidence.records import Thresholds

FALSE_ACCEPTANCE_PERCENTS = (30, 20, 10)
FOM_FROM_DETECTION = 0.8
RELIABILITY_BINS = 10
LEAST_PROBABILITY = 1e-4  # keeps the log loss finite when a wrong word has probability 1
RANKING = ("roc_area", "eer", "fom", *(f"detection_at_{percent}" for percent in FALSE_ACCEPTANCE_PERCENTS))
PROBABILITY = ("nce", "ece", "mse", "classification_error")

Metrics = dict[str, float | None]  # by the names above; None where undefined
Interval = tuple[float, float]

RESAMPLES = 1000  # of speakers: one speaker's words are alike, so resampling words would promise too much
RESAMPLING_SEED = 0  # the same for every score, so that all are judged on the same resamples

ROUND_THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
THRESHOLDS_NOTE = "Each row accepts a confidence of its threshold or more. The verdict's own thresholds are marked."


@dataclass(frozen=True, eq=False)
class Roc:
    """The curve's corners, from (0, 0) to (1, 1). Tied scores make a slope."""

    false_acceptance: Floats
    detection: Floats

    def metrics(self) -> Metrics:
        x, y = self.false_acceptance, self.detection
        above = np.searchsorted(y, FOM_FROM_DETECTION, side="right")
        top_x = np.append(np.interp(FOM_FROM_DETECTION, y, x), x[above:])
        top_y = np.append(FOM_FROM_DETECTION, y[above:])
        values = (
            np.trapezoid(y, x),
            np.interp(1, x + y, x),  # where false acceptance equals 1 - detection
            np.trapezoid(top_y - FOM_FROM_DETECTION, top_x) / (1 - FOM_FROM_DETECTION),
            *np.interp(np.divide(FALSE_ACCEPTANCE_PERCENTS, 100), x, y),
        )
        return dict(zip(RANKING, map(float, values), strict=True))


@dataclass(frozen=True, eq=False)
class Reliability:
    """One point for each bin of probability that has words in it."""

    confidence: Floats
    accuracy: Floats
    words: Ints


class ScoredWords:
    """Words sorted and summed once, so that the metrics are cheap for any weighting of their groups.

    `groups` numbers each word's speaker from 0. A weight says how often a speaker's words count.
    """

    def __init__(self, right: Bools, scores: Floats, is_probability: bool = True, groups: Ints | None = None) -> None:
        right, scores = np.asarray(right, bool), np.asarray(scores, float)
        if right.shape != scores.shape or np.isnan(scores).any():
            raise ValueError("each word needs one score; leave out the words that have none")
        groups = np.zeros(len(right), int) if groups is None else groups
        self.group_count = int(groups.max(initial=0)) + 1
        order = np.argsort(-scores)
        self._right_groups, self._wrong_groups = groups[order[right[order]]], groups[order[~right[order]]]
        self._right_accepted, self._wrong_accepted = _corners(right[order], scores[order])
        self._sums = _bin_sums(right, scores, groups, self.group_count) if is_probability else None

    def roc(self, weights: Ints | None = None) -> Roc | None:
        weights = self._or_ones(weights)
        right = np.append(0, weights[self._right_groups].cumsum())
        wrong = np.append(0, weights[self._wrong_groups].cumsum())
        if not (right[-1] and wrong[-1]):
            return None
        return Roc(wrong[self._wrong_accepted] / wrong[-1], right[self._right_accepted] / right[-1])

    def reliability(self) -> Reliability | None:
        if self._sums is None or not self._sums.any():
            return None
        words, right, confidence, *_ = self._sums.sum(axis=2)
        used = words > 0
        return Reliability(confidence[used] / words[used], right[used] / words[used], words[used].astype(int))

    def metrics(self, weights: Ints | None = None) -> Metrics:
        metrics: Metrics = dict.fromkeys(RANKING + PROBABILITY)
        if roc := self.roc(weights):
            metrics |= roc.metrics()
        if self._sums is not None:
            metrics |= _probability_metrics(self._sums @ self._or_ones(weights))
        return metrics

    def _or_ones(self, weights: Ints | None) -> Ints:
        return np.ones(self.group_count, int) if weights is None else weights


def measure(right: Bools, scores: Floats, is_probability: bool = True) -> Metrics:
    return ScoredWords(right, scores, is_probability).metrics()


def prior_scores(right: Bools) -> Floats:
    """The paper's "priors only": every word gets the share of right words."""
    return np.full(len(right), np.sum(right) / max(len(right), 1))


def _corners(right: Bools, descending: Floats) -> tuple[Ints, Ints]:
    """How many right and wrong words are accepted at each threshold where the curve can turn."""
    cuts = np.concatenate([[0], np.flatnonzero(descending[1:] != descending[:-1]) + 1, [len(right)]])
    hits = np.append(0, right.cumsum())[cuts]
    accepted = np.stack([hits, cuts - hits])
    still = np.diff(accepted) == 0
    turns = np.concatenate([[True], ~(still[:, 1:] & still[:, :-1]).any(axis=0), [True]])
    return accepted[0, turns], accepted[1, turns]


def _bin_sums(right: Bools, scores: Floats, groups: Ints, group_count: int) -> Floats:
    """The sums [quantity, bin, group] of the quantities that `_probability_metrics` unpacks."""
    probability = scores.clip(0, 1)  # PocketSphinx's posteriors round to a little over 1
    inside = probability.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    quantities = (
        np.ones(len(right)),
        right,
        probability,
        -np.log(np.where(right, inside, 1 - inside)),
        (probability - right) ** 2,
        (probability >= 0.5) != right,
    )
    cells = (inside * RELIABILITY_BINS).astype(int) * group_count + groups
    return np.array(
        [
            np.bincount(cells, values, RELIABILITY_BINS * group_count).reshape(RELIABILITY_BINS, -1)
            for values in quantities
        ]
    )


def _probability_metrics(sums: Floats) -> Metrics:
    words, right, _, log_loss, squared_error, mistakes = sums.sum(axis=1).tolist()
    if not words:
        return {}
    _, right_by_bin, confidence_by_bin, *_ = sums
    prior_loss = -sum(count * np.log(count / words) for count in (right, words - right) if count)
    return {
        "nce": float(1 - log_loss / prior_loss) if prior_loss else None,
        "ece": float(np.abs(confidence_by_bin - right_by_bin).sum() / words),
        "mse": squared_error / words,
        "classification_error": mistakes / words,
    }


def intervals(words: ScoredWords) -> dict[str, Interval | None]:
    """95% intervals, each over the resamples in which its metric is defined. None for a single speaker."""
    drawn: dict[str, list[float]] = {name: [] for name in words.metrics()}
    speakers, rng = words.group_count, np.random.default_rng(RESAMPLING_SEED)
    for _ in range(RESAMPLES if speakers > 1 else 0):
        weights = np.bincount(rng.integers(speakers, size=speakers), minlength=speakers)
        for name, value in words.metrics(weights).items():
            if value is not None:
                drawn[name].append(value)
    return {name: _middle(values) if values else None for name, values in drawn.items()}


def _middle(values: list[float]) -> Interval:
    low, high = np.percentile(values, [2.5, 97.5])
    return float(low), float(high)


@dataclass(frozen=True)
class OperatingPoint:
    """One threshold, and how many of the right and the wrong ones reach it."""

    threshold: float
    right_accepted: int
    wrong_accepted: int
    marks: tuple[str, ...]  # "accept" or "reject", if the verdict has this threshold


@dataclass(frozen=True)
class ThresholdTable:
    """What each threshold would accept, of the things that a verdict judges."""

    unit: str  # what is judged, in the plural: "words", "commands" or "hits"
    right: int
    wrong: int
    points: tuple[OperatingPoint, ...]

    @property
    def accept(self) -> OperatingPoint:
        return next(point for point in self.points if "accept" in point.marks)

    @property
    def headings(self) -> list[str]:
        return ["Threshold", f"Right {self.unit} accepted", f"Wrong {self.unit} accepted", "Verdict"]

    def cells(self, point: OperatingPoint) -> list[str]:
        meanings = {"accept": "accepts from here", "reject": "rejects below"}
        return [
            format_threshold(point.threshold),
            _share(point.right_accepted, self.right),
            _share(point.wrong_accepted, self.wrong),
            ", ".join(meanings[mark] for mark in point.marks),
        ]


def build_thresholds(unit: str, right: Bools, confidences: Floats, in_use: Thresholds) -> ThresholdTable:
    marked = {"accept": in_use.accept, "reject": in_use.reject}
    points = []
    for threshold in sorted({*ROUND_THRESHOLDS, *marked.values()}):
        accepted = confidences >= threshold
        marks = tuple(mark for mark, value in marked.items() if value == threshold)
        points.append(OperatingPoint(threshold, int(accepted[right].sum()), int(accepted[~right].sum()), marks))
    return ThresholdTable(unit, int(right.sum()), int((~right).sum()), tuple(points))


def format_threshold(threshold: float) -> str:
    """The threshold as `calibrate` prints it."""
    return f"{threshold:.4g}"


def _share(count: int, total: int) -> str:
    return f"{count / total:.1%} ({count:,})" if total else "-"
