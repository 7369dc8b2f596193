"""Posterior measures: a word's share of the stock lattice, and of the second search's lattice or sentences."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

import numpy as np

from sphinx_confidence.acoustics.alignment import Lexical
from sphinx_confidence.arrays import Floats, Ints, by_frame, group_means, logit, squash
from sphinx_confidence.grammars.grammar import Grammar
from sphinx_confidence.lexicon.text import SHORT_FORMS
from sphinx_confidence.measures.paper import Measures
from sphinx_confidence.search.lattice import UNKNOWN, SearchResult, TranscriptWord, WordLattice, Words, confusion_bins

AROUND_FRAMES = 15  # on each side of a word; the words in an unknown one's place seldom share its edges
AGREEING_SHARE = 0.3  # of a word's frames, in which another recogniser must have the same one
LEAD_SCALE = 20.0  # nats of the Gaussians' likelihood, summed over frames
RIVAL_SCALE = 10.0  # and of the network's scores

Meaning = tuple[str, ...] | None


def lattice_measures(links: WordLattice, names: list[str], words: Lexical, prefix: str) -> Measures:
    count, own_ids = len(names), links.ids(names)
    bins = confusion_bins(links, words.starts, words.lengths)
    own = bins.spellings == own_ids[bins.bins]
    competitor = np.zeros(count)
    np.maximum.at(competitor, bins.bins[~own], bins.shares[~own])
    return {
        f"{prefix}_mean": logit(np.bincount(bins.bins, bins.shares * own, count)),
        f"{prefix}_max": logit(_peaks(links, own_ids[words.word_of_frame], words)),
        f"{prefix}_rival": logit(competitor),
        f"{prefix}_entropy": -np.bincount(bins.bins, bins.shares * np.log(bins.shares + 1e-30), count),
        f"{prefix}_density": np.log1p(np.bincount(bins.bins, bins.shares > 1e-4, count)),
    }


def _peaks(links: WordLattice, spellings: Ints, words: Lexical) -> Floats:
    """Returns the highest posterior that each word's spelling has at any of its frames."""
    times, levels = links.levels
    at_frames = np.append(levels, 0)[times.searchsorted(links.time(spellings, words.frames), side="right") - 1]
    return np.maximum.reduceat(at_frames, words.lengths.cumsum() - words.lengths)


@dataclass(frozen=True, eq=False)
class WordSpans:
    """One search's words in time, with the LSR that the Gaussians give each."""

    names: list[str]
    starts: Ints
    ends: Ints
    lsr: Floats


def dictation_measures(search_result: SearchResult, names: list[str], words: Lexical, entropy: Floats) -> Measures:
    """Returns the second search's measures. A word is unknown if the network's `entropy` is low, yet no word fits."""
    assert search_result.expected is not None
    links, (sound, language) = search_result.links, search_result.expected.T
    lengths = words.lengths + 2 * AROUND_FRAMES

    def around(values: Floats) -> Floats:
        """Returns for each word the sum over its frames and those beside it."""
        summed = np.append(0, values.cumsum())
        firsts = words.starts - AROUND_FRAMES
        return summed.take(firsts + lengths, mode="clip") - summed.take(firsts, mode="clip")

    fit = group_means(search_result.fits[words.frames], words.word_of_frame, len(names))
    unfit = -around(np.minimum(search_result.fits + 1, 0))
    agreement = by_frame(links.posteriors * links.agreement() / (links.ends - links.starts), links.starts, links.ends)
    return lattice_measures(links, names, words, "second") | {
        "vocabulary_fit": squash(fit),
        "sure_but_unfit": np.log1p(unfit * np.exp(-2 * entropy)),
        "second_fit": squash(around(sound) / lengths),
        "second_surprise": np.log(0.02 - around(language) / lengths),
        "second_certainty": logit(around(agreement) / lengths, margin=0.02),
    }


def open_measures(links: WordLattice, names: list[str], words: Lexical) -> Measures:
    """Returns the measures from the lattice that holds unknown words too."""
    unknown = links.ids([UNKNOWN]).repeat(len(names))
    shares = links.summed(unknown, words.starts, words.starts + words.lengths) / words.lengths
    return lattice_measures(links, names, words, "open") | {
        "unknown_mean": logit(shares),
        "unknown_max": logit(_peaks(links, unknown[words.word_of_frame], words)),
        "unknown_cover": shares,
    }


