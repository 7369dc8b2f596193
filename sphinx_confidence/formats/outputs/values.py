"""Numbers and labels as several outputs show them, and the HTML templates that escape them."""

import math
import re
from typing import TYPE_CHECKING

from sphinx_confidence.formats.recording import Event
from sphinx_confidence.records import Phone, Reason, Word

if TYPE_CHECKING:
    from jinja2 import Template


# Numbers and labels as several outputs show them.


MEASURES = ("acoustic_cm", "duration_cm", "hybrid_cm", "lsr")
CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
DOUBTFUL_PHONE = 0.5  # below this confidence, a phone is more likely wrong than right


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


def alternatives_label(word: Word, most: int | None = None) -> str:
    """As in "tin 0.30, (nothing) 0.05"."""
    return ", ".join(f"{other.word or '(nothing)'} {shown(other.probability)}" for other in word.alternatives[:most])


def is_mispronounced(phone: Phone) -> bool:
    """Whether the phone is probably wrong, and we can say what was heard in its place."""
    doubtful = phone.confidence is None or phone.confidence < DOUBTFUL_PHONE
    return doubtful and phone.heard not in (None, phone.name)


def sound_label(phone: Phone) -> str:
    return f"{phone.heard} for {phone.name}" if phone.heard else f"no {phone.name}"


def sounds_label(word: Word) -> str:
    """What was heard in place of the word's wrong phones, as in "S for TH, no K"."""
    return ", ".join(map(sound_label, filter(is_mispronounced, word.phones)))


# HTML templates. Every value is escaped, so that users' text stays text.


def load_template(package: str, name: str) -> "Template":
    """A template that lies in the package's own folder, beside the files that it includes."""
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
    """A file's name may hold bytes that UTF-8 cannot write. Markup, a subclass of `str`, must stay as it is."""
    return printable(value) if type(value) is str else value
