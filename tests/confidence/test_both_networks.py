"""Each shipped network reports what was said, not what is usually said, in every mode. The speech is synthetic."""

import itertools

import numpy as np
import pytest

from sphinx_confidence import Decoder, align, transcribe
from sphinx_confidence.acoustics.frontend import Filterbank, FrontEnd
from sphinx_confidence.confidence.modelfile import default_model_path, read_model
from sphinx_confidence.confidence.results import WAITS
from sphinx_confidence.measures.catalogue import MEASURES, Group

from support.material import feed, grammar
from support.robot_task import DICT, GRAMMAR, LM, SAID, SAMPLES
from support.voice_task import needs_flite, scene

NETWORKS = pytest.mark.parametrize("network", ["small", pytest.param("large", marks=pytest.mark.network)])
VOICES = pytest.mark.parametrize("voice", ["rms", "slt"])
GARDEN = """(start | stop) the (north | south) pump | (arm | disarm) the (shed | garage) alarm
| water the roses for (thirteen | thirty | forty five) minutes"""
TAGGED_GARDEN = """(start | stop) {action} the (north | south) {side} pump
| (arm | disarm) {action} the (shed | garage) {place} alarm
| water the roses for (thirteen | thirty | forty five) {time} minutes"""
MINIMAL_PAIRS = [  # the sentence, the written word, the spoken one, the place where they differ, and the phone there
    ("we {} about it often", "think", "sink", 0, "S"),
    ("a {} long time ago", "very", "berry", 0, "B"),
    ("please {} me the way", "show", "so", 0, "S"),
    ("they {} the car at home", "keep", "cap", 1, "AE"),
    ("the {} is on in the kitchen", "light", "right", 0, "R"),
    ("my {} sleeps all day", "cat", "hat", 0, "HH"),
]


@pytest.fixture(scope="module", params=[GARDEN, TAGGED_GARDEN], ids=["plain", "tagged"])
def garden(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("garden") / "garden.gram"
    path.write_text(grammar(request.param))
    return str(path)


@needs_flite
@VOICES
@pytest.mark.parametrize(
    "text", ["disarm the garage alarm", "stop the south pump", "water the roses for forty five minutes"]
)
@NETWORKS
def test_a_command_that_was_given_is_accepted(garden, network, text, voice):
    result = transcribe(scene(0.3, text, 0.3, voice=voice), jsgf=garden, network=network)
    assert (result.text, result.verdict) == (text, "accept")


@needs_flite
@VOICES
@pytest.mark.parametrize(
    "text",
    [
        "don't disarm the garage alarm",
        "stop the south pump tomorrow",
        "start the fourth pump",
        "water the roses for twenty five minutes",
        "water the roses for minutes",
    ],
    ids=["a word before", "a word after", "a similar word", "another number", "a word missing"],
)
@NETWORKS
def test_a_near_miss_is_not_accepted(garden, network, text, voice):
    assert transcribe(scene(0.3, text, 0.3, voice=voice), jsgf=garden, network=network).verdict != "accept"


@needs_flite
@NETWORKS
def test_most_wrong_sounds_score_low_and_are_named(network):
    """Not all: docs/results.md has the share on real speech, and the pairs that slip through."""
    caught = []
    for (sentence, written, said, place, heard), voice in itertools.product(MINIMAL_PAIRS, ("rms", "slt", "awb")):
        text = sentence.format(written)
        right, wrong = (
            align(scene(0.3, sentence.format(word), 0.3, voice=voice), text, network=network).words[1]
            for word in (written, said)
        )
        assert right.verdict == "accept" and right.phones[place].heard == right.phones[place].name
        caught.append(wrong.phones[place].confidence < 0.5 and wrong.phones[place].heard == heard)
    assert np.mean(caught) >= 0.6


def large_decoder(mode, **options):
    searches = {"dictation": {"lm": LM}, "grammar": {"jsgf": GRAMMAR}, "keyword": {"keyphrase": "turn left"}}
    options = {"network": "large", **searches.get(mode, {"lm": None}), **options}
    decoder = Decoder(dict=DICT, loglevel="FATAL", **options)
    if mode == "align":
        decoder.set_align_text(SAID)
    if mode == "allphone":
        decoder.add_allphone_file("loop")
        decoder.activate_search("loop")
    return decoder


@pytest.mark.network
@pytest.mark.parametrize("chunk", [0, 2048], ids=["whole", "streamed"])
@pytest.mark.parametrize("mode", ["dictation", "grammar", "keyword", "align", "allphone"])
def test_the_large_network_scores_every_mode(mode, chunk, monkeypatch):
    network = type(read_model(default_model_path("large")).parts.network)
    calls, posteriors = [], network.posteriors
    monkeypatch.setattr(network, "posteriors", lambda *args: calls.append(1) or posteriors(*args))
    result = feed(large_decoder(mode, correct=True), SAMPLES, chunk).result()
    assert result.mode == mode
    assert 1 < len(calls) <= 1 + len(WAITS) if mode == "keyword" else len(calls) == 1
    if mode == "allphone":  # many of its phones are wrong
        assert min(word.confidence for word in result.words) < 0.1 < 0.9 < max(word.confidence for word in result.words)
    else:
        assert result.text == ("turn left" if mode == "keyword" else SAID) and result.verdict == "accept"


@pytest.mark.network
@pytest.mark.parametrize("mode", ["dictation", "grammar", "keyword"])
def test_cepstra_are_scored_without_a_network_that_needs_samples(mode):
    def from_cepstra(decoder):
        bank = Filterbank.from_config(decoder.config)
        cepstra = (FrontEnd(bank).feed(SAMPLES, last=True) @ bank.to_cepstra).astype(np.float32)
        decoder.start_utt()
        decoder.process_cep(bytearray(cepstra.tobytes()), full_utt=True)
        decoder.end_utt()
        return decoder.result()

    result = from_cepstra(large_decoder(mode, explain=True))
    assert result.text == ("turn left" if mode == "keyword" else SAID) and 0 < result.confidence < 1
    used = {reason.measure for word in result.words for reason in word.explanation.reasons}
    assert used and not any(Group.NETWORK in MEASURES[name].groups for name in used)


@pytest.mark.network
def test_a_late_keyword_in_an_open_stream_is_scored_on_its_own_samples():
    decoder = large_decoder("keyword", kws_threshold=1e-60)
    decoder.start_utt()
    for piece in [*[scene(1.0)] * 65, SAMPLES, scene(1.0)]:
        decoder.process_raw(piece.tobytes())
    [hit] = [word for word in decoder.result().words if word.verdict == "accept"]
    assert hit.start == pytest.approx(65 + 1.7, abs=0.1)
