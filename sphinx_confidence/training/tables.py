"""Fit the likelihood distributions, the duration histograms and the paper's breakpoints."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from sklearn.metrics import roc_auc_score

from sphinx_confidence.acoustics.model import AcousticModel
from sphinx_confidence.arrays import Bools, Floats, Ints
from sphinx_confidence.fusion.paper import PaperFis
from sphinx_confidence.measures.acoustic import Measures
from sphinx_confidence.measures.tables import (
    LEVELS,
    LONGEST,
    DurationTable,
    LikelihoodTable,
    deviation_tails,
    drawn_likelihoods,
    transition_durations,
)
from sphinx_confidence.training.forced import StateStatistics

FEWEST_FRAMES = 100  # for a senone to have its own distribution
FEWEST_PHONES = 30  # for a triphone to have its own histogram
PRIOR_PHONES = 5  # the weight of the distribution that a histogram backs off to


def fit_likelihoods(model: AcousticModel, alignments: Sequence[StateStatistics]) -> LikelihoodTable:
    senones = np.concatenate([part.senones for part in alignments])
    likelihoods = np.concatenate([part.likelihoods for part in alignments])
    base_states = model.mdef.base_states
    quantiles = drawn_likelihoods(model).quantiles
    for state, values in _frequent(base_states[senones], likelihoods):
        quantiles[base_states == state] = values
    for senone, values in _frequent(senones, likelihoods):
        quantiles[senone] = values
    return LikelihoodTable(quantiles)


def _frequent(keys: Ints, likelihoods: Floats) -> list[tuple[int, Floats]]:
    order = np.argsort(keys, kind="stable")
    found, firsts = np.unique(keys[order], return_index=True)
    groups = zip(found.tolist(), np.split(likelihoods[order], firsts[1:]), strict=True)
    return [(key, np.quantile(values, LEVELS)) for key, values in groups if len(values) >= FEWEST_FRAMES]


def fit_durations(model: AcousticModel, alignments: Sequence[StateStatistics]) -> DurationTable:
    units = np.concatenate([part.units for part in alignments])
    lengths = np.concatenate([part.phone_lengths for part in alignments]).clip(max=LONGEST)
    phones, bases = np.arange(len(model.mdef.names)), model.mdef.bases
    base = _histograms(bases[units], lengths, phones, transition_durations(model))
    frequent = np.flatnonzero(np.bincount(units) >= FEWEST_PHONES)
    triphones = frequent[frequent >= len(phones)]
    masses = np.vstack([base, _histograms(units, lengths, triphones, base[bases[triphones]])])
    return DurationTable(np.concatenate([phones, triphones]), deviation_tails(masses))


def _histograms(keys: Ints, lengths: Ints, wanted: Ints, priors: Floats) -> Floats:
    counts, kept = np.zeros_like(priors), np.isin(keys, wanted)
    np.add.at(counts, (np.searchsorted(wanted, keys[kept]), lengths[kept]), 1)
    logs = np.log(np.arange(LONGEST + 1) + 0.5)  # long durations are rare and spread out, so smooth in log time
    kernel = np.exp(-0.5 * (np.subtract.outer(logs, logs) / 0.1) ** 2)
    masses = counts @ (kernel / kernel.sum(axis=1, keepdims=True)) + PRIOR_PHONES * priors
    return masses / masses.sum(axis=1, keepdims=True)


def fit_paper(measures: Measures, right: Bools) -> PaperFis:
    """Breakpoints lie in the tails of the wrong and the right words, at the depths that rank them best."""

    def breakpoints(values: Floats, *tails: float) -> tuple[float, ...]:
        peaks = np.sort([*np.quantile(values[~right], tails), *np.quantile(values[right], 1 - np.array(tails))])
        return tuple((peaks + 1e-4 * np.arange(len(peaks))).tolist())

    candidates = [
        PaperFis(breakpoints(measures["lsr"], lsr), breakpoints(measures["hybrid_cm"], outer, inner))
        for lsr, outer, inner in product((0.01, 0.03, 0.1, 0.2), (0.001, 0.01), (0.03, 0.1, 0.25, 0.5))
    ]
    return max(candidates, key=lambda system: roc_auc_score(right, system(measures)))
