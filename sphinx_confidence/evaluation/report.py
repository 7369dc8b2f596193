"""An evaluation's figures as records, and as JSON."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from sphinx_confidence.arrays import Bools, Floats
from sphinx_confidence.evaluation.bootstrap import Interval, intervals
from sphinx_confidence.evaluation.metrics import Reliability, Roc, ScoredWords, prior_scores
from sphinx_confidence.evaluation.thresholds import ThresholdTable

PRIOR_METRICS = ("mse", "classification_error")
RIGHT_AND_WRONG = ("right", "wrong")


@dataclass(frozen=True, eq=False)
class Truth:
    """For each word, whether it is right and who spoke. A file stands for a speaker who is not named."""

    right: Bools
    speakers: Sequence[str]


@dataclass(frozen=True, eq=False)
class Scores:
    """One value for each word; higher means more likely right."""

    name: str
    values: Floats
    is_probability: bool = True
    is_baseline: bool = False  # shown only on request
    truth: Truth | None = None  # if its words are not the table's


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: Interval | None


@dataclass(frozen=True)
class Row:
    """One score's figures and curves."""

    name: str
    metrics: Mapping[str, Estimate | None]
    roc: Roc | None = None
    reliability: Reliability | None = None
    is_baseline: bool = False


@dataclass(frozen=True)
class Table:
    """Several scores, each measured against the same transcripts."""

    title: str
    words: int
    right: int
    speakers: int  # that are resampled; `grouped_by` says whether they are files instead
    prior: Row
    rows: tuple[Row, ...]
    unit: str = "words"  # what `words` counts
    notes: tuple[str, ...] = ()
    kinds: tuple[str, str] = RIGHT_AND_WRONG  # of the words that `right` counts, and of the others
    grouped_by: str = "speakers"

    @property
    def summary(self) -> str:
        if not self.words:
            return f"No {self.unit} to measure."
        sentences = [
            f"{self.unit.capitalize()}: {self.words:,}, of which {self.right / self.words:.1%} are {self.kinds[0]}.",
            f"{self.grouped_by.capitalize()}: {self.speakers:,}.",
            *self.notes,
        ]
        if self.right in (0, self.words):
            sentences.append(f"ROC figures and NCE need both {' and '.join(self.kinds)} {self.unit}.")
        if self.speakers < 2:
            sentences.append(f"Intervals need two {self.grouped_by} or more.")
        return " ".join(sentences)

    @property
    def has_baselines(self) -> bool:
        return any(row.is_baseline for row in self.rows)

    def without_baselines(self) -> "Table":
        return replace(self, rows=tuple(row for row in self.rows if not row.is_baseline))


@dataclass(frozen=True)
class Report:
    title: str
    result: str  # in two sentences
    thresholds: ThresholdTable | None  # None if nothing was heard
    facts: Mapping[str, str | float]
    tables: Sequence[Table]


def build_table(
    title: str, truth: Truth, scores: Sequence[Scores], unit: str = "words", kinds: tuple[str, str] = RIGHT_AND_WRONG
) -> Table:
    constant = _row(Scores("priors only", prior_scores(truth.right)), truth)
    prior = Row(constant.name, {name: constant.metrics[name] for name in PRIOR_METRICS})
    rows = tuple(_row(score, score.truth or truth) for score in scores)
    notes = tuple(
        f"The row “{score.name}” is measured on the {len(score.values):,} {unit} from before correction, "
        f"of which {score.truth.right.mean():.1%} are {kinds[0]}."
        for score in scores
        if score.truth and len(score.values)
    )
    speakers = len(set(truth.speakers))
    return Table(title, len(truth.right), int(truth.right.sum()), speakers, prior, rows, unit, notes, kinds)


def _row(score: Scores, truth: Truth) -> Row:
    _, groups = np.unique(truth.speakers, return_inverse=True)
    words = ScoredWords(truth.right, score.values, score.is_probability, groups)
    around = intervals(words)
    metrics = {
        name: None if value is None else Estimate(value, around[name]) for name, value in words.metrics().items()
    }
    return Row(score.name, metrics, words.roc(), words.reliability(), score.is_baseline)


def to_json(report: Report) -> str:
    """Every figure, the baselines' too, with null for an undefined one. The curves are in the plots only."""

    def figures(row: Row) -> dict[str, Any]:
        return {name: estimate and asdict(estimate) for name, estimate in row.metrics.items()}

    tables = [
        {
            "title": table.title,
            "words": table.words,
            table.kinds[0].lower(): table.right,
            table.grouped_by.replace(" ", "_"): table.speakers,
            "notes": table.notes,
            "prior": figures(table.prior),
            "scores": {row.name: figures(row) for row in table.rows},
        }
        for table in report.tables
    ]
    document = {
        "title": report.title,
        "result": report.result,
        "thresholds": report.thresholds and asdict(report.thresholds),
        "facts": dict(report.facts),
        "tables": tables,
    }
    return json.dumps(document, indent=2, default=np.generic.item)
