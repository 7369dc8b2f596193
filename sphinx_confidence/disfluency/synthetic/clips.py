"""Clips of a few seconds, cut with no regard for words, so that an event may touch or cross an edge."""

from dataclasses import replace

import numpy as np

from sphinx_confidence.disfluency.frames import RATE
from sphinx_confidence.disfluency.kinds import REPETITIONS, Kind
from sphinx_confidence.disfluency.synthetic.examples import Example, Truth
from sphinx_confidence.disfluency.synthetic.sounds import samples
from sphinx_confidence.trials.split import seed

SECONDS = (2.0, 3.0)
AT_AN_EDGE = 0.7  # of the clips from a recording with events
ATTEMPTS = 20
# The seconds that a clip must keep of an event, for anybody to hear it as one.
LEAST_HELD = 0.3
LEAST_SPEECH = 0.12  # on each side of a block, and after a restart
UNNOTICED = 0.1  # and so little of one is no event at all


def clip(example: Example) -> Example:
    """It has no prompt, and is the same on every run. If no cut leaves each event clear, it is the whole recording."""
    rng = np.random.default_rng(seed(f"clip:{example.recording.name}"))
    recording = replace(example.recording, text="")
    seconds = len(example.samples) / RATE
    for _ in range(ATTEMPTS):
        length = min(rng.uniform(*SECONDS), seconds)
        start = rng.uniform(0, seconds - length)
        if example.truths and rng.random() < AT_AN_EDGE:
            truth = example.truths[int(rng.integers(len(example.truths)))]
            beyond = rng.uniform(-0.3, 0.3)
            start = truth.start - beyond if rng.random() < 0.5 else truth.end + beyond - length
            start = min(max(start, 0), seconds - length)
        end = start + length
        touched = [truth for truth in example.truths if min(truth.end, end) - max(truth.start, start) > UNNOTICED]
        left = [part for truth in touched if (part := _part(truth, start, end))]
        if len(left) == len(touched):
            return Example(recording, example.samples[samples(start) : samples(end)], left)
    return replace(example, recording=recording)


def _part(truth: Truth, start: float, end: float) -> Truth | None:
    """What a clip keeps of an event, in the clip's own times. None if that is too little to tell."""
    if truth.kind in REPETITIONS:
        marks = [mark for mark in truth.marks if start <= mark <= end - LEAST_SPEECH]
        is_clear = len(marks) > 1
    elif truth.kind == Kind.PROLONGATION:
        marks = [max(truth.start, start), min(truth.end, end)]
        is_clear = marks[1] - marks[0] >= LEAST_HELD
    else:
        marks = list(truth.marks)
        is_clear = start + LEAST_SPEECH <= truth.start and truth.end <= end - LEAST_SPEECH
    return Truth(truth.kind, tuple(mark - start for mark in marks)) if is_clear else None
