"""Every verdict: of a word, of an utterance, and of several stretches as one."""

from collections.abc import Collection, Sequence

from sphinx_confidence.records import Mode, Thresholds, Verdict


def verdict(confidence: float, thresholds: Thresholds) -> Verdict:
    if confidence >= thresholds.accept:
        return Verdict.ACCEPT
    return Verdict.REJECT if confidence < thresholds.reject else Verdict.CONFIRM


def utterance_verdict(
    mode: Mode, whole: float, words: Sequence[float], thresholds: Thresholds, is_command: bool = False
) -> Verdict:
    """What a program acts on must be right as a whole: a command, under any search, and a text that is aligned.

    Among keywords one true hit is enough, and a transcript goes by its share of right words.
    """
    if is_command or mode in (Mode.GRAMMAR, Mode.ALIGN):
        return verdict(whole, thresholds) if whole else Verdict.REJECT  # whatever the thresholds are
    return verdict(max(words) if mode == Mode.KEYWORD else sum(words) / len(words), thresholds)


def joint_verdict(mode: Mode, verdicts: Collection[Verdict | None]) -> Verdict | None:
    """Of stretches that were decoded one by one."""
    if None in verdicts:
        return None
    if mode == Mode.KEYWORD and Verdict.ACCEPT in verdicts:
        return Verdict.ACCEPT
    return next(iter(verdicts)) if len(set(verdicts)) == 1 else Verdict.CONFIRM
