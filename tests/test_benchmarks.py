import json
import shutil

import pytest
from click.testing import CliRunner

from benchmarks import device, speed, tables
from benchmarks.accuracy import __main__ as accuracy
from benchmarks.accuracy.combination import Part, tuned_votes
from benchmarks.accuracy.dictation import labelled
from benchmarks.accuracy.disfluency import disfluency
from benchmarks.common import Run, rounded
from sphinx_confidence import Result, Word

from support.robot_task import CLIP, ROOT, SAID


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "test").mkdir()
    (tmp_path / "test/setup.json").write_text("{}")
    for name in ("audiobooks", "learners", "names"):
        (tmp_path / f"test/{name}.jsonl").write_text(json.dumps({"audio_filepath": str(CLIP), "text": SAID}))
    return tmp_path


@pytest.fixture
def clone(tmp_path):
    for folder in ("docs", "benchmarks"):
        (tmp_path / folder).mkdir()
    for page in tables.PAGES:
        shutil.copy(ROOT / page, tmp_path / page)
    return tmp_path


def record(task, system="default", every=1, **figures):
    return {"task": task, "system": system, "every": every, **figures}


def test_the_docs_show_the_stored_figures_in_every_table():
    pages = [(ROOT / page).read_text("utf-8") for page in tables.PAGES]
    assert [tables.with_tables(page, tables.stored(ROOT)) for page in pages] == pages
    assert sorted(match[2] for page in pages for match in tables.MARKED.finditer(page)) == sorted(tables.TABLES)


def test_every_task_has_a_row_and_every_row_a_task():
    tasks = {name for main in (accuracy.main, speed.main, device.main) for name in main.params[1].type.choices}
    shown = {(line.path or line.stock).split(".")[0] for lines in tables.TABLES.values() for line in lines}
    assert shown == tasks - {"interfaces"}  # whose many figures are only stored


def test_runs_merge_and_the_latest_stands(clone):
    tables.store(record("rooms", every=40, right=0.1), clone)
    tables.store(record("rooms", "large", every=4, right=0.95), clone)
    tables.store(record("absent", accepted=0.0), clone)
    tables.store(record("rooms", right=0.75), clone)
    assert (
        "<!-- table: headline -->\n\n"
        "|  | Default | Large |\n"
        "| --- | ---: | ---: |\n"
        "| The orders in real rooms: understood | 75.0% | 95.0% |\n"
        "| Orders with a value that the grammar lacks: wrongly accepted | 0.0% |  |\n\n"
        "Measured on one recording in 4: `rooms` (large).\n\n"
        "<!-- end of table -->\n"
    ) in (clone / "README.md").read_text("utf-8")


def test_stock_is_read_from_a_run_of_ours_and_an_undefined_figure_is_left_out(clone):
    figures = rounded({"prob": {"auc": 0.7}, "confidence": {"auc": 0.9, "nce": float("nan")}})
    tables.store(record("crowd", **figures), clone)
    page = (clone / "docs/results.md").read_text("utf-8")
    assert "| Common Voice: ROC area | 0.700 | 0.900 |\n" in page
    assert "Common Voice: NCE" not in page


def test_a_task_prints_and_stores_its_figures(corpus, monkeypatch):
    kept = []
    monkeypatch.setattr(tables, "store", kept.append)
    run = CliRunner().invoke(accuracy.main, [str(corpus), "names", "--stock"], catch_exceptions=False)
    figures = {"n": 1, "mean_confidence": 0, "right": 1, "accepted_right": 1, "accepted_wrong": 0}
    assert kept == [json.loads(run.stdout)] == [record("names", "stock", **figures)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["cut", "--stock"], "no stock figures for: cut"), (["--write"], "stands alone"), (["room"], "'rooms'")],
)
def test_bad_arguments(corpus, arguments, message):
    run = CliRunner().invoke(accuracy.main, [str(corpus), *arguments])
    assert run.exit_code == 2 and message in run.stderr


def test_labels():
    heard = [{"word": word} for word in ("a", "brand new", "sore", "blacks", "is", "hear")]
    words = list(labelled("A brand-new zorblax is here.", heard))
    assert [word["right"] for word in words] == [True, True, False, False, True, False]
    assert [word["oov"] for word in words] == [False, False, True, True, False, False]


def test_votes_are_tuned_on_train_alone():
    def part(sure, unsure):
        """The last system is alone on the second word, and right; `prob` tells nothing."""
        wrong, right = ("tin", unsure), ("ten", sure)
        results = [
            [Result((Word("go", 0, 1, 0.5, 0.9), Word(word, 1, 2, 0.5, confidence)))]
            for word, confidence in (wrong, wrong, right)
        ]
        return Part(["Go ten."], results)

    report = tuned_votes(part(0.9, 0.1), part(0.95, 0.05))
    assert [report[f"system_{i}"] for i in (1, 2, 3)] == [0.5, 0.5, 0]
    assert [report[vote]["wer"] for vote in ("plain", "prob", "confidence")] == [0.5, 0.5, 0]
    misled = tuned_votes(part(0.9, 0.1), part(0.1, 0.9))["confidence"]
    assert misled == report["confidence"] | {"wer": 0.5}


def test_no_stuttering_is_counted_in_fluent_speech(corpus):
    report = disfluency(Run(corpus))
    assert report["edited"]["prompted"]["events"] > 0
    assert report["audiobooks"]["unprompted"]["per_minute"] == report["learners"]["unprompted"]["per_minute"] == 0
