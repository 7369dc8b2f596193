"""The second search through a text, on made-up frame scores whose true alignment is known."""

from dataclasses import replace

import numpy as np
import pytest

from sphinx_confidence.acoustics.alignment import free_phones
from sphinx_confidence.lexicon.readings import SpokenWord, TextItem
from sphinx_confidence.lexicon.terms import Aside
from sphinx_confidence.search import text as text_module
from sphinx_confidence.search.scores import frame_scores
from sphinx_confidence.search.text import MOST_ITEMS, SEED_PHONES, WINDOW_FRAMES, TextSearch, anchors

from support.made_up import LETTERS, MDEF, PHONE_FRAMES, ids, posteriors_of, spelt


def invented(count, seed, letters=LETTERS[:20]):
    rng = np.random.default_rng(seed)
    return ["".join(rng.choice(list(letters), rng.integers(3, 7), replace=False)) for _ in range(count)]


def chatter(count):
    """In letters that no word of the text has."""
    return invented(count, 1, LETTERS[20:])


def item(word, *readings):
    phrases = [tuple(SpokenWord(part, spelt(part)) for part in phrase.split()) for phrase in readings or [word]]
    return TextItem(word, word, False, tuple(phrases))


TEXT = invented(700, 0)


def follow(items, said, widths=None):
    posteriors = posteriors_of(" ".join(said), noise=1)

    def scores(frames):
        if widths is not None:
            widths.append(frames.stop - frames.start)
        return frame_scores(posteriors.at(frames), 0.0, MDEF)

    return TextSearch(items, scores, MDEF)(posteriors.phones(3))


def assert_placed(text, said):
    """`said` holds places in the text, and strings for what is off it."""
    sounds = [part if isinstance(part, str) else text[part] for part in said]
    starts = PHONE_FRAMES * np.cumsum([0, *map(len, sounds)])
    expected = {part: start for part, start in zip(said, starts, strict=False) if not isinstance(part, str)}
    widths = []
    path = follow(list(map(item, text)), sounds, widths)
    assert [placed.item for placed in path] == list(expected)
    assert [placed.step.start for placed in path] == pytest.approx(list(expected.values()), abs=2)
    assert max(widths) <= WINDOW_FRAMES and sum(widths) < 3 * starts[-1]  # so memory is flat, and time linear


def test_free_phones_drop_pauses_and_flickers():
    likeliest = ids("___ aaaa b aaa ccc ____ ccc")
    heard = free_phones(np.eye(len(MDEF.names))[likeliest], MDEF)
    assert heard.phones.tolist() == ids("acc").tolist()
    assert (heard.starts.tolist(), heard.ends.tolist()) == ([3, 11, 18], [11, 14, 21])


@pytest.mark.parametrize("seed", range(4))
def test_anchors_are_true_despite_errors_gaps_and_a_sentence_read_too_early(seed):
    rng = np.random.default_rng(seed)
    written = rng.integers(1, 27, 3000)
    origins = np.r_[2800:2830, 200:900, [-1] * 400, 900:1200, 2000:2600]
    origins = origins[rng.random(len(origins)) > 0.03]
    wrong = (origins < 0) | (rng.random(len(origins)) < 0.1)
    found = anchors(np.where(wrong, rng.integers(1, 27, len(origins)), written[origins]), written)
    assert (np.diff(found, axis=0) > 0).all()
    assert np.abs(origins[found[:, 0]] - found[:, 1]).max() <= 2  # beside a dropped phone, its double may match
    assert set(found[:, 1] // 100) == {*range(2, 12), *range(20, 26)}


def test_a_refrain_is_anchored_verse_by_verse():
    written = np.tile(np.random.default_rng(0).integers(1, 27, 40), 30)
    found = anchors(written, written)
    assert len(found) > 600 and (found[:, 0] == found[:, 1]).all()


@pytest.mark.parametrize(
    "lengths", [(0, 100), (100, SEED_PHONES - 1), (SEED_PHONES, SEED_PHONES), (2000, 2000)], ids=str
)
def test_unrelated_strings_have_no_anchors(lengths):
    rng = np.random.default_rng(0)
    assert anchors(*(rng.integers(1, 27, length) for length in lengths)).shape == (0, 2)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (8, ["__", 0, 1, 2, "___", 3, 4, 5, 6, 7, "_"]),
        (8, [2, 3, 5, 6]),
        (200, [*range(200)]),
        (700, ["_", *range(650, 660), "_"]),
        (700, [*range(10), "_"]),
        (700, [*range(40), "__", *range(400, 440), "__", *range(680, 700)]),
        (40, [*chatter(150), *range(20), *chatter(250), *range(20, 40), *chatter(150)]),
        (40, [*range(20), "_" * 1200, *range(20, 40)]),
        (700, [*range(30), *chatter(200), *range(500, 530)]),
    ],
    ids=[
        *("pauses", "words left out", "long", "unread pages before", "unread pages after", "unread pages between"),
        *("long speech off the text", "long silence", "both at once"),
    ],
)
def test_each_word_that_was_read_is_placed_and_no_other(words, said):
    assert_placed(TEXT[:words], said)


