"""The second search in dictation: arc features of the proposed words, trigram expansion, and the MBR path."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import inf

import numpy as np

from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.arrays import Floats, Ints, by_frame, distinct
from sphinx_confidence.search.lattice import (
    UNKNOWN,
    Links,
    SearchResult,
    UnknownSpan,
    WordLattice,
    filler_token,
    likely_spans,
)
from sphinx_confidence.search.proposals import Proposals, SearchVocabulary
from sphinx_confidence.search.scores import FrameScores, phone_columns, span_scores
from sphinx_confidence.snapshot import Pronunciation, Token

HISTORIES = 5  # that are followed from one time
BEAM = 8.0  # nats of the language model, below the best history there
FIRST_NODE, LAST_NODE = 0, 1

LanguageModel = Callable[[tuple[str, ...]], float]  # nats, for a word and then its history, latest first
History = tuple[str, ...]

# A proposal's scores, each with the weight that training starts from.
SCORES = {
    "network": 0.11,
    "language model": 0.85,
    "is a word": 0.1,
    "is a filler": 0.5,
    "edges": 0.14,
    "phones": 1.5,
    "frames in a word": 0.04,
    "Gaussians": 0.03,
    "frames outside the lattice": -0.02,
    "frames, by the log of the word's posterior in the lattice": 0.004,
    "is unknown": -1.0,
    "phone model": 0.6,
    "frames in an unknown word": -0.01,
    "in the transcript": 2.0,
    "in the transcript, by its probability there": 5.0,
    "unknown, and in the transcript": 6.0,
}
USUAL_WEIGHTS = np.array(list(SCORES.values()))
# A model with only the first ten weights has a closed search, without unknown words, which prunes by these.
CLOSED_WEIGHTS = np.array([0.11, 0.85, 0.1, 0.5, 0.14, 1.5, 0.04, 0.03, -0.02, 0.004])
NETWORK, LANGUAGE, IS_WORD = range(3)
LEAST_POSTERIOR = 1e-3  # in the lattice; a lower one is as good as none
TOO_SHORT = -20.0  # the score for each frame of a word with fewer frames than states
EDGE_FRAMES = 5  # beside a word, in which the network tells its first or last phone

PROPOSALS_PER_FRAME = 1.5  # that are tried after their histories, on average
OPEN_SHARE = 0.6  # of that number, for the proposals that are likeliest if unknown words may be said
# Known words can spell most of a name, so the likeliest run is only a scrap of it. Length must count too.
LENGTH_BONUS = 0.05  # for each frame of a run, in pruning
RUN_FLATTENING = 0.2  # the power of a run's posterior that weighs against its length
USUAL_RUN_FRAMES = 60  # beyond this, length is no merit
FORBIDDEN = -1e4  # the score of an unknown word where only known ones count
WORD_PENALTY = -10.0  # on the path that fits best; without it, short words could spell anything
LENGTH_DISCOUNT = 0.05  # with 0 every wrong frame costs the same, and with 1 every wrong word


@dataclass(frozen=True, eq=False)
class Language:
    """A decoder's language model, and what is known of its vocabulary."""

    model: LanguageModel
    is_small: bool  # made for commands, not for dictation
    unknown_share: float | None  # of running text that it cannot output; None without a lexicon
    vocabulary: SearchVocabulary | None  # None without a lexicon


@dataclass(frozen=True, eq=False)
class ExpandedLattice:
    """Proposals, split by the two words before them, so that each link has one trigram."""

    proposals: Proposals
    links: Links
    originals: Ints  # [link]: the proposal that it copies
    scores: Floats  # [link, each of SCORES]
    fits: Floats  # as in `SearchResult`


