"""Where a reading differs from its text, in sentences."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from sphinx_confidence.formats.outputs.page.items import Difference, Item

WORDS_QUOTED = 8
PUNCTUATION = '.,;:!?"“”()'


def list_differences(items: Sequence[Item]) -> list[tuple[int, str]]:
    """Each sentence with the index of its item. Skipped words in a row share one."""
    sentences = []
    for difference, group in groupby(range(len(items)), key=lambda index: items[index].difference):
        indices = list(group)
        if difference == Difference.SKIPPED:
            sentences.append((indices[0], _skipped([items[index] for index in indices])))
        elif difference == Difference.ADDED:
            sentences += [(index, _added(items, index)) for index in indices]
        elif difference:
            sentences += [(index, _misread(items[index])) for index in indices]
    return sentences


def count_differences(items: Sequence[Item]) -> str:
    counts = Counter(item.difference for item in items)
    parts = []
    for difference in Difference:
        noun = "passage" if difference == Difference.ADDED else "word"
        if count := counts[difference]:
            parts.append(f"{count} {noun}{'s' if count > 1 else ''} {difference}")
    return ", ".join(parts)


def _quoted(words: Sequence[Item]) -> str:
    labels = [word.label for word in words]
    if len(labels) > WORDS_QUOTED:
        labels = [*labels[: WORDS_QUOTED // 2], "…", *labels[-WORDS_QUOTED // 2 :]]
    return f"“{' '.join(labels).strip(PUNCTUATION)}”"


def _skipped(words: Sequence[Item]) -> str:
    if len(words) == 1:
        return f"{_quoted(words)} was skipped."
    return f"{len(words)} words were skipped: {_quoted(words)}."


def _added(items: Sequence[Item], index: int) -> str:
    before = next((items[earlier] for earlier in reversed(range(index)) if items[earlier].kind == "word"), None)
    where = f"after {_quoted([before])}" if before else "before the text"
    return f"Speech was added {where}, for {items[index].end - items[index].start:.1f} s."


def _misread(word: Item) -> str:
    if word.confidence is None:
        finding = "could not be checked"
    else:
        finding = "was misread" if word.difference == Difference.MISREAD else "may have been misread"
    sounds = f": {', and '.join(word.changes)}" if word.changes else ""
    return f"{_quoted([word])} {finding}{sounds}."
