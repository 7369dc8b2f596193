"""How a fuzzy system is learned, and the labelled rows that it learns from."""

from collections.abc import Mapping
from dataclasses import dataclass

from sphinx_confidence.arrays import Bools, Floats, Ints

CLUSTERINGS = ("c-means", "k-means")
SELECTIONS = ("forward", "backward", "rough-set", "all")
VALIDATIONS = ("k-fold", "hold-out", "leave-one-speaker-out", "bootstrap")


@dataclass(frozen=True)
class Method:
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
    columns: Mapping[str, Floats]
    labels: Bools
    speakers: Ints

    def rows(self, chosen: Bools | Ints) -> "Dataset":
        columns = {name: values[chosen] for name, values in self.columns.items()}
        return Dataset(columns, self.labels[chosen], self.speakers[chosen])
