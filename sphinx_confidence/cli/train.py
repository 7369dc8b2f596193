"""`sphinx-confidence train`"""

import logging
import math
from dataclasses import fields
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from sphinx_confidence.cli.evaluate import OUTPUT, PATH, manifests_argument, read_manifests, runner_options
from sphinx_confidence.cli.options import DECODER_OPTIONS, decoder_options, track_option
from sphinx_confidence.confidence.modelfile import write_model
from sphinx_confidence.decoder.starting import model_files
from sphinx_confidence.evaluation.trials import Runner
from sphinx_confidence.formats.files import atomic_write, check_output
from sphinx_confidence.formats.recording import files_of
from sphinx_confidence.options import Options
from sphinx_confidence.records import Mode
from sphinx_confidence.training.fusions import compare
from sphinx_confidence.training.fuzzy import CLUSTERINGS, SELECTIONS, VALIDATIONS, Method
from sphinx_confidence.training.pipeline import Corpus, Plan, collect, fit

COUNT = click.IntRange(min=1)


@click.command("train", context_settings={"show_default": True})
@manifests_argument
@click.option("-o", "--output", type=OUTPUT, required=True, help="The model file to write.")
@click.option("--foreign", type=PATH, multiple=True, help="A manifest of speech in other languages.")
@click.option("--learners", type=PATH, multiple=True, help="A manifest of speakers who may mispronounce their text.")
@click.option("--minutes", type=click.FloatRange(0, min_open=True), default=60, help="Of audio decoded as dictation.")
@click.option("--network-epochs", type=click.FloatRange(min=0), default=0, help="Train the phone network (PyTorch).")
@click.option("--network-hours", type=click.FloatRange(0, min_open=True), help="On this much audio at most.")
@click.option("--start-from", type=PATH, help="A model to go on from, in place of the shipped one.")
@click.option("--teacher", type=PATH, help="A model whose network teaches the small one.")
@click.option("--untranscribed", type=PATH, multiple=True, help="A manifest of speech for the teacher to label.")
@click.option("--clustering", type=click.Choice(CLUSTERINGS), default=Method.clustering, help="What seeds the rules.")
@click.option("--rules", type=COUNT, default=Method.rules, help="At most this many.")
@click.option("--remove-outliers/--keep-outliers", default=Method.remove_outliers, help="Before clustering.")
@click.option("--selection", type=click.Choice(SELECTIONS), default=Method.selection, help="How inputs are chosen.")
@click.option("--random-start", is_flag=True, help="Select from a random subset, not from none or all.")
@click.option("--inputs", type=COUNT, help="Stop at this many inputs, not when nothing gains.")
@click.option("--validation", type=click.Choice(VALIDATIONS), default=Method.validation, help="Always by speaker.")
@click.option("--compare", "comparing", is_flag=True, help="Also print tables of the methods and groups of inputs.")
@track_option
@DECODER_OPTIONS["network"]
@partial(decoder_options, without={field.name for field in fields(Options)})  # ours are for decoding
@runner_options
def train_command(
    manifests: tuple[Path, ...],
    output: Path,
    foreign: tuple[Path, ...],
    learners: tuple[Path, ...],
    minutes: float,
    network_epochs: float,
    network_hours: float | None,
    start_from: Path | None,
    teacher: Path | None,
    untranscribed: tuple[Path, ...],
    track: int | None,
    network: str | None,
    comparing: bool,
    options: dict[str, Any],
    runner: Runner,
    **settings: Any,
) -> None:
    """Fit a confidence model on transcribed recordings. Rows without text are noise. A rerun resumes."""
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if network_epochs:
        import_module("torch")  # if it is missing, say so before the alignments
    corpus = Corpus(
        read_manifests(manifests, track),
        read_manifests(foreign, track, require_text=False),
        read_manifests(untranscribed, track, require_text=False),
        read_manifests(learners, track),
    )
    audio = files_of([*corpus.recordings, *corpus.foreign, *corpus.untranscribed, *corpus.learners])
    models = [*model_files(options), *filter(None, (start_from, teacher))]
    check_output(output, [*manifests, *foreign, *untranscribed, *learners, *audio, *models])
    method = Method(**settings)
    plan = Plan(minutes, network, network_epochs, network_hours or math.inf, start_from, teacher)
    material = collect(corpus, options, plan, runner)
    model = fit(material, method)
    with atomic_write(output, "wb") as file:
        write_model(model, file)
    click.echo(f"Wrote {output}. Use it with --confidence-model or confidence_model=.", err=True)
    if comparing and model.baselines:
        for line in compare(material.of(Mode.DICTATION), method):
            click.echo(line)
