"""All the measures of one snapshot, and the further inputs that build on its words' confidences."""

from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from sphinx_confidence.acoustics.alignment import Lexical, StateAlignment, align_states, lexical
from sphinx_confidence.acoustics.model import AcousticModel
from sphinx_confidence.acoustics.network import AdaptedWhisper, PhoneNetwork
from sphinx_confidence.arrays import Bools, Floats, Ints, group_means, logit
from sphinx_confidence.lexicon.text import Lexicon, base_word, commonest
from sphinx_confidence.measures.catalogue import ALL_GROUPS, Copy, Group, copied
from sphinx_confidence.measures.competitors import (
    Candidates,
    Competitors,
    competitor_measures,
    contrast_measures,
    find_competitors,
    sentence_candidates,
    word_candidates,
)
from sphinx_confidence.measures.context import (
    background_measures,
    cut_measures,
    language_measures,
    neighbour_measures,
    own_speech,
    residual_measures,
    utterance_measures,
)
from sphinx_confidence.measures.lattice import (
    WordSpans,
    dictation_measures,
    grammar_measures,
    lattice_measures,
    open_measures,
    rival_measures,
    stock_measures,
    transcript_measures,
)
from sphinx_confidence.measures.network import NetworkOutput, network_measures
from sphinx_confidence.measures.paper import DurationTable, LikelihoodTable, Measures, acoustic_measures
from sphinx_confidence.search.dictation import CLOSED_WEIGHTS, Language
from sphinx_confidence.search.grammar import GrammarSearch
from sphinx_confidence.search.lattice import SearchResult, word_links
from sphinx_confidence.search.scores import Units
from sphinx_confidence.snapshot import Snapshot

NO_SIGNAL = -4.0  # log band energy; one step of a 16-bit sample gives more than this

EDGE_CONFIDENCE = 0.9  # the utterance's edge ends a run of errors much as a sure word does
NEAR_WORDS = 3  # one unknown word seldom spoils more
LONG_WORD_PHONES = 4  # shorter words are often not audibly there
HARMLESS_DOUBT = 0.1  # a word with more `harmless_doubt` is passed over as the utterance's worst
FORGIVEN = 0.98  # the highest confidence to which harmless doubt can raise a word
UNSEARCHED = -7.0  # the log share of a candidate that the second search has as good as missed
SHORT_RUN_FRAMES = 40  # an unknown word is seldom shorter


Search = GrammarSearch | Language | None  # None for keywords, a text or phones


@dataclass(frozen=True, eq=False)
class ModelParts:
    """What a confidence model brings to measuring. The last three belong to its network."""

    likelihoods: LikelihoodTable
    durations: DurationTable
    network: PhoneNetwork | None
    language_signature: tuple[int, ...]  # of the language model that the fusions were fitted with
    lexicon: Lexicon | None = None
    edit_rates: Floats | None = None  # see `competitor_measures`
    rescoring: Floats | None = None  # a weight for each of the dictation search's SCORES, or for the first ten

    @property
    def has_open_search(self) -> bool:
        """Whether dictation's second search follows the decoder's own vocabulary, and allows for unknown words."""
        return self.rescoring is not None and len(self.rescoring) > len(CLOSED_WEIGHTS)

    @property
    def asks_whisper(self) -> bool:
        return self.has_open_search and isinstance(self.network, AdaptedWhisper)


@dataclass(eq=False)
class Evidence:
    """The measures of one snapshot's words, and what the records need besides."""

    names: list[str]  # [word], without a variant's number
    words: Measures  # [word]; those of the utterance are repeated on every word
    phones: Measures  # [phone]
    lexical: Lexical
    path: StateAlignment
    frame_cm: Floats  # [word frame]
    loop_states: Ints  # [word frame], the base state of the best phone loop at hand
    silent: Bools  # [word]: mostly digital silence
    competitors: Competitors | None = None
    other_words: Candidates | None = None
    other_sentences: Candidates | None = None

    def add(self, of_words: Measures, of_utterance: dict[str, float]) -> None:
        repeated = np.repeat([list(of_utterance.values())], len(self.names), axis=0)
        self.words |= of_words | dict(zip(of_utterance, repeated.T, strict=True))


