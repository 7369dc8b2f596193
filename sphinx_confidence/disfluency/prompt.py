"""The text that the speaker set out to read: its passages in time, each as a graph that allows restarts."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from itertools import groupby, pairwise
from operator import attrgetter

import numpy as np
import pocketsphinx

from sphinx_confidence.acoustics.network import Posteriors
from sphinx_confidence.arrays import Floats
from sphinx_confidence.confidence.aligned import cut_passages
from sphinx_confidence.disfluency.frames import SILENT_PHONES, Analyser, Frames
from sphinx_confidence.grammars.graph import Arc
from sphinx_confidence.lexicon.readings import SpokenWord, TermExpansion, TextItem, expand, read_text_items
from sphinx_confidence.lexicon.text import looks_like_file_name
from sphinx_confidence.records import InputError
from sphinx_confidence.search.scores import FrameScores, frame_scores
from sphinx_confidence.search.text import TextSearch
from sphinx_confidence.search.trellis import Chain, CompiledGraph, Jumps, compile_chains
from sphinx_confidence.snapshot import Pronunciation

MOST_CHARACTERS = 2_000_000
NATS_PER_UNIT = math.log(1.0001)  # of PocketSphinx's logarithms
RAREST_BIGRAM = -14.0  # nats; also for a word that the language model lacks
PHRASE_END = re.compile(r"[.,;:!?()\[\]…—]|\s-+\s|--|\n\s*\n")
TITLES = frozenset({"mr", "mrs", "ms", "dr", "st"})

PASSAGE_MARGIN = 500  # frames around a passage's words, which may hold tries at them
NEIGHBOUR_ITEMS = 3  # items on each side of a placed one, which stuttering may have hidden
FLUENT_REACH = 2  # joins of items on each side of a cut
FLUENT_GAP = 5  # the most frames in a fluent one

STATES = 3  # of a phone
FURTHEST_RESTART = 3  # words before the one being spoken
UNSPELT_PHONES = 2  # of any speech, which stand for a word whose sounds nobody knows

# Columns of the scores that follow those of the base states.
SILENCE, FILLED, ANY_SPEECH, ANYTHING = range(-4, 0)
# For each frame, in nats against its likeliest state.
WORST_FIT = -7.0
FILLED_FIT = -1.0
UNKNOWN_FIT = -1.5
STRAY_FIT = -3.0
LOUD_SILENCE_FIT = -2.0  # the network takes a lone consonant for silence
# For each move, in nats.
PAUSE = -2.0
INNER_PAUSE = -5.0
RESTART = -8.0
EXTRA = -12.0
SKIP = -14.0
SKIP_EACH = -8.0
BROKEN_OFF = -8.0  # the recording ends inside a word


@dataclass(frozen=True)
class Prompt:
    items: Sequence[TextItem]
    opens_phrase: Sequence[bool]  # for each item: it follows punctuation


@dataclass(frozen=True)
class PromptWord:
    """One word as it is spoken. An item such as "1984" has several."""

    item: TextItem
    number: int  # of the item in the prompt
    spelling: str
    pronunciations: tuple[Pronunciation, ...]  # none if they cannot even be guessed
    opens_phrase: bool
    # Log probabilities in the language model, which tell where a reader would pause even without punctuation.
    closing: float  # that a sentence ends after it
    opening: float  # that one starts with it
    following: float  # that it follows the word before


def parse_prompt(text: str, analyser: Analyser) -> Prompt:
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"the prompt is longer than the limit of {MOST_CHARACTERS:,} characters. Give the part read.")
    if looks_like_file_name(text):
        raise InputError(f"{text}: the prompt looks like a file's name. Give the words, or end them with a full stop.")
    text = "\n".join(text.splitlines())  # or a line end of two characters would pass for an empty line
    items = read_text_items(text, analyser.decoder.lookup_word, analyser.mdef.names)
    if not items:
        raise InputError("the prompt has no words. Give the text that was read, or leave the prompt out.")
    return Prompt(items, [True, *(_ends_phrase(*pair) for pair in pairwise(expand(text)))])


def spoken_words(prompt: Prompt, said: Mapping[int, Sequence[Pronunciation]]) -> list[PromptWord]:
    """The prompt's words, in the reading whose phones `said` has for their item, or else in the likeliest one."""
    words: list[PromptWord] = []
    previous = "<s>"
    for number, item in enumerate(prompt.items):
        for i, word in enumerate(_words_of(item, said.get(number, ()))):
            opens_phrase = i == 0 and prompt.opens_phrase[number]
            bigrams = _bigram(word.spelling, "</s>"), _bigram("<s>", word.spelling), _bigram(previous, word.spelling)
            words.append(PromptWord(item, number, word.spelling, word.pronunciations, opens_phrase, *bigrams))
            previous = word.spelling
    return words


