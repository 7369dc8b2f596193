"""Text as people type it, to readings."""

import pocketsphinx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sphinx_confidence.lexicon.g2p import PHONES
from sphinx_confidence.lexicon.readings import expand, read_text_items
from sphinx_confidence.lexicon.text import comparable, split_words

from support.robot_task import DICT

QUICK = settings(derandomize=True, deadline=None, max_examples=150)
PIECES = [*"0123456789$€%.,:/-'’ \n&#°½(aIX)[]<>\u00ad\u0301é²٣ﬁ", "st", "s", "May ", "000", "m", "Dr.", "Ж"]


@pytest.fixture(scope="module")
def lookup():
    return pocketsphinx.Decoder(lm=None).lookup_word


def sounds(item):
    return [" ".join(phones) for phones in item.readings[0][0].pronunciations]


@pytest.mark.parametrize(
    ("text", "first", "others"),
    [
        ("10", "ten", []),
        ("105", "one hundred five", ["a hundred and five", "one oh five"]),
        ("1984", "nineteen eighty four", ["one thousand nine hundred and eighty four", "one nine eight four"]),
        ("1900", "nineteen hundred", []),
        ("2005", "two thousand five", ["two thousand and five", "twenty oh five"]),
        ("1,200", "one thousand two hundred", ["twelve hundred"]),
        ("007", "zero zero seven", ["double oh seven"]),
        ("5550123", "five five five zero one two three", ["five five five oh one two three"]),
        ("21st", "twenty first", []),
        ("100th", "one hundredth", ["hundredth"]),
        ("1980s", "nineteen eighties", []),
        ("’60s", "sixties", []),
        ("3.14", "three point one four", ["three fourteen"]),
        (".5", "point five", []),
        ("−5°C", "minus five degrees celsius", ["minus five degrees"]),
        ("$1", "one dollar", ["a dollar"]),
        ("$3.05", "three dollars and five cents", ["three oh five"]),
        ("£0.99", "ninety nine pence", []),
        ("$2.5 million", "two point five million dollars", ["two and a half million dollars"]),
        ("20\u00a0€", "twenty euros", []),
        ("50 %", "fifty percent", ["fifty per cent"]),
        ("9:05", "nine oh five", ["five past nine"]),
        ("12:00", "twelve o'clock", ["twelve", "noon"]),
        ("14:45", "fourteen forty five", ["two forty five", "a quarter to three"]),
        ("9am", "nine a m", []),
        ("3/4", "three quarters", ["three fourths"]),
        ("1½", "one and a half", []),
        ("24/7", "twenty four seven", []),
        ("2020-01-05", "january fifth twenty twenty", []),
        ("3/4/2020", "march fourth twenty twenty", ["the third of april twenty twenty"]),
        ("5kg", "five kilograms", []),
        ("R2D2", "r two d two", []),
        ("AT&T", "at and t", ["a t and t"]),
        ("VIII", "eight", ["the eighth"]),
        ("St.", "saint", ["street"]),
        ("e.g.", "e g", ["for example"]),
        ("１２", "twelve", []),
        ('"-.5"', "minus point five", ["negative point five"]),
        ("$-5", "minus five dollars", []),
        ("x=-5", "x equals minus five", []),
        ("2+2=4", "two plus two equals four", []),
        ("±3", "plus or minus three", []),
        ("<5", "less than five", []),
        ("C++", "c plus plus", []),
        ("F#", "f sharp", []),
        ("A+", "a plus", []),
        ("#fun", "hashtag fun", []),
        ("notes.txt", "notes txt", ["notes dot txt"]),
        ("<jo_b2@my-site.org>,", "jo underscore b two at my dash site dot org", []),
        ("example.com.", "example dot com", []),
        (
            "https://www.example.org/news/",
            "w w w dot example dot org slash news",
            ["example dot org slash news", "h t t p s colon slash slash w w w dot example dot org slash news"],
        ),
    ],
)
def test_one_word_with_its_likely_phrases(text, first, others):
    (expansion,) = expand(text)
    assert expansion.phrases[0] == first
    assert set(others) <= set(expansion.phrases)


@pytest.mark.parametrize(
    ("text", "likeliest"),
    [
        ("May 5, 5 June", "may fifth fifth of june"),
        ("No. 5 said no. I sat.", "number five said no i sat"),
        ("Chapter I. Then I left", "chapter one then i left"),
        ("pages 10–20", "pages ten to twenty"),
        ("Steps\n- 1\n- 2", "steps one two"),
        ("№ 9 at 20 ℃", "number nine at twenty degrees"),
        ("3 m & m", "three meters and m"),
        ("20€ 5%", "twenty euros five percent"),
        ("covid-19 5%-10%", "covid nineteen five percent to ten percent"),
        ("3 * 4 > 11\n> 2 said.It\n==== +--+", "three times four greater than eleven two said it"),
    ],
)
def test_neighbours_decide(text, likeliest):
    assert " ".join(expansion.phrases[0] for expansion in expand(text)) == likeliest


