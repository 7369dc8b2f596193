import csv
import io
import json
import math
import os
from pathlib import Path

import numpy as np
import pytest
from praatio.textgrid import openTextgrid

from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.atomic import atomic_write
from sphinx_confidence.formats.transcript import Event, Transcript
from sphinx_confidence.formats.writers import WRITERS, format_for
from sphinx_confidence.records import Explanation, FiredRule, OovRegion, Phone, Reason, Result, Verdict, Word

HELLO = Path(__file__).parent.parent / "examples/hello.wav"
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


def test_json_extends_the_stock_fields():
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
    table = written("csv", [Result((Word(text, 0, 1),))], name=text)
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

    WRITERS[kind].write(Transcript(None, "a", results()), out)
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
