"""Corrected words, alternatives and unknown words, with the shipped models. The speech is synthetic."""

from pathlib import Path

import numpy as np
import pocketsphinx
import pytest

from sphinx_confidence import Decoder, transcribe
from sphinx_confidence.evaluation.cache import Cache
from sphinx_confidence.evaluation.labels import label_words
from sphinx_confidence.evaluation.trials import without_words

from support.material import command, feed, grammar
from support.robot_task import CLIP, DICT, LM, SAID
from support.shared import SENTENCES, stock_view
from support.synthetic_corpus import errands, language_model, recorded, take
from support.voice_task import CHATTER, HOUSE, LIGHT, needs_flite, say, scene

pytestmark = needs_flite
NARROW = {"wbeam": 1.0}  # no word ever ends in the stock search


def with_grammar(tmp_path, rule):
    (tmp_path / "g.gram").write_text(grammar(rule))
    return {"jsgf": str(tmp_path / "g.gram")}


@pytest.fixture(scope="module")
def dictated():
    """For each sentence: its text, stock's words, and the corrected result."""
    decoder, found = Decoder(correct=True, loglevel="FATAL"), []
    for number, text in enumerate(SENTENCES[:6]):
        feed(decoder, take(text, number, noise=150))
        found.append((text, decoder.hyp().hypstr.split(), decoder.result()))
    return found


def test_correction_mends_more_words_than_it_spoils(dictated):
    before = sum(label_words(text, stock).errors for text, stock, _ in dictated)
    after = sum(label_words(text, result.text.split()).errors for text, _, result in dictated)
    assert after < before


def test_corrected_words_have_every_field(dictated):
    for _, stock, result in dictated:
        assert all(
            word.phones and word.verdict and np.isfinite([word.lsr, word.confidence]).all() for word in result.words
        )
        assert all(first.end <= second.start for first, second in zip(result.words, result.words[1:], strict=False))
        assert all(word.prob is None for word in result.words if word.word not in stock)


def test_a_words_alternatives_share_its_doubt_and_often_hold_the_right_word(dictated):
    offered = 0
    for text, _, result in dictated:
        for word in result.words:
            others = {other.word: other.probability for other in word.alternatives}
            assert len(others) == len(word.alternatives) <= 5 and word.word not in others
            assert list(others.values()) == sorted(others.values(), reverse=True)
            assert word.confidence + sum(others.values()) <= 1 + 1e-6
            offered += word.word not in text.split() and bool(others.keys() & set(text.split()))
    assert offered


@pytest.mark.parametrize("chunk", [0, 2048])
@pytest.mark.parametrize("search", ["lm", "jsgf"])
def test_hyp_and_seg_stay_stocks(tmp_path, search, chunk):
    options = HOUSE if search == "jsgf" else language_model(tmp_path, errands(50, seed=0))
    audio = take("turn off the light please", 2, noise=300)
    correcting, plain = (
        feed(Decoder(correct=flag, loglevel="FATAL", **options), audio, chunk) for flag in (True, False)
    )
    assert stock_view(correcting) == stock_view(feed(pocketsphinx.Decoder(loglevel="FATAL", **options), audio, chunk))
    assert [seg.confidence for seg in correcting.seg()] == [seg.confidence for seg in plain.seg()]
    assert correcting.hyp().confidence == plain.result().confidence != correcting.result().confidence


def test_there_is_a_result_when_stock_has_none():
    audio = scene(0.3, LIGHT, 0.3)
    decoder = feed(Decoder(correct=True, loglevel="FATAL", **HOUSE, **NARROW), audio)
    assert decoder.hyp() is None
    assert (decoder.result().text, decoder.result().verdict) == (LIGHT, "accept")
    assert transcribe(audio, **HOUSE, **NARROW).text == LIGHT
    assert transcribe(audio, correct=False, **HOUSE, **NARROW).text == ""


@pytest.mark.parametrize("parts", [(2.0,), (0.3, CHATTER, 0.3)], ids=["silence", "talk"])
def test_correction_makes_no_command_of_nothing(parts):
    assert transcribe(scene(*parts), **HOUSE).verdict == "reject"


