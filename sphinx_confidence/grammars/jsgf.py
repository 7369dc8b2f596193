"""JSGF to a `Grammar`: resolving imports, bounding the size, and expanding the rules into an automaton."""

import itertools
import math
import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from sphinx_confidence.grammars.automaton import MOST_TRANSITIONS, TagScope, Transition, phrase_graph, spliced, trimmed
from sphinx_confidence.grammars.grammar import Grammar
from sphinx_confidence.grammars.graph import WordGraph
from sphinx_confidence.grammars.syntax import (
    DEEPEST_NESTING,
    Choice,
    Item,
    JsgfFile,
    Reference,
    Rule,
    parse_file,
    read_source,
)
from sphinx_confidence.lexicon.numbers import range_readings
from sphinx_confidence.records import InputError

START = 0
FINAL = 1
LOG_HALF = math.log(0.5)  # after each round, a repeat is as likely to stop as to go on


def read_jsgf(jsgf: str | os.PathLike[str], toprule: str | None = None) -> Grammar:
    """Returns the grammar in a file or a text: of `toprule` ("rule" or "grammar.rule"), or else every public rule."""
    text, path = _text_and_path(jsgf)
    return parse_jsgf(text, toprule, path=path)


def is_jsgf_text(jsgf: object) -> bool:
    """Returns whether this is a grammar's own text, and not the name of its file."""
    return isinstance(jsgf, str) and ";" in jsgf and "=" in jsgf and not os.path.exists(jsgf)  # noqa: PTH110


def _text_and_path(jsgf: str | os.PathLike[str]) -> tuple[str, Path | None]:
    return (str(jsgf), None) if is_jsgf_text(jsgf) else (read_source(Path(jsgf)), Path(jsgf))


def parse_jsgf(text: str, toprule: str | None = None, *, path: Path | None = None) -> Grammar:
    """Returns what `read_jsgf` would for this text. `path` is where it came from, if it came from a file."""
    source = str(path or "the grammar")
    rulebook = _Rulebook(parse_file(text, source), path)
    rules = _top_rules(rulebook, toprule, source)
    _check_size(max(map(_RuleSizes(rulebook).of_rule, rules)), source)
    automaton = trimmed(_RuleExpander(rulebook, source).expand(rules), START, FINAL)
    if automaton is None:
        raise InputError(f"{source}: allows no sentence. Look for <VOID>, weights of 0 and rules that never end.")
    return Grammar(automaton, source)


def jsgf_files(jsgf: str | os.PathLike[str]) -> list[Path]:
    """Returns a grammar's own file and all that it imports, much more quickly than reading the grammar."""
    text, path = _text_and_path(jsgf)
    return list(_Rulebook(parse_file(text, str(path or "the grammar")), path).files)


def _top_rules(rulebook: "_Rulebook", toprule: str | None, source: str) -> list[Rule]:
    main = rulebook.main
    if not toprule:
        if public := [rule for rule in main.rules if rule.public]:
            return public
        raise InputError(f'{source}: has no public rule. Write "public" before each rule that may be spoken.')
    if rule := rulebook.find(toprule.strip("<>"), main.name):
        return [rule]
    names = ", ".join(rule.name for rule in main.rules[:20])
    raise InputError(f"{source}: has no rule {toprule!r}. Set toprule to one of: {names}.")


