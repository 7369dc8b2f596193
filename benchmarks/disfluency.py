"""Event F1 on recordings into which stuttering is edited, and events a minute on the untouched recordings."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import click

from recipes.disfluency.examples import UNNOTICED, EditedRecording, by_speaker, clip, edited, matches, untouched
from recipes.disfluency.fit import Analysed, analysed
from sphinx_confidence.disfluency.events import THRESHOLD, default_path, find_events, read_model_for
from sphinx_confidence.disfluency.frames import FRAME_RATE, RATE, Kind, default_analyser
from sphinx_confidence.evaluation.trials import Runner
from sphinx_confidence.formats.audio import read_audio
from sphinx_confidence.formats.manifests import read_manifest
from sphinx_confidence.formats.recording import Event

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
CONDITIONS = ("with a prompt", "without")


@dataclass
class Tally:
    """Counts of events, by kind."""

    true: Counter[str] = field(default_factory=Counter)
    found: Counter[str] = field(default_factory=Counter)
    right: Counter[str] = field(default_factory=Counter)
    placed: int = 0  # right but for the type
    repeated_words: Counter[str] = field(default_factory=Counter)  # those that were noticed, by what they were called
    minutes: float = 0.0

    def add(self, example: Analysed, events: Sequence[Event]) -> None:
        self.true.update(truth.kind for truth in example.truths)
        self.found.update(event.type for event in events)
        self.right.update(truth.kind for truth, _ in matches(example.truths, events))
        self.placed += len(matches(example.truths, events, same_type=False))
        self.minutes += len(example.frames) / FRAME_RATE / 60
        for truth in example.truths:
            shared = {event: min(event.end, truth.end) - max(event.start, truth.start) for event in events}
            if truth.kind == Kind.WORD_REPETITION and max(shared.values(), default=0) > UNNOTICED:
                self.repeated_words[max(shared, key=shared.__getitem__).type] += 1

    def scores(self) -> list[str]:
        right = self.right.total()
        true = self.true.total()
        found = self.found.total()
        misnamed = self.repeated_words[Kind.PROLONGATION] + self.repeated_words[Kind.BLOCK]
        return [
            share(right, found),
            share(right, true),
            share(2 * right, true + found),
            *(share(2 * self.right[kind], self.true[kind] + self.found[kind]) for kind in Kind),
            share(2 * self.placed, true + found),
            share(misnamed, self.repeated_words.total()),
        ]

    def rates(self) -> list[str]:
        return [share(count, self.minutes) for count in (self.found.total(), *(self.found[kind] for kind in Kind))]


def share(part: float, whole: float) -> str:
    return f"{part / whole:.2f}" if whole else "-"


def table(heading: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (heading, ["---"] * len(heading), *rows))


@click.command(help=__doc__)
@click.argument("manifest", type=FILE)
@click.argument("fluent", nargs=-1, type=FILE)
@click.option("--threshold", default=THRESHOLD)
@click.option("--disfluency-model", "path", type=FILE, default=default_path(), help="Default: the shipped one.")
def main(manifest: Path, fluent: tuple[Path, ...], threshold: float, path: Path) -> None:
    analyser = default_analyser()
    model = read_model_for(analyser.network, path)
    stuttered = {condition: Tally() for condition in CONDITIONS}
    plain = defaultdict[str, Tally](Tally)
    flagged: dict[bool, list[bool]] = {True: [], False: []}  # for clips with an event, and without

    def count(example: EditedRecording, tallies: Mapping[str, Tally]) -> None:
        known = analysed(example)
        for condition, reading in zip(CONDITIONS, (known.reading, None), strict=True):
            tallies[condition].add(known, find_events(known.frames, reading, model, threshold))

    def count_untouched(example: EditedRecording, name: str) -> None:
        count(example, {condition: plain[f"{name}, {condition}"] for condition in CONDITIONS})

    for source, voice in by_speaker(read_manifest(manifest), analyser.mdef.names, Runner().cache):
        changed = edited(source, voice)
        unchanged = untouched(source)
        count(changed, stuttered)
        count_untouched(unchanged, manifest.stem)
        for part in (clip(changed), clip(unchanged)):
            events = find_events(analysed(part).frames, None, model, threshold)
            flagged[bool(part.truths)].append(bool(events))
    for other in fluent:
        for recording in read_manifest(other):
            samples = read_audio(recording.path, RATE, recording.offset, recording.duration, channel=recording.channel)
            count_untouched(EditedRecording(recording, samples), other.stem)

    kinds = [kind.replace("_", " ").capitalize() for kind in Kind]
    whole = stuttered[CONDITIONS[0]]
    print(f"{whole.true.total()} events in {whole.minutes:.0f} minutes of edited {manifest.stem}\n")
    rows = [[condition, *tally.scores()] for condition, tally in stuttered.items()]
    print(table(["", "Precision", "Recall", "F1", *kinds, "F1, any type", "Misnamed"], rows), end="\n\n")
    rows = [["with an event" if has else "fluent", str(len(f)), share(sum(f), len(f))] for has, f in flagged.items()]
    print(table(["Clips", "Count", "Share flagged"], rows), end="\n\n")
    rows = [[name, *tally.rates()] for name, tally in plain.items()]
    print(table(["Untouched", "Events a minute", *kinds], rows))


if __name__ == "__main__":
    main()
