"""The docs' `python` and `sh` examples run as they stand, and their links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.robot_task import ROOT

PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *(ROOT / folder / "README.md" for folder in ("models", "hooks", "recipes")),
    *sorted((ROOT / "docs").glob("*.md")),
]
FENCE = re.compile(r"^```(python|sh)\n(.*?)^```", re.M | re.S)
EXAMPLES = [
    pytest.param(language, code, id=f"{page.name}-{i}")
    for page in PAGES
    for i, (language, code) in enumerate(FENCE.findall(page.read_text("utf-8")))
]
PROMISED = {  # what these examples' comments say that they print
    "README.md-0": "left accept\nright reject\n",
    "recipes.md-0": "do: {'way': 'forward', 'meters': 10, 'turn': 'left'}\n",
}


@pytest.mark.parametrize(("language", "code"), EXAMPLES)
def test_example(request, tmp_path, language, code):
    for folder in ("examples", "tests/data"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    program = [sys.executable, "-c"] if language == "python" else ["sh", "-ec"]
    run = subprocess.run(
        [*program, code], cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert run.stdout or len(list(tmp_path.iterdir())) > 2
    if promised := PROMISED.get(request.node.callspec.id):
        assert run.stdout == promised


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"(docs/{page.name})" not in readme] == []
