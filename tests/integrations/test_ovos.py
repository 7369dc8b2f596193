"""OVOS makes folders and reads its settings on import, so it runs in a process whose folders are all temporary."""

import json
import os
import tomllib

import pytest

from support.robot_task import ROOT, python
from support.voice_task import LIGHT, needs_flite

pytestmark = needs_flite
FOLDERS = ("HOME", "TMPDIR", "XDG_RUNTIME_DIR", *(f"XDG_{kind}_HOME" for kind in ("CONFIG", "DATA", "STATE", "CACHE")))


def declare_entry_points(folder):
    """Those of pyproject.toml as it is now; an editable install keeps the ones that it was made with."""
    groups = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["entry-points"]
    lines = [f"[{group}]\n{name} = {target}\n" for group, points in groups.items() for name, target in points.items()]
    (folder / "checkout-0.dist-info").mkdir()
    (folder / "checkout-0.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: checkout\nVersion: 0\n")
    (folder / "checkout-0.dist-info/entry_points.txt").write_text("".join(lines))


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ovos")
    declare_entry_points(folder)
    private = dict.fromkeys(FOLDERS, str(folder)) | {
        "PYTHONPATH": os.pathsep.join(map(str, [ROOT, ROOT / "tests", folder]))
    }
    done = python("-m", "support.ovos_user", env=os.environ | private, cwd=folder)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_only_accepted_speech_gives_text_and_a_confidence(found):
    assert found["texts"] == [LIGHT, ""]
    ((text, confidence), *_), for_chatter = found["candidates"]
    assert (text, for_chatter) == (LIGHT, [])
    assert 0.5 < confidence < 1


def test_the_wake_word_is_found_once(found):
    assert found["wakes"] == [0, 1]


def test_alternatives(found):
    assert found["grammar"] == [["go on", 0.4], ["stop", 0.2]]
    assert found["dictation"] == [["go on", 0.4], ["go off", pytest.approx(0.32)], ["on", pytest.approx(0.05)]]


def test_no_network(found):
    assert (found["network_calls"], found["needs_network"]) == ([], False)
