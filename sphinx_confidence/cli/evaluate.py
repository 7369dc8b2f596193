"""The commands that measure confidences against transcripts, through the cache: `evaluate` and `calibrate`."""

import sys
from collections.abc import Iterable, Sequence
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click

from sphinx_confidence.batch.inputs import on_channel
from sphinx_confidence.cli.batches import open_folder, overwrite_option
from sphinx_confidence.cli.options import Command, decoder_options, pool_options, track_option
from sphinx_confidence.confidence.modelfile import write_model
from sphinx_confidence.decoder.starting import model_files
from sphinx_confidence.evaluation.cache import DEFAULT_LIMIT, GIGABYTE, Cache, default_folder
from sphinx_confidence.evaluation.judging import build_report, judge
from sphinx_confidence.evaluation.report import print_report
from sphinx_confidence.evaluation.trials import (
    CONDITIONS,
    Runner,
    Trial,
    removed_by_share,
    score_trial,
    scorer_for,
    vocabulary,
    without_words,
)
from sphinx_confidence.formats.files import atomic_write, check_output, read_text
from sphinx_confidence.formats.manifests import read_manifest
from sphinx_confidence.formats.recording import Recording, files_of
from sphinx_confidence.lexicon.text import split_words
from sphinx_confidence.records import InputError
from sphinx_confidence.training.calibration import FEWEST, Adapter, Decisions, Rate, wrong_inputs_needed

PATH = click.Path(exists=True, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)
REPORT_FILES = ("index.html", "report.json", "roc-[0-9]*.png", "reliability-[0-9]*.png")

manifests_argument = click.argument("manifests", metavar="MANIFEST...", nargs=-1, required=True, type=PATH)
chunk_option = click.option(
    "--chunk", type=click.IntRange(min=0), default=0, metavar="BYTES", help="Stream the audio in pieces, as if live."
)


def runner_options(command: Command) -> Command:
    """Gives the command `runner`."""

    @wraps(command)
    def with_runner(
        *args: Any, cache: Path | None, cache_limit: float, workers: int | None, scheduler: str | None, **kwargs: Any
    ) -> Any:
        store = Cache((cache or default_folder()).absolute(), cache_limit * GIGABYTE)
        return command(*args, runner=Runner(store, workers, scheduler), **kwargs)

    folder = click.Path(file_okay=False, path_type=Path)
    cache = click.option("--cache", type=folder, help="Folder for decodes (default: ~/.cache/sphinx-confidence).")
    limit = click.option(
        "--cache-limit",
        type=click.FloatRange(min=0, min_open=True),
        default=DEFAULT_LIMIT / GIGABYTE,
        metavar="GB",
        help=f"Past this size, delete the decodes unused for longest (default: {DEFAULT_LIMIT / GIGABYTE:g}).",
    )
    return cache(limit(pool_options(with_runner)))


def read_manifests(paths: Iterable[Path], track: int | None, require_text: bool = True) -> list[Recording]:
    """Returns the manifests' rows. It names a missing recording now, and not after hours of decoding."""
    recordings = [recording for path in paths for recording in read_manifest(path, require_text=require_text)]
    if missing := [recording for recording in recordings if not recording.path.is_file()]:
        others = f" {len(missing) - 1} more are missing too." if len(missing) > 1 else ""
        raise InputError(f"{missing[0].source}: there is no file {missing[0].path}. Mend or remove the row.{others}")
    return on_channel(recordings, None, track)


@click.command("evaluate")
@manifests_argument
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="confidence-report",
    show_default=True,
    help="Folder for the page, the plots and the JSON.",
)
@overwrite_option
@click.option("--baselines", is_flag=True, help="Also print the paper's measures and the other classifiers.")
@click.option("--oov", is_flag=True, help="Also measure how well unknown words are found.")
@click.option("--remove-words", type=click.Path(path_type=Path), help="Take these words out of the dictionary.")
@click.option("--remove-share", type=click.FloatRange(0, 1), help="Or this share of its words of five letters or more.")
@click.option("--condition", type=click.Choice(CONDITIONS), default="clean", help="Degrade the audio first.")
@click.option("--every", type=click.IntRange(min=1), default=1, metavar="N", help="Use every Nth recording.")
@track_option
@chunk_option
@decoder_options
@runner_options
def evaluate_command(
    manifests: tuple[Path, ...],
    output: Path,
    overwrite: bool,
    baselines: bool,
    oov: bool,
    remove_words: Path | None,
    remove_share: float | None,
    condition: str,
    every: int,
    track: int | None,
    chunk: int,
    options: dict[str, Any],
    runner: Runner,
) -> None:
    """Measure each confidence, and PocketSphinx's own prob, against transcripts."""
    from sphinx_confidence.evaluation.page import PAGE_NAME, report_files

    recordings = read_manifests(manifests, track)[::every]
    inputs = [*manifests, *files_of(recordings), *model_files(options), *filter(None, [remove_words])]
    resume_log = open_folder(output, inputs, overwrite)
    # Before hours of decoding. Which plots there will be is not known yet, so any that is in the way counts.
    resume_log.require_free(sorted(file.name for pattern in REPORT_FILES for file in output.glob(pattern)))
    if remove_words:
        options = without_words(options, set(split_words(read_text(remove_words))).__contains__, runner.cache)
    if remove_share:
        options = without_words(options, removed_by_share(remove_share), runner.cache)
    oov = any([oov, remove_words, remove_share, options.get("flag_oov"), options.get("generic_oov")])
    trials = [Trial(recording, options | {"flag_oov": oov}, None, condition, chunk) for recording in recordings]
    scored = runner.map(score_trial, trials, "Decoding")
    is_known = vocabulary(trials[0].search_options)
    rows = [judge(recording, trial, is_known) for recording, trial in zip(recordings, scored, strict=True)]
    report = build_report(", ".join(path.name for path in manifests), rows, scorer_for(options).model, oov)
    print_report(report, sys.stdout, baselines)
    resume_log.publish("evaluate", report_files(report))
    click.echo(f"The tables and plots are in {output / PAGE_NAME}", err=True)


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
@partial(decoder_options, without=("fusion", "accept", "reject", "flag_oov", "allphone"))
@runner_options
def calibrate_command(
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
    recordings, model = read_manifests(manifests, track), scorer_for(options).model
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

    fitted = adapter.fusions(model, is_corrected)
    scores = adapter.decisions(model, options.get("correct", True))  # which checks keyword hits, under the same fusions
    accept, reject = fitted.accept, fitted.reject
    click.echo(f"Wrote {output}. In {adapter.mode} search it accepts from {accept:.4g} and rejects below {reject:.4g}.")
    for name, values in (("Right", scores.right), ("Wrong", scores.wrong)):
        click.echo(f"{name} inputs accepted: {Rate(int((values >= accept).sum()), len(values))}")
    if len(scores.wrong) < (needed := wrong_inputs_needed(false_accept)):
        click.echo(
            f"Too little data for a rate of {false_accept:.2%}: that takes {needed} wrong inputs or more. "
            f"With {len(scores.wrong)}, expect up to {1 / (len(scores.wrong) + 1):.1%}."
        )


def _require_enough(scores: Decisions, manifests: Sequence[Path]) -> None:
    heard = int((scores.right >= 0).sum())
    if min(heard, len(scores.wrong)) < FEWEST:
        raise InputError(
            f"{manifests[0]}: too little data, with {heard} right and {len(scores.wrong)} wrong inputs. Give at least "
            f"{FEWEST} of each: recordings that are recognised rightly, and recordings of other words, talk or noise."
        )
