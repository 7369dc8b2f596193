"""Fuses evidence into confidences, and makes the records of words, phones and alternatives."""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from sphinx_confidence.acoustics.alignment import free_phones
from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.arrays import Bools, Floats, Ints, sigmoid
from sphinx_confidence.confidence.model import ModeModel, Target
from sphinx_confidence.confidence.sugeno import PaperFis, explain, with_limit
from sphinx_confidence.confidence.verdicts import unknown_flags, verdict
from sphinx_confidence.grammars.grammar import Grammar, Interpretation
from sphinx_confidence.lexicon.text import base_word
from sphinx_confidence.measures.competitors import Candidates
from sphinx_confidence.measures.context import extra_speech
from sphinx_confidence.measures.evidence import (
    Evidence,
    Search,
    candidate_inputs,
    meaning_confidences,
    phone_inputs,
    utterance_inputs,
    with_confidence,
)
from sphinx_confidence.measures.network import NetworkOutput
from sphinx_confidence.measures.paper import Measures
from sphinx_confidence.options import Options
from sphinx_confidence.records import Alternative, ExtraSpeech, InputError, Mode, OovRegion, Phone, Sentence, Tag, Word
from sphinx_confidence.search.dictation import Language
from sphinx_confidence.search.grammar import GrammarSearch
from sphinx_confidence.search.lattice import SearchResult
from sphinx_confidence.snapshot import GENERIC_OOV, Snapshot, Token

MOST_ALTERNATIVES = 5
LEAST_PROBABILITY = 0.001

TIE = 0.5  # a word that is behind its competitor is left to the fusion, which judges it better
LEAD_POWER = 4.0


