"""`sphinx-confidence calibrate`"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from sphinx_confidence.cli.caching import OUTPUT, chunk_option, manifests_argument, read_manifests, runner_options
from sphinx_confidence.cli.options import decoder_options, track_option
from sphinx_confidence.decoding.cache import model_files
from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.atomic import atomic_write, check_output
from sphinx_confidence.formats.recording import files_of
from sphinx_confidence.fusion.modelfile import write_model
from sphinx_confidence.training import calibration
from sphinx_confidence.training.adapting import Adapter
from sphinx_confidence.training.calibration import FEWEST, Rate
from sphinx_confidence.trials.decodes import Runner, scorer_for


@click.command("calibrate", context_settings={"show_default": True})
@manifests_argument
@click.option("-o", "--output", type=OUTPUT, default="calibrated.npz", help="The model file to write.")
@click.option(
    "--false-accept",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.02,
    help="The share of wrong inputs that may be accepted.",
)
@track_option
@chunk_option
@partial(decoder_options, without=("fusion", "accept", "reject", "flag_oov"))
@runner_options
def command(
    manifests: tuple[Path, ...],
    output: Path,
    false_accept: float,
    track: int | None,
    chunk: int,
    options: dict[str, Any],
    runner: Runner,
) -> None:
    """Adapt the confidences and the accept threshold to your own recordings and grammar, keyphrase or language model.

    The recordings must hold both what should be accepted and what should not.
    """
    if "allphone" in options:
        raise click.UsageError("calibrate sets the thresholds for words. Leave out allphone.")
    recordings, model = read_manifests(manifests, track=track), scorer_for(options).model
    # The confidence model may be recalibrated in place.
    decoder_files = model_files({**options, "confidence_model": None})
    check_output(output, [*manifests, *files_of(recordings), *decoder_files])
    adapter = Adapter(recordings, options, chunk, runner)
    # Programs may load the file with `correct` on or off, so both sets of fusions are adapted.
    is_corrected = options.get("correct", True) and adapter.mode in model.corrected
    _require_enough(adapter.decisions(model, is_corrected), manifests)
    for correct in (False, True) if adapter.mode in model.corrected else (False,):
        model = adapter.adapted(model, correct, false_accept)
    with atomic_write(output, "wb") as file:
        write_model(model, file)

    fitted, scores = adapter.fusions(model, is_corrected), adapter.decisions(model, is_corrected)
    accept, reject = fitted.accept, fitted.reject
    click.echo(f"Wrote {output}. In {adapter.mode} search it accepts from {accept:.4g} and rejects below {reject:.4g}.")
    for name, values in (("Right", scores.right), ("Wrong", scores.wrong)):
        click.echo(f"{name} inputs accepted: {Rate(int((values >= accept).sum()), len(values))}")
    if len(scores.wrong) < (needed := calibration.wrong_inputs_needed(false_accept)):
        click.echo(
            f"Too little data for a rate of {false_accept:.2%}: that takes {needed} wrong inputs or more. "
            f"With {len(scores.wrong)}, expect up to {1 / (len(scores.wrong) + 1):.1%}."
        )


def _require_enough(scores: calibration.Decisions, manifests: Sequence[Path]) -> None:
    heard = int((scores.right >= 0).sum())
    if min(heard, len(scores.wrong)) < FEWEST:
        raise InputError(
            f"{manifests[0]}: too little data, with {heard} right and {len(scores.wrong)} wrong inputs. Give at least "
            f"{FEWEST} of each: recordings that are recognised rightly, and recordings of other words, talk or noise."
        )
