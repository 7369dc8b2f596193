"""The trials that each search mode is fitted on. Their mix is what the default calibration assumes."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from pocketsphinx.lm import ArpaBoLM

from sphinx_confidence.decoder.starting import QUICK_DICTATION, takes_quick_settings
from sphinx_confidence.evaluation.cache import Cache, rank, seed
from sphinx_confidence.evaluation.trials import Trial, removed_by_share, with_words, without_search, without_words
from sphinx_confidence.lexicon.text import Phrase
from sphinx_confidence.records import Mode
from sphinx_confidence.training.examples import DecodeJob
from sphinx_confidence.training.forced import Utterance, first_seconds
from sphinx_confidence.training.phrases import SHORT_PHRASE, GrammarMaker, Phrases, as_name, is_plain

CHUNK_BYTES = 2048
SENTENCE_WORDS = 5  # sentences this long or more are used first
SENTENCE_SECONDS = 14.0  # if they last no longer than this
COMMAND_SECONDS = 8.0
REMOVED_SHARE = 0.25
DICTATION_KINDS = "whole chunked whole removed whole room whole chunked removed narrowband".split()  # noqa: SIM905
OWN_MODELS = ((30, 0.9), (60, 0.5), (200, 0.0), (300, 0.7), (1000, 0.3), (3000, 0.0))  # sentences, share covered
CONDITIONS = {"clean": 0.55, "room": 0.3, "telephone": 0.15}
COMMAND_CONDITIONS = {"clean": 0.36, "room": 0.32, "telephone": 0.12, "talk": 0.2}
LONGEST_PAUSE = 2.5  # seconds of noise before a command, and after it
ALTERED_WORDS = 0.1
NO_LATTICE = {"bestpath": False}  # on noise, or with a word loop, PocketSphinx can take minutes over the lattice
WIDE_BEAMS = NO_LATTICE | {"beam": 1e-80, "pbeam": 1e-80, "wbeam": 1e-60}
ANY_PATH = NO_LATTICE | dict.fromkeys(("beam", "pbeam", "wbeam"), 1e-200)  # or a wrong text seldom aligns at all
# Minutes of audio for each kind of trial, for each hour of dictation.
MINUTES = {
    "dictation": 60,
    "removed": 16,
    "own": 12,
    "noise": 2.4,
    "foreign": 8,
    "grammar foreign": 3,
    "short": 24,
    "cut": 50,  # of which the phrases that are cut out are a fifth
    "long": 70,
    "value": 50,
    "name": 110,  # of which the words that are cut out are a sixth
    "soft": 10,
    "broken": 30,
    "broken command": 10,
    "keyword": 40,
    "text": 100,
    "align": 36,
    "other text": 3,
    "allphone": 3,
}
# Outside the tags most near misses do no harm, as "could I get" for "can I get". So few of those grammars have tags.
TAGGED_MISSES = 0.15
ALIKE_VALUES = 0.45  # of the grammars with a mere sound-alike for the value are kept; users seldom write those
NAME_LETTERS = range(10, 19)
FEWEST_NAMES = 50  # to draw lists from
ALIKE_NAMES = 0.35  # of the lists have a name that differs from the spoken one in a sound or two
BROKEN_WORD = "zzz"  # what a transcript has for the start of a word


@dataclass(frozen=True, eq=False)
class Recipe:
    """Draws the trials. Its lists are in an order that looks random, so that any prefix is a fair sample."""

    speech: Sequence[Utterance]
    noise: Sequence[Utterance]
    foreign: Sequence[Utterance]
    phrases: Phrases
    options: Mapping[str, Any]
    frame_rate: int
    minutes: float
    can_stream: bool
    learners: frozenset[str] = frozenset()  # speakers
    long_misses: float = 1.0  # the share of the long commands' wrong grammars that is kept

    def jobs(self, cache: Cache, dictation: bool, open_search: bool = False) -> list[DecodeJob]:
        dictated = by_decoder(self.dictation(cache)) if dictation else []
        first = list(map(DecodeJob, dictated))
        if open_search and takes_quick_settings(self.options):  # each kind of word learns from the decodes that it gets
            first = [DecodeJob(trial, corrected=False) for trial in dictated]
            first += (DecodeJob(self.quick(trial), corrected=True) for trial in dictated)
        own = self.own_language_models(cache) if dictation else ()
        decoded = map(DecodeJob, [*own, *self.keywords(), *self.alignments(), *self.allphone()])
        return [
            *first,
            *decoded,
            *self.commands(),
            *self.values(),
            *self.names(cache),
            *self.texts(),
            *self.broken_off(),
        ]

    def quick(self, trial: Trial) -> Trial:
        """The dictation trial as `transcribe` decodes it for an open second search."""
        return (
            replace(trial, options=QUICK_DICTATION | dict(trial.options))
            if takes_quick_settings(self.options)
            else trial
        )

    def dictation(self, cache: Cache) -> Iterator[Trial]:
        is_removed = removed_by_share(REMOVED_SHARE)
        reduced = without_words(self.options, is_removed, cache)
        usual = self._first(self._sentences(), "dictation")
        for utterance in usual:
            kind = DICTATION_KINDS[seed(f"kind:{utterance.recording.name}") % len(DICTATION_KINDS)]
            condition = kind if kind in ("room", "narrowband") else "clean"
            chunk = CHUNK_BYTES if kind == "chunked" and self.can_stream else 0
            yield Trial(utterance.recording, reduced if kind == "removed" else self.options, None, condition, chunk)
        rest = [u for u in self._sentences()[len(usual) :] if 0 < sum(is_removed(w.lower()) for w in u.words) <= 3]
        yield from (Trial(utterance.recording, reduced) for utterance in self._first(rest, "removed"))
        for utterance in (*self._first(self.noise, "noise"), *self._first(self.foreign, "foreign")):
            yield Trial(utterance.recording, self.options)

    def own_language_models(self, cache: Cache) -> Iterator[Trial]:
        """Trials under small trigrams as users build them, which cover some of what is said."""
        utterances = self._first([u for u in self._sentences() if u.seconds < COMMAND_SECONDS], "own")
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

    def commands(self) -> Iterator[DecodeJob]:
        """Commands, each under a grammar that has it, and under one that nearly has it or has nothing like it."""
        plain = self._plain()
        for utterance in self._first([u for u in plain if len(u.words) <= SHORT_PHRASE], "short"):
            yield self._command(Trial(utterance.recording), utterance.words, _rng("short", utterance))
        for utterance in self._first([u for u in self._sentences() if u.alignment], "cut"):
            rng = _rng("cut", utterance)
            if cut := self._cut_out(utterance, rng):
                yield self._command(*cut, rng)
        for utterance in self._first(self._long_commands()[::-1], "long"):
            yield self._command(Trial(utterance.recording), utterance.words, _rng("long", utterance))
        for utterance in self._first(self._long_commands(), "soft"):
            yield self._softly_begun(utterance, _rng("soft", utterance))
        for utterance in (*self.noise, *self._first(self.foreign, "grammar foreign")):
            rng = _rng("other", utterance)
            pieces = ((0.0, float(rng.choice([1.0, 2.0, 5.0]))),)
            grammars = tuple(GrammarMaker(self.phrases, rng).around(self._other_command(rng)) for _ in range(2))
            trial = Trial(utterance.recording, self._stock(**NO_LATTICE), (Mode.GRAMMAR, grammars[0]), pieces=pieces)
            yield DecodeJob(trial, grammars[1:])

    def values(self) -> Iterator[DecodeJob]:
        """Grammars with a tagged value that was said, and others that have only its neighbour or a sound-alike."""
        short = [u for u in self._plain() if len(u.words) <= SHORT_PHRASE and self.phrases.neighbours(u.words[-1])]
        for utterance in (*self._first(short, "short"), *self._first(self._long_commands(), "value")):
            rng, said = _rng("value", utterance), utterance.words
            maker, grammars = GrammarMaker(self.phrases, rng), []
            for _ in range(1 if len(said) <= SHORT_PHRASE else 2):
                other, place = self.phrases.without_value(said, rng)
                having, lacking = maker.with_value(said, place), maker.with_value(other, place, absent=said[place])
                is_neighbour = other[place] in self.phrases.neighbours(said[place])
                grammars += [having, lacking] if is_neighbour or rank(lacking) < ALIKE_VALUES else [having]
            yield self._under(Trial(utterance.recording), grammars, rng)

    def names(self, cache: Cache) -> Iterator[DecodeJob]:
        """Names with guessed phones, alone or after a word or two, under a list that has them and one that does not."""
        places = {u: place for u in self._first(self._plain(), "name") if (place := _name_in(u, _rng("name", u)))}
        said = {u: u.words[place] for u, place in places.items()}
        alike = {u: as_name(self.phrases.near_miss(words, _rng("alike", u))) for u, words in said.items()}
        pool = [as_name(words) for words in said.values()]
        guessing = np.random.default_rng(0)
        lines = {name: self.phrases.guessed_line(name, guessing) for name in (*pool, *alike.values())}
        if len(lines) < FEWEST_NAMES or not all(lines.values()):
            return
        options = without_words(self._stock(), lines.__contains__, cache, "".join(lines.values()))
        for utterance, place in places.items():
            rng, name = _rng("list", utterance), as_name(said[utterance])
            others = rng.choice(pool, rng.choice([3, 10, 30, 80])).tolist()
            others += [alike[utterance]] * (rng.random() < ALIKE_NAMES)
            first = max(place.start - int(rng.choice([0, 0, 1, 2])), 0)
            lead = utterance.words[first : place.start]
            trial, _ = self._piece(utterance, first, place.stop - 1)
            recording = replace(trial.recording, text=" ".join((*lead, name)))
            trial = replace(trial, recording=recording, options=options, guessed=(name, *others))
            yield self._under(trial, GrammarMaker(self.phrases, rng).with_names(lead, name, others), rng)

    def broken_off(self) -> Iterator[DecodeJob]:
        """Recordings that stop just after a word, and the same stopping inside it, as texts and as commands."""
        sentences = [u for u in self._as_written() if u.seconds < SENTENCE_SECONDS]
        commands = self._first(sentences, "broken command")
        for utterance in (*self._first(sentences[len(commands) :], "broken"), *commands):
            rng = _rng("broken", utterance)
            for trial, words in self._endings(utterance, rng):
                if utterance in commands:
                    yield self._under(trial, [GrammarMaker(self.phrases, rng).around(words)], rng)
                else:
                    trial = replace(trial, options=self._stock(), pauses=(0.0, float(rng.choice([0, 0, 0.3]))))
                    yield DecodeJob(trial, (" ".join(words),), texts_only=True)

    def texts(self) -> Iterator[DecodeJob]:
        """Jobs for `align`: the true text, and one with a fault, with several, or with nothing to do with the audio."""
        for utterance in self._first([u for u in self._as_written() if u.seconds < SENTENCE_SECONDS], "text"):
            rng, words = _rng("text", utterance), utterance.words
            texts = [words, self.phrases.faulty(words, rng)]
            if rng.random() < 0.3:
                texts.append(self._altered(words, 0.25, rng) if rng.random() < 0.8 else self._other_text(words, rng))
            trial = self._vary(Trial(utterance.recording, self._stock()), rng, streamed=0)
            yield DecodeJob(trial, tuple(" ".join(text) for text in texts if text), texts_only=True)

    def keywords(self) -> Iterator[Trial]:
        aligned = [utterance for utterance in self.speech if utterance.alignment]
        for utterance in (*self._first(aligned, "keyword"), *self._first(self.noise, "noise")):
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
                yield self._searching(utterance, Mode.KEYWORD, "".join(lines), rng, streamed=0.7)

    def alignments(self) -> Iterator[Trial]:
        """Trials of stock's `set_align_text`. Without wholly wrong texts, a bad fit would pass for an accent."""
        for utterance in self._first(self._as_written()[::-1], "align"):
            rng = _rng("align", utterance)
            if text := self._altered(utterance.words, ALTERED_WORDS * rng.choice([0, 1, 2], p=[0.2, 0.65, 0.15]), rng):
                yield self._searching(utterance, Mode.ALIGN, " ".join(text), rng, 0.1, **WIDE_BEAMS)
        for utterance in self._first(self._as_written(), "other text"):
            rng = _rng("other text", utterance)
            text = self._other_text(utterance.words, rng)
            yield self._searching(utterance, Mode.ALIGN, " ".join(text), rng, 0.1, **ANY_PATH)

    def allphone(self) -> Iterator[Trial]:
        for utterance in self._first([u for u in self._sentences() if u.alignment], "allphone"):
            yield self._searching(utterance, Mode.ALLPHONE, "", _rng("allphone", utterance), streamed=0.25)

    def _altered(self, words: Phrase, share: float, rng: np.random.Generator) -> Phrase:
        def alter(word: str) -> list[str]:
            other = self.phrases.phrase(1, rng)[0]
            choices = [[self.phrases.sound_alike(word, rng)], [other], [word, other], []]
            return choices[rng.choice(4, p=[0.7, 0.12, 0.1, 0.08])]

        return tuple(new for word in words for new in (alter(word) if rng.random() < share else [word]))

    def _other_text(self, words: Phrase, rng: np.random.Generator) -> Phrase:
        kept = rng.integers(len(words)) * (rng.random() < 0.3)
        return words[:kept] + self.phrases.phrase(int(np.ceil((len(words) - kept) * rng.uniform(0.4, 1))), rng)

    def _other_command(self, rng: np.random.Generator) -> Phrase:
        return self.phrases.phrase(int(rng.choice([1, 1, 2, 3, 6])), rng, command=rng.random() < 0.6)

    def _command(self, trial: Trial, said: Phrase, rng: np.random.Generator) -> DecodeJob:
        """One command's job. A long sentence seldom fits a grammar by chance, so its wrong trials are fewer."""
        is_short = len(said) <= SHORT_PHRASE
        is_near = rng.random() < (0.4 if is_short else 0.85)
        sentences = [said, self.phrases.faulty(said, rng) if is_near else self._other_command(rng)]
        if not is_short:
            sentences += [said]
        maker = GrammarMaker(self.phrases, rng)
        grammars = [maker.around(one) if one == said else maker.around(one, TAGGED_MISSES) for one in sentences]
        job = self._under(trial, grammars, rng, has_lattice=is_short and rng.random() < 0.5)
        return job if is_short or rank(grammars[1]) < self.long_misses else replace(job, further=job.further[1:])

    def _under(
        self, trial: Trial, grammars: Sequence[str], rng: np.random.Generator, has_lattice: bool = False
    ) -> DecodeJob:
        """The trial as a command in some condition, under each of the grammars."""
        has_loop = any("+" in grammar for grammar in grammars)
        options = self._stock() if has_lattice and not has_loop else self._stock(**NO_LATTICE)
        trial = replace(trial, options=options | dict(trial.options), search=(Mode.GRAMMAR, grammars[0]))
        return DecodeJob(self._vary(trial, rng, 0.4, LONGEST_PAUSE), tuple(grammars[1:]))

    def _softly_begun(self, utterance: Utterance, rng: np.random.Generator) -> DecodeJob:
        """A command whose first word is soft. That is the speaker's own, whether the grammar has it or not."""
        assert utterance.alignment
        trial = Trial(utterance.recording, soft_until=utterance.alignment.word_spans[0, 1].item() / self.frame_rate)
        maker = GrammarMaker(self.phrases, rng)
        return self._under(trial, [maker.around(utterance.words), maker.around(utterance.words[1:])], rng)

    def _endings(self, utterance: Utterance, rng: np.random.Generator) -> Iterator[tuple[Trial, Phrase]]:
        """The recording up to the end of one of its words, and up to a place that leaves out that word's last phone."""
        assert utterance.alignment
        spans, labels = utterance.alignment.word_spans, utterance.alignment.labels
        last = len(spans) - 1 if rng.random() < 0.7 else int(rng.integers(len(spans)))
        words, (start, end) = utterance.words[: last + 1], spans[last].tolist()
        if rng.random() < 0.6:
            pieces = ((0.0, (end + int(rng.integers(1, 8)) * (last == len(spans) - 1) + 1) / self.frame_rate),)
            yield Trial(replace(utterance.recording, text=" ".join(words)), pieces=pieces), words
        phone_starts = start + 1 + np.flatnonzero(np.diff(labels[start:end, 1:], axis=0).any(axis=1))
        if len(phone_starts) >= 2:
            pieces = ((0.0, int(rng.integers(phone_starts[0], phone_starts[-1])) / self.frame_rate),)
            yield Trial(replace(utterance.recording, text=" ".join((*words[:-1], BROKEN_WORD))), pieces=pieces), words

    def _cut_out(self, utterance: Utterance, rng: np.random.Generator) -> tuple[Trial, Phrase] | None:
        """Of a few phrases of the recording, the one most set off by pauses."""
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
        return self._piece(utterance, first, first + length - 1)

    def _piece(self, utterance: Utterance, first: int, last: int) -> tuple[Trial, Phrase]:
        """These words of the recording, between two copies of its first pause."""
        assert utterance.alignment
        spans = utterance.alignment.word_spans / self.frame_rate
        pause = (0.0, round(float(np.clip(spans[0, 0] - 0.03, 0, 0.3)), 3))
        span = round(max(spans[first, 0] - 0.01, 0), 3), round(spans[last, 1] + 0.03, 3)
        said = utterance.words[first : last + 1]
        return Trial(replace(utterance.recording, text=" ".join(said)), pieces=(pause, span, pause)), said

    def _stock(self, **options: Any) -> dict[str, Any]:
        return without_search(self.options) | options

    def _searching(
        self, utterance: Utterance, mode: Mode, text: str, rng: np.random.Generator, streamed: float, **options: Any
    ) -> Trial:
        return self._vary(Trial(utterance.recording, self._stock(**options), (mode, text)), rng, streamed)

    def _vary(self, trial: Trial, rng: np.random.Generator, streamed: float = 0.25, pause: float = 0.0) -> Trial:
        """The trial in a random condition. A room or talk may go on for up to `pause` seconds on each side."""
        is_command = trial.search and trial.search[0] in (Mode.GRAMMAR, Mode.KEYWORD) and trial.recording.text
        conditions = COMMAND_CONDITIONS if is_command else CONDITIONS
        condition = str(rng.choice(list(conditions), p=list(conditions.values())))
        others = self._talk if condition == "talk" else self.noise
        if condition == "talk" and not others:
            condition = "room"
        trial = replace(trial, condition=condition, chunk=CHUNK_BYTES * (rng.random() < streamed and self.can_stream))
        if condition not in ("room", "talk"):
            return trial
        before, after = (rng.uniform(0, pause, 2) * (rng.random() < 0.7)).round(1).tolist()
        background = others[int(rng.integers(len(others)))].recording if others else None
        return replace(trial, pauses=(before, after), background=background)

    @cached_property
    def _talk(self) -> list[Utterance]:
        return [utterance for utterance in self.speech if len(utterance.words) > 2 * SENTENCE_WORDS]

    def _long_commands(self) -> list[Utterance]:
        return [u for u in self._plain() if SHORT_PHRASE < len(u.words) <= 20 and u.seconds < COMMAND_SECONDS]

    def _sentences(self) -> list[Utterance]:
        return sorted(self.speech, key=lambda u: len(u.words) < SENTENCE_WORDS or u.seconds > SENTENCE_SECONDS)

    def _plain(self) -> list[Utterance]:
        return [utterance for utterance in self.speech if utterance.alignment and all(map(is_plain, utterance.words))]

    def _as_written(self) -> list[Utterance]:
        """The plain utterances that are no learner's.

        A learner's command is right as it was meant, but an aligned word only as it was said, which no text tells.
        Nor may a learner's "sink" for "think" count as an edit of the network's, which would then be forgiven.
        """
        return [utterance for utterance in self._plain() if utterance.recording.group not in self.learners]

    def _first(self, utterances: Sequence[Utterance], kind: str) -> list[Utterance]:
        return first_seconds(utterances, MINUTES[kind] * self.minutes)


def by_decoder(trials: Iterable[Trial]) -> list[Trial]:
    """The trials with those of one decoder together, since a worker keeps only a few decoders started."""
    return sorted(trials, key=lambda trial: str(trial.options))


def _name_in(utterance: Utterance, rng: np.random.Generator) -> slice | None:
    """The place of two words with no pause between them, that are together as long as a name."""
    assert utterance.alignment
    spans = utterance.alignment.word_spans
    places = [slice(i, i + 2) for i in np.flatnonzero(spans[1:, 0] <= spans[:-1, 1]).tolist()]
    places = [place for place in places if len(as_name(utterance.words[place])) in NAME_LETTERS]
    return places[rng.integers(len(places))] if places else None


def _rng(purpose: str, utterance: Utterance) -> np.random.Generator:
    return np.random.default_rng(seed(f"{purpose}:{utterance.recording.name}"))


def _arpa(sentences: Sequence[Phrase]) -> str:
    model = ArpaBoLM(text="\n".join(" ".join(words) for words in sentences if words), add_start=True)
    model.compute()
    text = io.StringIO()
    model.write(text)
    return text.getvalue()
