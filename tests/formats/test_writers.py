import csv
import io
import json
import math
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from praatio.textgrid import openTextgrid

from sphinx_confidence.formats.files import atomic_write
from sphinx_confidence.formats.outputs import WRITERS, format_for
from sphinx_confidence.formats.recording import Event, Transcript
from sphinx_confidence.records import (
    Alternative,
    Explanation,
    ExtraSpeech,
    FiredRule,
    InputError,
    Mode,
    OovRegion,
    Phone,
    Reason,
    Result,
    Sentence,
    Tag,
    Verdict,
    Word,
)

HELLO = Path(__file__).parents[2] / "examples/hello.wav"
PHONES = (
    Phone("G", 0.2, 0.3, 20, 29, 0.9, 0.5, 0.4, 0.3, (), ()),
    Phone("OW", 0.3, 0.5, 30, 49, None, 1, 1, 1, (), ()),
)
WHY = Explanation((FiredRule("lsr is low", 0.8, 0.3),), (Reason("lsr", "fit to the sound", -2.5, -1.25),))
RESULTS = (
    Result(
        (
            Word("go", 0.2, 0.5, 0.75, np.float32(0.95), Verdict.ACCEPT, phones=PHONES),
            Word("for", 0.5, 0.9, 0.5, 0.6, Verdict.CONFIRM, lsr=-math.inf, explanation=WHY),
            Word("ward", 0.9, 1.2, 0.1, 0.1, Verdict.REJECT, oov=np.True_, oov_score=0.7),
        ),
        start=0.1,
        end=1.3,
        prob=0.25,
        confidence=0.05,
        oov_regions=(OovRegion(0.9, 1.2, 2, 2, ("W", "ER", "D"), 0.7),),
    ),
    Result(
        (
            Word("ten", 2.0, 2.0, None, 0.0, Verdict.REJECT, mark="skipped"),
            Word('"café"', 2.0, 2.4, confidence=math.nan),
            Word("[red]", 2.4, 2.9, None, 0.2, Verdict.REJECT),
        ),
        start=2.0,
        end=3.0,
        confidence=None,
        verdict=None,
    ),
)
SOUNDS = (
    replace(PHONES[0], confidence=0.2, heard="N"),
    replace(PHONES[1], confidence=0.8, heard="AO"),  # probably right all the same
    replace(PHONES[1], name="Z", start=0.5, end=0.6, confidence=0.1, heard=""),
)
OTHERS = (Alternative("right", 0.3), Alternative("", 0.05))
COMMAND = Result(
    (
        Word("goes", 0.2, 0.6, None, 0.9, Verdict.ACCEPT, phones=SOUNDS, alternatives=OTHERS[1:], written="Goes,"),
        Word("left", 1.0, 1.4, None, 0.6, Verdict.CONFIRM, alternatives=OTHERS),
    ),
    end=2.0,
    mode=Mode.GRAMMAR,
    verdict=Verdict.CONFIRM,
    tags=(Tag("=left", 1, 1, 0.6), Tag("done", 2, 1)),
    alternatives=(Sentence("goes right", (Tag("right", 1, 1),), 0.3),),
    extra_speech=(ExtraSpeech(0.6, 1.0, ("N", "AA", "T")), ExtraSpeech(1.5, 1.9, ())),
)
EVENTS = {
    "events": [Event("block", 0.1, 0.4, 0.8), Event("word_repetition", 0.3, 0.9, 0.5, "go")],
    "summary": {"events_per_minute": 40.0, "speaking_rate": math.nan},
}


def written(kind, results=RESULTS, name="hello.wav", **fields):
    out = io.StringIO()
    WRITERS[kind].write(Transcript(HELLO, name, iter(results), **fields), out)
    return WRITERS[kind].header + out.getvalue()


def json_lines(**options):
    return [json.loads(line, parse_constant=pytest.fail) for line in written("json", **options).splitlines()]


def tiers(folder, **options):
    (folder / "a.TextGrid").write_text(written("textgrid", **options), encoding="utf-8")
    grid = openTextgrid(str(folder / "a.TextGrid"), includeEmptyIntervals=False, reportingMode="error")
    assert grid.maxTimestamp == pytest.approx(3.47)  # the length of the audio
    return {tier.name: [tuple(entry) for entry in tier.entries] for tier in grid.tiers}


