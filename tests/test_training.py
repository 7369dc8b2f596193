"""`train`, `evaluate` and `calibrate` from end to end, on a little real speech."""

import json
import shutil

import numpy as np
import pytest
from material import command, corpus_rows, grammar, needs_corpus, write_manifest
from pocketsphinx.lm import ArpaBoLM
from robot_task import CLIP, DICT, GRAMMAR, LM, SAID

from sphinx_confidence import transcribe
from sphinx_confidence.fusion.modelfile import default_model_path, read_model
from sphinx_confidence.training.calibration import Decisions, threshold
from sphinx_confidence.trials.cache import Cache
from sphinx_confidence.trials.vocabulary import with_words


@pytest.fixture(scope="module")
def an4(tmp_path_factory):
    """A manifest, and the options of a decoder with a small vocabulary."""
    folder, rows = tmp_path_factory.mktemp("an4"), corpus_rows("train/an4")
    model = ArpaBoLM(text="\n".join(row["text"].lower() for row in rows[1::2]), add_start=True)
    model.compute()
    model.write_file(str(folder / "an4.lm"))
    words = {word for row in rows for word in row["text"].lower().split()}
    dictionary = with_words({}, words, Cache(folder / "words"))["dict"]
    options = ["--dict", dictionary, "--lm", folder / "an4.lm", "--cache", folder / "cache"]
    return write_manifest(folder / "an4.jsonl", rows[::16]), options


def figures(folder, table=0):
    scores = json.loads((folder / "report.json").read_text())["tables"][table]["scores"]
    return {score: {name: cell and cell["value"] for name, cell in row.items()} for score, row in scores.items()}


@needs_corpus
def test_train_fits_resumes_and_is_used(an4, tmp_path):
    manifest, options = an4
    command("train", manifest, "-o", tmp_path / "a.npz", "--minutes", 2, *options)
    cached = {path: path.stat().st_mtime_ns for path in options[-1].rglob("*.npz")}
    lost = next(iter(cached))
    lost.write_bytes(b"half")
    command("train", manifest, "-o", tmp_path / "b.npz", "--minutes", 2, "--workers", 1, *options)
    assert {path for path, time in cached.items() if path.stat().st_mtime_ns != time} == {lost}
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()
    model, shipped = read_model(tmp_path / "a.npz"), read_model(default_model_path())
    assert model.paper != shipped.paper
    assert len(model.instruments.durations.units) < len(shipped.instruments.durations.units)  # rare triphones back off

    test = write_manifest(tmp_path / "test.jsonl", corpus_rows("test/an4")[::3])
    options = [*options, "--baselines"]
    printed = command("evaluate", test, "-o", tmp_path, "--confidence-model", tmp_path / "a.npz", *options).stdout
    assert all(name in printed for name in ("stock prob", "paper's FIS", "HCM", "Bayesian", "MLP", "prob, calibrated"))
    assert figures(tmp_path)["confidence"]["roc_area"] > 0.7


@needs_corpus
@pytest.mark.network
def test_train_with_a_new_network(an4, tmp_path):
    pytest.importorskip("torch")
    manifest, options = an4
    command("train", manifest, "-o", tmp_path / "m.npz", "--minutes", 1, "--network-epochs", 4, *options)
    ours, shipped = (read_model(path).instruments.network for path in (tmp_path / "m.npz", default_model_path()))
    assert not np.array_equal(ours.weights[0], shipped.weights[0])
    assert 0 < transcribe(CLIP, dict=DICT, lm=LM, confidence_model=tmp_path / "m.npz").expected_accuracy < 1


def test_evaluate_ignores_case_and_punctuation_and_finds_removed_words(tmp_path):
    manifest = write_manifest(tmp_path / "m.jsonl", [{"audio_filepath": str(CLIP), "text": f"“{SAID.title()}.”"}])
    assert "0.0%" in command("evaluate", manifest, "-o", tmp_path, "--dict", DICT, "--jsgf", GRAMMAR).stdout
    (tmp_path / "words").write_text("Meters\n")
    options = ["--dict", DICT, "--lm", LM, "--remove-words", tmp_path / "words"]
    assert "of 1 OOV regions" in command("evaluate", manifest, "-o", tmp_path, *options).stdout
    assert figures(tmp_path, 1)["confidence"]["roc_area"] > 0.8 and (tmp_path / "index.html").exists()


