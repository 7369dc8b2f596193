import io
import os
import shutil

import numpy as np
import pytest
import soundfile

from sphinx_confidence.formats.transcript import Event, Transcript
from sphinx_confidence.formats.writers import WRITERS
from sphinx_confidence.records import Explanation, FiredRule, OovRegion, Phone, Reason, Result, Verdict, Word

RATE = 16000
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --mute-audio --window-size=1100,700"
)
# Sends what the page plays into a buffer, at the rate of a sound card.
RECORD = "window.tape = new OfflineAudioContext(1, 48000, 48000); window.AudioContext = function () { return tape; };"
HEARD = """
const done = arguments[0];
(function wait() {
  if (!sources.length) return setTimeout(wait, 10);
  tape.startRendering().then((buffer) => done([...buffer.getChannelData(0)]));
})();
"""
WHY = Explanation((FiredRule("lsr is low", 0.8, 0.3),), (Reason("lsr", "fit to the sound", -2.5, -1.25),))
PHONES = (Phone("F", 2.0, 2.1, 0, 9, 0.25, 1, 1, 1, (), ()), Phone("AO", 2.1, 2.3, 10, 29, None, 1, 1, 1, (), ()))
WORDS = (
    Word("go", 1.5, 2.0, confidence=0.95, verdict=Verdict.ACCEPT),
    Word("for", 2.0, 2.3, confidence=0.4, verdict=Verdict.CONFIRM, phones=PHONES, explanation=WHY),
    Word("ten", 3.0, 3.5),
    Word("met", 20.8, 21.2, confidence=0.1, verdict=Verdict.REJECT, oov=True, oov_score=0.7),
)
RESULT = Result(WORDS, 1.0, 22.0, oov_regions=(OovRegion(20.8, 21.2, 3, 3, ("M", "IY"), 0.7),))


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in FLAGS.split() + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture(scope="module")
def tones(tmp_path_factory):
    """Silence, but for a tone during "for" and another during "met", which lies across two clips."""
    samples = np.zeros(23 * RATE)
    for word in WORDS[1], WORDS[3]:
        during = np.arange(round(word.start * RATE), round(word.end * RATE))
        samples[during] = 0.5 * np.sin(2 * np.pi * 500 * during / RATE)
    path = tmp_path_factory.mktemp("audio") / "tones.wav"
    soundfile.write(path, samples, RATE)
    return path


@pytest.fixture
def show(browser, tmp_path):
    def show(transcript):
        with (tmp_path / "page.html").open("w", encoding="utf-8") as out:
            WRITERS["html"].write(transcript, out)
        browser.get((tmp_path / "page.html").as_uri())

    yield show
    assert [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []


def find(browser, selector):
    return browser.find_elements("css selector", selector)


def texts(browser, selector):
    return [element.text for element in find(browser, selector)]


@pytest.mark.parametrize("index", [1, 3])
def test_a_click_plays_exactly_the_word(browser, show, tones, index):
    show(Transcript(tones, "tones", [RESULT], offset=1.0))
    browser.execute_script(RECORD)
    find(browser, ".word")[index].click()
    loud = np.flatnonzero(np.abs(browser.execute_async_script(HEARD)) > 0.25) / 48000
    assert loud[-1] - loud[0] == pytest.approx(WORDS[index].end - WORDS[index].start, abs=0.005)
    assert np.diff(loud).max() < 0.005


def test_keyboard_reaches_evidence_and_sound(browser, show, tones):
    from selenium.webdriver import ActionChains, Keys

    def press(*keys):
        ActionChains(browser).send_keys(*keys).perform()
        return browser.switch_to.active_element.text

    show(Transcript(tones, "tones", [RESULT]))
    browser.execute_script(RECORD)
    assert [press(Keys.TAB, Keys.TAB), press(Keys.RIGHT), press("n"), press("n")] == ["go", "for", "met", "for"]
    assert texts(browser, "#confidence, .phone, #reasons td, #rules li") == [
        *("0.40", "F\n0.25", "AO\n-"),
        *("-1.25", "fit to the sound", "-2.50", "If lsr is low: 0.30 (strength 0.80)"),
    ]
    press(Keys.ENTER)
    assert max(browser.execute_async_script(HEARD)) > 0.25
    assert press(Keys.TAB) == "Play"


def test_doubt_shows_without_colour(browser, show):
    from selenium.webdriver import Keys

    show(Transcript(None, "a", [RESULT], events=[Event("block", 2.4, 2.9, 0.8)], summary={"speaking_rate": 99.0}))
    go, doubtful, _, wrong = words = find(browser, ".word")
    shades = [float(word.value_of_css_property("background-color")[:-1].split()[-1]) for word in (go, doubtful, wrong)]
    assert shades == pytest.approx([0.05, 0.6, 0.9], abs=0.01)
    assert [word.text for word in words if word.value_of_css_property("text-decoration-line") != "none"] == [
        "for",
        "met",
    ]
    find(browser, "#threshold")[0].send_keys(Keys.LEFT * 20)
    assert texts(browser, "#count, .below") == ["0.30: 1 of 4 words", "met"]
    assert texts(browser, ".item") == ["go", "for", "block", "ten", "met", "OOV: M IY"]
    assert texts(browser, ".region .word") == ["met"]
    assert texts(browser, "dt, dd, #status") == ["speaking rate", "99.00", "This page has no audio."]


def test_users_text_stays_text(browser, show):
    text = "</title></script>'\"><img src=x> &amp; $script $content"
    word = Word(text, 0, 1, confidence=float("nan"), explanation=Explanation((), (Reason("m", text, 0, None),)))
    show(Transcript(None, text, [Result((word,))], events=[Event(text, 2, 3, None)], summary={text: None}))
    find(browser, ".word")[0].click()
    assert texts(browser, "h1, dt, .item, #label, td:nth-child(2)") == [text] * 6
    assert browser.title == text
    assert not find(browser, "img")


def test_silence_and_unreadable_audio_still_give_a_page(browser, show, tmp_path, caplog):
    (tmp_path / "a.raw").write_bytes(bytes(100))
    show(Transcript(tmp_path / "a.raw", "a.raw", [Result()]))
    assert texts(browser, "#hint, #status") == ["No words were heard.", "This page has no audio."]
    assert "a.raw" in caplog.text


def test_audio_is_compact_and_repeatable(tmp_path):
    soundfile.write(tmp_path / "noise.wav", np.random.default_rng(0).normal(0, 0.1, 10 * RATE), RATE)
    pages = [io.StringIO() for _ in range(3)]
    for path, out in zip([tmp_path / "noise.wav"] * 2 + [None], pages, strict=True):
        WRITERS["html"].write(Transcript(path, "noise", []), out)
    first, second, mute = (page.getvalue() for page in pages)
    assert first == second
    assert 0 < (len(first) - len(mute)) * 360 < 30e6  # bytes an hour
