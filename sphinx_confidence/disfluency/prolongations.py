"""Prolongations: a sound that stays the same for too long."""

import numpy as np

from sphinx_confidence.arrays import Floats, Ints
from sphinx_confidence.disfluency.frames import LAG, Frames, smooth
from sphinx_confidence.disfluency.spans import Candidates, around, mean, runs, sound_shares, surroundings, total

SHORTEST = 20  # frames
STEADY = (0.12, 0.3, 0.7)  # limits of `Frames.movement`; the looser ones suit a rough or noisy voice
MOST_QUIET = 0.8  # a steady span with more quiet frames is a breath or the room
VOTERS = 13  # frames that vote on which phone is being held


def find_prolongations(frames: Frames) -> Candidates:
    """The phone network has never heard a held sound and may take it for noise, so the spectrum leads."""
    cepstra = smooth(frames.cepstra, 5)
    movement = frames.movement
    held = smooth(frames.phones, VOTERS).argmax(axis=1)
    found = [np.array(runs((np.diff(held, prepend=-1) == 0) & ~frames.quiet, SHORTEST))]
    for limit in STEADY:
        first, last = runs((smooth(movement, 5) < limit) & frames.audible, SHORTEST - LAG)
        found.append(np.array([first - LAG // 2, last + LAG // 2]))
    starts, ends = np.unique(np.hstack(found).clip(0, len(frames)), axis=1)
    length = np.log(ends - starts)
    context = surroundings(frames, starts, ends)
    level = frames.level
    middles = (starts + ends) // 2
    inner = (starts + LAG, ends - LAG)
    purity = mean(frames.phones, starts, ends).max(axis=1)
    measures = {
        "length": length,
        "length_capped": np.minimum(length, np.log(45)),
        "length_for_pace": length - context["pace"],
        "length_of_vowel": (length - np.log(SHORTEST)) * mean(frames.sounds["vowel"], starts, ends),
        "length_before_pause": (length - np.log(SHORTEST)) * context["quiet_after"],
        "movement": np.log(mean(movement, *inner) + 0.05),
        "spread": np.log(_variance(cepstra, *inner) + 0.05),
        "drift": np.log(((mean(cepstra, starts, middles) - mean(cepstra, middles, ends)) ** 2).sum(axis=1) + 0.05),
        "variety": _variance(frames.directions, starts, ends),
        "purity": purity,
        "syllables": (frames.nuclei.searchsorted(ends) - frames.nuclei.searchsorted(starts)).astype(float),
        "level": mean(level, starts, ends),
        "level_spread": np.log1p(_variance(level[:, None], *inner)),
        "level_fall": mean(level, starts, middles) - mean(level, middles, ends),
        "level_capped": np.minimum(mean(level, starts, ends), -15),
        "dip_after": around(level, ends, -3, 10).min(axis=1) - mean(level, starts, ends),
        "dip_inside": np.minimum.reduceat(np.pad(level, (0, 1)), np.ravel(inner, "F"))[::2] - mean(level, *inner),
        "change_after": np.log(around(movement, ends, -2, 6).max(axis=1) + 0.05),
        "quiet": mean(frames.quiet, starts, ends),
        "tilt": mean(cepstra[:, 0], starts, ends),
        "level_after": mean(level, ends, ends + 15),
        "phones_nearby": np.log1p(
            total(frames.changes, starts - 100, starts) + total(frames.changes, ends, ends + 100)
        ),
        **sound_shares(frames, "body", starts, ends),
        **sound_shares(frames, "sequel", ends, ends + 10),
    }
    return Candidates(starts, ends, measures | context).only(measures["quiet"] < MOST_QUIET)


def _variance(vectors: Floats, starts: Ints, ends: Ints) -> Floats:
    return np.maximum(mean((vectors**2).sum(axis=1), starts, ends) - (mean(vectors, starts, ends) ** 2).sum(axis=1), 0)