@pytest.mark.parametrize("words", [20, MOST_ITEMS + 100])
def test_without_anchors_a_window_slides_through_the_text(words, monkeypatch):
    monkeypatch.setattr(text_module, "anchors", lambda *_: np.zeros((0, 2), int))
    assert_placed(TEXT[:words], [*chatter(130), *range(words)])


def test_a_few_words_in_a_long_silence_are_found_without_anchors(monkeypatch):
    monkeypatch.setattr(text_module, "anchors", lambda *_: np.zeros((0, 2), int))
    assert_placed(TEXT[:6], ["_", 0, 1, 2, "_" * 1000, 3, 4, 5, "_" * 1000])


def test_a_word_of_the_text_by_chance_in_a_long_introduction_is_passed_over(monkeypatch):
    monkeypatch.setattr(text_module, "anchors", lambda *_: np.zeros((0, 2), int))
    assert_placed(TEXT[:12], [*chatter(10), TEXT[0], *chatter(220), *range(12)])


@pytest.mark.parametrize("words", [20, 200])
def test_after_a_restart_each_word_has_one_of_its_two_places(words):
    said = [*range(12), *range(6, words)]
    starts = PHONE_FRAMES * np.cumsum([0, *(len(TEXT[i]) for i in said)])
    path = follow(list(map(item, TEXT[:words])), [TEXT[i] for i in said])
    assert [placed.item for placed in path] == list(range(words))
    assert all(said[np.abs(starts - placed.step.start).argmin()] == placed.item for placed in path)


@pytest.mark.parametrize("misread", [[0], [4], [4, 5, 6], [9]], ids=str)
def test_a_misread_word_keeps_its_place(misread):
    said = ["uvwxyz"[: len(word)] if i in misread else word for i, word in enumerate(TEXT[:10])]
    starts = PHONE_FRAMES * np.cumsum([0, *map(len, said)])
    path = follow(list(map(item, TEXT[:10])), said)
    assert [placed.item for placed in path] == list(range(10))
    for placed in path:
        first, last = (misread[0], misread[-1]) if placed.item in misread else (placed.item, placed.item)
        assert starts[first] - 2 <= placed.step.start < placed.step.end <= starts[last + 1] + 2
        assert placed.step.chain.phones == tuple(TEXT[placed.item])


@pytest.mark.parametrize("reading", ["twelve ten", "one two one zero"])
def test_the_audio_chooses_among_readings(reading):
    items = [item("in"), item("1210", "twelve ten", "one two one zero"), item("or")]
    path = follow(items, ["in", reading, "or"])
    assert " ".join("".join(placed.step.chain.phones) for placed in path if placed.item == 1) == reading


@pytest.mark.parametrize("said", [[1, 5], [0, 1, 5, 6], [1, 2, 3, 5], [1, 4, 5], [*range(7)]], ids=str)
def test_any_of_the_asides_may_be_read(said):
    asides = {0: Aside(0, 1), 2: Aside(2, 4), 3: Aside(2, 4), 4: Aside(4, 5), 6: Aside(6, 7)}
    items = [replace(item(word), aside=asides.get(i)) for i, word in enumerate(TEXT[:7])]
    assert [placed.item for placed in follow(items, [TEXT[i] for i in said])] == said


def test_an_aside_does_not_take_the_place_of_the_same_word_beside_it():
    aside = replace(item("anna"), aside=Aside(0, 1))
    assert [placed.item for placed in follow([aside, item("anna"), aside, item("is")], ["anna", "is"])] == [1, 3]


def test_a_word_without_phones_takes_the_speech_in_its_place():
    path = follow([item("the"), TextItem("日本", "日本", True, ()), item("map")], ["the", "uvwxy", "map"])
    assert [placed.step.start for placed in path] == pytest.approx([0, 18, 48], abs=1)
