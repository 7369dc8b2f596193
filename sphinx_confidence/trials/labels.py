"""Which hypothesised words are right, by aligning them with the transcript."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

import jiwer
import numpy as np

from sphinx_confidence.arrays import Bools
from sphinx_confidence.lexicon.text import comparable

OOV_ERROR_WORDS = 3  # a longer run of errors is not blamed on an unknown word inside it


@dataclass(frozen=True, eq=False)
class Labels:
    right: Bools  # [hypothesised word]
    oov: Bools  # stands in a short error over a word that the decoder cannot output
    joined: Bools  # no spoken word was missed between this word and the one before
    errors: int  # substitutions, insertions and deletions
    spoken: int  # words in the transcript


def label_words(transcript: str, hypothesis: Sequence[str], is_known: Callable[[str], bool] | None = None) -> Labels:
    """A hypothesised "brand-new" is compared in parts, and is right if all of them are."""
    reference = comparable(transcript)
    parts = [comparable(word) or [word] for word in hypothesis]
    flat = [part for word in parts for part in word]
    right, oov, joined = np.zeros(len(flat), bool), np.zeros(len(flat), bool), np.ones(len(flat) + 1, bool)
    output = jiwer.process_words(" ".join(reference), " ".join(flat))
    for equal, group in groupby(output.alignments[0], key=lambda chunk: chunk.type == "equal"):
        chunks = list(group)
        heard = slice(chunks[0].hyp_start_idx, chunks[-1].hyp_end_idx)
        spoken = reference[chunks[0].ref_start_idx : chunks[-1].ref_end_idx]
        right[heard] = equal
        if not equal:
            joined[heard.start] = heard.start < heard.stop
            oov[heard] = is_known is not None and len(spoken) <= OOV_ERROR_WORDS and not all(map(is_known, spoken))
    firsts = np.cumsum([0, *map(len, parts)])[:-1]
    errors = output.substitutions + output.insertions + output.deletions
    return Labels(
        np.logical_and.reduceat(right, firsts),
        np.logical_or.reduceat(oov, firsts),
        joined[firsts],
        errors,
        len(reference),
    )
