"""Imports run one way, and a type's name means one thing. docs/architecture.md gives the layers."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter

from support.robot_task import ROOT

PACKAGE = ROOT / "sphinx_confidence"
LAYERS = [
    *["arrays records options snapshot", "lexicon acoustics", "grammars", "search", "measures", "confidence"],
    *["decoder", "formats", "api", "batch", "evaluation combination", "training"],
    *["disfluency integrations", "cli __main__"],
]
LAYER_OF = {name: i for i, names in enumerate(LAYERS) for name in names.split()}
TYPE_NAME = re.compile(r"_?([A-Z]\w*[a-z]\w*)")


def parsed(folder):
    """Returns the syntax tree of each module, by its dotted name inside the folder."""
    names = {path: ".".join(path.relative_to(folder).with_suffix("").parts) for path in folder.rglob("*.py")}
    return {name.removesuffix(".__init__"): ast.parse(path.read_bytes()) for path, name in names.items()}


def imported(tree):
    """Returns every dotted name that the module imports, or imports from."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
        elif isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
    return names


def imports():
    modules = parsed(PACKAGE)
    del modules["__init__"]  # it only hands out the public names
    return {
        module: {used for used in modules if f"sphinx_confidence.{used}" in imported_names}
        for module, imported_names in zip(modules, map(imported, modules.values()), strict=True)
    }


def type_names(tree):
    """Returns the module's classes and type aliases, without a leading underscore."""
    names = [node.name for node in tree.body if isinstance(node, ast.ClassDef)]
    names += [ast.unparse(node.targets[0]) for node in tree.body if isinstance(node, ast.Assign)]
    return [match[1] for match in map(TYPE_NAME.fullmatch, names) if match]


def test_no_module_imports_from_a_later_layer():
    def layer(module):
        return LAYER_OF[module.partition(".")[0]]

    assert not [
        (module, used) for module, all_used in imports().items() for used in all_used if layer(used) > layer(module)
    ]


def test_there_is_no_cycle():
    order = list(TopologicalSorter(imports()).static_order())
    assert order.index("acoustics.alignment") < order.index("measures.evidence") < order.index("decoder.decoder")


def test_the_package_needs_no_recipe():
    names = set().union(*map(imported, parsed(PACKAGE).values()))
    assert not [name for name in names if name.partition(".")[0] == "recipes"]


def test_no_type_name_is_defined_twice():
    counts = Counter(name for tree in parsed(PACKAGE).values() for name in type_names(tree))
    assert counts["Decoder"] == counts["Floats"] == 1
    assert not [name for name, count in counts.items() if count > 1]


def test_no_test_file_is_imported():
    names = set().union(*map(imported, parsed(ROOT / "tests").values()))
    assert not [name for name in names if any(part.startswith("test_") for part in name.split("."))]
