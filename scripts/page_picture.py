"""Remakes docs/page.png from synthetic speech. Needs flite, Chromium and the `test` extra."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parent.parent
sys.path.append(str(ROOT / "tests"))

from support.browsing import chromium  # noqa: E402

TEXT = (
    "The committee met on Tuesday morning to talk about the new railway station. "
    "Most of the people in the area wanted the work to begin before the end of the year. "
    "Doctor Okonkwo from the university said that the old bridge would have to be taken down first."
)
WINDOW = {"width": 1000, "height": 560, "deviceScaleFactor": 1, "mobile": False}

with TemporaryDirectory() as folder, chromium() as driver:
    audio = Path(folder, "talk.wav")
    page = Path(folder, "talk.html")
    subprocess.run(["flite", "-voice", "slt", "-t", TEXT, "-o", audio], check=True)
    subprocess.run([sys.executable, "-m", "sphinx_confidence", "transcribe", audio, "-o", page], check=True)
    driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", WINDOW)
    driver.get(page.as_uri())
    max(driver.find_elements("css selector", ".word.marked"), key=lambda word: len(word.text)).click()
    driver.save_screenshot(ROOT / "docs" / "page.png")
