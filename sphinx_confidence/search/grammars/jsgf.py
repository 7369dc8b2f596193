"""Grammars in the JSpeech Grammar Format."""

import os
from pathlib import Path

from sphinx_confidence.errors import InputError
from sphinx_confidence.search.grammars.expansion import expand
from sphinx_confidence.search.grammars.grammar import Grammar
from sphinx_confidence.search.grammars.rulebook import Rulebook
from sphinx_confidence.search.grammars.source import read_source
from sphinx_confidence.search.grammars.syntax import Rule, parse_file


def read_jsgf(path: str | os.PathLike[str], toprule: str | None = None) -> Grammar:
    """The sentences of `toprule` ("rule" or "grammar.rule"), or without it those of every public rule in the file."""
    return parse_jsgf(read_source(Path(path)), toprule, path=Path(path))


def parse_jsgf(text: str, toprule: str | None = None, *, path: Path | None = None) -> Grammar:
    """As `read_jsgf`. `path` is where the text came from, if it came from a file."""
    source = str(path or "the grammar")
    rulebook = Rulebook(parse_file(text, source), path)
    automaton = expand(rulebook, _top_rules(rulebook, toprule, source), source)
    if automaton is None:
        raise InputError(f"{source}: allows no sentence. Look for <VOID>, weights of 0 and rules that never end.")
    return Grammar(automaton, source, files=tuple(rulebook.files))


def jsgf_files(path: Path) -> list[Path]:
    """A grammar's own file and all that it imports. This is much quicker than reading the grammar."""
    return list(Rulebook(parse_file(read_source(path), str(path)), path).files)


def _top_rules(rulebook: Rulebook, toprule: str | None, source: str) -> list[Rule]:
    main = rulebook.main
    if not toprule:
        if public := [rule for rule in main.rules if rule.public]:
            return public
        raise InputError(f'{source}: has no public rule. Write "public" before each rule that may be spoken.')
    if rule := rulebook.find(toprule.strip("<>"), main.name):
        return [rule]
    names = ", ".join(rule.name for rule in main.rules[:20])
    raise InputError(f"{source}: has no rule {toprule!r}. Set toprule to one of: {names}.")
