"""Numbers and labels as several outputs show them, and the HTML templates that escape them."""

import math
import re
from typing import TYPE_CHECKING

from sphinx_confidence.formats.recording import Event
from sphinx_confidence.records import Phone, Reason, Word

if TYPE_CHECKING:
    from jinja2 import Template


MEASURES = ("acoustic_cm", "duration_cm", "hybrid_cm", "lsr")
CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
DOUBTFUL_PHONE = 0.5  # below this confidence, a phone is more likely wrong than right


def number(value: float | None) -> float | None:
    """Returns the value to six significant digits, and None in place of NaN or infinity."""
    return None if value is None or not math.isfinite(value) else float(f"{value:.6g}")


def seconds(value: float) -> float:
    return round(float(value), 3)


def shown(value: float | None) -> str:
    return "-" if number(value) is None else f"{value:.2f}"


def printable(text: str) -> str:
    """Returns the text without control characters: a file's name must not break a line or steer the terminal."""
    return CONTROL.sub("\ufffd", text)


def event_label(event: Event) -> str:
    return event.type.replace("_", " ") + (f": {event.word}" if event.word else "")


def effect_label(reason: Reason) -> str:
    return "" if number(reason.effect) is None else f"{reason.effect:+.2f}"


def alternatives_label(word: Word, most: int | None = None) -> str:
    """Returns the word's alternatives, as in "tin 0.30, (nothing) 0.05"."""
    return ", ".join(f"{other.word or '(nothing)'} {shown(other.probability)}" for other in word.alternatives[:most])


def is_mispronounced(phone: Phone) -> bool:
    """Returns whether the phone is probably wrong, and we can say what was heard in its place."""
    doubtful = phone.confidence is None or phone.confidence < DOUBTFUL_PHONE
    return doubtful and phone.heard not in (None, phone.name)


def sound_label(phone: Phone) -> str:
    return f"{phone.heard} for {phone.name}" if phone.heard else f"no {phone.name}"


def sounds_label(word: Word) -> str:
    """Returns what was heard in place of the word's wrong phones, as in "S for TH, no K"."""
    return ", ".join(map(sound_label, filter(is_mispronounced, word.phones)))


def load_template(package: str, name: str) -> "Template":
    """Returns a template from the package's own folder. It escapes every value, so that users' text stays text."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(package, "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template(name)


def _printable(value: object) -> object:
    """Returns plain text without bytes that UTF-8 cannot write. Markup, a subclass of `str`, must stay as it is."""
    return printable(value) if type(value) is str else value
