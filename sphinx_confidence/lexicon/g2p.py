"""A word's phones: from the dictionary, or else from the grapheme-to-phoneme (G2P) model, which also runs backwards."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count, takewhile
from pathlib import Path
from string import ascii_lowercase

import numpy as np
import pocketsphinx

from sphinx_confidence.arrays import Floats, Ints
from sphinx_confidence.lexicon.text import Lookup, base_word, dictionary_form, without_accents
from sphinx_confidence.options import models_folder
from sphinx_confidence.snapshot import Pronunciation

SYMBOLS = 256  # so that one fits in a byte
BOUNDARY = 0  # the symbol before and after each sequence
ROOT = 0  # the node of the empty n-gram
DISCOUNTS = np.array([0.0, 0.85, 1.4, 1.9], np.float32)  # taken from a count of 0, 1, 2, and 3 or more

BEAM = 20  # paths kept at each letter or phone
SILENT_RUN = 3  # letters in a row that `spellings` may leave silent, as in "though"

LETTERS = "'" + ascii_lowercase
VOWELS = frozenset({"AA", "AE", "AH", "AO", "AW", "AY", "EH", "ER", "EY", "IH", "IY", "OW", "OY", "UH", "UW"})
PHONES = VOWELS | {*"BDFGKLMNPRSTVWYZ", "CH", "DH", "HH", "JH", "NG", "SH", "TH", "ZH"}
LONGEST_WORD = 50  # letters or phones
MOST_GUESSES = 3
LEAST_GUESS_SHARE = 0.02  # of the first guess's probability; a guess below it would only let wrong speech pass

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
    """Returns the dictionary's pronunciations of a lower-case word, with or without its accents."""
    form = dictionary_form(lookup, word) or dictionary_form(lookup, without_accents(word))
    return () if form is None else variants(lookup, form)


def variants(lookup: Lookup, form: str) -> tuple[Pronunciation, ...]:
    """Returns the pronunciations of a word as the dictionary spells it, then of `word(2)`, and so on."""
    further = takewhile(bool, (lookup(f"{form}({number})") for number in count(2)))
    return tuple(tuple(phones.split()) for phones in (lookup(form), *further) if phones)


def guessed(typed: str, lookup: Lookup) -> tuple[Pronunciation, ...]:
    """Returns pronunciations for a word that the dictionary lacks, likeliest first, in US English phones."""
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
    """Yields the word's pronunciations as a known word with an ending: "harbour's", "answer'd", "walkin"."""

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
    """Returns the ending's phones. It takes the stem's voicing, and a vowel after a phone too like its own."""
    if stem[-1] in too_alike:
        return ("IH", voiced)
    return (voiceless,) if stem[-1] in VOICELESS else (voiced,)


def _compounded(word: str, lookup: Lookup) -> list[Pronunciation]:
    """Returns the word's pronunciation as two known words in a row, cut as near the middle as can be."""
    cuts = range(SHORTEST_PART, len(word) - SHORTEST_PART + 1)
    for cut in sorted(cuts, key=lambda cut: abs(2 * cut - len(word))):
        if (first := listed(word[:cut], lookup)) and (second := listed(word[cut:], lookup)):
            return [first[0] + second[0]]
    return []


def guess(word: str) -> tuple[Pronunciation, ...]:
    """Returns the G2P model's best pronunciations, likeliest first. Digits and other scripts give none."""
    letters = "".join(char for char in without_accents(word.lower()) if char.isalnum() or char == "'")
    if not letters or len(letters) > LONGEST_WORD or not set(letters) <= set(LETTERS):
        return ()
    found = _shipped_model().pronunciations(letters)
    floor = LEAST_GUESS_SHARE * max(found.values(), default=0)
    return tuple(phones for phones, probability in found.items() if probability >= floor)[:MOST_GUESSES]


def all_guesses(word: str) -> list[Pronunciation]:
    """Returns all that the G2P model considers for a word of plain lower-case letters, likeliest first."""
    return list(_shipped_model().pronunciations(word))


def spellings(phones: Sequence[str]) -> list[str]:
    """Returns the ways to write the phones, likeliest first. There are none for phones of another set."""
    if not phones or len(phones) > LONGEST_WORD or not set(phones) <= PHONES:
        return []
    return _shipped_model().spellings(tuple(phones))


