"""Random phrases, near misses and grammars, made from the transcripts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from sphinx_confidence.lexicon.g2p import all_guesses, variants
from sphinx_confidence.lexicon.text import NUMBERS, OPPOSITES, Lookup, Phrase
from sphinx_confidence.training.forced import UNKNOWN_WORD, Utterance

NEAREST_WORDS = 36
SHORT_PHRASE = 3  # words; a recording of no more is a command in its own right
AUDIBLE_PHONES = 4  # a shorter word is often hardly there, and is picked less often for a fault
FAULTS = {"similar": 0.38, "other": 0.06, "dropped": 0.15, "short dropped": 0.1, "cut short": 0.13, "added": 0.18}
# Values that grammars offer side by side, and that sound alike although they mean something else.
NEIGHBOURS = [
    set(group.split())
    for group in (
        *("thirteen thirty", "fourteen forty", "fifteen fifty sixteen", "sixteen sixty six", "seventeen seventy seven"),
        *("eighteen eighty eight", "nineteen ninety nine", "twenty thirty seventy twelve", "twelve two ten"),
        *("five nine", "one nine", *OPPOSITES),
    )
]

DIGITS = NUMBERS[:10]
TAGGED_SHARE = 0.6
SHORT_WORD_PHONES = 3  # the variants of such words, as "a" and "an", carry no tag


class Phrases:
    """Draws words and phrases from the transcripts, words that sound alike, and near misses."""

    def __init__(self, utterances: Sequence[Utterance], lookup: Lookup, lexicon: Iterable[str] = ()) -> None:
        """`lexicon` are more words, which nobody in the utterances need have said."""
        said = {word for utterance in utterances for word in utterance.words if is_plain(word)}
        others = {*lexicon, *(f"un{word}" for word in said), *(word for group in NEIGHBOURS for word in group)}
        self._words = sorted(said | set(filter(lookup, others)))
        symbols: dict[str, str] = {}
        self.sounds = {
            word: [
                "".join(symbols.setdefault(phone, chr(65 + len(symbols))) for phone in phones)
                for phones in variants(lookup, word)
            ]
            for word in self._words
        }
        self._phones = set(symbols)
        self._first_sounds = [sounds[0] for sounds in self.sounds.values()]
        self.sentences = sorted({u.words for u in utterances if u.words and all(map(is_plain, u.words))})
        self._commands = [words for words in self.sentences if len(words) <= SHORT_PHRASE]

    def sound(self, phrase: Phrase) -> str:
        """The phrase's phones, as one character each."""
        return "".join(self.sounds[word][0] for word in phrase)

    def guessed_line(self, name: str, rng: np.random.Generator) -> str:
        """The dictionary's line for a name, or "" under another phone set.

        Real names are often foreign, and guessed worse than English ones. So any of the G2P model's guesses will do.
        """
        guesses = [phones for phones in all_guesses(name) if self._phones.issuperset(phones)]
        return f"{name} {' '.join(guesses[rng.integers(len(guesses))])}\n" if guesses else ""

    def word(self, rng: np.random.Generator) -> str:
        return self._words[rng.integers(len(self._words))]

    def phrase(self, length: int, rng: np.random.Generator, command: bool = False) -> Phrase:
        pool = self._commands if command and self._commands else self.sentences
        words = pool[rng.integers(len(pool))]
        first = rng.integers(max(len(words) - length, 0) + 1)
        return words[first : first + length]

    def without_homophones(self, kept: Iterable[str], others: Iterable[str]) -> list[str]:
        """The kept words, and those of the others that a listener could tell from all before them."""
        words = list(dict.fromkeys(kept))
        taken = {sound for word in words for sound in self.sounds[word]}
        for word in others:
            if word in self.sounds and taken.isdisjoint(self.sounds[word]):
                words.append(word)
                taken.update(self.sounds[word])
        return words

    def sound_alike(self, word: str, rng: np.random.Generator) -> str:
        """A similar word that is no homophone: as often one of the very nearest as any of a few dozen."""
        near = process.extract(
            self.sounds[word][0], self._first_sounds, scorer=Levenshtein.distance, limit=NEAREST_WORDS
        )
        others = self.without_homophones([word], (self._words[i] for _, _, i in near))[1:]
        others = others[: 5 if rng.random() < 0.4 else None]
        return others[rng.integers(len(others))] if others else word

    def neighbours(self, word: str) -> list[str]:
        """The words that are often offered in this one's place, and those that differ from it by "un"."""
        others = {other for group in NEIGHBOURS if word in group for other in group}
        return self.without_homophones([word], sorted({*others, f"un{word}", word.removeprefix("un")}))[1:]

    def without_value(self, phrase: Phrase, rng: np.random.Generator) -> tuple[Phrase, int]:
        """The phrase with a neighbour, or else a sound-alike, in one word's place; and that place."""
        places = [i for i, word in enumerate(phrase) if self.neighbours(word)]
        is_neighbour = bool(places) and rng.random() < 0.6
        i = int(rng.choice(places)) if is_neighbour else self._place(phrase, rng)
        other = str(rng.choice(self.neighbours(phrase[i]))) if is_neighbour else self.sound_alike(phrase[i], rng)
        return (*phrase[:i], other, *phrase[i + 1 :]), i

    def near_miss(self, phrase: Phrase, rng: np.random.Generator) -> Phrase:
        """The phrase with one word that only sounds alike."""
        i = self._place(phrase, rng)
        return (*phrase[:i], self.sound_alike(phrase[i], rng), *phrase[i + 1 :])

    def faulty(self, phrase: Phrase, rng: np.random.Generator) -> Phrase:
        """The phrase with one fault of any kind."""
        kind, i = rng.choice(list(FAULTS), p=list(FAULTS.values())), self._place(phrase, rng)
        if kind == "other":
            return (*phrase[:i], *self.phrase(1, rng), *phrase[i + 1 :])
        if kind == "added":
            word = self.sound_alike(phrase[i], rng) if rng.random() < 0.5 else self.phrase(1, rng)[0]
            return (*phrase[:i], word, *phrase[i:])
        if kind == "similar" or len(phrase) == 1:
            return self.near_miss(phrase, rng)
        if kind == "short dropped":
            i = min(rng.permutation(len(phrase))[:4], key=lambda place: len(self.sounds[phrase[place]][0]))
        if kind.endswith("dropped"):
            return phrase[:i] + phrase[i + 1 :]
        count = int(rng.integers(len(phrase) // 2)) + 1 if rng.random() < 0.5 else 1
        return phrase[count:] if rng.random() < 0.5 else phrase[:-count]

    def _place(self, phrase: Phrase, rng: np.random.Generator) -> int:
        weights = np.array([min(len(self.sounds[word][0]), AUDIBLE_PHONES) for word in phrase]) ** 3
        return int(rng.choice(len(phrase), p=weights / weights.sum()))


def as_name(words: Phrase) -> str:
    """The words run together, as one that the G2P model has never seen."""
    return "".join(filter(str.isalpha, "".join(words))).lower()


def is_plain(word: str) -> bool:
    return word != UNKNOWN_WORD


@dataclass(frozen=True, eq=False)
class GrammarMaker:
    """Draws grammars of the kinds that users write, each built around one sentence."""

    phrases: Phrases
    rng: np.random.Generator

    def around(self, sentence: Phrase, tagged_share: float = TAGGED_SHARE) -> str:
        """JSGF that has the sentence. If it has slots, they have tags with the given probability."""
        chance = self.rng.random()
        if set(sentence) <= set(NUMBERS) and chance < 0.6:
            rule = self._loop(sentence, DIGITS if set(sentence) <= set(DIGITS) else NUMBERS)
        elif chance < 0.1 and len(sentence) <= 8:
            rule = self._loop(sentence, self._words(int(self.rng.choice([5, 15, 50]))))
        elif chance < (0.85 if len(sentence) <= SHORT_PHRASE else 0.4):
            rule = self._list(sentence)
        else:
            rule = self._template(sentence, tagged=self.rng.random() < tagged_share)
        return _jsgf(rule)

    def with_value(self, sentence: Phrase, place: int, absent: str = "") -> str:
        """JSGF that has the sentence, with a tagged slot at this place that does not offer the word `absent`."""
        parts = [self._template(sentence[:place], True), self._slot(sentence[place], True, absent)]
        return _jsgf(" ".join([*parts, self._template(sentence[place + 1 :], True)]))

    def with_names(self, lead: Phrase, name: str, others: Iterable[str]) -> tuple[str, str]:
        """JSGF with a list of names after the lead, and the same without this name."""
        tag = " {name}" * (self.rng.random() < TAGGED_SHARE)
        lists = {name, *others}, set(others) - {name}
        having, lacking = (_jsgf(f"{' '.join(lead)} ({' | '.join(sorted(names))}){tag}") for names in lists)
        return having, lacking

    def _words(self, count: int) -> Phrase:
        return tuple(self.phrases.phrase(1, self.rng, self.rng.random() < 0.3)[0] for _ in range(count))

    def _loop(self, sentence: Phrase, others: Phrase) -> str:
        """A rule for any sequence of its words and some others, as for digits or spelling."""
        return f"({' | '.join(sorted(self.phrases.without_homophones(sentence, others)))})+"

    def _list(self, sentence: Phrase) -> str:
        rng, phrases = self.rng, self.phrases
        is_command = len(sentence) <= SHORT_PHRASE
        count = rng.choice([0, 2, 4, 8, 16, 40] if is_command else [0, 0, 2, 8])
        lengths = np.clip(len(sentence) + rng.integers(-1, 2, count), 1, None)
        others = [phrases.phrase(length, rng, is_command and rng.random() < 0.6) for length in lengths]
        others += [phrases.near_miss(sentence, rng)] * (rng.random() < 0.25)
        distinct = {phrases.sound(phrase): phrase for phrase in (*others, sentence)}
        return " | ".join(sorted(map(" ".join, distinct.values())))

    def _template(self, sentence: Phrase, tagged: bool) -> str:
        """A rule for its words, with slots, optional parts, and short words in more than one form."""
        rng, parts = self.rng, []
        for word in sentence:
            if rng.random() < 0.15:
                parts.append(f"[{self._slot(self._words(1)[0], tagged)}]")
            is_short = len(self.phrases.sound((word,))) <= SHORT_WORD_PHONES and word not in NUMBERS
            if is_short and rng.random() < 0.2:
                parts.append(f"({word} | {self.phrases.sound_alike(word, rng)})")
            elif not is_short and rng.random() < 0.5:
                parts.append(
                    f"[{self._slot(word, tagged)}]" if parts and rng.random() < 0.3 else self._slot(word, tagged)
                )
            else:
                parts.append(word)
        return " ".join(parts)

    def _slot(self, word: str, tagged: bool, absent: str = "") -> str:
        rng = self.rng
        others = NUMBERS if word in NUMBERS else [self.phrases.word(rng) for _ in range(rng.choice([1, 3, 6, 15]))]
        alike = [self.phrases.sound_alike(word, rng)] * (rng.random() < 0.2)
        alike += self.phrases.neighbours(word) * (rng.random() < 0.5)
        kept = [absent, word] if absent else [word]
        values = sorted(set(self.phrases.without_homophones(kept, [*alike, *others])) - ({absent} - {word}))
        return f"({' | '.join(f'{value} {{{value}}}' if tagged else value for value in values)})"


def _jsgf(rule: str) -> str:
    return f"#JSGF V1.0; grammar trial; public <command> = {rule};"
