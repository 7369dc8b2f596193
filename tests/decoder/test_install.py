import shutil
from types import ModuleType

import pocketsphinx
import pytest

import sphinx_confidence

from support.robot_task import CLIP, DICT, GRAMMAR, LM, SAID, SAMPLES, python


@pytest.fixture
def installed():
    sphinx_confidence.install()
    yield
    pocketsphinx.__class__ = pocketsphinx.pocketsphinx.__class__ = ModuleType


def test_every_way_of_importing_gives_our_classes(installed):
    sphinx_confidence.install()
    starred = {}
    exec("from pocketsphinx import *", starred)
    for name in ("Decoder", "AudioFile", "LiveSpeech"):
        assert getattr(pocketsphinx, name) is starred[name] is getattr(sphinx_confidence, name)
    assert pocketsphinx.pocketsphinx.Decoder is sphinx_confidence.Decoder


def test_a_program_can_still_assign_to_the_names(installed):
    pocketsphinx.Decoder = dict
    assert pocketsphinx.Decoder is dict


def test_audio_file_works_after_install(installed, tmp_path):
    SAMPLES.tofile(tmp_path / "clip.raw")
    phrases = pocketsphinx.AudioFile(str(tmp_path / "clip.raw"), lm=LM, dict=DICT)
    assert [(str(phrase), 0 <= phrase.hyp().confidence <= 1) for phrase in phrases] == [(SAID, True)]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("use", ["dictation", "grammar", "keyword"])
def test_speech_recognition_gets_confidences(use, installed, tmp_path):
    speech_recognition = pytest.importorskip("speech_recognition")
    arguments = {
        "dictation": {"language": (pocketsphinx.get_model_path("en-us/en-us"), LM, DICT)},
        "grammar": {"grammar": shutil.copy(GRAMMAR, tmp_path)},  # it writes an FSG beside the grammar
        "keyword": {"keyword_entries": [("forward", 1.0)]},
    }[use]
    recognizer = speech_recognition.Recognizer()
    with speech_recognition.AudioFile(str(CLIP)) as source:
        decoder = recognizer.recognize_sphinx(recognizer.record(source), show_all=True, **arguments)
    scored = [segment for segment in decoder.seg() if segment.confidence is not None]
    assert " ".join(segment.word.split("(")[0].strip() for segment in scored) == (
        "forward" if use == "keyword" else SAID
    )
    assert all(0 <= segment.confidence <= 1 for segment in scored)
    assert decoder.result().mode == use


SCRIPT = """
import sys
from pocketsphinx import Decoder
import neighbour

if __name__ == "__main__":
    decoder = Decoder(lm=sys.argv[1], dict=sys.argv[2])
    decoder.start_utt()
    decoder.process_raw(open(sys.argv[3], "rb").read()[44:], full_utt=True)
    decoder.end_utt()
    print(decoder.hyp().hypstr, 0 <= decoder.hyp().confidence <= 1, *sys.argv[4:])
    sys.exit(neighbour.STATUS)
"""


def test_run_passes_on_arguments_imports_and_exit_status(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "neighbour.py").write_text("STATUS = 7")
    done = python("-m", "sphinx_confidence", "run", tmp_path / "script.py", LM, DICT, CLIP, "--help", "--", "-x")
    assert (done.stdout, done.returncode) == (f"{SAID} True --help -- -x\n", 7)


@pytest.mark.parametrize("error", ["FileNotFoundError", "EOFError"])
def test_run_shows_the_traceback_of_a_failing_script(error, tmp_path):
    (tmp_path / "script.py").write_text(f"raise {error}('mine')")
    done = python("-m", "sphinx_confidence", "run", tmp_path / "script.py")
    assert done.returncode == 1
    assert done.stderr.endswith(f"{error}: mine\n")
    assert "click" not in done.stderr
