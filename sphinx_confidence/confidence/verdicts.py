"""Every verdict: of a word, of an utterance, of several stretches as one, and that a word was unknown."""

from collections.abc import Collection, Sequence

import numpy as np

from sphinx_confidence.arrays import Bools, Floats
from sphinx_confidence.records import Mode, Thresholds, Verdict

DOUBTFUL = 0.5  # a word with this confidence is never flagged
NEIGHBOUR_SHARE = 0.4  # of the threshold, that a doubtful word needs beside a flagged one


def verdict(confidence: float, thresholds: Thresholds) -> Verdict:
    """Returns a confidence's verdict. What cannot be right is rejected, whatever the thresholds are."""
    if not confidence or confidence < thresholds.reject:
        return Verdict.REJECT
    return Verdict.ACCEPT if confidence >= thresholds.accept else Verdict.CONFIRM


def utterance_verdict(
    mode: Mode, whole: float, words: Sequence[float], thresholds: Thresholds, is_command: bool = False
) -> Verdict:
    """Returns an utterance's verdict. A command, under any search, and an aligned text must be right as a whole.

    Among keywords one true hit is enough, and a transcript goes by its share of right words.
    """
    if is_command or mode in (Mode.GRAMMAR, Mode.ALIGN):
        return verdict(whole, thresholds)
    return verdict(max(words) if mode == Mode.KEYWORD else sum(words) / len(words), thresholds)


def unknown_flags(oov_scores: Floats, confidences: Floats, threshold: float) -> Bools:
    """Returns which words are flagged. Flags spread to neighbours, as an unknown word often comes out as several."""
    is_doubtful = confidences < DOUBTFUL  # a right word beside an unknown one would spoil the region's sounds
    flags = is_doubtful & (oov_scores >= threshold)
    padded = np.pad(flags, 1)
    beside = padded[:-2] | padded[2:]
    return flags | (beside & is_doubtful & (oov_scores >= NEIGHBOUR_SHARE * threshold))


def joint_verdict(mode: Mode, verdicts: Collection[Verdict | None]) -> Verdict | None:
    """Returns the verdict of stretches that were decoded one by one."""
    if None in verdicts:
        return None
    if mode == Mode.KEYWORD and Verdict.ACCEPT in verdicts:
        return Verdict.ACCEPT
    return next(iter(verdicts)) if len(set(verdicts)) == 1 else Verdict.CONFIRM
