"""Gives a command back the audio that went to the wake word stream, and tells when its beginning is lost for good.

An assistant starts speech to text once it has the detection, and by then the command may have begun. Nothing in the
protocol links the two streams, so the audio itself must. All audio here is 16-bit mono.
"""

import math
import time
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sphinx_confidence.arrays import Floats, span_amplitudes
from sphinx_confidence.records import Result

# All in seconds.
LONGEST_HANDOVER = 3.0  # from a detection to the command's stream, by the clock and in audio
PROMPT_HANDOVER = 1.0  # from closing one stream to starting the other, for a client that drops no audio
SEAM = 0.02  # compared on each side of the place where two streams meet
LEVEL_SPAN = 0.02  # over which loudness is measured
LEAD_IN = 0.12  # without speech shows that a command is whole; longer than the closure of a stop consonant
SHORTEST_WORD = 0.1  # of loud sound
LONGEST_HESITATION = 3.0  # after which softer talk is no longer the same command

LOUD_SHARE = 0.2  # of the speaker's peak amplitude
TALK_SHARE = 0.4  # of it, that the peaks of long background talk stay under
OVER_NOISE = 2.0  # times the amplitude of the quietest tenth
ORDER = 16  # of the linear prediction across a seam
JUMP = 1.5  # times the worst prediction error nearby is a break in the waveform
TELLING_GAIN = 30.0  # of signal power over that error; with less, unrelated audio would fit as well


@dataclass(eq=False)
class WakeUp:
    """The audio around a detection. It grows for as long as the client goes on with the wake word stream."""

    host: str
    rate: int
    audio: bytearray
    phrase: slice  # of its bytes
    ended: float = -math.inf  # when the client closed the stream. A satellite does not, and goes deaf while it chimes
    time: float = field(default_factory=time.monotonic)

    @property
    def is_stale(self) -> bool:
        seconds = (len(self.audio) - self.phrase.stop) / 2 / self.rate
        return max(seconds, time.monotonic() - self.time) > LONGEST_HANDOVER

    @property
    def holds_speech(self) -> bool:
        """Whether the speaker went on after the phrase."""
        loud = _loud(levels(self.audio[self.phrase], self.rate), levels(self.audio, self.rate))
        return bool((levels(self.audio[self.phrase.stop :], self.rate) > loud).sum() * LEVEL_SPAN >= SHORTEST_WORD)

    def continued_by(self, head: bytearray, rate: int, host: str) -> bytearray | None:
        """Returns all audio since the phrase, if the stream that begins with `head` goes on from this one."""
        size = 2 * round(SEAM * rate)
        if rate != self.rate or len(head) < size:
            return None
        last = self.audio[-size // 4 * 2 :]
        repeated = head.find(last) + len(last)
        if len(set(last)) > 2 and last in head and self.audio.endswith(head[:repeated]):  # the client has rewound
            return self.audio[self.phrase.stop :] + head[repeated:]
        is_smooth, is_telling = _seam(self.audio[-size:], head[:size])
        is_expected = host == self.host and time.monotonic() - self.ended < PROMPT_HANDOVER
        if is_smooth and (is_telling or is_expected):
            return self.audio[self.phrase.stop :] + head
        return None


def starts_in_speech(audio: bytearray, rate: int, result: Result) -> bool:
    """Returns whether the speaker may have been under way when the audio began, going by its words and loudness."""
    if not result.words:
        return False
    amplitudes = levels(audio, rate)
    is_loud = amplitudes[: round(LEAD_IN / LEVEL_SPAN)] > _loud(amplitudes, amplitudes)
    return result.words[0].start < LEAD_IN or bool(is_loud.any())


def without_later_talk(results: list[Result], audio: bytearray, rate: int) -> list[Result]:
    """Returns the results without those of a television, which can keep a client sending long after the command."""
    amplitudes = levels(audio, rate)
    kept = []
    spoke_until = math.inf
    for result in results:
        if result.words:
            start, end = result.words[0].start, result.words[-1].end
            peak = amplitudes[int(start / LEVEL_SPAN) : math.ceil(end / LEVEL_SPAN)].max(initial=0)
            if start > spoke_until + LONGEST_HESITATION and peak < TALK_SHARE * amplitudes.max():
                continue
            spoke_until = end
        kept.append(result)
    return kept


def levels(audio: bytearray, rate: int) -> Floats:
    """Returns the amplitude of each `LEVEL_SPAN`."""
    return span_amplitudes(np.frombuffer(audio, "<i2"), round(LEVEL_SPAN * rate))


def _loud(speech: Floats, surroundings: Floats) -> float:
    """Returns the amplitude above which a sound may be the speaker's, and is neither the room nor a television."""
    if not len(speech):
        return math.inf
    return float(max(LOUD_SHARE * speech.max(), OVER_NOISE * np.quantile(surroundings, 0.1)))


def _seam(before: bytearray, after: bytearray) -> tuple[bool, bool]:
    """Returns whether the waveform runs on from one into the other, and whether a break there would have shown."""
    samples = np.frombuffer(before + after, "<i2").astype(float)
    rows = sliding_window_view(samples, ORDER + 1)
    middle = len(before) // 2
    across = np.s_[middle - ORDER : middle]
    within = np.delete(rows, across, axis=0)
    weights = np.linalg.lstsq(within[:, :-1], within[:, -1])[0]
    errors = (rows[:, :-1] @ weights - rows[:, -1]) ** 2
    allowed = JUMP * sliding_window_view(np.delete(errors, across), ORDER).mean(axis=1).max()
    power = min(samples[:middle].var(), samples[middle:].var())
    return bool(errors[across].mean() <= allowed), bool(power > TELLING_GAIN * allowed)
