"""Numbers and labels as several outputs show them."""

import math
import re

from sphinx_confidence.formats.transcript import Event
from sphinx_confidence.records import Reason

MEASURES = ("acoustic_cm", "duration_cm", "hybrid_cm", "lsr")
CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def number(value: float | None) -> float | None:
    """Six significant digits, and None in place of NaN or infinity."""
    return None if value is None or not math.isfinite(value) else float(f"{value:.6g}")


def seconds(value: float) -> float:
    return round(float(value), 3)


def shown(value: float | None) -> str:
    return "-" if number(value) is None else f"{value:.2f}"


def printable(text: str) -> str:
    """A file name must not break a line or steer the terminal."""
    return CONTROL.sub("\ufffd", text)


def event_label(event: Event) -> str:
    return event.type.replace("_", " ") + (f": {event.word}" if event.word else "")


def effect_label(reason: Reason) -> str:
    return "" if number(reason.effect) is None else f"{reason.effect:+.2f}"
