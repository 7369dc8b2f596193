"""Spans of frames that may hold an event, and the measures that all kinds of them share."""

from dataclasses import dataclass

import numpy as np

from sphinx_confidence.arrays import Bools, Floats, Ints, spans
from sphinx_confidence.disfluency.frames import Frames

Measures = dict[str, Floats]
NEARBY = 250  # frames on each side that show how this speaker is talking
LONGEST_PAUSE = 60  # frames. Longer ones count alike, as does the edge of the recording
USUAL_PHONE = 8.0  # frames


@dataclass(frozen=True, eq=False)
class Candidates:
    starts: Ints
    ends: Ints  # one past the last frame
    measures: Measures

    def only(self, kept: Bools) -> "Candidates":
        return Candidates(self.starts[kept], self.ends[kept], {name: row[kept] for name, row in self.measures.items()})


def runs(flags: Bools, shortest: int = 1) -> tuple[Ints, Ints]:
    """The starts and ends of the runs of True."""
    starts, ends = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).T
    return starts[ends - starts >= shortest], ends[ends - starts >= shortest]


def covered(starts: Ints, ends: Ints, frames: int) -> Bools:
    flags = np.zeros(frames, dtype=bool)
    flags[spans(starts, ends - starts)] = True
    return flags


def total(values: Floats, starts: Ints, ends: Ints) -> Floats:
    """Over the part of each span that lies inside the recording. A span that ends before it starts is empty."""
    sums = np.concatenate([np.zeros((1, *values.shape[1:])), np.cumsum(values, axis=0, dtype=float)])
    return sums.take(np.maximum(starts, ends), axis=0, mode="clip") - sums.take(starts, axis=0, mode="clip")


def mean(values: Floats, starts: Ints, ends: Ints) -> Floats:
    lengths = ends.clip(0, len(values)) - starts.clip(0, len(values))
    return (total(values, starts, ends).T / np.maximum(lengths, 1)).T


def around(values: Floats, frames: Ints, first: int, last: int) -> Floats:
    """[item, offset]: the values from `first` to `last` frames after each given one."""
    return values.take(frames[:, None] + np.arange(first, last + 1), mode="clip")


def run_before(flags: Bools, frames: Ints, most: int) -> Ints:
    """How many frames in a row are flagged just before each given one."""
    return np.cumprod(around(flags, frames, -most, -1)[:, ::-1], axis=1).sum(axis=1)


def run_after(flags: Bools, frames: Ints, most: int) -> Ints:
    return np.cumprod(around(flags, frames, 0, most - 1), axis=1).sum(axis=1)


def pace(frames: Frames, starts: Ints, ends: Ints) -> Floats:
    """The log of the mean length of a phone on both sides of each span, leaning on the usual one where few are."""
    speech, phones = (
        total(flags, starts - NEARBY, starts) + total(flags, ends, ends + NEARBY)
        for flags in (~frames.quiet, frames.changes)
    )
    return np.log((speech + 5 * USUAL_PHONE) / (phones + 5))


def sound_shares(frames: Frames, place: str, starts: Ints, ends: Ints) -> Measures:
    return {f"{place}_{name}": mean(share, starts, ends) for name, share in frames.sounds.items()}


def voicing_at_break(frames: Frames, stops: Ints, resumes: Ints) -> Measures:
    return {
        "voicing_end": mean(frames.voicing, stops - 9, stops - 2),
        "voicing_before": mean(frames.voicing, stops - 25, stops - 9),
        "voicing_after": mean(frames.voicing, resumes + 1, resumes + 8),
    }


def surroundings(frames: Frames, starts: Ints, ends: Ints) -> Measures:
    speech = ~frames.quiet * (1 - frames.sounds["silence"])
    return {
        "pace": pace(frames, starts, ends),
        "quiet_before": mean(frames.quiet, starts - 15, starts),
        "quiet_after": mean(frames.quiet, ends, ends + 20),
        "speech_before": mean(speech, starts - 80, starts),
        "speech_after": mean(speech, ends, ends + 80),
    }
