"""The words that dictation chooses among: those of the stock lattice, and those of a prefix-tree word search.

The stock lattice often lacks the word that was said. So a beam search through one prefix tree, in coarse steps and
with one state a phone, finds the vocabulary's words in the network's phones. It only proposes them. Runs of free
phones stand for unknown words, and a second recogniser may add its own. Another source of words is one more array of
keys in `propose`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.arrays import Bools, Floats, Ints, by_frame, distinct, spans
from sphinx_confidence.lexicon.text import NO_PHONE, Lexicon, Lookup, base_word
from sphinx_confidence.search.lattice import UNKNOWN, TranscriptWord, likely_spans
from sphinx_confidence.search.scores import FrameScores
from sphinx_confidence.snapshot import Lattice, Pronunciation, Token

ROOT = 0
PAUSE_NODE = 1  # a child of the root, where no word of the vocabulary ends
FREQUENCY_WEIGHT = 4.0  # of a word's log probability, against the network's scores
WORD_PENALTY = -1.0
PAUSE_PENALTY = -2.0
PHONE_BONUS = 3.0  # without it, the search would sooner leave a short phone out

STEP = 3  # frames, the least that a phone lasts
BEAM = 50.0  # nats
MOST_ACTIVE = 600  # nodes
FLATTENING = 0.25  # of the scores, for the posteriors by which words are kept
SPANS_PER_STEP = 3  # that are kept, on average
PAUSE_ENTRY = -1

STOCK_SPANS_PER_FRAME = 0.67  # that are taken from the lattice, on average
STEP_BITS = 20

RUN_PHONES = range(3, 14)  # of an unknown word
PHONE_MODEL_WEIGHT = 3.0  # in the phone loop, against the network's scores
LOOP_BONUS = 7.0  # for each phone there, about what the phone model takes
PRIOR_TRIGRAMS = 20  # the weight of the bigram that the phone model backs off to

Entry = tuple[str, Pronunciation]
FILLER: Entry = ("", ())


@dataclass(frozen=True, eq=False)
class PrefixTree:
    """A vocabulary as a tree of phones. Each node has the penalty of the likeliest word below it, as a look-ahead."""

    phones: Ints  # [node]
    lefts: Ints  # [node]: its parent's phone
    children: Ints  # [node]: their number. They follow each other
    first_children: Ints
    entry_penalties: Floats  # [node]: on the way from its parent
    exit_penalties: Floats  # [node]: what is left to pay if a word ends here; -inf if none does
    entries: Ints  # of the vocabulary, in the order of their last nodes
    last_nodes: Ints  # rising

    def entries_at(self, nodes: Ints) -> tuple[Ints, Ints]:
        """Returns the vocabulary's entries that end at these nodes, and for each the place of its node among them."""
        firsts = self.last_nodes.searchsorted(nodes)
        counts = self.last_nodes.searchsorted(nodes, side="right") - firsts
        return self.entries[spans(firsts, counts)], np.arange(len(nodes)).repeat(counts)


@lru_cache(maxsize=2)
def prefix_tree(vocabulary: Lexicon, pause: int, edge: int) -> PrefixTree:
    """Returns the tree. `pause` is the phone of a pause, and `edge` stands for whichever phone comes before a word."""
    penalties = FREQUENCY_WEIGHT * vocabulary.log_probs + WORD_PENALTY
    parents, phones, paid, last_nodes = _levels(vocabulary, penalties)
    phones[[ROOT, PAUSE_NODE]] = edge, pause
    paid[[ROOT, PAUSE_NODE]] = 0, PAUSE_PENALTY
    children = np.bincount(parents[1:], minlength=len(parents))
    word_penalties = np.full(len(parents), -np.inf)
    np.maximum.at(word_penalties, last_nodes, penalties)
    word_penalties[PAUSE_NODE] = PAUSE_PENALTY
    entries = last_nodes.argsort(kind="stable")
    return PrefixTree(
        phones=phones,
        lefts=phones[parents],
        children=children,
        first_children=children.cumsum() - children + 1,
        entry_penalties=paid - paid[parents] + PHONE_BONUS * (phones != pause),
        exit_penalties=word_penalties - paid,
        entries=entries,
        last_nodes=last_nodes[entries],
    )


