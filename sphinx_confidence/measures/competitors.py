"""Competitors of each word (phone edits, similar words, or nothing), and the measures that rank them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sphinx_confidence.acoustics.alignment import Lexical
from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.arrays import Floats, Ints, distinct, logit, squash
from sphinx_confidence.grammars.grammar import Grammar
from sphinx_confidence.lexicon.text import NO_PHONE, Lexicon, contrasts, function_words, similar_sounding
from sphinx_confidence.measures.lattice import Meaning, meaning
from sphinx_confidence.measures.paper import Measures
from sphinx_confidence.search.lattice import SearchResult, Words, confusion_bins
from sphinx_confidence.search.scores import IMPOSSIBLE, Edit, FrameScores, Units, edit_gains
from sphinx_confidence.snapshot import GENERIC_OOV

CHANGES = 3  # phones that are tried in each phone's place
ADDITIONS = 2  # and before each phone
MOST_SIMILAR_WORDS = 6  # words that are tried in each word's place
INSERTIONS = 2  # short words that are tried between two words
LONGEST_ENDING = 3  # phones that a word before a pause is tried without
NAT = 10.0  # about as much of the frame scores is worth one nat of probability
USUAL_EDIT_RATE = -3.0  # the log rate of an edit that needs no allowance either way

LEAST_SHARE = 1e-4
LEAST_GAIN = -40.0
MOST_SEARCHED = 6  # candidates from the second search, for each word
RARE_LOG_PROB = -13.0  # of a word that is not among the common ones


@dataclass(frozen=True, eq=False)
class PhoneEdits:
    """The gain of each edit that was tried, in nats of frame score. Additions come before a phone or a pause."""

    changed_to: Ints  # [phone, change]; the last is the number of base phones, and stands for a dropped phone
    change_gains: Floats
    added: Ints  # [place, addition]
    addition_gains: Floats


@dataclass(frozen=True)
class SimilarWord:
    word: str
    gain: float
    log_prob: float


@dataclass(frozen=True, eq=False)
class Competitors:
    phone_edits: PhoneEdits
    units: Units
    similar_words: list[list[SimilarWord]]  # [word]
    omission_gains: Floats  # [word]
    insertion_gains: Floats  # [word]: of the best short word before or after it
    ending_gains: Floats  # [word]: of breaking it off, if a pause follows


def find_competitors(
    scores: FrameScores,
    phone_probabilities: Floats,
    words: Lexical,
    units: Units,
    lexicon: Lexicon | None,
    mdef: ModelDefinition,
) -> Competitors:
    """Returns the competitors that the posteriors [frame, phone] propose, with the gain of aligning each."""
    summed = np.vstack([np.zeros(len(mdef.names)), (phone_probabilities * ~mdef.fillers).cumsum(axis=0)])

    def masses(starts: Ints, ends: Ints) -> Floats:
        return summed.take(ends, axis=0, mode="clip") - summed.take(starts, axis=0, mode="clip") - mdef.fillers

    own = units.of_phone
    in_place = masses(units.starts[own] - 1, units.ends[own] + 1)
    in_place[np.arange(len(own)), words.phones] = -1
    changed_to = np.argsort(-in_place, axis=1)[:, :CHANGES]
    places = np.arange(1, len(units.phones))
    between = masses(units.starts[places] - 7, units.starts[places] + 7)
    between[places - 1, units.phones[places]] = between[places - 1, units.phones[places - 1]] = -1
    added = np.argsort(-between, axis=1)[:, :ADDITIONS]
    firsts, lasts = units.of_words(words)
    in_word = masses(words.starts - 5, words.starts + words.lengths + 5)
    entries = [
        _likeliest_similar(lexicon, tuple(units.phones[first:last].tolist()), mass) if lexicon else []
        for first, last, mass in zip(firsts, lasts, in_word, strict=True)
    ]

    changes: list[Edit] = []
    for unit, phones in zip(own.tolist(), changed_to.tolist(), strict=True):
        changes += [*((unit, unit + 1, (phone,)) for phone in phones), (unit, unit + 1, ())]
    additions: list[Edit] = [(unit, unit, (phone,)) for unit, row in enumerate(added.tolist(), 1) for phone in row]
    omissions: list[Edit] = [(first, last, ()) for first, last in zip(firsts, lasts, strict=True)]
    substitutions: list[Edit] = []
    for first, last, chosen in zip(firsts, lasts, entries, strict=True):
        substitutions += [(first, last, lexicon.pronunciation(entry)) for entry in chosen if lexicon]
    joints = distinct(np.array(firsts), np.array(lasts))
    insertions = _insertions(lexicon, joints, masses(units.starts[joints] - 12, units.starts[joints] + 12))
    endings: list[Edit] = [
        (last - dropped, last, ())
        for first, last in zip(firsts, lasts, strict=True)
        for dropped in range(1, min(LONGEST_ENDING + 1, last - first))
        if units.phones[last] == mdef.silence
    ]
    kinds = (changes, additions, omissions, substitutions, insertions, endings)
    all_gains = edit_gains(scores, units, [edit for edits in kinds for edit in edits], mdef)
    gains_by_kind = np.split(all_gains, np.cumsum([len(edits) for edits in kinds[:-1]]))
    change_gains, addition_gains, omitted, others, inserted, ended = gains_by_kind
    inserted, ended = _best_by_end(insertions, inserted, units), _best_by_end(endings, ended, units)

    changed_to = np.column_stack([changed_to, np.full(len(own), len(mdef.names))])
    phone_edits = PhoneEdits(
        changed_to, change_gains.reshape(changed_to.shape), added, addition_gains.reshape(added.shape)
    )
    gains = iter(others.tolist())
    similar_words = [
        [SimilarWord(lexicon.words[entry], next(gains), lexicon.log_probs.item(entry)) for entry in chosen if lexicon]
        for chosen in entries
    ]
    return Competitors(
        phone_edits, units, similar_words, omitted, np.maximum(inserted[firsts], inserted[lasts]), ended[lasts]
    )


def competitor_measures(
    competitors: Competitors, words: Lexical, names: list[str], edit_rates: Floats
) -> tuple[Measures, Measures]:
    """Returns the margins of the words and of the phones: how far the best competitor falls short, if above 0.

    `edit_rates` [phone or none, phone or none] is the log of how often the network prefers the second to the first
    when the first is right. An edit that it often makes is allowed for, and one that it seldom makes counts more.
    """
    phone_edits, own = competitors.phone_edits, competitors.units.of_phone
    allowance = NAT / 2 * (edit_rates - USUAL_EDIT_RATE)
    changes = phone_edits.change_gains - allowance[words.phones[:, None], phone_edits.changed_to]
    additions = (phone_edits.addition_gains - allowance[-1, phone_edits.added]).max(axis=1)
    changed, dropped = changes[:, :-1].max(axis=1), changes[:, -1]
    beside = np.maximum(additions[own - 1], additions[own])
    worst = np.maximum(np.maximum(changed, dropped), beside)
    similar_words = [
        [other for other in found if other.word != name]
        for found, name in zip(competitors.similar_words, names, strict=True)
    ]
    alike = np.array([max((other.gain for other in found), default=IMPOSSIBLE) for found in similar_words])
    # A rare word that fits a little better is less of a threat than a frequent one.
    likely = [
        max((other.gain + NAT / 4 * (other.log_prob + 9) for other in found), default=-80) for found in similar_words
    ]
    summed = np.add.reduceat(np.logaddexp(0, np.maximum(changed, dropped) / NAT), words.first_phones)
    phones = {
        "change_margin": _margin(changed),
        "plain_change_margin": _margin(phone_edits.change_gains[:, :-1].max(axis=1)),
        "drop_margin": _margin(dropped),
        "addition_margin": _margin(beside),
    }
    measures = {f"worst_{name}": words.lowest(values) for name, values in phones.items()} | {
        "worst_slip_margin": words.lowest(_margin(worst)),
        "slip_evidence": np.log(summed + 0.01),
        "alike_margin": _margin(alike),
        "likely_alike_margin": _margin(np.array(likely)),
        "omission_margin": _margin(competitors.omission_gains),
        "insertion_margin": _margin(competitors.insertion_gains),
        "ending_margin": _margin(competitors.ending_gains),
        "broken_off": np.log1p(np.logaddexp(0, competitors.ending_gains / (NAT / 4))),
    }
    return measures, phones


def contrast_measures(
    scores: FrameScores, names: list[str], words: Lexical, units: Units, lexicon: Lexicon, mdef: ModelDefinition
) -> Measures:
    """Returns how each word stands against those that a speaker is likeliest to have said in its place."""
    firsts, lasts = units.of_words(words)
    edits: list[Edit] = []
    for name, first, last in zip(names, firsts, lasts, strict=True):
        own = tuple(units.phones[first:last].tolist())
        edits += [(first, last, phones) for phones in contrasts(lexicon, name.lower()) if phones != own]
    gains = _best_by_end(edits, edit_gains(scores, units, edits, mdef) if edits else np.zeros(0), units)[lasts]
    return {"contrast_margin": _margin(gains), "contrast_evidence": np.log1p(np.logaddexp(0, 2 * (gains / NAT + 1)))}


def _margin(gains: Floats) -> Floats:
    """Returns the gains as margins. Beyond some distance, a competitor is simply out of the question."""
    return squash(np.minimum(-gains, 80) / (2 * NAT))


def _insertions(lexicon: Lexicon | None, joints: Ints, masses: Floats) -> list[Edit]:
    """Returns the short words whose phones the network heard best around each joint, for masses [joint, phone]."""
    if not lexicon:
        return []
    short = function_words(lexicon)
    heard = np.full((len(joints), NO_PHONE + 1), np.inf)
    heard[:, : masses.shape[1]] = masses
    ranks = np.log(heard[:, short.phones].min(axis=1).clip(0.01, 4)) + 0.3 * short.log_probs + 0.5 * short.sizes
    chosen = np.argsort(-ranks, axis=1)[:, :INSERTIONS].tolist()
    return [
        (joint, joint, short.pronunciation(i)) for joint, own in zip(joints.tolist(), chosen, strict=True) for i in own
    ]


def _best_by_end(edits: list[Edit], gains: Floats, units: Units) -> Floats:
    """Returns for each unit the best gain of the edits that end before it."""
    best = np.full(len(units.phones), IMPOSSIBLE)
    np.maximum.at(best, np.array([edit[1] for edit in edits], dtype=np.intp), gains)
    return best


def _likeliest_similar(lexicon: Lexicon, phones: tuple[int, ...], masses: Floats) -> list[int]:
    """Returns the similar entries whose phones the network heard best in the word's frames, in whatever order."""
    entries, distances = similar_sounding(lexicon, phones)
    worth = np.zeros(NO_PHONE + 1)
    worth[: len(masses)] = np.log(np.maximum(masses, 0) + 0.05) - 0.5
    ranks = worth[lexicon.phones[:, entries]].sum(axis=0) - distances + 0.2 * lexicon.log_probs[entries]
    return entries[np.argsort(-ranks)[:MOST_SIMILAR_WORDS]].tolist()


