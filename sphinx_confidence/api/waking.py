"""Finds wake phrases on the network's scores, and weighs the evidence that each find was a call.

The keyword fusions are not asked. They are fitted on lists in which many hits are true, and cannot tell one false hit
in an hour from one in ten.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice, product
from typing import Any

import numpy as np

from sphinx_confidence.acoustics.alignment import Chains, state_durations
from sphinx_confidence.acoustics.mdef import ModelDefinition
from sphinx_confidence.acoustics.network import Posteriors
from sphinx_confidence.api.speaker import light_scorer
from sphinx_confidence.api.transcription import Progress, Splitter, Stretch, decode
from sphinx_confidence.arrays import Floats, group_means, sigmoid
from sphinx_confidence.confidence.fusion import Scored
from sphinx_confidence.confidence.results import summarise
from sphinx_confidence.confidence.scorer import Scorer
from sphinx_confidence.confidence.verdicts import verdict
from sphinx_confidence.decoder.decoder import scorer_of
from sphinx_confidence.decoder.guard import DEFAULT_SEARCH
from sphinx_confidence.decoder.keyphrases import parse_keyphrase
from sphinx_confidence.decoder.starting import KEYPHRASE_DEFAULTS, start_decoder
from sphinx_confidence.decoder.tracker import wordless_snapshot
from sphinx_confidence.decoder.vocabulary import DecoderVocabulary
from sphinx_confidence.grammars.graph import Arc, WordGraph
from sphinx_confidence.lexicon.g2p import VOWELS, variants
from sphinx_confidence.options import Options
from sphinx_confidence.records import InputError, Mode, Result, Verdict, Word
from sphinx_confidence.search.scores import FrameScores, frame_scores, word_columns
from sphinx_confidence.search.trellis import Penalties, Step, best_path, compile_graph, viterbi
from sphinx_confidence.snapshot import Pronunciation

# All in seconds.
IDLE_WAIT = 0.6  # between two looks at the audio
OVERLAP = 0.75  # of one look's audio with the next one's
LEAD = 0.6  # kept before a phrase that is under way
LONGEST_PHONE_SECONDS = 0.35  # on average, pauses included

MOST_WAYS = 16  # to say a phrase, and to pause in it
AFTER_FRAMES = 20  # that are heard before a find is judged; at the end of the audio, its last phones are squeezed in
SPARE_FRAMES = 4  # by which a find's end may move with more audio
LEAST_BEGUN_FRAMES = 20  # of a phrase that is under way; any speech is like a shorter part
PAUSE_FRAMES = (20, 3)  # from and to how long before a find a pause is sought
PENALTIES = Penalties(grammar_weight=1.0, word=-10.0, other_speech=0.0)
LENIENCE = 1.0  # nats a frame that a phrase may fit worse than it must under a grammar; the verdict weeds out the rest
GAUSSIAN_LENIENCE = -1.0  # their scores lie closer together

# Evidence, all in nats. These were chosen on speech that the network had not heard.
NEEDED = 5.5  # for even odds; each further nat about halves the false wakes
DOUBT_WEIGHT = 0.7  # of the best state's log posterior; where the network cannot tell, any phone fits
PREDICTABLE = 1.0  # of each phone's rarity does not count, as words make some runs of phones common
AFTER_PAUSE = 4.0  # nearly all calls follow a pause, and few chance likenesses in talk do
MISSING_SYLLABLE = -5.5  # noise and accents take less from one that was said


class Spotter:
    """Looks at a stream now and then for some phrases, and more often once one of them seems to have begun."""

    def __init__(self, wake: str | Sequence[str], options: Mapping[str, Any]) -> None:
        """`options` are those of `Decoder`, without a search."""
        phrases: list[Any] = list(wake) if isinstance(wake, list | tuple) else [wake]
        if not (phrases and all(isinstance(phrase, str) and phrase.strip() for phrase in phrases)):
            raise InputError(
                f'the wake phrase is {wake!r}. Give its words, as in "hey computer", or a list of phrases.'
            )
        self._decoder = start_decoder({**KEYPHRASE_DEFAULTS, **options, "lm": None, "correct": True})
        self._config = self._decoder.config
        scorer = scorer_of(self._decoder) or Scorer(self._config, Options())  # which says why there is none
        self._scorer = light_scorer(self._config, scorer)
        self._fitted = scorer.modes[Mode.KEYWORD]
        self.rate = int(self._scorer.bank.samprate)

        vocabulary = DecoderVocabulary(self._decoder)
        written = [parse_keyphrase(phrase, "the wake phrase") for phrase in phrases]
        spelt = [[vocabulary.spelling(word, phrase.place) for word in phrase.words] for phrase in written]
        vocabulary.report_guesses()
        if scorer.model.parts.network is None:
            ways = [way for phrase in written for way in vocabulary.ways_to_say(phrase)]
            self._decoder.use_keyphrases(DEFAULT_SEARCH, ways)
        phones = {" ".join(words): self._ways_to_say(words) for words in spelt}
        graph = WordGraph(1, tuple(Arc(0, 0, phrase) for phrase in phones), {0: 0.0}, phones)
        self._graph = compile_graph(graph, self._scorer.acoustic.mdef, PENALTIES)
        self.reset()

    def reset(self) -> None:
        self._looked = -math.inf  # when it last did
        self._begun: float | None = None  # the start of a phrase that is under way, or undecided
        self._due = -math.inf  # the next look at it

    def follow(self, splitter: Splitter, progress: Progress) -> Result | None:
        """Returns a hit in the splitter's stretch, which the caller must drop. Audio that is done with is dropped."""
        stretch, now = splitter.stretch, splitter.now
        is_open = progress is Progress.OPEN
        if is_open and now < (max(self._looked, stretch.start) + IDLE_WAIT if self._begun is None else self._due):
            return None
        has_news = self._begun is not None or now - splitter.quiet_seconds > self._looked
        self._looked = now
        hit = self.search(stretch, has_ended=not is_open) if has_news else None
        if is_open and not hit:
            splitter.drop_before(min(now - OVERLAP, math.inf if self._begun is None else self._begun - LEAD))
        return hit

    def search(self, stretch: Stretch, has_ended: bool = True) -> Result | None:
        """Returns the first accepted hit in the stretch."""
        self._begun = None
        scorer, rate = self._scorer, self._scorer.bank.frate
        audio = wordless_snapshot(self._config, scorer.bank, stretch.samples, Mode.KEYWORD, blank=scorer.needs_samples)
        frames = len(audio.log_mel)
        if frames < LEAST_BEGUN_FRAMES:
            return None
        posteriors = scorer.foreground(scorer.posteriors(audio))
        for step in self._finds(scorer.frame_scores(posteriors), has_ended):
            if not has_ended and step.end + AFTER_FRAMES > frames:
                self._begun = stretch.start + step.start / rate
                self._due = stretch.start + (min(step.end, frames) + AFTER_FRAMES + SPARE_FRAMES) / rate
                return None
            if network := scorer.model.parts.network:
                odds = call_log_odds(step, posteriors, network.log_priors, scorer.acoustic.mdef, stretch.start == 0)
                result = self._hit(step, odds)
            else:
                result = self._stock_hit(step, stretch)
            if result.verdict == Verdict.ACCEPT:
                return result.shifted(stretch.start)
        return None

    def _ways_to_say(self, words: Sequence[str]) -> tuple[Pronunciation, ...]:
        """Returns the phrase's pronunciations, with and without pauses between its words."""
        ways = islice(product(*(variants(self._decoder.lookup_word, word) for word in words)), MOST_WAYS)
        mdef = self._scorer.acoustic.mdef
        gaps = list(islice(product([(), (mdef.names[mdef.silence],)], repeat=len(words) - 1), MOST_WAYS))
        return tuple(tuple(chain(*chain(*zip(way, (*gap, ()), strict=True)))) for way in ways for gap in gaps)

    def _finds(self, scores: FrameScores, has_ended: bool) -> Iterator[Step]:
        """Yields where a phrase fits better than other speech. In an open stretch, the last may end in the future."""
        frames, future = len(scores), 0 if has_ended else self._graph.states.sizes.max()
        scores = FrameScores(*(np.pad(table, ((0, future), (0, 0))) for table in scores.tables))  # anything fits there
        scores.states[:frames, -1] -= LENIENCE if self._scorer.model.parts.network else GAUSSIAN_LENIENCE
        for step in best_path(self._graph, viterbi(self._graph.states, scores)):
            longest = len(step.chain.phones) * LONGEST_PHONE_SECONDS * self._scorer.bank.frate
            if step.start + LEAST_BEGUN_FRAMES <= frames and min(step.end, frames) - step.start <= longest:
                yield step

    def _hit(self, step: Step, log_odds: float) -> Result:
        rate, confidence = self._scorer.bank.frate, float(sigmoid(np.array(log_odds)))
        word = Word(step.chain.arc.word, step.start / rate, step.end / rate, confidence=confidence)
        word = replace(word, verdict=verdict(confidence, self._fitted.thresholds))
        return summarise([Scored((word,), self._fitted)], Result(start=word.start, end=word.end, mode=Mode.KEYWORD))

    def _stock_hit(self, step: Step, stretch: Stretch) -> Result:
        """Returns PocketSphinx's surest hit at the find. Without a network, only its triphones can tell."""
        result = decode(self._decoder, Stretch(0.0, stretch.samples))
        middle = (step.start + step.end) / 2 / self._scorer.bank.frate
        hits = [word for word in result.words if word.start < middle < word.end]
        if not hits:
            return Result()
        hit = max(hits, key=lambda word: word.confidence or 0.0)
        result = replace(result, words=(hit,), start=hit.start, end=hit.end)
        return replace(result, confidence=hit.confidence, expected_accuracy=hit.confidence, verdict=hit.verdict)


