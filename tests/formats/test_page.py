"""The transcript page, in a real browser. The audio is made of tones."""

import io
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import soundfile
from selenium.webdriver import Keys

from sphinx_confidence.formats.outputs import WRITERS
from sphinx_confidence.formats.outputs.page import lay_out
from sphinx_confidence.formats.recording import Event, Transcript
from sphinx_confidence.records import (
    Alternative,
    Explanation,
    ExtraSpeech,
    Mode,
    Reason,
    Result,
    Tag,
    Word,
)

from support.pages import (
    FOR,
    MET,
    RATE,
    RECORD,
    RESULTS,
    THRESHOLDS,
    assert_plays,
    skipped,
    sure,
)

# Notes which seconds of its clip each source plays, and ends it at once.
FAST_FORWARD = """
window.played = [];
AudioBufferSourceNode.prototype.stop = () => {};
AudioBufferSourceNode.prototype.start = function (when, offset, length) {
  played.push([when - playback.origin, offset, length]);
  setTimeout(() => this.onended());
};
"""


def test_a_click_plays_exactly_the_word(browser, show, tones):
    show(tones, RESULTS, offset=1.0)
    browser.run(RECORD)
    browser.click(".word", 3)
    assert_plays(browser, MET)


def test_the_whole_recording_plays_and_stops(browser, show, tones):
    show(tones, RESULTS)
    browser.click("#play-all")
    assert browser.each("#stop", "node.ariaDisabled") == ["false"]
    browser.wait(lambda: browser.run("return playback.sources.size"))
    browser.click("#stop")
    assert browser.run("return playback") is None
    browser.run(FAST_FORWARD)
    browser.click("#play-all")
    browser.wait(lambda: browser.each("#stop", "node.ariaDisabled") == ["true"])
    assert np.array(browser.run("return played")) == pytest.approx(np.array([[0, 0, 20], [20, 0, 20], [40, 0, 5]]))


def test_keyboard_reaches_evidence_and_sound(browser, show, tones):
    show(tones, RESULTS)
    browser.run(RECORD)
    assert [browser.press(Keys.TAB * 9), browser.press(Keys.RIGHT)] == ["go", "for"]
    assert browser.each("#confidence, .phone, th, td, #rules li") == [
        *("0.60", "F\n0.25", "AO\n-"),
        *("Measure", "Value", "Effect", "fit to the sound", "-2.50", "-1.25", "number of phones", "6", "+0.50"),
        "If lsr is low: 0.30 (strength 0.80)",
    ]
    browser.press(Keys.ENTER)
    assert_plays(browser, FOR)
    assert browser.press(Keys.TAB) == "Play"


def test_stepping_works_wherever_the_focus_is(browser, show):
    show(None, RESULTS)
    assert browser.press(Keys.DOWN) == "for"
    for selector, following in [("#threshold", "met"), ("#undo", "for"), ("#typed", "met"), ("#choices button", "for")]:
        browser.run("document.querySelector(arguments[0]).focus()", selector)
        assert browser.press(Keys.DOWN) == following
    browser.click("#download")
    assert [browser.press(Keys.DOWN), browser.press(Keys.UP)] == ["met", "for"]


def test_marks_start_from_the_verdicts_thresholds_and_follow_the_slider_after_back(browser, show):
    show(None, RESULTS)
    looks = "getComputedStyle(node).textDecorationLine === 'none' ? '' : getComputedStyle(node).textDecorationStyle"
    assert browser.each(".word", looks) == ["", "dotted", "", "wavy"]
    assert browser.each(".word", "node.style.getPropertyValue('--doubt')") == ["0.05", "0.40", "", "0.90"]
    assert browser.each("#count, .region .item") == ["0.77: 2 of 4 words", "met", "OOV: M IY"]
    browser.find("#threshold").send_keys(Keys.PAGE_DOWN * 3)
    assert browser.each("#count, .item.marked") == ["0.47: 1 of 4 words", "met"]
    browser.driver.get("about:blank")
    browser.driver.back()
    [slider] = browser.each("#threshold", "node.valueAsNumber")
    marked = [word.word for word in (FOR, MET) if word.confidence < slider]
    assert browser.each("#count, .item.marked") == [f"{slider:.2f}: {len(marked)} of 4 words", *marked]


