"""A generic OOV word in the search: every phone joins the vocabulary, so that a run of them can spell anything."""

import pocketsphinx

from sphinx_confidence.acoustics.model import load_acoustic_model
from sphinx_confidence.errors import InputError
from sphinx_confidence.snapshot import GENERIC_OOV

UNIGRAM_WEIGHT = 100.0  # times the probability of an average word


def add_generic_oov(decoder: pocketsphinx.Decoder) -> None:
    language_model = decoder.get_lm()
    if language_model is None:
        raise InputError("generic_oov works in dictation. Give a language model, or use flag_oov.")
    mdef = load_acoustic_model(decoder.config).mdef
    phones = [name for name, filler in zip(mdef.names, mdef.fillers, strict=True) if not filler]
    for phone in phones:
        language_model.add_word(GENERIC_OOV + phone, UNIGRAM_WEIGHT)
        decoder.add_word(GENERIC_OOV + phone, phone, update=phone == phones[-1])
