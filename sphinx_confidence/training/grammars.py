"""Random grammars of the kinds that users write, each built around one sentence."""

from dataclasses import dataclass

import numpy as np

from sphinx_confidence.training.phrases import SHORT_PHRASE, Phrase, Phrases

NUMBERS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"),
    *("thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen", "twenty", "thirty", "forty"),
    *("fifty", "sixty", "seventy", "eighty", "ninety", "hundred"),
)
DIGITS = NUMBERS[:10]
TAGGED_SHARE = 0.6
SHORT_WORD = 3  # phones; the variants of such words, as "a" and "an", carry no tag


@dataclass(frozen=True, eq=False)
class GrammarMaker:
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

    def _words(self, count: int) -> Phrase:
        return tuple(self.phrases.phrase(1, self.rng, self.rng.random() < 0.3)[0] for _ in range(count))

    def _loop(self, sentence: Phrase, others: Phrase) -> str:
        """Any sequence of its words and some others, as for digits or spelling."""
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
        """Its words, with slots, optional parts, and short words in more than one form."""
        rng, parts = self.rng, []
        for word in sentence:
            if rng.random() < 0.15:
                parts.append(f"[{self._slot(self._words(1)[0], tagged)}]")
            is_short = len(self.phrases.sound((word,))) <= SHORT_WORD and word not in NUMBERS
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