def places_of(words: Sequence[PromptWord], number: int) -> range:
    """Where the words of one item lie among all."""
    key = attrgetter("number")
    return range(bisect_left(words, number, key=key), bisect_right(words, number, key=key))


def _words_of(item: TextItem, said: Sequence[Pronunciation]) -> Sequence[SpokenWord]:
    for words in item.readings:
        pairs = zip(said, words, strict=True)
        if len(said) == len(words) and all(phones in word.pronunciations for phones, word in pairs):
            return words
    return item.readings[0] if item.readings else [SpokenWord(item.word, ())]


def _ends_phrase(word: TermExpansion, following: TermExpansion) -> bool:
    between = following.term.before
    if word.word in TITLES:
        between = between.removeprefix(".")
    return bool(PHRASE_END.search(between))


@cache
def _language_model() -> pocketsphinx.NGramModel:
    return pocketsphinx.NGramModel.readfile(pocketsphinx.Config()["lm"])


def _bigram(previous: str, word: str) -> float:
    return max(float(_language_model().prob([word, previous])) * NATS_PER_UNIT, RAREST_BIGRAM)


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
    """The items that are read, and when. This is the search of `align`, which knows nothing of restarts."""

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
    """The passages of a reading. No two share a frame or an item.

    A restart cannot cross a cut, so the cuts lie where the speech is most fluent.
    """
    fluent = [b.number == a.number + 1 and b.start - a.end <= FLUENT_GAP for a, b in pairwise(placed)]
    merits = [sum(fluent[max(i - FLUENT_REACH, 0) : i + FLUENT_REACH + 1]) * fluent[i] for i in range(len(fluent))]
    frame = number = 0
    for first, end in cut_passages([(item.start, item.end) for item in placed], merits, 2 * PASSAGE_MARGIN):
        own = placed[first:end]
        next_frame = (own[-1].end + placed[end].start) // 2 if end < len(placed) else frames
        next_number = (own[-1].number + placed[end].number + 1) // 2 if end < len(placed) else items
        window = slice(max(own[0].start - PASSAGE_MARGIN, frame), min(own[-1].end + PASSAGE_MARGIN, next_frame))
        near = {item.number + offset for item in own for offset in range(-NEIGHBOUR_ITEMS, NEIGHBOUR_ITEMS + 1)}
        yield Passage(window, [n for n in sorted(near) if number <= n < next_number], own[0].number, own[-1].number)
        frame = next_frame
        number = next_number


class Role(IntEnum):
    PHONE = 0
    PAUSE = 1  # before the word
    INNER_PAUSE = 2
    RESTART = 3  # on the way back to the start of the word
    EXTRA = 4  # a sound before the word that the prompt lacks
    LOST = 5  # off the prompt altogether


@dataclass(frozen=True)
class Move:
    """What a chain of the graph stands for."""

    role: Role
    columns: tuple[int, ...]  # of its states
    place: int = -1  # of its word among the prompt's; known only inside a word
    step: int = 0  # states of the word that come before
    size: int = 2 * STATES  # and all its states