def gather(
    model: AcousticModel,
    parts: ModelParts,
    snapshot: Snapshot,
    search: Search,
    network_output: NetworkOutput | None,
    stock: Snapshot | None = None,
    groups: frozenset[Group] = ALL_GROUPS,
) -> Evidence:
    """Returns the snapshot's measures. One whose source is missing is absent, never a placeholder.

    `network_output` is None without a network. `stock` has the decoder's own words, if these are the second search's.
    Measures outside `groups` are left out, unless the records need them.
    """
    evidence = _from_the_gaussians(model, parts, snapshot)
    names, words, measures = evidence.names, evidence.lexical, evidence.words
    if Group.LATTICE in groups and snapshot.lattice:
        measures |= lattice_measures(word_links(snapshot.lattice, snapshot.lattice.posteriors), names, words, "lattice")
        if None not in (probs := [token.prob for token in snapshot.words]):
            measures["stock_prob"] = logit(np.array(probs))
    if Group.LANGUAGE in groups and snapshot.language and snapshot.language.signature == parts.language_signature:
        measures |= language_measures(snapshot.language.log_probs)
    if Group.SEARCH in groups and isinstance(search, Language) and search.unknown_share is not None:
        measures["unknown_share"] = np.full(len(names), np.log(search.unknown_share + 0.02))
    if network_output and isinstance(search, GrammarSearch):
        speech = own_speech(words, network_output.posteriors.background, network_output.speech)
        network_output = replace(network_output, speech=speech)
    if network_output:
        _add_network(evidence, model, parts, network_output, groups)
        measures |= cut_measures(words, snapshot.log_mel, network_output.speech)
    if network_output and (search_result := network_output.search_result):
        if isinstance(search, GrammarSearch):
            _add_grammar(evidence, search, search_result, network_output)
        elif Group.SEARCH in groups:
            measures |= dictation_measures(search_result, names, words, measures["net_entropy"])
            if search_result.open_links:
                measures |= open_measures(search_result.open_links, names, words)
            if search_result.transcript is not None:
                measures |= transcript_measures(search_result.transcript, names, words)
        if isinstance(search, GrammarSearch) and stock and Group.SEARCH in groups:
            other = _stock_spans(model, parts, replace(stock, cepstra=snapshot.cepstra), evidence)
            evidence.add(*stock_measures(search_result, search.grammar, _spans(evidence), other))
    if Group.CONTEXT in groups:
        heard = network_output.speech if network_output else None
        overall = utterance_measures(measures, words, snapshot.log_mel, snapshot.cepstra, heard)
        evidence.add(neighbour_measures(measures, words, len(snapshot.cepstra)), overall)
    return evidence


def _from_the_gaussians(model: AcousticModel, parts: ModelParts, snapshot: Snapshot) -> Evidence:
    names = [base_word(token.word) for token in snapshot.words]
    words = _words(model, snapshot)
    path = align_states(model, snapshot.cepstra, words)
    paper = acoustic_measures(model, parts.likelihoods, parts.durations, words, path)
    no_signal = snapshot.log_mel[words.frames].max(axis=1) < NO_SIGNAL
    silent = group_means(no_signal, words.word_of_frame, len(names)) > 0.5
    return Evidence(names, paper.words, paper.phones, words, path, paper.frame_cm, paper.loop_states, silent)


