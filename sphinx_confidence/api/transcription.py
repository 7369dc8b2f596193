"""`transcribe`: one call from audio to a result. Long audio is split at its pauses into stretches."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import pocketsphinx

from sphinx_confidence.arrays import Samples
from sphinx_confidence.confidence.verdicts import joint_verdict
from sphinx_confidence.decoder.starting import decoder_for
from sphinx_confidence.formats.audio import Audio, stream_audio
from sphinx_confidence.records import InputError, Mode, OovRegion, Result, Tag, Word

if TYPE_CHECKING:
    from sphinx_confidence import Decoder
    from sphinx_confidence.decoder.observer import SnapshotDecoder


# All in seconds.
LONGEST_STRETCH = 30.0
LONGEST_SENTENCE = 600.0  # of a grammar; its search needs memory for every frame
ENDPOINTER_WINDOW = 0.15  # half the endpointer's default, which misses a quick "no"
SPEECH_MARGIN = 0.25  # kept on both sides of the speech, for soft word edges and for the noise estimate
ENDING_PAUSE = ENDPOINTER_WINDOW + SPEECH_MARGIN  # that ends a stretch
QUIET_SPAN = 0.12  # longer than the closure of a stop consonant

QUIET_POWER_RATIO = 2.0  # times the least power, which steady noise stays under
WARM_UP_FRAMES = 12  # repeats of the first frame: a fresh endpointer takes any faint noise for speech


@dataclass(frozen=True, eq=False)
class Stretch:
    """Audio that is decoded as one utterance."""

    start: float  # seconds
    samples: Samples = field(repr=False)


def transcribe(
    audio: Audio,
    *,
    sample_rate: int | None = None,
    channel: int | None = None,
    track: int | None = None,
    **options: Any,
) -> Result:
    """Returns the words of a file or an array, with times and confidences.

    `sample_rate` is an array's own rate, if it is not the decoder's. `options` are the keyword arguments of `Decoder`.
    `channel` picks one channel, counted from 0, in place of their mix, and `track` one of a file's sound tracks.
    Audio of more than 30 seconds is split at pauses, and the results are joined. Under a grammar it is one
    sentence, of up to ten minutes.
    """
    decoder = decoder_for(options)
    rate = int(decoder.config["samprate"])
    blocks = stream_audio(audio, rate, sample_rate=sample_rate, channel=channel, track=track)
    name = os.fspath(audio) if isinstance(audio, str | os.PathLike) else "the array"
    return join([decode(decoder, stretch) for stretch in stretches(blocks, rate, decoder.search_mode(), name)])


def decode(decoder: "Decoder", stretch: Stretch) -> Result:
    """Returns the stretch's result, timed from the start of its audio."""
    decode_utterance(decoder, stretch.samples)
    result = decoder.result()
    return result.shifted(stretch.start) if stretch.start else result


def decode_utterance(decoder: "Decoder | SnapshotDecoder", samples: Samples, chunk_bytes: int = 0) -> None:
    """Passes the samples through the decoder as one utterance: whole, or in chunks as if they were live."""
    audio = samples.tobytes()
    step = chunk_bytes or max(len(audio), 1)
    decoder.reinit_feat()  # or the noise estimate would carry over from whatever came before
    decoder.start_utt()
    try:
        for start in range(0, len(audio), step):
            decoder.process_raw(audio[start : start + step], full_utt=not chunk_bytes)
    finally:
        decoder.end_utt()  # the decoder is used again, also after Ctrl-C


def join(results: Sequence[Result]) -> Result:
    """Returns consecutive stretches' results as one. Those in which nothing was heard count only towards its length."""
    spoken = [result for result in results if result.words] or results[:1]
    whole = replace(spoken[0], start=results[0].start, end=results[-1].end)
    if len(spoken) == 1:
        return whole
    words: list[Word] = []
    regions: list[OovRegion] = []
    tags: list[Tag] = []
    for result in spoken:
        tags += (replace(tag, first=tag.first + len(words), last=tag.last + len(words)) for tag in result.tags)
        regions += (replace(r, first=r.first + len(words), last=r.last + len(words)) for r in result.oov_regions)
        words += result.words
    confidences = [result.confidence for result in spoken]
    return replace(
        whole,
        words=tuple(words),
        oov_regions=tuple(regions),
        tags=tuple(tags),
        alternatives=(),
        extra_speech=tuple(part for result in spoken for part in result.extra_speech),
        prob=_combined([result.prob for result in spoken], math.prod),
        confidence=_combined(confidences, max if whole.mode == Mode.KEYWORD else math.prod),
        expected_accuracy=_mean((result.expected_accuracy, len(result.words)) for result in spoken),
        out_of_domain=_mean((result.out_of_domain, result.end - result.start) for result in spoken),
        verdict=joint_verdict(whole.mode, [result.verdict for result in spoken]),
    )


