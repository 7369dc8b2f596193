"""The transcript page, in a real browser. The audio is made of tones."""

import io
import math
import shutil
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import soundfile
import srt
from selenium.webdriver import Keys

from sphinx_confidence.evaluation.trials import Trial
from sphinx_confidence.formats.manifests import read_manifest
from sphinx_confidence.formats.outputs import WRITERS
from sphinx_confidence.formats.outputs.page import lay_out
from sphinx_confidence.formats.recording import Event, Transcript
from sphinx_confidence.records import (
    Alternative,
    Explanation,
    ExtraSpeech,
    FiredRule,
    Mode,
    OovRegion,
    Phone,
    Reason,
    Result,
    Tag,
    Thresholds,
    Verdict,
    Word,
)

from support.browsing import Browser, chromium

RATE = 16000
# Sends what the page plays into a buffer, at the rate of a sound card.
RECORD = """
window.tape = new OfflineAudioContext(1, 48000, 48000);
tape.resume = () => {};
window.AudioContext = function () { return tape; };
"""
LOUD_SAMPLES = """
const done = arguments[0];
(async function wait() {
  if (!playback?.sources.size) return setTimeout(wait, 10);
  const samples = (await tape.startRendering()).getChannelData(0);
  done([...samples.keys()].filter((index) => Math.abs(samples[index]) > 0.25));
})();
"""
# Notes which seconds of its clip each source plays, and ends it at once.
FAST_FORWARD = """
window.played = [];
AudioBufferSourceNode.prototype.stop = () => {};
AudioBufferSourceNode.prototype.start = function (when, offset, length) {
  played.push([when - playback.origin, offset, length]);
  setTimeout(() => this.onended());
};
"""


def phone(name, confidence=0.9, heard=None, start=2.0, end=2.1):
    return Phone(name, start, end, 0, 9, confidence, 1, 1, 1, (), (), heard)


def sure(word, start, end, **fields):
    return Word(word, start, end, confidence=0.95, verdict=Verdict.ACCEPT, **fields)


def skipped(word, time, **fields):
    return Word(word, time, time, confidence=0.0, verdict=Verdict.REJECT, mark="skipped", **fields)


REASONS = (Reason("lsr", "fit to the sound", -2.5, -1.25), Reason("log_phones", "number of phones", math.log(6), 0.5))
FOR = Word(
    "for",
    2.0,
    2.3,
    confidence=0.6,
    verdict=Verdict.CONFIRM,
    phones=(phone("F", 0.25), phone("AO", None)),
    explanation=Explanation((FiredRule("lsr is low", 0.8, 0.3),), REASONS),
    alternatives=(Alternative("forward", 0.3), Alternative("", 0.05)),
)
MET = Word("met", 20.8, 21.2, confidence=0.1, verdict=Verdict.REJECT, oov=True, oov_score=0.7)
THRESHOLDS = Thresholds(accept=0.7731, reject=0.3)
RESULTS = [
    Result((sure("go", 1.5, 2.0), FOR, Word("ten", 3.0, 3.5)), 1.0, 4.0, thresholds=THRESHOLDS),
    Result((MET,), 20.5, 22.0, oov_regions=(OovRegion(20.8, 21.2, 0, 0, ("M", "IY"), 0.7),), thresholds=THRESHOLDS),
]
THINK = (phone("TH", 0.1, "S"), phone("IH", 0.9, "IH"), phone("K", 0.2, ""))
READING = Result(
    (
        sure("i", 1.0, 1.5, written="I"),
        Word("think", 2.0, 2.3, confidence=0.1, verdict=Verdict.REJECT, phones=THINK, written="think,"),
        skipped("the", 2.3, written="the"),
        skipped("old", 2.3, written="old"),
        sure("seventy", 2.4, 2.8, written="75"),
        replace(FOR, word="five", start=2.8, end=3.0, written=""),
        sure("well", 5.0, 5.2, written="well-"),
        sure("known", 5.2, 5.6, written="known."),
    ),
    end=6.0,
    mode=Mode.ALIGN,
    extra_speech=(ExtraSpeech(3.2, 4.7, ("AH", "M")),),
    thresholds=THRESHOLDS,
)


@pytest.fixture(scope="module")
def tones(tmp_path_factory):
    """Silence, but for a tone during "for" and another during "met", which lies across two clips."""
    samples = np.zeros(45 * RATE)
    for word in FOR, MET:
        during = np.arange(round(word.start * RATE), round(word.end * RATE))
        samples[during] = 0.5 * np.sin(2 * np.pi * 500 * during / RATE)
    path = tmp_path_factory.mktemp("private") / "tones.wav"
    soundfile.write(path, samples, RATE)
    return path


def write_page(folder, path, results, name="page", **fields):
    with (folder / "page.html").open("w", encoding="utf-8") as out:
        WRITERS["html"].write(Transcript(path, str(path or name), iter(results), **fields), out)
    return folder / "page.html"


@pytest.fixture
def show(browser, tmp_path):
    return lambda *arguments, **fields: browser.open(write_page(tmp_path, *arguments, **fields))


def assert_plays(browser, word):
    loud = np.array(browser.driver.execute_async_script(LOUD_SAMPLES)) / 48000
    assert loud[-1] - loud[0] == pytest.approx(word.end - word.start, abs=0.005)
    assert np.diff(loud).max() < 0.005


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
        replace(sure("r", 23, 24, written="R2zz"), confidence=0.9),
        sure("zz", 24, 25, mark="unknown", written=""),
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
