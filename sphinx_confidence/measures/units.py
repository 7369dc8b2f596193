"""Measures are stored on scales that suit a fusion. A unit turns a stored value back, and writes it for a reader."""

import math
from collections.abc import Callable
from dataclasses import dataclass

DOUBT_FLOOR = 0.05  # nats; what `posteriors` adds to a negated log posterior before it takes the log
DECIBELS_PER_NAT = 10 / math.log(10)


@dataclass(frozen=True)
class Unit:
    """How to read one measure's values."""

    restore: Callable[[float], float]  # from the stored value to the quantity itself
    write: Callable[[float], str]

    def show(self, stored: float) -> str:
        return self.write(self.restore(stored)) if math.isfinite(stored) else "-"


def _unsquash(stored: float) -> float:
    return math.copysign(math.expm1(abs(stored)), stored)


def _undoubt(stored: float) -> float:
    return min(DOUBT_FLOOR - math.exp(-stored), 0.0)


def _decimal(value: float) -> str:
    return f"{value:z.2f}"


def _count(value: float) -> str:
    """A mean over words need not be whole."""
    return f"{value:z.1f}".removesuffix(".0")


def _frames(value: float) -> str:
    return "1 frame" if round(value) == 1 else f"{value:z.0f} frames"


def _capped_frames(value: float) -> str:
    return f"{_frames(value)} or more" if round(value) >= 30 else _frames(value)


def _percent(value: float) -> str:
    """Stored probabilities are clipped, so the ends are not shown as certain."""
    if value < 0.001:
        return "under 0.1%"
    return "over 99.9%" if value > 0.999 else f"{value:.1%}"


def _one_in(value: float) -> str:
    return _percent(value) if value >= 0.01 else f"1 in {1 / value:,.0f}"


def _factor(value: float) -> str:
    return f"{value:,.0f} times" if value >= 100 else f"{value:.3g} times"


PLAIN = Unit(float, _decimal)  # a score that is stored as it is
SQUASHED = Unit(_unsquash, _decimal)
DOUBT_SCORE = Unit(_undoubt, _decimal)
LOG1P_SCORE = Unit(math.expm1, _decimal)

SHARE = Unit(float, lambda value: f"{value:z.0%}")
LOG_SHARE = Unit(lambda stored: math.exp(stored) - 0.01, SHARE.write)
LOG_ODDS = Unit(lambda stored: 0.5 + 0.5 * math.tanh(stored / 2), _percent)
SQUASHED_LOG_PROBABILITY = Unit(lambda stored: math.exp(_unsquash(stored)), _percent)
DOUBT = Unit(lambda stored: math.exp(_undoubt(stored)), _percent)
LOG_FREQUENCY = Unit(math.exp, _one_in)

LOG_SCORE = Unit(math.exp, lambda value: f"{value:.2g}")
LOG_FACTOR = Unit(math.exp, _factor)
LOG_COUNT = Unit(math.exp, _count)
LOG1P_COUNT = Unit(math.expm1, _count)
NGRAM_ORDER = Unit(lambda stored: stored + 1, _count)

LOG_FRAMES = Unit(math.exp, _frames)
LOG1P_FRAMES = Unit(math.expm1, _frames)
LOG1P_FIVE_FRAMES = Unit(lambda stored: 5 * math.expm1(stored), _frames)
PAUSE = Unit(math.expm1, _capped_frames)

ENTROPY = Unit(lambda nats: nats / math.log(2), lambda bits: f"{bits:z.2f} bits")
LEVEL = Unit(lambda nats: nats * DECIBELS_PER_NAT, lambda decibels: f"{decibels:z.0f} dB")