def test_json_has_the_short_keys_and_our_own():
    first, second = json_lines()
    assert [first[key] for key in ("b", "d", "p", "t", "file")] == [0.1, 1.2, 0.25, "go for ward", "hello.wav"]
    go, doubtful, oov = first["w"]
    assert [go[key] for key in ("b", "d", "p", "t", "confidence", "verdict")] == [0.2, 0.3, 0.75, "go", 0.95, "accept"]
    assert [(phone["t"], phone["confidence"]) for phone in go["phones"]] == [("G", 0.9), ("OW", None)]
    assert (doubtful["lsr"], doubtful["explanation"]["reasons"][0]["effect"]) == (None, -1.25)
    assert (oov["oov"], first["oov_regions"][0]["phones"]) == (True, ["W", "ER", "D"])
    assert (second["w"][0]["mark"], second["w"][1]["confidence"]) == ("skipped", None)
    assert "events" not in second


@pytest.mark.parametrize("results", [RESULTS, ()])
def test_json_ends_with_events_and_summary(results):
    last = json_lines(results=results, **EVENTS)[-1]
    assert last["events"][1] == {"type": "word_repetition", "start": 0.3, "end": 0.9, "confidence": 0.5, "word": "go"}
    assert last["summary"] == {"events_per_minute": 40.0, "speaking_rate": None}


def test_textgrid_reads_back(tmp_path):
    grid = tiers(tmp_path, **EVENTS)
    assert [label for *_, label in grid["words"]] == ["go", "for", "ward", '"café"', "[red]"]
    assert [label for *_, label in grid["confidence"]] == ["0.95", "0.60", "0.10", "-", "0.20"]
    assert grid["phones"] == [(0.2, 0.3, "G"), (0.3, 0.5, "OW")]
    assert grid["oov"] == [(0.9, 1.2, "W ER D")]
    assert grid["marks"] == [(2.0, "skipped: ten")]
    assert grid["events"] + grid["events 2"] == [(0.1, 0.4, "block (0.80)"), (0.3, 0.9, "word repetition: go (0.50)")]


def test_json_has_tags_alternatives_extra_speech_and_sounds():
    (line,) = json_lines(results=[COMMAND])
    assert line["tags"][0] == {"text": "=left", "first": 1, "last": 1, "confidence": 0.6}
    right = {"text": "right", "first": 1, "last": 1, "confidence": None}
    assert line["alternatives"] == [{"text": "goes right", "tags": [right], "probability": 0.3}]
    assert line["extra_speech"][0] == {"b": 0.6, "d": 0.4, "phones": ["N", "AA", "T"]}
    goes, left = line["w"]
    assert (goes["written"], [phone["heard"] for phone in goes["phones"]]) == ("Goes,", ["N", "AO", ""])
    assert left["alternatives"] == [{"word": "right", "probability": 0.3}, {"word": "", "probability": 0.05}]


def test_the_table_shows_what_else_may_have_been_said():
    lines = [" ".join(line.split()) for line in written("table", [COMMAND]).strip().splitlines()]
    assert lines[2:6] + lines[7:] == [
        "0.20 0.60 goes 0.90 accept heard N for G, no Z",
        "0.60 1.00 extra speech, sounds like N AA T",
        "1.00 1.40 left 0.60 confirm or right 0.30, (nothing) 0.05",
        "1.50 1.90 extra speech",
        "tag {=left} 0.60: left",
        "tag {done} -",
        'or "goes right" 0.30',
    ]
    assert "goes right" not in written("table", [replace(COMMAND, verdict=Verdict.ACCEPT)])
    assert "extra speech" in written("table", [replace(COMMAND, words=(), tags=())])


def test_csv_and_textgrid_have_the_details(tmp_path):
    goes, left = csv.DictReader(io.StringIO(written("csv", [COMMAND])))
    assert (goes["written"], goes["heard"], goes["tags"]) == ("Goes,", "N for G, no Z", "")
    assert (left["alternatives"], left["tags"]) == ("right 0.30, (nothing) 0.05", "'=left")
    grid = tiers(tmp_path, results=[COMMAND])
    assert grid["heard"] == [(0.2, 0.3, "N for G"), (0.5, 0.6, "no Z")]
    assert grid["alternatives"] + grid["tags"] == [(1.0, 1.4, "right 0.30, (nothing) 0.05"), (1.0, 1.4, "=left")]
    assert grid["extra speech"] == [(0.6, 1.0, "N AA T"), (1.5, 1.9, "?")]