def transcript_measures(transcript: Sequence[TranscriptWord], names: list[str], words: Lexical) -> Measures:
    """Returns how Whisper's words stand to these, frame by frame. Where it has none, nothing agrees."""
    owners = np.zeros(max([words.frames.max() + 1, *(word.end for word in transcript)]), dtype=np.intp)
    for number, word in enumerate(transcript, 1):
        owners[word.start : word.end] = number
    owners = owners[words.frames]

    def mean(values: Floats) -> Floats:
        return group_means(values, words.word_of_frame, len(names))

    theirs = np.array(["", *(SHORT_FORMS.get(word.word, word.word) for word in transcript)])[owners]
    is_same = theirs == np.array([SHORT_FORMS.get(name, name) for name in names])[words.word_of_frame]
    probabilities = np.array([0.0, *(word.probability for word in transcript)])[owners]
    is_name = np.array([False, *(word.text.istitle() and len(word.phones) > 2 for word in transcript)])[owners]
    agrees = mean(is_same) >= AGREEING_SHARE
    return {
        "whisper_agrees": agrees.astype(float),
        "whisper_overlap": mean(is_same),
        "whisper_support": mean(is_same * probabilities) / np.maximum(mean(is_same), AGREEING_SHARE),
        "whisper_rival": ~agrees * mean(~is_same * probabilities),
        "whisper_probability": logit(mean(probabilities) / mean(owners > 0).clip(1e-3), margin=0.005),
        "whisper_unknown": mean(theirs == UNKNOWN),
        "whisper_capital": mean(is_name),
        "whisper_absent": mean(owners == 0),
    }


def rival_measures(
    transcript: Sequence[TranscriptWord], fits: Floats, names: list[str], words: Lexical
) -> tuple[Measures, dict[str, float]]:
    """Returns what Whisper's words have against a command, whose own score in each frame is `fits`.

    The network judges between the two, so that a name which Whisper merely misspells is not doubted much.
    """
    leads, spoken = np.zeros(len(fits)), np.zeros(len(fits))
    own = np.full(len(fits), "", dtype=object)
    own[words.frames] = np.array(names)[words.word_of_frame]
    for word in transcript:
        frames = slice(word.start, word.end)
        is_other = own[frames] != word.word
        if is_other.mean() > 1 - AGREEING_SHARE:
            leads[frames] = word.fit - fits[frames].mean()
            spoken[frames] = word.probability * (own[frames] == "")
    lead = squash(np.bincount(words.word_of_frame, leads[words.frames], len(names)) / RIVAL_SCALE)
    measures = {"whisper_lead": np.maximum(lead, 0), "whisper_lag": np.maximum(-lead, 0)}
    return measures, {"whisper_outside": float(np.log1p(spoken.sum() / 5))}


def grammar_measures(
    search_result: SearchResult, grammar: Grammar, names: list[str], words: Lexical, speech: Floats
) -> tuple[Measures, dict[str, float]]:
    """Returns the measures of the words, and of the utterance, among the grammar's other sentences."""
    own = meaning(grammar, names)
    same = {sentence: share for sentence, share in search_result.sentences.items() if meaning(grammar, sentence) == own}
    harmless = np.zeros(len(names))
    for sentence, share in same.items():
        harmless += share * _differing(names, sentence)
    found = grammar.interpret(names)
    tags = found.tags if found else ()
    acted_on = np.isin(range(len(names)), found.acted_on).astype(float) if found else np.ones(len(names))
    overall = {
        "meaning_posterior": float(logit(np.array(sum(same.values())))),
        "log_tags": float(np.log1p(len(tags))),
        "grammar_fit": float(squash(search_result.fits.sum() / (speech.sum() + 10))),
    }
    measures = lattice_measures(search_result.links, names, words, "grammar")
    return measures | {"harmless_doubt": harmless, "acted_on": acted_on}, overall


def stock_measures(
    search_result: SearchResult, grammar: Grammar, own: WordSpans, stock: WordSpans | None
) -> tuple[Measures, dict[str, float]]:
    """Returns how the second search's words stand against PocketSphinx's: word by word, and overall."""
    agrees, leads, share = np.zeros(len(own.names)), np.zeros(len(own.names)), 0.0
    is_same = stock is not None and meaning(grammar, stock.names) == meaning(grammar, own.names)
    if stock:
        overlaps = np.minimum(own.ends[:, None], stock.ends) - np.maximum(own.starts[:, None], stock.starts)
        overlaps = np.maximum(overlaps, 0)
        agrees = (overlaps * np.equal.outer(own.names, stock.names)).any(axis=1).astype(float)
        leads = (1 - agrees) * (overlaps * (stock.lsr - own.lsr[:, None])).sum(axis=1)
    if stock and not is_same:
        other = meaning(grammar, stock.names)
        share = sum(share for sentence, share in search_result.sentences.items() if meaning(grammar, sentence) == other)
    overall = {
        "stock_same_meaning": float(is_same),
        "stock_sentence_posterior": float(logit(np.array(share))),
        "stock_sentence_lead": float(squash(leads.sum() * (share > 0) / LEAD_SCALE)),
    }
    return {"stock_agrees": agrees, "stock_lead": squash(leads / LEAD_SCALE)}, overall


def meaning(grammar: Grammar, words: Sequence[str]) -> Meaning:
    """Returns what a program would act on: the tags, or else the words. None for no sentence of a tagged grammar."""
    if grammar.is_literal:
        return tuple(words)
    found = grammar.interpret(words)
    return found.meaning if found else None


def _differing(names: list[str], sentence: Words) -> Floats:
    differing = np.ones(len(names))
    for block in SequenceMatcher(None, names, sentence, autojunk=False).get_matching_blocks():
        differing[block.a : block.a + block.size] = 0
    return differing
