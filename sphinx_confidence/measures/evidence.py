"""All the measures of one snapshot. A measure whose source is missing is absent, never a placeholder."""

from dataclasses import dataclass, replace

import numpy as np

from sphinx_confidence.acoustics.alignment import Lexical, StateAlignment, align_states, lexical
from sphinx_confidence.acoustics.model import AcousticModel
from sphinx_confidence.arrays import Bools, Floats, Ints, group_means, logit
from sphinx_confidence.lexicon.common import commonest
from sphinx_confidence.lexicon.text import base_word
from sphinx_confidence.measures.acoustic import Measures, acoustic_measures
from sphinx_confidence.measures.alternatives import Candidates, sentence_candidates, word_candidates
from sphinx_confidence.measures.context import language_measures, neighbour_measures, utterance_measures
from sphinx_confidence.measures.hearing import Hearing
from sphinx_confidence.measures.instruments import Instruments, Language, Search
from sphinx_confidence.measures.lattice import lattice_measures
from sphinx_confidence.measures.leftovers import brief_background, cut_measures, leftover_measures
from sphinx_confidence.measures.opinion import WordSpans, dictation_measures, grammar_measures, stock_measures
from sphinx_confidence.measures.posteriors import network_measures
from sphinx_confidence.measures.rivals import Rivals, find_rivals, rival_measures
from sphinx_confidence.search.edits import Units
from sphinx_confidence.search.lattices import word_links
from sphinx_confidence.search.sentences import GrammarSearch
from sphinx_confidence.snapshot import Snapshot

NO_SIGNAL = -4.0  # log band energy; one step of a 16-bit sample gives more than this


@dataclass(frozen=True, eq=False)
class Evidence:
    words: Measures  # [word]; those of the utterance are repeated on every word
    phones: Measures  # [phone]
    lexical: Lexical
    path: StateAlignment
    frame_cm: Floats  # [word frame]
    loop_states: Ints  # [word frame], the base state of the best phone loop at hand
    silent: Bools  # [word]: mostly digital silence
    rivals: Rivals | None = None
    other_words: Candidates | None = None
    other_sentences: Candidates | None = None


def gather(
    model: AcousticModel,
    instruments: Instruments,
    snapshot: Snapshot,
    search: Search,
    hearing: Hearing | None,
    stock: Snapshot | None = None,
) -> Evidence:
    """`hearing` is None without a network. `stock` has the decoder's own words, if these are the second search's."""
    names = [base_word(token.word) for token in snapshot.words]
    evidence = _from_the_decoder(model, instruments, snapshot, names)
    if hearing:
        evidence = _with_the_network(evidence, model, instruments, hearing, names)
        evidence = _with_the_second_search(evidence, search, hearing, names)
        evidence = replace(
            evidence, words=evidence.words | cut_measures(evidence.lexical, snapshot.log_mel, hearing.speech)
        )
    if stock and hearing and hearing.opinion and isinstance(search, GrammarSearch):
        own = _spans(evidence, names)
        other = _stock_spans(model, instruments, replace(stock, cepstra=snapshot.cepstra), own)
        of_words, of_all = stock_measures(hearing.opinion, search.grammar, own, other)
        evidence = replace(evidence, words=evidence.words | of_words | _repeated(of_all, len(names)))
    measures, words = evidence.words, evidence.lexical
    speech = hearing.speech if hearing else None
    overall = utterance_measures(measures, words, snapshot.log_mel, snapshot.cepstra, speech)
    if isinstance(search, Language) and search.unknown_share is not None:
        overall["unknown_share"] = np.log(search.unknown_share + 0.02)
    neighbours = neighbour_measures(measures, words, len(snapshot.cepstra))
    return replace(evidence, words=measures | neighbours | _repeated(overall, len(names)))