@pytest.mark.parametrize("name", ["train", "evaluate", "calibrate"])
@pytest.mark.parametrize("content", [None, b"RIFF not audio"], ids=["missing", "damaged"])
def test_a_bad_recording_is_named_with_its_row(tmp_path, name, content):
    if content:
        (tmp_path / "bad.wav").write_bytes(content)
    rows = [{"audio_filepath": path, "text": SAID} for path in (str(CLIP), "bad.wav")]
    arguments = write_manifest(tmp_path / "m.jsonl", rows), "-o", tmp_path / "out", "--dict", DICT, "--lm", LM
    error = command(name, *arguments, code=1).stderr
    assert "m.jsonl:2" in error and "bad.wav" in error and not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["train", "calibrate"])
@pytest.mark.parametrize("output", ["a.wav", "a.dict"])
def test_an_input_is_never_the_output(tmp_path, name, output):
    shutil.copy(CLIP, tmp_path / "a.wav")
    options = ["--dict", shutil.copy(DICT, tmp_path / "a.dict"), "--lm", LM, "-o", tmp_path / output]
    manifest = write_manifest(tmp_path / "m.jsonl", [{"audio_filepath": "a.wav", "text": SAID}])
    assert "is an input" in command(name, manifest, *options, code=1).stderr


@pytest.mark.parametrize(
    ("corpus", "files"),
    [
        (".", {"1-2.trans.txt": "a go"}),
        (".", {"wav.scp": "a a.wav", "segments": "u a 0 1", "text": "u go", "utt2spk": "u s"}),
        ("x.fileids", {"x.fileids": "a", "x.transcription": "go (a)"}),
    ],
    ids=["LibriSpeech", "Kaldi", "SphinxTrain"],
)
def test_no_file_of_a_corpus_is_ever_the_output(tmp_path, corpus, files):
    shutil.copy(CLIP, tmp_path / "a.wav")
    for name, line in files.items():
        (tmp_path / name).write_text(line)
    for name, line in files.items():
        error = command("transcribe", tmp_path / corpus, "--format", "json", "-o", tmp_path / name, code=1).stderr
        assert "is an input" in error and (tmp_path / name).read_text() == line
    assert "is an input" in command("train", tmp_path / corpus, "-o", tmp_path / name, code=1).stderr


@needs_corpus
@pytest.mark.parametrize("search", ["--grammar", "--keyphrase"])
def test_calibrate_gives_the_rates_that_it_prints(tmp_path, search):
    rows = corpus_rows("train/commands")[::20]
    (tmp_path / "g.gram").write_text(grammar("go | stop"))
    wanted, options = ["go", "stop"], {"jsgf": str(tmp_path / "g.gram")}
    if search == "--keyphrase":
        wanted, options = ["stop"], {"keyphrase": "stop"}
    arguments = [write_manifest(tmp_path / "m.jsonl", rows), "-o", tmp_path / "m.npz", search, *options.values()]
    printed = command("calibrate", *arguments, "--false-accept", 0.05).stdout
    results = [transcribe(row["audio_filepath"], confidence_model=tmp_path / "m.npz", **options) for row in rows]
    accepted = [row["text"] in r.text.split() for row, r in zip(rows, results, strict=True) if r.verdict == "accept"]
    said = sum(row["text"] in wanted for row in rows)
    assert f"({sum(accepted)} of {said};" in printed and "Too little" not in printed
    assert accepted.count(False) <= 0.05 * (len(rows) - said) and sum(accepted) > said / 2
    assert "Too little data" in command("calibrate", *arguments, "--false-accept", 0.001).stdout


def test_calibrate_refuses_next_to_no_data(tmp_path):
    manifest = write_manifest(tmp_path / "m.jsonl", [{"audio_filepath": str(CLIP), "text": SAID}])
    assert "too little data" in command("calibrate", manifest, "--dict", DICT, "--jsgf", GRAMMAR, code=1).stderr


def test_the_threshold_holds_its_rate_on_new_inputs():
    rng = np.random.default_rng(0)
    rates = [1 - threshold(Decisions(rng.random(5000), rng.random(99)), 0.05) for _ in range(400)]
    assert np.mean(rates) == pytest.approx(0.05, abs=0.004)
