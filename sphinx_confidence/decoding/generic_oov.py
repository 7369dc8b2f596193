"""A generic OOV word in the search: every phone joins the vocabulary, so that a run of them can spell anything."""

from collections.abc import Sequence

import pocketsphinx

from sphinx_confidence.snapshot import GENERIC_OOV

UNIGRAM_WEIGHT = 100.0  # times the probability of an average word


def add_generic_oov(decoder: pocketsphinx.Decoder, phones: Sequence[str]) -> None:
    language_model = decoder.get_lm()
    for phone in phones:
        language_model.add_word(GENERIC_OOV + phone, UNIGRAM_WEIGHT)
        decoder.add_word(GENERIC_OOV + phone, phone, update=phone == phones[-1])