class _Rulebook:
    """The rules of a grammar and of all that it imports, by name.

    As in PocketSphinx, imports are looked for in the folders of JSGF_PATH or else beside the main grammar.
    """

    def __init__(self, main: JsgfFile, path: Path | None) -> None:
        listed = os.environ.get("JSGF_PATH")
        self.folders = (
            [Path(name) for name in listed.split(os.pathsep)] if listed else [path.parent if path else Path()]
        )
        self.main = main
        self.files = {path.absolute(): main} if path else {}
        self._rules: dict[str, Rule] = {}  # by "grammar.rule"
        self._define(main)
        pending = [main]
        for file in pending:
            for reference in file.imports:
                found = self._locate(reference)
                if found not in self.files:
                    self.files[found] = parse_file(read_source(found), str(found))
                    self._define(self.files[found])
                    pending.append(self.files[found])
                self._import(reference, self.files[found], into=file)

    def find(self, name: str, grammar: str) -> Rule | None:
        """Returns the rule that a name stands for, within that grammar."""
        return self._rules.get(name if "." in name else f"{grammar}.{name}")

    def _define(self, file: JsgfFile) -> None:
        for rule in file.rules:
            earlier = self._rules.setdefault(f"{rule.grammar}.{rule.name}", rule)
            if earlier is not rule:
                raise InputError(
                    f"{rule.place}: <{rule.name}> is already defined at {earlier.place}. "
                    "Join the two with |, or rename one."
                )

    def _locate(self, reference: Reference) -> Path:
        grammar, _, _ = reference.name.rpartition(".")
        if not grammar:
            raise InputError(
                f"{reference.place}: the import <{reference.name}> names no grammar. Write <GRAMMAR.RULE>."
            )
        name = grammar.replace(".", "/").lstrip("/") + ".gram"
        for folder in self.folders:
            if os.path.isfile(folder / name):  # noqa: PTH113 (`Path.is_file` raises for a name that is too long)
                return (folder / name).absolute()
        raise InputError(
            f"{reference.place}: cannot import <{reference.name}>: there is no {name} in "
            f"{' or '.join(str(folder.absolute()) for folder in self.folders)}. Put it there, or set JSGF_PATH."
        )

    def _import(self, reference: Reference, file: JsgfFile, into: JsgfFile) -> None:
        """Lets an imported rule answer to its short name too, unless another rule has that name."""
        grammar, _, name = reference.name.rpartition(".")
        rules = [rule for rule in file.rules if name in (rule.name, "*")]
        if not rules:
            raise InputError(f"{reference.place}: cannot import <{reference.name}>: {grammar} has no such rule.")
        for rule in rules:
            for qualifier in (grammar, grammar.rpartition(".")[2]):
                self._rules.setdefault(f"{qualifier}.{rule.name}", rule)
            if rule.public or name != "*":
                self._rules.setdefault(f"{into.name}.{rule.name}", rule)


class _RuleSizes:
    """The words, brackets and uses of rules in each rule written out. Loops and shared endings are undercounted."""

    def __init__(self, rulebook: _Rulebook) -> None:
        self.rulebook = rulebook
        self.known: dict[Rule, int] = {}

    def of_rule(self, rule: Rule, depth: int = 0) -> int:
        if rule not in self.known:
            self.known[rule] = 0  # until it is known, in case it uses itself
            self.known[rule] = sum(self._of_choice(rule.body, rule.grammar, depth))
        return self.known[rule]

    def _of_choice(self, choice: Choice, grammar: str, depth: int) -> tuple[int, int]:
        """Returns the size without the rules at its end, which may share their states, and the largest of those."""
        if depth > 2 * DEEPEST_NESTING:
            return 0, 0
        size = 0
        largest_ending = 0
        for sequence in choice:
            ending = 0
            for item in sequence:
                size += 1 + ending
                ending = 0
                if isinstance(item.body, Reference):
                    rule = self.rulebook.find(item.body.name, grammar)
                    ending = self.of_rule(rule, depth + 1) if rule else 0
                elif not isinstance(item.body, str | range):
                    inside, ending = self._of_choice(item.body, grammar, depth + 1)
                    size += inside
            largest_ending = max(largest_ending, ending)
        return size, largest_ending


class _Use(NamedTuple):
    """A rule, to be expanded between two states."""

    rule: Rule
    entry: int
    exit: int
    unfinished: frozenset[Rule]  # the rules around it that have more to say after it


def _check_size(items: int, source: str) -> None:
    if items > MOST_TRANSITIONS:
        raise InputError(
            f"{source}: with every rule written out, it passes the limit of {MOST_TRANSITIONS:,} words and "
            "brackets. Use large rules in fewer places, or use a language model."
        )


