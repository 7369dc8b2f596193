"""Edits on the transcript page, their downloads and the list of differences, in a real browser."""

import shutil
from dataclasses import replace

import pytest
import srt
from selenium.webdriver import Keys

from sphinx_confidence.evaluation.trials import Trial
from sphinx_confidence.formats.manifests import read_manifest
from sphinx_confidence.records import (
    Mode,
    Result,
    Word,
)

from support.browsing import Browser, chromium
from support.pages import FOR, MET, RATE, READING, RECORD, RESULTS, THINK, THRESHOLDS, assert_plays, sure, write_page


def choose_first(browser):
    """Returns the next marked word, after it has become its first alternative."""
    browser.press(Keys.DOWN)
    return browser.press("1", holding=Keys.ALT)


def keep(browser, *keys):
    browser.press(*keys)
    return browser.press(Keys.ENTER, holding=Keys.CONTROL)


def test_keyboard_edits_outlive_a_reload_and_can_be_undone(browser, show):
    show(None, RESULTS)
    assert choose_first(browser) == "forward"
    assert browser.press(Keys.DOWN, "nine  km ", Keys.ENTER) == "nine km"
    assert browser.press("never mind", Keys.ESCAPE) == "nine km"
    keep(browser, Keys.LEFT, Keys.DELETE, Keys.HOME)
    browser.driver.refresh()
    assert browser.each(".item.edited") == ["go", "forward", "ten", "nine km"]
    assert browser.each("#count, .removed") == ["0.77: 0 of 4 words", "ten"]
    assert [browser.press("zz", holding=Keys.CONTROL), browser.press("z", holding=Keys.CONTROL)] == ["ten", "met"]
    assert browser.each(".item.edited, .item.marked") == ["forward", "met"]
    show(None, RESULTS[1:])
    assert browser.each(".item.edited") == []


def test_redo_outlives_a_reload_and_cancelled_typing_but_not_a_new_edit(browser, show):
    show(None, RESULTS)
    browser.press(Keys.DOWN, "four", Keys.DOWN, "meters", Keys.LEFT, Keys.ENTER, Keys.HOME, "so", Keys.ENTER)
    browser.press("zzzz", holding=Keys.CONTROL)
    browser.driver.refresh()
    assert browser.each("#undo, #redo", "node.ariaDisabled") == ["true", "false"]
    assert browser.press("y", holding=Keys.CONTROL) == "four"
    browser.press("oops", Keys.ESCAPE)
    assert browser.press("z", holding=Keys.CONTROL + Keys.SHIFT) == "meters"
    browser.click("#undo")
    browser.click("#redo")
    browser.press(Keys.LEFT, "tin")
    browser.click("#redo")
    assert browser.each(".word") == ["go", "four", "tin", "meters"]


def test_whatever_is_typed_on_a_word_replaces_it_and_touches_no_other(browser, show, tones):
    show(tones, RESULTS)
    choose_first(browser)
    browser.click(".word", 2)
    for text in ("put", "undo", "Keep", "en", "no", "10", "'em", "-5", "é"):
        assert browser.press(text, Keys.ENTER) == text
    browser.click("#context")
    assert browser.press("ten", Keys.ENTER, Keys.F2, Keys.END, "th", Keys.ENTER) == "tenth"
    browser.click(".oov")
    browser.press("put")
    browser.driver.refresh()
    assert browser.each(".item") == ["go", "forward", "tenth", "met", "OOV: M IY"]


@pytest.mark.parametrize("target", [(".word", 1), ("#differences button", -1)], ids=["word", "difference"])
def test_a_click_straight_after_typing_plays_its_word_though_the_words_move(browser, show, tones, target):
    show(tones, [Result((MET, FOR), mode=Mode.ALIGN, thresholds=THRESHOLDS)])
    browser.press(Keys.DOWN, Keys.ESCAPE, "a good many more words than before " * 3)
    browser.run(RECORD + "audio = null")
    browser.click(*target)
    assert browser.each("#label") == ["for"]
    assert browser.run("return playback") is not None
    assert_plays(browser, FOR)


def test_edits_from_another_tab_are_not_overwritten(tmp_path):
    """In a browser of its own: in the shared one, a tab that had shown many pages has missed the other's storage."""
    with chromium() as driver:
        browser, page = Browser(driver, tmp_path), write_page(tmp_path, None, RESULTS)
        browser.open(page)
        first = driver.current_window_handle
        driver.switch_to.new_window()
        browser.open(page)
        assert choose_first(browser) == "forward"
        driver.switch_to.window(first)
        browser.wait(lambda: browser.each(".item.edited") == ["forward"])
        keep(browser, Keys.DOWN)
        driver.refresh()
        assert browser.each(".item.edited") == ["forward", "met"]


def test_a_browser_that_keeps_nothing_says_so(browser, show):
    show(None, RESULTS)
    browser.run("Storage.prototype.setItem = () => { throw new Error('full') }")
    assert choose_first(browser) == "forward"
    assert "does not keep your edits" in browser.each("#status")[0]


