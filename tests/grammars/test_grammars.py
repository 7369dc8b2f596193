"""Our reading of JSGF and FSG, against PocketSphinx's own."""

import itertools
import math
import pickle
import random
import re
from collections import Counter

import pocketsphinx
import pytest

from sphinx_confidence.grammars.grammar import parse_fsg
from sphinx_confidence.grammars.jsgf import jsgf_files, parse_jsgf, read_jsgf
from sphinx_confidence.records import InputError, Tag

from support.robot_task import DICT

HEADER = "#JSGF V1.0;\ngrammar g;\n"
WORDS = ("go", "turn", "left")
SENTENCES = [words for length in range(5) for words in itertools.product(WORDS, repeat=length)]


@pytest.fixture(scope="module")
def stock():
    return pocketsphinx.Decoder(lm=None, dict=DICT, lw=1.0, loglevel="FATAL")


def rule(body, more=""):
    return parse_jsgf(f"{HEADER}public <top> = {body};\n{more}")


def letters(word):
    return (tuple(word),)


def log_prob(graph, words):
    scores = {0: 0.0}
    for word in words:
        steps = [(scores[a.source] + a.log_prob, a.target) for a in graph.arcs if a.word == word and a.source in scores]
        scores = {target: score for score, target in sorted(steps)}
    return max((score + graph.finals[node] for node, score in scores.items() if node in graph.finals), default=None)


def written(fsg, tmp_path):
    fsg.writefile(str(tmp_path / "written.fsg"))
    return (tmp_path / "written.fsg").read_text()


def stock_log_prob(text, words):
    """The best path in an FSG that PocketSphinx wrote, whose null transitions are transitively closed."""
    rows = re.findall(r"^TRANSITION (\d+) (\d+) (\S+) (\S*)$", text, re.MULTILINE)

    def step(scores, word):
        steps = [(scores[a] + math.log(max(float(p), 1e-9)), b) for a, b, p, w in rows if w == word and a in scores]
        return steps + ([] if word else [(score, state) for state, score in scores.items()])

    scores = {re.search(r"START_STATE (\d+)", text)[1]: 0.0}
    for word in ["", *itertools.chain.from_iterable((word, "") for word in words)]:
        scores = {state: score for score, state in sorted(step(scores, word))}
    return scores[re.search(r"FINAL_STATE (\d+)", text)[1]]


def random_choice(rng, depth, rules):
    def item():
        kind = rng.random()
        if kind < 0.3 and depth:
            body = rng.choice(["({})", "[{}]"]).format(random_choice(rng, depth - 1, rules))
        else:
            body = rng.choice([*rules, "<NULL>"] if kind < 0.45 else WORDS)
        return body + rng.choice(["", "", "", "", "*", "+"]) + rng.choice(["", "", " {t}"])

    def sequence():
        return rng.choice(["", "", "/2/ ", "/0.5/ "]) + " ".join(item() for _ in range(rng.randint(1, 3)))

    return " | ".join(sequence() for _ in range(rng.randint(1, 3)))


def random_grammar(seed):
    rng = random.Random(seed)
    recursion = rng.choice(["", " | go <part>", " | turn [left <part>] {r}"])
    top = random_choice(rng, 1, ["<part>"])
    return f"{HEADER}public <top> = {top};\n<part> = {random_choice(rng, 1, [])}{recursion};\n"


def assert_no_dead_end(graph):
    reached, ending = {0}, set(graph.finals)
    for _ in range(graph.nodes):
        before = len(reached) + len(ending)
        reached |= {arc.target for arc in graph.arcs if arc.source in reached}
        ending |= {arc.source for arc in graph.arcs if arc.target in ending}
        if len(reached) + len(ending) == before:
            break
    assert reached == ending == set(range(graph.nodes))


def is_deterministic(graph):
    return max(Counter((arc.source, arc.word) for arc in graph.arcs).values()) == 1


@pytest.mark.parametrize("seed", range(20))
def test_random_grammars_have_stocks_sentences_and_probabilities(stock, tmp_path, seed):
    fsg = stock.parse_jsgf(random_grammar(seed))
    text = written(fsg, tmp_path)
    grammar = parse_jsgf(random_grammar(seed))
    graph = grammar.graph(letters)
    assert_no_dead_end(graph)
    assert all(arc.log_prob <= 0 for arc in graph.arcs)
    from_fsg = parse_fsg(text)
    for words in SENTENCES:
        accepted = fsg.accept(" ".join(words))
        assert (grammar.parse(words) is not None) == (from_fsg.parse(words) is not None) == accepted, words
    for words in random.Random(seed).sample(SENTENCES, 25):
        expected = pytest.approx(stock_log_prob(text, words), abs=0.02) if fsg.accept(" ".join(words)) else None
        assert log_prob(graph, words) == expected, words