def _levels(vocabulary: Lexicon, penalties: Floats) -> tuple[Ints, Ints, Floats, Ints]:
    """Returns each node's parent, its phone and the best penalty below it, and each entry's last node."""
    reached = np.full(len(penalties), ROOT)
    branches = [np.array([ROOT, ROOT])]  # a parent and a phone, as one number
    best_penalties = [np.zeros(2)]
    for place, row in enumerate(vocabulary.phones):
        longer = slice(vocabulary.sizes.searchsorted(place + 1), None)
        level, branch = np.unique(reached[longer] * NO_PHONE + row[longer], return_inverse=True)
        reached[longer] = sum(map(len, branches)) + branch
        branches.append(level)
        best_penalties.append(np.full(len(level), -np.inf))
        np.maximum.at(best_penalties[-1], branch, penalties[longer])
    parents, phones = np.divmod(np.concatenate(branches), NO_PHONE)
    return parents, phones, np.concatenate(best_penalties), reached


@dataclass(frozen=True, eq=False)
class FoundWords:
    entries: Ints  # of the vocabulary, or PAUSE_ENTRY
    starts: Ints  # in steps
    ends: Ints  # one past the last step


def search_words(vocabulary: Lexicon, scores: FrameScores, mdef: ModelDefinition) -> FoundWords:
    """Returns the likeliest words and pauses, with their times. They hold a path from the first step to the last."""
    tree = prefix_tree(vocabulary, mdef.silence, len(mdef.names))
    nodes_by_step, totals_by_step, starts_by_step = zip(*_exits(tree, *_step_scores(scores, mdef)), strict=True)
    nodes, totals, starts = map(np.concatenate, (nodes_by_step, totals_by_step, starts_by_step))
    steps = np.arange(1, len(nodes_by_step) + 1)
    ends = steps.repeat(list(map(len, nodes_by_step)))
    best_totals = np.append(0, np.maximum.reduceat(totals, ends.searchsorted(steps)))

    order = starts.argsort(kind="stable")
    own_scores = FLATTENING * (totals - best_totals[starts])
    kept = order[likely_spans(starts[order], ends[order], own_scores[order], SPANS_PER_STEP * len(steps))]
    entries, owners = tree.entries_at(nodes[kept])
    pauses = kept[nodes[kept] == PAUSE_NODE]
    rows = np.concatenate([kept[owners], pauses])
    return FoundWords(np.append(entries, np.full(len(pauses), PAUSE_ENTRY)), starts[rows], ends[rows])


def _step_scores(scores: FrameScores, mdef: ModelDefinition) -> tuple[Floats, Floats, Floats]:
    """Returns scores [step, phone]: that it is spoken, that it came before, and that the last step foresaw it."""
    per_phone = mdef.states_per_phone
    phones = np.maximum.reduce([scores.states[:, state:-2:per_phone] for state in range(per_phone)])
    phones[:, mdef.silence] = scores.pause
    firsts = np.arange(0, len(scores), STEP)
    own, left, right = (np.add.reduceat(table, firsts, dtype=float) for table in (phones, scores.left, scores.right))
    foreseen = np.pad(right[:-1], ((1, 0), (0, 0)))
    foreseen[:, mdef.silence] = 0
    return own, left, foreseen


