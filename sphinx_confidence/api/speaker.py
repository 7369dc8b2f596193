"""Tells when the person who gives a command has stopped, although a television or other noise goes on."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from sphinx_confidence.api.transcription import ENDPOINTER_WINDOW, Splitter, Stretch
from sphinx_confidence.arrays import Bools, Floats, Samples, span_amplitudes
from sphinx_confidence.confidence.scorer import Scorer
from sphinx_confidence.decoder.tracker import wordless_snapshot
from sphinx_confidence.options import Options
from sphinx_confidence.records import Mode

# All in seconds.
LEVEL_SPAN = 0.03  # over which loudness is measured
VOICE_SPAN = 1.0  # of the speaker's voice, beside which the network hears that another is in the background
MEMORY = 10.0  # for which a voice is remembered
RECENT = 1.8  # of audio that is searched for the speaker's last word
LOOK_WAIT = 0.3  # between two such searches
SHORTEST_WORD = 0.12
SYLLABLE = 0.25
FADING = 0.1  # after a remembered phrase's end, in which its last sound dies away and is no new word
LEAST_TALK = 0.25  # of background speech, which shows that there is another voice
LONGEST_LEAD = 4.0  # before a stretch's loudest moment, in which its speaker's first word is sought
KEPT_LEAD = 1.0  # before the first word, so that a soft word that passes for background is judged with the rest

LOUD_SHARE = 0.4  # of the speaker's peak amplitude; a louder sound is not put down to the background
MAIN_SHARE = 0.25  # beside another voice, a softer syllable is not the speaker's
AUDIBLE_SHARE = 0.1  # without a network, any louder sound is taken for the speaker
WORD_SHARE = 0.7  # of the shortest word that is speech


def light_scorer(config: Mapping[str, Any], scorer: Scorer) -> Scorer:
    """Returns the scorer, or the default one in place of a large network's, which is too costly to run all day."""
    network = scorer.model.parts.network
    return Scorer(config, Options()) if network and network.kind == "large" else scorer


