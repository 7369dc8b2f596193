"""The paper's measures (acoustic CM, duration CM, HCM and LSR), and their per-phone relatives."""

from dataclasses import dataclass

import numpy as np

from sphinx_confidence.acoustics.alignment import Lexical, StateAlignment
from sphinx_confidence.acoustics.model import AcousticModel
from sphinx_confidence.acoustics.phone_loop import phone_loop
from sphinx_confidence.arrays import Floats, Ints, group_means, squash
from sphinx_confidence.measures.tables import DurationTable, LikelihoodTable

ACOUSTIC_WEIGHT = 0.8
POSTERIOR_SCALE = 0.3  # frames are far from independent, so raw likelihoods would make every posterior 0 or 1
WORST_FRAME = -100.0

Measures = dict[str, Floats]


@dataclass(frozen=True, eq=False)
class AcousticMeasures:
    words: Measures
    phones: Measures
    frame_cm: Floats  # [word frame]
    loop_states: Ints  # [word frame], the phone loop's base state


def acoustic_measures(
    model: AcousticModel, likelihoods: LikelihoodTable, durations: DurationTable, words: Lexical, path: StateAlignment
) -> AcousticMeasures:
    n_words, n_phones, frames = len(words.starts), len(words.units), np.arange(len(path.senones))

    def per_phone(values: Floats) -> Floats:
        return group_means(values, path.phone_of_frame, n_phones)

    frame_cm = likelihoods.cm(path.senones, path.likelihoods)
    log_acoustic = per_phone(np.log(frame_cm))
    log_duration = np.log(durations.cm(words.units, words.phones, path.phone_lengths))
    log_hybrid = ACOUSTIC_WEIGHT * log_acoustic + (1 - ACOUSTIC_WEIGHT) * log_duration

    best = path.base_likelihoods.max(axis=1)
    base = np.maximum(path.base_likelihoods - best[:, None], WORST_FRAME)
    loop_states = phone_loop(base, model.stay)
    ratios = np.maximum(path.likelihoods - best, WORST_FRAME) - base[frames, loop_states]
    on_path = base[frames, model.mdef.base_states[path.senones]]
    phone_lsr, base_lsr = per_phone(ratios), per_phone(on_path - base[frames, loop_states])
    posterior = per_phone(POSTERIOR_SCALE * on_path - np.log(np.exp(POSTERIOR_SCALE * base).sum(axis=1)))
    shortest = (path.durations <= 1).all(axis=1)
    phones = {
        "acoustic_cm": np.exp(log_acoustic),
        "duration_cm": np.exp(log_duration),
        "hybrid_cm": np.exp(log_hybrid),
        "lsr": phone_lsr,
        "base_lsr": squash(base_lsr),
        "base_posterior": squash(posterior),
        "log_frames": np.log1p(path.phone_lengths),
    }
    measures = {
        "acoustic_cm": np.exp(words.mean(log_acoustic)),
        "duration_cm": np.exp(words.mean(log_duration)),
        "hybrid_cm": np.exp(words.mean(log_hybrid)),
        "lsr": group_means(ratios, words.word_of_frame, n_words),
        "phone_lsr": words.mean(phone_lsr),
        "worst_lsr": words.lowest(phone_lsr),
        "worst_acoustic": words.lowest(log_acoustic),
        "worst_duration": words.lowest(log_duration),
        "base_lsr": squash(words.mean(base_lsr)),
        "worst_base_lsr": squash(words.lowest(base_lsr)),
        "base_posterior": squash(words.mean(posterior)),
        "squeezed_phones": words.mean(shortest.astype(float)),
        "log_phones": np.log(words.sizes),
        "log_frames": np.log(words.lengths),
    }
    return AcousticMeasures(measures, phones, frame_cm, loop_states)
