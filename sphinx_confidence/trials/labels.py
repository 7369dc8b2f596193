"""Which hypothesised words are right, by aligning them with the transcript."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations, groupby, pairwise

import numpy as np
from rapidfuzz.distance import Levenshtein

from sphinx_confidence.arrays import Bools
from sphinx_confidence.trials.matching import closest_phrases, comparable_words, edits, phrases_of, phrases_of_word

OOV_ERROR_WORDS = 3  # a longer run of errors is not blamed on an unknown word inside it
LONGEST_PAIRED_ERROR = 8  # words; in a longer run of errors they are paired in order, not by likeness


@dataclass(frozen=True, eq=False)
class Labels:
    """How a hypothesis compares with the transcript of what was said."""

    right: Bools  # [hypothesised word]
    oov: Bools  # stands in a short error over a word that the decoder cannot output
    joined: Bools  # no spoken word was missed between this word and the one before
    errors: int  # substitutions, insertions and deletions
    spoken: int  # words in the transcript, with its numbers spelt out
    spoken_instead: tuple[str, ...]  # the word that it replaced, "" if it is an insertion, and itself if it is right


def label_words(transcript: str, hypothesis: Sequence[str], is_known: Callable[[str], bool] | None = None) -> Labels:
    """A hypothesised "brand-new" or "1984" is compared in parts, and is right if all of them are.

    A number or an abbreviation, on either side, is read in the way that gives the fewest errors.
    """
    choices = [phrases_of_word(word) for word in hypothesis]
    likeliest = [part for phrases in choices for part in phrases[0]]
    reference = [word for phrase in closest_phrases(phrases_of(transcript), likeliest) for word in phrase]
    parts = closest_phrases(choices, reference)
    by_part = _label_parts(reference, [part for word in parts for part in word], is_known)

    bounds = list(accumulate(map(len, parts), initial=0))
    firsts = np.array(bounds[:-1], dtype=int)
    right = np.logical_and.reduceat(by_part.right, firsts)
    oov = np.logical_or.reduceat(by_part.oov, firsts)
    replaced = [" ".join(filter(None, by_part.spoken_instead[start:end])) for start, end in pairwise(bounds)]
    spoken_instead = tuple(hypothesis[i] if right[i] else replaced[i] for i in range(len(hypothesis)))
    return Labels(right, oov, by_part.joined[firsts], by_part.errors, len(reference), spoken_instead)


def _label_parts(reference: list[str], parts: list[str], is_known: Callable[[str], bool] | None) -> Labels:
    right = np.ones(len(parts), bool)
    oov = np.zeros(len(parts), bool)
    joined = np.ones(len(parts) + 1, bool)
    spoken_instead = list(parts)
    errors = 0
    for equal, group in groupby(edits(reference, parts), key=lambda chunk: chunk.type == "equal"):
        if equal:
            continue
        chunks = list(group)
        wrong = slice(chunks[0].hyp_start_idx, chunks[-1].hyp_end_idx)
        missed = reference[chunks[0].ref_start_idx : chunks[-1].ref_end_idx]
        right[wrong] = False
        joined[wrong.start] = wrong.start < wrong.stop
        if is_known is not None and len(missed) <= OOV_ERROR_WORDS:
            oov[wrong] = not all(map(is_known, comparable_words(missed)))
        spoken_instead[wrong] = _paired(parts[wrong], missed)
        errors += max(len(missed), wrong.stop - wrong.start)
    return Labels(right, oov, joined[:-1], errors, len(reference), tuple(spoken_instead))


def _paired(wrong: list[str], missed: list[str]) -> list[str]:
    """For each wrong word the missed one that it replaced, or "". All pairings cost the same, so spelling decides."""
    shorter, longer = sorted((wrong, missed), key=len)

    def likeness(places: Sequence[int]) -> float:
        return sum(Levenshtein.normalized_similarity(word, longer[i]) for word, i in zip(shorter, places, strict=True))

    places: Sequence[int] = range(len(shorter))
    if len(longer) <= LONGEST_PAIRED_ERROR:
        places = max(combinations(range(len(longer)), len(shorter)), key=likeness)
    if shorter is wrong:
        return [missed[i] for i in places]
    replaced = dict(zip(places, missed, strict=True))
    return [replaced.get(i, "") for i in range(len(wrong))]
