"""The model files of earlier releases, from the repository's history, and what each kind of search makes of a clip."""

import subprocess

from sphinx_confidence import align, transcribe

from support.robot_task import DICT, GRAMMAR, LM, ROOT, SAMPLES

FILES = {
    "format 1": "735b9c8:models/en-us.npz",
    "format 2": "772c88e:models/en-us.npz",
    "format 2 large": "772c88e:models/en-us-large.npz",
}
SEARCHES = {"dictation": {"lm": LM}, "grammar": {"jsgf": GRAMMAR}, "keyword": {"keyphrase": "turn left"}}
MISREAD = "go forward ten meters and then turn right at the house"


def released_model(name, folder):
    path = folder / f"{name}.npz"
    path.write_bytes(subprocess.check_output(["git", "-C", ROOT, "show", FILES[name]]))
    return path


def confidences(model, mode):
    """Returns each word with its confidence, and last that of the whole."""
    if mode == "align":
        result = align(SAMPLES, MISREAD, dict=DICT, confidence_model=model)
    else:
        result = transcribe(SAMPLES, dict=DICT, confidence_model=model, **SEARCHES[mode])
    return [*([word.word, word.confidence] for word in result.words), ["", result.confidence]]
