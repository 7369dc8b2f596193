"""Found events against true ones."""

from collections.abc import Sequence

from sphinx_confidence.disfluency.synthetic.examples import Truth
from sphinx_confidence.formats.transcript import Event

LEAST_OVERLAP = 0.3  # of the time that the two cover together


def matches(truths: Sequence[Truth], events: Sequence[Event], same_type: bool = True) -> list[tuple[Truth, Event]]:
    """Each is used at most once, and the closest pairs come first."""
    pairs = [(truth, event) for truth in truths for event in events if truth.kind == event.type or not same_type]
    found: dict[Truth, Event] = {}
    for truth, event in sorted(pairs, key=lambda pair: -_overlap(*pair)):
        if _overlap(truth, event) >= LEAST_OVERLAP and truth not in found and event not in found.values():
            found[truth] = event
    return list(found.items())


def _overlap(truth: Truth, event: Event) -> float:
    shared = min(truth.end, event.end) - max(truth.start, event.start)
    return shared / (max(truth.end, event.end) - min(truth.start, event.start))
