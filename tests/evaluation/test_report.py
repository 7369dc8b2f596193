import io
import json
import shutil

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from sphinx_confidence.evaluation.metrics import build_thresholds
from sphinx_confidence.evaluation.page import reliability_plot, report_files, roc_plot
from sphinx_confidence.evaluation.report import Report, Scores, build_table, print_report, to_json
from sphinx_confidence.records import Thresholds

MARKUP = r"<b>é</b> & $\x$ {0}"
RNG = np.random.default_rng(0)
CONFIDENCE = RNG.random(300)
RIGHT = RNG.random(300) < CONFIDENCE
SPEAKERS = np.array([f"speaker {i % 10}" for i in range(300)])


@pytest.fixture(scope="module")
def report():
    scores = [
        Scores("confidence", CONFIDENCE, RIGHT, SPEAKERS),
        Scores(MARKUP, CONFIDENCE**4, RIGHT, SPEAKERS),
        Scores("LSR", CONFIDENCE + RNG.normal(size=300), RIGHT, SPEAKERS, is_probability=False, is_baseline=True),
    ]
    tables = [
        build_table(MARKUP, scores),
        build_table("All right", [Scores("confidence", np.array([0.5, 1]), np.ones(2, bool), np.array(["a", "a"]))]),
        build_table("Nothing heard", [Scores("confidence", np.zeros(0), np.zeros(0, bool), np.array([]))]),
    ]
    thresholds = build_thresholds("words", RIGHT, CONFIDENCE, Thresholds(accept=0.7731, reject=0.3))
    facts = {MARKUP: MARKUP, "words": np.int64(12345), "word error": 0.312345}
    return Report(MARKUP, MARKUP, thresholds, facts, tables)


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
    print_report(report, out, baselines=True)
    text = out.getvalue()
    area = report.tables[0].rows[0].metrics["roc_area"]
    assert "{:.3f} [{:.3f}, {:.3f}]".format(area.value, *area.interval) in text
    assert max(map(len, text.splitlines())) <= 100
    assert text.count("\nLSR") == 2  # ranking and detection only
    for part in ("12,345", "0.3123", "priors only", "need both right and wrong", "two speakers", "No words"):
        assert part in text.replace("\n", " ")


def test_text_leaves_out_the_baselines_unless_asked(report):
    print_report(report, out := io.StringIO())
    assert "LSR" not in out.getvalue()
    assert "--baselines" in out.getvalue()


def test_curves_differ_without_colour(report):
    for plot, count in ((roc_plot, 3), (reliability_plot, 2)):
        _diagonal, *curves = plot(report.tables[0]).axes[0].lines
        assert len({curve.get_marker() for curve in curves}) == count
        assert len({curve.get_linestyle() for curve in curves}) == count


@pytest.fixture(scope="module")
def page(report, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    for name, data in report_files(report).items():
        (folder / name).write_bytes(data)
    return folder / "index.html"


def test_only_tables_with_curves_get_plots(report, page):
    assert {path.name for path in page.parent.iterdir()} == {
        "index.html",
        "report.json",
        "roc-1.png",
        "reliability-1.png",
        "roc-1-baselines.png",
        "reliability-1-baselines.png",
    }
    assert json.loads(page.with_name("report.json").read_text()) == json.loads(to_json(report))


def test_the_page_stands_alone_fits_a_phone_and_has_the_baselines_on_request(browser, report, page, tmp_path):
    browser.become_a_phone()
    browser.open(shutil.copy(page, tmp_path / "alone.html"))
    assert browser.each("img", "node.naturalWidth > 0") == [True, True]
    assert browser.driver.title == MARKUP
    assert all(MARKUP in browser.each(selector) for selector in ("h1", "h1 + #result", "h2", "dt", "dd", "tbody th"))
    assert browser.each("#thresholds .marked td:is(:first-child, :last-child)") == [
        *("0.3", "rejects below", "0.7731", "accepts from here")
    ]
    assert browser.each("section td")[0].startswith(f"{roc_auc_score(RIGHT, CONFIDENCE):.3f}")
    assert "LSR" not in browser.each("tbody th")
    browser.click("summary")
    assert "LSR" in browser.each("tbody th")
    assert browser.each("html", "node.scrollWidth") == [375]
