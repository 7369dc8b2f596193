"""Ranges, slots and ignored words. Speech made here is synthetic, from flite."""

import json
import math

import pytest
import soundfile
from click.testing import CliRunner

from sphinx_confidence import Decoder, Listener, transcribe
from sphinx_confidence.cli.main import main
from sphinx_confidence.decoder.searches import read_grammar
from sphinx_confidence.measures.lattice import meaning
from sphinx_confidence.records import InputError, Tag

from support.robot_task import decode
from support.voice_task import chunks, needs_flite, scene

HEADER = "#JSGF V1.0; grammar g; public <top> = "
LIGHTS = HEADER + "set the (kitchen | hall) {room} light to (0..100) {brightness} percent;"
DOORS = HEADER + "(open | close) {action} the (front | back) {which} door;"


def rule(body, **options):
    return read_grammar({"jsgf": f"{HEADER}{body};", **options})


def slots(grammar, text):
    found = grammar.interpret(text.split())
    return found and found.slots


@pytest.mark.parametrize(
    ("body", "text", "wanted"),
    [
        ("(0..100) {n}", "zero", {"n": 0}),
        ("(0..100) {n}", "a hundred", {"n": 100}),
        ("(0..100) {n}", "one hundred one", None),
        ("( 0 .. 100, 5 ){n}", "seventy five", {"n": 75}),
        ("(0..100,5) {n}", "seventy four", None),
        ("(-20..20) {n}", "minus twelve", {"n": -12}),
        ("(1000..9000,100) {n}", "twenty seven hundred", {"n": 2700}),
        ("(1..5 | all) {n}", "all", {"n": "all"}),
        ("(1..30) {a} (1..9) {b}", "twenty one two", {"a": 21, "b": 2}),
        ("((1..9) {n} (hours | minutes)) {time}", "two hours", {"n": 2, "time": "two hours"}),
        ("(1..9) {n} | full {n=100} | half {n = 0.5}", "full", {"n": 100}),
        ("agent {code=007} on {power=on} [now] {when}", "agent on", {"code": "007", "power": "on", "when": ""}),
    ],
)
def test_slots(body, text, wanted):
    assert slots(rule(body), text) == wanted


@pytest.mark.parametrize(
    "body", ["(9..1)", "(0..9,0)", "(0.5..2)", "(0...9)", "(0..1,000)", "(0..9x)", "(0..999999999)"]
)
def test_a_bad_range_is_refused(body):
    with pytest.raises(InputError, match=r"the grammar:1: .* Write a range"):
        rule(body)


def test_a_number_lies_under_its_tag_and_means_the_same_however_it_is_said():
    grammar = rule("to (0..200) {n} percent")
    found = grammar.interpret(["to", "one", "hundred", "and", "five", "percent"])
    assert (found.tags, found.acted_on) == ((Tag("n", 1, 4),), (1, 2, 3, 4))
    for each in (grammar, rule("to (0..200) percent")):
        one, same, other = (meaning(each, f"to {n} percent".split()) for n in ("a hundred", "one hundred", "one"))
        assert one == same != other


def test_a_range_weighs_as_one_alternative():
    arcs = {arc.word: arc.log_prob for arc in rule("(1..4) | stop").bare_graph.arcs}
    assert arcs["stop"] == pytest.approx(math.log(1 / 2)) and arcs["two"] == pytest.approx(math.log(1 / 8))


def test_ignored_words_change_no_meaning_but_must_be_right():
    grammar = rule("set (living room) {room} {now} to (0..99) {n}", ignore="please, can you")
    plain = grammar.interpret(["set", "living", "room", "to", "twenty", "one"])
    polite = grammar.interpret(["can", "you", "set", "living", "please", "room", "to", "twenty", "one", "please"])
    assert (polite.meaning, polite.slots) == (plain.meaning, plain.slots)
    assert polite.tags == (Tag("room", 3, 5), Tag("now", 3, 5), Tag("n", 7, 8))
    assert set(range(10)) - set(polite.acted_on) == {2, 6}
    assert slots(grammar, "can set living room to one") is slots(grammar, "please") is None


def test_an_ignored_word_counts_where_the_grammar_has_it():
    assert slots(rule("go [right] {way}", ignore=["right"]), "right go right") == {"way": "right"}


@pytest.mark.parametrize("options", [{"ignore": ["please"]}, {"jsgf": DOORS, "ignore": "polite.txt"}])
def test_ignore_needs_a_grammar_and_words(options):
    with pytest.raises(InputError, match="ignore "):
        Decoder(**options)


@needs_flite
def test_the_drop_in_decoder_reads_ranges_also_after_a_restart(tmp_path):
    (tmp_path / "lights.gram").write_text(LIGHTS)
    decoder = Decoder(jsgf=str(tmp_path / "lights.gram"))
    decoder.reinit()
    decode(decoder, scene(0.3, "set the hall light to seventy five percent", 0.3))
    assert decoder.hyp().hypstr == "set the hall light to seventy five percent"
    assert decoder.result().slots == {"room": "hall", "brightness": 75}


@needs_flite
def test_nothing_hides_in_an_ignored_word():
    def heard(text):
        return transcribe(scene(0.3, text, 0.3), jsgf=DOORS, ignore=["please", "can you"])

    plain = heard("close the back door")
    polite = heard("can you close the back door please")
    assert polite.slots == plain.slots == {"action": "close", "which": "back"}
    assert polite.verdict == "accept" and polite.confidence > plain.confidence - 0.1
    for text in ("don't close the back door", "please don't close the back door", "never close the back door"):
        assert heard(text).verdict != "accept"


@needs_flite
def test_a_listener_ignores_words():
    listener = Listener(wake="hey computer", jsgf=DOORS, ignore="please")
    audio = scene(0.5, "hey computer", 0.3, "please open the front door", 2)
    results = [result for chunk in chunks(audio) for result in listener.feed(chunk)]
    assert results[-1].slots == {"action": "open", "which": "front"} and results[-1].words[0].word == "please"


@needs_flite
def test_the_command_writes_slots(tmp_path):
    (tmp_path / "lights.gram").write_text(LIGHTS)
    soundfile.write(tmp_path / "a.wav", scene(0.3, "please set the kitchen light to ten percent", 0.3), 16000)
    options = ["--jsgf", str(tmp_path / "lights.gram"), "--ignore", "please", "--format", "json"]
    line = json.loads(CliRunner().invoke(main, ["transcribe", str(tmp_path / "a.wav"), *options]).stdout)
    assert (line["slots"], line["intent"]) == ({"room": "kitchen", "brightness": 10}, None)
