"""The second search in dictation: proposed words, weighed by the network, the Gaussians and the language model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.arrays import Floats, Ints, by_frame, distinct
from sphinx_confidence.search.histories import LanguageModel, with_histories
from sphinx_confidence.search.links import Links, likely_spans
from sphinx_confidence.search.opinion import Opinion, filler_token
from sphinx_confidence.search.proposals import Proposals
from sphinx_confidence.search.scores import FrameScores
from sphinx_confidence.search.slots import WordLinks
from sphinx_confidence.search.weighing import IS_WORD, LANGUAGE, NETWORK, USUAL_WEIGHTS, proposal_scores
from sphinx_confidence.snapshot import Token

PROPOSALS_PER_FRAME = 1.5  # that are tried after their histories, on average
WORD_PRICE = -10.0  # or short words could spell anything
LENGTH_DISCOUNT = 0.05  # with 0 every wrong frame costs the same, and with 1 every wrong word


@dataclass(frozen=True, eq=False)
class Expansion:
    """Proposals, split by the two words before them, so that each link has one trigram."""

    proposals: Proposals
    links: Links
    originals: Ints  # [link]: the proposal that it copies
    scores: Floats  # [link, each of SCORES]
    fits: Floats  # as in `Opinion`


def expand(
    proposals: Proposals, lattice: WordLinks, frame_scores: FrameScores, mdef: ModelDefinition, language: LanguageModel
) -> Expansion:
    """Of the proposals that are likeliest by their words' frequencies alone. `lattice` has the stock posteriors."""
    scores = proposal_scores(proposals, lattice, frame_scores, mdef, language)
    fits = _best_fits(proposals, scores)
    most = int(PROPOSALS_PER_FRAME * len(frame_scores))
    kept = likely_spans(proposals.starts, proposals.ends, scores @ USUAL_WEIGHTS, most)
    kept = distinct(kept, np.flatnonzero(proposals.decoded))
    proposals, scores = proposals.take(kept), scores[kept]
    scores[:, LANGUAGE] = 0
    links, originals, log_probs = with_histories(proposals, scores @ USUAL_WEIGHTS / USUAL_WEIGHTS[LANGUAGE], language)
    scores = scores[originals]
    scores[:, LANGUAGE] = log_probs
    return Expansion(proposals, links, originals, scores, fits)


def rescore(expansion: Expansion, weights: Floats) -> Opinion:
    """The words with the fewest expected errors, after Wessel, Schlüter and Ney."""
    proposals = expansion.proposals
    starts, ends = proposals.starts, proposals.ends
    expanded = expansion.links.posteriors(expansion.scores @ weights)
    posteriors = np.bincount(expansion.originals, expanded, len(starts))
    links = WordLinks.of(proposals.words, proposals.entries, starts, ends, posteriors)
    errors = (ends - starts - links.agreement()) / (1 + LENGTH_DISCOUNT * (ends - starts - 1))
    tokens = tuple(_token(proposals, row) for row in Links.in_time(starts, ends).best_path(-errors))
    expected = []
    for column in (NETWORK, LANGUAGE):
        weighted = np.bincount(expansion.originals, expanded * expansion.scores[:, column], len(starts))
        expected.append(by_frame(weighted / (ends - starts), starts, ends))
    return Opinion(tokens, links, {}, expansion.fits, np.column_stack(expected))


def ngram_log_probs(language: LanguageModel, words: Sequence[str]) -> Floats:
    """[word, then the sentence end; (unigram, bigram, trigram)]"""
    sentence = ("<s>", *words, "</s>")
    histories = (sentence[max(i - 2, 0) : i + 1][::-1] for i in range(1, len(sentence)))
    return np.array([[language(history[:order]) for order in (1, 2, 3)] for history in histories])


def _best_fits(proposals: Proposals, scores: Floats) -> Floats:
    """[frame], on the path that the network alone would take, were it not for a price on each word."""
    links = Links.in_time(proposals.starts, proposals.ends)
    path = links.best_path(scores[:, NETWORK] + WORD_PRICE * scores[:, IS_WORD])
    lengths = proposals.ends[path] - proposals.starts[path]
    return np.repeat(scores[path, NETWORK] / lengths, lengths)


def _token(proposals: Proposals, row: int) -> Token:
    entry, start, end = proposals.entries[row], int(proposals.starts[row]), int(proposals.ends[row])
    if not proposals.pronunciations[entry]:
        return filler_token(start, end)
    return Token(proposals.words[entry], start, end - 1, None, (proposals.pronunciations[entry],), filler=False)
