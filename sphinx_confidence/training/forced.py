"""Forced alignments of transcripts: the data for the likelihood and duration tables, and for the phone network."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pocketsphinx

from sphinx_confidence.acoustics.alignment import align_states, lexical
from sphinx_confidence.acoustics.filterbank import Filterbank
from sphinx_confidence.acoustics.frontend import MelEnergies, log_energy
from sphinx_confidence.acoustics.model import load_acoustic_model
from sphinx_confidence.acoustics.noise import NoiseRemover
from sphinx_confidence.acoustics.normalisation import CepstralMean
from sphinx_confidence.arrays import Floats, Ints, Samples
from sphinx_confidence.training.augment import UNLABELLED

FORCING = {"lm": None, "bestpath": False, "beam": 1e-80, "pbeam": 1e-80, "wbeam": 1e-60}
UNKNOWN_WORD = "[SPEECH]"  # the filler that stands in for a word which the dictionary lacks


@dataclass(frozen=True, eq=False)
class ForcedAlignment:
    energies: Floats  # [frame, band]
    labels: Ints  # [frame, (base state, left phone, right phone)]
    senones: Ints  # [word frame]
    likelihoods: Floats  # [word frame]
    units: Ints  # [phone]
    phone_lengths: Ints  # [phone]


def force_align(decoder: pocketsphinx.Decoder, samples: Samples, words: Sequence[str]) -> ForcedAlignment | None:
    """None if the transcript cannot be aligned."""
    words = [word if decoder.lookup_word(word) else UNKNOWN_WORD for word in words]
    if not len(samples) or not all(map(decoder.lookup_word, words)):
        return None
    decoder.set_align_text(" ".join(words))
    decoder.reinit_feat()
    decoder.start_utt()
    decoder.process_raw(samples.tobytes(), full_utt=True)
    decoder.end_utt()
    segments = [(seg.word, seg.start_frame, seg.end_frame) for seg in decoder.seg()] if decoder.hyp() else []
    return align_segments(decoder, samples, segments)


def align_segments(
    decoder: pocketsphinx.Decoder, samples: Samples, segments: Sequence[tuple[str, int, int]]
) -> ForcedAlignment | None:
    model, bank = load_acoustic_model(decoder.config), Filterbank.from_config(decoder.config)
    energies = MelEnergies(bank).feed(samples, last=True)
    spoken = [
        (phones.split(), (start, min(end + 1, len(energies))))
        for word, start, end in segments
        if (phones := decoder.lookup_word(word)) and start < min(end + 1, len(energies))
    ]
    if not spoken:
        return None
    cepstra = log_energy(NoiseRemover()(energies) if bank.remove_noise else energies) @ bank.to_cepstra
    if decoder.config["cmn"] != "none":
        cepstra = CepstralMean(cepstra[0]).batch(cepstra, decoder.config["varnorm"])
    words = lexical(model, [[phones] for phones, _ in spoken], [span for _, span in spoken])
    path = align_states(model, cepstra, words)
    labels = np.full((len(energies), 3), UNLABELLED, dtype=np.int16)
    labels[words.frames, 0] = model.mdef.base_states[path.senones]
    labels[words.frames, 1:] = words.neighbours[path.phone_of_frame]
    phones = words.phones[path.phone_of_frame]
    labels[words.frames[model.mdef.fillers[phones]], 1:] = UNLABELLED
    labels[words.frames[model.mdef.fillers[phones] & (phones != model.mdef.silence)]] = UNLABELLED
    return ForcedAlignment(
        energies.astype(np.float32), labels, path.senones, path.likelihoods, words.units, path.phone_lengths
    )