@dataclass(frozen=True)
class Scored:
    """The words of one snapshot, and what is known of them together."""

    words: tuple[Word, ...]
    fitted: ModeModel | None = None  # None if they have no confidences
    confidence: float = 0.0  # that all words, or all tags, are right and nothing else was said
    is_command: bool = False  # dictation under a small language model
    out_of_domain: float | None = None
    loop_phones: tuple[tuple[str, ...], ...] = ()  # for each word, a phone loop's phones; only when flagging OOV words
    unknown: tuple[OovRegion, ...] = ()  # where the second search would put unknown words; they have no words yet
    tags: tuple[Tag, ...] = ()
    slots: dict[str, Any] = field(default_factory=dict)
    intent: str | None = None
    alternatives: tuple[Sentence, ...] = ()
    extra_speech: tuple[ExtraSpeech, ...] = ()
    measures: Measures = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Fuser:
    """One mode's fusions, and the evidence that they turn into one snapshot's scored words."""

    fitted: ModeModel
    paper: PaperFis
    options: Options
    mdef: ModelDefinition
    frame_rate: float
    snapshot: Snapshot
    evidence: Evidence

    def score(self, search: Search, network_output: NetworkOutput | None) -> Scored:
        snapshot, evidence = self.snapshot, self.evidence
        learned = self.fitted.fusion(Target.WORD, evidence.words)
        if learned is None:
            raise InputError(f"the confidence model has no fusion for this {snapshot.mode} result. Train it again.")
        possible = ~(evidence.silent | self._is_generic_oov)
        calibrated = np.minimum(learned(evidence.words), _ceilings(evidence.words)) * possible
        confidences = self.paper(evidence.words) * possible if self._by_paper else calibrated
        measures = with_confidence(evidence.words, calibrated)
        words = self._words(measures, calibrated, confidences)
        overall = utterance_inputs(measures, calibrated)
        meant = search.grammar.interpret([word.word for word in words]) if isinstance(search, GrammarSearch) else None
        acted_on = list(meant.acted_on if meant else range(len(words)))
        scored = Scored(
            words,
            self.fitted,
            confidence=self._whole(overall, measures, confidences, acted_on),
            is_command=isinstance(search, Language) and search.is_small,
            out_of_domain=self._out_of_domain(overall),
            loop_phones=loop_phones(evidence, self.mdef) if any(word.oov for word in words) else (),
            unknown=self._unknown(network_output.search_result if network_output else None),
            measures=evidence.words,
        )
        if network_output and snapshot.mode not in (Mode.KEYWORD, Mode.ALLPHONE):
            spans = np.column_stack([evidence.lexical.starts, evidence.lexical.starts + evidence.lexical.lengths])
            found = extra_speech_records(spans, network_output.phones, self.mdef, snapshot.first_frame, self.frame_rate)
            scored = replace(scored, extra_speech=found)
        if isinstance(search, GrammarSearch):
            return self._under_grammar(scored, search.grammar, meant, measures, confidences)
        return scored

    def _unknown(self, search_result: SearchResult | None) -> tuple[OovRegion, ...]:
        spans, rate = search_result.unknown if search_result and self.options.flag_oov else (), self.frame_rate
        return tuple(OovRegion(s.start / rate, s.end / rate, 0, -1, s.phones, s.posterior, s.spelling) for s in spans)

    @property
    def _by_paper(self) -> bool:
        return self.options.fusion == "paper"

    @property
    def _is_generic_oov(self) -> Bools:
        return np.array([name.startswith(GENERIC_OOV) for name in self.evidence.names])

    def _words(self, measures: Measures, calibrated: Floats, confidences: Floats) -> tuple[Word, ...]:
        options, evidence, tokens = self.options, self.evidence, self.snapshot.words
        flags = self._is_generic_oov
        oov_scores = self._oov_scores(measures, calibrated) * ~evidence.silent if options.flag_oov else None
        if oov_scores is not None:
            flags |= unknown_flags(oov_scores, calibrated, self.fitted.oov)
        system = self.paper if self._by_paper else self.fitted.fusion(Target.WORD, measures)
        explanations = explain(system, measures) if options.explain and system else [None] * len(tokens)
        phones = self._phones(calibrated, confidences)
        alternatives = word_alternatives(self.fitted, evidence.other_words, measures, calibrated)
        return tuple(
            replace(
                bare_word(token, self.frame_rate),
                confidence=confidence,
                verdict=verdict(confidence, self.fitted.thresholds),
                oov=bool(flags[i]) if options.flag_oov or options.generic_oov else None,
                oov_score=None if oov_scores is None else float(oov_scores[i]),
                phones=phones[i],
                explanation=with_limit(explanations[i], confidence),
                alternatives=alternatives[i],
                acoustic_cm=measures["acoustic_cm"].item(i),
                duration_cm=measures["duration_cm"].item(i),
                hybrid_cm=measures["hybrid_cm"].item(i),
                lsr=measures["lsr"].item(i),
            )
            for i, (token, confidence) in enumerate(zip(tokens, confidences.tolist(), strict=True))
        )

    def _oov_scores(self, measures: Measures, confidences: Floats) -> Floats:
        """Returns each word's score. Without a fusion, as in keyword search, whatever else was said is OOV."""
        system = self.fitted.fusion(Target.OOV, measures)
        return (1 - confidences) * (system(measures) if system else 1.0)

    def _phones(self, calibrated: Floats, confidences: Floats) -> list[tuple[Phone, ...]]:
        evidence = self.evidence
        owners = evidence.lexical.word_of_phone
        inputs = phone_inputs(evidence.phones, owners, calibrated)
        system = self.paper if self._by_paper else self.fitted.fusion(Target.PHONE, inputs)
        sure = system(inputs) * ~evidence.silent[owners] if system else confidences[owners]
        return phone_records(evidence, sure, self.mdef, self.snapshot.first_frame, self.frame_rate)

    def _whole(self, inputs: Measures, measures: Measures, confidences: Floats, acted_on: list[int]) -> float:
        """Returns the utterance's confidence: by its own fusion, or from the words and the chance that they are all.

        It is never surer than a word that a program acts on.
        """
        product = self.fitted.span(confidences.tolist())
        if self._by_paper:
            return product
        if system := self.fitted.fusion(Target.UTTERANCE, inputs):
            return min(system(inputs).item(), meaning_confidences(measures, confidences)[acted_on].min().item())
        complete = self.fitted.fusion(Target.COMPLETE, inputs)
        return product * complete(inputs).item() if complete else product

    def _out_of_domain(self, inputs: Measures) -> float | None:
        system = self.fitted.fusion(Target.OUT_OF_DOMAIN, inputs)
        return max(system(inputs).item(), float(self.evidence.silent.all())) if system else None

    def _under_grammar(
        self, scored: Scored, grammar: Grammar, meant: Interpretation | None, measures: Measures, confidences: Floats
    ) -> Scored:
        """Returns `scored` with its meaning. `meant` is None for a path that stops short of the grammar's end."""
        whole = 0.0 if meant is None else scored.confidence  # that is no command, however well its words fit
        other_sentences = self.evidence.other_sentences
        if other_sentences and not self._by_paper:
            competitor = other_sentences.measures["candidate_posterior"].max(keepdims=True)
            whole = min(whole, _lead(measures["meaning_posterior"][:1], competitor).item())

        def rated(tag: Tag) -> Tag:
            own = confidences[tag.first : tag.last + 1].tolist()
            return replace(tag, confidence=max(self.fitted.span(own), whole) if own else whole)

        others = sentence_alternatives(self.fitted, other_sentences, measures, whole, grammar)
        if meant:
            scored = replace(scored, tags=tuple(map(rated, meant.tags)), slots=dict(meant.slots), intent=meant.intent)
        return replace(scored, confidence=whole, alternatives=others)


