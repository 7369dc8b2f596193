"""The paper's measures: acoustic CM, duration CM, HCM and LSR, with the distributions behind them."""

from dataclasses import dataclass

import numpy as np

from sphinx_confidence.acoustics.alignment import Lexical, StateAlignment, phone_loop
from sphinx_confidence.acoustics.model import AcousticModel
from sphinx_confidence.arrays import Floats, Ints, group_means, sigmoid, squash

LEVEL_LOG_ODDS = np.linspace(-5, 5, 11)  # quantiles are kept at these levels, which are dense in the tails
LEVELS = sigmoid(LEVEL_LOG_ODDS)
LOWEST_CM = 1e-4  # one frame or phone cannot take a geometric mean to 0
LONGEST_PHONE_FRAMES = 80  # longer phones count as this long
DRAWS = 400  # from each state's Gaussians, where there is no training data

ACOUSTIC_WEIGHT = 0.8  # in HCM; duration has the rest
POSTERIOR_SCALE = 0.3  # frames are far from independent, so raw likelihoods would make every posterior 0 or 1
WORST_FRAME = -100.0  # nats below the frame's best state

Measures = dict[str, Floats]


@dataclass(frozen=True, eq=False)
class LikelihoodTable:
    quantiles: Floats  # [senone, level] of the log likelihoods of frames that belong to the senone

    def cm(self, senones: Ints, likelihoods: Floats) -> Floats:
        """Returns each frame's CM, P[B <= b], interpolated between quantiles and extended beyond them in log odds."""
        rows = self.quantiles[senones]
        below = np.clip((rows <= likelihoods[:, None]).sum(axis=1) - 1, 0, len(LEVELS) - 2)
        frames = np.arange(len(rows))
        low, high = rows[frames, below], rows[frames, below + 1]
        steps = (likelihoods - low) / np.maximum(high - low, 1e-3)
        return np.maximum(sigmoid(LEVEL_LOG_ODDS[below] + steps * (LEVEL_LOG_ODDS[1] - LEVEL_LOG_ODDS[0])), LOWEST_CM)


@dataclass(frozen=True, eq=False)
class DurationTable:
    units: Ints  # rising: every base phone, then the triphones that were frequent enough
    tails: Floats  # [row, duration]

    def cm(self, units: Ints, phones: Ints, lengths: Ints) -> Floats:
        rows = np.minimum(np.searchsorted(self.units, units), len(self.units) - 1)
        rows = np.where(self.units[rows] == units, rows, phones)
        return np.maximum(self.tails[rows, np.minimum(lengths, self.tails.shape[1] - 1)].astype(float), LOWEST_CM)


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


def deviation_tails(masses: Floats) -> Floats:
    """Returns for distributions [row, duration] the probability of a duration at least as far from the mean."""
    masses = masses / masses.sum(axis=1, keepdims=True)
    durations = np.arange(masses.shape[1])
    distances = np.abs(durations - (masses @ durations)[:, None])
    return np.array([(far >= far[:, None] - 1e-9) @ mass for far, mass in zip(distances, masses, strict=True)])


def drawn_likelihoods(model: AcousticModel) -> LikelihoodTable:
    """Returns a table without training data, from samples of each base state's own Gaussians."""
    rng, mixtures = np.random.default_rng(0), model.mixtures
    samples = [
        mixtures.log_likelihoods(mixtures.draw(senone, DRAWS, rng), np.array([senone]))[:, 0]
        for senone in model.mdef.base_senones
    ]
    return LikelihoodTable(np.quantile(samples, LEVELS, axis=1).T[model.mdef.base_states].astype(np.float32))


def transition_durations(model: AcousticModel) -> Floats:
    """Returns distributions [base phone, duration], in which each state lasts a geometric number of frames."""
    masses = np.zeros((len(model.stay), LONGEST_PHONE_FRAMES + 1))
    masses[:, 0] = 1
    for mass, stays in zip(masses, np.exp(model.stay), strict=True):
        for stay in stays:
            of_state = np.append(0, (1 - stay) * stay ** np.arange(LONGEST_PHONE_FRAMES))
            mass[:] = np.convolve(mass, of_state)[: LONGEST_PHONE_FRAMES + 1]
    return masses / masses.sum(axis=1, keepdims=True)


def drawn_durations(model: AcousticModel) -> DurationTable:
    return DurationTable(np.arange(len(model.stay)), deviation_tails(transition_durations(model)))
