"""The second search through a text, between anchors. Any of it may go unread, and any speech may be off it.

Anchors are where the recording and the text surely meet, found by the runs of phones that they share. The chain of
shared runs is the best one for the whole recording, so nothing is decided early.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sphinx_confidence.acoustics.alignment import free_phones
from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.arrays import Floats, Ints, spans
from sphinx_confidence.grammars.graph import Arc, WordGraph
from sphinx_confidence.lexicon.readings import SpokenWord, TextItem
from sphinx_confidence.search.scores import PAUSE_COLUMN, FrameScores
from sphinx_confidence.search.trellis import OTHER_SPEECH, Jumps, Penalties, Step, best_path, compile_graph, viterbi
from sphinx_confidence.snapshot import Pronunciation

SEED_PHONES = 5  # that must match in a row
MOST_PLACES = 8  # in the text that are tried for one seed
LOOK_BACK_SEEDS = 80
# In matching phones.
DRIFT_COST = 0.7  # of each phone that one side has more than the other between two seeds
DISTANCE_COST = 0.05  # of each phone between them
JUMP_COST = 12.0  # of any gap at all
SUPPORT_PHONES = 7  # of a run on each side of a seed that is trusted

PENALTIES = Penalties(grammar_weight=1.0, word=0.0, other_speech=-40.0)
FORCING_PENALTIES = replace(PENALTIES, other_speech=-1e5)
SKIP_PENALTY = -40.0  # nats, for leaving out any number of words
SKIP_PENALTY_EACH = -0.3
CLEAR_SPEECH = -7.0  # a frame in which a pause scores less is surely speech
ASIDE_PENALTY = -8.0  # for reading an aside. To leave it out costs nothing
MOST_ASIDES = 4  # in a row, among which a reader may pick
READING_PENALTY = -2.0  # for each place that a reading comes after the likeliest

PART_FRAMES = 1000  # between two cuts, where anchors allow
PART_ITEMS = 60
WINDOW_FRAMES = 3000  # that are searched at once
LOOK_AHEAD_FRAMES = 600  # of them, which are searched again with the next window
MOST_ITEMS = 150  # that a window can reach from either end
FASTEST_ITEM = 12  # frames
SURE_RUN = 6  # items in a row
RUN_BREAK = 100  # frames of other speech that end a run

LONGEST_MISREADING = 40  # items
MISREAD_PHONE = (2, 30)  # the least and the most frames of speech, for each phone, that can be a try at it

TextPlace = tuple[int, int]  # a frame, and the item that starts there


def anchors(heard: Ints, written: Ints) -> Ints:
    """Returns where seeds start that lie well inside a matching run: [anchor, (heard, written)]. Both columns rise."""
    if min(len(heard), len(written)) < SEED_PHONES:
        return np.zeros((0, 2), dtype=np.intp)
    seeds = _seeds(heard, written)
    chain, jumped = _best_chain(seeds, len(written))
    trusted = [
        run[
            (run[:, 0] >= run[0, 0] + SUPPORT_PHONES - SEED_PHONES)
            & (run[:, 0] <= run[-1, 0] - SUPPORT_PHONES + SEED_PHONES)
        ]
        for run in np.split(seeds[chain], np.flatnonzero(jumped))
        if len(run)
    ]
    return np.concatenate([seeds[:0], *trusted])


def _seeds(heard: Ints, written: Ints) -> Ints:
    """Returns the seeds [seed, (heard, written)]. Of a very frequent run, they are those nearest to an even pace."""
    both = sliding_window_view(np.concatenate([heard, written]), SEED_PHONES) @ (
        256 ** np.arange(SEED_PHONES, dtype=np.int64)
    )
    kinds = np.unique(both, return_inverse=True)[1].astype(np.int64) * len(written)
    wanted, offered = kinds[: len(heard) - SEED_PHONES + 1], kinds[len(heard) :]
    keys = np.sort(offered + np.arange(len(offered)))
    firsts, lasts = keys.searchsorted(wanted), keys.searchsorted(wanted + len(written))
    counts = np.minimum(lasts - firsts, MOST_PLACES)
    even = keys.searchsorted(wanted + np.arange(len(wanted)) * len(written) // len(heard))
    chosen = spans(np.clip(even - MOST_PLACES // 2, firsts, lasts - counts), counts)
    seeds = np.column_stack([np.arange(len(wanted)).repeat(counts), keys[chosen] % len(written)])
    return seeds[np.lexsort((-seeds[:, 1], seeds[:, 0]))]  # so that two places of one run cannot follow each other


def _best_chain(seeds: Ints, text_length: int) -> tuple[list[int], list[bool]]:
    """Returns the seeds of the chain with most matching phones, and whether each comes after a jump."""
    scores = np.zeros(len(seeds))
    links: list[tuple[int, bool]] = []
    earlier = _BestBefore(text_length)
    for i, place in enumerate(seeds[:, 1].tolist()):
        best, origin = earlier.best(place)
        score, link = (
            (best - JUMP_COST + SEED_PHONES, (origin, True)) if best > JUMP_COST else (SEED_PHONES, (-1, True))
        )
        first = max(i - LOOK_BACK_SEEDS, 0)
        heard, written = (seeds[i] - seeds[first:i]).T
        nearer = np.minimum(heard, written)
        gains = np.minimum(nearer, SEED_PHONES) - DRIFT_COST * np.abs(heard - written) - DISTANCE_COST * nearer
        onward = np.where(nearer > 0, scores[first:i] + gains, 0)
        if i and onward.max() > score:
            score, link = onward.max(), (first + int(onward.argmax()), False)
        scores[i] = score
        links.append(link)
        earlier.add(place, score, i)
    chain = [int(scores.argmax())] if len(seeds) else []
    while chain and links[chain[-1]][0] >= 0:
        chain.append(links[chain[-1]][0])
    return chain[::-1], [links[i][1] for i in reversed(chain)]


class _BestBefore:
    """The best score among the seeds before a place in the text: a Fenwick tree."""

    def __init__(self, size: int) -> None:
        self._tree = [(0.0, -1)] * (size + 1)

    def add(self, place: int, score: float, seed: int) -> None:
        place += 1
        while place < len(self._tree):
            if score > self._tree[place][0]:
                self._tree[place] = (score, seed)
            place += place & -place

    def best(self, place: int) -> tuple[float, int]:
        best = (0.0, -1)
        while place:
            best = max(best, self._tree[place])
            place -= place & -place
        return best


@dataclass(frozen=True, slots=True)
class Placed:
    """A step of the path, and the item of the text that it belongs to; None for a filler."""

    step: Step
    item: int | None


@dataclass(frozen=True, eq=False)
class TextSearch:
    items: Sequence[TextItem]
    scores: Callable[[slice], FrameScores]  # of these frames
    mdef: ModelDefinition

    def __call__(self, phones: Floats) -> list[Placed]:
        """Returns the words that were read, in order, for probabilities [frame, phone]."""
        cuts = [(0, 0), *self._cuts(phones), (len(phones), len(self.items))]
        path = [placed for start, end in pairwise(cuts) for placed in self._between(start, end)]
        return list(self._with_misread(path, len(phones)))

    def _cuts(self, probabilities: Floats) -> Iterator[TextPlace]:
        """Yields word boundaries inside anchors: one every few seconds, and one on each side of a gap between them."""
        if len(probabilities) <= WINDOW_FRAMES and len(self.items) <= PART_ITEMS:
            return
        heard = free_phones(probabilities, self.mdef)
        spelt = [_phones(item) for item in self.items]
        written = np.array([self.mdef.ids[phone] for phones in spelt for phone in phones], dtype=np.intp)
        starting = {place: i for i, place in enumerate(np.cumsum([0, *map(len, spelt)]).tolist())}
        places: list[TextPlace] = [(0, 0)]
        inside = anchors(heard.phones, written)[:, None] + np.arange(1, SEED_PHONES)[:, None]
        for phone, letter in inside.reshape(-1, 2).tolist():
            place = int(heard.ends[phone - 1] + heard.starts[phone]) // 2, starting.get(letter, 0)
            if place[0] > places[-1][0] and place[1] > places[-1][1]:
                places.append(place)
        last = places[0]
        for place, following in pairwise([*places[1:], (len(probabilities), len(self.items))]):
            if following[0] - last[0] > PART_FRAMES or following[1] - last[1] > PART_ITEMS:
                yield (last := place)

    def _between(self, start: TextPlace, end: TextPlace) -> Iterator[Placed]:
        """Yields the path between two cuts. If they are far apart a window slides on, moved by sure runs of words."""
        frame, item = start
        run = SURE_RUN  # words that go straight on from a sure place are as sure
        while end[0] - frame > WINDOW_FRAMES:
            ahead = range(item, min(item + MOST_ITEMS, end[1]))
            path = self._search(ahead, slice(frame, frame + WINDOW_FRAMES))
            sure = _up_to_sure_run(path, item - 1, run, frame + WINDOW_FRAMES - LOOK_AHEAD_FRAMES)
            yield from sure
            run = SURE_RUN if sure else run * (sum(map(_other_speech, path)) < RUN_BREAK)
            frame, item = (sure[-1].step.end, (sure[-1].item or 0) + 1) if sure else (frame + WINDOW_FRAMES // 2, item)
        reach = min((end[0] - frame) // FASTEST_ITEM + 5, MOST_ITEMS)
        between = range(item, end[1])
        yield from self._search(sorted({*between[:reach], *between[-reach:]}), slice(frame, end[0]))

    def _search(self, chosen: Sequence[int], frames: slice, forced: bool = False) -> list[Placed]:
        graph, stops = _graph([self.items[i] for i in chosen], forced)
        jumps = None if forced else Jumps(stops, SKIP_PENALTY, SKIP_PENALTY_EACH)
        compiled = compile_graph(graph, self.mdef, FORCING_PENALTIES if forced else PENALTIES, jumps)
        path = best_path(compiled, viterbi(compiled.states, _speech_is_no_pause(self.scores(frames))))
        return [
            Placed(
                replace(step, start=step.start + frames.start, end=step.end + frames.start),
                None if step.chain.is_filler else chosen[int(stops.searchsorted(step.chain.arc.target)) - 1],
            )
            for step in path
        ]

    def _with_misread(self, path: Sequence[Placed], frames: int) -> Iterator[Placed]:
        """Yields the path, with words that were left out put where about as much other speech was heard."""
        frame = item = speech = 0
        for placed in path:
            if placed.item is None:
                speech += _other_speech(placed)
                continue
            yield from self._misread(range(item, placed.item), slice(frame, placed.step.start), speech)
            yield placed
            frame, item, speech = placed.step.end, placed.item + 1, 0
        yield from self._misread(range(item, len(self.items)), slice(frame, frames), speech)

    def _misread(self, left_out: range, frames: slice, speech: int) -> list[Placed]:
        if not 0 < len(left_out) <= LONGEST_MISREADING or frames.stop - frames.start > WINDOW_FRAMES:
            return []
        phones = sum(len(_phones(self.items[i])) or 5 for i in left_out)
        if not MISREAD_PHONE[0] * phones <= speech <= MISREAD_PHONE[1] * (phones + 2):
            return []
        return [placed for placed in self._search(left_out, frames, forced=True) if placed.item is not None]


def _speech_is_no_pause(scores: FrameScores) -> FrameScores:
    """Returns the scores with dearer pauses in speech, as a misread word must not give up its frames to one."""
    states = scores.states.copy()
    states[scores.pause < CLEAR_SPEECH, PAUSE_COLUMN] *= 2
    return replace(scores, states=states)


def _phones(item: TextItem) -> Pronunciation:
    """Returns the phones of the item's likeliest reading."""
    return tuple(phone for word in item.readings[0] for phone in word.pronunciations[0]) if item.readings else ()


