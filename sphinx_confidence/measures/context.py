"""Measures from around a word: the language model, its neighbours, and residual speech that no word explains."""

import numpy as np

from sphinx_confidence.acoustics.alignment import Lexical
from sphinx_confidence.arrays import Floats, Ints, squash
from sphinx_confidence.measures.catalogue import Copy, copied
from sphinx_confidence.measures.paper import Measures

LOWEST_LOG_PROB = -25.0
LOUD_RANGE = 3.0  # nats of mean band energy below the words' peak, within which a frame counts as sound

SYLLABLE_FRAMES = 15
LONGEST_BREAK = 30  # frames of pause inside one stretch of extra speech
LEAST_EXTRA_FRAMES = 12
BRIEF_FRAMES = 50  # of background speech that could be one soft word of the speaker's
SURE_POWER = 8  # of a probability, which leaves little of one under 0.8
CUT_LOUD_RANGE = 4.0  # nats below a word's peak, within which its end is loud
FRINGE_FRAMES = 3  # beside a word that belong to it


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
    for name in copied(Copy.NEIGHBOURS):
        if (values := measures.get(name)) is not None:  # a word at the edge stands in for its missing neighbour
            result[f"previous_{name}"] = np.append(values[:1], values[:-1])
            result[f"next_{name}"] = np.append(values[1:], values[-1:])
    return result


def utterance_measures(
    measures: Measures, words: Lexical, log_mel: Floats, cepstra: Floats, speech: Floats | None
) -> dict[str, float]:
    result = {f"utterance_{name}": measures[name].mean() for name in copied(Copy.MEAN) if name in measures}
    level, outside = log_mel.mean(axis=1), _outside(words, len(log_mel)) > 0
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


def residual_measures(words: Lexical, mismatch: Floats, speech: Floats) -> tuple[Measures, dict[str, float]]:
    """Returns what the words leave unexplained, as measures of the words and of the utterance.

    `mismatch` [word frame] is the log posterior of the word's phone against the best one, and `speech` [frame] the
    probability that the frame is no pause or noise.
    """
    fit = np.minimum(np.log((1 - speech).clip(1e-6) / speech.clip(1e-6)), 0)
    fit[words.frames] = mismatch
    stretches = np.convolve(np.pad(fit, SYLLABLE_FRAMES // 2), np.ones(SYLLABLE_FRAMES) / SYLLABLE_FRAMES, "valid")
    summed = np.append(0, (_outside(words, len(speech)) * speech**2).cumsum())
    ends = words.starts + words.lengths
    in_gaps = summed[np.append(words.starts, len(speech))] - summed[np.append(0, ends)]
    of_words = {"worst_stretch": squash(np.minimum.reduceat(stretches[words.frames], _firsts(words)))}
    overall = {
        "worst_stretch_anywhere": float(squash(stretches.min())),
        "speech_at_edges": np.log1p((in_gaps[0] + in_gaps[-1]) / 5),
        "speech_between": np.log1p(in_gaps[1:-1].max(initial=0) / 5),
        "speech_left_over": float(np.log1p(np.maximum(-fit - 1, 0) @ _outside(words, len(speech)) / 5)),
    }
    return of_words, overall


def own_speech(words: Lexical, background: Floats, speech: Floats) -> Floats:
    """Returns the probability [frame] of the speaker's own speech, given that of another voice's.

    Where that voice talks on, some of its frames pass for the speaker's, but seldom surely. So outside the words only
    sure frames then count.
    """
    outside = _outside(words, len(background))
    return speech ** (1 + SURE_POWER * (1 - _briefness(float(outside @ background))) * outside)


def background_measures(words: Lexical, background: Floats, speech: Floats) -> dict[str, float]:
    """Returns what tells a soft word of the speaker's, outside the command, from another voice's lasting talk."""
    outside = _outside(words, len(background))
    frames = float(outside @ background)
    briefness = _briefness(frames)
    counts = {
        "brief_background": frames * briefness,
        "background_talk": frames * (1 - briefness),
        "stray_speech": outside @ (speech + background) ** 2 * briefness,
        "sure_speech_outside": outside @ speech**SURE_POWER,
    }
    return {name: float(np.log1p(count / 5)) for name, count in counts.items()}


def _briefness(frames: float) -> float:
    """Returns about 1 for a word's worth of background speech or less, and 0 for lasting talk."""
    return np.exp(-((frames / BRIEF_FRAMES) ** 2) / 2)


def cut_measures(words: Lexical, log_mel: Floats, speech: Floats) -> Measures:
    """Returns for each word how loud the recording still is where it stops in it, or already is where it starts."""
    level = log_mel.mean(axis=1)
    peaks = np.maximum.reduceat(level[words.frames], _firsts(words))
    at_start, at_end = words.starts <= FRINGE_FRAMES, words.starts + words.lengths >= len(level) - FRINGE_FRAMES
    return {
        name: touches * speech[frames].mean() * np.clip(1 + (level[frames].max() - peaks) / CUT_LOUD_RANGE, 0, 1)
        for name, touches, frames in (("cut_start", at_start, slice(2)), ("cut_end", at_end, slice(-2, None)))
    }


def extra_speech(spans: Ints, speech: Floats) -> list[tuple[int, int]]:
    """Returns the runs of frames with speech that lies outside the given spans [word, (start, end)]."""
    free = np.ones(len(speech), dtype=bool)
    for start, end in spans.tolist():
        free[max(start - FRINGE_FRAMES, 0) : end + FRINGE_FRAMES] = False
    frames = np.flatnonzero(free & (speech > 0.5))
    words_before = spans[:, 0].searchsorted(frames)
    breaks = np.flatnonzero((np.diff(frames) > LONGEST_BREAK) | (np.diff(words_before) > 0)) + 1
    return [
        (int(run[0]), int(run[-1]) + 1) for run in np.split(frames, breaks) if speech[run].sum() >= LEAST_EXTRA_FRAMES
    ]


def _outside(words: Lexical, frames: int) -> Floats:
    outside = np.ones(frames)
    outside[words.frames] = 0
    return outside


def _firsts(words: Lexical) -> Ints:
    return words.lengths.cumsum() - words.lengths
