"""Forced alignments of transcripts: the data for the tables and the phone network, and the truth about phones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sphinx_confidence.acoustics.alignment import align_states, lexical
from sphinx_confidence.acoustics.filterbank import Filterbank
from sphinx_confidence.acoustics.frontend import MelEnergies
from sphinx_confidence.acoustics.model import load_acoustic_model
from sphinx_confidence.arrays import Floats, Ints
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.lexicon.text import base_word, dictionary_form, split_words
from sphinx_confidence.records import Mode
from sphinx_confidence.snapshot import Token
from sphinx_confidence.training.networks.augment import UNLABELLED
from sphinx_confidence.trials.cache import Arrays, Cache
from sphinx_confidence.trials.decodes import without_search
from sphinx_confidence.trials.trial import Trial, decode, hook_for

WIDE_BEAMS = {"bestpath": False, "beam": 1e-80, "pbeam": 1e-80, "wbeam": 1e-60}
UNKNOWN_WORD = "[SPEECH]"  # the filler that stands in for a word which the dictionary lacks


@dataclass(frozen=True, eq=False)
class ForcedAlignment:
    word_spans: Ints  # [transcript word, (first frame, one past the last)]
    labels: Ints  # [frame, (base state, left phone, right phone)]
    senones: Ints  # [aligned frame]
    likelihoods: Floats  # [aligned frame]
    units: Ints  # [phone]
    phone_lengths: Ints  # [phone]


@dataclass(frozen=True, eq=False)
class Utterance:
    recording: Recording
    words: tuple[str, ...]  # as the dictionary spells them
    seconds: float
    energies: Floats  # [frame, band]
    alignment: ForcedAlignment | None  # None without a transcript, or if it cannot be aligned


def forced_trial(recording: Recording, options: Mapping[str, Any]) -> Trial:
    options = without_search(options) | WIDE_BEAMS
    lookup = hook_for(options).lookup_word
    words = [dictionary_form(lookup, word) or UNKNOWN_WORD for word in split_words(recording.text)]
    return Trial(recording, options, (Mode.ALIGN, " ".join(words)))


def force_align(trial: Trial, cache: Cache) -> Utterance:
    words = tuple(trial.search[1].split() if trial.search else ())
    arrays = cache.get(["forced", trial.key()], lambda: _align(trial, words))
    seconds, energies = float(arrays.pop("seconds")), arrays.pop("energies")
    return Utterance(trial.recording, words, seconds, energies, ForcedAlignment(**arrays) if arrays else None)


def _align(trial: Trial, words: tuple[str, ...]) -> Arrays:
    hook = hook_for(trial.options)
    bank, model = Filterbank.from_config(hook.config), load_acoustic_model(hook.config)
    samples = trial.samples(int(bank.samprate))
    energies = MelEnergies(bank).feed(samples, last=True).astype(np.float32)
    arrays = {"seconds": len(samples) / bank.samprate, "energies": energies}
    if not words or not all(map(hook.lookup_word, words)) or not (taken := decode(trial).snapshots()):
        return arrays
    cepstra = taken[0].cepstra
    tokens = [token for token in taken[0].tokens if token.pronunciations and token.start_frame < len(cepstra)]
    if len(spans := word_spans(words, tokens)) < len(words):
        return arrays
    bounds = [(token.start_frame, min(token.end_frame + 1, len(cepstra))) for token in tokens]
    spoken = lexical(model, [token.pronunciations for token in tokens], bounds)
    path, mdef = align_states(model, cepstra, spoken), model.mdef
    labels = np.full((len(energies), 3), UNLABELLED, dtype=np.int16)
    labels[spoken.frames, 0] = mdef.base_states[path.senones]
    labels[spoken.frames, 1:] = spoken.neighbours[path.phone_of_frame]
    phones = spoken.phones[path.phone_of_frame]
    labels[spoken.frames[mdef.fillers[phones]], 1:] = UNLABELLED
    labels[spoken.frames[mdef.fillers[phones] & (phones != mdef.silence)]] = UNLABELLED
    return arrays | vars(
        ForcedAlignment(spans, labels, path.senones, path.likelihoods, spoken.units, path.phone_lengths)
    )


def word_spans(words: Sequence[str], tokens: Sequence[Token]) -> Ints:
    spans: list[tuple[int, int]] = []
    for token in tokens:
        if len(spans) < len(words) and base_word(token.word) == words[len(spans)]:
            spans.append((token.start_frame, token.end_frame + 1))
    return np.array(spans)
