"""JSGF and FSG grammars. We read them ourselves, because the form that PocketSphinx keeps has no tags."""

from sphinx_confidence.search.grammars.fsg import parse_fsg
from sphinx_confidence.search.grammars.grammar import Grammar
from sphinx_confidence.search.grammars.jsgf import jsgf_files, parse_jsgf, read_jsgf

__all__ = ["Grammar", "jsgf_files", "parse_fsg", "parse_jsgf", "read_jsgf"]
