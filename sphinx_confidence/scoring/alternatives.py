"""What else may have been said, with probabilities: in a word's place, or among a grammar's sentences."""

import numpy as np

from sphinx_confidence.arrays import Floats
from sphinx_confidence.fusion.model import ModeModel, Target
from sphinx_confidence.measures.acoustic import Measures
from sphinx_confidence.measures.alternatives import Candidates
from sphinx_confidence.measures.fused import candidate_inputs
from sphinx_confidence.records import Alternative, Sentence
from sphinx_confidence.search.grammars import Grammar

MOST = 5
LEAST_PROBABILITY = 0.001


def word_alternatives(
    fitted: ModeModel, candidates: Candidates | None, measures: Measures, confidences: Floats
) -> list[tuple[Alternative, ...]]:
    """[word]"""
    found: list[list[Alternative]] = [[] for _ in confidences]
    for owner, text, probability in _likely(fitted, Target.OTHER_WORD, candidates, measures, confidences):
        found[owner].append(Alternative(text, probability))
    return [tuple(own[:MOST]) for own in found]


def sentence_alternatives(
    fitted: ModeModel, candidates: Candidates | None, measures: Measures, confidence: float, grammar: Grammar
) -> tuple[Sentence, ...]:
    likely = _likely(fitted, Target.OTHER_SENTENCE, candidates, measures, np.array([confidence]))[:MOST]
    return tuple(Sentence(text, grammar.parse(text.split()) or (), probability) for _, text, probability in likely)


def _likely(
    fitted: ModeModel, target: Target, candidates: Candidates | None, measures: Measures, confidences: Floats
) -> list[tuple[int, str, float]]:
    """Likeliest first. The candidates of one owner share the probability that it is wrong."""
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
