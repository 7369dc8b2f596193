"""Finds wake phrases on the network's scores. Each find is then judged as one of PocketSphinx's keyword hits is."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice, product
from typing import Any

import numpy as np

from sphinx_confidence.api.transcription import Progress, Splitter, Stretch, decode
from sphinx_confidence.confidence.results import WAITS, Hit, summarise
from sphinx_confidence.confidence.scorer import Scorer
from sphinx_confidence.decoder.decoder import scorer_of
from sphinx_confidence.decoder.guard import DEFAULT_SEARCH
from sphinx_confidence.decoder.keyphrases import parse_keyphrase
from sphinx_confidence.decoder.observer import AFTER_HIT, BEFORE_HIT
from sphinx_confidence.decoder.starting import KEYPHRASE_DEFAULTS, start_decoder
from sphinx_confidence.decoder.tracker import wordless_snapshot
from sphinx_confidence.decoder.vocabulary import DecoderVocabulary
from sphinx_confidence.grammars.graph import Arc, WordGraph
from sphinx_confidence.lexicon.g2p import variants
from sphinx_confidence.options import Options
from sphinx_confidence.records import InputError, Mode, Result, Verdict
from sphinx_confidence.search.scores import FrameScores
from sphinx_confidence.search.trellis import Chain, CompiledGraph, Penalties, Step, best_path, compile_graph, viterbi
from sphinx_confidence.snapshot import Pronunciation, Snapshot, Token

# All in seconds.
IDLE_WAIT = 0.6  # between two looks at the audio
OVERLAP = 0.75  # of one look's audio with the next one's
LEAD = 0.6  # kept before a phrase that is under way
LONGEST_PHONE_SECONDS = 0.35  # on average, pauses included
SAME_END = 0.15  # within which two finds are one

MOST_WAYS = 16  # to say a phrase, and to pause in it
SPARE_FRAMES = 4  # by which a find's end may move with more audio
LEAST_BEGUN_FRAMES = 20  # of a phrase that is under way; any speech is like a shorter part
PENALTIES = Penalties(grammar_weight=1.0, word=-10.0, other_speech=0.0)
PART_LOG_PROB = -25.0  # of a phrase that lacks its start or its end; noise can hide a sound, but not by so much
LENIENCE = 1.0  # nats a frame that a phrase may fit worse than it must under a grammar; the verdict weeds out the rest
GAUSSIAN_LENIENCE = -1.0  # their scores lie closer together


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
        self._scorer = scorer_of(self._decoder) or Scorer(self._config, Options())  # which says why there is none
        network = self._scorer.model.parts.network
        is_costly = network is not None and network.kind == "large"  # too much so to run all day
        self._finder = Scorer(self._config, Options()) if is_costly else self._scorer
        self.rate = int(self._scorer.bank.samprate)

        vocabulary = DecoderVocabulary(self._decoder)
        written = [parse_keyphrase(phrase, "the wake phrase") for phrase in phrases]
        spelt = [[vocabulary.spelling(word, phrase.place) for word in phrase.words] for phrase in written]
        vocabulary.report_guesses()
        if network is None:
            ways = [way for phrase in written for way in vocabulary.ways_to_say(phrase)]
            self._decoder.use_keyphrases(DEFAULT_SEARCH, ways)
        self._ways = {" ".join(words): self._ways_to_say(words) for words in spelt}
        arcs = tuple(Arc(0, 0, phrase) for phrase in self._ways)
        graph = WordGraph(1, arcs, {0: 0.0}, {phrase: tuple(ways) for phrase, ways in self._ways.items()})
        self._graph = compile_graph(graph, self._finder.acoustic.mdef, PENALTIES)
        self._with_parts: dict[Chain, CompiledGraph] = {}
        self.reset()

    def reset(self) -> None:
        self._looked = -math.inf  # when it last did
        self._judged = -math.inf  # the end of the last find that was not accepted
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
        audio = wordless_snapshot(self._config, self._scorer.bank, stretch.samples, Mode.KEYWORD)
        frames, rate = len(audio.log_mel), self._scorer.bank.frate
        for step in self._finds(audio, has_ended):
            start, end = (stretch.start + frame / rate for frame in (step.start, step.end))
            if end <= self._judged + SAME_END:
                continue
            is_ready = has_ended or step.end + WAITS[0] <= frames
            result = self._judge(step, audio, has_ended) if is_ready else None
            if result is None:
                now = stretch.start + frames / rate
                self._begun = start
                self._due = (now if is_ready else min(end, now)) + (WAITS[0] + SPARE_FRAMES) / rate
                return None
            if result.verdict == Verdict.ACCEPT:
                return result.shifted(stretch.start)
            self._judged = end
        return None

    def _ways_to_say(self, words: Sequence[str]) -> dict[Pronunciation, tuple[Pronunciation, ...]]:
        """Returns the phrase's phones word by word, under all of them in a row, with and without pauses between."""
        ways = list(islice(product(*(variants(self._decoder.lookup_word, word) for word in words)), MOST_WAYS))
        mdef = self._scorer.acoustic.mdef
        gaps = list(islice(product([(), (mdef.names[mdef.silence],)], repeat=len(words) - 1), MOST_WAYS))
        return {tuple(chain(*chain(*zip(way, (*gap, ()), strict=True)))): way for way in ways for gap in gaps}

    def _finds(self, audio: Snapshot, has_ended: bool) -> Iterator[Step]:
        """Yields where a phrase fits better than other speech. In an open stretch, the last may end in the future."""
        frames = len(audio.log_mel)
        if frames < LEAST_BEGUN_FRAMES:
            return
        scores = self._finder.frame_scores(self._finder.foreground(self._finder.posteriors(audio)))
        scores.states[:, -1] -= LENIENCE if self._finder.model.parts.network else GAUSSIAN_LENIENCE
        future = 0 if has_ended else self._graph.states.sizes.max()
        scores = FrameScores(*(np.pad(table, ((0, future), (0, 0))) for table in scores.tables))  # anything fits there
        for step in best_path(self._graph, viterbi(self._graph.states, scores)):
            longest = len(step.chain.phones) * LONGEST_PHONE_SECONDS * self._scorer.bank.frate
            is_likely = step.start + LEAST_BEGUN_FRAMES <= frames and min(step.end, frames) - step.start <= longest
            if is_likely and (step.end > frames or self._is_whole(step, scores)):
                yield step

    def _is_whole(self, step: Step, scores: FrameScores) -> bool:
        """Returns whether no part of the phrase fits much better. The fusions pass a good start with no end."""
        if step.chain not in self._with_parts:
            phones = step.chain.phones
            parts = tuple(part for cut in range(1, len(phones)) for part in (phones[:cut], phones[cut:]))
            arcs = (Arc(0, 1, "whole"), Arc(0, 1, "part", PART_LOG_PROB))
            words = WordGraph(2, arcs, {1: 0.0}, {"whole": (phones,), "part": parts})
            self._with_parts[step.chain] = compile_graph(words, self._finder.acoustic.mdef, PENALTIES)
        graph = self._with_parts[step.chain]
        path = best_path(graph, viterbi(graph.states, scores.at(slice(step.start, step.end))))
        return any(other.chain.arc.word == "whole" for other in path)

    def _judge(self, step: Step, audio: Snapshot, has_ended: bool) -> Result | None:
        """Returns the find as a keyword hit, or None if that needs more audio."""
        phrase, scorer = step.chain.arc.word, self._scorer
        if scorer.model.parts.network is None:
            return self._stock_hit(step, audio)
        token = Token(phrase, step.start, step.end - 1, None, self._ways[phrase][step.chain.phones], filler=False)
        window = slice(max(step.start - BEFORE_HIT, 0), step.end + AFTER_HIT)
        samples = None if audio.samples is None else audio.samples[scorer.bank.samples_under(window)]
        own = Snapshot(Mode.KEYWORD, (token,), window.start, audio.log_mel[window], audio.cepstra[window])
        hit = Hit.of(scorer.score_utterance(replace(own, samples=samples)), correct=True)
        hit.check(audio, self._decoder.lookup_word, has_ended)
        if hit.checked is None:
            return None
        [word] = hit.checked.words
        return summarise([hit.checked], Result(start=word.start, end=word.end, mode=Mode.KEYWORD))

    def _stock_hit(self, step: Step, audio: Snapshot) -> Result:
        """Returns PocketSphinx's surest hit at the find. Without a network, only its triphones can tell."""
        assert audio.samples is not None
        result = decode(self._decoder, Stretch(0.0, audio.samples))
        middle = (step.start + step.end) / 2 / self._scorer.bank.frate
        hits = [word for word in result.words if word.start < middle < word.end]
        if not hits:
            return Result()
        hit = max(hits, key=lambda word: word.confidence or 0.0)
        result = replace(result, words=(hit,), start=hit.start, end=hit.end)
        return replace(result, confidence=hit.confidence, expected_accuracy=hit.confidence, verdict=hit.verdict)