def test_silence(tmp_path):
    assert tiers(tmp_path, results=[Result()]) == {"words": [], "confidence": [], "phones": []}
    assert [(line["t"], line["verdict"]) for line in json_lines(results=[])] == [("", "reject")]
    assert (written("text", []), written("ctm", []), written("csv", []).count("\n")) == ("\n", "", 1)
    assert written("table", [Result()]).split() == ["hello.wav", "(no", "words)"]


def test_csv_has_a_row_for_each_word():
    rows = list(csv.DictReader(io.StringIO(written("csv"))))
    assert [row["confidence"] for row in rows] == ["0.95", "0.6", "0.1", "0.0", "", "0.2"]
    assert [rows[2][key] for key in ("word", "end", "verdict", "oov_score")] == ["ward", "1.2", "reject", "0.7"]
    assert (rows[3]["mark"], rows[4]["word"]) == ("skipped", '"café"')


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "a\r=1", "a;=1"])
@pytest.mark.parametrize("separator", ",;")
def test_csv_holds_no_formula(text, separator):
    table = written("csv", [Result((Word(text, 0, 1, written=text, alternatives=(Alternative(text, 1),)),))], name=text)
    cells = [cell for row in csv.reader(io.StringIO(table), delimiter=separator) for cell in row]
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]


def test_text_marks_doubt():
    assert written("text") == 'go [for?] [ward: oov]\n[ten: skipped] ["café": unscored] [[red]??]\n'


def test_table_is_plain_in_a_pipe_and_coloured_on_a_terminal(monkeypatch):
    for name in ("FORCE_COLOR", "NO_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    plain = written("table", name="a\x1b[2J.wav", **EVENTS)
    lines = [" ".join(line.split()) for line in plain.splitlines()]
    assert "\x1b" not in plain
    assert lines[3:8] == [
        "0.50 0.90 for 0.60 confirm",
        "if lsr is low then 0.30 (strength 0.80)",
        "-1.25 fit to the sound (lsr = -2.50)",
        "0.90 1.20 ward 0.10 reject OOV 0.70",
        "0.90 1.20 OOV region (0.70), sounds like W ER D",
    ]
    assert {"2.00 2.00 ten 0.00 reject skipped", "0.10 0.40 block 0.80", "events per minute: 40.00"} <= set(lines)

    class Terminal(io.StringIO):
        def isatty(self):
            return True

    WRITERS["table"].write(Transcript(None, "a", RESULTS), terminal := Terminal())
    assert "\x1b[32m    0.20    0.50  go" in terminal.getvalue()
    assert "[red]" in terminal.getvalue()


@pytest.mark.parametrize("kind", [kind for kind, writer in WRITERS.items() if writer.shared])
def test_a_stretch_is_written_before_the_next_is_decoded(kind):
    out, seen = io.StringIO(), []

    def results():
        yield RESULTS[0]
        seen.append(out.getvalue())
        yield RESULTS[1]

    WRITERS[kind].write(Transcript(HELLO, "a", results()), out)
    assert "ward" in seen[0]


def test_the_suffix_picks_the_format_or_is_refused():
    names = {"a.JSON": "json", "a.table.txt": "table", "a.txt": "text", "a.htm": "html", "/dev/stdout": "json"}
    assert {name: format_for(Path(name)) for name in names} == names
    for name in ("a.docx", "a.tsv", "a.jsonl.gz"):
        with pytest.raises(InputError, match=f"{name}: cannot write .* or add --format"):
            format_for(Path(name))


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "new/out.txt"
    with atomic_write(path) as out:
        out.write("café\n")
        assert not path.exists()
    with pytest.raises(KeyboardInterrupt), atomic_write(path, "wb") as out:
        out.write(b"half")
        raise KeyboardInterrupt
    assert path.read_bytes() == "café\n".encode()
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs links and named pipes")
def test_links_and_pipes_are_written_through(tmp_path):
    link, pipe = tmp_path / "link", tmp_path / "pipe"
    link.symlink_to("target")
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        for path in link, pipe:
            with atomic_write(path) as out:
                out.write("text")
        assert reader.read() == (tmp_path / "target").read_text() == "text"


def test_an_impossible_place_is_named(tmp_path):
    with pytest.raises(InputError, match="cannot be written"), atomic_write(tmp_path):
        pass