def proposed_spelling(phones: Sequence[str]) -> str:
    """The spelling to propose for an unknown word: the bundled dictionary's for these phones, or else a guess."""
    guesses = spellings(phones)
    if not guesses:
        return ""
    text = _bundled_text()
    ends = (found.start() for found in re.finditer(f" {' '.join(phones)}\n", text))
    heads = (text[text.rfind("\n", 0, end) + 1 : end] for end in ends)
    homophones = [base_word(head) for head in heads if " " not in head]
    regular = [guess for guess in guesses if guess in homophones]
    return next(iter([*regular, *homophones, *filter(str.isalpha, guesses)]), "")


@cache
def _bundled_text() -> str:
    return bundled_dictionary().read_text(encoding="utf-8")


def bundled_dictionary() -> Path:
    """Returns the path of PocketSphinx's US English dictionary, from which the G2P model learned."""
    return Path(pocketsphinx.get_model_path("en-us/cmudict-en-us.dict"))


@cache
def _shipped_model() -> "G2pModel":
    return read_g2p_model(models_folder() / "spelling.npz")


@dataclass(frozen=True, eq=False)
class NgramCounts:
    """A tree of n-grams, level by level. Each node but the root is its parent's n-gram with one more symbol."""

    order: int
    children: Ints  # [node]: how many it has
    symbols: Ints  # [node after the root], rising among one parent's children
    counts: Ints  # [node after the root]


class NgramModel:
    """An n-gram model over small whole numbers, with interpolated Kneser-Ney smoothing.

    A history is the nodes of its last 0, 1, 2... symbols. The node after the last stands for any unseen n-gram.
    """

    def __init__(self, tree: NgramCounts) -> None:
        nodes = len(tree.children)
        parents = np.arange(nodes, dtype=np.int32).repeat(tree.children)
        totals = np.bincount(parents, tree.counts, nodes).astype(np.float32)
        shares = (tree.counts - DISCOUNTS[tree.counts.clip(max=len(DISCOUNTS) - 1)]) / totals[parents]
        single = parents == ROOT
        shares[single] += (1 - shares[single].sum()) / single.sum()  # no shorter history can take what is left
        keys = parents * SYMBOLS + tree.symbols
        self._order = tree.order
        self._unseen = nodes
        self._keys = np.concatenate([[-1], keys, [np.iinfo(np.int32).max]], dtype=np.int32)
        self._shares = np.concatenate([[0], shares, [0]], dtype=np.float32)
        self._left_over = 1 - np.bincount(parents, shares, nodes + 1).astype(np.float32)

    def start(self) -> Ints:
        """Returns the history at the start of a sequence, as [1, order]."""
        empty = np.full((1, self._order), self._unseen, np.int32)
        empty[:, 0] = ROOT
        _, histories = self.step(empty, np.array([BOUNDARY], np.int32))
        return histories[0]

    def step(self, histories: Ints, symbols: Ints) -> tuple[Floats, Ints]:
        """Returns each symbol's probability after each history, and the history after it, as [history, symbol]."""
        keys = histories[:, None, :] * SYMBOLS + symbols[None, :, None]
        nodes = self._keys.searchsorted(keys).astype(np.int32)
        nodes[self._keys[nodes] != keys] = self._unseen

        # Each n-gram's share counts as far as all the longer histories leave probability over.
        weights = np.ones(histories.shape)
        weights[:, :-1] = self._left_over[histories[:, :0:-1]].cumprod(axis=1)[:, ::-1]
        probabilities = (self._shares[nodes] * weights[:, None, :]).sum(axis=2)

        following = np.full_like(nodes, ROOT)
        following[:, :, 1:] = nodes[:, :, :-1]
        return probabilities, following


@dataclass(frozen=True)
class Graphone:
    """A letter with the phones that it stands for: none, one or two."""

    letter: str
    phones: Pronunciation


@dataclass(frozen=True, eq=False)
class _Paths:
    """The sequences of graphones that a search still holds."""

    symbols: list[tuple[int, ...]]
    histories: Ints  # [path, order]
    probabilities: Floats  # [path]


