"""Evidence to confidences, and those to the records of words."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.arrays import Floats, sigmoid
from sphinx_confidence.errors import InputError
from sphinx_confidence.fusion.explain import explain, with_limit
from sphinx_confidence.fusion.model import ModeModel, Target
from sphinx_confidence.fusion.paper import PaperFis
from sphinx_confidence.lexicon.text import base_word
from sphinx_confidence.measures.acoustic import Measures
from sphinx_confidence.measures.evidence import Evidence
from sphinx_confidence.measures.fused import meaning_confidences, phone_inputs, utterance_inputs, with_confidence
from sphinx_confidence.measures.hearing import Hearing
from sphinx_confidence.measures.instruments import Language, Search
from sphinx_confidence.options import Options
from sphinx_confidence.records import ExtraSpeech, Mode, Phone, Sentence, Tag, Word
from sphinx_confidence.scoring.alternatives import sentence_alternatives, word_alternatives
from sphinx_confidence.scoring.sounds import extra_speech_records, loop_phones, phone_records
from sphinx_confidence.scoring.verdicts import unknown_flags, verdict
from sphinx_confidence.search.sentences import GrammarSearch
from sphinx_confidence.snapshot import GENERIC_OOV, Snapshot, Token

TIE = 0.5  # a word that is behind its rival is left to the fusion, which judges it better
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
    tags: tuple[Tag, ...] = ()
    alternatives: tuple[Sentence, ...] = ()
    extra_speech: tuple[ExtraSpeech, ...] = ()
    measures: Measures = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Fuser:
    """Applies one mode's fusions."""

    fitted: ModeModel
    paper: PaperFis
    options: Options
    mdef: ModelDefinition
    frame_rate: float

    def __call__(self, snapshot: Snapshot, evidence: Evidence, search: Search, hearing: Hearing | None) -> Scored:
        learned = self.fitted.fusion(Target.WORD, evidence.words)
        if learned is None:
            raise InputError(f"the confidence model has no fusion for this {snapshot.mode} result. Train it again.")
        possible = ~(evidence.silent | [token.word.startswith(GENERIC_OOV) for token in snapshot.words])
        calibrated = np.minimum(learned(evidence.words), _ceilings(evidence.words)) * possible
        confidences = self.paper(evidence.words) * possible if self._by_paper else calibrated
        measures = with_confidence(evidence.words, calibrated)
        words = self._words(snapshot, evidence, measures, calibrated, confidences)
        overall = utterance_inputs(measures, calibrated)
        tags = search.grammar.parse([word.word for word in words]) if isinstance(search, GrammarSearch) else None
        scored = Scored(
            words,
            self.fitted,
            confidence=self._whole(overall, measures, confidences, _acted_on(words, tags or ())),
            is_command=isinstance(search, Language) and search.is_small,
            out_of_domain=self._out_of_domain(overall, evidence),
            loop_phones=loop_phones(evidence, self.mdef) if any(word.oov for word in words) else (),
            measures=evidence.words,
        )
        if hearing and snapshot.mode not in (Mode.KEYWORD, Mode.ALLPHONE):
            spans = np.column_stack([evidence.lexical.starts, evidence.lexical.starts + evidence.lexical.lengths])
            found = extra_speech_records(spans, hearing.phones, self.mdef, snapshot.first_frame, self.frame_rate)
            scored = replace(scored, extra_speech=found)
        if isinstance(search, GrammarSearch):
            return self._under_grammar(scored, search, tags, evidence, measures, confidences)
        return scored

    @property
    def _by_paper(self) -> bool:
        return self.options.fusion == "paper"

    def _words(
        self, snapshot: Snapshot, evidence: Evidence, measures: Measures, calibrated: Floats, confidences: Floats
    ) -> tuple[Word, ...]:
        options, tokens = self.options, snapshot.words
        flags = np.array([token.word.startswith(GENERIC_OOV) for token in tokens])
        oov_scores = self._oov_scores(measures, calibrated) * ~evidence.silent if options.flag_oov else None
        if oov_scores is not None:
            flags |= unknown_flags(oov_scores, calibrated, self.fitted.oov)
        system = self.paper if self._by_paper else self.fitted.fusion(Target.WORD, measures)
        explanations = explain(system, measures) if options.explain and system else [None] * len(tokens)
        phones = self._phones(snapshot, evidence, calibrated, confidences)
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
        """Without a fusion, as in keyword search, whatever was said in place of the word is out of vocabulary."""
        system = self.fitted.fusion(Target.OOV, measures)
        return (1 - confidences) * (system(measures) if system else 1.0)

    def _phones(
        self, snapshot: Snapshot, evidence: Evidence, calibrated: Floats, confidences: Floats
    ) -> list[tuple[Phone, ...]]:
        owners = evidence.lexical.word_of_phone
        inputs = phone_inputs(evidence.phones, owners, calibrated)
        system = self.paper if self._by_paper else self.fitted.fusion(Target.PHONE, inputs)
        sure = system(inputs) * ~evidence.silent[owners] if system else confidences[owners]
        return phone_records(evidence, sure, self.mdef, snapshot.first_frame, self.frame_rate)

    def _whole(self, inputs: Measures, measures: Measures, confidences: Floats, acted_on: list[int]) -> float:
        """By a fusion of its own, or else from the words and the chance that they are all that was said.

        It is never surer than a word that a program acts on.
        """
        product = self.fitted.span(confidences.tolist())
        if self._by_paper:
            return product
        if system := self.fitted.fusion(Target.UTTERANCE, inputs):
            return min(system(inputs).item(), meaning_confidences(measures, confidences)[acted_on].min().item())
        complete = self.fitted.fusion(Target.COMPLETE, inputs)
        return product * complete(inputs).item() if complete else product

    def _out_of_domain(self, inputs: Measures, evidence: Evidence) -> float | None:
        system = self.fitted.fusion(Target.OUT_OF_DOMAIN, inputs)
        return max(system(inputs).item(), float(evidence.silent.all())) if system else None

    def _under_grammar(
        self,
        scored: Scored,
        search: GrammarSearch,
        tags: Sequence[Tag] | None,
        evidence: Evidence,
        measures: Measures,
        confidences: Floats,
    ) -> Scored:
        """`tags` is None for a path that stops before the grammar's end: no command, however well its words fit."""
        whole = 0.0 if tags is None else scored.confidence
        if evidence.other_sentences and not self._by_paper:
            rival = evidence.other_sentences.measures["candidate_posterior"].max(keepdims=True)
            whole = min(whole, _lead(measures["meaning_posterior"][:1], rival).item())

        def rated(tag: Tag) -> Tag:
            own = confidences[tag.first : tag.last + 1].tolist()
            return replace(tag, confidence=max(self.fitted.span(own), whole) if own else whole)

        others = sentence_alternatives(self.fitted, evidence.other_sentences, measures, whole, search.grammar)
        return replace(scored, confidence=whole, tags=tuple(map(rated, tags or ())), alternatives=others)


