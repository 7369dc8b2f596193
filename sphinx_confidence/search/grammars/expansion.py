"""JSGF rules to an automaton, with the probabilities that PocketSphinx gives them."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from sphinx_confidence.errors import InputError
from sphinx_confidence.search.grammars.automaton import MOST_TRANSITIONS, Automaton, TagScope, Transition, trimmed
from sphinx_confidence.search.grammars.rulebook import Rulebook
from sphinx_confidence.search.grammars.size import Sizes
from sphinx_confidence.search.grammars.syntax import DEEPEST, Choice, Item, Reference, Rule

START = 0
FINAL = 1
LOG_HALF = math.log(0.5)  # after each round, a repeat is as likely to stop as to go on


class _Use(NamedTuple):
    """A rule, to be expanded between two states."""

    rule: Rule
    entry: int
    exit: int
    unfinished: frozenset[Rule]  # the rules around it that have more to say after it


def expand(rulebook: Rulebook, rules: Sequence[Rule], source: str) -> Automaton | None:
    """The sentences of all these rules, each rule as likely as the others. None if there is no sentence."""
    _check_size(max(map(Sizes(rulebook).of_rule, rules)), source)
    expansion = _Expansion(rulebook, source)
    for rule in rules:
        expansion.enter(rule, START, FINAL, -math.log(len(rules)), frozenset())
    while expansion.pending:
        use = expansion.pending.pop()
        expansion.add_choice(use.rule.body, use.entry, use.exit, 0.0, use)
    return trimmed(expansion.transitions, START, FINAL)


def _check_size(items: int, source: str) -> None:
    if items > MOST_TRANSITIONS:
        raise InputError(
            f"{source}: with every rule written out, it passes the limit of {MOST_TRANSITIONS:,} words and "
            "brackets. Use large rules in fewer places, or use a language model."
        )


class _Expansion:
    """Each `add_` method joins `source` to `target`, and puts `log_prob` on the first step between them."""

    def __init__(self, rulebook: Rulebook, name: str) -> None:
        self.rulebook = rulebook
        self.name = name
        self.states = itertools.count(FINAL + 1)
        self.items = 0
        self.transitions: list[Transition] = []
        self.entries: dict[tuple[Rule, int], int] = {}
        self.pending: list[_Use] = []

    def enter(self, rule: Rule, source: int, target: int, log_prob: float, unfinished: frozenset[Rule]) -> None:
        """Uses of a rule that go on to the same state share its states. That makes right recursion a loop."""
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

    def add_body(self, body: str | Reference | Choice, source: int, target: int, log_prob: float, use: _Use) -> None:
        if isinstance(body, str):
            self.transitions.append(Transition(source, target, body, log_prob))
        elif not isinstance(body, Reference):
            self.add_choice(body, source, target, log_prob, use)
        elif body.name == "NULL":
            self.transitions.append(Transition(source, target, None, log_prob))
        elif body.name != "VOID":
            unfinished = use.unfinished if target == use.exit else use.unfinished | {use.rule}
            self.enter(self.resolve(body, use.rule, unfinished), source, target, log_prob, unfinished)

    def resolve(self, reference: Reference, within: Rule, unfinished: frozenset[Rule]) -> Rule:
        rule = self.rulebook.find(reference.name, within.grammar)
        if rule is None:
            raise InputError(f"{reference.place}: the rule <{reference.name}> is not defined. Define or import it.")
        if rule in unfinished:
            raise InputError(
                f"{reference.place}: <{reference.name}> leads back to itself before its end. "
                "A rule can only do that as its last item. Repeat with * or + instead."
            )
        if len(unfinished) > DEEPEST:
            raise InputError(f"{reference.place}: rules nest deeper than the limit of {DEEPEST}. Merge some of them.")
        return rule
