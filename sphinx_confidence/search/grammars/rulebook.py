"""The rules of a JSGF grammar and of all that it imports, by name."""

import os
from pathlib import Path

from sphinx_confidence.errors import InputError
from sphinx_confidence.search.grammars.source import read_source
from sphinx_confidence.search.grammars.syntax import JsgfFile, Reference, Rule, parse_file


class Rulebook:
    """As in PocketSphinx, imports are looked for in the folders of JSGF_PATH or else beside the main grammar."""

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
        """The rule that a name stands for, within that grammar."""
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
        """An imported rule answers to its short name too, unless another rule has that name."""
        grammar, _, name = reference.name.rpartition(".")
        rules = [rule for rule in file.rules if name in (rule.name, "*")]
        if not rules:
            raise InputError(f"{reference.place}: cannot import <{reference.name}>: {grammar} has no such rule.")
        for rule in rules:
            for qualifier in (grammar, grammar.rpartition(".")[2]):
                self._rules.setdefault(f"{qualifier}.{rule.name}", rule)
            if rule.public or name != "*":
                self._rules.setdefault(f"{into.name}.{rule.name}", rule)