def _acted_on(words: tuple[Word, ...], tags: Sequence[Tag]) -> list[int]:
    """The places of the words that have tags, or else of all."""
    return [i for tag in tags for i in range(tag.first, tag.last + 1)] or list(range(len(words)))


def _ceilings(measures: Measures) -> Floats | float:
    """However well a word fits, it is in doubt if another of the grammar fits as well, as "flour" and "flower"."""
    if "grammar_max" not in measures:
        return 1.0
    return np.maximum(_lead(measures["grammar_max"], measures["grammar_rival"]), TIE)


def _lead(own: Floats, rival: Floats) -> Floats:
    """From the log odds of two posteriors: a half if they are level, and soon 1 if the first is ahead."""
    return sigmoid(LEAD_POWER * np.log(sigmoid(own) / sigmoid(rival)))


def bare_word(token: Token, frame_rate: float) -> Word:
    """Frames become seconds here."""
    start, end = token.start_frame / frame_rate, (token.end_frame + 1) / frame_rate
    return Word(base_word(token.word.strip()), start, end, token.prob)


def with_stock_probs(words: tuple[Word, ...], stock: Snapshot, frame_rate: float) -> tuple[Word, ...]:
    """A corrected word has PocketSphinx's `prob` if PocketSphinx has the same word at its middle."""
    own = [bare_word(token, frame_rate) for token in stock.words]
    places = np.searchsorted([word.end for word in own], [(word.start + word.end) / 2 for word in words]).tolist()
    return tuple(
        replace(word, prob=own[i].prob) if i < len(own) and own[i].word == word.word else word
        for word, i in zip(words, places, strict=True)
    )