@dataclass(frozen=True, eq=False)
class Candidates:
    owners: Ints  # [candidate]: the word that it would replace; 0 for a sentence
    texts: list[str]
    measures: Measures


def word_candidates(
    competitors: Competitors, search_result: SearchResult | None, names: list[str], words: Lexical
) -> Candidates:
    """Returns the second search's other words in each bin, the common words that sound alike, and no word at all."""
    shares: list[dict[str, float]] = [{} for _ in names]
    if search_result:
        bins = confusion_bins(search_result.links, words.starts, words.lengths)
        likely = np.flatnonzero(bins.shares > LEAST_SHARE)
        for row in likely[np.argsort(-bins.shares[likely])].tolist():
            owner, text = bins.bins[row], search_result.links.words[bins.spellings[row]]
            if text != names[owner] and len(shares[owner]) < MOST_SEARCHED and not text.startswith(GENERIC_OOV):
                shares[owner][text] = bins.shares.item(row)
    owners, texts, rows = [], [], []
    for i, (name, found) in enumerate(zip(names, shares, strict=True)):
        tried = {"": (competitors.omission_gains.item(i), RARE_LOG_PROB)}
        for alike in sorted(competitors.similar_words[i], key=lambda alike: alike.gain):
            if alike.gain > LEAST_GAIN and alike.word != name:
                tried[alike.word] = (alike.gain, alike.log_prob)
        best_gain = max(gain for gain, _ in tried.values())
        for text in found | tried:
            gain, log_prob = tried.get(text, (LEAST_GAIN, RARE_LOG_PROB))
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


def sentence_candidates(search_result: SearchResult, grammar: Grammar, names: Sequence[str]) -> Candidates | None:
    """Returns the likeliest sentence of each other meaning."""
    own = meaning(grammar, names)
    first: dict[Meaning, Words] = {}
    shares: dict[Meaning, float] = {}
    for sentence, share in search_result.sentences.items():
        if sentence and (other := meaning(grammar, sentence)) != own:
            first.setdefault(other, sentence)
            shares[other] = shares.get(other, 0) + share
    if not first:
        return None
    posteriors = np.array(list(shares.values()))
    measures = {"candidate_posterior": logit(posteriors), "candidate_share": np.log(posteriors / posteriors.sum())}
    return Candidates(np.zeros(len(first), dtype=np.intp), list(map(" ".join, first.values())), measures)
