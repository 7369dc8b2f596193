import random
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from sphinx_confidence import combination
from sphinx_confidence.cli.main import main
from sphinx_confidence.combination import METHODS, Vote, combine
from sphinx_confidence.formats.ctm import CtmWord, read_ctm, write_ctm
from sphinx_confidence.records import InputError, Word

ROOT = Path(__file__).parent.parent
seeded = settings(derandomize=True, deadline=None, max_examples=50)
timed_words = st.lists(
    st.tuples(st.integers(0, 40), st.integers(0, 8), st.sampled_from("abc"), st.floats(0, 1)), max_size=8
).map(lambda rows: [CtmWord("f", "1", start / 8, length / 8, *rest) for start, length, *rest in sorted(rows)])


def said(text, file="f", channel="1", start=0.0):
    """Half a second for each "word" or "word:confidence"; "-" is a pause."""
    tokens = [token.partition(":") for token in text.split()]
    return [
        CtmWord(file, channel, start + i / 2, 0.5, word, float(confidence or 0.8))
        for i, (word, _, confidence) in enumerate(tokens)
        if word != "-"
    ]


def text_of(words):
    return " ".join(word.word for word in words)


def save(path, words):
    with path.open("w", encoding="utf-8") as out:
        write_ctm(words, out)
    return str(path)


