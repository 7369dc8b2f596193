"""Word error of three PocketSphinx systems, and of votes among them that are tuned on other speakers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import permutations, product
from pathlib import Path
from typing import Any

import click

from sphinx_confidence.combination import Slot, Vote, build_network, elect
from sphinx_confidence.evaluation.labels import label_words
from sphinx_confidence.evaluation.trials import results
from sphinx_confidence.formats.manifests import read_manifest
from sphinx_confidence.records import Result, Word

# The second and third depart from the default in opposite ways: frequency warp, frame rate and language weights.
# They also search less widely, which makes them quicker.
systems: list[dict[str, Any]] = [
    {},
    {"warp_params": "0.94", "frate": 108, "lw": 7.5, "fwdflatlw": 10.0, "bestpathlw": 11.0, "maxhmmpf": 4000},
    {"warp_params": "1.06", "frate": 92, "lw": 5.5, "fwdflatlw": 7.5, "bestpathlw": 8.5, "maxhmmpf": 4000},
]
PLAIN = Vote("count")
GRID = [Vote(*point) for point in product(("average", "maximum"), (0, 0.2, 0.4, 0.6, 0.8), (0.3, 0.5, 0.7, 0.9))]


@dataclass(frozen=True)
class Part:
    """The train or test part."""

    transcripts: Sequence[str]
    results: Sequence[Sequence[Result]]  # [system][recording]

    def networks(self, order: Sequence[int], field: str = "confidence") -> list[list[Slot]]:
        """One for each recording, with that field of the words as their confidence."""
        return [
            build_network([[replace(word, confidence=getattr(word, field)) for word in heard.words] for heard in row])
            for row in zip(*(self.results[system] for system in order), strict=True)
        ]

    def word_error(self, heard: Sequence[Sequence[Word]]) -> float:
        pairs = zip(self.transcripts, heard, strict=True)
        counts = [_errors(transcript, tuple(word.word for word in words)) for transcript, words in pairs]
        return sum(errors for errors, _ in counts) / sum(spoken for _, spoken in counts)

    def vote_error(self, networks: Sequence[Sequence[Slot]], vote: Vote) -> float:
        return self.word_error([elect(network, len(self.results), vote) for network in networks])


@dataclass(frozen=True)
class Line:
    name: str
    train_error: float
    test_error: float
    settings: str


@cache  # neighbouring points of the grid mostly elect the same words
def _errors(transcript: str, words: tuple[str, ...]) -> tuple[int, int]:
    labels = label_words(transcript, words)
    return labels.errors, labels.spoken


def compare(train: Part, test: Part, grid: Sequence[Vote] = GRID) -> list[Line]:
    """Plain voting has only the order of the systems to tune, which breaks its ties. The other votes keep it."""
    lines = []
    for system, options in enumerate(systems):
        errors = [part.word_error([result.words for result in part.results[system]]) for part in (train, test)]
        lines.append(Line(f"System {system + 1}", errors[0], errors[1], str(options or "default")))
    order = min(permutations(range(len(systems))), key=lambda order: train.vote_error(train.networks(order), PLAIN))
    for name, field, votes in (
        ("Plain voting", "confidence", [PLAIN]),
        ("Voting by stock prob", "prob", grid),
        ("Voting by our confidence", "confidence", grid),
    ):
        networks = train.networks(order, field)
        tried = {vote: train.vote_error(networks, vote) for vote in votes}
        best = min(tried, key=tried.__getitem__)
        settings = f"order {[system + 1 for system in order]}" if best == PLAIN else str(best)
        lines.append(Line(name, tried[best], test.vote_error(test.networks(order, field), best), settings))
    return lines


def table(lines: Sequence[Line]) -> str:
    best = min(line.test_error for line in lines[: len(systems)])
    rows = ["| | Train word error | Test word error | Against the best system | Settings |", "| --- " * 5 + "|"]
    for line in lines:
        change = f"{line.test_error / best - 1:+.1%}" if best else "-"
        rows.append(f"| {line.name} | {line.train_error:.2%} | {line.test_error:.2%} | {change} | `{line.settings}` |")
    return "\n".join(rows)


@click.command(help=__doc__)
@click.argument("train_manifest", type=click.Path(exists=True, path_type=Path))
@click.argument("test_manifest", type=click.Path(exists=True, path_type=Path))
@click.option("--train-every", type=click.IntRange(1), default=1, metavar="N", help="Tune on every Nth recording.")
def main(train_manifest: Path, test_manifest: Path, train_every: int) -> None:
    train, test = (
        Part([recording.text for recording in recordings], [results(recordings, options) for options in systems])
        for recordings in (read_manifest(train_manifest)[::train_every], read_manifest(test_manifest))
    )
    print(table(compare(train, test)))


if __name__ == "__main__":
    main()
