"""A grammar's text: reading it from a file, and parsing JSGF into imports and rules."""

import io
import json
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, NoReturn

from sphinx_confidence.records import InputError

MOST_FILE_BYTES = 32 << 20
INVISIBLE_SPACE = re.compile("[\u200b\u2060\ufeff]")  # Python does not count these as white space
COMMENT = re.compile(r"(?<!\S)#.*")
UNREADABLE = "\ufffd"

DEEPEST_NESTING = 100  # brackets within brackets, or rules within rules
LEXEME = re.compile(
    r"""(?:\s++ | //[^\n]*+ | /\*.*?\*/)*+
    (?: (?P<rule>   <[^<>\n]++> )
      | (?P<tag>    \{ (?:\\.|[^\\}])*+ \} )
      | (?P<weight> /\s*+ (?:\d++\.?\d*+|\.\d++) (?:[eE][+-]?\d{1,2})? \s*+/ )
      | (?P<quoted> " (?:\\[^\n]|[^\\"\n])*+ " )
      | (?P<range>  [-+]?[\d.]*?\d \s*+ \.\.++ \s*+ [-+]?\d (?:\s*+,\s*+|[^\s=;|*+<>()\[\]{}/])*+ )
      | (?P<word>   (?:(?<![^\s=|(\[])\+(?=\.?\d))?  # the signs of "+5" and "c++" are no repeats
                  [^\s=;|*+<>()\[\]{}/]++ (?:\+\+\d*+)? (?:\(\d++\))? )
      | (?P<sign>   . )
      | (?P<end>    \Z ) )""",
    re.VERBOSE | re.DOTALL,
)
ESCAPE = re.compile(r'\\([\\"{}])')
RANGE = re.compile(r"([-+]?\d{1,15})\.\.([-+]?\d{1,15})(?:,([1-9]\d{0,14}))?")
MOST_NUMBERS = 20_000  # in one range
ITEM_STARTS = frozenset({"weight", "range", "word", "quoted", "rule", "(", "["})
CLOSING = {"(": ")", "[": "]"}


def read_source(path: Path) -> str:
    """Returns the text of a file in UTF-8 or UTF-16, with every line end as a line feed.

    A comment may be in any encoding, so bytes that are not UTF-8 are only marked. See `check_readable`.
    """
    try:
        with path.open("rb") as file:
            data = file.read(MOST_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    if len(data) > MOST_FILE_BYTES:
        raise InputError(f"{path}: larger than the limit of {MOST_FILE_BYTES >> 20} MB. Check the path, or shorten it.")
    text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), errors="replace").read()
    if "\0" in text:
        raise InputError(f"{path}: not a text file. Check the path, or save the file as UTF-8 text.")
    return text


def listed_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yields each line of a list after its place ("file:line"), without blank lines and `#` comments."""
    for number, line in enumerate(with_plain_spaces(read_source(path)).split("\n"), 1):
        if content := COMMENT.sub("", line).strip():
            check_readable(content, f"{path}:{number}")
            yield f"{path}:{number}", content


def with_plain_spaces(text: str) -> str:
    return INVISIBLE_SPACE.sub(" ", text)


def check_readable(text: str, place: str) -> None:
    if UNREADABLE in text:
        raise InputError(f"{place}: not UTF-8 text. Save the file as UTF-8.")


@lru_cache(maxsize=64)
def note_once(message: str) -> None:
    """Logs the message once, though one run may start several decoders with the same files."""
    logging.getLogger(__name__).warning(message)


class Lexeme(NamedTuple):
    kind: str  # a group of `LEXEME`, or the sign itself
    text: str
    line: int


class Reference(NamedTuple):
    """A rule's name, as written between angle brackets."""

    name: str
    place: str  # "file:line"


class Item(NamedTuple):
    """A word, a range of numbers, a rule or a bracket, with what is written around it."""

    body: "str | range | Reference | Choice"
    weight: float = 1.0
    repeat: str = ""  # "*", "+" or neither
    tags: tuple[str, ...] = ()


Choice = tuple[tuple[Item, ...], ...]  # alternatives, each of them a sequence

NOTHING = (Item(Reference("NULL", "")),)


@dataclass(frozen=True, eq=False)
class Rule:
    grammar: str
    name: str
    public: bool
    body: Choice
    place: str


@dataclass(frozen=True)
class JsgfFile:
    name: str  # of the grammar
    imports: tuple[Reference, ...]
    rules: tuple[Rule, ...]


@lru_cache(maxsize=16)  # each call of `transcribe` asks for the imports again
def parse_file(text: str, source: str) -> JsgfFile:
    """Returns the imports and rules in a JSGF text, which `source` names in messages."""
    return _Parser(text, source).file()


def has_range(text: str) -> bool:
    return ".." in text and any(match.lastgroup == "range" for match in LEXEME.finditer(text))


def _lexemes(text: str, source: str) -> Iterator[Lexeme]:
    line = 1
    counted = 0
    for match in LEXEME.finditer(text):
        kind = str(match.lastgroup)
        written = match[kind]
        line += text.count("\n", counted, match.start(kind))
        counted = match.start(kind)
        if UNREADABLE in written:
            check_readable(written, f"{source}:{line}")
        yield Lexeme(written if kind == "sign" else kind, written, line)


