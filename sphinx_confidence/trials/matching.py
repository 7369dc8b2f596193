"""Read the numbers and abbreviations of one text in the way that brings it closest to another."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate, chain

import jiwer
from rapidfuzz.distance import Levenshtein

from sphinx_confidence.lexicon.expansions import Expansion, expand
from sphinx_confidence.lexicon.numbers import in_turn
from sphinx_confidence.lexicon.text import SHORT_FORMS, without_accents

Phrase = tuple[str, ...]
Choice = tuple[Phrase, ...]  # the ways to read one word of a text, likeliest first

CONTEXT = 8  # words on each side that a choice is judged with


def phrases_of(text: str) -> list[Choice]:
    """A choice for each word of the text. A word may also be without its accents, as English dictionaries have it."""
    return [_choice(_phrases(expansion)) for expansion in expand(text)]


@lru_cache(maxsize=1 << 16)
def phrases_of_word(word: str) -> Choice:
    """One choice for a decoder's word, even if it has several parts, as "brand-new" has, or none, as a tag."""
    phrases = [""]
    for expansion in expand(word.lower()):
        phrases = in_turn(phrases, _phrases(expansion))
    return _choice(phrase or word for phrase in phrases)


def comparable_words(words: Iterable[str]) -> list[str]:
    """With one spelling for each short form, so that "okay" equals "ok"."""
    return [SHORT_FORMS.get(word, word) for word in words]


def edits(words: Sequence[str], other: Sequence[str]) -> list[jiwer.AlignmentChunk]:
    """A shortest way from the words, as jiwer's reference, to the other words, as its hypothesis."""
    output = jiwer.process_words(" ".join(comparable_words(words)), " ".join(comparable_words(other)))
    return output.alignments[0]


def closest_phrases(choices: Sequence[Choice], other: Sequence[str]) -> list[Phrase]:
    """One phrase of each choice. They are settled in order, each against the other words that lie around it."""
    chosen = [phrases[0] for phrases in choices]
    open_choices = [i for i, phrases in enumerate(choices) if len(phrases) > 1]
    if not open_choices:
        return chosen
    places = _places(chosen, other)
    for i in open_choices:
        first = max(i - CONTEXT, 0)
        end = min(i + 1 + CONTEXT, len(chosen))
        nearby = comparable_words(other[places[first] : places[end]])
        trials = (chain(*chosen[first:i], phrase, *chosen[i + 1 : end]) for phrase in choices[i])
        errors = [Levenshtein.distance(comparable_words(words), nearby) for words in trials]
        chosen[i] = choices[i][errors.index(min(errors))]
    return chosen


def _phrases(expansion: Expansion) -> tuple[str, ...]:
    """A word such as "mp3" stays one word, unless the other text has it in parts."""
    if expansion.term.kind == "word" and expansion.word not in expansion.phrases:
        return (expansion.word, *expansion.phrases)
    return expansion.phrases


def _choice(phrases: Iterable[str]) -> Choice:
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
