"""Users' grammars, keyphrases and words on their way to the decoder. Speech made here is synthetic, from flite."""

import gzip
import logging
import math
import re
import subprocess
from pathlib import Path

import pocketsphinx
import pytest
import soundfile
from click.testing import CliRunner

from sphinx_confidence import Decoder, transcribe
from sphinx_confidence.cli.main import main
from sphinx_confidence.decoder.starting import (
    decoder_for,
    fingerprint,
    model_files,
    start_decoder,
    start_snapshot_decoder,
)
from sphinx_confidence.evaluation.cache import content_key, options_key
from sphinx_confidence.evaluation.trials import snapshot_decoder_for
from sphinx_confidence.records import InputError, Tag

from support.robot_task import CLIP, DICT, GRAMMAR, LM, SAID, decode

HEADER = "#JSGF V1.0;\ngrammar g;\n"
FSG = "FSG_BEGIN g\nN 3\nS 0\nF 2\nT 0 1 1.0 go\nT 1 2 0.9 forward\nT 1 2 0.1 back\nFSG_END\n"
SAVED_AS = [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, text, encoding="utf-8", line_end="\n"):
    Path(name).write_text(text, encoding, newline=line_end)
    return name


def hook(**options):
    return start_snapshot_decoder({"dict": DICT, **options})


def say(text):
    subprocess.run(["flite", "-voice", "rms", "-t", text, "-o", "said.wav"], check=True)
    return soundfile.read("said.wav", dtype="int16")[0]


def words_and_times(decoder):
    return [(seg.word, seg.start_frame, seg.end_frame) for seg in decoder.seg() if seg.word.isalpha()]


@pytest.mark.parametrize("search", ["jsgf", "fsg"])
def test_the_search_that_stock_is_handed_scores_as_its_own_would(search):
    options = {search: GRAMMAR if search == "jsgf" else write("g.fsg", FSG), "dict": DICT, "bestpath": False, "lw": 6.0}
    samples = say("go back ten meters" if search == "jsgf" else "go back")
    stock = decode(pocketsphinx.Decoder(loglevel="FATAL", **options), samples)
    ours = decode(start_snapshot_decoder(options), samples)
    assert words_and_times(ours) == words_and_times(stock) != []
    language_scores = [[seg.lscore for seg in decoder.seg()] for decoder in (ours, stock)]
    assert pytest.approx(math.prod(language_scores[1]), abs=3e-4) == math.prod(language_scores[0])


def test_every_public_rule_is_heard_unless_one_is_named():
    path = write("g.gram", f"{HEADER}public <a> = turn left;\npublic <b> = go back;\n")
    for text in ("turn left", "go back"):
        assert transcribe(say(text), jsgf=path, dict=DICT).text == text
    assert hook(jsgf=path, toprule="b").active_grammar().words == ("go", "back")


@pytest.mark.parametrize(("encoding", "line_end"), SAVED_AS)
def test_files_as_people_save_them(encoding, line_end, capfd):
    def saved(text):
        return write("list", text, encoding, line_end)

    grammar = hook(jsgf=saved(f"{HEADER}// café\npublic <c> = Turn\u00a0LEFT! {{Side}}; // no line end"))
    assert grammar.active_grammar().parse(["turn", "left"]) == (Tag("Side", 1, 1),)
    assert hook(fsg=saved(FSG.replace(" go", "\u00a0Go"))).get_fsg().accept("go back")
    phrases = hook(kws=saved("# mine\n\nTurn,\u00a0 left / 1,5E-30 / # why\ngo\u3000back\nGO BACK"))
    assert sorted(phrases.get_kws().splitlines()) == ["go back", "turn left"]
    words = hook(lm=None, words=saved("## 2 times\nZorp\tz ao1 r p # a name\n\nzorp(2),Z ER P\n"))
    assert [words.lookup_word(word) for word in ("zorp", "zorp(2)")] == ["Z AO R P", "Z ER P"]
    assert capfd.readouterr().out == ""


def test_only_comments_may_be_in_an_old_encoding():
    assert hook(jsgf=write("g.gram", f"{HEADER}// café\npublic <c> = go;", "cp1252")).get_fsg().accept("go")
    with pytest.raises(InputError, match=r"k.kws:2: not UTF-8"):
        hook(kws=write("k.kws", "go\ncafé", "cp1252"))