def call_log_odds(step: Step, heard: Posteriors, log_priors: Floats, mdef: ModelDefinition, is_first: bool) -> float:
    """Returns the log odds that a find is a call. If the frames are the stream's first, a pause lies before them.

    The phones add up to the evidence, but the rest of the phrase cannot make up for a missing syllable.
    """
    phones = step.chain.phones
    evidence = _evidence(phones, heard.at(slice(step.start, step.end)), log_priors, mdef)
    pauses = heard.at(slice(step.start)).phones(mdef.states_per_phone) @ mdef.fillers
    first, last = PAUSE_FRAMES
    pause = np.append(np.full(first, is_first), pauses)[-first:-last].mean()
    edges = [-1, *(i for i, phone in enumerate(phones) if phone in VOWELS), len(phones)]
    syllables = [evidence[before + 1 : after].sum() for before, after in zip(edges, edges[2:], strict=False)]
    weakest = min(syllables, default=math.inf)  # each is a vowel with all the consonants on both sides
    return float(min(evidence.sum() + AFTER_PAUSE * pause - NEEDED, weakest - MISSING_SYLLABLE))


def _evidence(phones: Pronunciation, heard: Posteriors, log_priors: Floats, mdef: ModelDefinition) -> Floats:
    """Returns each phone's rarity less its misfit, and 0 for a pause.

    A phone counts once however long it lasts, so a drawn-out vowel in another accent costs no more than a quick one.
    """
    scores, columns = frame_scores(heard, log_priors, mdef), word_columns(phones, mdef)
    frames, states = np.arange(len(scores)), np.arange(len(columns))
    whole = Chains(np.array([0]), np.array([len(frames)]), np.array([len(states)]), states)
    path = states.repeat(state_durations(scores.of(columns), whole))
    fits = scores.states[frames, columns[path, 0]] + DOUBT_WEIGHT * heard.states.max(axis=1)
    ids = [mdef.ids[phone] for phone in phones]
    priors = np.exp(log_priors).reshape(-1, mdef.states_per_phone).sum(axis=1)
    rarity = np.log(priors @ ~mdef.fillers / priors[ids]) - PREDICTABLE
    return np.where(mdef.fillers[ids], 0, rarity + group_means(fits, path // mdef.states_per_phone, len(phones)))