def _combined(values: list[float | None], combine: Callable[[list[float]], float]) -> float | None:
    return None if None in values else combine([value for value in values if value is not None])


def _mean(weighted: Iterable[tuple[float | None, float]]) -> float | None:
    known = [(value, weight) for value, weight in weighted if value is not None]
    total = sum(weight for _, weight in known)
    return sum(value * weight for value, weight in known) / total if total else None


def stretches(
    blocks: Iterable[Samples], rate: int, mode: Mode = Mode.DICTATION, name: str = "the audio"
) -> Iterator[Stretch]:
    """Yields short audio whole, and longer audio split at pauses. There is always one stretch or more.

    A grammar describes all that is said, so under one the audio is never split.
    """
    blocks = iter(blocks)
    head = [np.zeros(0, dtype=np.int16)]
    length = 0
    for block in blocks:
        head.append(block)
        length += len(block)
        if mode != Mode.GRAMMAR and length > LONGEST_STRETCH * rate:
            yield from split_at_pauses(chain(head, blocks), rate)
            return
        if length > LONGEST_SENTENCE * rate:
            raise InputError(
                f"{name}: lasts over {LONGEST_SENTENCE / 60:g} minutes, too long for one sentence of the grammar. "
                "For a sentence in each stretch of speech, use --split, or Listener in Python."
            )
    yield Stretch(0.0, np.concatenate(head))


def split_at_pauses(blocks: Iterable[Samples], rate: int) -> Iterator[Stretch]:
    """Yields each stretch as soon as it has ended, or one empty stretch if nobody speaks."""
    splitter = Splitter(rate)
    states = chain.from_iterable(map(splitter.feed, blocks))
    spoken = False
    for state in chain(states, splitter.close()):
        if state is not Progress.OPEN:
            spoken = True
            yield Stretch(splitter.stretch.start, splitter.stretch.samples.copy())
    if not spoken:
        yield Stretch(0.0, np.zeros(0, dtype=np.int16))


class Progress(Enum):
    """How far a `Splitter` has come with the stretch in hand."""

    OPEN = auto()
    ENDED = auto()
    CUT = auto()  # at its quietest place, for being too long; the next stretch has begun there


