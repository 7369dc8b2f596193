"""What the commands settle before they decode anything."""

from pathlib import Path

import pytest

from sphinx_confidence.batch.resume import locked_resume_log
from sphinx_confidence.cli import train
from sphinx_confidence.evaluation.trials import Runner
from sphinx_confidence.records import InputError

from support.material import command
from support.robot_task import CLIP, SAID


@pytest.fixture(autouse=True)
def manifest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Runner, "map", lambda *_: pytest.fail("decoding began"))
    Path("rows.csv").write_text(f"path,text\n{CLIP},{SAID}\n")


@pytest.mark.parametrize("name", ["index.html", "report.json", "roc-2.png", "reliability-1-baselines.png"])
def test_evaluate_refuses_a_users_file_before_it_decodes(name):
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    assert f"{name}: was not written by" in command("evaluate", "rows.csv", "-o", "out", code=1).stderr
    assert Path("out", name).read_text() == "mine"


def test_evaluate_refuses_a_folder_that_it_cannot_have_before_it_decodes():
    with locked_resume_log(Path("out"), [], overwrite=False):
        assert "another run is writing here" in command("evaluate", "rows.csv", "-o", "out", code=1).stderr
    assert "cannot be written" in command("evaluate", "rows.csv", "-o", "rows.csv/out", code=1).stderr


def test_train_takes_the_chosen_track_from_every_manifest_that_names_none(monkeypatch):
    def collect(corpus, *_):
        lists = corpus.recordings, corpus.foreign, corpus.untranscribed, corpus.learners
        raise InputError(f"tracks {[row.track for rows in lists for row in rows]}")

    monkeypatch.setattr(train, "collect", collect)
    Path("own.csv").write_text(f"path,text,sound_track\n{CLIP},{SAID},0\n")
    others = ["--foreign", "rows.csv", "--untranscribed", "rows.csv", "--learners", "rows.csv", "--learners", "own.csv"]
    assert "tracks [1, 1, 1, 1, 0]" in command("train", "rows.csv", *others, "--track", 1, "-o", "m.npz", code=1).stderr


@pytest.mark.parametrize(
    "line",
    ["align rows.csv -c keyphrase=go", "check rows.csv -o out -c lm=a.lm", "calibrate rows.csv -c allphone=a.lm"],
)
def test_a_setting_that_the_command_cannot_use_is_refused(line):
    name, *_, setting = line.split()
    assert f"{name} cannot use {setting.partition('=')[0]}." in command(*line.split(), code=2).stderr
