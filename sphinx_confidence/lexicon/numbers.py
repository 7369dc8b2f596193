"""The ways to say a number in English, by the kind of number that its digits and signs show.

A reading is a phrase of plain words, and each list of them has the likeliest first.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, product

MOST_READINGS = 12
LONGEST_CARDINAL = 15  # digits; a longer number is read digit by digit
SHORTEST_CODE = 7  # digits; without commas, so many are more often a telephone or account number than an amount
YEARS = range(1100, 2100)
MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
FRACTION_NAMES = {2: ("half", "halves"), 4: ("quarter", "quarters")}
PARTS_OF_HOUR = {15: ["quarter", "a quarter", "fifteen"], 30: ["half"]}


@dataclass(frozen=True)
class Currency:
    """The names of a currency's unit and of its hundredth part, each for one and for many."""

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


def in_turn(*parts: Sequence[str]) -> list[str]:
    """Returns the ways to say one phrase of each part after another. Those of earlier phrases come first."""
    picks = sorted(product(*(range(len(part)) for part in parts)), key=sum)
    phrases = (" ".join(part[i] for part, i in zip(parts, pick, strict=True) if part[i]) for pick in picks)
    return likeliest(phrases)


def likeliest(phrases: Iterable[str]) -> list[str]:
    """Returns the first dozen different phrases."""
    return list(islice(dict.fromkeys(phrases), MOST_READINGS))


def cardinal(number: int) -> list[str]:
    """Returns the readings as an amount: "one hundred five", "a hundred and five", "twelve hundred"."""
    phrases = _with_and_without_and(_spelt_out(number, "cardinal"))
    phrases += _in_place_of_one("a ", phrases)
    hundreds, rest = divmod(number, 100)
    if 10 < hundreds < 100 and hundreds % 10:
        tail = in_turn(["", "and"], cardinal(rest)) if rest else [""]
        phrases += in_turn(cardinal(hundreds), ["hundred"], tail)
    return phrases


@lru_cache(maxsize=32)
def range_readings(numbers: range) -> dict[str, int]:
    """Returns the number that each reading stands for."""
    return {
        phrase: number
        for number in numbers
        for phrase in (cardinal(number) if number >= 0 else in_turn(MINUS_NAMES, cardinal(-number)))
    }


def ordinal(number: int) -> list[str]:
    phrases = _with_and_without_and(_spelt_out(number, "ordinal"))
    return phrases + _in_place_of_one("", phrases)


def in_pairs(number: int) -> list[str]:
    """Returns the readings of three or four digits as a year or a room: "nineteen oh five", "two twenty one"."""
    first, second = divmod(number, 100)
    return in_turn(cardinal(first), _pair(second) if second else ["hundred"])


def digit_by_digit(digits: str) -> list[str]:
    names = [_spelt_out(int(digit), "cardinal") for digit in digits]
    phrases = [" ".join(names), " ".join(_with_doubles(names))]
    return likeliest(form for phrase in phrases for form in (phrase, phrase.replace("zero", "oh")))