def expand(
    proposals: Proposals,
    lattice: WordLattice,
    heard: FrameScores,
    mdef: ModelDefinition,
    language: LanguageModel,
    weights: Floats = USUAL_WEIGHTS,
) -> ExpandedLattice:
    """Returns the trigram lattice of the proposals that are likeliest by unigrams. `lattice` is the stock one."""
    scores = proposal_scores(proposals, lattice, heard, mdef, language)[:, : len(weights)].copy()
    starts, ends, totals = proposals.starts, proposals.ends, scores @ weights
    known = np.flatnonzero(~proposals.is_unknown)
    fits = _best_fits(proposals.take(known), scores[known])
    most = int(PROPOSALS_PER_FRAME * len(heard))
    likely = [known[likely_spans(starts[known], ends[known], totals[known], most)], np.flatnonzero(proposals.decoded)]
    if proposals.open:
        favoured = totals + LENGTH_BONUS * proposals.is_unknown * (ends - starts)
        likely.append(likely_spans(starts, ends, favoured, int(OPEN_SHARE * most)))
    kept = distinct(*likely)
    proposals, scores = proposals.take(kept), scores[kept]
    scores[:, LANGUAGE] = 0
    links, originals, log_probs = with_histories(proposals, scores @ weights / weights[LANGUAGE], language)
    scores = scores[originals]
    scores[:, LANGUAGE] = log_probs
    return ExpandedLattice(proposals, links, originals, scores, fits)


def rescore(expansion: ExpandedLattice, weights: Floats) -> SearchResult:
    """Returns the MBR result: the words with the fewest expected frame errors, after Wessel, Schlüter and Ney.

    They are known words. An unknown one's posterior spares its neighbours, and the best known ones take its place.
    """
    proposals, originals, totals = expansion.proposals, expansion.originals, expansion.scores @ weights
    starts, ends, forbidden = proposals.starts, proposals.ends, FORBIDDEN * proposals.is_unknown
    expanded = expansion.links.posteriors(totals + forbidden[originals])
    links = WordLattice.of(
        proposals.words, proposals.entries, starts, ends, np.bincount(originals, expanded, len(ends))
    )
    agreement, open_links = links.agreement(), None
    if proposals.open:
        open_links = replace(links, posteriors=np.bincount(originals, expansion.links.posteriors(totals), len(ends)))
        agreement = (agreement + open_links.agreement()) / 2
    errors = (ends - starts - agreement) / (1 + LENGTH_DISCOUNT * (ends - starts - 1))
    tokens = tuple(_token(proposals, row) for row in Links.in_time(starts, ends).best_path(forbidden - errors))
    expected = []
    for column in (NETWORK, LANGUAGE):
        weighted = np.bincount(originals, expanded * expansion.scores[:, column], len(starts))
        expected.append(by_frame(weighted / (ends - starts), starts, ends))
    unknown = _unknown_spans(proposals, open_links.posteriors) if open_links else ()
    closed = SearchResult(tokens, links, {}, expansion.fits, np.column_stack(expected))
    return replace(closed, open_links=open_links, unknown=unknown, transcript=proposals.transcript)


def run_weights(posteriors: Floats, frames: Floats) -> Floats:
    """Returns from 0 to 1 how much speaks for each run of free phones as a whole unknown word."""
    return posteriors**RUN_FLATTENING * np.minimum(frames / USUAL_RUN_FRAMES, 1)


def _unknown_spans(proposals: Proposals, posteriors: Floats) -> tuple[UnknownSpan, ...]:
    """Returns the transcript's unknown words and, wherever they leave room, the weightiest runs of free phones."""
    ranked = np.argsort(-run_weights(posteriors, proposals.ends - proposals.starts))
    runs = ranked[proposals.is_unknown[ranked]]
    spelt = (word for word in proposals.transcript or () if word.word == UNKNOWN)
    candidates = [UnknownSpan(word.start, word.end, word.phones, word.text.lower(), 1.0) for word in spelt]
    columns = (column[runs].tolist() for column in (proposals.starts, proposals.ends, proposals.entries, posteriors))
    for start, end, entry, posterior in zip(*columns, strict=True):
        candidates.append(UnknownSpan(start, end, proposals.pronunciations[entry], "", posterior))
    taken, found = np.zeros(proposals.ends.max(), dtype=bool), []
    for span in candidates:
        if not taken[span.start : span.end].any():
            taken[span.start : span.end] = True
            found.append(span)
    return tuple(sorted(found, key=lambda span: span.start))