def _add_network(
    evidence: Evidence, model: AcousticModel, parts: ModelParts, network_output: NetworkOutput, groups: frozenset[Group]
) -> None:
    names, words = evidence.names, evidence.lexical
    network = network_measures(model, network_output, words)
    evidence.words |= network.words
    evidence.phones |= network.phones
    evidence.loop_states = network.loop_states
    evidence.add(*residual_measures(words, network.mismatch, network_output.speech))

    # The competitors are needed whatever the model names, as they give each `heard` and each alternative.
    units = Units.of(words, network.phone_lengths, len(network_output.speech), model.mdef)
    lexicon = commonest(parts.lexicon) if parts.lexicon else None
    competitors = find_competitors(network_output.scores, network_output.phones, words, units, lexicon, model.mdef)
    evidence.competitors = competitors
    evidence.other_words = word_candidates(competitors, network_output.search_result, names, words)
    if Group.COMPETITORS in groups and parts.edit_rates is not None:
        of_words, of_phones = competitor_measures(competitors, words, names, parts.edit_rates)
        evidence.words |= of_words
        evidence.phones |= of_phones
    if Group.CONTRASTS in groups and parts.lexicon:
        evidence.words |= contrast_measures(network_output.scores, names, words, units, parts.lexicon, model.mdef)


def _add_grammar(
    evidence: Evidence, search: GrammarSearch, search_result: SearchResult, network_output: NetworkOutput
) -> None:
    """Adds the grammar's measures. They limit the confidences whether or not the model names them."""
    names, words, grammar = evidence.names, evidence.lexical, search.grammar
    of_words, overall = grammar_measures(search_result, grammar, names, words, network_output.speech)
    of_words["guessed_phones"] = words.sizes * np.array([name in search.guessed for name in names], float)
    overall |= background_measures(words, network_output.posteriors.background, network_output.speech)
    evidence.add(of_words, overall)
    if network_output.transcript is not None:
        evidence.words |= transcript_measures(network_output.transcript, names, words)
        evidence.add(*rival_measures(network_output.transcript, search_result.fits, names, words))
    evidence.other_sentences = sentence_candidates(search_result, grammar, names)


def _stock_spans(model: AcousticModel, parts: ModelParts, stock: Snapshot, own: Evidence) -> WordSpans | None:
    """Returns the decoder's words. They are aligned only if they differ from `own`."""
    if [base_word(token.word) for token in stock.words] == own.names:
        return _spans(own)
    return _spans(_from_the_gaussians(model, parts, stock)) if stock.words else None


def _spans(evidence: Evidence) -> WordSpans:
    words = evidence.lexical
    return WordSpans(evidence.names, words.starts, words.starts + words.lengths, evidence.words["lsr"])


def _words(model: AcousticModel, snapshot: Snapshot) -> Lexical:
    """Returns the words to align. Grammar results can overlap and overrun the features, so their spans are cut."""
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


def with_confidence(measures: Measures, confidences: Floats) -> Measures:
    odds, count = logit(confidences), len(confidences)
    padded = logit(np.concatenate([[EDGE_CONFIDENCE] * NEAR_WORDS, confidences, [EDGE_CONFIDENCE] * NEAR_WORDS]))
    surest = np.max([padded[shift : shift + count + NEAR_WORDS + 1] for shift in range(NEAR_WORDS)], axis=0)
    run_words = np.log(error_runs(confidences, np.ones(count)))
    run_frames = np.log(error_runs(confidences, np.exp(measures["log_frames"])))
    phones = np.exp(measures["log_phones"])  # any speech fits short words, but only the right language long ones
    return measures | {
        "confidence": odds,
        "previous_confidence": np.append(odds[:1], odds[:-1]),
        "next_confidence": np.append(odds[1:], odds[-1:]),
        "utterance_confidence": np.full(count, logit(confidences.mean())),
        "utterance_sure_share": np.full(count, np.log(confidences @ phones / phones.sum() + 0.01)),
        "utterance_sure_phones": np.full(count, np.log1p(confidences**3 @ phones)),
        "sure_before": surest[:count],
        "sure_after": surest[-count:],
        "sure_around": np.minimum(surest[:count], surest[-count:]),
        "run_words": run_words,
        "run_frames": run_frames,
        "long_run": np.maximum(run_words - np.log(NEAR_WORDS), 0),
        "short_run": np.maximum(np.log(SHORT_RUN_FRAMES) - run_frames, 0),
    }