def run(*arguments):
    return CliRunner().invoke(main, ["combine", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize(
    ("vote", "word", "confidence"),
    [
        (Vote("count"), "tin", 0.3),
        (Vote("average", alpha=0.5), "ten", 0.9),
        (Vote("average", alpha=0.9), "tin", 0.3),
        (Vote("maximum", alpha=0.9), "tin", 0.4),
    ],
)
def test_the_winner_has_its_voters_confidence(vote, word, confidence):
    [winner] = combine([said("tin:0.2"), said("ten:0.9"), said("tin:0.4")], vote)
    assert (winner.word, winner.confidence) == (word, pytest.approx(confidence))


@pytest.mark.parametrize(
    ("heard", "expected"),
    [
        (["go tin:0.3 meters", "so:0.3 ten meters"], "go ten meters"),
        (["go uh:0.2 on", "go - on"], "go on"),
        (["go - on", "go far:0.95 on"], "go far on"),
        (["go x:0.01 on", "go y:0.01 on"], "go x on"),  # a wrong word costs no more than a missing one
        (["Mr. STRASSE to(2)", "mister straße, to", "a:0.85 b:0.85 c:0.85"], "Mr. STRASSE to"),
        (["<s> go <sil> </s>", "<s> go <SIL> </s>"], "go"),
        (["[noise]", "nose", "nose", "noise"], "nose"),
        (["x", "y"], "x"),
        (["", ""], ""),
    ],
)
def test_default_vote(heard, expected):
    assert text_of(combine([said(text) for text in heard])) == expected


def test_times_decide_which_words_meet():
    late = combine([said("a b c"), said("a b c", start=0.3)], Vote("count"))
    assert [(word.start, word.confidence) for word in late] == [(0.15, 0.8), (0.65, 0.8), (1.15, 0.8)]
    assert combine([said("yes"), said("yes", start=30), said("yes", start=60)], Vote("count")) == []


@seeded
@given(timed_words, timed_words)
def test_the_band_finds_the_best_alignment(first, second):
    old, new = (
        combination.build_network([[Word(word.word, word.start, word.start + word.duration) for word in words]])
        for words in (first, second)
    )

    @cache
    def best(i, j):
        if i < 0 or j < 0:
            return 0
        gain = combination._gain(old[i], new[j]) if abs(old[i].start - new[j].start) <= combination.REACH_SECONDS else 0
        return max(best(i - 1, j), best(i, j - 1), best(i - 1, j - 1) + gain)

    found = sum(combination._gain(old[i], new[j]) for i, j in combination._best_pairs(old, new))
    assert found == pytest.approx(best(len(old) - 1, len(new) - 1))


@seeded
@given(st.lists(timed_words, min_size=2, max_size=4), st.sampled_from(METHODS))
def test_no_word_is_lost_and_the_output_is_valid(systems, method):
    words = [[Word(word.word, word.start, word.start + word.duration) for word in system] for system in systems]
    slots = combination.build_network(words)
    assert [[slot.words[i] for slot in slots if i in slot.words] for i in range(len(words))] == words
    combined = combine(systems, Vote(method))
    assert all(0 <= word.confidence <= 1 and word.duration >= 0 for word in combined)
    assert combined == sorted(combined, key=lambda word: word.start)


def test_work_grows_with_length_not_with_its_square(monkeypatch):
    calls, gain = [], combination._gain
    monkeypatch.setattr(combination, "_gain", lambda *slots: calls.append(1) or gain(*slots))
    hour = said("one two three " * 2400)
    assert text_of(combine([hour, hour])) == text_of(hour)
    assert len(calls) <= 5 * len(hour)


@pytest.mark.skipif(not shutil.which("sctk"), reason="needs Debian's sctk")
@pytest.mark.parametrize(
    ("theirs", "vote"),
    [
        ("meth1", Vote("average", alpha=0.3, null_confidence=0.5)),
        ("meth1", Vote("average", alpha=0.8, null_confidence=0.1)),
        ("maxconf", Vote("maximum", alpha=0.2, null_confidence=0.7)),
        ("meth1", Vote("count", alpha=1)),
    ],
)
def test_agrees_with_nist_rover(tmp_path, theirs, vote):
    rng, paths = random.Random(0), []
    for system in range(3):
        words = []
        for file in ("first", "second"):
            # Disputes lie between agreed words, so that there is one best alignment. Two candidates cannot tie.
            disputes = [rng.choice([f"x{i}", "-" if i % 2 else f"y{i}"]) for i in range(60)]
            heard = " ".join(f"w{i} {word}:{rng.random():.4f} v{i}" for i, word in enumerate(disputes))
            words += said(heard, file)
        paths.append(save(tmp_path / f"{system}.ctm", words))
    command = ["sctk", "rover", "-m", theirs, "-a", str(vote.alpha), "-c", str(vote.null_confidence), "-o", "out.ctm"]
    command += [argument for path in paths for argument in ("-h", path, "ctm")]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    expected, found = read_ctm(tmp_path / "out.ctm"), combine(paths, vote)
    assert [(w.file, w.start, w.word) for w in found] == [(w.file, w.start, w.word) for w in expected]
    if vote.method != "maximum":  # rover gives the voters' mean there too
        assert [word.confidence for word in found] == pytest.approx([word.confidence for word in expected], abs=1e-5)


def test_a_missing_recording_is_a_vote_for_silence(caplog):
    both = said("go", "f") + said("uh:0.2 stop:0.99", "g")
    assert [(word.file, word.word) for word in combine([said("go", "f"), both])] == [("f", "go"), ("g", "stop")]
    assert "hypothesis 1 has no words for 1 of 2 recordings, such as 'g'" in caplog.text


def test_channels_are_kept_apart_under_either_naming():
    lettered = said("hello", channel="A") + said("hi", channel="B")
    combined = combine([lettered, said("hi", channel="2") + said("hello", channel="1")], Vote("count"))
    assert combined == lettered


@pytest.mark.parametrize(
    "change", [{"confidence": 87}, {"confidence": -1}, {"confidence": float("nan")}, {"start": -1}, {"duration": -1}]
)
def test_bad_words_from_python(change):
    with pytest.raises(InputError, match="hypothesis 2: 'go'"):
        combine([said("go"), [replace(said("go")[0], **change)]])


@pytest.mark.parametrize("vote", [{"method": "best"}, {"alpha": 2}, {"null_confidence": float("nan")}])
def test_bad_parameters(vote):
    with pytest.raises(InputError, match=next(iter(vote))):
        Vote(**vote)


def test_the_command_equals_python_and_sorts_its_input(tmp_path):
    systems = [said("go tin:0.3 meters"), said("so:0.3 ten meters")]
    paths = save(tmp_path / "a.ctm", systems[0]), save(tmp_path / "b.ctm", systems[1][::-1])
    expected = Path(save(tmp_path / "expected.ctm", combine(systems, Vote("maximum", alpha=0.1)))).read_text()
    options = "--method", "maximum", "--alpha", "0.1"
    command = [sys.executable, "-m", "sphinx_confidence", "combine", *paths, *options]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == expected
    assert run(*paths, *options, "-o", tmp_path / "out.ctm").stdout == ""
    assert (tmp_path / "out.ctm").read_text() == expected


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("g 1 0 0.5 go 0.5\n", "no recording in common"),
        ("f 1 0 0.5 go 0.5\nf 1 go\n", "b.ctm:2"),
        ("f 1 0 0.5 go\n", "--method count"),
        ("f 1 0 0.5 go 87\n", "from 0 to 1"),
        ("f 1 0 0 go 0.5\n" * 51, "its own time"),
    ],
    ids=["other recording", "malformed", "no confidence", "percent", "no times"],
)
def test_a_bad_file_is_named_and_the_output_kept(tmp_path, second, message):
    (tmp_path / "b.ctm").write_text(second)
    (tmp_path / "out.ctm").write_text("kept")
    result = run(save(tmp_path / "a.ctm", said("go")), tmp_path / "b.ctm", "-o", tmp_path / "out.ctm")
    assert result.exit_code == 1
    assert message in result.stderr and "b.ctm" in result.stderr
    assert (tmp_path / "out.ctm").read_text() == "kept"


def test_bad_arguments(tmp_path):
    path = save(tmp_path / "a.ctm", said("go"))
    assert "two recognisers or more" in run(path).stderr
    assert "absent.ctm" in run(path, tmp_path / "absent.ctm").stderr
    assert "is an input" in run(path, path, "-o", path).stderr
    assert "not a .json file" in run(path, path, "-o", tmp_path / "out.json").stderr
    assert run(path, path, "-o", tmp_path / "eval.ctm.filt").exit_code == 0


def test_counting_needs_no_confidences():
    bare = [replace(word, confidence=None) for word in said("go on")]
    combined = combine([said("so on"), bare, bare], Vote("count"))
    assert [(word.word, word.confidence) for word in combined] == [("go", None), ("on", 0.8)]