def _exits(tree: PrefixTree, own: Floats, left: Floats, foreseen: Floats) -> Iterator[tuple[Ints, Floats, Ints]]:
    """Yields for each step the nodes, scores and starts of the paths that finish a word. The best starts the next."""
    owners = np.empty(len(tree.phones), dtype=np.intp)
    nodes, scores, starts = np.array([ROOT]), np.zeros(1), np.array([0])  # the root always comes first
    for step in range(len(own)):
        counts = tree.children[nodes]
        children = spans(tree.first_children[nodes], counts)
        entering = scores.repeat(counts) + tree.entry_penalties[children] + foreseen[step][tree.phones[children]]
        starts = np.concatenate([starts[1:], starts.repeat(counts)])
        nodes = np.concatenate([nodes[1:], children])
        scores = np.concatenate([scores[1:], entering]) + own[step][tree.phones[nodes]] + left[step][tree.lefts[nodes]]

        floor = scores.max() - BEAM
        kept = _survivors(nodes, scores, floor, owners)
        nodes, scores, starts = nodes[kept], scores[kept], starts[kept]
        leaving = scores + tree.exit_penalties[nodes]
        finished = (leaving > floor) | (nodes == PAUSE_NODE)
        yield nodes[finished], leaving[finished], starts[finished]

        nodes = np.concatenate([[ROOT], nodes])
        scores = np.concatenate([[leaving.max()], scores])
        starts = np.concatenate([[step + 1], starts])


def _survivors(nodes: Ints, scores: Floats, floor: float, owners: Ints) -> Ints:
    """Returns the best path into each node above the floor. A pause always goes on, so a path can end at any step.

    `owners` is room to work in, with a place for each node of the tree.
    """
    ranks = np.where(nodes == PAUSE_NODE, scores + 1e6, scores)
    kept = (ranks > floor).nonzero()[0]
    kept = kept[ranks[kept].argsort()[-MOST_ACTIVE:]]
    reached = nodes[kept]
    owners[reached] = kept  # the last, and best, stays
    return kept[owners[reached] == kept]


@lru_cache(maxsize=2)
def phone_model(lexicon: Lexicon, edge: int) -> Floats:
    """Returns log probabilities [phone before last, last phone, phone] in the lexicon's words, with `edge` around."""
    size = edge + 1
    rows = np.pad(np.minimum(lexicon.phones, edge).astype(np.intp), ((2, 1), (0, 0)), constant_values=edge)
    trigrams = (rows[:-2] * size + rows[1:-1]) * size + rows[2:]
    in_word = np.arange(len(trigrams))[:, None] <= lexicon.sizes
    counts = np.bincount(trigrams[in_word], minlength=size**3).reshape(size, size, size)
    bigrams = counts.sum(axis=0) + 1.0
    smoothed = counts + PRIOR_TRIGRAMS * bigrams / bigrams.sum(axis=1, keepdims=True)
    return np.log(smoothed / smoothed.sum(axis=2, keepdims=True))


@dataclass(frozen=True, eq=False)
class OpenVocabulary:
    """What the search needs to tell the decoder's words from unknown ones."""

    known_form: Callable[[str], str | None]  # of a lower-case word; None if the decoder cannot output it
    lookup: Lookup
    phone_model: Floats


@dataclass(frozen=True, eq=False)
class SearchVocabulary:
    """The words that the word search may find."""

    lexicon: Lexicon
    spelling: Callable[[str, Pronunciation], str | None]  # the decoder's own; None if it cannot output the word so
    open: OpenVocabulary | None = None  # None for a model whose search knows of no unknown words


@dataclass(frozen=True, eq=False)
class Proposals:
    """Words in time, in the order of their starts. Any of them may follow one that ends where it starts."""

    words: tuple[str, ...]  # [entry]; empty for a filler
    pronunciations: tuple[Pronunciation, ...]  # [entry]
    entries: Ints  # [proposal]
    starts: Ints  # in frames, on the word search's steps
    ends: Ints  # one past the last frame
    gaussians: Floats  # nats above the lattice's average for these frames; NaN if the lattice lacks it
    decoded: Bools  # it is one of the decoder's own words
    open: OpenVocabulary | None = None
    transcript: tuple[TranscriptWord, ...] | None = None

    @property
    def is_unknown(self) -> Bools:
        return np.array([word == UNKNOWN for word in self.words])[self.entries]

    def take(self, rows: Ints) -> "Proposals":
        columns = ("entries", "starts", "ends", "gaussians", "decoded")
        return replace(self, **{name: getattr(self, name)[rows] for name in columns})


