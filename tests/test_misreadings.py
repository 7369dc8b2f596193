"""Which of a learner's words the networks may learn from. The speech is synthetic."""

import soundfile
from sphinx_confidence.training.misreadings import without_misread_words
from voice_task import needs_flite, scene

from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.training.forced import UNLABELLED, force_align
from sphinx_confidence.trials.cache import Cache
from sphinx_confidence.trials.trial import Trial


@needs_flite
def test_a_misread_word_loses_its_labels_and_the_others_keep_theirs(tmp_path):
    soundfile.write(tmp_path / "a.wav", scene(0.3, "my shoe is green", 0.3), 16000)
    trial, cache = Trial(Recording(tmp_path / "a.wav", "my zoo is green")), Cache(tmp_path / "cache")
    written, checked = force_align(trial, cache).alignment, without_misread_words(trial, cache)
    start, end = written.word_spans[1]
    assert checked.misread.nonzero()[0].tolist() == list(range(start, end))
    assert (checked.alignment.labels[start:end] == UNLABELLED).all()
    assert (checked.alignment.labels == written.labels)[~checked.misread].all()