class _Parser:
    """A recursive descent parser, with one lexeme of look-ahead."""

    def __init__(self, text: str, source: str) -> None:
        self.text = with_plain_spaces(text)
        self.source = source
        self.lexemes = _lexemes(self.text, source)
        self.next = next(self.lexemes)

    def file(self) -> JsgfFile:
        name = self.header()
        imports = []
        rules = []
        while self.next.kind != "end":
            if self.keyword("import"):
                imports.append(self.reference("a rule to import, as in <colours.colour>"))
            elif self.next.kind != ";":
                rules.append(self.rule(name))
            self.expect(";", "a ; to end the statement")
        return JsgfFile(name, tuple(imports), tuple(rules))

    def header(self) -> str:
        if not self.keyword("#jsgf"):
            self.fail('"#JSGF V1.0;" to start the grammar (a comment starts with //)')
        line = self.next.line
        while self.next.kind == "word" and self.next.line == line:  # version, encoding and language
            self.take()
        self.expect(";", "a ; to end the #JSGF line")
        if not self.keyword("grammar"):
            self.fail('"grammar NAME;" (a comment starts with //)')
        name = self.expect("word", "the grammar's name")
        self.expect(";", "a ; after the grammar's name")
        return name

    def rule(self, grammar: str) -> Rule:
        public = self.keyword("public")
        defined = self.reference('a rule, as in "<name> = words;" (a comment starts with //)')
        self.expect("=", f"a = after <{defined.name}>")
        qualifier, _, name = defined.name.rpartition(".")
        return Rule(qualifier or grammar, name, public, self.choice(depth=0), defined.place)

    def choice(self, depth: int) -> Choice:
        if depth > DEEPEST_NESTING:
            raise InputError(
                f"{self.place}: brackets nest deeper than the limit of {DEEPEST_NESTING}. Flatten the rule."
            )
        alternatives = [self.sequence(depth)]
        while self.next.kind == "|":
            self.take()
            alternatives.append(self.sequence(depth))
        return tuple(alternatives)

    def sequence(self, depth: int) -> tuple[Item, ...]:
        items = [self.item(depth)]
        while self.next.kind in ITEM_STARTS:
            items.append(self.item(depth))
        return tuple(items)

    def item(self, depth: int) -> Item:
        weight = float(self.take()[1:-1]) if self.next.kind == "weight" else 1.0
        body = self.body(depth)
        repeat = ""
        while self.next.kind in ("*", "+"):
            sign = self.take()
            repeat = "*" if repeat == "*" else sign
        tags = []
        while self.next.kind == "tag":
            tags.append(_unwrapped(self.take()))
        return Item(body, weight, repeat, tuple(tags))

    def body(self, depth: int) -> str | range | Reference | Choice:
        if self.next.text.startswith("#") and not self.next.text[1:].isdigit():
            self.fail("// before a comment")
        if self.next.kind == "word":
            return self.take()
        if self.next.kind == "range":
            return self.numbers()
        if self.next.kind == "quoted":
            return (tuple(map(Item, _unwrapped(self.take()).split())) or NOTHING,)
        if self.next.kind not in CLOSING:
            return self.reference("a word, a <rule> or a bracket")
        line = self.next.line
        opening = self.take()
        choice = self.choice(depth + 1)
        self.expect(CLOSING[opening], f"a {CLOSING[opening]} to close the {opening} of line {line}")
        return (*choice, NOTHING) if opening == "[" else choice

    def numbers(self) -> range:
        match = RANGE.fullmatch("".join(self.next.text.split()))
        numbers = range(int(match[1]), int(match[2]) + 1, int(match[3] or 1)) if match else None
        if not numbers:
            self.fail("a range of whole numbers from low to high, as (0..100), or in steps of five as (0..100,5)")
        if len(numbers) > MOST_NUMBERS:
            self.fail(f"a range of at most {MOST_NUMBERS:,} numbers, or one for each digit, as (0..9)+")
        self.take()
        return numbers

    def reference(self, wanted: str) -> Reference:
        place = self.place
        return Reference(self.expect("rule", wanted)[1:-1].strip(), place)

    def keyword(self, keyword: str) -> bool:
        """Takes the keyword if it comes next."""
        found = self.next.text.lower() == keyword
        if found:
            self.take()
        return found

    def expect(self, kind: str, wanted: str) -> str:
        if self.next.kind != kind:
            self.fail(wanted)
        return self.take()

    def take(self) -> str:
        taken = self.next
        self.next = next(self.lexemes)
        return taken.text

    @property
    def place(self) -> str:
        return f"{self.source}:{self.next.line}"

    def fail(self, wanted: str) -> NoReturn:
        if self.next.kind == "end":
            raise InputError(f"{self.place}: the grammar ends too soon. Write {wanted}.")
        if self.next.kind == "=":
            wanted = "a ; to end the rule before this one"
        line = self.text.split("\n")[self.next.line - 1].strip()
        raise InputError(f"{self.place}: did not expect {self.next.text[:40]!r} in {line[:80]!r}. Write {wanted}.")


def _unwrapped(text: str) -> str:
    """Returns the inside of a tag or of quotes."""
    return ESCAPE.sub(r"\1", text[1:-1]).strip()