class _RuleExpander:
    """Rules to transitions. Each `add_` method joins `source` to `target`, with `log_prob` on its first step."""

    def __init__(self, rulebook: _Rulebook, name: str) -> None:
        self.rulebook = rulebook
        self.name = name
        self.states = itertools.count(FINAL + 1)
        self.items = 0
        self.transitions: list[Transition] = []
        self.entries: dict[tuple[Rule, int], int] = {}
        self.pending: list[_Use] = []

    def expand(self, rules: Sequence[Rule]) -> list[Transition]:
        """Returns the transitions of all these rules, each rule as likely as the others."""
        for rule in rules:
            self.enter(rule, START, FINAL, -math.log(len(rules)), frozenset())
        while self.pending:
            use = self.pending.pop()
            self.add_choice(use.rule.body, use.entry, use.exit, 0.0, use)
        return self.transitions

    def enter(self, rule: Rule, source: int, target: int, log_prob: float, unfinished: frozenset[Rule]) -> None:
        """Adds a use of a rule. Uses with the same target share their states, so right recursion is a loop."""
        if (rule, target) not in self.entries:
            self.entries[rule, target] = next(self.states)
            self.pending.append(_Use(rule, self.entries[rule, target], target, unfinished))
        self.transitions.append(Transition(source, self.entries[rule, target], None, log_prob))

    def add_choice(self, choice: Choice, source: int, target: int, log_prob: float, use: _Use) -> None:
        total = sum(sequence[0].weight for sequence in choice)
        for sequence in choice:
            if all(item.weight for item in sequence):
                share = math.log(sequence[0].weight) - math.log(total)
                self.add_sequence(sequence, source, target, log_prob + share, use)

    def add_sequence(self, items: Sequence[Item], source: int, target: int, log_prob: float, use: _Use) -> None:
        self.items += len(items)
        _check_size(self.items, self.name)
        for item, following in itertools.pairwise(items):
            between = next(self.states)
            self.add_item(item, source, between, log_prob, use)
            source = between
            log_prob = math.log(min(following.weight, 1.0))
        self.add_item(items[-1], source, target, log_prob, use)

    def add_item(self, item: Item, source: int, target: int, log_prob: float, use: _Use) -> None:
        for text in reversed(item.tags):
            inside = next(self.states)
            self.transitions.append(Transition(source, inside, None, 0.0, TagScope(text, target)))
            self.items += 1
            source = inside
        if not item.repeat:
            self.add_body(item.body, source, target, log_prob, use)
            return
        before = next(self.states)
        after = next(self.states)
        self.transitions.append(Transition(source, before if item.repeat == "+" else after, None, log_prob))
        self.transitions.append(Transition(after, before, None, LOG_HALF))
        self.transitions.append(Transition(after, target, None, LOG_HALF))
        self.add_body(item.body, before, after, 0.0, use)

    def add_body(
        self, body: str | range | Reference | Choice, source: int, target: int, log_prob: float, use: _Use
    ) -> None:
        if isinstance(body, str):
            self.transitions.append(Transition(source, target, body, log_prob))
        elif isinstance(body, range):
            self.add_range(body, source, target, log_prob)
        elif not isinstance(body, Reference):
            self.add_choice(body, source, target, log_prob, use)
        elif body.name == "NULL":
            self.transitions.append(Transition(source, target, None, log_prob))
        elif body.name != "VOID":
            unfinished = use.unfinished if target == use.exit else use.unfinished | {use.rule}
            self.enter(self.resolve(body, use.rule, unfinished), source, target, log_prob, unfinished)

    def add_range(self, numbers: range, source: int, target: int, log_prob: float) -> None:
        graph = _range_graph(numbers)
        self.items += len(graph.arcs)
        inside = next(self.states)
        share = log_prob - math.log(len(numbers))
        self.transitions.append(Transition(source, inside, None, share, TagScope("", target, numbers)))
        self.transitions += spliced(graph, inside, target, self.states)

    def resolve(self, reference: Reference, within: Rule, unfinished: frozenset[Rule]) -> Rule:
        rule = self.rulebook.find(reference.name, within.grammar)
        if rule is None:
            raise InputError(f"{reference.place}: the rule <{reference.name}> is not defined. Define or import it.")
        if rule in unfinished:
            raise InputError(
                f"{reference.place}: <{reference.name}> leads back to itself before its end. "
                "A rule can only do that as its last item. Repeat with * or + instead."
            )
        if len(unfinished) > DEEPEST_NESTING:
            raise InputError(
                f"{reference.place}: rules nest deeper than the limit of {DEEPEST_NESTING}. Merge some of them."
            )
        return rule


@lru_cache(maxsize=32)
def _range_graph(numbers: range) -> WordGraph:
    return phrase_graph(range_readings(numbers))
