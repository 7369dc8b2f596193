"""The candidates for what was said in place of a wrong word or sentence, with the measures that rank them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sphinx_confidence.acoustics.alignment import Lexical
from sphinx_confidence.arrays import Ints, logit, squash
from sphinx_confidence.measures.acoustic import Measures
from sphinx_confidence.measures.opinion import Meaning, meaning
from sphinx_confidence.measures.rivals import NAT, Rivals
from sphinx_confidence.search.grammars import Grammar
from sphinx_confidence.search.opinion import Opinion, Words
from sphinx_confidence.search.slots import slots_of
from sphinx_confidence.snapshot import GENERIC_OOV

LEAST_SHARE = 1e-4
LEAST_GAIN = -40.0
MOST = 6  # from the second search, for each word
RARE = -13.0  # the log probability of a word that is not among the common ones


@dataclass(frozen=True, eq=False)
class Candidates:
    owners: Ints  # [candidate]: the word that it would replace; 0 for a sentence
    texts: list[str]
    measures: Measures


def word_candidates(rivals: Rivals, opinion: Opinion | None, names: list[str], words: Lexical) -> Candidates:
    """The second search's other words in each slot, the common words that sound alike, and no word at all."""
    shares: list[dict[str, float]] = [{} for _ in names]
    if opinion:
        slots = slots_of(opinion.links, words.starts, words.lengths)
        likely = np.flatnonzero(slots.shares > LEAST_SHARE)
        for row in likely[np.argsort(-slots.shares[likely])].tolist():
            slot, text = slots.slots[row], opinion.links.words[slots.spellings[row]]
            if text != names[slot] and len(shares[slot]) < MOST and not text.startswith(GENERIC_OOV):
                shares[slot][text] = slots.shares.item(row)
    owners, texts, rows = [], [], []
    for i, (name, found) in enumerate(zip(names, shares, strict=True)):
        tried = {"": (rivals.omission_gains.item(i), RARE)}
        for alike in sorted(rivals.alikes[i], key=lambda alike: alike.gain):
            if alike.gain > LEAST_GAIN and alike.word != name:
                tried[alike.word] = (alike.gain, alike.log_prob)
        best_gain = max(gain for gain, _ in tried.values())
        for text in found | tried:
            gain, log_prob = tried.get(text, (LEAST_GAIN, RARE))
            owners.append(i)
            texts.append(text)
            rows.append((found.get(text, 0), sum(found.values()), gain, best_gain, log_prob))
    share, all_shares, gains, best_gains, log_probs = np.array(rows).T
    measures = {
        "candidate_posterior": logit(share),
        "candidate_share": np.log((share + LEAST_SHARE) / (all_shares + 100 * LEAST_SHARE)),
        "candidate_gain": squash(np.maximum(gains, LEAST_GAIN) / NAT),
        "candidate_shortfall": squash((np.maximum(gains, LEAST_GAIN) - np.maximum(best_gains, LEAST_GAIN)) / NAT),
        "candidate_frequency": log_probs,
        "candidate_is_nothing": np.array([not text for text in texts], dtype=float),
    }
    return Candidates(np.array(owners), texts, measures)


def sentence_candidates(opinion: Opinion, grammar: Grammar, names: Sequence[str]) -> Candidates | None:
    """The likeliest sentence of each other meaning."""
    own = meaning(grammar, names)
    first: dict[Meaning, Words] = {}
    shares: dict[Meaning, float] = {}
    for sentence, share in opinion.sentences.items():
        if sentence and (other := meaning(grammar, sentence)) != own:
            first.setdefault(other, sentence)
            shares[other] = shares.get(other, 0) + share
    if not first:
        return None
    posteriors = np.array(list(shares.values()))
    measures = {"candidate_posterior": logit(posteriors), "candidate_share": np.log(posteriors / posteriors.sum())}
    return Candidates(np.zeros(len(first), dtype=np.intp), list(map(" ".join, first.values())), measures)