def proposal_scores(
    proposals: Proposals, lattice: WordLattice, heard: FrameScores, mdef: ModelDefinition, language: LanguageModel
) -> Floats:
    """Returns the arc features [proposal, each of SCORES], with unigrams for the language model."""
    used, entries = np.unique(proposals.entries, return_inverse=True)
    words = [proposals.words[entry] for entry in used.tolist()]
    sounds = [proposals.pronunciations[entry] for entry in used.tolist()]
    lengths = proposals.ends - proposals.starts
    is_word = np.array([bool(word) for word in words])[entries]
    posteriors = is_word * lattice.summed(lattice.ids(words)[entries], proposals.starts, proposals.ends) / lengths
    fits = span_scores(heard.tables, *_columns(sounds, mdef), entries, proposals.starts, lengths)
    is_unknown, (shares, probabilities) = proposals.is_unknown, _in_transcript(proposals)
    scores = [
        np.maximum(fits, TOO_SHORT * lengths),
        np.array([language((word,)) if word else 0.0 for word in words])[entries],
        is_word,
        ~is_word,
        _edge_scores(heard, sounds, entries, proposals, mdef),
        np.array([len(phones) for phones in sounds])[entries],
        lengths * is_word,
        np.nan_to_num(proposals.gaussians),
        lengths * np.isnan(proposals.gaussians),
        lengths * np.log1p(posteriors.clip(0) / LEAST_POSTERIOR),
        is_unknown,
        is_unknown * _phone_log_probs(proposals, sounds, mdef)[entries],
        is_unknown * lengths,
        ~is_unknown * shares,
        ~is_unknown * shares * probabilities,
        is_unknown * shares,
    ]
    return np.column_stack(scores)


def _phone_log_probs(proposals: Proposals, sounds: Sequence[Pronunciation], mdef: ModelDefinition) -> Floats:
    """Returns the log probability that a word has each of these pronunciations."""
    if not proposals.open:
        return np.zeros(len(sounds))
    edge = len(mdef.names)
    row = np.array([edge, edge, *(one for phones in sounds for one in (*map(mdef.ids.get, phones), edge, edge))])
    log_probs = proposals.open.phone_model[row[:-2], row[1:-1], row[2:]]
    sizes = np.array([len(phones) + 2 for phones in sounds])
    log_probs[sizes.cumsum() - 1] = 0  # from one word's end to the next one's start
    return np.add.reduceat(log_probs, sizes.cumsum() - sizes)


def _in_transcript(proposals: Proposals) -> tuple[Floats, Floats]:
    """Returns how far each proposal coincides with the same word of the transcript, and that word's probability."""
    transcript, starts, ends = proposals.transcript, proposals.starts, proposals.ends
    if not transcript:
        return np.zeros(len(starts)), np.zeros(len(starts))
    firsts, lasts, probabilities = np.array([(word.start, word.end, word.probability) for word in transcript]).T
    own = lasts.searchsorted((starts + ends) / 2).clip(max=len(lasts) - 1)
    is_same = np.array(proposals.words)[proposals.entries] == np.array([word.word for word in transcript])[own]
    overlaps = (np.minimum(ends, lasts[own]) - np.maximum(starts, firsts[own])).clip(0)
    return is_same * overlaps / np.maximum(ends - starts, (lasts - firsts)[own]), probabilities[own]


def _columns(pronunciations: Sequence[Pronunciation], mdef: ModelDefinition) -> tuple[Ints, Ints]:
    """Returns all their `word_columns` at once, and the number of states of each. A filler is one phone of pause."""
    edge = len(mdef.names)
    ids = [edge]
    for phones in pronunciations:
        ids += [mdef.ids[phone] for phone in phones] or [mdef.silence]
        ids.append(edge)
    row = np.array(ids)
    places = np.flatnonzero(row != edge)
    sizes = np.diff(np.flatnonzero(row == edge)) - 1
    return phone_columns(row[places], row[places - 1], row[places + 1], mdef), sizes * mdef.states_per_phone


def _edge_scores(
    scores: FrameScores, sounds: Sequence[Pronunciation], entries: Ints, proposals: Proposals, mdef: ModelDefinition
) -> Floats:
    """Returns how well the speech before each proposal foresees its first phone, and that after it recalls its last."""
    ends = [(mdef.ids[phones[0]], mdef.ids[phones[-1]]) if phones else (mdef.silence,) * 2 for phones in sounds]
    first, last = np.array(ends)[entries].T
    is_speech = scores.pause[:, None] < 0
    right, left = (np.pad(table * is_speech, ((EDGE_FRAMES,) * 2, (0, 0))) for table in (scores.right, scores.left))
    offsets = np.arange(EDGE_FRAMES)[:, None]
    return (right[proposals.starts + offsets, first] + left[proposals.ends + EDGE_FRAMES + offsets, last]).sum(axis=0)