def test_a_faultless_reading_and_a_command_say_so(browser, show):
    words = (sure("go", 0, 1), sure("left", 1, 2))
    show(None, [Result(words, mode=Mode.ALIGN)])
    assert browser.each("#differences") == ["No difference from the text was found."]
    tags = (Tag("start", 0, -1), Tag("move", 0, 1, 0.9))
    extra = (ExtraSpeech(2, 3, ("N", "OW")),)
    show(None, [Result(words, mode=Mode.GRAMMAR, confidence=0.2, tags=tags, extra_speech=extra)])
    shown = ["go", "{start}", "left", "{move}", "other speech", "Whole command: reject, confidence 0.20"]
    assert browser.each(".item, small, #differences") == shown


def test_on_a_phone_the_first_tap_plays_and_nothing_covers_the_focus(browser, show, tones):
    browser.become_a_phone()
    show(tones, [Result((replace(FOR, word="forward"),) * 120, thresholds=THRESHOLDS)])
    browser.run(RECORD)
    [bottom] = browser.each("main", "node.getBoundingClientRect().bottom")
    lowest = sum(edge < bottom for edge in browser.each(".word", "node.getBoundingClientRect().bottom")) - 1
    browser.tap(".word", lowest)
    assert_plays(browser, FOR)
    browser.tap("#choices button", 1)
    browser.wait(lambda: browser.each(".word", "node.matches('.removed')")[lowest])
    assert browser.overflowing("html, header, main, aside") == []
    assert len(set(browser.each("nav button", "node.offsetTop"))) == 1
    on_top = """
    const box = document.activeElement.getBoundingClientRect();
    return [box.top + 1, box.bottom - 1].every((y) => document.elementFromPoint(box.x + 5, y)?.matches('.selected'));
    """
    for keys in (Keys.END, Keys.LEFT * 30, Keys.HOME):
        browser.press(keys)
        assert browser.run(on_top)


def test_the_dark_theme_is_dark_and_legible(browser, show):
    def luminance(selector, style):
        [colour] = browser.each(selector, f"getComputedStyle(node).{style}.match(/\\d+/g).slice(0, 3).map(Number)")
        return (((np.array(colour) / 255 + 0.055) / 1.055) ** 2.4) @ [0.2126, 0.7152, 0.0722] + 0.05

    browser.prefer_dark()
    show(None, RESULTS)
    assert luminance("body", "backgroundColor") < 0.1
    assert luminance(".word.rejected", "color") / luminance(".word.rejected", "backgroundColor") > 4.5


def test_a_disfluency_page_counts_and_steps_through_events(browser, show, tones):
    events = [Event("block", 1.2, 1.4, 0.8, "go"), Event("word_repetition", 2.0, 2.3, 0.9), Event("block", 9, 10, 0.6)]
    read = [Result((Word("go", 1.5, 2.0), Word("on", 2.4, 3.0)), end=4.0, mode=Mode.ALIGN, verdict=None)]
    summary = {"share_of_words_affected": 0.25, "events_per_minute": None}
    show(tones, read, events=events, summary=summary)
    assert "no diagnosis" in browser.each("#caution")[0]
    assert browser.each("dt, dd") == [
        *("block", "2", "word repetition", "1"),
        *("share of words affected", "25%", "events per minute", "-"),
    ]
    assert browser.each(".item") == ["block: go", "go", "word repetition", "on", "block"]
    assert browser.each("header button, input, .legend, #differences") == ["Play all", "Stop", "Previous", "Next"]
    browser.run(RECORD)
    browser.click("#previous")
    focused = [browser.press(), browser.press(Keys.DOWN), browser.press(Keys.DOWN)]
    assert focused == ["block", "block: go", "word repetition"]
    assert_plays(browser, FOR)

    show(None, [Result(end=4.0, mode=Mode.ALIGN)], summary=summary)
    assert browser.each("#empty, button, input, aside") == ["No repetition, prolongation or block was found."]
    [caution] = browser.each("#caution")
    assert ("no diagnosis" in caution, "found" in caution) == (True, False)


