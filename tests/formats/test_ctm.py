import io
import math
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sphinx_confidence.formats.ctm import CtmWord, read_ctm, write_ctm
from sphinx_confidence.formats.outputs import WRITERS
from sphinx_confidence.formats.recording import Transcript
from sphinx_confidence.records import InputError, Result, Word

QUICK = settings(derandomize=True, max_examples=100, deadline=None, suppress_health_check=list(HealthCheck))


def read(folder, text):
    (folder / "a.ctm").write_text(text, encoding="utf-8")
    return read_ctm(folder / "a.ctm")


def test_other_recognisers_files(tmp_path):
    text = (
        "\ufeff;; comment\r\n\r\nb 1 0 1 last ;; note\r\n"
        "a\tA\t10.5\t0.25\tthree\tNA\tlex\tspeaker\n"
        "a A 9 ,5 two 1.0001 lex\n"
        "  a A 0.10 0 one 2e-1"
    )
    assert read(tmp_path, text) == [
        CtmWord("a", "A", 0.1, 0.0, "one", 0.2),
        CtmWord("a", "A", 9.0, 0.5, "two", 1.0),
        CtmWord("a", "A", 10.5, 0.25, "three", None),
        CtmWord("b", "1", 0.0, 1.0, "last", None),
    ]
    assert read(tmp_path, ";; nothing was heard\n") == []


@pytest.mark.parametrize(
    ("alternatives", "kept"),
    [
        ([["1 1 were 0.4"], ["1 0.5 we 0.9", "1.5 0.5 are 0.7"]], ["we", "are"]),
        ([["1 1 um"], ["1 1 uh"], ["* * @"]], ["um"]),
        ([["* * @"], ["1 1 uh"]], []),
    ],
)
def test_a_block_of_alternatives_gives_its_surest(tmp_path, alternatives, kept):
    block = "\n* * <ALT>\n".join(map("\n".join, alternatives))
    lines = f"0 1 so 0.9\n* * <ALT_BEGIN>\n{block}\n* * <alt_end>\n2 1 here 0.9".splitlines()
    assert [word.word for word in read(tmp_path, "".join(f"a 1 {line}\n" for line in lines))] == ["so", *kept, "here"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("a 1 * * <ALT_BEGIN>", "this <ALT_BEGIN> is not closed"),
        ("a 1 * * <ALT>", "<ALT> without"),
        ("a 0.5 0.2 word", "4 fields"),
        ("a 1 soon 0.2 word", "the start"),
        ("a 1 nan 0.2 word", "the start"),
        ("a 1 0.5 -0.2 word", "the duration"),
        ("a 1 0.5 0.2 word 87", "the confidence"),
        ("a 1 0.5 0.2 word -3.2", "the confidence"),
        ("a 1 0.5 0.2 new york 0.9", "the confidence"),
    ],
)
def test_a_malformed_line_is_named(tmp_path, line, cause):
    with pytest.raises(InputError, match=f"a.ctm:3: {cause}"):
        read(tmp_path, f"a 1 0 0.5 fine 1\n\n{line}\n")


TIMES = st.integers(0, 10**7).map(lambda milliseconds: milliseconds / 1000)
CONFIDENCES = st.none() | st.integers(0, 10**6).map(lambda millionths: millionths / 10**6)
TOKENS = st.text("aé'<>-_1", min_size=1, max_size=5)


@QUICK
@given(st.lists(st.builds(CtmWord, TOKENS, TOKENS, TIMES, TIMES, TOKENS, CONFIDENCES), max_size=5))
def test_round_trip(tmp_path, words):
    out = io.StringIO()
    write_ctm(words, out)
    assert read(tmp_path, out.getvalue()) == sorted(words, key=lambda word: (word.file, word.channel, word.start))


@QUICK
@given(st.integers(0, 6), st.text(max_size=8) | st.sampled_from(["1e999", "inf", "9" * 5000, "1_0", "*", "-0.1"]))
def test_damage_ends_in_words_or_a_clear_error(tmp_path, index, junk):
    fields = ["a", "1", "0.5", "0.2", "word", "0.9"]
    fields[index : index + 1] = [junk]
    try:
        words = read(tmp_path, " ".join(fields))
    except InputError as error:
        assert str(error).startswith(str(tmp_path / "a.ctm"))
    else:
        assert all(0 <= w.start + w.duration < math.inf and 0 <= (w.confidence or 0) <= 1 for w in words)


@pytest.mark.parametrize(
    ("name", "file"), [("talk.v2.wav", "talk.v2"), ("my talk.wav@3.5", "my_talk"), ("#1.wav", "_#1"), ("utt1", "utt1")]
)
def test_file_ids(tmp_path, name, file):
    words = (Word("go", 0, 1, confidence=math.nan), Word("on", 1, 1, confidence=0.0, mark="skipped"))
    out = io.StringIO()
    WRITERS["ctm"].write(Transcript(Path("any.wav"), name, [Result(words)]), out)
    assert read(tmp_path, out.getvalue()) == [CtmWord(file, "1", 0, 1, "go")]


def sclite(folder, confidences):
    words = [Word(word, i, i + 0.5, confidence=confidences[i]) for i, word in enumerate(["go", "for", "ten", "meters"])]
    with (folder / "hyp.ctm").open("w") as out:
        WRITERS["ctm"].write(Transcript(Path("a.wav"), "a.wav", [Result(words[:2]), Result(words[2:])]), out)
    (folder / "ref.stm").write_text("a 1 ann 0 4 go forward ten meters\n")
    command = ["sctk", "sclite", "-r", "ref.stm", "stm", "-h", "hyp.ctm", "ctm", "-o", "sum", "stdout"]
    report = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    return [float(cell) for cell in re.findall(r"-?[\d.]+", re.search(r"Sum/Avg.*", report)[0])]


@pytest.mark.skipif(not shutil.which("sctk"), reason="needs Debian's sctk")
def test_sclite_scores_words_and_confidences(tmp_path):
    _, count, right, substituted, *_, nce = sclite(tmp_path, [0.9, 0.2, 0.7, 0.6])
    assert (count, right, substituted) == (4, 75, 25)
    assert nce == pytest.approx(1 - math.log(0.9 * 0.8 * 0.7 * 0.6) / math.log(0.75**3 * 0.25), abs=1e-3)
    assert sclite(tmp_path, [0.9, None, 0.7, None])[1:4] == [4, 75, 25]
