"""A real browser, used as a person would use it."""

import os
import shutil

import pytest

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-dev-shm-usage "
    "--disable-component-update --disable-sync --mute-audio --window-size=1100,700"
)
PHONE = {"width": 375, "height": 667, "deviceScaleFactor": 1, "mobile": True}


def chromium():
    webdriver = pytest.importorskip("selenium.webdriver")
    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (binary and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    for flag in FLAGS.split() + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


class Browser:
    def __init__(self, driver, folder):
        self.driver = driver
        self.folder = folder
        self.run = driver.execute_script
        self.devtools = driver.execute_cdp_cmd

    def open(self, path):
        self.driver.get(path.as_uri())

    def each(self, selector, expression="node.innerText"):
        """For the elements that are shown."""
        nodes = "[...document.querySelectorAll(arguments[0])].filter((node) => node.checkVisibility())"
        return self.run(f"return {nodes}.map((node) => {expression})", selector)

    def find(self, selector, index=0):
        return self.driver.find_elements("css selector", selector)[index]

    def click(self, selector, index=0):
        self.find(selector, index).click()

    def press(self, *keys, holding=""):
        """Returns the text of what has the focus afterwards."""
        from selenium.webdriver import ActionChains

        chain = ActionChains(self.driver)
        for modifier in holding:
            chain.key_down(modifier)
        chain.send_keys(*keys)
        for modifier in holding:
            chain.key_up(modifier)
        chain.perform()
        return self.run("return document.activeElement.innerText")

    def tap(self, selector, index=0):
        box = self.each(selector, "node.getBoundingClientRect()")[index]
        point = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        self.devtools("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [point]})
        self.devtools("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    def wait(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        return WebDriverWait(self.driver, 60, poll_frequency=0.05).until(lambda _: condition())

    def download(self, selector, name):
        self.devtools("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(self.folder)})
        path = self.folder / name
        path.unlink(missing_ok=True)
        self.click(selector)
        self.wait(lambda: path.exists() and path.stat().st_size)
        return path

    def become_a_phone(self):
        self.devtools("Emulation.setDeviceMetricsOverride", PHONE)
        self.devtools("Emulation.setTouchEmulationEnabled", {"enabled": True})

    def prefer_dark(self):
        self.devtools("Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": "dark"}]})

    def overflowing(self, selector):
        """The tags of the elements that can be scrolled sideways."""
        return [tag for tag in self.each(selector, "node.scrollWidth > node.clientWidth && node.tagName") if tag]

    def reset(self):
        self.run("window.onbeforeunload = null; if (location.protocol === 'file:') localStorage.clear()")
        self.devtools("Emulation.clearDeviceMetricsOverride", {})
        self.devtools("Emulation.setTouchEmulationEnabled", {"enabled": False})
        self.devtools("Emulation.setEmulatedMedia", {"features": []})
