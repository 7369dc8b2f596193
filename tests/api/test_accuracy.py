"""Floors under the shipped model in dictation with the default decoder. A broken measure or fusion falls through."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from sphinx_confidence import Decoder
from sphinx_confidence.evaluation.labels import label_words

from support.material import corpus_rows, feed, needs_corpus, samples_of
from support.shared import SENTENCES
from support.synthetic_corpus import take
from support.voice_task import needs_flite


def judged(utterances):
    """For pairs of a text and its samples: whether each word is right, our confidences, and stock's."""
    decoder, words, right = Decoder(loglevel="FATAL"), [], []
    for text, samples in utterances:
        heard = feed(decoder, samples).result().words
        words += heard
        right += label_words(text, [word.word for word in heard]).right.tolist()
    return right, [word.confidence for word in words], [word.prob for word in words]


@needs_flite
def test_confidence_beats_prob_on_synthetic_speech():
    right, ours, stock = judged((text, take(text, number, noise=150)) for number, text in enumerate(SENTENCES))
    assert min(right.count(True), right.count(False)) >= 15
    assert roc_auc_score(right, ours) > max(0.85, roc_auc_score(right, stock) + 0.05)
    assert np.mean(ours) == pytest.approx(np.mean(right), abs=0.15)


@needs_corpus
def test_confidence_beats_prob_on_real_speech():
    right, ours, stock = judged((row["text"], samples_of(row)) for row in corpus_rows("test/audiobooks")[::16])
    assert roc_auc_score(right, ours) > roc_auc_score(right, stock) + 0.05
    assert np.mean(ours) == pytest.approx(np.mean(right), abs=0.08)
