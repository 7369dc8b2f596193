"""An explanation accounts for the whole of a word's confidence."""

from pathlib import Path

import pytest

from sphinx_confidence import align, transcribe
from sphinx_confidence.arrays import sigmoid

from support.material import grammar
from support.robot_task import DICT, LM, SAID, SAMPLES
from support.voice_task import needs_flite, scene


def limited_words(result):
    """Checks every word's sum, and returns the words that needed a limit for it."""
    assert result.words
    for word in result.words:
        odds = word.explanation.baseline + sum(reason.effect for reason in word.explanation.reasons)
        assert sigmoid(odds) == pytest.approx(word.confidence, abs=1e-6)
    return [word.word for word in result.words if "limit" in [reason.measure for reason in word.explanation.reasons]]


def test_in_dictation():
    assert not limited_words(transcribe(SAMPLES, dict=DICT, lm=LM, explain=True))


def test_under_a_tie_in_a_grammar(tmp_path):
    (tmp_path / "a.dict").write_text(Path(DICT).read_text() + "metres M IY T ER Z\n")
    (tmp_path / "a.gram").write_text(grammar(SAID.replace("meters", "(meters | metres)")))
    result = transcribe(SAMPLES, dict=str(tmp_path / "a.dict"), jsgf=str(tmp_path / "a.gram"), explain=True)
    assert result.words[3].word in limited_words(result)


@needs_flite
def test_for_a_number_of_several_words():
    assert limited_words(align(scene(0.3, "walk twenty three miles", 0.3), "walk 23 miles", explain=True)) == ["23"]