@pytest.mark.parametrize(
    ("option", "text", "message"),
    [
        ("jsgf", f"{HEADER}public <c> = go # or not\n | back;", "list:3: .*// before a comment"),
        ("jsgf", f"{HEADER}public <c> = go , back;", "lacks ','"),
        ("jsgf", f"{HEADER}public <c> = <NULL>;", "has no words"),
        ("fsg", HEADER, "give it as jsgf"),
        ("kws", "go\nturn left 1e-20\n", "list:2: .*between slashes"),
        ("kws", "go /0.001\n", "list:1: .*between slashes"),
        ("kws", "go /0/\n", "list:1: the threshold"),
        ("kws", "/1e-20/\n", "list:1: has no words"),
        ("kws", "# nothing\n", "lists no keyphrases"),
        ("words", "go\nJohn,Smith\n", "list:2: 'Smith', after 'John', is not a phone"),
        ("words", "zorp Z AO RR P\n", "list:1: 'RR', after 'zorp', is not a phone"),
        ("words", "Plan B\tP L AE N B IY\n", "list:1: 'Plan B' is a phrase"),
        ("words", "зорп\n", "list:1: .*cannot be guessed"),
    ],
)
def test_faults_are_named(option, text, message, capfd):
    with pytest.raises(InputError, match=message):
        hook(**{"lm": None, option: write("list", text)})
    assert capfd.readouterr().out == ""


def test_defaults_give_way_to_the_users_settings():
    assert not hook(jsgf=GRAMMAR).config["bestpath"] and hook(jsgf=GRAMMAR, bestpath=True).config["bestpath"]
    assert hook(lm=LM).config["bestpath"]
    assert hook(kws=write("k.kws", "go")).config["kws_threshold"] == 1e-60
    assert hook(keyphrase="go", kws_threshold=1e-5).config["kws_threshold"] == 1e-5
    assert snapshot_decoder_for({"keyphrase": "Go", "dict": DICT}).get_kws() == "go"


def test_a_keyphrase_keeps_its_own_threshold():
    path = write("k.kws", "turn left /1e+200/\ngo forward\n")
    assert {word.word for word in transcribe(CLIP, kws=path, dict=DICT).words} == {"go forward"}


def test_a_changed_import_changes_the_decoder_and_the_keys():
    options = {"jsgf": write("g.gram", f"{HEADER}import <ways.way>;\npublic <c> = go <way>;"), "dict": DICT}
    seen = []
    for ways in ("back", "back | forward"):
        write("ways.gram", f"#JSGF V1.0; grammar ways; public <way> = {ways};")
        seen.append((fingerprint(options), options_key(options), decoder_for(options).active_grammar().words))
    assert all(before != after for before, after in zip(*seen, strict=True))
    assert Path("ways.gram").absolute() in model_files(options)


def test_the_key_of_a_dictation_trial_holds_only_its_own_options():
    assert options_key({"lm": LM, "beam": 1e-40}) == {"lm": content_key(Path(LM)), "beam": 1e-40}


def test_unknown_words_are_guessed_with_a_note_and_stay_in_their_own_decoder(caplog):
    with caplog.at_level(logging.WARNING):
        result = transcribe(say("well, hey mycroft, what time is it"), keyphrase="Hey Mycroft", dict=DICT)
    assert result.text == "hey mycroft"
    assert "mycroft as M " in caplog.text
    assert decoder_for({"keyphrase": "go", "dict": DICT}).lookup_word("mycroft") is None


def test_a_grammar_may_have_numbers_and_joined_words():
    path = write("g.gram", f"{HEADER}public <c> = Go (10 | 2) meters | Turn-Left;")
    assert transcribe(say("go ten meters"), jsgf=path, dict=DICT).text == "go 10 meters"
    assert hook(jsgf=path).lookup_word("turn-left") == "T ER N L EH F T"


def test_a_grammar_keeps_a_numbers_sign_and_point():
    path = write("g.gram", f"{HEADER}public <c> = go (5 | -5 | .5, | ...6) meters;")
    assert set(hook(jsgf=path).active_grammar().words) == {"go", "5", "-5", ".5", "6", "meters"}
    for said, number in (("five", "5"), ("minus five", "-5"), ("point five", ".5")):
        assert transcribe(say(f"go {said} meters"), jsgf=path).text == f"go {number} meters"


@pytest.mark.parametrize(
    ("phrase", "could_be_phones"),
    [("Model S", True), ("Jay Z", True), ("Andrew Ng", True), ("John F Smith", False), ("J R R Tolkien", False)],
)
def test_a_phrase_among_the_words_adds_each_of_its_own(phrase, could_be_phones, caplog):
    words = phrase.lower().split()
    decoder = hook(lm=None, words=[phrase])
    alone = hook(lm=None, words=words)
    assert list(map(decoder.lookup_word, words)) == list(map(alone.lookup_word, words))
    assert ("for a phrase" in caplog.text) == could_be_phones


@pytest.mark.parametrize("words", [{"mm": "M"}, ["mm\tM"], ["mm,M"]])
def test_phones_in_their_own_column_are_never_a_phrase(words):
    assert hook(lm=None, words=words).lookup_word("mm") == "M"


