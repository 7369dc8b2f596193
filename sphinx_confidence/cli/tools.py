"""The commands that read no audio themselves: `rules`, `combine` and `run`."""

import runpy
import sys
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from sphinx_confidence.combination import METHODS, Vote, combine
from sphinx_confidence.confidence.model import ModeModel, Target
from sphinx_confidence.confidence.modelfile import default_model_path, read_model
from sphinx_confidence.confidence.sugeno import describe
from sphinx_confidence.formats.ctm import write_ctm
from sphinx_confidence.formats.files import atomic_write, check_output
from sphinx_confidence.measures.catalogue import MEASURES
from sphinx_confidence.records import InputError, Mode


@click.command("rules", context_settings={"show_default": True})
@click.argument("model", type=click.Path(path_type=Path), required=False)
@click.option("--mode", type=click.Choice([mode.value for mode in Mode]), default="dictation")
@click.option("--target", type=click.Choice([target.value for target in Target]), default="word")
@click.option("--all", "every", is_flag=True, help="Also the systems for results with less evidence.")
@click.option("--fusion", type=click.Choice(["learned", "paper"]), default="learned")
@click.option("--network", type=click.Choice(["small", "large"]), help="Which shipped model (default: small).")
@click.option("--correct/--no-correct", default=True, help="For the second search's words, or PocketSphinx's own.")
def rules_command(
    model: Path | None, mode: str, target: str, every: bool, fusion: str, network: str | None, correct: bool
) -> None:
    """Print the fuzzy rules of MODEL, or of the shipped model, in words."""
    if model and network:
        raise click.UsageError("--network chooses a shipped model. Leave out that or MODEL.")
    loaded = read_model(model or default_model_path(network))
    if fusion == "paper":
        for name, peaks in (("LSR", loaded.paper.lsr), ("HCM", loaded.paper.hcm)):
            click.echo(f"{name} terms peak at {', '.join(f'{peak:.2f}' for peak in peaks)}.")
        click.echo("\n".join(describe(loaded.paper)))
        return
    corrected = loaded.corrected if correct else {}
    fitted = corrected.get(Mode(mode)) or loaded.modes[Mode(mode)]
    if not fitted.fusions.get(Target(target)):
        raise click.ClickException(f"this model has no {target} rules for {mode}.")
    click.echo(f"In {mode}: accept from {fitted.accept:.3g}, reject below {fitted.reject:.3g}.")
    if mode in corrected:
        click.echo("These rules judge the second search's words. --no-correct prints those for PocketSphinx's own.")
    click.echo("Inputs count in standard deviations from their mean in training.")
    _print_systems(fitted, Target(target), every)
    if mode == Mode.KEYWORD and Mode.ALIGN in corrected:
        click.echo("\nA hit that is not rejected is then aligned, and is no surer than its words are by these rules.")
        _print_systems(corrected[Mode.ALIGN], Target(target), every)


def _print_systems(fitted: ModeModel, target: Target, every: bool) -> None:
    systems = fitted.fusions.get(target, ())
    for system in systems if every else systems[:1]:
        groups = sorted({group for name in system.inputs for group in MEASURES[name].groups})
        click.echo("\n".join(["", f"With these kinds of evidence: {', '.join(groups)}.", *describe(system)]))


def share_option(name: str, default: float, text: str) -> Callable[[Any], Any]:
    return click.option(name, type=click.FloatRange(0, 1), default=default, metavar="P", help=text)


@click.command("combine", context_settings={"show_default": True})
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
def combine_command(ctms: tuple[Path, ...], output: Path | None, **vote: Any) -> None:
    """Vote among several recognisers by confidence, and write one CTM. Name the best first: it wins ties."""
    if output:
        check_output(output, ctms)
        _check_suffix(output)
    words = combine(ctms, Vote(**vote))
    with atomic_write(output) if output else nullcontext(sys.stdout) as out:
        write_ctm(words, out)


def _check_suffix(output: Path) -> None:
    """Refuses the name of another format. Scoring recipes also have names such as `eval.ctm.filt`, which pass."""
    if output.suffix.lower() not in ("", ".txt") and "ctm" not in output.name.lower().split("."):
        raise InputError(f"{output}: combine writes CTM, not a {output.suffix} file. End the name in .ctm.")


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("script", type=click.Path(exists=True, dir_okay=False))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def run_command(script: str, arguments: tuple[str, ...]) -> None:
    """Run SCRIPT as `python SCRIPT ARGUMENTS` would, with confidences on PocketSphinx's results."""
    from sphinx_confidence.decoder.decoder import install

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