class Speaker:
    """The main voice of a stream. Loudness says when it may have stopped, and only then is the network asked."""

    def __init__(self, config: Mapping[str, Any], scorer: Scorer | None) -> None:
        self._config = config
        self._scorer = scorer and light_scorer(config, scorer)
        self._rate = int(config["samprate"])
        self.reset()

    def reset(self) -> None:
        self.heard = -math.inf  # the last time at which the speaker may have spoken
        self._spoke = -math.inf  # and at which the network says so
        self.loud_at = -math.inf  # the last time of a sound about as loud as the speaker
        self._looked = (math.inf, -math.inf)  # the audio that the network last heard
        self._voice = np.zeros(0, dtype=np.int16)
        self._voice_peak = self._peak = 0.0
        self._voice_end = -math.inf

    def remember(self, stretch: Stretch) -> None:
        """Takes the stretch's loudest voice as the speaker's for a while, and any far softer one as another's."""
        self.reset()
        self._voice = self._loudest(stretch.samples).copy()
        self._voice_peak = self._peak = self._levels(self._voice).max(initial=0)
        self._voice_end = stretch.start + len(stretch.samples) / self._rate

    def follow(self, splitter: Splitter) -> None:
        """Takes the latest frame of an open stretch."""
        stretch = splitter.stretch
        if stretch.start > self._voice_end + MEMORY:
            self._voice, self._voice_peak = self._voice[:0], 0.0
        if stretch.start > self.loud_at:
            self._peak = self._voice_peak
        level = self._levels(stretch.samples[-round(LEVEL_SPAN * self._rate) :]).max(initial=0)
        self._peak = max(self._peak, level)
        if level > LOUD_SHARE * self._peak:
            self.loud_at = splitter.now
            self.heard = self.heard if splitter.quiet_seconds else splitter.now

    def has_paused(self, splitter: Splitter, seconds: float) -> bool:
        """Returns whether all has been quiet for so long. A loud sound gets time to be recognised as speech."""
        is_rising = splitter.now - self.loud_at < ENDPOINTER_WINDOW
        return splitter.quiet_seconds >= seconds - (0 if is_rising else ENDPOINTER_WINDOW) > 0

    def is_drowned(self, splitter: Splitter, seconds: float) -> bool:
        """Returns whether the speaker has been silent for so long, while other sound goes on."""
        stretch, now = splitter.stretch, splitter.now
        if splitter.quiet_seconds or now - max(self.heard, stretch.start) < seconds:
            return False
        if now - self._looked[1] < LOOK_WAIT:
            return False
        self._look(stretch, now - max(RECENT, seconds))
        return now - self.heard >= seconds

    def is_loud(self, stretch: Stretch, share: float = LOUD_SHARE) -> bool:
        """Returns whether the stretch is too loud to be the background of the voice that is remembered."""
        samples = self._since(stretch, stretch.start).samples
        return bool(self._levels(samples).max(initial=0) > share * self._voice_peak)

    def speaks_in(self, stretch: Stretch) -> bool:
        """Returns whether the stretch has a word of the speaker's, and is not just a click, a beep or other talk."""
        first, last = self._looked
        is_known = first <= stretch.start and last >= stretch.start + len(stretch.samples) / self._rate
        if self._spoke <= stretch.start and not is_known:
            self._look(stretch, stretch.start)
        return self._spoke > stretch.start

    def beginning(self, stretch: Stretch) -> float:
        """Returns the stretch's start, or a later time if other talk had long gone on when the speaker began."""
        loudest = self._levels(stretch.samples).argmax() * LEVEL_SPAN if len(stretch.samples) > self._rate else 0
        if loudest < LONGEST_LEAD:
            return stretch.start
        first = loudest - LONGEST_LEAD
        samples = stretch.samples[round(first * self._rate) : round((loudest + VOICE_SPAN) * self._rate)]
        words, background = self._hear(samples)
        lead = words[0] - SHORTEST_WORD if len(words) else 0
        follows_talk = lead > 1.5 * KEPT_LEAD and background > KEPT_LEAD / 2
        return stretch.start + first + lead - KEPT_LEAD if follows_talk else stretch.start

    def _look(self, stretch: Stretch, start: float) -> None:
        """Notes when the speaker last spoke from this time on."""
        start = max(start, stretch.start)
        self._looked = (start, stretch.start + len(stretch.samples) / self._rate + LEVEL_SPAN / 2)
        part = self._since(stretch, start)
        voice = self._voice if len(self._voice) else self._loudest(stretch.samples)
        words = self._hear(np.concatenate([voice, part.samples]))[0] - len(voice) / self._rate
        self._spoke = max(self._spoke, part.start + words.max(initial=-math.inf, where=words > SHORTEST_WORD))
        self.heard = max(self.heard, self._spoke)

    def _since(self, stretch: Stretch, start: float) -> Stretch:
        """Returns the stretch from this time on, without the end of the phrase that is remembered."""
        start = max(start, self._voice_end + FADING)
        return Stretch(start, stretch.samples[round((start - stretch.start) * self._rate) :])

    def _hear(self, samples: Samples) -> tuple[Floats, float]:
        """Returns the times at which the main voice has just spoken, and for how many seconds another does."""
        scorer = self._scorer
        if len(samples) < 2 * SHORTEST_WORD * self._rate:
            return np.zeros(0), 0.0
        levels = self._levels(samples)
        if not (scorer and scorer.model.parts.network):
            return _word_times(levels > AUDIBLE_SHARE * levels.max(), LEVEL_SPAN), 0.0
        mdef, step = scorer.acoustic.mdef, 1 / scorer.bank.frate
        audio = wordless_snapshot(self._config, scorer.bank, samples, Mode.GRAMMAR, blank=scorer.needs_samples)
        posteriors = scorer.foreground(scorer.posteriors(audio))
        speech = posteriors.phones(mdef.states_per_phone) @ ~mdef.fillers
        words, other_talk = _word_times(speech, step), posteriors.background.sum() * step
        if other_talk > LEAST_TALK:  # now and then a word of it passes for the main voice's
            loud_times = np.flatnonzero(levels > MAIN_SHARE * levels.max()) * LEVEL_SPAN
            words = words[(np.abs(words[:, None] - loud_times) < SYLLABLE).any(axis=1)]
        return words, other_talk

    def _loudest(self, samples: Samples) -> Samples:
        levels = self._levels(samples)
        first = max(levels.argmax() * LEVEL_SPAN - VOICE_SPAN / 2, 0) if len(levels) else 0
        return samples[round(first * self._rate) : round((first + VOICE_SPAN) * self._rate)]

    def _levels(self, samples: Samples) -> Floats:
        """Returns the amplitude of each `LEVEL_SPAN`."""
        return span_amplitudes(samples, round(LEVEL_SPAN * self._rate))


def _word_times(speech: Floats | Bools, step: float) -> Floats:
    """Returns the end of each `SHORTEST_WORD` that is mostly speech, for its probability every `step` seconds."""
    span = round(SHORTEST_WORD / step)
    return (np.flatnonzero(np.convolve(speech, np.ones(span) / span, "valid") > WORD_SHARE) + span) * step
