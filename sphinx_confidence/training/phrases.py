"""Random words and phrases from the transcripts, and words that sound alike."""

from collections.abc import Callable, Sequence

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from sphinx_confidence.training.forced import UNKNOWN_WORD, Utterance

Phrase = tuple[str, ...]
NEAREST = 12
SHORT_PHRASE = 3  # words; a recording of no more is a command in its own right


class Phrases:
    def __init__(self, utterances: Sequence[Utterance], lookup: Callable[[str], str | None]) -> None:
        words = sorted({word for utterance in utterances for word in utterance.words if is_plain(word)})
        phones = {word: (lookup(word) or "").split() for word in words}
        symbols = {phone: chr(65 + i) for i, phone in enumerate(sorted({p for own in phones.values() for p in own}))}
        self.sounds = {word: "".join(map(symbols.__getitem__, own)) for word, own in phones.items()}
        self._words, self._sounds = words, list(self.sounds.values())
        self.sentences = sorted({u.words for u in utterances if u.words and all(map(is_plain, u.words))})
        self._commands = [words for words in self.sentences if len(words) <= SHORT_PHRASE]

    def sound(self, phrase: Phrase) -> str:
        """One character for each phone."""
        return "".join(self.sounds[word] for word in phrase)

    def word(self, rng: np.random.Generator) -> str:
        return self._words[rng.integers(len(self._words))]

    def phrase(self, length: int, rng: np.random.Generator, command: bool = False) -> Phrase:
        pool = self._commands if command and self._commands else self.sentences
        words = pool[rng.integers(len(pool))]
        first = rng.integers(max(len(words) - length, 0) + 1)
        return words[first : first + length]

    def sound_alike(self, word: str, rng: np.random.Generator) -> str:
        """Never a homophone, which no listener could tell from the word."""
        near = process.extract(self.sounds[word], self._sounds, scorer=Levenshtein.distance, limit=3 * NEAREST)
        others = [self._words[i] for _, distance, i in near if distance][: rng.integers(NEAREST, 3 * NEAREST)]
        return others[rng.integers(len(others))] if others else word

    def near_miss(self, phrase: Phrase, rng: np.random.Generator) -> Phrase:
        i = rng.integers(len(phrase))
        return (*phrase[:i], self.sound_alike(phrase[i], rng), *phrase[i + 1 :])


def is_plain(word: str) -> bool:
    return word != UNKNOWN_WORD