class _Entries(dict[Entry, int]):
    """A numbering of words with their pronunciations, in the order in which they come."""

    def numbered(self, entries: Iterable[Entry]) -> Ints:
        return np.array([self.setdefault(entry, len(self)) for entry in entries], dtype=np.intp)


def propose(
    lattice: Lattice,
    tokens: Sequence[Token],
    vocabulary: SearchVocabulary | None,
    scores: FrameScores,
    mdef: ModelDefinition,
    transcript: tuple[TranscriptWord, ...] | None = None,
) -> Proposals:
    """Returns the proposals. The decoder's own words, `tokens`, are among them, so there is always a way through."""
    entries, frames = _Entries(), len(scores)
    decoded = _decoded(tokens, frames, entries)
    stock, masses, gaussians = _in_lattice(lattice, frames, entries)
    parts = [decoded, stock[np.argsort(-masses)[: int(STOCK_SPANS_PER_FRAME * frames)]]]
    if vocabulary:
        parts.append(_found_words(vocabulary, scores, mdef, entries))
    if open_vocabulary := vocabulary.open if vocabulary else None:
        parts.append(_free_runs(scores, open_vocabulary.phone_model, mdef, entries))
    if transcript:
        parts.append(_transcribed(transcript, frames, entries))
    keys = distinct(*parts)

    times, numbers = np.divmod(keys, 1 << STEP_BITS)
    starts, ends = (np.minimum(STEP * steps, frames) for steps in np.divmod(times, 1 << STEP_BITS))
    places = stock.searchsorted(keys).clip(max=len(stock) - 1)
    own_gaussians = np.where(stock[places] == keys, gaussians[places], np.nan)
    words, pronunciations = zip(*entries, strict=True)
    is_decoded = np.isin(keys, distinct(decoded), assume_unique=True)
    columns = numbers, starts, ends, own_gaussians, is_decoded
    return Proposals(words, pronunciations, *columns, open_vocabulary, transcript).take(np.flatnonzero(starts < ends))


def _decoded(tokens: Sequence[Token], frames: int, entries: _Entries) -> Ints:
    edges = _nearest_steps(np.array([0, *(token.start_frame for token in tokens[1:]), frames]), frames)
    said = (FILLER if token.filler else (base_word(token.word), token.pronunciations[0]) for token in tokens)
    return _keys(entries.numbered(said), edges[:-1], edges[1:])


def _in_lattice(lattice: Lattice, frames: int, entries: _Entries) -> tuple[Ints, Floats, Floats]:
    """Returns the keys in order, and for each its posterior and its Gaussians' score. Many links share a key."""
    steps = _nearest_steps(lattice.frames, frames)
    numbers = entries.numbered(zip(lattice.words, lattice.pronunciations, strict=True))[lattice.entries]
    of_links = _keys(numbers[lattice.sources], steps[lattice.sources], steps[lattice.targets])
    keys, places = np.unique(of_links, return_inverse=True)
    masses = np.bincount(places, lattice.posteriors)
    return keys, masses, np.bincount(places, lattice.posteriors * _above_average(lattice)) / masses


def _found_words(vocabulary: SearchVocabulary, scores: FrameScores, mdef: ModelDefinition, entries: _Entries) -> Ints:
    found_words = search_words(vocabulary.lexicon, scores, mdef)
    used, places = np.unique(found_words.entries, return_inverse=True)
    found = [_entry(vocabulary, entry, mdef) for entry in used.tolist()]
    is_known = np.array([entry is not None for entry in found])[places]
    numbers = entries.numbered(entry or FILLER for entry in found)[places]
    return _keys(numbers, found_words.starts, found_words.ends)[is_known]


