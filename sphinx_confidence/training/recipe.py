"""The trials that each search mode is fitted on. Their mix is what the default calibration assumes."""

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, cycle
from typing import Any

import numpy as np
from pocketsphinx.lm import ArpaBoLM

from sphinx_confidence.records import Mode
from sphinx_confidence.training.forced import WIDE_BEAMS, Utterance
from sphinx_confidence.training.phrases import SHORT_PHRASE, Phrase, Phrases, is_plain
from sphinx_confidence.trials.cache import Cache
from sphinx_confidence.trials.decodes import without_search
from sphinx_confidence.trials.split import seed
from sphinx_confidence.trials.trial import Trial
from sphinx_confidence.trials.vocabulary import removed_by_share, with_words, without_words

CHUNK = 2048
SENTENCE_WORDS, SENTENCE_SECONDS = 5, 14.0  # sentences this long or more, and no longer than this, are used first
REMOVED_SHARE = 0.25
DICTATION_CYCLE = "whole chunked whole removed whole noisy whole chunked removed narrowband".split()  # noqa: SIM905
OWN_MODELS = ((30, 0.9), (60, 0.5), (200, 0.0), (300, 0.7), (1000, 0.3), (3000, 0.0))  # sentences, share covered
IN_GRAMMAR = 0.5
NEAR_MISS = 0.3
LOOP_SECONDS = 5.0
ALTERED_WORDS = 0.1
NO_LATTICE = {"bestpath": False}  # on noise, or with a word loop, PocketSphinx can take minutes over the lattice
ANY_PATH = NO_LATTICE | dict.fromkeys(("beam", "pbeam", "wbeam"), 1e-200)  # or a wrong text seldom aligns at all
# Minutes of audio for each kind of trial, for each hour of dictation.
MINUTES = {
    "dictation": 60,
    "removed": 16,
    "own": 16,
    "noise": 2.4,
    "foreign": 8,
    "grammar foreign": 4.8,
    "short": 20,
    "cut": 42,  # phrases cut from running speech are less clear than commands; more would inflate the confidences
    "talk": 20,
    "loop": 8,
    "keyword": 48,
    "align": 100,
    "other text": 8,
    "allphone": 4,
}