def _other_speech(placed: Placed) -> int:
    return (placed.step.end - placed.step.start) * (placed.step.chain.arc.word == OTHER_SPEECH)


def _up_to_sure_run(path: list[Placed], previous: int, run: int, last_frame: int) -> list[Placed]:
    """Returns the path up to its last sure run. It comes after the item `previous`, which ended a run of `run`."""
    end = speech = 0
    for i, placed in enumerate(path):
        speech += _other_speech(placed)
        if placed.item is not None and placed.item != previous:
            run = run + 1 if placed.item == previous + 1 and speech < RUN_BREAK else 1
            previous = placed.item
            speech = 0
        is_last_word = all(later.item != previous for later in path[i + 1 : i + 4])
        if placed.item is not None and is_last_word and run >= SURE_RUN and placed.step.end <= last_frame:
            end = i + 1
    return path[:end]


def _graph(items: Sequence[TextItem], forced: bool) -> tuple[WordGraph, Ints]:
    """Returns the items' graph, and the nodes between them. Those inside an item come before the one that ends it."""
    arcs: list[Arc] = []
    stops = [0]
    names: dict[SpokenWord, str] = {}  # one spelling can have other phones in another place, as "a(2)" has
    passed: list[int] = []  # the nodes from which only asides lead to the last one
    for i, item in enumerate(items):
        goes_on = i > 0 and item.aside is not None and item.aside == items[i - 1].aside
        entries = [stops[-1]] if goes_on else [*passed, stops[-1]]
        if not goes_on:
            passed = [*entries[:1], *entries[1:][-MOST_ASIDES:]] if item.aside else []
        readings = item.readings or ((SpokenWord(item.word, ()),),)
        inner = stops[-1] + 1
        end = inner + sum(len(reading) - 1 for reading in readings)
        for rank, reading in enumerate(readings):
            nodes = [stops[-1], *range(inner, inner + len(reading) - 1), end]
            inner += len(reading) - 1
            for (source, target), word in zip(pairwise(nodes), reading, strict=True):
                name = names.setdefault(word, f"{word.spelling}({len(names)})")
                log_prob = (READING_PENALTY * rank + ASIDE_PENALTY * bool(item.aside and not goes_on)) * (target == end)
                arcs += [Arc(node, target, name, log_prob) for node in (entries if source == stops[-1] else [source])]
        stops.append(end)
    finals = (
        {} if forced else {node: SKIP_PENALTY + SKIP_PENALTY_EACH * (len(items) - i) for i, node in enumerate(stops)}
    )
    pronunciations = {name: word.pronunciations for word, name in names.items()}
    finals |= dict.fromkeys([*passed, stops[-1]], 0.0)
    return WordGraph(stops[-1] + 1, tuple(arcs), finals, pronunciations), np.array(stops)
