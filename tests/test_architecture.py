"""Imports run one way. docs/architecture.md gives the layers."""

import ast
from graphlib import TopologicalSorter

from robot_task import ROOT

PACKAGE = ROOT / "sphinx_confidence"
LAYERS = [
    *["errors arrays records options snapshot", "lexicon acoustics", "search", "measures", "fusion", "scoring"],
    *["decoding", "formats", "api", "parallel", "batch", "trials", "evaluation combination", "training"],
    *["disfluency integrations", "cli __main__"],
]
LAYER_OF = {name: i for i, names in enumerate(LAYERS) for name in names.split()}


def imports():
    modules = {".".join(path.relative_to(PACKAGE).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}
    graph = {}
    for module, path in modules.items():
        nodes = [
            node for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))) if isinstance(node, ast.ImportFrom)
        ]
        named = {
            name for node in nodes for alias in node.names for name in (node.module, f"{node.module}.{alias.name}")
        }
        ours = {name.removeprefix("sphinx_confidence.") for name in named if name.startswith("sphinx_confidence.")}
        graph[module] = ours & modules.keys()
    del graph["__init__"]  # it only hands out the public names
    return graph


def test_no_module_imports_from_a_later_layer():
    def layer(module):
        return LAYER_OF[module.partition(".")[0]]

    assert not [
        (module, used) for module, all_used in imports().items() for used in all_used if layer(used) > layer(module)
    ]


def test_there_is_no_cycle():
    order = list(TopologicalSorter(imports()).static_order())
    assert order.index("acoustics.viterbi") < order.index("measures.evidence") < order.index("decoding.decoder")
