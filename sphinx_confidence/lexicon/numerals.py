"""What kind of number a run of digits and signs is, and so how it may be said."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

from sphinx_confidence.lexicon import numbers
from sphinx_confidence.lexicon.numbers import in_turn, likeliest


@dataclass(frozen=True)
class Currency:
    """The names of its unit and of the hundredth part, each for one and for many."""

    unit: tuple[str, str]
    part: tuple[str, str] = ("cent", "cents")


CURRENCIES = {
    "$": Currency(("dollar", "dollars")),
    "£": Currency(("pound", "pounds"), ("penny", "pence")),
    "€": Currency(("euro", "euros")),
    "¥": Currency(("yen", "yen"), ("sen", "sen")),
    "₹": Currency(("rupee", "rupees"), ("paisa", "paise")),
    "¢": Currency(("cent", "cents")),
}
MINUS_NAMES = ("minus", "negative")
SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}
SIGN = f"[{''.join(CURRENCIES)}]"
WHOLE = r"(?:[0-9]{1,3}(?:,[0-9]{3}){1,6}(?![0-9])|[0-9]++)"
AMOUNT = rf"(?:{WHOLE}(?:\.[0-9]++)?|(?<![\w.])\.[0-9]++)"
SCALE = r"(?: ?(?:thousand|million|billion|trillion)|k|m|bn|b)\b"


def _money(sign: str, typed: str, scale: str | None = None) -> list[str]:
    currency = CURRENCIES[sign]
    if scale:
        name = SCALES.get(scale, scale.strip())
        return in_turn(numbers.amount(typed), [name], [*reversed(currency.unit), ""])
    units, _, parts = typed.partition(".")
    if not parts.strip("0"):
        return _counted(units or "0", currency.unit)
    as_decimal = in_turn(numbers.amount(typed), currency.unit[1:])
    if len(parts) > 2:
        return as_decimal
    parts = parts.ljust(2, "0")
    small = _counted(parts.lstrip("0"), currency.part)[:1]
    if not units.strip("0"):
        return small + as_decimal
    large = _counted(units, currency.unit)[0]
    in_full = in_turn([large], ["and", ""], small) + in_turn([large], numbers.amount(parts))
    briefly = in_turn(numbers.amount(units)[:3], ["oh" if parts < "10" else ""], numbers.amount(parts))
    with_a = [f"a {phrase[4:]}" for phrase in in_full if phrase.startswith("one ")]
    return in_full + briefly + with_a + as_decimal


def _debt(sign: str, typed: str, scale: str | None) -> list[str]:
    return in_turn(MINUS_NAMES, _money(sign, typed, scale))


def _counted(typed: str, names: tuple[str, str]) -> list[str]:
    """The singular serves many too, as in "a five dollar bill"."""
    one, many = names
    if typed == "1":
        return [f"one {one}", f"a {one}"]
    return in_turn(numbers.amount(typed), [many, one, ""])


def _ordinal(typed: str) -> list[str]:
    return numbers.ordinal(int(typed.replace(",", "")))


def _iso_date(year: str, month: str, day: str) -> list[str]:
    as_numbers = in_turn(numbers.whole(year)[:2], numbers.whole(month)[:2], numbers.whole(day)[:2])
    return numbers.date(int(year), int(month), int(day)) + as_numbers


def _slashed_date(first: str, second: str, year: str) -> list[str]:
    month_first = numbers.date(int(year), int(first), int(second))
    day_first = numbers.date(int(year), int(second), int(first))
    as_numbers = in_turn(numbers.whole(first)[:2], numbers.whole(second)[:2], numbers.whole(year)[:2])
    return month_first[:4] + day_first[:4] + as_numbers


def _time(hour: str, minute: str, second: str | None) -> list[str]:
    as_numbers = in_turn(numbers.amount(hour), ["", "to"], numbers.amount(minute))  # a verse, a score or a ratio
    on_clock = numbers.clock(int(hour), int(minute)) if int(hour) <= 24 and int(minute) < 60 else []
    if second is None:
        return on_clock + (as_numbers if int(minute) >= 10 or not on_clock else [])
    counts = {"hour": hour.lstrip("0"), "minute": minute.lstrip("0"), "second": second.lstrip("0")}
    length = " ".join(_counted(count, (unit, unit + "s"))[0] for unit, count in counts.items() if count)
    seconds = numbers.whole(second) if int(second) else [""]
    return [*in_turn(on_clock[:2] or as_numbers[:2], seconds), length or "zero"]


def _slashed(units: str | None, top: str, bottom: str) -> list[str]:
    as_fraction = numbers.fraction(int(top), int(bottom)) if 0 < int(top) < int(bottom) else []
    as_numbers = in_turn(numbers.whole(top)[:1], ["", "over", "out of", "slash"], numbers.whole(bottom)[:1])
    if not units:
        return as_fraction + as_numbers
    return in_turn(numbers.amount(units), ["and"], as_fraction) + in_turn(numbers.amount(units), as_numbers[:2])


def _vulgar_fraction(units: str | None, sign: str) -> list[str]:
    top, bottom = unicodedata.normalize("NFKC", sign).split("⁄")
    return _slashed(units, top, bottom)


def _plural(digits: str, apostrophe: str) -> list[str]:
    may_be_seconds = not apostrophe and len(digits) <= 2
    return numbers.plural(digits) + (_counted(digits, ("second", "seconds"))[:1] if may_be_seconds else [])


def _dotted(typed: str) -> list[str]:
    parts = [numbers.whole(part)[0] for part in typed.split(".")]
    return [joint.join(parts) for joint in (" point ", " dot ", " ")]


def _number(typed: str) -> list[str]:
    units, point, parts = typed.partition(".")
    if not point:
        return numbers.whole(typed)
    may_be_time = 1 <= len(units) <= 2 and len(parts) == 2  # or a price
    return numbers.amount(typed) + (_time(units, parts, None)[:1] if may_be_time else [])


# The first pattern that fits is taken. Its function is called with its groups.
KINDS: dict[str, Callable[..., list[str]]] = {
    rf"({SIGN}) ?({AMOUNT})({SCALE})?": _money,
    rf"({SIGN})-({AMOUNT})({SCALE})?": _debt,
    rf"({AMOUNT})(?: (?!. ?[0-9]))?({SIGN})": lambda typed, sign: _money(sign, typed),
    rf"({AMOUNT}) ?%": lambda typed: in_turn(numbers.amount(typed), ["percent", "per cent"]),
    r"([0-9]{4})-([0-9]{2})-([0-9]{2})(?![0-9])": _iso_date,
    r"([0-9]{1,2})/([0-9]{1,2})/([0-9]{4}|[0-9]{2})(?![0-9])": _slashed_date,
    r"([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}))?(?![0-9])": _time,
    r"(?:([0-9]{1,3}) (?=[1-7]/[2-8]\b))?([0-9]{1,3})/([0-9]{1,3})(?![0-9])": _slashed,
    r"([0-9]{1,12}|[0-9]{1,3}(?:,[0-9]{3}){1,3})(?:st|nd|rd|th)\b": _ordinal,
    r"([1-9][0-9]{0,6})('?)s\b": _plural,
    r"(?:([0-9]{1,3}) ?)?([¼-¾⅐-⅞])": _vulgar_fraction,
    r"([0-9]++(?:\.[0-9]++){2,})": _dotted,
    rf"({AMOUNT})": _number,
}
NUMERAL = "|".join(KINDS)
PATTERNS = {re.compile(pattern): function for pattern, function in KINDS.items()}


def numeral_phrases(typed: str) -> list[str]:
    """The ways to say a lower-case match of NUMERAL, likeliest first."""
    for pattern, function in PATTERNS.items():
        if match := pattern.fullmatch(typed):
            return likeliest(function(*match.groups()))
    return []