def test_mouse_edits_download_as_text_subtitles_and_a_manifest(browser, show, tones, tmp_path):
    show(tones, RESULTS)
    browser.click(".word", 1)
    assert browser.each("#choices button") == ["Alt+1forward 30%", "Alt+2Nothing was said 5%", "Ctrl+EnterKeep “for”"]
    browser.click("#choices button")
    browser.click(".word", 3)
    browser.find("#typed").send_keys('res "<i>é')
    browser.click("#typing button")
    browser.click("#download")
    lines = ["go forward ten", 'metres "<i>é']
    assert browser.download("[data-format=txt]", "tones.txt").read_text("utf-8").splitlines() == lines

    cues = srt.parse(browser.download("[data-format=srt]", "tones.srt").read_text("utf-8"))
    assert [(cue.start.total_seconds(), cue.end.total_seconds(), cue.content) for cue in cues] == [
        (1.5, 3.5, "go forward ten"),
        (20.8, 21.3, 'metres "＜i＞é'),
    ]

    shutil.copy(tones, tmp_path)
    rows = read_manifest(browser.download("[data-format=jsonl]", "tones.jsonl"))
    assert [(row.offset, row.text) for row in rows] == [(1.0, lines[0]), (20.5, lines[1])]
    assert [len(Trial(row).samples(RATE)) / RATE for row in rows] == [3.0, 1.5]


def test_a_manifest_keeps_the_channel_and_takes_a_typed_path(browser, show, tones):
    show(tones, [Result(end=2.0)], channel=0)
    assert browser.press(Keys.DOWN) == "no words"
    browser.press("hello")  # and moves on without Save
    browser.click("#download")
    browser.find("#audio-file").clear()
    browser.find("#audio-file").send_keys(f'"{tones}"')
    [row] = read_manifest(browser.download("[data-format=jsonl]", "tones.jsonl"))
    assert (row.path, row.channel, row.duration, row.text) == (tones, 0, 2.0, "hello")


def test_an_aligned_page_says_what_differs_and_downloads_what_was_said(browser, show, tones):
    show(tones, [READING])
    assert browser.each("#differences summary, #differences li") == [
        "1 word misread, 1 word in doubt, 2 words skipped, 1 passage added",
        "“think” was misread: S (as in say) was heard for TH (as in thin), and K (as in key) was left out.",
        "2 words were skipped: “the old”.",
        "“75” may have been misread.",
        "Speech was added after “75”, for 1.5 s.",
    ]
    browser.click("#differences button")
    assert browser.each("#label, .phone") == ["think,", "S for TH\n0.10", "IH\n0.90", "no K\n0.20"]
    browser.click("#download")
    browser.click("[data-format=jsonl]")
    assert "Left out: 1 of 1 paragraphs" in browser.each("#download-status")[0]
    keep(browser, Keys.DOWN)
    browser.press(Keys.DOWN * 3, "um", Keys.ENTER)
    browser.click("#download")
    [row] = read_manifest(browser.download("[data-format=jsonl]", "tones.jsonl"))
    assert row.text == "I think, the 75 um well-known."


def test_the_differences_follow_edits_and_undo(browser, show):
    show(None, [READING])
    listed = "#differences summary, #differences li"
    heard = browser.each(listed)
    keep(browser, Keys.DOWN, "sink", Keys.DOWN)
    browser.press(Keys.DOWN * 2, Keys.DELETE, Keys.DOWN, "um", Keys.ENTER, Keys.END, "Known", Keys.ENTER)
    browser.press(Keys.HOME, "we", Keys.ENTER)
    browser.driver.refresh()
    assert browser.each(listed) == [
        "2 words misread, 2 words skipped, 1 passage added",
        "“I” was read as “we”.",
        "“think” was read as “sink”.",
        "2 words were skipped: “old 75”.",
        "“um” was added after “75”.",
    ]
    browser.press("z" * 6, holding=Keys.CONTROL)
    assert browser.each(listed) == heard


def test_unknown_words_are_differences_until_they_are_checked(browser, show):
    words = (
        sure("okonkwo", 0, 1, mark="unknown", written="Okonkwo,"),
        replace(MET, word="blorvish", mark="unknown", phones=THINK),
        Word("метров", 22, 23, mark="unknown"),
        sure("r2zz", 23, 25, mark="unknown", written="R2zz"),
    )
    show(None, [Result(words, mode=Mode.ALIGN)])
    assert browser.each("#differences summary, #differences li") == [
        "4 words not in the dictionary",
        "“Okonkwo” is not in the dictionary, and fits its guessed sounds.",
        "“blorvish” is not in the dictionary, and may have been misread.",
        "“метров” is not in the dictionary, and could not be checked.",
        "“R2zz” is not in the dictionary, and fits its guessed sounds.",
    ]
    for _ in range(4):
        browser.click("#differences button")
        browser.press(Keys.ENTER, holding=Keys.CONTROL)
    assert browser.each("#differences") == ["No difference from the text is left."]
