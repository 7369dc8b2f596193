"""Stock segments and hypotheses, with our fields added."""

import pocketsphinx

from sphinx_confidence.records import Explanation, Phone, Result, Verdict, Word

STOCK_FIELDS = ("word", "start_frame", "end_frame", "ascore", "lscore", "prob", "lback")


class Segment(pocketsphinx.Segment):
    """The added fields are None on fillers, and mid-utterance except on keyword hits."""

    confidence: float | None = None
    verdict: Verdict | None = None
    acoustic_cm: float | None = None
    duration_cm: float | None = None
    hybrid_cm: float | None = None
    lsr: float | None = None
    oov: bool | None = None
    oov_score: float | None = None
    phones: tuple[Phone, ...] = ()
    explanation: Explanation | None = None

    @classmethod
    def of(cls, stock: pocketsphinx.Segment, word: Word | None) -> "Segment":
        segment = cls()
        for name in STOCK_FIELDS:
            setattr(segment, name, getattr(stock, name))
        if word:
            segment.__dict__.update({name: getattr(word, name) for name in Segment.__annotations__})
        return segment


class Hypothesis(pocketsphinx.Hypothesis):
    confidence: float | None = None
    expected_accuracy: float | None = None
    verdict: Verdict | None = None

    @classmethod
    def of(cls, stock: pocketsphinx.Hypothesis, result: Result | None) -> "Hypothesis":
        hypothesis = cls(stock.hypstr, stock.score, stock.prob)
        if result:
            hypothesis.__dict__.update({name: getattr(result, name) for name in Hypothesis.__annotations__})
        return hypothesis
