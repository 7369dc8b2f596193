"""In CI no check can pass by being skipped. A known miss may be an expected failure."""

import os
import re
import shutil

import pytest

from support.robot_task import ROOT, python

TESTS = """
import pytest
def test_plain(): pass
def test_import(): pytest.importorskip("no_such_module")
@pytest.mark.skipif(True, reason="a program is missing")
def test_marked(): pass
@pytest.mark.xfail
def test_expected(): assert False
@pytest.mark.xfail(strict=True)
def test_mended(): pass
@pytest.mark.xfail(run=False)
def test_not_run(): assert False
@pytest.mark.xfail
def test_expected_but_skipped(): pytest.importorskip("no_such_module")
@pytest.mark.needs_corpus
def test_corpus(): pytest.skip("for another reason")
"""


@pytest.mark.parametrize(("corpus", "allowed"), [("nowhere", {"test_corpus"}), (".", set())])
def test_only_the_lack_of_a_corpus_is_an_excuse(tmp_path, corpus, allowed):
    shutil.copy(ROOT / "tests" / "conftest.py", tmp_path)
    (tmp_path / "test_a.py").write_text(TESTS)
    (tmp_path / "test_b.py").write_text('import pytest; pytest.importorskip("no_such_module")')
    paths = os.pathsep.join([str(ROOT), str(ROOT / "tests")])
    environment = os.environ | {"CORPUS": corpus, "PYTHONPATH": paths, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    run = python("-m", "pytest", "--fail-on-skip", "--continue-on-collection-errors", cwd=tmp_path, env=environment)
    failed = set(re.findall(r"^(?:FAILED|ERROR) (?:test_a.py::)?(\w+)", run.stdout, re.M))
    skipped = {"test_import", "test_marked", "test_not_run", "test_expected_but_skipped", "test_corpus", "test_b"}
    assert failed == (skipped - allowed) | {"test_mended"}
    assert run.returncode == 1 and "1 xfailed" in run.stdout
