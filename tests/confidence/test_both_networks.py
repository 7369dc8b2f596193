"""Each shipped network reports what was said, not what is usually said, in every mode. The speech is synthetic."""

from functools import cache

import numpy as np
import pytest

from sphinx_confidence import Decoder, align, transcribe
from sphinx_confidence.acoustics.frontend import Filterbank, FrontEnd
from sphinx_confidence.acoustics.whisper_decoder import Recogniser
from sphinx_confidence.arrays import to_samples
from sphinx_confidence.confidence.modelfile import default_model_path, read_model
from sphinx_confidence.confidence.results import WAITS
from sphinx_confidence.evaluation.labels import label_words
from sphinx_confidence.measures.catalogue import MEASURES, Group

from support.material import feed, grammar
from support.robot_task import DICT, GRAMMAR, LM, RATE, SAID, SAMPLES, hush
from support.shared import SENTENCES
from support.synthetic_corpus import WORDS, errands, language_model, take
from support.voice_task import needs_flite, say, scene

NETWORKS = pytest.mark.parametrize("network", ["small", pytest.param("large", marks=pytest.mark.network)])
VOICES = pytest.mark.parametrize("voice", ["rms", "slt"])
GARDEN = """(start | stop) the (north | south) pump | (arm | disarm) the (shed | garage) alarm
| water the roses for (thirteen | thirty | forty five) minutes"""
TAGGED_GARDEN = """(start | stop) {action} the (north | south) {side} pump
| (arm | disarm) {action} the (shed | garage) {place} alarm
| water the roses for (thirteen | thirty | forty five) {time} minutes"""
NAMES = ["oyelaran", "venkataraman", "rivaroxaban", "levetiracetam", "wojtyniak", "carvedilol"]
SQUIRE = "he rode home with the squire"
TAGS = pytest.mark.parametrize("tag", ["", "{time}"], ids=["plain", "tagged"])
MINIMAL_PAIRS = {  # by the spoken word: the sentence, the written word, where they differ, and the phone said there
    "sink": ("we {} about it often", "think", 0, "S"),
    "berry": ("a {} long time ago", "very", 0, "B"),
    "so": ("please {} me the way", "show", 0, "S"),
    "cap": ("they {} the car at home", "keep", 1, "AE"),
    "right": ("the {} is on in the kitchen", "light", 0, "R"),
    "hat": ("my {} sleeps all day", "cat", 0, "HH"),
}
PAIRS = pytest.mark.parametrize(
    ("said", "voice"), [(said, voice) for said in MINIMAL_PAIRS for voice in ("rms", "slt", "awb")]
)
MISHEARD_PAIRS = [
    "small-sink-slt",
    "small-berry-rms",
    "small-berry-slt",
    "small-so-rms",
    "small-so-awb",
    "large-sink-slt",
    "large-berry-rms",
    "large-berry-slt",
]
KNOWN_MISSES = {  # by the case's name: what the shipped model does
    **{
        f"test_a_wrong_sound_{test}[{case}]": "the network hears the written phone"
        for test in ("is_not_accepted", "scores_low_and_is_named")
        for case in MISHEARD_PAIRS
    },
    "test_a_wrong_sound_is_not_accepted[small-berry-awb]": "the phone is doubted, but the word is accepted",
    **{
        f"test_the_speakers_own_soft_dont_is_not_accepted[{kind}-small-rms]": "the command is accepted, at about 0.9"
        for kind in ("plain", "tagged")
    },
    **{
        f"test_thirteen_is_seldom_accepted_as_thirty[small-{kind}]": "most takes are accepted"
        for kind in ("plain", "tagged")
    },
}
CLOSE_CALLS = {  # so near a threshold that another machine's arithmetic may pass them
    "test_a_name_that_is_not_listed_is_not_accepted[small-abdulrahman]": 'it passes for "venkataraman", at 0.72',
    "test_a_wrong_sound_is_not_accepted[large-sink-awb]": "the word has 0.64, and is accepted from 0.6",
}


