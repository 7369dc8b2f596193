"""Home Assistant's sentence templates, against hassil's own reading. Speech made here is synthetic, from flite."""

import json
import random
from dataclasses import replace

import hassil
import home_assistant_intents
import pytest
import soundfile
from click.testing import CliRunner

from sphinx_confidence import Decoder, transcribe
from sphinx_confidence.cli.main import main
from sphinx_confidence.decoder.searches import read_grammar
from sphinx_confidence.decoder.starting import fingerprint
from sphinx_confidence.grammars.graph import arcs_from
from sphinx_confidence.records import InputError, Tag

from support.robot_task import decode
from support.voice_task import needs_flite, scene

ROOMS = ["kitchen", "bedroom", "living room", "office", "garage", "hall"]
KINDS = {"lamp": "light", "ceiling light": "light", "spotlight": "light", "door": "lock", "gate": "lock"}
NAMES = [
    {"in": f"{room} {kind}", "out": f"{room} {kind}", "context": {"domain": domain}}
    for room in ROOMS
    for kind, domain in KINDS.items()
]
HOME = {"lists": {"name": {"values": NAMES}, "area": {"values": ROOMS}, "floor": {"values": ["upstairs"]}}}
PUBLISHED = home_assistant_intents.get_intents("en")
PUBLISHED["intents"] = {
    name: intent
    for name, intent in PUBLISHED["intents"].items()
    if "Timer" in name or name in ("HassTurnOn", "HassTurnOff", "HassLightSet")
}
FANS = """\
language: en
intents:
  SetFan:
    data:
      - sentences: ["<set> [the] fan[s] (to {speed}[%| percent];now)", "call the fan {label}"]
        slots: {domain: fan}
lists:
  speed: {range: {from: 10, to: 100, step: 10}}
  label: {wildcard: true}
expansion_rules:
  set: (Set|change)
skip_words: [please]
"""


@pytest.fixture(scope="module")
def hassil_match():
    intents = hassil.Intents.from_dict(PUBLISHED | {"lists": PUBLISHED["lists"] | HOME["lists"]})

    def match(text):
        found = hassil.recognize_best(text, intents, intent_context={"area": "here"}, best_slot_name="name")
        return found.intent.name, {name: entity.value for name, entity in found.entities.items()}

    return match


@pytest.fixture(scope="module")
def published():
    return read_grammar({"sentences": [PUBLISHED, HOME]})


@pytest.fixture
def fans(tmp_path):
    (tmp_path / "fans.yaml").write_text(FANS)
    return tmp_path / "fans.yaml"


@needs_flite
@pytest.mark.parametrize(
    ("text", "intent", "slots"),
    [
        ("turn on the kitchen lamp", "HassTurnOn", {"name": "kitchen lamp"}),
        ("please turn off the lights in the office", "HassTurnOff", {"area": "office", "domain": "light"}),
        ("set the bedroom lamp to seventy five percent", "HassLightSet", {"name": "bedroom lamp", "brightness": 75}),
        ("set a timer for two hours and twenty minutes", "HassStartTimer", {"hours": 2, "minutes": 20}),
        ("lock the garage door", "HassTurnOn", {"name": "garage door"}),
        ("unlock the garage door", "HassTurnOff", {"name": "garage door"}),
    ],
)
def test_hassil_maps_our_transcript_to_the_same_intent(hassil_match, text, intent, slots):
    result = transcribe(scene(0.3, text, 0.3), sentences=[PUBLISHED, HOME])
    assert (result.intent, result.slots) == hassil_match(result.text) == (intent, slots)
    assert result.verdict != "reject"


@needs_flite
def test_a_sentence_with_a_wildcard_is_not_taken_for_a_part_of_it():
    audio = scene(0.3, "turn off the kitchen lamp in five minutes", 0.3)
    assert transcribe(audio, sentences=[PUBLISHED, HOME]).verdict != "accept"