@pytest.mark.parametrize(
    ("body", "text", "tags"),
    [
        ("a {x} (b c) {y}", "a b c", [("x", 0, 0), ("y", 1, 2)]),
        ("(a {x} b {y} {z}) {all}", "a b", [("x", 0, 0), ("y", 1, 1), ("z", 1, 1), ("all", 0, 1)]),
        ("(a {x} | b {y})+ {all} a", "a b a a", [("x", 0, 0), ("y", 1, 1), ("x", 2, 2), ("all", 0, 2)]),
        ("a [b {said}] {maybe} c", "a c", [("maybe", 1, 0)]),
        ("/1/ a {rare} | /5/ a {usual}", "a", [("usual", 0, 0)]),
        ("a <top> {rest} | b {last}", "a a b", [("last", 2, 2), ("rest", 2, 2), ("rest", 1, 2)]),
        (r'"new york" { city = \{NY\}; // kept }', "new york", [("city = {NY}; // kept", 0, 1)]),
        ("a(2) {x} to", "a to(3)", [("x", 0, 0)]),
        ("a <VOID> {never} | /0/ a {never} | a /* {no} */ // {no}\n", "a", []),
        ("a\u00a0b\u200bc\u3000d", "a b c d", []),
    ],
)
def test_tags(body, text, tags):
    assert rule(body).parse(text.split()) == tuple(Tag(*tag) for tag in tags)


def test_only_whole_sentences_parse():
    grammar = rule("a b [c]")
    assert [grammar.parse(text.split()) for text in ("", "a", "a b", "a b c c", "x")] == [None, None, (), None, None]
    assert grammar.is_literal and not rule("a {x}").is_literal
    assert pickle.loads(pickle.dumps(grammar)).parse(["a", "b"]) == ()


def test_every_public_rule_unless_one_is_named():
    text = f"{HEADER}public <a> = one;\npublic <b> = two;\n<c> = three;"
    assert set(parse_jsgf(text).words) == {"one", "two"}
    assert [parse_jsgf(text, name).words for name in ("a", "g.b", "<g.c>")] == [("one",), ("two",), ("three",)]
    with pytest.raises(InputError, match=r"no rule 'd'.*a, b, c"):
        parse_jsgf(text, "d")


def test_imports(tmp_path, monkeypatch):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "suits.gram").write_text(
        "#JSGF V1.0; grammar suits; import <g.*>; import <red.*>; public <suit> = <black> | <red>; <black> = clubs;"
    )
    (tmp_path / "red.gram").write_text("#JSGF V1.0; grammar red; public <red> = hearts {red};", encoding="utf-16")
    (tmp_path / "g.gram").write_text(f"{HEADER}import <lib.suits.suit>;\npublic <c> = ten <suit> | two <suits.suit>;")
    grammar = read_jsgf(tmp_path / "g.gram")
    assert [file.name for file in jsgf_files(tmp_path / "g.gram")] == ["g.gram", "suits.gram", "red.gram"]
    assert grammar.parse(["two", "hearts"]) == (Tag("red", 1, 1),)
    assert grammar.parse(["ten", "clubs"]) == () and grammar.parse(["clubs"]) is None
    monkeypatch.setenv("JSGF_PATH", str(tmp_path))
    assert parse_jsgf(f"{HEADER}import <red.red>; public <c> = <red>;").words == ("hearts",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{HEADER}public <c> = a |\n <suit>;", ":4: the rule <suit> is not defined"),
        (f"{HEADER}import <suits.s>;\npublic <c> = a;", ":3: cannot import <suits.s>: there is no suits.gram"),
        (f"{HEADER}# my cards\npublic <c> = a;", ":3: did not expect '#' in '# my cards'"),
        (f"{HEADER}public <c> = a\n<d> = b;", ":4: .*a ; to end the rule before"),
        (f"{HEADER}public <c> = (a\n| b;", r":4: .*close the \( of line 3"),
        (f"{HEADER}public <c> = a", "ends too soon"),
        (f"{HEADER}public <c> = a;\n<c> = b;", ":4: <c> is already defined at .*:3"),
        (f"{HEADER}public <c> = <c> a | b;", ":3: <c> leads back to itself"),
        (f"{HEADER}public <c> = a [<d>] b;\n<d> = <c>;", ":4: <c> leads back to itself"),
        (f"{HEADER}public <c> = a <c>;", "allows no sentence"),
        (f"{HEADER}<c> = a;", "no public rule"),
        ("", "#JSGF V1.0;"),
        (f"{HEADER}public <c> = {'(' * 5000}a{')' * 5000};", "limit of 100"),
        (HEADER + "".join(f"public <r{i}> = <r{i + 1}> a;" for i in range(200)) + "<r200> = a;", "limit of 100"),
    ],
    ids=lambda value: value[-24:],
)
def test_faults_are_named_with_their_line(text, message):
    with pytest.raises(InputError, match=message):
        parse_jsgf(text)


