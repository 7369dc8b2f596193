"""`train`, `evaluate` and `calibrate` from end to end, on a little synthetic speech."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from sphinx_confidence import Decoder, transcribe
from sphinx_confidence.acoustics.network import Conformer
from sphinx_confidence.batch import pool, workers
from sphinx_confidence.confidence.modelfile import default_model_path, read_model
from sphinx_confidence.evaluation.cache import Cache
from sphinx_confidence.evaluation.trials import Runner
from sphinx_confidence.formats.manifests import read_manifest
from sphinx_confidence.records import Mode
from sphinx_confidence.training import pipeline
from sphinx_confidence.training.calibration import Decisions, threshold
from sphinx_confidence.training.phrases import DIGITS
from sphinx_confidence.training.pipeline import Corpus, Plan, collect

from support.material import TESTDATA, TIDIGITS, command, feed, grammar, needs_testdata, write_manifest
from support.released import released_model
from support.robot_task import CLIP, DICT, GRAMMAR, LM, SAID, SAMPLES
from support.shared import FORMAT_1_MODEL
from support.synthetic_corpus import VOICES, WORDS, errands, language_model, recorded
from support.voice_task import needs_flite

SHIPPED = read_model(default_model_path())
pytestmark = pytest.mark.usefixtures("no_workers")


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """A manifest, and the options of a decoder whose language model lacks a third of the names and things."""
    folder = tmp_path_factory.mktemp("errands")
    model = language_model(folder, errands(100, seed=1, choices=4), WORDS)
    options = ["--dict", model["dict"], "--lm", model["lm"], "--cache", folder / "cache"]
    return write_manifest(folder / "train.jsonl", recorded(folder, errands(20, seed=2))), options


@pytest.fixture
def unchecked(monkeypatch):
    """Lets through a network that starts from nothing, which seconds of speech cannot make good."""
    monkeypatch.setattr(pipeline, "_require_better_network", lambda *_: None)


def figures(folder, table=0):
    scores = json.loads((folder / "report.json").read_text())["tables"][table]["scores"]
    return {score: {name: cell and cell["value"] for name, cell in row.items()} for score, row in scores.items()}


@needs_flite
def test_train_fits_resumes_and_is_used(corpus, tmp_path, monkeypatch):
    manifest, options = corpus
    training = ["train", manifest, "--minutes", 0.6, "--inputs", 4, *options]
    command(*training, "-o", tmp_path / "a.npz")
    cached = {path: path.stat().st_ino for path in options[-1].rglob("*.npz")}  # a file that is made again is new
    lost = max(cached, key=lambda path: path.stat().st_mtime_ns)
    lost.write_bytes(b"half")
    with monkeypatch.context() as patch:
        patch.setattr(pool, "run_locally", workers.run_locally)  # every job must pickle
        command(*training, "-o", tmp_path / "b.npz", "--workers", 1)
    assert {path for path in options[-1].rglob("*.npz") if path.stat().st_ino != cached.get(path)} == {lost}
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()
    model = read_model(tmp_path / "a.npz")
    assert model.paper != SHIPPED.paper
    assert len(model.parts.durations.units) < len(SHIPPED.parts.durations.units)  # rare triphones back off
    assert all(len(modes[Mode.DICTATION].fusions["word"][0].inputs) == 4 for modes in (model.modes, model.corrected))

    test = write_manifest(tmp_path / "test.jsonl", recorded(tmp_path, errands(8, seed=3)))
    options = [*options, "--baselines", "--no-correct"]
    printed = command("evaluate", test, "-o", tmp_path, "--confidence-model", tmp_path / "a.npz", *options).stdout
    assert all(name in printed for name in ("stock prob", "paper's FIS", "HCM", "Bayesian", "MLP", "prob, calibrated"))
    assert figures(tmp_path)["confidence"]["roc_area"] > 0.85


@needs_flite
@pytest.mark.network
@pytest.mark.parametrize("kind", ["small", "large"])
def test_train_with_a_new_network(corpus, tmp_path, kind):
    pytest.importorskip("torch")
    manifest, options = corpus
    network = ["--network", kind, "--network-epochs", 1, "--start-from", default_model_path()]
    command("train", manifest, "-o", tmp_path / "m.npz", "--minutes", 0.05, *network, *options)
    trained = read_model(tmp_path / "m.npz").parts
    assert trained.network.kind == kind and trained.network.digest != SHIPPED.parts.network.digest
    assert trained.edit_rates is not None and trained.rescoring is not None
    decoder = Decoder(dict=DICT, lm=LM, confidence_model=tmp_path / "m.npz", loglevel="FATAL")
    assert 0 < feed(decoder, SAMPLES).result().expected_accuracy < 1


def test_an_older_model_goes_on_from_the_shipped_network_if_that_fits(monkeypatch, caplog):
    old = read_model(FORMAT_1_MODEL)
    own, shipped = (replace(old, parts=replace(old.parts, network=Conformer({}, np.zeros(1)))) for _ in range(2))
    monkeypatch.setattr(pipeline, "read_model", lambda _: shipped)
    assert pipeline.starting_network(own, "small") is own.parts.network
    assert pipeline.starting_network(old, "small") is shipped.parts.network
    assert not caplog.text
    assert pipeline.starting_network(old, "large") is None
    assert pipeline.starting_network(replace(old, identity=replace(old.identity, definition=0)), "small") is None
    assert caplog.text.count("starts from nothing") == 2


@needs_flite
@pytest.mark.network
def test_a_new_network_that_hears_worse_than_the_old_one_is_refused(corpus, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    old = released_model("format 2", tmp_path)
    monkeypatch.setattr(pipeline, "default_model_path", lambda _: old)
    manifest, options = corpus
    network = ["--network-epochs", 0.1, "--start-from", old]
    error = command("train", manifest, "-o", tmp_path / "m.npz", *network, *options, code=1).stderr
    assert "the new network mishears" in error and not (tmp_path / "m.npz").exists()


@needs_flite
@pytest.mark.network
@needs_testdata
def test_train_a_network_for_other_phones_at_another_rate(tmp_path, unchecked):
    pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    rows = recorded(tmp_path, [" ".join(rng.choice(DIGITS, 4)) for _ in range(8)])
    options = TIDIGITS | {"lm": str(TESTDATA / "tidigits/lm/tidigits.lm.bin"), "samprate": 8000}
    arguments = [write_manifest(tmp_path / "m.jsonl", rows), "-o", tmp_path / "m.npz", "--cache", tmp_path / "cache"]
    arguments += [part for name, value in options.items() for part in ("-c", f"{name}={value}")]
    command("train", *arguments, "--minutes", 0.05, "--network-epochs", 1)
    network = read_model(tmp_path / "m.npz").parts.network
    assert len(network.log_priors) != len(SHIPPED.parts.network.log_priors)
    result = transcribe(rows[0]["audio_filepath"], confidence_model=tmp_path / "m.npz", correct=False, **options)
    assert result.words and 0 < result.expected_accuracy < 1


@needs_flite
@pytest.mark.network
def test_a_teacher_labels_speech_that_has_no_transcript(corpus, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    from sphinx_confidence.training import descent

    taught, descend = [], descent.descend  # whether each clip that the teacher has labelled has a transcript too

    def noted(module, store, *rest):
        spans = [clip.span for clip in store.clips if store.teacher[clip.span].any(axis=1).all()]
        taught.extend(bool((store.labels[span] >= 0).any()) for span in spans)
        descend(module, store, *rest)

    monkeypatch.setattr(descent, "descend", noted)
    manifest, options = corpus
    more = recorded(tmp_path, errands(6, seed=4))
    rows = [{"audio_filepath": row["audio_filepath"]} for row in more[3:]]
    learners = write_manifest(tmp_path / "learners.jsonl", more[:3])
    teaching = ["--teacher", default_model_path(), "--untranscribed", write_manifest(tmp_path / "more.jsonl", rows)]
    training = ["train", manifest, "--minutes", 0.05, "--network-epochs", 2, "--learners", learners, *options]
    command(*training, *teaching, "-o", tmp_path / "taught.npz")
    assert read_model(tmp_path / "taught.npz").parts.network.digest != SHIPPED.parts.network.digest
    assert len(taught) > len(rows) and taught.count(False) == len(rows)
    assert transcribe(CLIP, dict=DICT, jsgf=GRAMMAR, confidence_model=tmp_path / "taught.npz").text == SAID
    assert "needs a --teacher" in command(*training, *teaching[2:], "-o", tmp_path / "m.npz", code=1).stderr
    assert (
        "the small network" in command(*training, *teaching, "--network=large", "-o", tmp_path / "m.npz", code=1).stderr
    )


@needs_flite
def test_learners_teach_every_mode_but_alignment(corpus, tmp_path):
    manifest, options = corpus
    recordings = read_manifest(manifest)
    voice = recordings[0].group
    learners = [recording for recording in recordings if recording.group == voice]
    others = [recording for recording in recordings if recording.group != voice]
    stock = {"dict": str(options[1]), "lm": str(options[3])}
    material = collect(Corpus(others, learners=learners), stock, Plan(minutes=0.6), Runner(Cache(options[-1])))
    modes = {example.mode for example in material.examples if example.speaker == voice}
    assert Mode.GRAMMAR in modes and Mode.ALIGN not in modes and material.of(Mode.ALIGN)


def test_evaluate_ignores_case_and_punctuation_and_finds_removed_words(tmp_path):
    manifest = write_manifest(tmp_path / "m.jsonl", [{"audio_filepath": str(CLIP), "text": f"“{SAID.title()}.”"}])
    assert "0.0%" in command("evaluate", manifest, "-o", tmp_path, "--dict", DICT, "--jsgf", GRAMMAR).stdout
    (tmp_path / "words").write_text("Meters\n")
    options = ["--dict", DICT, "--lm", LM, "--remove-words", tmp_path / "words", "--no-correct"]
    assert "of 1 unknown words found" in command("evaluate", manifest, "-o", tmp_path, *options).stdout
    assert figures(tmp_path, 1)["confidence"]["roc_area"] > 0.8 and (tmp_path / "index.html").exists()
    (tmp_path / "index.html").write_text("mine")
    assert "index.html: has been edited" in command("evaluate", manifest, "-o", tmp_path, *options, code=1).stderr
    assert (tmp_path / "index.html").read_text() == "mine"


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


@needs_flite
@pytest.mark.parametrize("search", ["jsgf", "keyphrase"])
def test_calibrate_gives_the_rates_that_it_prints(tmp_path, search):
    others = ["turn right", "ten meters", "go back", "then left", "big house"]
    rows = recorded(tmp_path, ["turn left"] * 12 + [text for text in others for _ in VOICES])
    (tmp_path / "g.gram").write_text(grammar("turn left | go forward"))
    options = {"dict": DICT, search: str(tmp_path / "g.gram") if search == "jsgf" else "turn left"}
    arguments = [write_manifest(tmp_path / "m.jsonl", rows), "-o", tmp_path / "m.npz"]
    arguments += [f"--{name}={value}" for name, value in options.items()]
    printed = command("calibrate", *arguments, "--false-accept", 0.05).stdout
    results = [transcribe(row["audio_filepath"], confidence_model=tmp_path / "m.npz", **options) for row in rows]
    accepted = [row["text"] == r.text for row, r in zip(rows, results, strict=True) if r.verdict == "accept"]
    said = 12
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
