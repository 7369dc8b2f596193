"""Long audio as stretches of speech, each short enough to be one utterance."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import pocketsphinx

from sphinx_confidence.arrays import Samples

# All in seconds.
LONGEST = 30.0
WINDOW = 0.15  # half the endpointer's default, which misses a quick "no"
MARGIN = 0.25  # kept on both sides of the speech, for soft word edges and for the noise estimate
QUIET_SPAN = 0.12  # longer than the closure of a stop consonant

WARM_UP = 12  # repeats of the first frame: a fresh endpointer takes any faint noise for speech


@dataclass(frozen=True, eq=False)
class Stretch:
    start: float  # seconds
    samples: Samples = field(repr=False)


def stretches(blocks: Iterable[Samples], rate: int) -> Iterator[Stretch]:
    """Short audio whole, and longer audio split at pauses. There is always one stretch or more."""
    blocks = iter(blocks)
    head = np.zeros(0, dtype=np.int16)
    for block in blocks:
        head = np.concatenate([head, block])
        if len(head) > LONGEST * rate:
            yield from split_at_pauses(chain([head], blocks), rate)
            return
    yield Stretch(0.0, head)


def split_at_pauses(blocks: Iterable[Samples], rate: int) -> Iterator[Stretch]:
    """Each stretch as soon as it has ended; one empty stretch if nobody speaks.

    The endpointer only says when there is speech. The audio that it hands back has no margins, and lacks the end of
    a stream.
    """
    endpointer = pocketsphinx.Endpointer(window=WINDOW, ratio=0.8, sample_rate=rate)
    size = endpointer.frame_bytes // 2
    margin = round((WINDOW + MARGIN) * rate / size)  # in frames; the endpointer decides a window late
    held: list[Samples] = []
    position = 0  # of the first held sample
    pause = 0
    speaking = spoken = False
    for frame in _frames(blocks, size):
        if len(frame) == size:
            for _ in range(1 if held or position else WARM_UP):
                endpointer.process(frame.tobytes())
        held.append(frame)
        pause = 0 if endpointer.in_speech else pause + 1
        if endpointer.in_speech:
            speaking = spoken = True
        if not speaking:
            cut = max(0, len(held) - margin)
        elif pause * size >= MARGIN * rate:
            cut = len(held)
        elif (len(held) + 1) * size > LONGEST * rate:
            cut = _quietest(held, round(QUIET_SPAN * rate / size))
        else:
            continue
        if speaking:
            yield Stretch(position / rate, np.concatenate(held[:cut]))
        position += cut * size
        del held[:cut]
        speaking = speaking and bool(held)
    if speaking:
        yield Stretch(position / rate, np.concatenate(held))
    elif not spoken:
        yield Stretch(0.0, np.zeros(0, dtype=np.int16))


def _frames(blocks: Iterable[Samples], size: int) -> Iterator[Samples]:
    """Only the last may be short."""
    rest = np.zeros(0, dtype=np.int16)
    for block in blocks:
        samples = np.concatenate([rest, block])
        whole = len(samples) - len(samples) % size
        yield from samples[:whole].reshape(-1, size)
        rest = samples[whole:]
    if len(rest):
        yield rest


def _quietest(frames: list[Samples], span: int) -> int:
    """Where to cut speech that has no pause: in its second half, so that both parts keep a useful length."""
    first = len(frames) // 2
    power = np.var(frames[first:-span], axis=1)
    return first + int(np.convolve(power, np.ones(span), "valid").argmin()) + span // 2