@pytest.mark.parametrize("words", [["Pellandry"], {"pellandry": "P EH L AH N D R IY"}, iter(["Pellandry"])])
def test_an_added_word_is_recognised_in_dictation(words):
    samples = say("turn left at the pellandry house")
    assert "pellandry" in transcribe(samples, lm=LM, dict=DICT, words=words).text
    assert "pellandry" not in transcribe(samples, lm=LM, dict=DICT).text


def test_a_word_that_only_the_language_model_lacks_is_added_to_it():
    dictionary = write("a.dict", Path(DICT).read_text() + "banana B AH N AE N AH\n")
    assert "banana" in transcribe(say("turn left at the banana"), lm=LM, dict=dictionary, words=["banana"]).text


def test_a_keyphrase_is_spotted_by_the_users_own_phones():
    result = transcribe(CLIP, keyphrase="back left", words={"back": "T ER N"}, dict=DICT, kws_threshold=1e-10)
    assert result.text == "back left"


def test_a_keyphrase_is_found_at_the_very_end_of_the_audio():
    end = transcribe(CLIP, keyphrase="turn left", dict=DICT).words[0].end
    samples, rate = soundfile.read(CLIP, dtype="int16")
    assert transcribe(samples[: round(end * rate)], keyphrase="turn left", dict=DICT).verdict == "accept"


def test_two_pronunciations_of_a_keyphrase_give_one_hit():
    decoder = start_decoder({"keyphrase": "zorp", "words": ["zorp F AO R W ER D", "zorp F OW R W ER D"], "dict": DICT})
    assert {seg.word for seg in decode(decoder).seg()} == {"zorp", "zorp(2)"}
    assert decoder.result().text == "zorp"


def test_the_command_takes_words():
    arguments = ["--dict", DICT, "--keyphrase", "zorp", "--words", write("words.txt", "zorp F AO R W ER D")]
    done = CliRunner().invoke(main, ["transcribe", str(CLIP), *arguments, "--format", "text"])
    assert "zorp" in done.stdout


def test_a_started_decoder_is_the_callers_own():
    options = {"jsgf": GRAMMAR, "dict": DICT}
    decoder = start_decoder(options)
    assert decoder is not decoder_for(options)
    assert decode(decoder).result().text == SAID


def test_the_drop_in_knows_the_grammar_of_each_search():
    decoder = Decoder(jsgf=write("g.gram", f"{HEADER}public <c> = go {{first}};"), dict=DICT, loglevel="FATAL")
    decoder.add_jsgf_file("file", write("g.gram", f"{HEADER}public <c> = go {{file}};"))
    Path("g.gram").unlink()
    decoder.add_jsgf_string("text", jsgf_string=f"{HEADER}public <c> = go {{text}};".encode())
    decoder.add_fsg("fsg", decoder.read_fsg(write("g.fsg", FSG)))
    decoder.add_keyphrase("spot", "go")
    for search, tag in ((None, "first"), ("file", "file"), ("text", "text")):
        decoder.activate_search(search)
        assert decoder.active_grammar().parse(["go"]) == (Tag(tag, 0, 0),)
    assert decoder.active_grammar() is decoder.active_grammar()
    decoder.add_jsgf_string("text", f"{HEADER}public <c> = back;")
    assert decoder.active_grammar().words == ("back",)
    decoder.activate_search("fsg")
    assert set(decoder.active_grammar().words) == {"go", "forward", "back"}
    for text in ("turn left", "turn right"):
        decoder.set_align_text(text)
        assert decoder.active_grammar().words == tuple(text.split())
    decoder.activate_search("spot")
    assert decoder.active_grammar() is None


@pytest.mark.parametrize("names", ["abc", "cab", "xyz", "qrs"])
def test_the_drop_in_has_the_one_rule_that_stock_chose(names):
    decoder = Decoder(lm=None, dict=DICT, loglevel="FATAL")
    words = ("go", "back", "left")
    rules = "".join(f"public <{name}> = {word} {{t}};" for name, word in zip(names, words, strict=True))
    decoder.add_jsgf_string("g", HEADER + rules)
    decoder.activate_search("g")
    assert not decoder.active_grammar().is_literal
    assert decoder.active_grammar().words == tuple(filter(decoder.get_fsg().accept, words))


def test_the_drop_in_falls_back_on_what_stock_made_of_a_faulty_grammar(caplog):
    decoder = Decoder(jsgf=write("g.gram", f"{HEADER}# mine\npublic <c> = go {{t}};"), dict=DICT, loglevel="FATAL")
    assert decoder.active_grammar().parse(["go"]) == ()
    assert "no tags" in caplog.text and "g.gram:3" in caplog.text


