import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein

from sphinx_confidence.evaluation.labels import label_words
from sphinx_confidence.evaluation.trials import vocabulary

from support.synthetic_corpus import language_model


@pytest.mark.parametrize(
    ("transcript", "hypothesis", "right", "errors"),
    [
        ("go forward ten meters", "go forward ten meters", [1, 1, 1, 1], 0),
        ("go forward ten meters", "go backward ten meters", [1, 0, 1, 1], 1),
        ("go ten meters", "go on ten meters", [1, 0, 1, 1], 1),
        ("go forward ten meters", "go meters", [1, 1], 2),
        ('"Go, FORWARD!"', "go forward", [1, 1], 0),
        ("Mr. Smith didn’t", "mister smith didn't", [1, 1, 1], 0),
        ("a brand new car", "a brand-new car", [1, 1, 1], 0),
        ("a brand-new car", "a brand new car", [1, 1, 1, 1], 0),
        ("a grand new car", "a brand-new car", [1, 0, 1], 1),
        ("go 10 meters", "go ten meters", [1, 1, 1], 0),
        ("go ten meters", "go 10 meters", [1, 1, 1], 0),
        ("in 1984.", "in nineteen eighty four", [1, 1, 1, 1], 0),
        ("in 1984.", "in nineteen eighty-four", [1, 1, 1], 0),
        ("in 1984.", "in 1984", [1, 1], 0),
        ("1984", "one thousand nine hundred and eighty for", [1, 1, 1, 1, 1, 1, 0], 1),
        ("a hundred and five", "105", [1], 0),
        ("75 years", "twenty years", [0, 1], 2),
        ("$2.50 at 9 a.m.", "two fifty at nine a.m.", [1, 1, 1, 1, 1], 0),
        ("Baker St. [noise] café", "BAKER STREET CAFE", [1, 1, 1], 0),
        ("play MP3", "play m p three", [1, 1, 1, 1], 0),
        ("play mp3", "play vcr2", [1, 0], 1),
        ("go", "<oov>", [0], 1),
        ("five degrees", "-5 degrees", [0, 1], 1),
        ("-5 or .5", "minus five or point five", [1, 1, 1, 1, 1], 0),
        ("-5 in C++", "five in c", [1, 1, 0], 2),
        ("HOST: (laughs) jo@example.com", "jo at example dot com", [1, 1, 1, 1, 1], 0),
        ("10", "", [], 1),
        ("go forward", "", [], 2),
        ("", "go forward", [0, 0], 2),
        ("", "", [], 0),
    ],
)
def test_right_words_and_errors(transcript, hypothesis, right, errors):
    labels = label_words(transcript, hypothesis.split())
    assert labels.right.tolist() == right
    assert labels.errors == errors


def test_only_a_short_error_over_an_unknown_word_is_oov():
    def oov(transcript, hypothesis):
        return label_words(transcript, hypothesis.split(), lambda word: word != "zork").oov.tolist()

    assert oov("the zork sat on mats", "the sore cat sat on hats") == [0, 1, 1, 0, 0, 0]
    assert oov("the zork ran far away", "the sore can bar today") == [0, 0, 0, 0, 0]
    assert not label_words("the zork", ["the", "sore"]).oov.any()


@pytest.mark.parametrize(
    ("transcript", "hypothesis", "spoken_instead"),
    [
        ("Mr. Smith saw a doctor", "mr smith saw a docker", ("mr", "smith", "saw", "a", "doctor")),
        ("go ten meters", "go on ten meters", ("go", "", "ten", "meters")),
        ("the cap fell", "the cat uh fell", ("the", "cap", "", "fell")),
        ("the cap fell", "the uh cat fell", ("the", "", "cap", "fell")),
        ("the old cap there fell", "the cat fell", ("the", "cap", "fell")),
        ("a grand new 10", "a brand-new tin", ("a", "grand new", "ten")),
    ],
)
def test_the_word_that_was_spoken_instead(transcript, hypothesis, spoken_instead):
    assert label_words(transcript, hypothesis.split()).spoken_instead == spoken_instead


def test_each_number_of_a_long_transcript_is_read_in_its_own_way():
    ways = ["one oh five", "a hundred and five", "one hundred five"]
    hypothesis = " ".join(f"room {ways[i % 3]} is over there" for i in range(60))
    labels = label_words("Room 105 is over there. " * 60, hypothesis.split())
    assert (labels.errors, labels.spoken) == (0, len(hypothesis.split()))


def test_a_missed_word_parts_its_neighbours():
    assert label_words("go forward ten meters", ["go", "ten", "meters"]).joined.tolist() == [True, False, True]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(*[st.lists(st.sampled_from("abc"), max_size=8)] * 2)
def test_errors_are_the_edit_distance(reference, hypothesis):
    labels = label_words(" ".join(reference), hypothesis)
    assert labels.errors == Levenshtein.distance(reference, hypothesis)
    assert labels.spoken == len(reference)
    assert len(labels.right) == len(hypothesis)
    replaced = iter(reference)
    assert all(word in replaced for word in labels.spoken_instead if word)
    remaining = iter(reference)
    assert all(word in remaining for word, right in zip(hypothesis, labels.right, strict=True) if right)


def test_a_word_is_known_in_the_letter_case_that_the_dictionary_and_the_language_model_share(tmp_path):
    options = language_model(tmp_path, ["GO LEFT"])
    (tmp_path / "a.dict").write_text("go G OW\nGO G OW\nLEFT L EH F T\nright R AY T\n")
    is_known = vocabulary(options | {"dict": str(tmp_path / "a.dict")})
    assert list(map(is_known, ["go", "left", "right", "up"])) == [True, True, False, False]
