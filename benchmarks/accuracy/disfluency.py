"""The stuttering finder, on synthetic edits."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from benchmarks.common import Figures, Run, samples
from recipes.disfluency.examples import EditedRecording, by_speaker, edited, matches, untouched
from recipes.disfluency.fit import Analysed, analysed
from sphinx_confidence.disfluency.events import THRESHOLD, default_path, find_events, read_model_for
from sphinx_confidence.disfluency.frames import FRAME_RATE, Kind, default_analyser
from sphinx_confidence.evaluation.trials import Runner
from sphinx_confidence.formats.manifests import read_manifest
from sphinx_confidence.formats.recording import Event


@dataclass
class Tally:
    """Counts of events, by kind."""

    true: Counter[str] = field(default_factory=Counter)
    found: Counter[str] = field(default_factory=Counter)
    right: Counter[str] = field(default_factory=Counter)
    minutes: float = 0.0

    def add(self, example: Analysed, events: Sequence[Event]) -> None:
        self.true.update(truth.kind for truth in example.truths)
        self.found.update(event.type for event in events)
        self.right.update(truth.kind for truth, _ in matches(example.truths, events))
        self.minutes += len(example.frames) / FRAME_RATE / 60

    def figures(self) -> Figures:
        right, true, found = self.right.total(), self.true.total(), self.found.total()
        return {
            "events": true,
            "precision": share(right, found),
            "recall": share(right, true),
            "f1": share(2 * right, true + found),
            **{str(kind): share(2 * self.right[kind], self.true[kind] + self.found[kind]) for kind in Kind},
            "per_minute": share(found, self.minutes),
        }


def share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def disfluency(run: Run) -> Figures:
    """Stuttering that is edited into the audiobooks, and false events in fluent speech."""
    analyser = default_analyser()
    model = read_model_for(analyser.network, default_path())
    books, learners = (read_manifest(run.corpus / f"test/{name}.jsonl") for name in ("audiobooks", "learners"))
    tallies = {name: {"prompted": Tally(), "unprompted": Tally()} for name in ("edited", "audiobooks", "learners")}

    def count(name: str, example: EditedRecording) -> None:
        known = analysed(example)
        for condition, reading in (("prompted", known.reading), ("unprompted", None)):
            tallies[name][condition].add(known, find_events(known.frames, reading, model, THRESHOLD))

    for source, voice in by_speaker(books[:: run.every], analyser.mdef.names, Runner().cache):
        count("edited", edited(source, voice))
        count("audiobooks", untouched(source))
    for recording in learners[:: run.every]:
        count("learners", EditedRecording(recording, samples(recording.path)))
    return {name: {condition: tally.figures() for condition, tally in own.items()} for name, own in tallies.items()}
