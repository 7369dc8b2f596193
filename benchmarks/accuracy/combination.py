"""Voting among three PocketSphinx systems."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import permutations, product
from typing import Any

from benchmarks.accuracy.dictation import word_error
from benchmarks.common import Figures, Run, in_parallel, transcribed
from sphinx_confidence import Result
from sphinx_confidence.combination import Vote, build_network, elect

# The second and third depart from the default in opposite ways: frequency warp, frame rate and language weights.
# They also search less widely, which makes them quicker.
SYSTEMS: list[dict[str, Any]] = [
    {},
    {"warp_params": "0.94", "frate": 108, "lw": 7.5, "fwdflatlw": 10.0, "bestpathlw": 11.0, "maxhmmpf": 4000},
    {"warp_params": "1.06", "frate": 92, "lw": 5.5, "fwdflatlw": 7.5, "bestpathlw": 8.5, "maxhmmpf": 4000},
]
PLAIN = Vote("count")
GRID = [Vote(*point) for point in product(("average", "maximum"), (0, 0.2, 0.4, 0.6, 0.8), (0.3, 0.5, 0.7, 0.9))]
TRAIN_EVERY = 60


@dataclass(frozen=True)
class Part:
    """The train or test part."""

    transcripts: Sequence[str]
    results: Sequence[Sequence[Result]]  # [system][recording]

    def vote_error(self, order: Sequence[int], field: str, vote: Vote) -> float:
        """The word error of a vote that takes this field of the words for their confidence."""
        texts = []
        for row in zip(*(self.results[system] for system in order), strict=True):
            heard = [[replace(word, confidence=getattr(word, field)) for word in result.words] for result in row]
            elected = elect(build_network(heard), len(heard), vote)
            texts.append(" ".join(word.word for word in elected))
        return word_error(self.transcripts, texts)


def tuned_votes(train: Part, test: Part) -> Figures:
    """The word errors on `test`. Plain voting tunes the systems' order, which breaks ties, and the others keep it."""
    report: Figures = {
        f"system_{i}": word_error(test.transcripts, (result.text for result in results))
        for i, results in enumerate(test.results, 1)
    }
    order = min(permutations(range(len(SYSTEMS))), key=lambda order: train.vote_error(order, "prob", PLAIN))
    report["plain"] = {"wer": test.vote_error(order, "prob", PLAIN), "order": [system + 1 for system in order]}
    for field in ("prob", "confidence"):
        best = min(GRID, key=partial(train.vote_error, order, field))
        report[field] = {"wer": test.vote_error(order, field, best), **asdict(best)}
    return report


def combination(run: Run) -> Figures:
    """Votes among three PocketSphinx systems, tuned on CORPUS/train."""
    parts = []
    for rows in (replace(run, every=max(run.every, TRAIN_EVERY)).rows("audiobooks", "train"), run.rows("audiobooks")):
        paths = [row["path"] for row in rows]
        options = [system | run.options | {"correct": False} for system in SYSTEMS]  # corrected words have no `prob`
        parts.append(
            Part([row["text"] for row in rows], [in_parallel(partial(transcribed, o), paths) for o in options])
        )
    return tuned_votes(*parts)
