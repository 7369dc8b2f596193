"""Which part of the prompt is read when. This is the search of `align`, which knows nothing of restarts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from sphinx_confidence.acoustics.networks.posteriors import Posteriors
from sphinx_confidence.disfluency.frames import Analyser, Frames
from sphinx_confidence.lexicon.readings import TextItem
from sphinx_confidence.lexicon.text import Pronunciation
from sphinx_confidence.search.scores import FrameScores, frame_scores
from sphinx_confidence.search.texts import TextSearch

USUAL = 1500  # frames, after which a passage ends where the speech is fluent
LONGEST = 3000  # and after which it ends anywhere
MARGIN = 500  # frames around a passage's words, which may hold tries at them
NEIGHBOURS = 3  # items on each side of a placed one, which stuttering may have hidden
FLUENT_RUN = 3  # items on each side of a cut
FLUENT_GAP = 5  # the most frames between two of them


@dataclass(frozen=True)
class PlacedItem:
    number: int
    start: int
    end: int
    phones: tuple[Pronunciation, ...]  # of each of its words


@dataclass(frozen=True)
class Passage:
    """Frames that are searched at once, and the numbers of the items that may be read in them."""

    frames: slice
    numbers: Sequence[int]
    first: int  # of those that were placed
    last: int


def place_items(frames: Frames, items: Sequence[TextItem], analyser: Analyser) -> list[PlacedItem]:
    def scores(window: slice) -> FrameScores:
        unknown = frames.states[:, :0]  # a try that breaks off has other neighbours than its word
        posteriors = Posteriors(frames.states, unknown, unknown, background=unknown).at(window)
        return frame_scores(posteriors, analyser.network.log_priors, analyser.mdef)

    placed = []
    for number, group in groupby(TextSearch(items, scores, analyser.mdef)(frames.phones), lambda word: word.item):
        steps = [word.step for word in group]
        if number is not None:
            placed.append(PlacedItem(number, steps[0].start, steps[-1].end, tuple(s.chain.phones for s in steps)))
    return placed


def passages(placed: Sequence[PlacedItem], frames: int, items: int) -> Iterator[Passage]:
    """No two share a frame or an item."""
    frame = number = 0
    for first, end in pairwise([0, *_cuts(placed), len(placed)]):
        own = placed[first:end]
        next_frame = (own[-1].end + placed[end].start) // 2 if end < len(placed) else frames
        next_number = (own[-1].number + placed[end].number + 1) // 2 if end < len(placed) else items
        window = slice(max(own[0].start - MARGIN, frame), min(own[-1].end + MARGIN, next_frame))
        near = {item.number + offset for item in own for offset in range(-NEIGHBOURS, NEIGHBOURS + 1)}
        yield Passage(window, [n for n in sorted(near) if number <= n < next_number], own[0].number, own[-1].number)
        frame = next_frame
        number = next_number


def _cuts(placed: Sequence[PlacedItem]) -> Iterator[int]:
    """A restart cannot cross a cut, so cuts avoid the places where one may be."""
    start = placed[0].start
    for i in range(1, len(placed)):
        length = placed[i].end - start
        far_apart = placed[i].start - placed[i - 1].end > 2 * MARGIN
        nearby = placed[max(i - FLUENT_RUN, 0) : i + FLUENT_RUN]
        if far_apart or length > LONGEST or (length > USUAL and _is_fluent(nearby)):
            yield i
            start = placed[i].start


def _is_fluent(run: Sequence[PlacedItem]) -> bool:
    joined = (b.number == a.number + 1 and b.start - a.end <= FLUENT_GAP for a, b in pairwise(run))
    return len(run) == 2 * FLUENT_RUN and all(joined)
