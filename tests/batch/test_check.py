"""`check`, and `align` on a folder. The speech is the synthetic example clip."""

import csv
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from sphinx_confidence.batch import check, pool
from sphinx_confidence.batch import jobs as jobs_module
from sphinx_confidence.batch.workers import Outcome, attempt
from sphinx_confidence.formats.manifests import read_manifest
from sphinx_confidence.records import ExtraSpeech, Phone, Result, Verdict, Word

from support.material import command, write_manifest
from support.robot_task import CLIP, DICT, RATE, SAID, SAMPLES, hush

WRONG = "turn right at the house and then go ten meters forward"


@pytest.fixture(autouse=True)
def clips(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("set/clips").mkdir(parents=True)
    for name in "ab":
        shutil.copy(CLIP, f"set/clips/{name}.wav")


@pytest.fixture
def aligned(monkeypatch):
    """Lists the texts that get aligned, by a stand-in in this process that accepts all but those with "bad"."""
    texts = []

    def align(audio, text, **_):
        texts.append(text)
        verdict = Verdict.REJECT if "bad" in text.lower() else Verdict.ACCEPT
        return Result((Word(text, 0, 1, confidence=0.5, verdict=verdict),), end=2, verdict=verdict)

    def run_locally(function, jobs, _):
        for job in jobs:
            yield Outcome(job, *attempt(function, job))

    monkeypatch.setattr(jobs_module, "align", align)
    monkeypatch.setattr(pool, "run_locally", run_locally)
    return texts


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")


def reasons():
    return list(csv.DictReader(Path("out/reasons.csv").read_text(encoding="utf-8").splitlines()))


def contents(rows):
    return [(row.path.resolve(), row.text, row.speaker, row.offset, row.duration, row.channel) for row in rows]


def test_true_rows_are_kept_and_the_others_get_their_reasons():
    left = np.concatenate([hush(11), SAMPLES, SAMPLES])
    soundfile.write("set/call.flac", np.stack([left[::-1], left], axis=1), RATE)
    part = {"offset": 11, "duration": len(SAMPLES) / RATE, "channel_selector": 1}
    rows = [
        {"audio_filepath": "clips/a.wav", "text": SAID, "mood": ["calm", 2]},
        {"audio_filepath": "clips/b.wav", "text": WRONG},
        {"audio_filepath": "gone.wav", "text": "=1+1"},
        {"audio_filepath": "call.flac", "text": SAID, **part},
        {"audio_filepath": "clips/a.wav", "text": ""},
    ]
    write_manifest(Path("set/all.jsonl"), rows)
    done = command("check", "set/all.jsonl", "-o", "out", "--dict", DICT, "--accept", 0.5, "--reject", 0.1, code=1)
    assert "Kept 2 of 5" in done.stdout and "all.jsonl:3" in done.stderr
    moved = [row | {"audio_filepath": str(Path("set", row["audio_filepath"]).resolve())} for row in rows]
    assert list(map(json.loads, Path("out/kept.jsonl").read_text().splitlines())) == [moved[0], moved[3]]
    wrong, gone, empty = reasons()
    assert wrong["row"] == "set/all.jsonl:2" and any(word in wrong["reason"] for word in ("right", "house", "extra"))
    assert "No such file" in gone["reason"] and gone["text"] == "'=1+1"
    assert empty["reason"] == "the text has no words"
    summary = json.loads(Path("out/summary.json").read_text())
    assert (summary["kept"], summary["dropped"], summary["failed"]) == (2, 3, 1)
    assert summary["kept_seconds"] == pytest.approx(2 * len(SAMPLES) / RATE, abs=0.1)


def test_a_reason_names_the_worst_faults_first():
    def word(text, start, confidence, verdict, **fields):
        return Word(text, start, start + 0.3, confidence=confidence, verdict=Verdict(verdict), **fields)

    good = word("go", 0, 0.9, "accept")
    words = (
        good,
        word("to", 1, 0.6, "confirm"),
        word("zorp", 2, 0.1, "reject", mark="unknown", written="Zorp,"),
        *[word(text, 3, 0, "reject", mark="skipped") for text in ("right", "now")],
    )
    result = Result(words, end=5, extra_speech=(ExtraSpeech(4, 4.5, ("OW", "K", "EY")),))
    assert check.row_check_of(result).reason.split("; ") == [
        "extra speech from 4.00 to 4.50 s (OW K EY)",
        'not spoken: "right now"',
        'doubtful word: "Zorp," at 2.00 s (0.10, not in the dictionary)',
        'doubtful word: "to" at 1.00 s (0.60)',
    ]
    heard = Phone("N", 1, 1.3, 100, 129, 0.2, 0, 0, 0, (), (), heard="F")
    sure = (word("go", 0.5, 0.99, "accept"), word("on", 1, 0.99, "accept", phones=(heard,)))
    unsure = check.row_check_of(Result(sure, end=1.3, confidence=0.628, verdict=Verdict.CONFIRM))
    assert not unsure.kept and "0.99" not in unsure.reason
    assert 'listen to "on" at 1.00 s (heard F for N, may be cut off)' in unsure.reason
    assert "--accept 0.62 keeps it" in unsure.reason


@pytest.mark.parametrize(
    ("manifest", "files", "kept", "expected"),
    [
        (
            "set/all.csv",
            {"set/all.csv": 'Title\nAge;Path;Text\n7;clips/a.wav;"a;\nb"\n\n8;clips/b.wav;bad\n09;clips/b.wav;x\n'},
            "kept.csv",
            {"kept.csv": 'Age;Path;Text\n7;{clips}/a.wav;"a;\nb"\n09;{clips}/b.wav;x\n'},
        ),
        (
            "set/train.tsv",
            {"set/train.tsv": 'path\tsentence\tvotes\na.wav\t"Go," he said\t2\nb.wav\tbad\t1\n'},
            "kept.tsv",
            {"kept.tsv": 'path\tsentence\tvotes\n{clips}/a.wav\t"Go," he said\t2\n'},
        ),
        (
            "set/all.json",
            {
                "set/all.json": '{"audio_file": "clips/a.wav", "text_filepath": "a.txt", "x": "é"}\n'
                '{"audio_filepath": "clips/b.wav", "text": "bad"}',
                "set/a.txt": "go",
            },
            "kept.json",
            {"kept.json": '{"audio_file": "{clips}/a.wav", "text_filepath": "{set}/a.txt", "x": "é"}\n'},
        ),
        (
            "set",
            {
                "set/wav.scp": "a clips/a.wav\nb clips/b.wav\n",
                "set/segments": "a1 a 0 1\na2 a 1 2 0\nb1 b 0 1\n",
                "set/text": "a1 go [noise]\na2 on\nb1 bad\n",
                "set/utt2spk": "a1 ann\na2 ann\nb1 bob\n",
                "set/spk2gender": "ann f\nbob m\n",
            },
            "kept",
            {
                "kept/wav.scp": "a {clips}/a.wav\n",
                "kept/text": "a1 go [noise]\na2 on\n",
                "kept/spk2utt": "ann a1 a2\n",
                "dropped/spk2gender": "bob m\n",
            },
        ),
        (
            "set/wav.scp",
            {"set/wav.scp": "a clips/a.wav\nb clips/b.wav\n", "set/text": "a go\nb bad\n"},
            "kept",
            {"dropped/wav.scp": "b {clips}/b.wav\n"},
        ),
        (
            "set/etc/x.fileids",
            {"set/etc/x.fileids": "a\nb\n", "set/etc/x.transcription": "<s> go </s> (a)\n\n<s> bad </s> (b)\n"},
            "kept.fileids",
            {"kept.fileids": "a\n", "dropped.transcription": "<s> bad </s> (b)\n"},
        ),
        ("set", {"set/clips/1-2.trans.txt": "a GO\nb BAD\n"}, "kept.jsonl", {}),
        (
            "set/metadata.csv",
            {"set/metadata.csv": 'a|"Go, 2|"Go, two\nb|bad|bad\n', "set/wavs/a.wav": "", "set/wavs/b.wav": ""},
            "kept.csv",
            {"kept.csv": 'a|"Go, 2|"Go, two\n'},
        ),
    ],
)
def test_rows_keep_their_format_and_fields_and_read_back(manifest, files, kept, expected, aligned):
    write(files)
    if manifest.endswith("fileids"):
        Path("set/clips").rename("set/wav")
    rows = read_manifest(Path(manifest))
    command("check", manifest, "-o", "set/out")
    for name, text in expected.items():
        whole = text.replace("{clips}", "{set}/clips").replace("{set}", str(Path("set").resolve()))
        assert Path("set/out", name).read_text(encoding="utf-8") == whole
    for name, is_bad in [(kept, False), (kept.replace("kept", "dropped"), True)]:
        chosen = [row for row in rows if ("bad" in row.text.lower()) == is_bad]
        assert contents(read_manifest(Path("set/out", name))) == contents(chosen)


def test_a_rerun_checks_only_what_changed(aligned):
    def redone(text, *options):
        aligned.clear()
        write({"set/all.csv": f"path,text\n{text}"})
        command("check", "set/all.csv", "-o", "out", *options)
        return aligned

    assert redone("clips/a.wav,go\nclips/b.wav,bad\n") == ["go", "bad"]
    assert redone("clips/b.wav,new\nclips/a.wav,go\nclips/b.wav,bad\n") == ["new"]
    assert [(row["row"], row["verdict"]) for row in reasons()] == [("set/all.csv:4", "reject")]
    os.utime("set/clips/a.wav", (0, 0))
    assert redone("clips/a.wav,go\nclips/b.wav,bad\n") == ["go"]
    assert redone("clips/a.wav,go\nclips/b.wav,bad\n", "--channel", 0) == ["go", "bad"]


def test_check_replaces_no_file_of_the_users(aligned):
    write({"set/all.csv": "path,text\nclips/a.wav,go\n", "mine/summary.json": "mine"})
    write_manifest(Path("set/all.jsonl"), [{"audio_filepath": "clips/a.wav", "text": "go"}])
    assert "not written by" in command("check", "set/all.csv", "-o", "mine", code=1).stderr
    assert not aligned
    command("check", "set/all.csv", "-o", "set")
    assert Path("set/kept.csv").read_text() == Path("set/all.csv").read_text()
    assert "is an input" in command("check", "set/kept.csv", "-o", "set", code=1).stderr
    assert "another manifest" in command("check", "set/all.jsonl", "-o", "set", code=1).stderr


def test_check_leaves_an_edited_result_until_it_is_forced(aligned):
    write({"set/all.csv": "path,text\nclips/a.wav,go\n", "set/all.tsv": "path\ttext\nclips/a.wav\tgo\n"})
    command("check", "set/all.csv", "-o", "out")
    write({"out/kept.csv": "mine"})
    assert "kept.csv: has been edited" in command("check", "set/all.csv", "-o", "out", code=1).stderr
    command("check", "set/all.tsv", "-o", "out", "--overwrite")
    assert Path("out/kept.csv").read_text() == "mine" and not Path("out/dropped.csv").exists()
    command("check", "set/all.csv", "-o", "out", "--overwrite")
    assert "go" in Path("out/kept.csv").read_text() and aligned == ["go"]
    assert "is an input" in command("check", "out/kept.csv", "-o", "out", "--overwrite", code=1).stderr


@pytest.mark.parametrize(
    ("files", "kept", "channels"),
    [
        ({"set/m.csv": "path,text,age\nclips/a.wav,go\n"}, "kept.csv", [1]),
        ({"set/m.csv": "Channel,path,text\nleft,clips/a.wav,go\n,clips/a.wav,on\n"}, "kept.csv", [0, 1]),
        ({"set/m.json": '{"audio_file": "clips/a.wav", "text": "go"}'}, "kept.json", [1]),
        ({"set/m.json": '{"audio_file": "clips/a.wav", "text": "go", "channel_selector": [0]}'}, "kept.json", [0]),
        ({"set/wav.scp": "a clips/a.wav", "set/text": "a go"}, "kept", [1]),
        (
            {"set/wav.scp": "a clips/a.wav", "set/text": "u go\nv on", "set/segments": "u a 0 1 0\nv a 1 2"},
            "kept",
            [0, 1],
        ),
        ({"set/clips/1-2.trans.txt": "a GO"}, "kept.jsonl", [1]),
    ],
)
def test_a_kept_row_names_the_channel_that_was_checked(files, kept, channels, aligned):
    write(files)
    soundfile.write("set/clips/a.wav", np.stack([SAMPLES, SAMPLES], axis=1), RATE)
    command("check", next(iter(files)), "-o", "out", "--channel", 1)
    assert [row.channel for row in read_manifest(Path("out", kept))] == channels


@pytest.mark.parametrize(
    "files", [{"m.csv": "path,text\na.mkv,go"}, {"m.json": '{"audio_file": "a.mkv", "text": "go"}'}]
)
def test_a_kept_row_names_the_sound_track_that_was_checked(files, aligned):
    write(files)
    (name,) = files
    command("check", name, "-o", "out", "--track", 1, "--channel", 0)
    assert [(row.channel, row.track) for row in read_manifest(Path("out/kept").with_suffix(name[1:]))] == [(0, 1)]


def test_a_channel_is_refused_where_the_kept_rows_could_not_name_it(aligned):
    write({"set/metadata.csv": "clips/a|go"})
    assert "cannot name a channel" in command("check", "set/metadata.csv", "-o", "out", "--channel", 1, code=1).stderr
    assert not aligned


@pytest.mark.parametrize(
    ("name", "absent"),
    [
        ("align", "--jsgf"),
        ("check", "--keyphrase"),
        ("check", "--flag-oov"),
        ("calibrate", "--accept"),
        ("train", "--reject"),
    ],
)
def test_help_lists_only_the_options_that_apply(name, absent):
    listed = command(name, "--help").stdout
    assert "--dict" in listed and absent not in listed


def test_align_never_writes_over_the_texts_that_it_reads(aligned):
    write({"set/clips/a.lab": "one", "set/clips/b.lab": "two"})
    command("align", "set", "-o", "set/clips", "--format", "text")
    Path("set/clips/a.lab").unlink()
    write({"set/clips/a.txt": (mine := "One!\r\n")})
    assert (
        "a.txt: it is an input" in command("align", "set", "-o", "set/clips", "--format", "text", "--overwrite").stderr
    )
    assert Path("set/clips/a.txt").read_bytes() == mine.encode()


def test_align_takes_a_folder_with_texts_beside_the_audio():
    shutil.copy(CLIP, "set/c.wav")
    write({"set/clips/a.lab": SAID, "set/clips/a.txt": "notes", "set/clips/b.txt": SAID.upper()})
    done = command("align", "set", "-o", "out", "--dict", DICT, "--workers", 1, code=1)
    assert "c.wav: has no text" in done.stderr and "1 of 3" in done.stderr
    assert [json.loads(Path("out", name).read_text())["t"].lower() for name in ("a.jsonl", "b.jsonl")] == [SAID, SAID]


def test_align_takes_subtitles_beside_the_audio_and_never_writes_over_them():
    Path("film").mkdir()
    shutil.copy(CLIP, "film/a.wav")
    write({"film/a.srt": (old := f"1\n00:00:07,000 --> 00:00:09,000\n{SAID}\n")})
    arguments = "align", "film", "--dict", DICT, "--format", "srt", "--overwrite", "-o"
    command(*arguments, "out")
    retimed = Path("out/a.srt").read_text()
    assert "go forward" in retimed and "00:00:07" not in retimed
    assert "is an input" in command(*arguments, "film").stderr and Path("film/a.srt").read_text() == old
    write({"film/a.vtt": "WEBVTT\n"})
    assert "both an .srt and a .vtt" in command(*arguments, "out", code=1).stderr


def test_align_resumes_and_notices_an_edited_text(aligned):
    write({"set/clips/a.lab": "one", "set/clips/b.txt": "two"})
    for text in ("two", "two", "three"):
        write({"set/clips/b.txt": text})
        command("align", "set", "-o", "set/clips", "--format", "text")
    assert aligned == ["one", "two", "three"]
    write({"set/clips/a.lab": "0 1200 sil\n1200 5000 one\n"})
    assert "labels with times" in command("align", "set", code=1).stderr


def test_align_keeps_each_text_that_a_manifest_has_for_one_file(aligned):
    write({"set/all.csv": "path,text\nclips/a.wav,one\nclips/a.wav,two\n"})
    command("align", "set/all.csv", "-o", "out", "--format", "text")
    assert sorted(path.read_text().strip() for path in Path("out").glob("*.txt")) == ["one", "two"]
