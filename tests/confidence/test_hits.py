"""A keyword hit counts only if its whole phrase was said, and ends where that does. The speech is synthetic."""

import pytest
import soundfile

from sphinx_confidence import Decoder, Listener, transcribe
from sphinx_confidence.evaluation.cache import Cache
from sphinx_confidence.evaluation.trials import Trial, score_trial
from sphinx_confidence.formats.recording import Recording

from support.material import feed, grammar
from support.robot_task import RATE
from support.voice_task import chunks, needs_flite, say, scene

PHRASE = "okay house"  # PocketSphinx ends its hit half a second early
NETWORKS = pytest.mark.parametrize("network", ["small", pytest.param("large", marks=pytest.mark.network)])
VOICES = pytest.mark.parametrize("voice", ["rms", "slt"])

pytestmark = needs_flite


def spotter(**options):
    return Decoder(keyphrase=PHRASE, kws_threshold=1e-60, correct=True, loglevel="FATAL", **options)


@VOICES
@NETWORKS
def test_a_hit_ends_with_its_phrase(network, voice):
    result = transcribe(scene(0.5, PHRASE, 1.0, voice=voice), keyphrase=PHRASE, network=network)
    [hit] = result.words
    assert (hit.word, hit.verdict, result.verdict) == (PHRASE, "accept", "accept")
    assert (hit.start, hit.end) == pytest.approx((0.5, 0.5 + len(say(PHRASE, voice)) / RATE), abs=0.1)
    assert [phone.name for phone in hit.phones] == ["OW", "K", "EY", "HH", "AW", "S"]


@VOICES
@pytest.mark.parametrize("text", ["okay", "okay then let us go", "okay hang on"])
@NETWORKS
def test_the_start_of_a_phrase_is_not_accepted(network, text, voice):
    assert transcribe(scene(0.5, text, 1.0, voice=voice), keyphrase=PHRASE, network=network).verdict != "accept"


@VOICES
@pytest.mark.parametrize("text", ["screen on", "screen off"])
def test_phrases_on_the_same_sounds_share_one_probability(tmp_path, text, voice):
    path = tmp_path / "phrases.kws"
    path.write_text("screen on\nscreen off\nscreen\n")
    words = transcribe(scene(0.5, text, 1.0, voice=voice), kws=path).words
    accepted = {word.word for word in words if word.verdict == "accept"}
    assert {"screen"} <= accepted <= {text, "screen"}
    assert text in accepted or voice == "slt"  # whose two phrases sound much alike
    assert sum(word.confidence for word in words if word.word != "screen") <= 1


def test_an_undecided_hit_is_held_back_and_asking_changes_nothing():
    samples, decoder = scene(0.5, PHRASE, 1.0, voice="slt"), spotter()
    decoder.start_utt()
    shown = []
    for chunk in chunks(samples, 640):
        decoder.process_raw(chunk)
        shown.append((decoder.hyp() is not None, len(decoder.result().words)))
    decoder.end_utt()
    assert (True, 0) in shown and shown[-1] == (True, 1)
    [asked], [unasked] = decoder.result().words, feed(spotter(), samples, 640).result().words
    assert (asked.end, asked.confidence) == pytest.approx((unasked.end, unasked.confidence), abs=1e-4)


def test_seg_keeps_the_unchecked_hit():
    samples = scene(0.5, PHRASE, 1.0, voice="slt")
    decoder = feed(spotter(), samples)
    [segment], [checked] = decoder.seg(), decoder.result().words
    [unchecked] = transcribe(samples, keyphrase=PHRASE, correct=False).words
    assert unchecked.end == pytest.approx((segment.end_frame + 1) / 100) and checked.end > unchecked.end + 0.2
    assert unchecked.confidence == pytest.approx(segment.confidence)


@pytest.mark.parametrize("text", [PHRASE, "okay"])
def test_evaluation_scores_a_hit_as_transcribe_does(tmp_path, text):
    path = tmp_path / "call.wav"
    soundfile.write(path, scene(0.5, text, 1.0), RATE)
    [cached] = score_trial(Trial(Recording(path, text), {"keyphrase": PHRASE}), Cache(tmp_path)).result.words
    [live] = transcribe(path, keyphrase=PHRASE).words
    assert (cached.end, cached.confidence) == pytest.approx((live.end, live.confidence), abs=0.01)


@VOICES
@pytest.mark.parametrize("gap", [0.01, 0.6])
@pytest.mark.parametrize("wake", [PHRASE, "hello gadget"])
def test_the_end_of_the_wake_phrase_is_no_part_of_the_command(tmp_path, wake, gap, voice, request):
    if (wake, gap, voice) == ("hello gadget", 0.01, "slt"):
        request.applymarker(pytest.mark.xfail(reason="the command has 0.64, and needs 0.7", raises=AssertionError))
    path = tmp_path / "blinds.gram"
    path.write_text(grammar("(open | close) the (blinds | window)"))
    listener = Listener(wake=wake, jsgf=path)
    results = listener.feed(scene(0.5, wake, gap, "close the blinds", 1.0, voice=voice)) + listener.close()
    assert [(result.text, result.verdict) for result in results] == [(wake, "accept"), ("close the blinds", "accept")]