def _ceilings(measures: Measures) -> Floats | float:
    """Returns each word's highest confidence. It is in doubt if another fits as well, as "flour" and "flower" do."""
    if "grammar_max" not in measures:
        return 1.0
    return np.maximum(_lead(measures["grammar_max"], measures["grammar_rival"]), TIE)


def _lead(own: Floats, competitor: Floats) -> Floats:
    """Returns for the log odds of two posteriors a half if they are level, and soon 1 if the first is ahead."""
    return sigmoid(LEAD_POWER * np.log(sigmoid(own) / sigmoid(competitor)))


def bare_word(token: Token, frame_rate: float) -> Word:
    """Returns the token as a word without a confidence. Frames become seconds here."""
    start, end = token.start_frame / frame_rate, (token.end_frame + 1) / frame_rate
    return Word(base_word(token.word.strip()), start, end, token.prob)


def with_stock_probs(words: tuple[Word, ...], stock: Snapshot, frame_rate: float) -> tuple[Word, ...]:
    """Returns the corrected words, each with PocketSphinx's `prob` if that has the same word at its middle."""
    own = [bare_word(token, frame_rate) for token in stock.words]
    places = np.searchsorted([word.end for word in own], [(word.start + word.end) / 2 for word in words]).tolist()
    return tuple(
        replace(word, prob=own[i].prob) if i < len(own) and own[i].word == word.word else word
        for word, i in zip(words, places, strict=True)
    )


def phone_records(
    evidence: Evidence, confidences: Floats, mdef: ModelDefinition, first_frame: int, frame_rate: float
) -> list[tuple[Phone, ...]]:
    """Returns the phones of each word."""
    words, path, measures = evidence.lexical, evidence.path, evidence.phones
    edges = np.append(0, path.phone_lengths.cumsum()).tolist()
    heard = _heard(evidence, confidences, mdef)
    phones: list[list[Phone]] = [[] for _ in words.starts]
    for i, (first, last) in enumerate(pairwise(edges)):
        start = words.frames.item(min(first, edges[-1] - 1)) + first_frame
        end = start + last - first
        phone = Phone(
            name=mdef.names[words.phones[i]],
            start=start / frame_rate,
            end=end / frame_rate,
            start_frame=start,
            end_frame=end - 1,
            confidence=confidences.item(i),
            acoustic_cm=measures["acoustic_cm"].item(i),
            duration_cm=measures["duration_cm"].item(i),
            hybrid_cm=measures["hybrid_cm"].item(i),
            states=tuple(path.senones[first:last].tolist()),
            frame_cm=tuple(evidence.frame_cm[first:last].tolist()),
            heard=heard[i],
        )
        phones[words.word_of_phone[i]].append(phone)
    return list(map(tuple, phones))