@pytest.mark.parametrize(
    ("event", "following"),
    [
        (Event("block", 1.9, 3.0, 0.9, "turn"), "Turn"),
        (Event("word_repetition", 1.2, 3.1, 0.9, "turn"), "Turn"),
        (Event("block", 1.9, 3.0, 0.9), "Turn"),
        (Event("prolongation", 1.6, 2.1, 0.9, "then"), "then"),
        (Event("prolongation", 3.9, 4.3, 0.9, "then"), "then."),
        (Event("block", 4.6, 4.8, 0.9, "then"), "then."),
    ],
)
def test_an_event_stands_before_its_word_whatever_else_it_overlaps(event, following):
    turn = sure("turn", 3, 4, written="Turn")
    words = (sure("and", 1, 1.5), sure("then", 1.5, 2), skipped("turn", 3), turn, sure("then", 4, 5, written="then."))
    [paragraph] = lay_out(Transcript(None, "a", [Result(words, end=6.0)], events=[event])).paragraphs
    assert [after.label for item, after in pairwise(paragraph.items) if item.kind == "event"] == [following]


def test_no_paragraph_ends_between_an_event_and_its_word():
    words = tuple(sure("go", 2 * i + 1.5, 2 * i + 2) for i in range(50))
    events = [Event("word_repetition", 2 * i, 2 * i + 1, 0.9, "go") for i in range(50)]
    paragraphs = lay_out(Transcript(None, "a", [Result(words, end=100.0)], events=events)).paragraphs
    assert len(paragraphs) > 1
    assert {paragraph.items[-1].kind for paragraph in paragraphs} == {"word"}


def test_users_text_stays_text(browser, show):
    text = "</title></script>'\"><img src=x> &amp; {{ title }} <!--"
    why = Explanation((), (Reason("lsr", text, 0, None),))
    word = Word(text, 0, 1, confidence=float("nan"), explanation=why, alternatives=(Alternative(text, 0.5),))
    show(None, [Result((word, word), mode=Mode.ALIGN, tags=(Tag(text, 0, 0),))], name=text)
    browser.click(".word")
    browser.press(text * 2, Keys.ENTER)
    assert browser.each("h1, .word, #label, td:first-child") == [text, text * 2, text, text, text]
    quoting = browser.each("#differences li, .tag, #choices button:first-child")
    assert [text in shown for shown in quoting] == [True] * 4
    assert browser.driver.title == text
    assert not browser.each("img")
    show(None, [], events=[Event(text, 2, 3, None)], summary={text: None})
    assert browser.each("dt, .item") == [text] * 3


def test_silence_and_unreadable_audio_still_give_a_page(browser, show, tmp_path, caplog):
    (tmp_path / "a.raw").write_bytes(bytes(100))
    show(tmp_path / "a.raw", [Result()])
    assert browser.each("h1, #status, #empty, button") == ["a.raw", "This page has no audio.", "No words were heard."]
    assert "a.raw" in caplog.text


def test_a_chapter_is_cut_into_paragraphs_that_lose_and_share_nothing():
    words = [sure("word", 0.5 * i, 0.5 * i + 0.4, written="end." if i % 7 == 6 else "word") for i in range(2000)]
    paragraphs = lay_out(Transcript(None, "a", [Result(tuple(words), end=1000.0, mode=Mode.ALIGN)])).paragraphs
    assert [item.start for paragraph in paragraphs for item in paragraph.items] == [word.start for word in words]
    assert {paragraph.items[-1].label for paragraph in paragraphs[:-1]} == {"end."}
    assert [paragraph.end for paragraph in paragraphs[:-1]] == [paragraph.start for paragraph in paragraphs[1:]]
    assert max(paragraph.end - paragraph.start for paragraph in paragraphs) < 15


def test_a_page_is_compact_repeatable_and_does_not_name_the_folder(tmp_path):
    soundfile.write(tmp_path / "noise.wav", np.random.default_rng(0).normal(0, 0.1, 10 * RATE), RATE)
    pages = [io.StringIO() for _ in range(3)]
    for path, out in zip([tmp_path / "noise.wav"] * 2 + [None], pages, strict=True):
        WRITERS["html"].write(Transcript(path, str(tmp_path / "noise.wav"), RESULTS), out)
    first, second, mute = (page.getvalue() for page in pages)
    assert first == second
    assert tmp_path.name not in first
    assert 0 < (len(first) - len(mute)) * 360 < 30e6  # bytes an hour