class Splitter:
    """Finds the stretches of a stream while they are spoken. A stretch ends after `pause` seconds without speech.

    PocketSphinx's endpointer only says when there is speech. The audio that it hands back has no margins, and lacks
    the end of a stream. It also reports speech late, so the next word may have begun when a pause seems long enough.
    The cut is therefore made a little way back, where it is quiet, and what follows is kept for the next stretch.
    """

    def __init__(self, rate: int, pause: float = ENDING_PAUSE) -> None:
        self._rate = rate
        self._endpointer = pocketsphinx.Endpointer(window=ENDPOINTER_WINDOW, ratio=0.8, sample_rate=rate)
        self._size = self._endpointer.frame_bytes // 2  # of a frame
        self._margin = round(ENDING_PAUSE * rate / self._size) * self._size  # the endpointer decides a window late
        self._reach = math.ceil(SPEECH_MARGIN * rate / self._size) * self._size  # of a cut, back into a pause
        self._lag = round(ENDPOINTER_WINDOW * rate / self._size) * self._size
        self._longest_quiet = (pause - ENDPOINTER_WINDOW) * rate
        self._rest = np.zeros(0, dtype=np.int16)  # less than a frame
        self._held = np.zeros(round(LONGEST_STRETCH * rate) + self._size, dtype=np.int16)
        self._speech: list[bool] = []  # for each held frame
        self._position = 0  # of the first held sample, in the stream
        self._length = 0  # of the held samples
        self._end = 0  # of the stretch, among them
        self._quiet = 0  # samples since the last speech
        self._speaking = False

    @property
    def stretch(self) -> Stretch:
        """The stretch in hand. Its samples last only until the splitter goes on."""
        return Stretch(self._position / self._rate, self._held[: self._end])

    @property
    def certain(self) -> Stretch:
        """The part of the open stretch that no cut can take from it."""
        end = min(self._earliest_end(), round(LONGEST_STRETCH / 2 * self._rate))
        return Stretch(self._position / self._rate, self._held[:end])

    @property
    def closing(self) -> Stretch:
        """The open stretch, as `end` would leave it."""
        return Stretch(self._position / self._rate, self._held[: self._quiet_place(self._earliest_end(), self._length)])

    @property
    def now(self) -> float:
        """The time of the stream up to which it has been split."""
        return (self._position + self._length) / self._rate

    @property
    def quiet_seconds(self) -> float:
        """For how long the endpointer has reported no speech. The pause began a window before that."""
        return self._quiet / self._rate

    @property
    def speech_seconds(self) -> float:
        """How much of the stretch in hand is speech."""
        return sum(self._speech) * self._size / self._rate

    def feed(self, samples: Samples) -> Iterator[Progress]:
        """Yields after each frame that belongs to a stretch, so that the caller can look at `stretch`."""
        samples = np.concatenate([self._rest, samples])
        whole = len(samples) - len(samples) % self._size
        self._rest = samples[whole:].copy()
        for frame in samples[:whole].reshape(-1, self._size):
            self._take(frame)
            if not self._speaking:
                self._drop(max(self._length - self._margin, 0))
            elif self._quiet >= self._longest_quiet:
                self._end = len(self.closing.samples)
                yield Progress.ENDED
                self._drop(self._end)
                self._speaking = False
            elif self._length + self._size > LONGEST_STRETCH * self._rate:
                self._end = self._quiet_place(self._length // 2, self._length - self._reach)  # both parts stay useful
                yield Progress.CUT
                self._drop(self._end)
            else:
                yield Progress.OPEN

    def close(self) -> Iterator[Progress]:
        """Ends the stream, and with it the stretch that is open."""
        if self._speaking:
            self._hold(self._rest)
            yield Progress.ENDED

    def end(self) -> None:
        """Ends the open stretch, which the caller has taken from `closing`, whether or not there is a pause."""
        self._drop(len(self.closing.samples))
        self._end = self._length
        self._speaking = False

    def drop_before(self, seconds: float) -> None:
        """Lets the stretch in hand begin at this time of the stream, to the nearest frame."""
        frames = round((seconds * self._rate - self._position) / self._size)
        dropped = min(max(frames, 0), self._end // self._size) * self._size
        self._drop(dropped)
        self._end -= dropped

    def _take(self, frame: Samples) -> None:
        is_first = not (self._position or self._length)
        for _ in range(WARM_UP_FRAMES if is_first else 1):
            self._endpointer.process(frame.tobytes())
        in_speech = self._endpointer.in_speech
        self._hold(frame)
        self._speech.append(in_speech)
        self._speaking |= in_speech
        self._quiet = 0 if in_speech else self._quiet + self._size

    def _hold(self, samples: Samples) -> None:
        self._end = self._length + len(samples)
        self._held[self._length : self._end] = samples
        self._length = self._end

    def _drop(self, count: int) -> None:
        self._held[: self._length - count] = self._held[count : self._length]
        del self._speech[: count // self._size]
        self._position += count
        self._length -= count

    def _earliest_end(self) -> int:
        return max(self._length - min(self._quiet + self._lag, self._reach), 0)

    def _quiet_place(self, start: int, end: int) -> int:
        """Returns the first place between these held samples that is about as quiet as any, so a margin follows."""
        first = start // self._size
        frames = self._held[first * self._size : end].reshape(-1, self._size)
        span = min(round(QUIET_SPAN * self._rate / self._size), len(frames))
        if not span:
            return end
        power = np.convolve(np.var(frames, axis=1), np.ones(span), "valid")
        quiet = int(np.argmax(power <= QUIET_POWER_RATIO * power.min()))
        return (first + quiet + span // 2) * self._size
