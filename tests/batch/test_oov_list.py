"""The list of unknown words: on made-up frame scores, then through the commands and in a browser."""

import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pocketsphinx
import pytest
import soundfile

from sphinx_confidence.acoustics.model import load_acoustic_model
from sphinx_confidence.batch import oov_groups, oov_list
from sphinx_confidence.batch.destinations import oov_list_page, oov_list_text
from sphinx_confidence.batch.jobs import STDIN
from sphinx_confidence.batch.oov_groups import Sound, grouped
from sphinx_confidence.batch.oov_list import UnknownWord, entry_for, ranked
from sphinx_confidence.batch.oov_places import OovOccurrence, excerpts
from sphinx_confidence.decoder.vocabulary import read_words
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.lexicon.g2p import PHONES

from support.material import command, write_manifest
from support.robot_task import CLIP, DICT, LM, RATE, SAID

MDEF = load_acoustic_model(pocketsphinx.Decoder(lm=None, dict=DICT).config).mdef
ROW = Recording(Path("talk.wav"), "")
NAME = "K UW B ER N EH T IY Z"


def sound(said, heard=None, probability=0.6, spelling="", start=0.0, is_in_text=False):
    """In `said`, "B/P" is a sound that fits P nearly as well as B."""
    states = np.full((9 * len(said.split()) + 20, len(MDEF.base_senones) + 2), -8.0)
    for i, phones in enumerate(said.split()):
        for rank, phone in enumerate(phones.split("/")):
            states[10 + 9 * i + np.arange(9), 3 * MDEF.ids[phone] + np.arange(9) // 3] = -0.5 * rank
    occurrence = OovOccurrence(start, start + 1, heard or said, probability, spelling, "a [b] c", is_in_text)
    return Sound.of((ROW, occurrence), states, slice(10, -10))


def entries(sounds, known=(), homophones=None, threshold=0.5):
    words = [entry_for(group, lambda _: None, MDEF) for group in grouped(sounds, MDEF)]
    homophones = {tuple(phones.split()): names for phones, names in (homophones or {}).items()}
    return ranked(words, homophones, set(known).__contains__, threshold)


def test_the_audio_decides_what_belongs_together_in_any_order():
    unclear = sound("G/K UW P/B ER M/N IH/EH D/T IY Z", "G UW P ER M IH D IY Z")
    clear = sound("K UW B ER N AO L OW Z")  # its string is nearer to the name
    sounds = [sound(NAME), unclear, clear]
    assert [{place[1] for place in word.places} for word in entries(sounds)] == [
        {sounds[0].occurrence, unclear.occurrence},
        {clear.occurrence},
    ]
    assert entries(sounds) == entries(sounds[::-1])


def test_two_occurrences_that_were_misheard_in_different_places_are_one_word():
    [word] = entries([sound("N/M AA L T OW", "N AA L T OW"), sound("M AA L D/T OW", "M AA L D OW")])
    assert word.phones == ("M", "AA", "L", "T", "OW")
    assert len(entries([sound("M AA L D OW"), sound("M AA L T OW")])) == 2  # both are clear


def test_phones_that_were_guessed_badly_do_not_join_two_words():
    stephanus = sound("S T IH F AA N AH S", "S AE P OW ER UW AH S", spelling="staphonus")
    bosphorus = sound("B AA S F ER AH S", spelling="bosphorus")
    assert sorted(word.spelling for word in entries([stephanus, bosphorus])) == ["bosphorus", "staphonus"]


def test_a_word_is_not_grouped_with_its_start():
    assert len(entries([sound(NAME), *(sound("K UW B ER", start=i) for i in range(3))])) == 2


def test_the_pronunciation_fits_all_though_none_was_heard_so():
    sounds = [
        sound("G/K UW B ER N EH T IY Z", "G UW B ER N EH T IY Z"),
        sound("K UW B ER M/N EH T IY Z", "K UW B ER M EH T IY Z"),
        sound(f"{NAME} AH"),
    ]
    [word] = entries(sounds)
    assert word.phones == tuple(NAME.split())


def test_a_neighbour_that_a_region_swallowed_is_no_part_of_the_word():
    [word] = entries([sound(f"SH OW {NAME}", probability=0.9), sound(NAME)])
    assert word.phones == tuple(NAME.split())


def test_recurring_raises_the_probability_and_singles_are_ranked():
    others = [sound("M AA L T OW", probability=0.25), sound("Z AE N Z IH B AA R", probability=0.55)]
    sounds = [*(sound(NAME, probability=0.3, start=i) for i in range(3)), *others]
    assert [(round(word.probability, 2), bool(word.objection)) for word in entries(sounds)] == [
        (0.66, False),
        (0.55, False),
        (0.25, True),
    ]
    assert not any(word.objection for word in entries(sounds, threshold=0.2))


def test_the_spelling_is_voted_on_and_joins_occurrences():
    sounds = [sound(NAME, spelling="cubernetties", probability=0.9), sound(NAME, spelling="kubernetes")]
    [word] = entries([*sounds, sound("N EH T IY Z", spelling="kubernetes")])
    assert (word.spelling, len(word.places)) == ("kubernetes", 3)


@pytest.mark.parametrize(
    ("phones", "homophones", "spelling"),
    [
        ("K ER N AH L Z", ["colonels", "kernels"], "kernels"),
        ("B L AO R P IH NG", [], "blorping"),
        ("B L AO R P IH NG", ["blaurpyng"], "blaurpyng"),
        ("a: b c d", [], "unknown1"),
    ],
)
def test_without_votes_the_dictionary_or_a_guess_spells(phones, homophones, spelling):
    word = UnknownWord("", tuple(phones.split()), 0.9, (sound(NAME).place,))
    assert ranked([word], {word.phones: homophones}, lambda _: False, 0.5)[0].spelling == spelling


def test_what_could_harm_the_next_run_is_a_comment(tmp_path):
    sounds = [sound("HH AE M ER", spelling="hammar"), sound("W IH N D AH", spelling="window"), sound("Z IH F")]
    sounds.append(sound(" ".join(["L AA"] * 8)))
    words = entries([*sounds, sound(NAME, spelling="kubernetes")], ["hammer", "window"], {"HH AE M ER": ["hammer"]})
    row, occurrence = words[0].places[0]
    odd = replace(row, path=Path("a\nb\u2028c.wav")), replace(occurrence, context="d\re")
    (path := tmp_path / "words").write_text(oov_list_text([replace(words[0], places=(odd,)), *words[1:]]), "utf-8")
    assert [(line.word, " ".join(line.phones)) for line in read_words(str(path))] == [("kubernetes", NAME)]
    assert all(f"## {name}\t" in path.read_text("utf-8") for name in ("hammar", "window"))
    assert pocketsphinx.Decoder(lm=None, dict=str(path)).lookup_word("kubernetes") == NAME


def test_a_texts_words_stay_apart_and_take_their_phones_from_the_audio():
    said = [("blorp", "B L ER P"), ("blurp", "B L ER P"), ("quindle", "S AH M TH IH NG")]
    sounds = [sound(phones, "B L AO R P", 1.0, word, is_in_text=True) for word, phones in said]
    assert [(word.spelling, " ".join(word.phones)) for word in entries(sounds) if not word.objection] == said[:2]


def test_the_work_for_an_occurrence_is_bounded(monkeypatch):
    rng, pairs, real = random.Random(0), [], oov_groups._fits
    monkeypatch.setattr(oov_groups, "_fits", lambda some, *rest: pairs.append(len(some)) or real(some, *rest))
    phones, name = sorted(PHONES), NAME.split()
    sounds = [sound(" ".join(rng.choices(phones, k=8)), start=i) for i in range(600)]
    for i in range(100):  # each time, one phone is unclear and misheard
        said, heard = list(name), list(name)
        heard[i % 9] = rng.choice(phones)
        said[i % 9] = f"{heard[i % 9]}/{name[i % 9]}"
        sounds.append(sound(" ".join(said), " ".join(heard), start=i))
    groups = grouped(sounds, MDEF)
    largest = max(groups, key=lambda group: len(group.sounds))
    assert (len(largest.sounds), largest.phones, len(groups)) == (100, tuple(name), 601)
    assert sum(pairs) < 50 * 700


def test_excerpts_of_a_part_of_one_channel(tmp_path):
    ramp = (np.arange(40 * RATE) // 100).astype(np.int16)
    soundfile.write(path := tmp_path / "ramp.wav", np.column_stack([0 * ramp, ramp]), RATE)
    row = Recording(path, "", offset=2.0, duration=35.0, channel=1)
    places = [(row, sound(NAME, start=start).occurrence) for start in (36.0, 2.0, 20.5, 20.0)]
    found = list(excerpts([*places, (STDIN, places[0][1])], RATE, 0.5))
    for (_, start, samples), (first, end) in zip(found, [(2, 3.5), (19.5, 21.5), (20, 22), (35.5, 37)], strict=True):
        assert start == first and np.array_equal(samples, ramp[round(first * RATE) : round(end * RATE)])


def test_without_audio_the_phones_heard_are_grouped():
    strings = [NAME, "K UW P ER N EH D IY Z", "K UW L IY Z"]
    places = [(STDIN, sound(phones).occurrence) for phones in strings]
    assert [len(word.places) for word in oov_list.unknown_words(places, {"dict": DICT, "lm": LM}, 0.5)] == [2, 1]


def test_align_and_check_list_the_texts_unknown_words(tmp_path, no_workers):
    text, listed = SAID.replace("meters", "Meetrz"), tmp_path / "words.txt"
    command("align", CLIP, text, "--dict", DICT, "--oov-list", listed)
    [line] = read_words(str(listed))
    assert line.word == "meetrz" and line.phones[:2] == ("M", "IY") and "ten [meetrz] and" in listed.read_text()
    manifest = write_manifest(tmp_path / "m.jsonl", [{"audio_filepath": str(CLIP), "text": text}])
    check = "check", manifest, "-o", tmp_path / "out", "--dict", DICT
    command(*check)
    assert "done already" in command(*check, "--oov-list", tmp_path / "again.txt").stderr
    assert (tmp_path / "again.txt").read_text() == listed.read_text()
    assert "two outputs" in command(*check, "--oov-list", tmp_path / "out/reasons.csv", code=1).stderr


def test_the_page_plays_respells_drops_and_downloads(browser, tmp_path):
    markup = '</script><img src=x>"'
    words = entries([sound(NAME, probability=0.9), sound("Z AE N Z IH B AA R"), sound("M AA L T OW", probability=0.2)])
    place = Recording(CLIP, ""), replace(words[0].places[0][1], context=markup)
    words[0] = replace(words[0], places=(place,))
    (page := tmp_path / "words.html").write_text(oov_list_page(words, sorted(PHONES), "words.txt"), "utf-8")
    browser.open(page)
    assert markup in browser.each("li")[0] and not browser.each("img")
    assert browser.download("#download", "words.txt").read_text("utf-8") == oov_list_text(words)
    browser.click(".play")
    browser.wait(lambda: browser.run("return playback?.sources.size"))
    browser.click(".keep", 1)
    for index, typed in (0, "Kubernetes"), (2, "mal to"):
        browser.find(".spelling", index).clear()
        browser.find(".spelling", index).send_keys(typed)
    browser.click("#download")
    assert "one word" in browser.each("#status")[0]
    browser.find(".spelling", 2).clear()
    browser.find(".spelling", 2).send_keys("malto")
    lines = read_words(str(browser.download("#download", "words.txt")))
    assert [(line.word, " ".join(line.phones)) for line in lines] == [("Kubernetes", NAME), ("malto", "M AA L T OW")]
    browser.become_a_phone()
    assert browser.overflowing("html, header, main") == []
