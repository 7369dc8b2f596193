"""Measures from around a word: the language model, its neighbours, and the rest of the utterance."""

import numpy as np

from sphinx_confidence.acoustics.alignment import Lexical
from sphinx_confidence.arrays import Floats
from sphinx_confidence.measures.acoustic import Measures
from sphinx_confidence.measures.catalogue import OF_NEIGHBOURS, OF_UTTERANCE

LOWEST_LOG_PROB = -25.0
LOUD_RANGE = 3.0  # nats of mean band energy below the words' peak, within which a frame counts as sound


def language_measures(log_probs: Floats) -> Measures:
    log_probs = np.maximum(log_probs, LOWEST_LOG_PROB)
    (unigram, bigram, trigram), following = log_probs[:-1].T, log_probs[1:]
    return {
        "lm_trigram": trigram,
        "lm_unigram": unigram,
        "lm_order": (bigram > unigram).astype(float) + (trigram > bigram),
        "lm_next": following[:, 2] - following[:, 0],
    }


def neighbour_measures(measures: Measures, words: Lexical, frames: int) -> Measures:
    ends = words.starts + words.lengths
    gaps = np.log1p(np.maximum(np.append(words.starts, frames) - np.append(0, ends), 0).clip(max=30))
    result = {"pause_before": gaps[:-1], "pause_after": gaps[1:]}
    for name in OF_NEIGHBOURS:
        if (values := measures.get(name)) is not None:  # a word at the edge stands in for its missing neighbour
            result[f"previous_{name}"] = np.append(values[:1], values[:-1])
            result[f"next_{name}"] = np.append(values[1:], values[-1:])
    return result


def utterance_measures(
    measures: Measures, words: Lexical, log_mel: Floats, cepstra: Floats, speech: Floats | None
) -> dict[str, float]:
    result = {f"utterance_{name}": measures[name].mean() for name in OF_UTTERANCE if name in measures}
    level, outside = log_mel.mean(axis=1), np.ones(len(log_mel), dtype=bool)
    outside[words.frames] = False
    peak, floor = level[words.frames].max(), np.partition(level, len(level) // 10)[len(level) // 10]
    loud = level > max(peak - LOUD_RANGE, (peak + floor) / 2)
    audible = cepstra[level > peak - 4 * LOUD_RANGE]
    result |= {
        "log_words": np.log(len(words.starts)),
        "dynamic_range": min(peak - floor, 12.0),
        "mean_offset": np.log1p(np.linalg.norm(audible.mean(axis=0)) / (np.linalg.norm(audible.std(axis=0)) + 1e-3)),
        "sound_outside": np.log1p(np.count_nonzero(loud & outside) / 5),
    }
    if speech is not None:
        result["net_outside"] = np.log1p(speech[outside].sum() / 5)
    return result
