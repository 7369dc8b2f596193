import errno
import json
import ntpath
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest
import soundfile
import soxr
from click.testing import CliRunner

from sphinx_confidence import Decoder, transcribe
from sphinx_confidence.batch import jobs as jobs_module
from sphinx_confidence.batch import resume, workers
from sphinx_confidence.batch.inputs import ctm_ids, relative_folders
from sphinx_confidence.batch.workers import Outcome, attempt
from sphinx_confidence.cli.main import main
from sphinx_confidence.evaluation.trials import Trial
from sphinx_confidence.formats import audio
from sphinx_confidence.formats.manifests import read_manifest
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.records import InputError, OovRegion

from support.material import command, write_manifest
from support.robot_task import CLIP, DICT, GRAMMAR, LM, RATE, SAID, SAMPLES, decode, hush

TASK = ("--dict", DICT, "--grammar", GRAMMAR)
DICTATION = ("--dict", DICT, "--lm", LM)
OPTIONS = {"dict": DICT, "jsgf": GRAMMAR}
TURN = SAMPLES[len(SAMPLES) // 2 :]


@pytest.fixture(autouse=True)
def clips(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, samples in {"a/x.wav": SAMPLES, "b/x.wav": TURN, "b/x.flac": SAMPLES // 8}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        soundfile.write(name, samples, RATE)


@pytest.fixture
def decoded(monkeypatch):
    """Runs the jobs in this process, which saves starting workers, and lists them."""
    jobs_seen = []

    def outcomes(function, jobs, *_):
        for job in jobs:
            jobs_seen.append(job)
            yield Outcome(job, *attempt(function, job))

    monkeypatch.setattr(jobs_module, "outcomes", outcomes)
    return jobs_seen


def run(*arguments, status=0, task=TASK, **keywords):
    done = CliRunner().invoke(main, ["transcribe", *task, *map(str, arguments)], catch_exceptions=False, **keywords)
    assert done.exit_code == status, done.output
    return done


def rows(text):
    return [json.loads(line) for line in text.splitlines()]


def outputs(folder):
    return {p.relative_to(folder).as_posix(): p.read_text() for p in folder.rglob("[!.]*") if p.is_file()}


def test_transcribe_equals_the_decoder_whatever_came_before():
    expected = decode(Decoder(**OPTIONS, bestpath=False, correct=True)).result()
    transcribe("b/x.flac", **OPTIONS)
    result = transcribe(CLIP, **OPTIONS)
    assert result == transcribe(SAMPLES, **OPTIONS)
    # Stock's `prob` holds the weight of the word's arc, and our graph of the grammar spreads the weights differently.
    words = tuple(replace(word, prob=other.prob) for word, other in zip(result.words, expected.words, strict=True))
    assert replace(result, words=words) == expected
    assert expected.text == SAID


def test_transcribe_takes_any_rate_and_no_audio():
    stereo = np.stack([soxr.resample(SAMPLES / 32768, RATE, 44100)] * 2, axis=1)
    assert transcribe(stereo, sample_rate=44100, **OPTIONS).text == SAID
    assert transcribe(SAMPLES[:0], **OPTIONS).verdict == "reject"
    with pytest.raises(InputError, match="beem"):
        transcribe(CLIP, beem=1)


def test_an_edited_grammar_is_read_again(tmp_path):
    for said in (SAID, SAID.replace("left", "right")):
        (tmp_path / "g.gram").write_text(f"#JSGF V1.0; grammar g; public <g> = {said};")
        assert transcribe(CLIP, dict=DICT, jsgf=tmp_path / "g.gram", beam=1e-90, wbeam=1e-90).text == said


def test_long_audio_is_timed_from_the_start_of_the_file(decoded):
    soundfile.write("long.wav", np.concatenate([hush(5), SAMPLES, hush(30), SAMPLES]), RATE)
    ends = [word.end for word in transcribe(CLIP, dict=DICT, lm=LM).words][:-1]
    lines = rows(run("long.wav", "--format", "json", task=DICTATION).stdout)
    assert [line["t"] for line in lines] == [SAID, SAID]
    for line, offset in zip(lines, (5, 35 + len(SAMPLES) / RATE), strict=True):
        assert [word["b"] + word["d"] - offset for word in line["w"]][:-1] == pytest.approx(ends, abs=0.06)
    joined = transcribe("long.wav", dict=DICT, lm=LM)
    assert [word.start for word in joined.words] == pytest.approx([w["b"] for line in lines for w in line["w"]])


def test_results_do_not_depend_on_order_or_workers_and_a_bad_file_fails_alone(tmp_path):
    (tmp_path / "b" / "bad.wav").write_text("not audio")
    one = run("a", "b", "--format", "json", "--workers", 1, status=1)
    two = run("b/x.wav", "b", "gone.wav", "a/x.wav", "--format", "json", "--workers", 2, status=1)
    assert [row["file"] for row in rows(one.stdout)] == ["a/x.wav", "b/x.flac", "b/x.wav"]
    assert sorted(one.stdout.splitlines()) == sorted(two.stdout.splitlines())
    assert all(text in two.stderr for text in ("b/bad.wav: cannot be read", "gone.wav: No such file", "2 of 5"))


def test_the_same_results_on_dask():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as local:
        remote = run("a", "b", "--format", "json", "--scheduler", local.scheduler_address)
    assert remote.stdout == run("a", "b", "--format", "json", "--workers", 1).stdout


def test_a_part_of_a_file_keeps_the_files_times(tmp_path, decoded):
    soundfile.write("late.wav", np.concatenate([hush(7), SAMPLES, SAMPLES]), RATE)
    row = {"audio_filepath": "late.wav", "offset": 7, "duration": len(SAMPLES) / RATE}
    (tmp_path / "list.jsonl").write_text(json.dumps(row))
    (line,) = rows(run("list.jsonl", "--format", "json").stdout)
    assert (line["t"], line["b"]) == (SAID, 7)


@pytest.mark.parametrize(
    ("name", "mark"),
    [("o.csv", "file,start"), ("o.ctm", "x 1 "), ("o.TextGrid", "ooTextFile"), ("o.html", '"rules"'), ("o.txt", "ten")],
)
def test_the_output_files_suffix_picks_the_format(name, mark, tmp_path, decoded):
    run("a", "-o", name)
    assert mark in (tmp_path / name).read_text()


def test_ctm_tells_same_named_files_apart(decoded):
    assert {line.split()[0] for line in run("a", "b/x.flac", "--format", "ctm").stdout.splitlines()} == {"a/x", "b/x"}


def test_no_two_files_share_a_ctm_id():
    names = ["a/x.wav", "b/x.wav", "b/x.flac", "b/x.wav.flac", "y.wav", "Y.wav", "z.wav", "#z", "_#z", "m t", "m_t"]
    files = [Recording(Path(name), "") for name in names]
    part = Recording(Path("z.wav"), "", offset=3.0, channel=1)
    ids = ctm_ids([*files, part])
    assert len({ids[file].lower() for file in files}) == len(files)
    assert all(len(name.split()) == 1 for name in ids.values())
    assert (ids[files[0]], ids[files[2]], ids[files[6]], ids[part]) == ("a/x", "b/x.flac", "z", "z")


@pytest.mark.skipif(not shutil.which("sctk"), reason="needs Debian's sctk")
def test_sclite_scores_a_batch_in_any_order_without_errors(tmp_path, decoded):
    seconds = len(SAMPLES) / RATE
    silence = hush(seconds)
    both = np.stack([np.concatenate([SAMPLES, SAMPLES]), np.concatenate([silence, SAMPLES])], axis=1)
    for name in ("x", "x-1"):
        soundfile.write(f"{name}.wav", both, RATE)
    parts = [("x-1", 0, 0), ("x", 1, seconds), ("x", 0, seconds), ("x", 0, 0)]
    listed = [
        {"audio_filepath": f"{name}.wav", "channel_selector": channel, "offset": start, "duration": seconds}
        for name, channel, start in parts
    ]
    write_manifest(tmp_path / "list.jsonl", listed)
    run("list.jsonl", "-o", "all.ctm")
    reference = [f"{name} {channel + 1} s {start} {start + seconds} {SAID}\n" for name, channel, start in sorted(parts)]
    (tmp_path / "all.stm").write_text("".join(reference))
    sclite = "sctk sclite -r all.stm stm -h all.ctm ctm -o rsum stdout"
    report = subprocess.run(sclite.split(), capture_output=True, text=True, check=True).stdout
    sums = next(line for line in report.splitlines() if "| Sum" in line).replace("|", " ").split()
    assert sums[1:8] == ["4", "48", "48", "0", "0", "0", "0"]  # sentences, words, right ones, and errors by kind


def test_ctm_is_in_order_of_time_where_parts_overlap(tmp_path, decoded):
    (tmp_path / "list.csv").write_text("path,offset,duration\na/x.wav,0.05,9\na/x.wav,0,9\na/x.wav,20,1\n")
    starts = [float(line.split()[2]) for line in run("list.csv", "--format", "ctm", status=1).stdout.splitlines()]
    assert len(starts) == 24 and starts == sorted(starts)


def test_ctm_names_a_kaldi_recording_as_its_references_do(tmp_path, decoded):
    soundfile.write("call.wav", np.stack([hush(len(SAMPLES) / RATE + 1)[: len(SAMPLES)], SAMPLES], axis=1), RATE)
    (tmp_path / "wav.scp").write_text("z a/x.wav\nc-A call.wav\nc-B call.wav\n")
    (tmp_path / "reco2file_and_channel").write_text("c-A sw1 A\nc-B sw1 B\nz sw2 B\n")
    lines = [line.split() for line in run("wav.scp", "--format", "ctm").stdout.splitlines()]
    assert lines == sorted(lines, key=lambda line: line[:2])
    for name in ("sw1", "sw2"):
        assert " ".join(line[4] for line in lines if line[:2] == [name, "B"]) == SAID
    assert " ".join(line[4] for line in lines if line[1] == "A") != SAID


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
def test_the_chosen_sound_track_reaches_every_reader(tmp_path, decoded, monkeypatch):
    mux = "ffmpeg -v error -i b/x.wav -i a/x.wav -map 0 -map 1 -c:a flac film.mkv"
    subprocess.run(mux.split(), check=True)
    for track in (0, 1):  # a rerun with another track is not done already
        run("film.mkv", "--track", track, "-o", "out/", "--format", "nemo")
    (row,) = read_manifest(tmp_path / "out/film.manifest")
    assert (row.text, row.track) == (SAID, 1)
    whole = [Trial(Recording(row.path, "", track=track)) for track in (0, 1)]
    assert [len(trial.samples(RATE)) for trial in whole] == [len(TURN), len(SAMPLES)]
    assert whole[0].key() != whole[1].key()
    assert "film.mkv: has no sound track 2" in run("film.mkv", "--track", 2, status=1).stderr
    assert "no sound track 2" in command("disfluency", "film.mkv", "--track", 2, code=1).stderr
    assert "no sound track 2" in command("align", "film.mkv", "go", "--dict", DICT, "--track", 2, code=1).stderr
    heard = []
    monkeypatch.setattr(audio, "read_blocks", partial(noting_track, heard, audio.read_blocks))
    run("film.mkv", "--track", 1, "-o", "film.html")
    assert heard == [1, 1]  # for the words, and for the page's audio


def noting_track(heard, read_blocks, path, track):
    heard.append(track)
    return read_blocks(path, track)


def test_a_channel_is_transcribed_alone(decoded):
    soundfile.write("call.wav", np.stack([SAMPLES[::-1], SAMPLES], axis=1), RATE)
    assert transcribe("call.wav", channel=1, **OPTIONS) == transcribe(CLIP, **OPTIONS)
    assert run("call.wav", "--channel", 1, "--format", "text").stdout.strip() == SAID
    assert "no channel 2" in run("call.wav", "--channel", 2, status=1).stderr


def test_a_batch_spans_windows_drives(tmp_path, decoded, monkeypatch):
    def folders(*names):
        return [folder.as_posix() for folder in relative_folders(list(map(PureWindowsPath, names)))]

    assert folders("C:/talks/a", "D:/", "//host/share/b") == ["C/talks/a", "D", "host-share/b"]
    assert folders("C:/talks/a", "c:/Talks/b/c") == ["a", "b/c"]
    monkeypatch.setattr(os.path, "relpath", lambda path, start: ntpath.relpath(f"C:{path}", f"D:{start}"))
    for _ in range(2):
        run("a", "-o", "out/")
    assert len(decoded) == 1 and list(outputs(tmp_path / "out")) == ["x.jsonl"]


def test_a_rerun_notices_an_upgrade_of_any_shipped_model(tmp_path, decoded, monkeypatch):
    (tmp_path / "models").mkdir()
    monkeypatch.setattr(resume, "default_model_path", lambda: tmp_path / "models" / "en-us.npz")
    for weights in ("old", None, "newer"):
        if weights:
            (tmp_path / "models" / "other.npz").write_text(weights)
        run("a", "-o", "out/")
    assert len(decoded) == 2


def test_a_rerun_does_only_what_is_missing_or_stale(tmp_path, decoded):
    def redone(*arguments):
        decoded.clear()
        run("a", "b", "-o", "out", *arguments)
        return len(decoded)

    assert redone() == 3
    first = outputs(tmp_path / "out")
    assert sorted(rows(text)[0]["file"] for text in first.values()) == ["a/x.wav", "b/x.flac", "b/x.wav"]
    assert redone() == 0
    (tmp_path / "out/a/x.jsonl").unlink()
    with (tmp_path / "out/.sphinx-confidence-ledger").open("a") as record:
        record.write('\n{"source": "cut sh')
    assert redone() == 1
    assert outputs(tmp_path / "out") == first
    soundfile.write("b/x.wav", SAMPLES, RATE)
    assert redone() == 1
    assert redone("--accept", 0.99) == 3
    assert outputs(tmp_path / "out").keys() == first.keys()


def test_a_folder_never_loses_another_recordings_output_or_the_users_file(tmp_path, decoded):
    (tmp_path / "a/x.txt").write_text("my notes")
    for path in ("a/x.wav", "b/x.flac", "a/x.wav"):
        run(path, "-o", "a", "--format", "text")
    assert (tmp_path / "a/x.txt").read_text() == "my notes"
    assert len(list(tmp_path.glob("a/x-*.txt"))) == 2


def test_an_edited_output_is_left_and_named_until_it_is_forced(tmp_path, decoded):
    run("a", "-o", "out/", "--format", "text")
    mine = tmp_path / "out/x.txt"
    written, times = mine.read_text(), mine.stat()
    mine.write_text(written.upper())
    os.utime(mine, ns=(times.st_atime_ns, times.st_mtime_ns))  # neither its size nor its time gives it away
    for options in ((), ("--accept", 0.99)):
        done = run("a", "-o", "out/", "--format", "text", *options)
        assert f"{Path('out/x.txt')}: it has been edited" in done.stderr and "--overwrite" in done.stderr
    assert outputs(tmp_path / "out") == {"x.txt": written.upper()} and len(decoded) == 1
    for _ in range(2):
        run("a", "-o", "out/", "--format", "text", "--overwrite")
    assert outputs(tmp_path / "out") == {"x.txt": written} and len(decoded) == 2


def test_a_file_that_appears_during_the_run_is_left(tmp_path, decoded, monkeypatch):
    def meanwhile(*job):
        (tmp_path / "out/x.jsonl").write_text("mine")
        return real(*job)

    real = jobs_module.decode
    monkeypatch.setattr(jobs_module, "decode", meanwhile)
    assert "x.jsonl: it was not written by" in run("a", "-o", "out/").stderr
    assert outputs(tmp_path / "out") == {"x.jsonl": "mine"}


def test_overwrite_takes_the_name_of_a_users_file_but_not_of_an_input(tmp_path, decoded):
    (tmp_path / "a/x.csv").write_text(listing := "path\nx.wav\n")
    assert "x.csv: it was not written by" in run("a", "-o", "a", "--format", "csv").stderr
    assert "x.csv: it is an input" in run("a/x.csv", "-o", "a", "--format", "csv", "--overwrite").stderr
    assert (tmp_path / "a/x.csv").read_text() == listing
    run("a", "-o", "a", "--format", "csv", "--overwrite")
    assert [path.read_text()[:10] for path in tmp_path.glob("a/*.csv")] == ["file,start"]


def test_a_corrected_list_of_unknown_words_survives_a_rerun(tmp_path, decoded):
    run("a", "-o", "out/", "--oov-list", "new.dict")
    (tmp_path / "new.dict").write_text(mine := "gofer G OW F ER\n")
    assert "new.dict: it has been edited" in run("a", "-o", "out/", "--oov-list", "new.dict").stderr
    assert (tmp_path / "new.dict").read_text() == mine


def test_a_folder_in_use_is_refused(tmp_path, decoded):
    with resume.locked_resume_log(tmp_path / "out", [], overwrite=False):
        assert "out: another run" in run("a", "-o", "out/", "--overwrite", status=1).stderr
    assert not decoded
    run("a", "-o", "out/")


@pytest.mark.parametrize(("output", "named"), [("all.jsonl", "all.jsonl"), ("out/", "x.jsonl")])
def test_a_full_disk_names_the_path(output, named, tmp_path, decoded, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert f"{named}: cannot be written (No space" in run("a", "-o", output, status=1).stderr
    assert not [*tmp_path.rglob("*.part"), *tmp_path.rglob(named)]
    run("a", "-o", output)
    assert len(list(tmp_path.rglob(named))) == 1


def test_a_recording_that_fails_halfway_leaves_nothing(tmp_path, decoded, monkeypatch):
    def failing(decoder, stretch):
        if stretch.start > 20:
            raise RuntimeError("no luck")
        return real(decoder, stretch)

    real = jobs_module.decode
    monkeypatch.setattr(jobs_module, "decode", failing)
    soundfile.write("long.wav", np.concatenate([SAMPLES, hush(30), SAMPLES, hush(2), SAMPLES]), RATE)
    assert "long.wav, from 3" in run("long.wav", "a", "-o", "all.jsonl", status=1, task=DICTATION).stderr
    assert [row["file"] for row in rows((tmp_path / "all.jsonl").read_text())] == ["a/x.wav"]
    run("gone.wav", "-o", "all.jsonl", status=1)
    assert (tmp_path / "all.jsonl").stat().st_size


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
def test_a_killed_batch_resumes(tmp_path, decoded):
    os.mkfifo("z.wav")  # nobody writes to it, so the batch cannot finish
    for number in range(3):
        shutil.copy(CLIP, f"b/y{number}.wav")
    line = [sys.executable, "-m", "sphinx_confidence", "transcribe", *TASK, "a", "b", "z.wav", "-o", "out/"]
    with subprocess.Popen([*line, "--workers", "1"]) as batch, open("z.wav", "wb"):  # noqa: PTH123
        batch.kill()
    survivors = outputs(tmp_path / "out")
    assert 0 < len(survivors) < 6
    run("a", "b", "-o", "out/")
    assert len(decoded) == 6 - len(survivors)
    assert len(outputs(tmp_path / "out")) == 6
    assert survivors.items() <= outputs(tmp_path / "out").items()


def test_the_list_of_unknown_words_is_whole_after_a_resume(tmp_path, decoded, monkeypatch):
    real, region = jobs_module.decode, OovRegion(0.2, 0.6, 0, 1, ("G", "OW", "F", "ER"), 0.4)
    monkeypatch.setattr(jobs_module, "decode", lambda *job: replace(real(*job), oov_regions=(region,)))
    run("a", "-o", "out/", "--flag-oov")
    done = run("a", "b/x.flac", "-o", "out/", "--oov-list", "new.dict")
    assert len(decoded) == 2
    entry, heading, first, second = (tmp_path / "new.dict").read_text().splitlines()
    assert entry == "gopher\tG OW F ER" and entry in done.stderr
    assert heading == "##     probability 0.64, 2 times"
    assert first == f"##     {Path('a/x.wav')} at 0:00.2  [go forward] ten meters and then" and "x.flac" in second
    run("a", "b/x.flac", "-o", "out/", "--oov-list", "new.dict", "--oov-threshold", "0.7")
    assert len(decoded) == 2 and (tmp_path / "new.dict").read_text().startswith("## gopher")


def test_split_gives_each_command_of_a_short_file_its_own_result(tmp_path, decoded):
    soundfile.write("two.wav", np.concatenate([hush(2), SAMPLES, hush(1), SAMPLES]), RATE)
    (tmp_path / "list.csv").write_text("path,offset\ngone.wav,0\ntwo.wav,1.5\n")
    done = run("list.csv", "--split", "--format", "json", status=1)
    first, second = rows(done.stdout)
    assert "list.csv:2: " in done.stderr and first["t"] == second["t"] == SAID
    assert first["w"][0]["b"] == pytest.approx(2.2, abs=0.2)
    for arguments, count in (((), 1), (("--split",), 2)):  # a rerun with --split is not done already
        run("two.wav", "-o", "out/", *arguments)
        assert len(rows((tmp_path / "out/two.jsonl").read_text())) == count


def test_standard_input_gives_results_before_it_ends():
    pcm = soxr.resample(np.concatenate([SAMPLES, hush(1.5)]), RATE, 48000).tobytes()
    line = [sys.executable, "-m", "sphinx_confidence", "transcribe", *TASK, "-", "--rate=48000", "--format=json"]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(pcm + pcm[:1])
        process.stdin.flush()
        first = json.loads(process.stdout.readline())
        second = json.loads(process.communicate(pcm[1:], timeout=60)[0])
    assert first["t"] == second["t"] == SAID
    assert second["w"][1]["b"] - first["w"][1]["b"] == pytest.approx(len(pcm) / 96000, abs=0.05)


def test_settings_reach_the_decoder_with_their_types(decoded):
    task = ("--dict", DICT, "--lm", LM, "-c", "bestpath=no", "-c", "-lw=7", "-c", "remove_noise=false")
    done = run("a", "--format", "json", task=task)
    assert {word["p"] for word in rows(done.stdout)[0]["w"]} == {1}  # no lattice, so no posteriors
    assert "sets remove_noise to True" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a -c beem=1", "Did you mean beam?"),
        ("a -c beam=wide", "not a valid float"),
        ("a -c lm=", "nothing to search for"),
        ("a -c beam", "KEY=VALUE"),
        ("a --keyphrase go --grammar odd.gram", "only one of jsgf and keyphrase"),
        ("a --keyphrase зорп", "lacks 'зорп'"),
        ("a --kws odd.kws", "odd.kws:3: the threshold is 'low'"),
        ("a --grammar odd.gram", "odd.gram:1: the rule <zorp> is not defined"),
        ("a --grammar odd.kws", "odd.kws:1: did not expect '#'"),
        ("a --model b", "b/mdef is missing"),
        ("a --keyphrase go -c samprate=8000", "samprate/2"),
        ("a --keyphrase go --rate 8000", "standard input"),
        ("a - --keyphrase go", "goes alone"),
        ("- --keyphrase go", "not raw samples"),
        ("empty --keyphrase go", "holds no audio"),
        ("a b --keyphrase go --format html", "Add -o FOLDER/"),
        ("--keyphrase go --format json -o a/x.wav b/x.wav", "named like an audio file"),
        ("list.csv --keyphrase go -o b/../list.csv", "is an input"),
        ("a --keyphrase go -o o.txt --oov-list b/../O.txt", "two outputs"),
        ("a --keyphrase go -o out/ --oov-list out/x.jsonl", "two outputs"),
    ],
)
def test_bad_input_names_its_cause(arguments, message, tmp_path):
    (tmp_path / "odd.gram").write_text("#JSGF V1.0; grammar odd; public <odd> = go <zorp>;")
    (tmp_path / "odd.kws").write_text("# a comment\ngo forward /1e-20/\r\nzorp /low/\n")
    (tmp_path / "list.csv").write_text("path,text\na/x.wav,go\n")
    (tmp_path / "empty").mkdir()
    done = CliRunner().invoke(main, ["transcribe", "--dict", DICT, *arguments.split()], input=CLIP.read_bytes())
    assert done.exit_code
    assert message in done.stderr


def test_one_short_recording_starts_no_worker_and_gives_what_a_worker_would(monkeypatch):
    in_workers = command("transcribe", *TASK, "a/x.wav", "b/x.wav", "--format", "json").stdout.splitlines()
    monkeypatch.setattr(workers, "Worker", None)
    assert command("transcribe", *TASK, "a/x.wav", "--format", "json").stdout.splitlines() == in_workers[:1]
