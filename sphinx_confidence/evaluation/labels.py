"""Which hypothesised words are right, by aligning them with the closest reading of the transcript."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, chain, combinations, groupby, pairwise

import jiwer
import numpy as np
from rapidfuzz.distance import Levenshtein

from sphinx_confidence.arrays import Bools
from sphinx_confidence.lexicon.numbers import in_turn
from sphinx_confidence.lexicon.readings import TermExpansion, expand
from sphinx_confidence.lexicon.text import SHORT_FORMS, Phrase, without_accents

Phrasings = tuple[Phrase, ...]  # the ways to read one word of a text, likeliest first

CONTEXT_WORDS = 8  # on each side, that a choice is judged with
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
    """The labels of the hypothesis. Its "brand-new" or "1984" is compared in parts, and is right if all of them are.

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


def phrases_of(text: str) -> list[Phrasings]:
    """A choice for each word of the text. A word may also be without its accents, as English dictionaries have it."""
    return [_choice(_phrases(expansion)) for expansion in expand(text)]


@lru_cache(maxsize=1 << 16)
def phrases_of_word(word: str) -> Phrasings:
    """One choice for a decoder's word, even if it has several parts, as "brand-new" has, or none, as a tag."""
    phrases = [""]
    for expansion in expand(word.lower()):
        phrases = in_turn(phrases, _phrases(expansion))
    return _choice(phrase or word for phrase in phrases)


def comparable_words(words: Iterable[str]) -> list[str]:
    """The words with one spelling for each short form, so that "okay" equals "ok"."""
    return [SHORT_FORMS.get(word, word) for word in words]


def edits(words: Sequence[str], other: Sequence[str]) -> list[jiwer.AlignmentChunk]:
    """A shortest way from the words, as jiwer's reference, to the other words, as its hypothesis."""
    output = jiwer.process_words(" ".join(comparable_words(words)), " ".join(comparable_words(other)))
    return output.alignments[0]


def closest_phrases(choices: Sequence[Phrasings], other: Sequence[str]) -> list[Phrase]:
    """One phrase of each choice. They are settled in order, each against the other words that lie around it."""
    chosen = [phrases[0] for phrases in choices]
    open_choices = [i for i, phrases in enumerate(choices) if len(phrases) > 1]
    if not open_choices:
        return chosen
    places = _places(chosen, other)
    for i in open_choices:
        first = max(i - CONTEXT_WORDS, 0)
        end = min(i + 1 + CONTEXT_WORDS, len(chosen))
        nearby = comparable_words(other[places[first] : places[end]])
        trials = (chain(*chosen[first:i], phrase, *chosen[i + 1 : end]) for phrase in choices[i])
        errors = [Levenshtein.distance(comparable_words(words), nearby) for words in trials]
        chosen[i] = choices[i][errors.index(min(errors))]
    return chosen


def _phrases(expansion: TermExpansion) -> tuple[str, ...]:
    """The term's readings. A word such as "mp3" stays one word, unless the other text has it in parts."""
    if expansion.term.kind == "word" and expansion.word not in expansion.phrases:
        return (expansion.word, *expansion.phrases)
    return expansion.phrases


def _choice(phrases: Iterable[str]) -> Phrasings:
    forms = (form for phrase in phrases for form in (phrase, without_accents(phrase)))
    return tuple(tuple(form.split()) for form in dict.fromkeys(forms))


def _places(phrases: Sequence[Phrase], other: Sequence[str]) -> list[int]:
    """Where each phrase starts among the other words, and where the last one ends."""
    of_word = [
        min(chunk.hyp_start_idx + step, chunk.hyp_end_idx)
        for chunk in edits(list(chain(*phrases)), other)
        for step in range(chunk.ref_end_idx - chunk.ref_start_idx)
    ]
    starts = list(accumulate(map(len, phrases[:-1])))
    return [0, *(of_word[start] for start in starts), len(other)]
