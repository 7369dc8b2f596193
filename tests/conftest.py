import pytest
from browsing import Browser, chromium


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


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