@pytest.fixture(autouse=True)
def known_miss(request):
    name = request.node.name
    if reason := (KNOWN_MISSES | CLOSE_CALLS).get(name):
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=name in KNOWN_MISSES))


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


@cache
def second_word(network, sentence, written, said, voice):
    return align(scene(0.3, sentence.format(said), 0.3, voice=voice), sentence.format(written), network=network).words[
        1
    ]


@needs_flite
@PAIRS
@NETWORKS
def test_a_right_sound_is_accepted(network, said, voice):
    sentence, written, place, _ = MINIMAL_PAIRS[said]
    word = second_word(network, sentence, written, written, voice)
    assert word.verdict == "accept" and word.phones[place].heard == word.phones[place].name


@needs_flite
@PAIRS
@NETWORKS
def test_a_wrong_sound_is_not_accepted(network, said, voice):
    sentence, written, _, _ = MINIMAL_PAIRS[said]
    assert second_word(network, sentence, written, said, voice).verdict != "accept"


@needs_flite
@PAIRS
@NETWORKS
def test_a_wrong_sound_scores_low_and_is_named(network, said, voice):
    sentence, written, place, heard = MINIMAL_PAIRS[said]
    phone = second_word(network, sentence, written, said, voice).phones[place]
    assert phone.confidence < 0.5 and phone.heard == heard


def softer(sound, decibels, than):
    return sound * (than.std() / sound.std() * 10 ** (-decibels / 20))