def error_runs(confidences: Floats, sizes: Floats) -> Floats:
    """Returns the expected size of the run of wrong words that each word lies in, if it is wrong itself."""

    def before(pairs: list[tuple[float, float]]) -> list[float]:
        return list(accumulate(pairs[:-1], lambda run, word: (1 - word[0]) * (run + word[1]), initial=0.0))

    pairs = list(zip(confidences.tolist(), sizes.tolist(), strict=True))
    return sizes + before(pairs) + before(pairs[::-1])[::-1]


def utterance_inputs(measures: Measures, confidences: Floats) -> Measures:
    """Returns one row, from the measures with confidences. Doubt between words that mean the same is set aside."""
    harmless = measures.get("harmless_doubt", np.zeros(len(confidences)))
    sure = meaning_confidences(measures, confidences)
    is_long = measures["log_phones"] >= np.log(LONG_WORD_PHONES)
    inputs = {
        "all_words": logit(sure.prod()),
        "least_confidence": logit(sure.min()),
        "least_long_confidence": logit(sure[is_long].min() if is_long.any() else sure.min()),
    }
    matters = harmless <= max(HARMLESS_DOUBT, harmless.min())
    inputs |= {f"least_{name}": values[matters].min() for name, values in _having(Copy.LEAST, measures)}
    inputs |= {f"most_{name}": values.max() for name, values in _having(Copy.MOST, measures)}
    if "acted_on" in measures:  # many right words must not outvote the one value that is wrong
        tagged = measures["acted_on"] > 0
        inputs["least_tagged_confidence"] = logit(sure[tagged].min())
        inputs |= {
            f"least_tagged_{name}": values[tagged].min() for name, values in _having(Copy.LEAST_TAGGED, measures)
        }
    return {name: values[:1] for name, values in measures.items()} | {
        name: np.array([value]) for name, value in inputs.items()
    }


def meaning_confidences(measures: Measures, confidences: Floats) -> Floats:
    """Returns the probability that each word is right, or that the grammar gives the same tags for what was said."""
    harmless = measures.get("harmless_doubt", np.zeros(len(confidences)))
    return np.clip(confidences / np.maximum(1 - harmless, 0.2), confidences, np.maximum(confidences, FORGIVEN))


def candidate_inputs(candidates: Candidates, measures: Measures) -> Measures:
    """Returns each candidate's own measures, and some of the word's that it would replace."""
    owners = {name: values[candidates.owners] for name, values in _having(Copy.OWNER, measures)}
    if "candidate_is_nothing" not in candidates.measures:  # they are sentences
        return candidates.measures | owners
    return candidates.measures | owners | _word_candidate_inputs(candidates, measures)


def _word_candidate_inputs(candidates: Candidates, measures: Measures) -> Measures:
    """Returns the inputs that only words have. Those that speak of an insertion are 0 for the other candidates."""
    owners, own = candidates.owners, candidates.measures
    is_nothing = own["candidate_is_nothing"]
    places = np.lexsort((-own["candidate_posterior"], owners)).argsort()
    inputs = {f"nothing_{name}": is_nothing * values[owners] for name, values in _having(Copy.INSERTION, measures)}
    return inputs | {
        "candidate_rank": np.log1p(places - owners.searchsorted(owners)),
        "candidate_letters": np.log1p([len(text) for text in candidates.texts]),
        "candidate_unsearched": (own["candidate_share"] < UNSEARCHED).astype(float),
    }


def phone_inputs(phones: Measures, word_of_phone: Ints, confidences: Floats) -> Measures:
    return phones | {"confidence": logit(confidences)[word_of_phone]}


def _having(copy: Copy, measures: Measures) -> list[tuple[str, Floats]]:
    """Returns the measures at hand that get this copy, with their names."""
    return [(name, measures[name]) for name in copied(copy) if name in measures]
