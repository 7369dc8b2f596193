"""HTML templates. Every value is escaped, so that users' text stays text."""

from typing import TYPE_CHECKING

from sphinx_confidence.formats.outputs.values import printable

if TYPE_CHECKING:
    from jinja2 import Template


def load_template(package: str, name: str) -> "Template":
    """A template that lies in the package's own folder, beside the files that it includes."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(package, "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template(name)


def _printable(value: object) -> object:
    """A file's name may hold bytes that UTF-8 cannot write. Markup, a subclass of `str`, must stay as it is."""
    return printable(value) if type(value) is str else value