def test_hassil_knows_whatever_can_be_heard(published, hassil_match):
    graph = replace(published, ignored=()).bare_graph
    leaving = arcs_from(graph)
    chance = random.Random(1)
    for _ in range(150):
        node, words = 0, []
        while node not in graph.finals or chance.random() < 0.5:
            onward = [graph.arcs[index] for index in leaving[node]]
            if not onward:
                break
            arc = chance.choice(onward)
            node = arc.target
            words.append(arc.word)
        found = published.interpret(words)
        assert found and (found.intent, found.slots) == hassil_match(" ".join(words)), words


def test_every_word_is_acted_on_and_only_the_intent_and_slots_matter(published):
    def read(text):
        return published.interpret(text.split())

    on = read("turn on the living room lamp")
    assert (on.acted_on, on.tags) == (tuple(range(6)), (Tag("name", 3, 5),))
    assert on.meaning == read("could you switch my living room lamp on").meaning
    assert on.meaning != read("turn off the living room lamp").meaning
    assert read("turn off the lights").slots["area"] == "here"
    assert "area" not in read("turn off the lights everywhere").slots
    assert not any(arc.word == "lamp" for arc in arcs_after(published.bare_graph, "unlock the kitchen"))


def arcs_after(graph, text):
    arcs = [arc for arc in graph.arcs if arc.source == 0]
    for word in text.split():
        nodes = {arc.target for arc in arcs if arc.word == word}
        arcs = [arc for arc in graph.arcs if arc.source in nodes]
    assert arcs
    return arcs


def test_a_wildcard_is_left_out_until_it_has_values(fans, caplog):
    grammar = read_grammar({"sentences": fans})
    assert "call the fan {label}" in caplog.text and "give values for: label" in caplog.text
    assert not {"call", "%", "s"} & set(grammar.words)
    assert grammar.interpret(["set", "fans", "now", "please", "to", "ten"]).slots == {"domain": "fan", "speed": 10}
    before = fingerprint({"sentences": fans.parent})
    fans.with_name("labels.yml").write_text("lists: {label: {values: [Big Ben]}}", encoding="utf-16")
    assert fingerprint({"sentences": fans.parent}) != before
    found = read_grammar({"sentences": fans.parent}).interpret(["call", "the", "fan", "big", "ben"])
    assert found.slots["label"] == "Big Ben"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (FANS, "", "no sentence"),
        (FANS, "turn on the fan", "no sentence templates"),
        ("<set>", "<sett>", "'sett', in .* is not defined"),
        ("{speed}", "{sped}", "'sped', in .* is not defined"),
        ("(Set|change)", "(Set|<set>)", "leads back to itself"),
        ("[the]", "[the", "cannot be read"),
        ("    data:", "\tdata:", "cannot be read"),
        ("{wildcard: true}", "{values: [on, off]}", "put quotes around"),
        ("language: en", "language: English", "the language 'English'"),
        ("from: 10, ", "", "lacks 'from'"),
        ("to: 100", "to: 1000000000", "Narrow it"),
        ("[please]", "please", "skip_words is no list"),
    ],
)
def test_a_fault_names_its_file(fans, old, new, message):
    fans.write_text(FANS.replace(old, new))
    with pytest.raises(InputError, match=f"fans.yaml: .*{message}"):
        read_grammar({"sentences": fans})


@needs_flite
def test_the_decoder_and_the_command_give_the_intent(fans):
    audio = scene(0.3, "set the fan to fifty percent now", 0.3)
    decoder = Decoder(sentences=fans)
    decode(decoder, audio)
    soundfile.write(fans.with_name("a.wav"), audio, 16000)
    arguments = ["transcribe", str(fans.with_name("a.wav")), "--sentences", str(fans), "--format", "json"]
    line = json.loads(CliRunner().invoke(main, arguments).stdout)
    result = decoder.result()
    assert (
        (line["intent"], line["slots"]) == (result.intent, result.slots) == ("SetFan", {"domain": "fan", "speed": 50})
    )
