"""`sphinx-confidence run`: an unchanged script on our decoder."""

import runpy
import sys
from pathlib import Path

import click

from sphinx_confidence.decoding.patching import install


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("script", type=click.Path(exists=True, dir_okay=False))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(script: str, arguments: tuple[str, ...]) -> None:
    """Run SCRIPT as `python SCRIPT ARGUMENTS` would, with confidences on PocketSphinx's results."""
    install()
    sys.argv = [script, *arguments]
    sys.path.insert(0, str(Path(script).resolve().parent))
    try:
        runpy.run_path(script, run_name="__main__")
    except Exception as error:  # reported here, as click would take some errors for its own
        trace = error.__traceback__
        while trace and trace.tb_frame.f_code.co_filename != script:
            trace = trace.tb_next
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        sys.exit(1)
