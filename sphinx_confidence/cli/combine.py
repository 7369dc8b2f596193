"""`sphinx-confidence combine`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from sphinx_confidence.combination import Vote, combine
from sphinx_confidence.combination.voting import METHODS
from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.atomic import atomic_write, check_output
from sphinx_confidence.formats.ctm import write_ctm


def share_option(name: str, default: float, text: str) -> Callable[[Any], Any]:
    return click.option(name, type=click.FloatRange(0, 1), default=default, metavar="P", help=text)


@click.command(context_settings={"show_default": True})
@click.argument("ctms", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="A.ctm B.ctm ...")
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write here, not to stdout.")
@click.option(
    "--method",
    type=click.Choice(METHODS),
    default=Vote.method,
    help="Use a word's average or maximum confidence, or only count the votes.",
)
@share_option("--alpha", Vote.alpha, "The weight of the vote count against confidence.")
@share_option("--null-confidence", Vote.null_confidence, "A recogniser's confidence where it has no word.")
def command(ctms: tuple[Path, ...], output: Path | None, **vote: Any) -> None:
    """Vote among several recognisers by confidence, and write one CTM. Name the best first: it wins ties."""
    if output:
        check_output(output, ctms)
        _check_suffix(output)
    words = combine(ctms, Vote(**vote))
    if output is None:
        write_ctm(words, sys.stdout)
        return
    with atomic_write(output) as out:
        write_ctm(words, out)


def _check_suffix(output: Path) -> None:
    """Scoring recipes also have names such as `eval.ctm.filt`."""
    if output.suffix.lower() not in ("", ".txt") and "ctm" not in output.name.lower().split("."):
        raise InputError(f"{output}: combine writes CTM, not a {output.suffix} file. End the name in .ctm.")
