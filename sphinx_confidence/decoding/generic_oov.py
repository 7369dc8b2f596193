"""A generic OOV word in the search: every phone joins the vocabulary, so that a run of them can spell anything."""

from pocketsphinx import Decoder as Stock

from sphinx_confidence.acoustics.model import load_acoustic_model
from sphinx_confidence.errors import InputError
from sphinx_confidence.snapshot import GENERIC_OOV

# Each phone's unigram probability. On the training part, a higher one finds more unknown words but costs known ones.
PHONE_PROBABILITY = 0.01
PROBE = GENERIC_OOV + "?"  # in no dictionary, so never searched


def add_generic_oov(decoder: Stock) -> None:
    """For a decoder that has just loaded its language model. A subclass's methods are not called."""
    language_model = Stock.get_lm(decoder)
    if language_model is None:
        raise InputError("generic_oov works in dictation. Give a language model, or use flag_oov.")
    mdef = load_acoustic_model(Stock.get_config(decoder)).mdef
    phones = [name for name, filler in zip(mdef.names, mdef.fillers, strict=True) if not filler]
    # A new word's probability is its weight over the vocabulary's size, which PocketSphinx shows in no other way.
    language_model.add_word(PROBE, 1.0)
    size = 1 / Stock.get_logmath(decoder).exp(language_model.prob([PROBE]))
    for added, phone in enumerate(phones, start=1):
        language_model.add_word(GENERIC_OOV + phone, PHONE_PROBABILITY * (size + added))
        Stock.add_word(decoder, GENERIC_OOV + phone, phone, update=phone == phones[-1])
