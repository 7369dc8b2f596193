import io
import json
import shutil

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from sphinx_confidence.evaluation.page import write_report
from sphinx_confidence.evaluation.plots import reliability_plot, roc_plot
from sphinx_confidence.evaluation.report import Report, Scores, build_table, print_report, to_json

MARKUP = r"<b>é</b> & $\x$ {0}"
RNG = np.random.default_rng(0)
CONFIDENCE = RNG.random(300)
RIGHT = RNG.random(300) < CONFIDENCE


@pytest.fixture(scope="module")
def report():
    scores = [
        Scores("confidence", CONFIDENCE),
        Scores(MARKUP, CONFIDENCE**4),
        Scores("LSR", CONFIDENCE + RNG.normal(size=300), is_probability=False),
    ]
    tables = [
        build_table(MARKUP, RIGHT, [f"speaker {i % 10}" for i in range(300)], scores),
        build_table("All right", np.ones(2, bool), ["a", "a"], [Scores("confidence", np.array([0.5, 1]))]),
        build_table("Nothing heard", np.zeros(0, bool), [], [Scores("confidence", np.zeros(0))]),
    ]
    return Report(MARKUP, {MARKUP: MARKUP, "words": np.int64(12345), "word error": 0.312345}, tables)


def test_json_has_every_figure_and_null_for_the_undefined(report):
    document = json.loads(to_json(report))
    mixed, all_right, empty = document["tables"]
    assert document["facts"]["words"] == 12345
    assert (mixed["words"], mixed["right"], mixed["speakers"]) == (300, RIGHT.sum(), 10)
    area = mixed["scores"]["confidence"]["roc_area"]
    assert area["value"] == pytest.approx(roc_auc_score(RIGHT, CONFIDENCE))
    assert area["interval"][0] < area["value"] < area["interval"][1]
    assert mixed["prior"]["mse"]["value"] == pytest.approx(RIGHT.var())
    assert mixed["scores"]["LSR"]["nce"] is None
    assert all_right["scores"]["confidence"]["mse"] == {"value": 0.125, "interval": None}
    assert set(empty["scores"]["confidence"].values()) == {None}


def test_text_fits_a_terminal_and_says_why_figures_are_missing(report):
    out = io.StringIO()
    print_report(report, out)
    text = out.getvalue()
    area = report.tables[0].rows[0].metrics["roc_area"]
    assert "{:.3f} [{:.3f}, {:.3f}]".format(area.value, *area.interval) in text
    assert max(map(len, text.splitlines())) <= 100
    assert text.count("\nLSR") == 2  # ranking and detection only
    for part in ("12,345", "0.3123", "priors only", "need both right and wrong", "two speakers", "No words"):
        assert part in text.replace("\n", " ")


def test_curves_differ_without_colour(report):
    for plot, count in ((roc_plot, 3), (reliability_plot, 2)):
        _diagonal, *curves = plot(report.tables[0]).axes[0].lines
        assert len({curve.get_marker() for curve in curves}) == count
        assert len({curve.get_linestyle() for curve in curves}) == count


@pytest.fixture(scope="module")
def page(report, tmp_path_factory):
    return write_report(report, tmp_path_factory.mktemp("report") / "new" / "folder")


def test_only_tables_with_curves_get_plots(report, page):
    assert {path.name for path in page.parent.iterdir()} == {
        "index.html",
        "report.json",
        "roc-1.png",
        "reliability-1.png",
    }
    assert json.loads(page.with_name("report.json").read_text()) == json.loads(to_json(report))


@pytest.mark.skipif(not (shutil.which("chromium") and shutil.which("chromedriver")), reason="needs Chromium")
def test_the_page_stands_alone_in_a_browser(page, tmp_path):
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for argument in ("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--disable-background-networking"):
        options.add_argument(argument)
    alone = tmp_path / "alone.html"
    shutil.copy(page, alone)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:

        def each(selector, field="textContent"):
            script = "return [...document.querySelectorAll(arguments[0])].map(node => node[arguments[1]])"
            return browser.execute_script(script, selector, field)

        browser.get(alone.as_uri())
        assert [width > 0 for width in each("img", "naturalWidth")] == [True, True]
        assert browser.title == MARKUP
        assert all(MARKUP in each(selector) for selector in ("h1", "h2", "dt", "dd", "tbody th"))
        assert each("td")[0].startswith(f"{roc_auc_score(RIGHT, CONFIDENCE):.3f} [")
