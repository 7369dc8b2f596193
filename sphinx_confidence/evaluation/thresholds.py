"""What each threshold would accept, of the things that a verdict judges."""

from dataclasses import dataclass

from sphinx_confidence.arrays import Bools, Floats
from sphinx_confidence.records import Thresholds

ROUND_THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
NOTE = "Each row accepts a confidence of its threshold or more. The verdict's own thresholds are marked."


@dataclass(frozen=True)
class OperatingPoint:
    """One threshold, and how many of the right and the wrong ones reach it."""

    threshold: float
    right_accepted: int
    wrong_accepted: int
    marks: tuple[str, ...]  # "accept" or "reject", if the verdict has this threshold


@dataclass(frozen=True)
class ThresholdTable:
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
    """As `calibrate` prints it."""
    return f"{threshold:.4g}"


def _share(count: int, total: int) -> str:
    return f"{count / total:.1%} ({count:,})" if total else "-"
