"""How the tries of one event are spoken. Real ones are seldom clean copies with a neat pause after each."""

from dataclasses import dataclass

from numpy.random import Generator

from sphinx_confidence.arrays import Floats
from sphinx_confidence.disfluency.synthetic.sounds import colour, samples, slur, stretch, tense

OVERLAP = 0.02  # the most seconds by which a try runs into the next


@dataclass(frozen=True)
class Manner:
    slower: tuple[float, float]  # the range of a try's length, against that of the fluent take
    run_on: float  # the chance that no pause follows a try
    pause: float  # else its median, in seconds
    slurred: float = 0.0  # the chance of each, for a try
    tense: float = 0.0

    def say(self, sound: Floats, rng: Generator) -> Floats:
        slowest = self.slower[1] if len(sound) < samples(0.2) else min(self.slower[1], 1.5)
        sound = stretch(sound, rng.uniform(self.slower[0], slowest), rng)
        if rng.random() < self.slurred:
            sound = slur(sound, rng)
        if rng.random() < self.tense:
            sound = tense(sound, rng)
        return colour(sound, 1.3, rng) * 10 ** (rng.uniform(-6, 3) / 20)

    def gap(self, rng: Generator) -> int:
        """The samples after a try; below 0 if it runs into the next."""
        if rng.random() < self.run_on:
            return samples(rng.uniform(-OVERLAP, OVERLAP))
        return samples(min(self.pause * rng.lognormal(0, 0.7), 1.0))


EVEN = Manner(slower=(0.9, 1.6), run_on=0.2, pause=0.14)
FAST = Manner(slower=(0.7, 1.1), run_on=0.6, pause=0.05, slurred=0.2, tense=0.1)
SLURRED = Manner(slower=(0.85, 1.6), run_on=0.6, pause=0.08, slurred=0.9)
TENSE = Manner(slower=(0.85, 1.7), run_on=0.2, pause=0.16, tense=0.9)
DRAWN_OUT = Manner(slower=(1.2, 2.8), run_on=0.25, pause=0.25, slurred=0.2, tense=0.2)
MANNERS = (EVEN, FAST, SLURRED, TENSE, DRAWN_OUT)


def any_manner(rng: Generator) -> Manner:
    return MANNERS[rng.integers(len(MANNERS))]