class G2pModel:
    """An n-gram model over graphones. It reads a word from its end, which decides much of the vowels."""

    def __init__(self, graphones: Sequence[Graphone], tree: NgramCounts) -> None:
        self._graphones = dict(enumerate(graphones, BOUNDARY + 1))
        self._ngrams = NgramModel(tree)
        self._by_letter: dict[str, list[int]] = {}
        self._by_phones: dict[Pronunciation, list[int]] = {}
        for symbol, graphone in self._graphones.items():
            self._by_letter.setdefault(graphone.letter, []).append(symbol)
            self._by_phones.setdefault(graphone.phones, []).append(symbol)

    def pronunciations(self, letters: str) -> dict[Pronunciation, float]:
        """Returns the phones with their joint probabilities, likeliest first. An unknown letter gives none."""
        paths = self._start()
        for letter in reversed(letters):
            paths = self._extend(paths, self._by_letter.get(letter, []))
        found: dict[Pronunciation, float] = defaultdict(float)
        for graphones, probability in self._finish(paths):
            if phones := tuple(phone for graphone in graphones for phone in graphone.phones):
                found[phones] += probability
        return dict(sorted(found.items(), key=lambda pair: -pair[1]))

    def spellings(self, phones: Pronunciation) -> list[str]:
        """Returns the ways to write the phones, likeliest first. An unknown phone gives none."""
        reached = {len(phones): self._with_silent_letters(self._start())}  # by the number of phones still to spell
        for first in reversed(range(len(phones))):
            ends = [end for end in (first + 1, first + 2) if end in reached]
            arrivals = [self._extend(reached[end], self._by_phones.get(phones[first:end], [])) for end in ends]
            reached[first] = self._with_silent_letters(_best_of(arrivals))
        found = ("".join(graphone.letter for graphone in graphones) for graphones, _ in self._finish(reached[0]))
        return list(dict.fromkeys(found))

    def _start(self) -> _Paths:
        return _Paths([()], self._ngrams.start(), np.ones(1))

    def _extend(self, paths: _Paths, symbols: list[int]) -> _Paths:
        """Returns the likeliest ways to add one of the symbols to one of the paths."""
        steps, histories = self._ngrams.step(paths.histories, np.array(symbols, np.int32))
        probabilities = paths.probabilities[:, None] * steps
        best = np.argsort(-probabilities, axis=None, kind="stable")[:BEAM]
        rows, columns = np.divmod(best, len(symbols))
        longer = [(*paths.symbols[i], symbols[j]) for i, j in zip(rows.tolist(), columns.tolist(), strict=True)]
        return _Paths(longer, histories[rows, columns], probabilities[rows, columns])

    def _with_silent_letters(self, paths: _Paths) -> _Paths:
        runs = [paths]
        for _ in range(SILENT_RUN):
            runs.append(self._extend(runs[-1], self._by_phones.get((), [])))
        return _best_of(runs, 2 * BEAM)  # a silent letter costs now and pays later, so it needs room

    def _finish(self, paths: _Paths) -> list[tuple[list[Graphone], float]]:
        """Returns each path's graphones in the order of writing, with its probability as a whole word."""
        ended = self._extend(paths, [BOUNDARY])
        words = [[self._graphones[symbol] for symbol in reversed(symbols[:-1])] for symbols in ended.symbols]
        return list(zip(words, ended.probabilities.tolist(), strict=True))


def read_g2p_model(path: Path) -> G2pModel:
    """Returns the model in a NumPy archive that `recipes/g2p.py` has written."""
    with np.load(path, allow_pickle=False) as arrays:
        pairs = zip(arrays["letters"].tolist(), arrays["phones"].tolist(), strict=True)
        graphones = [Graphone(letter, tuple(phones.split())) for letter, phones in pairs]
        tree = NgramCounts(int(arrays["order"]), arrays["children"], arrays["symbols"], arrays["counts"])
    return G2pModel(graphones, tree)


def _best_of(groups: Sequence[_Paths], count: int = BEAM) -> _Paths:
    symbols = [path for paths in groups for path in paths.symbols]
    histories = np.concatenate([paths.histories for paths in groups])
    probabilities = np.concatenate([paths.probabilities for paths in groups])
    best = np.argsort(-probabilities, kind="stable")[:count]
    return _Paths([symbols[i] for i in best], histories[best], probabilities[best])