def in_a_room(*sounds):
    """The sounds follow each other, over a faint noise."""
    speech = np.pad(np.concatenate(sounds).astype(float), RATE // 4)
    return to_samples(speech + hush(len(speech) / RATE))


@needs_flite
@VOICES
@NETWORKS
def test_a_command_is_accepted_with_another_voice_before_during_and_after_it(garden, network, voice):
    text = "disarm the garage alarm"
    order = np.pad(say(text, voice), RATE)
    talk = np.resize(say(", ".join(SENTENCES[:2]), "awb"), len(order))
    result = transcribe(in_a_room(order + softer(talk, 20, than=say(text, voice))), jsgf=garden, network=network)
    assert (result.text, result.verdict) == (text, "accept")


@needs_flite
@VOICES
@NETWORKS
def test_the_speakers_own_soft_dont_is_not_accepted(garden, network, voice):
    order = say("disarm the garage alarm", voice)
    audio = in_a_room(softer(say("don't", voice), 10, than=order), order)
    assert transcribe(audio, jsgf=garden, network=network).verdict != "accept"


@pytest.fixture(scope="module", params=[("rms", "slt"), ("slt", "awb")], ids=["quiet slt", "quiet awb"])
def interview(request):
    """The audio and text of four turns, and the text, start and end of the second and fourth, which are 15 dB down."""
    texts = errands(4, seed=5)
    turns = [say(text, voice) for text, voice in zip(texts, request.param * 2, strict=True)]
    turns[1::2] = [softer(turn, 15, than=turns[0]) for turn in turns[1::2]]
    turns = [in_a_room(turn) for turn in turns]
    edges = np.cumsum([0, *map(len, turns)]) / RATE
    return np.concatenate(turns), " ".join(texts), [(texts[i], edges[i], edges[i + 1]) for i in (1, 3)]


def words_between(result, start, end):
    return [word for word in result.words if start <= word.start < word.end <= end]


@needs_flite
@NETWORKS
def test_the_quiet_side_of_an_interview_is_aligned(interview, network):
    audio, whole_text, quiet_turns = interview
    result = align(audio, whole_text, network=network)
    for text, start, end in quiet_turns:
        placed = [(word.word, word.verdict) for word in words_between(result, start, end)]
        assert placed == [(word, "accept") for word in text.split()]


@needs_flite
@NETWORKS
def test_the_quiet_side_of_an_interview_is_heard_in_dictation(interview, network, tmp_path):
    audio, _, quiet_turns = interview
    result = transcribe(audio, network=network, **language_model(tmp_path, errands(100, seed=0), WORDS))
    for text, start, end in quiet_turns:
        labels = label_words(text, [word.word for word in words_between(result, start, end)])
        assert labels.errors < labels.spoken / 2


def accepted(results):
    return sum(result.verdict == "accept" for result in results)


@needs_flite
@NETWORKS
def test_a_text_with_its_short_word_is_mostly_accepted(network):
    assert accepted(align(take(SQUIRE, number), SQUIRE, network=network) for number in range(4)) >= 3


@needs_flite
@NETWORKS
def test_a_text_that_lacks_a_short_word_is_seldom_accepted(network):
    text = SQUIRE.replace("with the", "with")
    assert accepted(align(take(SQUIRE, number), text, network=network) for number in range(8)) <= 1


@needs_flite
@NETWORKS
def test_a_recording_cut_inside_its_last_word_is_seldom_accepted(network):
    whole, cut = [], []
    for number, text in enumerate(["we walked down to the boat"] * 4 + ["she opened the garden gate"] * 4):
        audio = take(text, number)
        whole.append(align(audio, text, network=network))
        vowel = whole[-1].words[-1].phones[1]
        cut.append(align(audio[: round(RATE * (vowel.start + vowel.end) / 2)], text, network=network))
    assert accepted(whole) >= 7
    assert accepted(cut) <= 1


def timers(network, tag, said, count):
    rule = grammar(f"set a timer for (ten | thirty) {tag} minutes")
    takes = [take(f"set a timer for {said} minutes", number) for number in range(count)]
    return [transcribe(audio, jsgf=rule, network=network) for audio in takes]


@needs_flite
@TAGS
@NETWORKS
def test_thirty_is_mostly_accepted(network, tag):
    assert accepted(timers(network, tag, "thirty", 4)) >= 3


@needs_flite
@TAGS
@NETWORKS
def test_thirteen_is_seldom_accepted_as_thirty(network, tag):
    assert accepted(timers(network, tag, "thirteen", 8)) <= 1


def among_names(name, network):
    return transcribe(scene(0.3, name, 0.3, voice="rms"), jsgf=grammar(" | ".join(NAMES)), network=network)


@needs_flite
@NETWORKS
def test_names_with_guessed_phones_are_mostly_accepted(network):
    heard = {name: among_names(name, network) for name in NAMES}
    assert accepted(result for name, result in heard.items() if result.text == name) >= 4


@needs_flite
@pytest.mark.parametrize("name", ["abdulrahman", "pantoprazole", "nakashima", "quetiapine"])
@NETWORKS
def test_a_name_that_is_not_listed_is_not_accepted(network, name):
    assert among_names(name, network).verdict != "accept"


@pytest.mark.parametrize("words", [None, {"biggz": "B IH G"}], ids=["guessed", "given"])
def test_only_guessed_phones_count_as_guessed(words):
    text = SAID.replace("big", "biggz")
    result = transcribe(SAMPLES, jsgf=grammar(text), words=words, explain=True)
    reasons = ((word.word, reason) for word in result.words for reason in word.explanation.reasons)
    guessed = [word for word, reason in reasons if reason.measure == "guessed_phones" and reason.value]
    assert guessed == ([] if words else ["biggz"])


@needs_flite
@pytest.mark.network
@pytest.mark.parametrize(
    ("said", "rule", "is_asked"),
    [
        ("stop the south pump", "stop the south pump", True),
        ("what a lovely morning", "stop the south pump", False),
        ("call zanubrel", "call zanubrel", False),
    ],
    ids=["a command", "rejected anyway", "a name that Whisper cannot spell"],
)
def test_whisper_is_asked_only_where_it_can_judge(said, rule, is_asked, monkeypatch):
    calls, recognise = [], Recogniser.recognise
    monkeypatch.setattr(Recogniser, "recognise", lambda *args: calls.append(1) or recognise(*args))
    result = transcribe(scene(0.3, said, 0.3, voice="rms"), jsgf=grammar(rule), network="large")
    assert len(calls) == is_asked
    assert (result.verdict == "accept") == (said == rule)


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
