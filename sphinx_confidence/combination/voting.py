"""Choosing one word, or none, in each slot of the network."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from sphinx_confidence.combination.slots import Slot
from sphinx_confidence.errors import InputError
from sphinx_confidence.lexicon.text import base_word
from sphinx_confidence.records import Word

METHODS = ("average", "maximum", "count")


@dataclass(frozen=True)
class Vote:
    """A candidate scores `alpha * share of the votes + (1 - alpha) * its confidence`. Its confidence is, by method:

    average, maximum: ROVER's, over the systems that chose it.
    count: left out; plain voting.
    """

    method: str = "average"
    alpha: float = 0.2  # this and the next are the best that benchmarks/combination.py finds
    null_confidence: float = 0.7  # of a system that has no word in a slot

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"no voting method {self.method!r}; use one of {', '.join(METHODS)}")
        for name in ("alpha", "null_confidence"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"{name} is {getattr(self, name)}; give a number from 0 to 1")


def elect(network: Sequence[Slot], systems: int, vote: Vote) -> list[Word]:
    """The winners, with their voters' confidence and mean times. The earlier system wins a tie."""
    elected: list[Word] = []
    for slot in network:
        choices = [slot.keys.get(system) for system in range(systems)]
        confidences = [_confidence(slot, system, vote) for system in range(systems)]
        scores = {key: _score(key, choices, confidences, vote) for key in dict.fromkeys(choices)}
        winner = max(scores, key=scores.__getitem__)
        if winner is None:
            continue
        voters = [slot.words[system] for system, key in slot.keys.items() if key == winner]
        # Mean times can cross, and sorting by time must not reorder the words.
        start = max(fmean([word.start for word in voters]), elected[-1].start if elected else 0.0)
        end = max(fmean([word.end for word in voters]), start)
        spelling = base_word(voters[0].word) or voters[0].word
        known = [word.confidence for word in voters if word.confidence is not None]
        elected.append(Word(spelling, start, end, confidence=_pooled(known, vote) if known else None))
    return elected


def _confidence(slot: Slot, system: int, vote: Vote) -> float:
    word = slot.words.get(system)
    return vote.null_confidence if word is None or word.confidence is None else word.confidence


def _score(key: str | None, choices: list[str | None], confidences: list[float], vote: Vote) -> float:
    share = choices.count(key) / len(choices)
    if vote.method == "count":
        return share
    own = [value for choice, value in zip(choices, confidences, strict=True) if choice == key]
    return vote.alpha * share + (1 - vote.alpha) * _pooled(own, vote)


def _pooled(confidences: list[float], vote: Vote) -> float:
    return max(confidences) if vote.method == "maximum" else fmean(confidences)
