"""An argument that holds words or names a file of them."""

import pytest

from sphinx_confidence.cli.options import words_or_file
from sphinx_confidence.records import InputError


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "story.txt").write_text("Once upon a time")
    (tmp_path / "left").mkdir()


def test_a_file_is_read():
    text, path = words_or_file("story.txt")
    assert (text, path.name) == ("Once upon a time", "story.txt")


@pytest.mark.parametrize(
    "name",
    ["stroy.txt", "story.tx", "story", "My Story.LAB", "texts/story", "left/", "~/my texts/one", r"C:\a b", "ch_1"],
)
def test_a_mistyped_name_is_an_error(name):
    with pytest.raises(InputError, match="no such file"):
        words_or_file(name)


@pytest.mark.parametrize(
    "text",
    [
        "left",
        "story.",
        "9 a.m.",
        "a.m",
        "3.14",
        "24/7",
        "this and/or that",
        "see example.com",
        "<s>go</s>",
        "go " * 2000,
    ],
    ids=lambda text: text[:20],
)
def test_words_stay_words(text):
    assert words_or_file(text) == (text, None)
