"""A word's phones: from the dictionary, or else guessed."""

from collections.abc import Iterator
from itertools import count, takewhile
from string import ascii_lowercase

from sphinx_confidence.lexicon.guessing import LONGEST_WORD, guess
from sphinx_confidence.lexicon.text import Lookup, Pronunciation, dictionary_form, without_accents

MOST_PRONUNCIATIONS = 4  # of an unknown word, apart from its letters' names
SHORTEST_STEM = 3  # letters
SHORTEST_PART = 4  # letters in each half of a compound; shorter ones turn up in any name
LONGEST_INITIALISM = 3  # letters; a longer word is spelt out only if it has no vowel, or is in capitals
LONGEST_ACRONYM = 6
NAMES_OF_LETTERS = (
    "EY, B IY, S IY, D IY, IY, EH F, JH IY, EY CH, AY, JH EY, K EY, EH L, EH M, EH N, OW, P IY, K Y UW, AA R, EH S, "
    "T IY, Y UW, V IY, D AH B AH L Y UW, EH K S, W AY, Z IY"
)
LETTER_NAMES = dict(zip(ascii_lowercase, NAMES_OF_LETTERS.split(", "), strict=True))
HISSING = frozenset({"S", "Z", "SH", "ZH", "CH", "JH"})
VOICELESS = frozenset({"P", "T", "K", "F", "TH", "S", "SH", "CH"})


def listed(word: str, lookup: Lookup) -> tuple[Pronunciation, ...]:
    """All that the dictionary has for a lower-case word, with or without its accents."""
    form = dictionary_form(lookup, word) or dictionary_form(lookup, without_accents(word))
    return () if form is None else variants(lookup, form)


def variants(lookup: Lookup, form: str) -> tuple[Pronunciation, ...]:
    """Those of a word as the dictionary spells it, then of `word(2)`, and so on."""
    further = takewhile(bool, (lookup(f"{form}({number})") for number in count(2)))
    return tuple(tuple(phones.split()) for phones in (lookup(form), *further) if phones)


def guessed(typed: str, lookup: Lookup) -> tuple[Pronunciation, ...]:
    """For a word that the dictionary lacks, likeliest first, in the phones of PocketSphinx's US English model."""
    word = without_accents(typed.lower())
    if len(word) > LONGEST_WORD:
        return ()
    guesses = guess(word)
    # Many names fall into two known words by chance, so a compound is right less often than the first guess.
    found = [*_inflected(word, lookup), *guesses[:1], *_compounded(word, lookup), *guesses[1:]]
    found = list(dict.fromkeys(found))[:MOST_PRONUNCIATIONS]
    if len(word) <= LONGEST_ACRONYM and set(word) <= LETTER_NAMES.keys():
        spelt_out = tuple(phone for letter in word for phone in LETTER_NAMES[letter].split())
        if len(word) == 1 or not set(word) & set("aeiouy"):
            found = [spelt_out, *found[:1]]
        elif len(word) <= LONGEST_INITIALISM or typed.isupper():
            found.append(spelt_out)
    return tuple(dict.fromkeys(found))


def _inflected(word: str, lookup: Lookup) -> Iterator[Pronunciation]:
    """A known word with an ending: "harbour's", "gizmos", "answer'd", "walkin"."""

    def stems(ending: str, in_its_place: str = "") -> tuple[Pronunciation, ...]:
        stem = word.removesuffix(ending) + in_its_place
        return listed(stem, lookup) if word.endswith(ending) and len(stem) >= SHORTEST_STEM else ()

    hissing_stems = [phones for phones in stems("es") if phones[-1] in HISSING]
    for phones in (*stems("'s"), *stems("s"), *stems("ies", "y"), *hissing_stems):
        yield phones + _ending(phones, HISSING, "S", "Z")
    for phones in (*stems("'d"), *stems("'d", "e")):
        yield phones + _ending(phones, frozenset({"T", "D"}), "T", "D")
    for phones in stems("'ll"):
        yield (*phones, "AH", "L")
    for phones in stems("in", "ing"):
        yield (*phones[:-1], "N")


def _ending(stem: Pronunciation, too_alike: frozenset[str], voiceless: str, voiced: str) -> Pronunciation:
    """An ending takes the stem's voicing, and a vowel after a phone too like its own."""
    if stem[-1] in too_alike:
        return ("IH", voiced)
    return (voiceless,) if stem[-1] in VOICELESS else (voiced,)


def _compounded(word: str, lookup: Lookup) -> list[Pronunciation]:
    """Two known words in a row, cut as near the middle as can be."""
    cuts = range(SHORTEST_PART, len(word) - SHORTEST_PART + 1)
    for cut in sorted(cuts, key=lambda cut: abs(2 * cut - len(word))):
        if (first := listed(word[:cut], lookup)) and (second := listed(word[cut:], lookup)):
            return [first[0] + second[0]]
    return []