def _from_the_decoder(model: AcousticModel, instruments: Instruments, snapshot: Snapshot, names: list[str]) -> Evidence:
    words = _words(model, snapshot)
    path = align_states(model, snapshot.cepstra, words)
    acoustic = acoustic_measures(model, instruments.likelihoods, instruments.durations, words, path)
    measures = acoustic.words
    if lattice := snapshot.lattice:
        measures |= lattice_measures(word_links(lattice, lattice.posteriors), names, words, "lattice")
        if None not in (probs := [token.prob for token in snapshot.words]):
            measures["stock_prob"] = logit(np.array(probs))
    if snapshot.language and snapshot.language.signature == instruments.language_signature:
        measures |= language_measures(snapshot.language.log_probs)
    no_signal = snapshot.log_mel[words.frames].max(axis=1) < NO_SIGNAL
    silent = group_means(no_signal, words.word_of_frame, len(names)) > 0.5
    return Evidence(measures, acoustic.phones, words, path, acoustic.frame_cm, acoustic.loop_states, silent)


def _with_the_network(
    evidence: Evidence, model: AcousticModel, instruments: Instruments, hearing: Hearing, names: list[str]
) -> Evidence:
    words = evidence.lexical
    network = network_measures(model, hearing, words)
    stretches, leftovers = leftover_measures(words, network.mismatch, hearing.speech)
    measures = evidence.words | network.words | stretches | _repeated(leftovers, len(names))
    phones = evidence.phones | network.phones
    for prefix, links in hearing.rescorings.items():
        measures |= lattice_measures(links, names, words, prefix)
    units = Units.of(words, network.phone_lengths, len(hearing.speech), model.mdef)
    common = commonest(instruments.common_words) if instruments.common_words else None
    rivals = find_rivals(hearing.scores, hearing.phones, words, units, common, model.mdef)
    if instruments.slip_rates is not None:
        of_words, of_phones = rival_measures(rivals, words, names, instruments.slip_rates)
        measures |= of_words
        phones |= of_phones
    other_words = word_candidates(rivals, hearing.opinion, names, words)
    return replace(
        evidence, words=measures, phones=phones, loop_states=network.loop_states, rivals=rivals, other_words=other_words
    )


def _with_the_second_search(evidence: Evidence, search: Search, hearing: Hearing, names: list[str]) -> Evidence:
    opinion, words = hearing.opinion, evidence.lexical
    if not opinion:
        return evidence
    if not isinstance(search, GrammarSearch):
        measures = dictation_measures(opinion, names, words, evidence.words["net_entropy"])
        return replace(evidence, words=evidence.words | measures)
    measures, overall = grammar_measures(opinion, search.grammar, names, words, hearing.speech)
    overall["brief_background"] = brief_background(words, hearing.posteriors.background)
    measures |= _repeated(overall, len(names))
    sentences = sentence_candidates(opinion, search.grammar, names)
    return replace(evidence, words=evidence.words | measures, other_sentences=sentences)


def _stock_spans(model: AcousticModel, instruments: Instruments, stock: Snapshot, own: WordSpans) -> WordSpans | None:
    """The decoder's words. They are scored only if they differ from `own`."""
    names = [base_word(token.word) for token in stock.words]
    if names == own.names:
        return own
    return _spans(_from_the_decoder(model, instruments, stock, names), names) if names else None


def _spans(evidence: Evidence, names: list[str]) -> WordSpans:
    words = evidence.lexical
    return WordSpans(names, words.starts, words.starts + words.lengths, evidence.words["lsr"])


def _repeated(overall: dict[str, float], count: int) -> Measures:
    return dict(zip(overall, np.repeat([list(overall.values())], count, axis=0).T, strict=True))


def _words(model: AcousticModel, snapshot: Snapshot) -> Lexical:
    """Grammar results can overlap and overrun the features, so spans are cut to follow each other inside them."""
    frames, previous_end = len(snapshot.cepstra), 0
    if not frames or not np.isfinite(snapshot.cepstra).all():
        raise ValueError("the features of this result are missing or not finite")
    bounds: list[tuple[int, int] | None] = []
    for token in snapshot.tokens:
        start = min(max(token.start_frame - snapshot.first_frame, previous_end), frames - 1)
        end = min(max(token.end_frame + 1 - snapshot.first_frame, start + 1), frames)
        bounds.append(None if token.filler else (start, end))
        previous_end = previous_end if token.filler else end
    return lexical(model, [token.pronunciations for token in snapshot.tokens], bounds)