@pytest.mark.parametrize(("signed", "bare"), [("-5", "5"), ("−5", "5"), (".5", "5"), ("+5", "5"), ("C++", "C")])
def test_a_sign_cannot_be_left_out(signed, bare):
    assert not set(expand(signed)[0].phrases) & set(expand(bare)[0].phrases)
    assert comparable(f"say {signed}") != comparable(f"say {bare}")


@pytest.mark.parametrize(
    "typed",
    [
        "Don´t leave the café ﬁrst",
        "DON’T\u00a0LEAVE\u2009THE\u3000CAFE\u0301\u200bFIRST",
        "\ufeff<s> don`t [noise] leave++UM++the [door slams] cafe fir\u00adst </s>\r\n",
        "“Donʼt leave—the _café_‑first!”¹",
    ],
)
def test_typing_makes_no_difference(typed, lookup):
    items = read_text_items(typed, lookup)
    assert list(map(sounds, items)) == list(map(sounds, read_text_items("don't leave the cafe first", lookup)))
    assert not any(item.unknown for item in items)


def test_written_forms_make_subtitles(lookup):
    text = '« Well » — a brand-new car (1984), [cough] sir.\n- "Yes" ...'
    written = [item.written for item in read_text_items(text, lookup)]
    assert written == ["« Well » —", "a", "brand-", "new", "car", "(1984),", "sir.", '- "Yes" ...']


def test_variants(lookup):
    items = read_text_items("a a(2) a(9) 'em", lookup)
    assert [item.word for item in items] == ["a", "a", "a", "em"]
    assert list(map(sounds, items)) == [["AH", "EY"], ["EY"], ["AH", "EY"], ["EH M", "AH M"]]


@pytest.mark.parametrize(
    ("word", "phones"),
    [
        ("zebra's", "Z IY B R AH Z"),
        ("kumquat's", "K AH M K W AA T S"),
        ("quiche's", "K IY SH IH Z"),
        ("answer'd", "AE N S ER D"),
        ("nhs", "EH N EY CH EH S"),
    ],
)
def test_an_unknown_word_is_built_from_known_ones(word, phones, lookup):
    (item,) = read_text_items(word, lookup)
    assert item.unknown
    assert sounds(item)[0] == phones


def test_a_compound_has_the_phones_of_its_parts(lookup):
    (item,) = read_text_items("colonelyacht", lookup)
    assert "K ER N AH L Y AA T" in sounds(item)


def test_acronyms_are_also_spelt_out(lookup):
    _, known, _ = read_text_items("the WHO said", lookup)
    assert [len(reading) for reading in known.readings] == [1, 3]
    (unknown,) = read_text_items("ZOAF", lookup)
    assert {"Z OW F", "Z IY OW EY EH F"} <= set(sounds(unknown))


def test_a_dictionary_in_capitals():
    (item,) = read_text_items("2", {"TWO": "T UW", "TWO(2)": "T AH"}.get)
    assert (item.unknown, sounds(item)) == (False, ["T UW", "T AH"])


def test_no_guess_in_another_script_or_phone_set(lookup):
    def guessed(*arguments):
        return [bool(item.readings) for item in read_text_items(*arguments) if item.unknown]

    assert guessed("zorvina Москва हिन्दी", lookup) == [True, False, False]
    assert guessed("ja zorvina 10", {"ja": "j a:"}.get) == [False, False]
    assert guessed("zorvina trivoke", lookup, PHONES - {"Z", "S"}) == [False, True]


@QUICK
@given(st.text("abcdefgh'-, ", max_size=30))
def test_plain_words_split_as_in_transcripts(text):
    assert [expansion.word for expansion in expand(text)] == split_words(text)


@pytest.fixture(scope="module")
def robot_lookup():
    return pocketsphinx.Decoder(lm=None, dict=DICT).lookup_word


@QUICK
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join) | st.text(max_size=10))
def test_any_text_gives_usable_items(robot_lookup, text):
    for item in read_text_items(text, robot_lookup):
        assert item.word and item.written
        assert len(item.readings) <= 12
        assert item.readings or item.unknown
        spoken = [word for reading in item.readings for word in reading]
        assert all(phones and set(phones) <= PHONES for word in spoken for phones in word.pronunciations)


@pytest.mark.parametrize("unit", ["9", "9.", ",999", "a", "a1", "a.", "1%", "[a", "a@", "a+", "(a", "A: "])
def test_an_endless_word_does_no_harm(unit, robot_lookup):
    assert read_text_items(unit * 5000 + " go", robot_lookup)[-1].word == "go"
