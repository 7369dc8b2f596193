"""How large rules are when written out, found without writing them out."""

from sphinx_confidence.search.grammars.rulebook import Rulebook
from sphinx_confidence.search.grammars.syntax import DEEPEST, Choice, Reference, Rule


class Sizes:
    """Counts words, brackets and uses of rules. It counts too few where rules loop, or end with the same rule."""

    def __init__(self, rulebook: Rulebook) -> None:
        self.rulebook = rulebook
        self.known: dict[Rule, int] = {}

    def of_rule(self, rule: Rule, depth: int = 0) -> int:
        if rule not in self.known:
            self.known[rule] = 0  # until it is known, in case it uses itself
            self.known[rule] = sum(self._of_choice(rule.body, rule.grammar, depth))
        return self.known[rule]

    def _of_choice(self, choice: Choice, grammar: str, depth: int) -> tuple[int, int]:
        """The size without the rules at its end, and that of the largest of those: they may share their states."""
        if depth > 2 * DEEPEST:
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
                elif not isinstance(item.body, str):
                    inside, ending = self._of_choice(item.body, grammar, depth + 1)
                    size += inside
            largest_ending = max(largest_ending, ending)
        return size, largest_ending
