import os
from pathlib import Path

import pytest

from sphinx_confidence.batch import pool
from sphinx_confidence.batch.workers import Outcome, attempt

from support.browsing import Browser, chromium
from support.material import CORPUS
from support.pages import write_page, write_tones

# The model hub's cache would move with the private one below, and every run would download Whisper again.
os.environ.setdefault("HF_HOME", str(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "huggingface")))


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="Only tests that lack the corpus may be skipped.")


def lacks_corpus(item):
    return bool(item.get_closest_marker("needs_corpus")) and not CORPUS.is_dir()


def pytest_collection_modifyitems(items):
    for item in filter(lacks_corpus, items):
        item.add_marker(pytest.mark.skip(reason="needs the speech corpus; set CORPUS"))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if lacks_corpus(item) else without_skip(report, item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return without_skip((yield), collector.config)


def without_skip(report, config):
    """An expected failure is no skip, provided that its test was run."""
    ran_and_failed = hasattr(report, "wasxfail") and report.when == "call"
    if report.skipped and not ran_and_failed and config.getoption("--fail-on-skip"):
        report.outcome = "failed"
        report.longrepr = f"--fail-on-skip: {report.longrepr}"
        vars(report).pop("wasxfail", None)
    return report


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def no_workers(monkeypatch):
    """Jobs run in the test's process. A worker takes seconds to start, and training starts one for every step."""

    def run_here(function, jobs, _count):
        return (Outcome(job, *attempt(function, job)) for job in jobs)

    monkeypatch.setattr(pool, "run_locally", run_here)


@pytest.fixture(scope="session")
def web_driver():
    with chromium() as driver:
        yield driver


@pytest.fixture
def browser(web_driver, tmp_path):
    """All tests share one Chromium, which is slow to start. Any error in its console fails the test."""
    browser = Browser(web_driver, tmp_path)
    yield browser
    browser.reset()
    assert [entry for entry in web_driver.get_log("browser") if entry["level"] == "SEVERE"] == []


@pytest.fixture
def show(browser, tmp_path):
    """Opens the transcript page of some results."""
    return lambda *arguments, **fields: browser.open(write_page(tmp_path, *arguments, **fields))


@pytest.fixture(scope="session")
def tones(tmp_path_factory):
    return write_tones(tmp_path_factory.mktemp("private"))
