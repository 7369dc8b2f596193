"""`sphinx-confidence rules`"""

from pathlib import Path

import click

from sphinx_confidence.fusion.explain import describe
from sphinx_confidence.fusion.model import ModeModel, Target
from sphinx_confidence.fusion.modelfile import default_model_path, read_model
from sphinx_confidence.measures.catalogue import MEASURES
from sphinx_confidence.records import Mode


@click.command("rules", context_settings={"show_default": True})
@click.argument("model", type=click.Path(path_type=Path), required=False)
@click.option("--mode", type=click.Choice([mode.value for mode in Mode]), default="dictation")
@click.option("--target", type=click.Choice([target.value for target in Target]), default="word")
@click.option("--all", "every", is_flag=True, help="Also the systems for results with less evidence.")
@click.option("--fusion", type=click.Choice(["learned", "paper"]), default="learned")
@click.option("--network", type=click.Choice(["small", "large"]), help="Which shipped model (default: small).")
@click.option("--correct/--no-correct", default=True, help="For the second search's words, or PocketSphinx's own.")
def command(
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
