"""Decoded words against the transcript, before and after correction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sphinx_confidence.arrays import Bools, Floats
from sphinx_confidence.evaluation.report import Truth
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.lexicon.text import comparable
from sphinx_confidence.records import Mode, Result, Word
from sphinx_confidence.snapshot import GENERIC_OOV
from sphinx_confidence.trials.decodes import ScoredTrial
from sphinx_confidence.trials.labels import Labels, label_words


@dataclass(frozen=True, eq=False)
class Judged:
    """One recording's result, and which of its words are right."""

    recording: Recording
    scored: ScoredTrial
    labels: Labels
    stock_labels: Labels  # of `scored.stock_words`

    @property
    def result(self) -> Result:
        return self.scored.result

    @property
    def is_corrected(self) -> bool:
        return [word.word for word in self.result.words] != [word.word for word in self.scored.stock_words]


@dataclass(frozen=True, eq=False)
class PooledWords:
    """The words of many recordings. The generic OOV word is not one of them."""

    words: Sequence[Word]
    right: Bools
    oov: Bools
    speakers: Sequence[str]

    def field(self, name: str) -> Floats:
        return np.array([getattr(word, name) for word in self.words], dtype=float)

    def truth(self, right: Bools, kept: Bools) -> Truth:
        return Truth(right[kept], [speaker for speaker, keep in zip(self.speakers, kept, strict=True) if keep])


def judge(recording: Recording, scored: ScoredTrial, is_known: Callable[[str], bool]) -> Judged:
    def label(words: Sequence[Word]) -> Labels:
        labels = label_words(recording.text, [word.word for word in words], is_known)
        if scored.result.mode != Mode.KEYWORD:
            return labels
        # Hits may overlap, as "go" and "go forward" do, so they cannot be aligned with the transcript.
        return replace(labels, right=np.array([is_said(word.word, recording.text) for word in words], dtype=bool))

    return Judged(recording, scored, label(scored.result.words), label(scored.stock_words))


def is_said(phrase: str, transcript: str) -> bool:
    return f" {' '.join(comparable(phrase))} " in f" {' '.join(comparable(transcript))} "


def pool(rows: Sequence[Judged], stock: bool = False) -> PooledWords:
    """The results' words, or stock's own."""
    words, right, oov, speakers = [], [], [], []
    for row in rows:
        labels = row.stock_labels if stock else row.labels
        for index, word in enumerate(row.scored.stock_words if stock else row.result.words):
            if word.word != GENERIC_OOV:
                words.append(word)
                right.append(labels.right[index])
                oov.append(labels.oov[index])
                speakers.append(row.recording.group)
    return PooledWords(words, np.array(right, dtype=bool), np.array(oov, dtype=bool), speakers)