def _phone_loop(scores: FrameScores, trigrams: Floats, mdef: ModelDefinition) -> Ints:
    """Returns each step's phone on the best path through any words that the phone model can make up."""
    own, left, foreseen = _step_scores(scores, mdef)
    size, pause = len(mdef.names), mdef.silence
    ids = np.where(mdef.fillers, size, np.arange(size))
    in_word = trigrams[np.ix_(ids, ids, ids)].astype(np.float32)
    moves = PHONE_MODEL_WEIGHT * np.logaddexp(in_word, in_word[:, :, pause, None] + in_word[pause, pause])
    moves += LOOP_BONUS * ~mdef.fillers
    totals = np.full((len(own) + 1, size, size), -np.inf, dtype=np.float32)  # [step, phone before, phone]
    totals[0, pause] = 0
    for step in range(len(own)):
        entering = (totals[step, :, :, None] + moves).max(axis=0) + foreseen[step, :size]
        totals[step + 1] = np.maximum(totals[step], entering) + own[step] + left[step, :size, None]
    path, (before, phone) = [], divmod(int(totals[-1].argmax()), size)
    for step in reversed(range(len(own))):
        path.append(phone)
        entering = totals[step, :, before] + moves[:, before, phone] + foreseen[step, phone]
        if entering.max() > totals[step, before, phone]:
            before, phone = int(entering.argmax()), before
    return np.array(path[::-1])


def _free_runs(scores: FrameScores, trigrams: Floats, mdef: ModelDefinition, entries: _Entries) -> Ints:
    """Returns as an unknown word each run of the phone loop's phones that has no pause in it."""
    by_step = _phone_loop(scores, trigrams, mdef)
    firsts = np.flatnonzero(np.diff(by_step, prepend=-1))
    phones, steps = by_step[firsts], np.append(firsts, len(by_step))
    names = tuple(mdef.names[phone] for phone in phones.tolist())
    pauses = np.append(0, mdef.fillers[phones].cumsum()).tolist()
    runs = [(i, i + size) for size in RUN_PHONES for i in range(len(names) - size + 1) if pauses[i] == pauses[i + size]]
    starts, ends = steps[np.array(runs, dtype=np.intp).reshape(-1, 2).T]
    return _keys(entries.numbered((UNKNOWN, names[i:j]) for i, j in runs), starts, ends)


def _transcribed(transcript: Sequence[TranscriptWord], frames: int, entries: _Entries) -> Ints:
    """Returns the words and the gaps between them. Each edge may move by a step, to meet other proposals."""
    edges = np.array([0, *(edge for word in transcript for edge in (word.start, word.end)), frames])
    steps = _nearest_steps(edges, frames)
    said = [*(entry for word in transcript for entry in (FILLER, (word.word, word.phones))), FILLER]
    lasting = np.flatnonzero(np.diff(steps))
    starts, ends = ((own[lasting, None] + [-1, 0, 1]).clip(0, steps[-1]) for own in (steps[:-1], steps[1:]))
    return _keys(entries.numbered(said)[lasting, None, None], starts[:, :, None], ends[:, None, :]).ravel()


def _keys(entries: Ints, starts: Ints, ends: Ints) -> Ints:
    """Returns one number for each word in time. They sort by the start."""
    return (((starts.astype(np.int64) << STEP_BITS) + ends) << STEP_BITS) + entries


def _nearest_steps(edges: Ints, frames: int) -> Ints:
    """Returns the frames as steps. The last step may be short, and ends with the utterance."""
    return np.where(edges < frames, (edges + STEP // 2) // STEP, -(-frames // STEP))


def _above_average(lattice: Lattice) -> Floats:
    """Returns each link's acoustic score, less what the lattice's paths score in its frames, by their posteriors."""
    starts, ends = lattice.starts, lattice.ends
    weighted = by_frame(lattice.posteriors * lattice.acoustic / (ends - starts), starts, ends)
    summed = np.append(0, (weighted / by_frame(lattice.posteriors, starts, ends).clip(1e-3)).cumsum())
    return lattice.acoustic - (summed[ends] - summed[starts])


def _entry(vocabulary: SearchVocabulary, entry: int, mdef: ModelDefinition) -> Entry | None:
    if entry == PAUSE_ENTRY:
        return FILLER
    phones = tuple(mdef.names[phone] for phone in vocabulary.lexicon.pronunciation(entry))
    word = vocabulary.spelling(vocabulary.lexicon.words[entry], phones)
    return (word, phones) if word else None