@dataclass(frozen=True, eq=False)
class Recipe:
    """All lists are in an order that looks random, so that any prefix is a fair sample."""

    speech: Sequence[Utterance]
    noise: Sequence[Utterance]
    foreign: Sequence[Utterance]
    phrases: Phrases
    options: Mapping[str, Any]
    frame_rate: int
    minutes: float
    can_stream: bool

    def trials(self, cache: Cache, dictation: bool) -> list[Trial]:
        first = [*self.dictation(cache), *self.own_language_models(cache)] if dictation else []
        rest = self.grammars, self.loops, self.keywords, self.alignments, self.other_texts, self.allphone
        return [*first, *(trial for trials in rest for trial in trials())]

    def dictation(self, cache: Cache) -> Iterator[Trial]:
        is_removed = removed_by_share(REMOVED_SHARE)
        reduced = without_words(self.options, is_removed, cache)
        usual = self._first(self._sentences(), "dictation")
        rest = [u for u in self._sentences()[len(usual) :] if 0 < sum(is_removed(w.lower()) for w in u.words) <= 3]
        yield from (Trial(utterance.recording, reduced) for utterance in self._first(rest, "removed"))
        for utterance, kind in zip(usual, cycle(DICTATION_CYCLE)):
            condition = kind if kind in ("noisy", "narrowband") else "clean"
            options, chunk = reduced if kind == "removed" else self.options, CHUNK * (kind == "chunked")
            yield Trial(utterance.recording, options, None, condition, chunk * self.can_stream)
        for utterance in (*self._first(self.noise, "noise"), *self._first(self.foreign, "foreign")):
            yield Trial(utterance.recording, self.options)

    def own_language_models(self, cache: Cache) -> Iterator[Trial]:
        """Small trigrams as users build them, which cover some of what is said."""
        utterances = self._first(self._sentences(), "own")
        for i, (size, covered) in enumerate(OWN_MODELS):
            rng, part = np.random.default_rng(i), utterances[i :: len(OWN_MODELS)]
            said = {utterance.words for utterance in part}
            others = [words for words in self.phrases.sentences if words not in said]
            texts = [others[j] for j in rng.permutation(len(others))[:size]]
            texts += [tuple(filter(is_plain, utterance.words)) for utterance in part if rng.random() < covered]
            if texts:
                # PocketSphinx takes seconds to start with a small model and a large dictionary.
                options = with_words(without_search(self.options), {w.lower() for text in texts for w in text}, cache)
                options["lm"] = str(cache.text_file(_arpa(texts), ".lm"))
                yield from (self._vary(Trial(utterance.recording, options), rng) for utterance in part)

    def grammars(self) -> Iterator[Trial]:
        short = self._first([u for u in self._plain() if len(u.words) <= SHORT_PHRASE], "short")
        for turn, utterance in ((turn, utterance) for turn in range(2) for utterance in short):
            yield self._grammar(Trial(utterance.recording), utterance.words, _rng(f"short{turn}", utterance), True)
        for utterance in self._first([u for u in self._sentences() if u.alignment], "cut"):
            rng = _rng("cut", utterance)
            if cut := self._cut_out(utterance, rng):
                yield self._grammar(*cut, rng)
        for utterance in self._first([u for u in self._plain() if len(u.words) > SHORT_PHRASE], "talk"):
            rng = _rng("talk", utterance)  # a long command, or talk with a command buried in it, or none
            first, length = rng.integers(len(utterance.words)), rng.integers(1, 4)
            phrase = utterance.words if rng.random() < 0.3 else utterance.words[first : first + length]
            yield self._grammar(Trial(utterance.recording), phrase, rng)
        for turn, utterance in enumerate([*self.noise, *self.noise, *self._first(self.foreign, "grammar foreign")]):
            rng = _rng(f"other{turn}", utterance)
            pieces = ((0.0, float(rng.choice([1.0, 2.0, 6.0]))),)
            trial = Trial(utterance.recording, NO_LATTICE, pieces=pieces)
            yield self._grammar(trial, self.phrases.phrase(int(rng.integers(1, 3)), rng, True), rng, True)

    def loops(self) -> Iterator[Trial]:
        """Any sequence of many words, as for spelling: short words get inserted, and similar ones confused."""
        for utterance in self._first([u for u in self._plain()[::-1] if u.seconds < LOOP_SECONDS], "loop"):
            rng, said = _rng("loop", utterance), utterance.words
            words = {word for word in said if rng.random() < 0.95} | {self.phrases.sound_alike(w, rng) for w in said}
            words |= {self.phrases.phrase(1, rng, rng.random() < 0.5)[0] for _ in range(rng.choice([10, 40, 120]))}
            sounds = {
                self.phrases.sound((word,)): word for word in (*sorted(words - set(said)), *said) if word in words
            }
            text = _jsgf(f"({' | '.join(sorted(sounds.values()))})+")  # without homophones
            yield self._vary(self._searching(utterance, Mode.GRAMMAR, text, **NO_LATTICE), rng, streamed=0.4)

    def keywords(self) -> Iterator[Trial]:
        for utterance in (
            *self._first([u for u in self.speech if u.alignment], "keyword"),
            *self._first(self.noise, "noise"),
        ):
            rng, words = _rng("keyword", utterance), utterance.words
            starts = rng.permutation(len(words))[:3] if len(words) > SHORT_PHRASE else [0]
            said = [words[i : i + (rng.integers(1, 4) if len(words) > SHORT_PHRASE else len(words))] for i in starts]
            said = [phrase for phrase in said if phrase and all(map(is_plain, phrase))]
            phrases = said + [self.phrases.near_miss(phrase, rng) for phrase in said if rng.random() < 0.1]
            phrases += [tuple(self.phrases.word(rng) for _ in range(rng.integers(1, 3))) for _ in range(5)]
            phrases += [self.phrases.phrase(int(rng.integers(1, 4)), rng) for _ in range(5)]
            sizes = {phrase: len(self.phrases.sound(phrase)) for phrase in phrases}
            lines = [
                f"{' '.join(phrase)} /1e-{min(round(size * rng.uniform(3, 7)), 60)}/\n"
                for phrase, size in sizes.items()
                if size >= 4 or phrase == words
            ]
            if lines:
                yield self._vary(self._searching(utterance, Mode.KEYWORD, "".join(lines)), rng, streamed=0.7)

    def alignments(self) -> Iterator[Trial]:
        for utterance in self._first(self._plain(), "align"):
            rng = _rng("align", utterance)
            share = ALTERED_WORDS * rng.choice([0.0, 1.0, 2.0], p=[0.15, 0.7, 0.15])
            text = [
                new for word in utterance.words for new in (self._alter(word, rng) if rng.random() < share else [word])
            ]
            if text:
                yield self._vary(
                    self._searching(utterance, Mode.ALIGN, " ".join(text), **WIDE_BEAMS), rng, streamed=0.1
                )

    def other_texts(self) -> Iterator[Trial]:
        """Without these, a text that fits badly throughout would be put down to the speaker's accent."""
        for utterance in self._first(self._plain()[::-1], "other text"):
            rng, words = _rng("other text", utterance), utterance.words
            kept = rng.integers(len(words)) * (rng.random() < 0.3)
            other = self.phrases.phrase(int(np.ceil((len(words) - kept) * rng.uniform(0.4, 1))), rng)
            yield self._vary(self._searching(utterance, Mode.ALIGN, " ".join(words[:kept] + other), **ANY_PATH), rng)

    def allphone(self) -> Iterator[Trial]:
        for utterance in self._first([u for u in self._sentences() if u.alignment], "allphone"):
            yield self._vary(self._searching(utterance, Mode.ALLPHONE, ""), _rng("allphone", utterance))

    def _alter(self, word: str, rng: np.random.Generator) -> list[str]:
        other = self.phrases.phrase(1, rng)[0]
        choices = [[self.phrases.sound_alike(word, rng)], [other], [word, other], []]
        return choices[rng.choice(4, p=[0.7, 0.12, 0.1, 0.08])]

    def _grammar(self, trial: Trial, said: Phrase, rng: np.random.Generator, command: bool = False) -> Trial:
        lengths = np.clip(len(said) + rng.integers(-1, 2, rng.choice([1, 2, 4, 8, 16, 40])), 1, None)
        options = [self.phrases.phrase(length, rng, command and rng.random() < 0.8) for length in lengths]
        options += [self.phrases.near_miss(said, rng)] * (rng.random() < NEAR_MISS)
        options = [phrase for phrase in options if self.phrases.sound(phrase) != self.phrases.sound(said)]
        options += [said] * (rng.random() < IN_GRAMMAR or not options)
        rule = " | ".join(sorted({" ".join(phrase) for phrase in options}))
        if len(said) > 1 and rng.random() < 0.2:  # any sequence of its words, as for digits or spelling
            rule = f"({' | '.join(sorted({word for phrase in options for word in phrase})[:60])})+"
            trial = replace(trial, options=NO_LATTICE)
        search = Mode.GRAMMAR, _jsgf(rule)
        return self._vary(
            replace(trial, options={**without_search(self.options), **trial.options}, search=search), rng, streamed=0.4
        )

    def _cut_out(self, utterance: Utterance, rng: np.random.Generator) -> tuple[Trial, Phrase] | None:
        """A phrase between two copies of the recording's first pause. Of a few, the one most set off by pauses."""
        assert utterance.alignment
        spans, words = utterance.alignment.word_spans / self.frame_rate, utterance.words
        paused = np.concatenate([[True], spans[1:, 0] > spans[:-1, 1], [True]]).astype(int)
        length = min(rng.choice([1, 1, 1, 2, 2, 3, 4]), len(words))
        firsts = [
            first
            for first in rng.permutation(len(words) - length + 1)[:6]
            if spans[first + length - 1, 1] - spans[first, 0] > 0.3
            and all(map(is_plain, words[first : first + length]))
        ]
        if not firsts:
            return None
        first = max(firsts, key=lambda i: paused[i] + paused[i + length])
        pause = (0.0, round(float(np.clip(spans[0, 0] - 0.03, 0, 0.3)), 3))
        span = round(max(spans[first, 0] - 0.01, 0), 3), round(spans[first + length - 1, 1] + 0.03, 3)
        said = words[first : first + length]
        return Trial(replace(utterance.recording, text=" ".join(said)), pieces=(pause, span, pause)), said

    def _searching(self, utterance: Utterance, mode: Mode, text: str, **options: Any) -> Trial:
        return Trial(utterance.recording, without_search(self.options) | options, (mode, text))

    def _vary(self, trial: Trial, rng: np.random.Generator, streamed: float = 0.25) -> Trial:
        condition = str(rng.choice(["clean", "noisy", "narrowband"], p=[0.8, 0.12, 0.08]))
        return replace(trial, condition=condition, chunk=CHUNK * (rng.random() < streamed and self.can_stream))

    def _sentences(self) -> list[Utterance]:
        return sorted(self.speech, key=lambda u: len(u.words) < SENTENCE_WORDS or u.seconds > SENTENCE_SECONDS)

    def _plain(self) -> list[Utterance]:
        return [utterance for utterance in self.speech if utterance.alignment and all(map(is_plain, utterance.words))]

    def _first(self, utterances: Sequence[Utterance], kind: str) -> list[Utterance]:
        before = accumulate((utterance.seconds for utterance in utterances), initial=0.0)
        return [u for u, seconds in zip(utterances, before, strict=False) if seconds < MINUTES[kind] * self.minutes]


def _rng(purpose: str, utterance: Utterance) -> np.random.Generator:
    return np.random.default_rng(seed(f"{purpose}:{utterance.recording.name}"))


def _jsgf(rule: str) -> str:
    return f"#JSGF V1.0; grammar trial; public <command> = {rule};"


def _arpa(sentences: Sequence[Phrase]) -> str:
    model, text = (
        ArpaBoLM(text="\n".join(" ".join(words) for words in sentences if words), add_start=True),
        io.StringIO(),
    )
    model.compute()
    model.write(text)
    return text.getvalue()
