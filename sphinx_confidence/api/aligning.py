"""Align a text with a recording, and mark where they differ."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from sphinx_confidence.acoustics.network import Posteriors
from sphinx_confidence.arrays import Floats, Samples
from sphinx_confidence.confidence.aligned import TextAligner, aligned_result, heard_asides
from sphinx_confidence.confidence.scorer import Scorer
from sphinx_confidence.decoder.guard import SEARCH_KEYS
from sphinx_confidence.decoder.starting import decoder_for
from sphinx_confidence.decoder.tracker import wordless_snapshot
from sphinx_confidence.formats.audio import Audio, stream_audio
from sphinx_confidence.lexicon.readings import read_text_items
from sphinx_confidence.lexicon.text import looks_like_file_name
from sphinx_confidence.options import split_options
from sphinx_confidence.records import InputError, Mode, Result
from sphinx_confidence.snapshot import Snapshot

LONGEST_HOURS = 12
BLOCK_FRAMES = 2000  # that share one speech level and cepstral mean, at most
MARGIN_FRAMES = 60  # of context on each side of them


def align(
    audio: Audio,
    text: str,
    *,
    sample_rate: int | None = None,
    channel: int | None = None,
    track: int | None = None,
    **options: Any,
) -> Result:
    """Returns a word for each of the text's. Its `mark` tells if it was "skipped", or "unknown" to the dictionary.

    Speech that the text lacks goes into the result's `extra_speech`. The text may be SRT or WebVTT. Its speaker
    labels, timestamps and stage directions are in the result only if they were spoken.
    """
    if clashes := [key for key in (*SEARCH_KEYS, "generic_oov") if options.get(key)]:
        raise InputError(f"align searches for the text alone. Leave out {clashes[0]}.")
    if looks_like_file_name(text):
        raise InputError(f"{text}: the text looks like a file's name. Give the words, or end them with a full stop.")
    decoder = decoder_for({**options, "lm": None})
    scorer = Scorer(decoder.config, split_options(options)[0])
    read = partial(read_text_items, text, decoder.lookup_word, scorer.acoustic.mdef.names)
    items = read(lambda _: True)
    if not items:
        raise InputError("the text has no words. Give what is said in the recording.")
    samples = _samples(audio, int(scorer.bank.samprate), sample_rate, channel, track)
    reading = _listen(decoder.config, scorer, samples)
    if any(item.aside for item in items):
        heard = heard_asides(scorer, reading, items)
        items = read(heard.__contains__) or items  # a text of nothing but asides has to be said
    return aligned_result(scorer, reading, items)


def _samples(audio: Audio, rate: int, sample_rate: int | None, channel: int | None, track: int | None) -> Samples:
    data = bytearray()
    for block in stream_audio(audio, rate, sample_rate=sample_rate, channel=channel, track=track):
        data += block.tobytes()
        if len(data) > 2 * rate * 3600 * LONGEST_HOURS:
            raise InputError(f"the recording lasts over {LONGEST_HOURS} hours. Align it chapter by chapter.")
    return np.frombuffer(data, dtype=np.int16)


def _listen(config: Mapping[str, Any], scorer: Scorer, samples: Samples) -> TextAligner:
    """Returns the recording heard in blocks, each at its own level. Half precision halves the memory."""
    bank, mdef, network = scorer.bank, scorer.acoustic.mdef, scorer.model.parts.network
    frames = int(bank.whole_frames(len(samples)))
    log_mel, cepstra, phones = (
        np.empty((frames, size), np.float32) for size in (bank.nfilt, bank.ncep, len(mdef.names))
    )
    neighbours = len(mdef.names) if network else 0
    shapes = (frames, len(mdef.base_senones)), (frames, neighbours), (frames, neighbours), (frames,)
    heads = [np.empty(shape, np.float16) for shape in shapes]
    wholes: list[Floats] = [log_mel, cepstra, phones, *heads]
    edges = np.linspace(0, frames, -(-frames // BLOCK_FRAMES) + 1).astype(int).tolist()
    for start, end in pairwise(edges):
        first = max(start - MARGIN_FRAMES, 0)
        audio = samples[bank.samples_under(slice(first, end + MARGIN_FRAMES + 1))]
        block = wordless_snapshot(config, bank, audio, Mode.ALIGN)
        posteriors = scorer.posteriors(block)
        made = (block.log_mel, block.cepstra, posteriors.phones(mdef.states_per_phone), *vars(posteriors).values())
        for whole, part in zip(wholes, made, strict=True):
            whole[start:end] = part[start - first : end - first]
    return TextAligner(Snapshot(Mode.ALIGN, (), 0, log_mel, cepstra), Posteriors(*heads), phones)