def recased(case):
    return re.sub(r"(?<= )[a-z]+\b(?![-=])", lambda word: case(word[0]), Path(LM).read_text())


@pytest.mark.parametrize("case", [str.upper, str.capitalize, lambda word: word.replace("house", "House")])
@pytest.mark.parametrize("name", ["a.lm", "a.lm.gz"])
def test_a_language_model_in_another_letter_case_hears_the_same(name, case):
    text = recased(case).encode()
    Path(name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
    result, plain = (transcribe(CLIP, dict=DICT, lm=lm) for lm in (name, LM))
    assert result.text.split() == [case(word) for word in SAID.split()]
    assert result.confidence == pytest.approx(plain.confidence, abs=0.01)


def test_words_that_are_only_marks_add_nothing():
    assert transcribe(CLIP, dict=DICT, lm=LM, words=["- - -"]).text == SAID


def test_a_dictionary_in_capitals_serves_a_language_model_in_lower_case():
    assert transcribe(CLIP, dict=write("a.dict", Path(DICT).read_text().upper()), lm=LM).text == SAID


def test_a_language_model_that_cannot_be_matched_fails_with_the_cause(monkeypatch):
    pocketsphinx.NGramModel.readfile(write("a.lm", recased(str.upper))).write("a.lm.bin")
    with pytest.raises(InputError, match=r"a\.lm\.bin: none .* in the dictionary.*letter case"):
        hook(lm="a.lm.bin")
    monkeypatch.setattr("sphinx_confidence.decoder.vocabulary.MOST_WORDS", 5)
    with pytest.raises(InputError, match=r"a\.lm: .* letter case, as 'AND' from 'and'"):
        hook(lm="a.lm")


def stock_transitions(decoder):
    decoder.get_fsg().writefile("written.fsg")
    return [line.split()[1:] for line in Path("written.fsg").read_text().splitlines() if line.startswith("TRANS")]


@pytest.mark.parametrize("with_variants", [True, False])
def test_a_grammar_gets_the_variants_that_stock_would_give_it(with_variants):
    entries = "go G OW\ngo(1) G UW\nthe DH AH\nthe(2) DH IY\nthe(4) TH IY\nway W EY\nway(fast) W EH\n"
    path = write("g.gram", f"{HEADER}public <c> = go the way;")
    options = {"jsgf": path, "dict": write("a.dict", entries), "fsgusealtpron": with_variants}
    ours, stock = (
        sorted(fields[3] for fields in stock_transitions(decoder) if fields[3:] and fields[3][0].islower())
        for decoder in (hook(**options), pocketsphinx.Decoder(loglevel="FATAL", **options))
    )
    assert ours == stock and len(ours) == (7 if with_variants else 3)


@pytest.mark.parametrize("rule", ["go <way> [ten meters]", "(go <way>)+"])
def test_a_long_list_is_spread_over_states_and_heard_the_same(rule, monkeypatch):
    path = write("g.gram", f"{HEADER}public <c> = {rule};\n<way> = left | right | forward | back;")
    samples = say("go back")
    whole = words_and_times(decode(hook(jsgf=path), samples))
    monkeypatch.setattr("sphinx_confidence.decoder.searches.MOST_PARALLEL_ARCS", 1)
    spread = hook(jsgf=path)
    ends = {fields[1] for fields in stock_transitions(spread) if fields[-1] in ("left", "right", "forward", "back")}
    assert len(ends) == 4
    assert words_and_times(decode(spread, samples)) == whole
    assert [word for word, _, _ in whole] == ["go", "back"]


def test_words_with_signs_and_accents_keep_their_places_in_a_grammar():
    dictionary = write("a.dict", "#1 W AH N\ncafé K AE F EY\nc++ S IY\nFSG_END EH N D\n")
    decoder = hook(jsgf=write("g.gram", f"{HEADER}public <c> = #1 café c++ FSG_END;"), dict=dictionary)
    moves = [fields for fields in stock_transitions(decoder) if fields[0] != fields[1]]
    assert [(fields[0], float(fields[2]), fields[3]) for fields in moves] == [
        (str(state), 1.0, word) for state, word in enumerate(["#1", "café", "c++", "FSG_END"])
    ]


def test_jsgf_takes_a_grammars_own_text():
    write("more.gram", "#JSGF V1.0; grammar more; public <way> = forward | back;")
    text = f"{HEADER}import <more.way>; public <top> = go <way> ten meters; // {'long ' * 2000}"
    assert transcribe(say("go back ten meters"), jsgf=text, dict=DICT).text == "go back ten meters"
    assert model_files({"jsgf": text}) == [Path("more.gram").absolute()]
    with pytest.raises(InputError, match=r"the grammar:1: .*#JSGF"):
        start_decoder({"jsgf": "public <answer> = yes | no;"})
