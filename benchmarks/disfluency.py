"""Event F1 on recordings into which stuttering is edited, and events a minute on the untouched recordings."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import click

from sphinx_confidence.disfluency.events import THRESHOLD, find_events
from sphinx_confidence.disfluency.fit import Heard, hear
from sphinx_confidence.disfluency.frames import FRAME_RATE, RATE, default_listener
from sphinx_confidence.disfluency.kinds import Kind
from sphinx_confidence.disfluency.model import DisfluencyModel, default_path, read_model
from sphinx_confidence.disfluency.synthetic.examples import Example, by_speaker, edited, untouched
from sphinx_confidence.disfluency.synthetic.matching import matches
from sphinx_confidence.formats.audio import read_audio
from sphinx_confidence.formats.manifest import read_manifest
from sphinx_confidence.trials.decodes import Runner

MANIFEST = click.Path(exists=True, dir_okay=False, path_type=Path)
CONDITIONS = {True: "with a prompt", False: "without"}


@dataclass
class Tally:
    """Counts by kind."""

    true: Counter[str] = field(default_factory=Counter)
    found: Counter[str] = field(default_factory=Counter)
    right: Counter[str] = field(default_factory=Counter)
    placed: int = 0  # right but for the type
    minutes: float = 0.0

    def add(self, heard: Heard, prompted: bool, model: DisfluencyModel, threshold: float) -> None:
        events = find_events(heard.frames, heard.reading if prompted else None, model, threshold)
        self.true.update(truth.kind for truth in heard.truths)
        self.found.update(event.type for event in events)
        self.right.update(truth.kind for truth, _ in matches(heard.truths, events))
        self.placed += len(matches(heard.truths, events, same_type=False))
        self.minutes += len(heard.frames) / FRAME_RATE / 60

    def scores(self) -> list[str]:
        right, true, found = self.right.total(), self.true.total(), self.found.total()
        ratios = [(right, found), (right, true), (2 * right, true + found)]
        ratios += [(2 * self.right[kind], self.true[kind] + self.found[kind]) for kind in Kind]
        return [f"{a / b:.2f}" if b else "-" for a, b in (*ratios, (2 * self.placed, true + found))]

    def rates(self) -> list[str]:
        return [f"{count / self.minutes:.2f}" for count in (self.found.total(), *(self.found[kind] for kind in Kind))]


def table(heading: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (heading, ["---"] * len(heading), *rows))


@click.command(help=__doc__)
@click.argument("manifest", type=MANIFEST)
@click.argument("fluent", nargs=-1, type=MANIFEST)
@click.option("--threshold", default=THRESHOLD)
def main(manifest: Path, fluent: tuple[Path, ...], threshold: float) -> None:
    model = read_model(default_path())
    stuttered, plain = defaultdict[bool, Tally](Tally), defaultdict[tuple[str, bool], Tally](Tally)
    for source, voice in by_speaker(read_manifest(manifest), default_listener().names, Runner().cache):
        changed, unchanged = hear(edited(source, voice)), hear(untouched(source))
        for prompted in CONDITIONS:
            stuttered[prompted].add(changed, prompted, model, threshold)
            plain[manifest.stem, prompted].add(unchanged, prompted, model, threshold)
    for path in fluent:
        for recording in read_manifest(path):
            samples = read_audio(recording.path, RATE, recording.offset, recording.duration, channel=recording.channel)
            heard = hear(Example(recording, samples))
            for prompted in CONDITIONS:
                plain[path.stem, prompted].add(heard, prompted, model, threshold)
    kinds = [kind.replace("_", " ").capitalize() for kind in Kind]
    print(f"{stuttered[True].true.total()} events in {stuttered[True].minutes:.0f} minutes of edited {manifest.stem}\n")
    rows = [[CONDITIONS[prompted], *tally.scores()] for prompted, tally in stuttered.items()]
    print(table(["", "Precision", "Recall", "F1", *kinds, "F1, any type"], rows), end="\n\n")
    rows = [[f"{name}, {CONDITIONS[prompted]}", *tally.rates()] for (name, prompted), tally in plain.items()]
    print(table(["Untouched", "Events a minute", *kinds], rows))


if __name__ == "__main__":
    main()
