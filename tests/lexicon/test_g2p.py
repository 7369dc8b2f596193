"""The G2P model: its training, its guesses, and the spellings that it proposes for unknown words."""

import random
from itertools import product

import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein

from recipes.g2p import count_ngrams, fit, learn_pairing, measure, pair_up, stem, write_g2p_model
from sphinx_confidence.lexicon.g2p import (
    NgramModel,
    bundled_dictionary,
    guess,
    read_g2p_model,
    spellings,
)

# Invented words, which the dictionary lacks.
NEW_WORDS = {"blorping": "B L AO R P IH NG", "snathe": "S N EY DH", "quindle": "K W IH N D AH L", "drax": "D R AE K S"}
# A tiny language: "c" is S before "i", "x" is two phones, and "sh" is one.
SYLLABLES = {"ca": "K AA", "ci": "S IY", "xa": "K S AA", "shi": "SH IY", "ma": "M AA", "mi": "M IY", "sa": "S AA"}


@pytest.mark.parametrize(("word", "phones"), NEW_WORDS.items())
def test_new_words_are_read_by_the_rules_of_english(word, phones):
    assert tuple(phones.split()) in guess(word)
    assert len(guess(word)) <= 3


def test_phones_are_spelt_so_that_they_read_back():
    assert spellings(["B", "L", "AO", "R", "P", "IH", "NG"])[0] == "blorping"
    assert guess(spellings(["S", "N", "AY", "T"])[0])[0] == ("S", "N", "AY", "T")


def test_the_shipped_model_knows_its_dictionary():
    rows = [line.split() for line in bundled_dictionary().read_text("utf-8").splitlines()[::1500]]
    words = [(word, tuple(phones)) for word, *phones in rows if word.isalpha()]
    errors = sum(Levenshtein.distance(guess(word)[0], phones) for word, phones in words)
    assert errors / sum(len(phones) for _, phones in words) < 0.04


def test_what_cannot_be_guessed():
    assert guess("Zoë-Ann") == guess("zoeann") != ()
    assert [guess(word) for word in ("", "Москва", "r2", "a" * 51)] == [()] * 4
    assert spellings([]) == spellings(["a:"]) == []


def test_probabilities_add_up_to_one_after_any_history():
    rng = random.Random(0)
    model = NgramModel(count_ngrams([rng.choices([1, 2, 3], k=rng.randint(1, 6)) for _ in range(300)], order=5))
    histories = model.start()
    for _ in range(6):
        probabilities, following = model.step(histories, np.arange(4, dtype=np.int32))
        assert probabilities.sum(axis=1) == pytest.approx(1, abs=1e-5)
        histories = following[:, 1:].reshape(-1, 5)


def test_training_learns_a_tiny_language(tmp_path):
    triples = list(product(SYLLABLES, repeat=3))
    words = [("".join(triple), tuple(" ".join(map(SYLLABLES.get, triple)).split())) for triple in triples]
    held_out = words[::10]
    seen = [word for word in words if word not in held_out]
    with (tmp_path / "model.npz").open("wb") as file:
        write_g2p_model(*fit(pair_up(seen, learn_pairing(seen)).values()), file)
    figures = measure(read_g2p_model(tmp_path / "model.npz"), [*held_out, ("mama", ("M", "AA", "M", "IY"))])
    assert figures["First guess right"] == len(held_out) / (len(held_out) + 1)


def test_inflections_share_a_stem():
    families = ["stop stops stopped stopping", "carry carries carried", "bake baker's baking", "pass passes"]
    assert [len(set(map(stem, family.split()))) for family in families] == [1, 1, 1, 1]