def test_doubt_between_words_matters_only_if_it_changes_a_tag(tmp_path):
    audio = scene(0.3, "please paint the wall red", 0.3)
    verdicts = [
        transcribe(audio, **with_grammar(tmp_path, rule)).verdict
        for rule in ("please paint the wall (red | read) {colour}", "please paint the wall {wall} (red | read)")
    ]
    assert verdicts[0] != "accept" == verdicts[1]


def test_the_other_sentences_let_a_program_ask_back(tmp_path):
    options = with_grammar(tmp_path, "order one (flour {baking} | flower {garden} | hammer {tools})")
    result = transcribe(scene(0.3, "order one flower", 0.3), **options)
    other = result.alternatives[0]
    assert {result.text, other.text} == {"order one flour", "order one flower"} and result.verdict != "accept"
    assert {result.tags[0].text, other.tags[0].text} == {"baking", "garden"}
    assert (
        other.probability > 0.1 and result.confidence + sum(one.probability for one in result.alternatives) <= 1 + 1e-6
    )


def test_speech_beside_a_command_is_reported_with_its_phones():
    result = transcribe(scene(0.3, "you must never", 0.2, LIGHT, 0.3), **HOUSE)
    [extra] = result.extra_speech
    assert result.text == LIGHT and result.verdict != "accept" and {"M", "N"} <= set(extra.phones)
    assert (extra.start, extra.end) == pytest.approx((0.3, 0.3 + len(say("you must never")) / 16000), abs=0.15)


@pytest.fixture(scope="module")
def without_left(tmp_path_factory):
    path = tmp_path_factory.mktemp("robot") / "dict"
    path.write_text(Path(DICT).read_text().replace("left L EH F T\n", ""))
    return transcribe(CLIP, dict=str(path), lm=LM, flag_oov=True)


def test_a_word_that_the_dictionary_lacks_is_flagged_with_its_exact_phones(without_left):
    before, after = SAID.split("left")
    assert without_left.text.startswith(before) and without_left.text.endswith(after)
    assert [region.phones for region in without_left.oov_regions] == [("L", "EH", "F", "T")]


@pytest.mark.xfail(reason='"left" becomes "then turn"', raises=AssertionError, strict=True)
def test_a_word_that_the_dictionary_lacks_gives_way_to_one_that_fits_the_sentence(without_left):
    assert without_left.text == SAID.replace("left", "right")


@pytest.fixture
def listed_name(tmp_path, no_workers):
    """The first entry of the list of unknown words, and the arguments that transcribe again with that list."""
    options = [f"--{name}={value}" for name, value in language_model(tmp_path, errands(100, seed=0)).items()]
    (folder := tmp_path / "audio").mkdir()
    texts = ["bring vishkozoo the red coat", "send vishkozoo my small map", "show vishkozoo your green basket"]
    recorded(folder, [*texts, "give vishkozoo that heavy hammer"])
    listed = tmp_path / "unknown.dict"
    command("transcribe", folder, *options, "--flag-oov", "--oov-list", listed)
    return listed.read_text().splitlines()[0].split(), [folder, *options, "--words", listed]


def test_the_list_of_unknown_words_has_a_names_phones(listed_name):
    (_, *phones), _ = listed_name
    assert phones[:3] == ["V", "IH", "SH"] and "Z" in phones


def test_the_list_of_unknown_words_gets_a_name_recognised(listed_name):
    (name, *_), arguments = listed_name
    lines = command("transcribe", *arguments, "--format", "ctm").stdout
    assert [line.split()[4] for line in lines.splitlines()].count(name) >= 3


@pytest.mark.parametrize("lacking", ["dictionary", "language model", "language model with <UNK>"])
def test_correction_keeps_to_the_users_vocabulary(tmp_path, lacking):
    said = "bring the yellow window"
    sentences = ["bring the yellow hammer", "bring the pillow", "send the yellow basket"]
    options = language_model(tmp_path, [*sentences, said])
    assert transcribe(take(said, 0), **options).text == said
    if lacking == "dictionary":
        options["dict"] = without_words(options, "window".__eq__, Cache(tmp_path / "words"))["dict"]
    else:
        unknown = ["bring the yellow <UNK>"] * 3 if "<UNK>" in lacking else []
        (folder := tmp_path / "other").mkdir()
        options["lm"] = language_model(folder, [*sentences, *unknown])["lm"]
    words = transcribe(take(said, 0), **options).text.split()
    assert words[:2] == ["bring", "the"] and "window" not in words
