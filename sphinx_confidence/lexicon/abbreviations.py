"""The English abbreviations and symbols, and what each stands for in its place in a text."""

from sphinx_confidence.lexicon.numbers import MONTHS
from sphinx_confidence.lexicon.terms import Term

# Each table has commas between the phrases, and the likeliest first.
# These are no ordinary words, so they are expanded wherever they stand.
ANYWHERE = {
    "a.m": "a m",
    "approx": "approximately",
    "ave": "avenue",
    "blvd": "boulevard",
    "capt": "captain",
    "dept": "department",
    "dr": "doctor, drive",
    "e.g": "e g, for example",
    "esq": "esquire",
    "etc": "et cetera",
    "govt": "government",
    "i.e": "i e, that is",
    "jr": "junior",
    "lt": "lieutenant",
    "ltd": "limited",
    "mlle": "mademoiselle",
    "mme": "madame",
    "mph": "miles per hour, miles an hour",
    "mr": "mister",
    "mrs": "missus",
    "mt": "mount",
    "p.m": "p m, pm",
    "rd": "road",
    "sgt": "sergeant",
    "sr": "senior",
    "st": "saint, street",
    "viz": "namely",
    "vs": "versus",
}
SHORT_MONTHS = {month[:3]: month for month in MONTHS if month != "may"} | {"sept": "september"}
# These need a capital and a full stop.
WITH_FULL_STOP = SHORT_MONTHS | {
    "bros": "brothers",
    "co": "company, county",
    "col": "colonel",
    "corp": "corporation",
    "fri": "friday",
    "ft": "fort",
    "gen": "general",
    "gov": "governor",
    "hon": "honorable",
    "inc": "incorporated",
    "maj": "major",
    "mon": "monday",
    "pres": "president",
    "prof": "professor",
    "rep": "representative",
    "rev": "reverend",
    "sat": "saturday",
    "sen": "senator",
    "thu": "thursday",
    "thurs": "thursday",
    "tue": "tuesday",
    "tues": "tuesday",
    "wed": "wednesday",
}
BEFORE_NUMBER = SHORT_MONTHS | {"pp": "pages", "vol": "volume"}
BEFORE_NUMBER_WITH_FULL_STOP = BEFORE_NUMBER | {
    "ch": "chapter",
    "chap": "chapter",
    "fig": "figure",
    "no": "number",
    "nos": "numbers",
    "p": "page",
}
AFTER_NUMBER = {
    "am": "a m",
    "bn": "billion",
    "cm": "centimeters, centimeter",
    "ft": "feet, foot",
    "g": "grams, gram",
    "gb": "gigabytes, gigabyte",
    "h": "hours, hour",
    "hr": "hour, hours",
    "hrs": "hours",
    "hz": "hertz",
    "k": "thousand",
    "kb": "kilobytes, kilobyte",
    "kg": "kilograms, kilogram, kilos",
    "khz": "kilohertz",
    "km": "kilometers, kilometer",
    "kw": "kilowatts, kilowatt",
    "l": "liters, liter",
    "lb": "pounds, pound",
    "lbs": "pounds",
    "m": "meters, meter, million",
    "mb": "megabytes, megabyte",
    "mg": "milligrams, milligram",
    "mi": "miles, mile",
    "min": "minutes, minute",
    "mins": "minutes",
    "ml": "milliliters, milliliter",
    "mm": "millimeters, millimeter",
    "ms": "milliseconds, millisecond",
    "oz": "ounces, ounce",
    "p": "pence",
    "pm": "p m",
    "s": "seconds, second",
    "sec": "seconds, second",
    "tbsp": "tablespoons, tablespoon",
    "tsp": "teaspoons, teaspoon",
    "x": "times, by",
    "yd": "yards, yard",
}
SYMBOLS = {
    "&": "and",
    "+": "plus",
    "++": "plus plus",
    "±": "plus or minus, plus minus",
    "+/-": "plus or minus, plus minus",
    "=": "equals, is",
    "≠": "is not equal to, does not equal",
    "≈": "is about, approximately, is approximately",
    "~": "about, approximately, around, to",
    "<": "less than, is less than, under",
    ">": "greater than, is greater than, more than, over",
    **dict.fromkeys(("≤", "<="), "less than or equal to, is less than or equal to, at most"),
    **dict.fromkeys(("≥", ">="), "greater than or equal to, is greater than or equal to, at least"),
    "*": "times, by",
    "/": "divided by, over, out of, slash",
    "÷": "divided by, over",
    "^": "to the power of, to the",
    "√": "the square root of, square root of, root",
    "∞": "infinity",
    "‰": "per mille, per thousand",
    "×": "times, by",
    "@": "at",
    "%": "percent, per cent",
    "#": "number",
    "§": "section",
    "°": "degrees, degree",
    "°c": "degrees celsius, degrees, degrees centigrade, degrees c",
    "°f": "degrees fahrenheit, degrees, degrees f",
    "km/h": "kilometers per hour, kilometers an hour",
}
IN_ADDRESS = {
    ".": "dot",
    "@": "at",
    "/": "slash, forward slash",
    "-": "dash, hyphen",
    "_": "underscore",
    ":": "colon",
    "+": "plus",
    "~": "tilde",
    "%": "percent",
    "?": "question mark",
    "=": "equals",
    "&": "and, ampersand",
    "#": "hash",
}


def meanings_of(term: Term, previous: Term, following: Term) -> list[str]:
    """Returns what an abbreviation or a symbol stands for in this place."""
    word = term.typed.lower()
    has_full_stop = term.after.startswith(".")
    tables = [ANYWHERE, SYMBOLS]
    if has_full_stop and term.typed[0].isupper():
        tables.append(WITH_FULL_STOP)
    if following.kind == "numeral":
        tables.append(BEFORE_NUMBER_WITH_FULL_STOP if has_full_stop else BEFORE_NUMBER)
    if previous.kind == "numeral" and term.before in ("", " ", "-"):
        tables.insert(0, AFTER_NUMBER)
    return [phrase for table in tables if word in table for phrase in table[word].split(", ")]