def tolerant_scores(frames: Frames, window: slice) -> FrameScores:
    """Frame scores in which a state shares in its phone's posterior, as a held sound has its states in any order."""
    quiet = frames.quiet[window]
    own = np.exp(frames.states[window].astype(np.float32))
    scores = np.log(0.8 * own + 0.2 * frames.phones[window].repeat(STATES, axis=1) / STATES)
    fillers = np.isin(frames.names, SILENT_PHONES).repeat(STATES)
    scores += np.outer(~quiet, fillers) * LOUD_SILENCE_FIT
    scores = np.maximum(scores - scores.max(axis=1, keepdims=True), WORST_FIT)

    def fit(phone: str) -> Floats:
        first = STATES * frames.names.index(phone)
        return scores[:, first : first + STATES].max(axis=1)

    silence = np.where(quiet, fit("SIL") / 7, fit("SIL"))
    filled = np.maximum(silence, fit("AH") + FILLED_FIT)
    any_speech = np.where(quiet, STRAY_FIT, UNKNOWN_FIT)
    table = np.column_stack([scores, silence, filled, any_speech, np.maximum(silence, STRAY_FIT)]).astype(np.float32)
    no_neighbours = np.zeros((len(table), 1), dtype=np.float32)
    return FrameScores(table, no_neighbours, no_neighbours)


class PassageGraph:
    """A passage as a graph for the second search, with restarts, pauses inside words and extra sounds.

    Each phone is a chain of its own, so that the speaker can pause or start again after any of them. Node i comes
    before the i-th word of the passage. The nodes inside words have higher numbers.
    """

    def __init__(self, words: Sequence[PromptWord], places: Sequence[int], names: Sequence[str]) -> None:
        """The passage has the prompt's words at the given places. `names` are those of the phones."""
        self.moves: dict[Chain, Move] = {}
        self._names = names
        self._stops = len(places) + 1
        self._nodes = self._stops
        for node in range(self._stops):
            self._link(node, node, PAUSE, Move(Role.PAUSE, (SILENCE,)))
            self._link(node, node, EXTRA, Move(Role.EXTRA, (ANYTHING,)))
        for node, place in enumerate(places):
            self._add_word(node, place, words[place])
            for back in range(min(FURTHEST_RESTART, node) + 1):
                in_a_row = places[node - back] == place - back
                if in_a_row and words[place].pronunciations and words[place - back].pronunciations:
                    self._link(node + 1, node - back, RESTART * (1 + back / 2), Move(Role.RESTART, (FILLED,)))

    def compiled(self, first: int, last: int) -> CompiledGraph:
        """The graph in which leaving out the words before the `first` one, or after the `last`, costs nothing."""
        for node in range(1, first + 1):
            self._link(0, node, PAUSE, Move(Role.PAUSE, (SILENCE,)))
        finals = np.full(self._nodes, BROKEN_OFF)
        finals[: self._stops] = 0
        finals[: last + 1] = SKIP + SKIP_EACH * np.arange(last + 1, 0, -1)
        chains = sorted(self.moves, key=lambda chain: chain.arc.target)
        columns = [np.outer(self.moves[chain].columns, [1, 0, 0]) for chain in chains]
        log_probs = [chain.arc.log_prob for chain in chains]
        return compile_chains(chains, columns, log_probs, finals, Jumps(np.arange(self._stops), SKIP, SKIP_EACH))

    def _add_word(self, node: int, place: int, word: PromptWord) -> None:
        if not word.pronunciations:
            self._link(node, node + 1, 0.0, Move(Role.PHONE, (ANY_SPEECH,) * UNSPELT_PHONES * STATES, place))
        for variant, phones in enumerate(word.pronunciations):
            size = STATES * len(phones)
            inner = range(self._nodes, self._nodes + len(phones) - 1)
            self._nodes = inner.stop
            nodes = [node, *inner, node + 1]
            for i, phone in enumerate(phones):
                first = STATES * self._names.index(phone)
                move = Move(Role.PHONE, tuple(range(first, first + STATES)), place, STATES * i, size)
                self._link(nodes[i], nodes[i + 1], 0.0, move, variant)
            for done, at in enumerate(inner, 1):
                self._link(at, at, INNER_PAUSE, Move(Role.INNER_PAUSE, (SILENCE,), place, STATES * done - 1, size))
                self._link(at, node, RESTART, Move(Role.RESTART, (FILLED,)))

    def _link(self, source: int, target: int, log_prob: float, move: Move, variant: int = 0) -> None:
        self.moves[Chain(Arc(source, target, move.role.name, log_prob), variant)] = move
