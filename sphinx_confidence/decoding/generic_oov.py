"""A generic OOV word in the search: every phone joins the vocabulary, so that a run of them can spell anything."""

import pocketsphinx

from sphinx_confidence.acoustics.model import load_acoustic_model
from sphinx_confidence.errors import InputError
from sphinx_confidence.snapshot import GENERIC_OOV

# Each phone's unigram probability. On the training part, a higher one finds more unknown words but costs known ones.
PHONE_PROBABILITY = 0.01
PROBE = GENERIC_OOV + "?"  # in no dictionary, so never searched


def add_generic_oov(decoder: pocketsphinx.Decoder) -> None:
    language_model = decoder.get_lm()
    if language_model is None:
        raise InputError("generic_oov works in dictation. Give a language model, or use flag_oov.")
    mdef = load_acoustic_model(decoder.config).mdef
    phones = [name for name, filler in zip(mdef.names, mdef.fillers, strict=True) if not filler]
    # A new word's probability is its weight over the vocabulary's size, which PocketSphinx shows in no other way.
    language_model.add_word(PROBE, 1.0)
    size = 1 / decoder.logmath.exp(language_model.prob([PROBE]))
    for added, phone in enumerate(phones, start=1):
        language_model.add_word(GENERIC_OOV + phone, PHONE_PROBABILITY * (size + added))
        decoder.add_word(GENERIC_OOV + phone, phone, update=phone == phones[-1])
