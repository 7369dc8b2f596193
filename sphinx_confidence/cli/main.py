"""The command's entry point. A subcommand's module, and the libraries that it needs, load only when it runs."""

from importlib import import_module
from typing import Any

import click

from sphinx_confidence.records import InputError

COMMANDS = {
    "transcribe": "Print the words of recordings with times and confidences.",
    "align": "Show where a recording and its text differ.",
    "check": "Keep the rows of a data set whose audio says their text.",
    "evaluate": "Measure the confidences against transcripts.",
    "calibrate": "Adapt the confidences and thresholds to your own audio.",
    "train": "Fit a confidence model.",
    "rules": "Print a model's fuzzy rules in words.",
    "combine": "Vote among several recognisers by confidence.",
    "disfluency": "Find repetitions, prolongations and blocks.",
    "serve": "Serve speech to text and wake words to Home Assistant.",
    "run": "Run an unchanged PocketSphinx script with confidences.",
}
# Of the commands that have no module of their own name.
MODULES = {
    **dict.fromkeys(["transcribe", "align", "check"], "recordings"),
    **dict.fromkeys(["rules", "combine", "run"], "tools"),
    "calibrate": "evaluate",
}
EXTRAS = {
    "sklearn": "train",
    "jiwer": "train",
    "matplotlib": "train",
    "torch": "network",
    "distributed": "dask",
    "wyoming": "wyoming",
}


class Commands(click.Group):
    """The group of subcommands. It loads each on demand, and reports bad input without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in COMMANDS:
            return None
        module = import_module(f"sphinx_confidence.cli.{MODULES.get(name, name)}")
        return getattr(module, f"{name}_command")

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, OSError) as error:
            if ctx.invoked_subcommand == "run" or isinstance(error, BrokenPipeError):
                raise  # a script's errors are its own, and click ends quietly on a closed pipe
            raise click.ClickException(str(error)) from None
        except ModuleNotFoundError as error:
            extra = EXTRAS.get((error.name or "").partition(".")[0])
            if not extra or ctx.invoked_subcommand == "run":
                raise
            raise click.ClickException(f'this needs {error.name}. In the checkout: pip install ".[{extra}]"') from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="sphinx-confidence")
def main() -> None:
    """PocketSphinx with a calibrated confidence on every word."""