def whole(typed: str) -> list[str]:
    """Returns the readings of digits, with or without commas, as an amount, a year or a code."""
    digits = typed.replace(",", "")
    if len(digits) > LONGEST_CARDINAL:
        return digit_by_digit(digits)
    number = int(digits)
    if number == 0:
        as_amount = {"0": ["nought"], "00": ["hundred"], "000": ["thousand"]}  # the last as in "10 000"
        return digit_by_digit(digits) + as_amount.get(digits, [])
    if "," in typed:
        return cardinal(number)
    if digits.startswith("0") or len(digits) >= SHORTEST_CODE:
        pairs = in_turn(_pair(number // 100), _pair(number % 100) or ["hundred"]) if len(digits) == 4 else []
        return likeliest(digit_by_digit(digits) + cardinal(number) + pairs)
    pairs = in_pairs(number) if 100 <= number < 10_000 and number % 1000 else []
    if number in YEARS and not 2000 <= number < 2010:
        return likeliest(pairs + cardinal(number) + digit_by_digit(digits))
    return likeliest(cardinal(number) + pairs + digit_by_digit(digits))


def amount(typed: str) -> list[str]:
    """Returns the readings of a whole or decimal number that counts something, so is no year or code."""
    before, point, after = typed.partition(".")
    digits = before.replace(",", "")
    units = digit_by_digit(digits) if len(digits) > LONGEST_CARDINAL else cardinal(int(digits or 0))
    if not point:
        return units
    if units == ["zero"]:
        units = ["zero", "", "oh", "nought"] if before else ["", "zero"]
    decimals = digit_by_digit(after) + (_pair(int(after)) if len(after) == 2 else [])
    halves = in_turn(units, ["and a half"]) if after == "5" and digits.strip("0") else []
    return likeliest(in_turn(units, ["point"], decimals) + halves)


def plural(digits: str) -> list[str]:
    """Returns the readings of a decade or a century: "nineteen eighties", "eighteen hundreds"."""
    number = int(digits)
    phrases = in_pairs(number) if number > 1000 and number % 1000 else cardinal(number)
    phrases += _in_place_of_one("", phrases)
    return [_plural(phrase) for phrase in phrases if not phrase.startswith("a ")]


def fraction(numerator: int, denominator: int) -> list[str]:
    regular = ordinal(denominator)[-1]
    one, many = FRACTION_NAMES.get(denominator, (regular, regular + "s"))
    if numerator == 1:
        return likeliest([f"a {one}", f"one {one}", one, f"one {regular}" if denominator > 2 else one])
    return in_turn(cardinal(numerator), [many, regular + "s"] if denominator > 2 else [many])


def clock(hour: int, minute: int) -> list[str]:
    """Returns the readings of a time of day, on the clock of 24 hours or of 12."""
    hours = likeliest(cardinal(hour) + cardinal(hour % 12 or 12))
    if minute == 0:
        names = {0: ["midnight"], 12: ["noon"], 24: ["midnight"]}
        return in_turn(hours, ["o'clock", "", "hundred"]) + names.get(hour, [])
    phrases = in_turn(hours, _pair(minute))
    if minute <= 30:
        return phrases + in_turn(_minutes(minute), ["past", "after"] if minute < 30 else ["past"], hours[-1:])
    return phrases + in_turn(_minutes(60 - minute), ["to"], cardinal(hour % 12 + 1))


def date(year: int, month: int, day: int) -> list[str]:
    """Returns the readings of a date. There are none if there is no such month or day."""
    if not (1 <= month <= len(MONTHS) and 1 <= day <= 31):
        return []
    name = MONTHS[month - 1]
    nth = ordinal(day)[0]
    days = [f"{name} {nth}", f"the {nth} of {name}", f"{name} the {nth}"]
    return in_turn(days, whole(f"{year:02}")[:2])


def _minutes(count: int) -> list[str]:
    return PARTS_OF_HOUR.get(count) or in_turn(cardinal(count), ["", "minutes"])


def _pair(number: int) -> list[str]:
    """Returns the readings of two digits said together. "00" has none, as it has its own name in each use."""
    if number == 0:
        return []
    return in_turn(["oh"], cardinal(number)) if number < 10 else cardinal(number)


def _plural(phrase: str) -> str:
    if phrase.endswith("y"):
        return phrase[:-1] + "ies"
    return phrase + ("es" if phrase.endswith("x") else "s")


def _with_doubles(names: Sequence[str]) -> list[str]:
    """Returns the digits' names with repeats joined, as in "double oh seven"."""
    said: list[str] = []
    for name in names:
        if said and said[-1] == name:
            said[-1] = f"double {name}"
        else:
            said.append(name)
    return said


def _in_place_of_one(start: str, phrases: Iterable[str]) -> list[str]:
    return [start + phrase.removeprefix("one ") for phrase in phrases if phrase.startswith("one ")]


def _with_and_without_and(phrase: str) -> list[str]:
    return likeliest([phrase.replace(" and ", " "), phrase])


@lru_cache(maxsize=4096)
def _spelt_out(number: int, kind: str) -> str:
    from num2words import num2words  # slow to import, and most texts have no digits

    return num2words(number, to=kind).replace(",", "").replace("-", " ")


def _money(sign: str, typed: str, scale: str | None = None) -> list[str]:
    currency = CURRENCIES[sign]
    if scale:
        name = SCALES.get(scale, scale.strip())
        return in_turn(amount(typed), [name], [*reversed(currency.unit), ""])
    units, _, parts = typed.partition(".")
    if not parts.strip("0"):
        return _counted(units or "0", currency.unit)
    as_decimal = in_turn(amount(typed), currency.unit[1:])
    if len(parts) > 2:
        return as_decimal
    parts = parts.ljust(2, "0")
    small = _counted(parts.lstrip("0"), currency.part)[:1]
    if not units.strip("0"):
        return small + as_decimal
    large = _counted(units, currency.unit)[0]
    in_full = in_turn([large], ["and", ""], small) + in_turn([large], amount(parts))
    briefly = in_turn(amount(units)[:3], ["oh" if parts < "10" else ""], amount(parts))
    return in_full + briefly + _in_place_of_one("a ", in_full) + as_decimal


def _debt(sign: str, typed: str, scale: str | None) -> list[str]:
    return in_turn(MINUS_NAMES, _money(sign, typed, scale))


def _counted(typed: str, names: tuple[str, str]) -> list[str]:
    """Returns the readings of a number with its unit. The singular serves many too, as in "a five dollar bill"."""
    one, many = names
    if typed == "1":
        return [f"one {one}", f"a {one}"]
    return in_turn(amount(typed), [many, one, ""])


def _ordinal(typed: str) -> list[str]:
    return ordinal(int(typed.replace(",", "")))


def _iso_date(year: str, month: str, day: str) -> list[str]:
    as_numbers = in_turn(whole(year)[:2], whole(month)[:2], whole(day)[:2])
    return date(int(year), int(month), int(day)) + as_numbers


def _slashed_date(first: str, second: str, year: str) -> list[str]:
    month_first = date(int(year), int(first), int(second))
    day_first = date(int(year), int(second), int(first))
    as_numbers = in_turn(whole(first)[:2], whole(second)[:2], whole(year)[:2])
    return month_first[:4] + day_first[:4] + as_numbers


def _time(hour: str, minute: str, second: str | None) -> list[str]:
    as_numbers = in_turn(amount(hour), ["", "to"], amount(minute))  # a verse, a score or a ratio
    on_clock = clock(int(hour), int(minute)) if int(hour) <= 24 and int(minute) < 60 else []
    if second is None:
        return on_clock + (as_numbers if int(minute) >= 10 or not on_clock else [])
    counts = {"hour": hour.lstrip("0"), "minute": minute.lstrip("0"), "second": second.lstrip("0")}
    length = " ".join(_counted(count, (unit, unit + "s"))[0] for unit, count in counts.items() if count)
    seconds = whole(second) if int(second) else [""]
    return [*in_turn(on_clock[:2] or as_numbers[:2], seconds), length or "zero"]


def _slashed(units: str | None, top: str, bottom: str) -> list[str]:
    as_fraction = fraction(int(top), int(bottom)) if 0 < int(top) < int(bottom) else []
    as_numbers = in_turn(whole(top)[:1], ["", "over", "out of", "slash"], whole(bottom)[:1])
    if not units:
        return as_fraction + as_numbers
    return in_turn(amount(units), ["and"], as_fraction) + in_turn(amount(units), as_numbers[:2])


def _vulgar_fraction(units: str | None, sign: str) -> list[str]:
    top, bottom = unicodedata.normalize("NFKC", sign).split("⁄")
    return _slashed(units, top, bottom)


def _plural_readings(digits: str, apostrophe: str) -> list[str]:
    may_be_seconds = not apostrophe and len(digits) <= 2
    return plural(digits) + (_counted(digits, ("second", "seconds"))[:1] if may_be_seconds else [])


def _dotted(typed: str) -> list[str]:
    parts = [whole(part)[0] for part in typed.split(".")]
    return [joint.join(parts) for joint in (" point ", " dot ", " ")]


def _number(typed: str) -> list[str]:
    units, point, parts = typed.partition(".")
    if not point:
        return whole(typed)
    may_be_time = 1 <= len(units) <= 2 and len(parts) == 2  # or a price
    return amount(typed) + (_time(units, parts, None)[:1] if may_be_time else [])


# The first pattern that fits is taken. Its function is called with its groups.
READERS: dict[str, Callable[..., list[str]]] = {
    rf"({SIGN}) ?({AMOUNT})({SCALE})?": _money,
    rf"({SIGN})-({AMOUNT})({SCALE})?": _debt,
    rf"({AMOUNT})(?: (?!. ?[0-9]))?({SIGN})": lambda typed, sign: _money(sign, typed),
    rf"({AMOUNT}) ?%": lambda typed: in_turn(amount(typed), ["percent", "per cent"]),
    r"([0-9]{4})-([0-9]{2})-([0-9]{2})(?![0-9])": _iso_date,
    r"([0-9]{1,2})/([0-9]{1,2})/([0-9]{4}|[0-9]{2})(?![0-9])": _slashed_date,
    r"([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}))?(?![0-9])": _time,
    r"(?:([0-9]{1,3}) (?=[1-7]/[2-8]\b))?([0-9]{1,3})/([0-9]{1,3})(?![0-9])": _slashed,
    r"([0-9]{1,12}|[0-9]{1,3}(?:,[0-9]{3}){1,3})(?:st|nd|rd|th)\b": _ordinal,
    r"([1-9][0-9]{0,6})('?)s\b": _plural_readings,
    r"(?:([0-9]{1,3}) ?)?([¼-¾⅐-⅞])": _vulgar_fraction,
    r"([0-9]++(?:\.[0-9]++){2,})": _dotted,
    rf"({AMOUNT})": _number,
}
NUMERAL = "|".join(READERS)
PATTERNS = {re.compile(pattern): function for pattern, function in READERS.items()}


def numeral_phrases(typed: str) -> list[str]:
    """Returns the readings of a lower-case match of NUMERAL."""
    for pattern, function in PATTERNS.items():
        if match := pattern.fullmatch(typed):
            return likeliest(function(*match.groups()))
    return []