def loop_phones(evidence: Evidence, mdef: ModelDefinition) -> tuple[tuple[str, ...], ...]:
    """Returns for each word the phones of the free loop whose middles lie in it."""
    phones = evidence.loop_states // mdef.states_per_phone
    starts = np.flatnonzero(np.diff(phones, prepend=-1))
    middles = (starts + np.append(starts[1:], len(phones))) // 2
    found: list[list[str]] = [[] for _ in evidence.silent]
    for frame in middles[~mdef.fillers[phones[middles]]]:
        found[evidence.lexical.word_of_frame[frame]].append(mdef.names[phones[frame]])
    return tuple(map(tuple, found))


def extra_speech_records(
    spans: Ints, phones: Floats, mdef: ModelDefinition, first_frame: int, frame_rate: float
) -> tuple[ExtraSpeech, ...]:
    """Returns the speech outside the words' spans [word, (start, end)], for probabilities [frame, phone]."""
    return tuple(
        ExtraSpeech(
            (first_frame + start) / frame_rate,
            (first_frame + end) / frame_rate,
            tuple(mdef.names[phone] for phone in free_phones(phones[start:end], mdef).phones),
        )
        for start, end in extra_speech(spans, phones @ ~mdef.fillers)
    )


def _heard(evidence: Evidence, confidences: Floats, mdef: ModelDefinition) -> list[str | None]:
    """Returns each phone, or its best competitor if it is more likely wrong than right and that one fits better."""
    if not evidence.competitors:
        return [None] * len(confidences)
    phone_edits, names = evidence.competitors.phone_edits, (*mdef.names, "")
    competitors = phone_edits.changed_to[np.arange(len(confidences)), phone_edits.change_gains.argmax(axis=1)]
    replaced = (confidences < 0.5) & (phone_edits.change_gains.max(axis=1) > 0)
    return [names[phone] for phone in np.where(replaced, competitors, evidence.lexical.phones)]


def word_alternatives(
    fitted: ModeModel, candidates: Candidates | None, measures: Measures, confidences: Floats
) -> list[tuple[Alternative, ...]]:
    """Returns the alternatives of each word."""
    found: list[list[Alternative]] = [[] for _ in confidences]
    for owner, text, probability in _likely(fitted, Target.OTHER_WORD, candidates, measures, confidences):
        found[owner].append(Alternative(text, probability))
    return [tuple(own[:MOST_ALTERNATIVES]) for own in found]


def sentence_alternatives(
    fitted: ModeModel, candidates: Candidates | None, measures: Measures, confidence: float, grammar: Grammar
) -> tuple[Sentence, ...]:
    likely = _likely(fitted, Target.OTHER_SENTENCE, candidates, measures, np.array([confidence]))[:MOST_ALTERNATIVES]
    return tuple(Sentence(text, grammar.parse(text.split()) or (), probability) for _, text, probability in likely)


def _likely(
    fitted: ModeModel, target: Target, candidates: Candidates | None, measures: Measures, confidences: Floats
) -> list[tuple[int, str, float]]:
    """Returns the owner, text and probability of each candidate, likeliest first. They share their owner's doubt."""
    if not candidates:
        return []
    inputs = candidate_inputs(candidates, measures)
    system = fitted.fusion(target, inputs)
    if not system:
        return []
    owners, if_wrong = candidates.owners, system(inputs)
    probabilities = (1 - confidences[owners]) * if_wrong / np.maximum(np.bincount(owners, if_wrong), 1)[owners]
    order = np.argsort(-probabilities)[: np.count_nonzero(probabilities >= LEAST_PROBABILITY)]
    return [(owners.item(i), candidates.texts[i], probabilities.item(i)) for i in order]