def with_histories(proposals: Proposals, scores: Floats, language: LanguageModel) -> tuple[Links, Ints, Floats]:
    """Returns the proposals as links with one trigram each, the proposal of each link, and its log probability.

    The last link's includes the sentence's end. `scores` [proposal] are all but the language model's, on its
    scale. They choose the histories.
    """
    language = cache(language)
    last = int(proposals.ends.max())
    leaving: dict[int, list[tuple[int, str, int, float]]] = defaultdict(list)
    columns = (proposals.starts, proposals.entries, proposals.ends, scores)
    for row, (start, entry, end, score) in enumerate(zip(*(column.tolist() for column in columns), strict=True)):
        leaving[start].append((row, proposals.words[entry], end, score))

    arrivals: dict[int, dict[History, float]] = defaultdict(dict, {0: {("<s>",): 0.0}})  # the best score of each
    nodes: dict[tuple[int, History], int] = {(last, ()): LAST_NODE}
    sources, targets, originals, log_probs = [], [], [], []
    for start, words in leaving.items():
        for before, so_far in _best_histories(arrivals.pop(start, {})):
            source = nodes[start, before] = len(nodes) if start else FIRST_NODE
            for row, word, end, score in words:
                log_prob = language((word, *before)) if word else 0.0
                after = (word,) if word == UNKNOWN else (word, *before[:1]) if word else before
                if end == last:
                    log_prob += language(("</s>", *after))
                    after = ()
                total, arrived = so_far + score + log_prob, arrivals[end]
                if total > arrived.get(after, -inf):
                    arrived[after] = total
                sources.append(source)
                targets.append((end, after))
                originals.append(row)
                log_probs.append(log_prob)

    # A link whose history was not followed leads on without one. So an unlikely word still has a posterior.
    reached = np.array([nodes.get((end, after)) or nodes.get((end, ()), -1) for end, after in targets])
    kept = reached >= 0
    rows = np.array(originals)[kept]
    ends = np.array([FIRST_NODE]), np.array([LAST_NODE])
    return Links(np.array(sources)[kept], reached[kept], proposals.starts[rows], *ends), rows, np.array(log_probs)[kept]


def _best_histories(arrived: dict[History, float]) -> list[tuple[History, float]]:
    """Returns the best histories with their scores, and the empty one for all the rest."""
    ranked = sorted(arrived.items(), key=lambda item: item[1], reverse=True)
    followed = {history: score for history, score in ranked[:HISTORIES] if score > ranked[0][1] - BEAM}
    if len(followed) < len(ranked):
        followed.setdefault((), ranked[len(followed)][1])
    return list(followed.items())


def ngram_log_probs(language: LanguageModel, words: Sequence[str]) -> Floats:
    """Returns the log probabilities [word, then the sentence end; (unigram, bigram, trigram)]."""
    sentence = ("<s>", *words, "</s>")
    histories = (sentence[max(i - 2, 0) : i + 1][::-1] for i in range(1, len(sentence)))
    return np.array([[language(history[:order]) for order in (1, 2, 3)] for history in histories])


def _best_fits(proposals: Proposals, scores: Floats) -> Floats:
    """Returns each frame's score on the path that the network alone would take, but for a penalty on each word."""
    links = Links.in_time(proposals.starts, proposals.ends)
    path = links.best_path(scores[:, NETWORK] + WORD_PENALTY * scores[:, IS_WORD])
    lengths = proposals.ends[path] - proposals.starts[path]
    return np.repeat(scores[path, NETWORK] / lengths, lengths)


def _token(proposals: Proposals, row: int) -> Token:
    entry, start, end = proposals.entries[row], int(proposals.starts[row]), int(proposals.ends[row])
    if not proposals.pronunciations[entry]:
        return filler_token(start, end)
    return Token(proposals.words[entry], start, end - 1, None, (proposals.pronunciations[entry],), filler=False)