def test_an_exponential_grammar_is_refused():
    with pytest.raises(InputError, match="limit of 1,000,000"):
        rule("<r0>", "".join(f"<r{i}> = <r{i + 1}> <r{i + 1}>;" for i in range(60)) + "<r60> = a;")


def test_too_many_optional_words_in_a_row_are_refused():
    with pytest.raises(InputError, match="fewer optional parts"):
        rule(" ".join(f"[w{i}]" for i in range(2000))).graph(letters)


def test_a_long_chain_of_right_recursion_is_not_deep():
    chain = "".join(f"<r{i}> = a <r{i + 1}> | b <r{i + 1}> | c <r0>;" for i in range(1500))
    assert rule("<r0>", chain + "<r1500> = end;").parse(["a", "c", *["b"] * 1500, "end"]) == ()


def test_a_live_decoders_fsg_loses_its_fillers_and_variants(tmp_path):
    (tmp_path / "a.dict").write_text("a AH\na(2) EY\ngo G OW\n")
    decoder = pocketsphinx.Decoder(lm=None, dict=str(tmp_path / "a.dict"), loglevel="FATAL")
    decoder.set_align_text("a <sil> go")
    text = written(decoder.get_fsg(), tmp_path)
    assert "a(2)" in text and "[NOISE]" in text
    graph = parse_fsg(text, lambda word: word[0] in "<[").graph(letters)
    assert [(arc.source, arc.target, arc.word) for arc in graph.arcs] == [(0, 1, "a"), (1, 2, "go")]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("T 0 2 1.0 a\nFSG_END", ":5: .*one less than NUM_STATES"),
        ("T 0 1 a\nFSG_END", ":5: .*probability"),
        ("my words\nFSG_END", ":5: cannot read"),
        ("T 0 1 1.0 a", "ends too soon"),
        ("T 1 0 1.0 a\nFSG_END", "allows no sentence"),
    ],
)
def test_faults_in_an_fsg(lines, message):
    with pytest.raises(InputError, match=message):
        parse_fsg(f"FSG_BEGIN g\nN 2\nS 0\nF 1\n{lines}")


def test_a_list_of_phrases_shares_prefixes_and_suffixes():
    slots = [[f"{slot}{i}" for i in range(10)] for slot in "abc"]
    graph = rule(" | ".join(f"({' '.join(words)}) {{t}}" for words in itertools.product(*slots))).graph(letters)
    assert (graph.nodes, len(graph.arcs)) == (4, 30)
    assert log_prob(graph, ["a1", "b2", "c3"]) == pytest.approx(math.log(1 / 1000))


def test_an_ambiguous_grammar_gets_one_path_for_each_sentence():
    assert is_deterministic(rule("[<x>] [<x>] [<x>] tea+", "<x> = big | big hot | hot;").graph(letters))


def test_a_grammar_with_no_small_deterministic_graph_stays_small():
    graph = rule("(a | b)* a" + " (a | b)" * 40).graph(letters)
    assert len(graph.arcs) < 100
    assert log_prob(graph, "ba" + "b" * 40) is not None and log_prob(graph, "ab" + "b" * 40) is None


@pytest.mark.parametrize("said", ["call bat cod", "call bat", "", "call nobody"])
def test_the_part_around_a_sentence(said):
    names = ["".join(name) for name in itertools.product("bcdfg", "aeiou", "dmnpt")]
    pairs = random.Random(0).sample([f"{first} {last}" for first in names for last in names], 1000)
    grammar = rule(f"call ({' | '.join(pairs)} | bat cod | bad cot)")
    whole = grammar.graph(letters)
    part = grammar.graph_around(said.split(), letters, 60)
    assert len(whole.arcs) > 600 and 60 <= len(part.arcs) <= 63
    assert_no_dead_end(part)
    assert {arc.word for arc in part.arcs} == set(part.pronunciations)
    if said.startswith("call bat"):
        assert "bat" in part.pronunciations
    if said == "call bat cod":
        assert log_prob(part, said.split()) == log_prob(whole, said.split())
        assert log_prob(part, ["call", "bad", "cot"]) is not None


def test_the_signs_of_a_word_are_no_repeats():
    grammar = rule("to +5 | (+.5|-5) | c++ | go+ 5")
    assert set(grammar.words) == {"to", "+5", "+.5", "-5", "c++", "go", "5"}
    assert grammar.parse(["to", "5"]) is None and grammar.parse(["go", "go", "5"]) == ()
