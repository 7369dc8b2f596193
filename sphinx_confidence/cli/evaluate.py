"""`sphinx-confidence evaluate`"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from sphinx_confidence.cli.batches import open_folder, overwrite_option
from sphinx_confidence.cli.caching import chunk_option, manifests_argument, read_manifests, runner_options
from sphinx_confidence.cli.options import decoder_options, track_option
from sphinx_confidence.decoding.cache import model_files
from sphinx_confidence.evaluation.assessment import assess
from sphinx_confidence.evaluation.judging import judge
from sphinx_confidence.evaluation.page import write_report
from sphinx_confidence.evaluation.text import print_report
from sphinx_confidence.formats.recording import files_of
from sphinx_confidence.formats.textfile import read_text
from sphinx_confidence.lexicon.text import split_words
from sphinx_confidence.trials.decodes import Runner, score_trial, scorer_for
from sphinx_confidence.trials.trial import CONDITIONS, Trial
from sphinx_confidence.trials.vocabulary import removed_by_share, vocabulary, without_words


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
def command(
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
    recordings = read_manifests(manifests, track=track)[::every]
    inputs = [*manifests, *files_of(recordings), *model_files(options), *filter(None, [remove_words])]
    if remove_words:
        options = without_words(options, set(split_words(read_text(remove_words))).__contains__, runner.cache)
    if remove_share:
        options = without_words(options, removed_by_share(remove_share), runner.cache)
    oov = any([oov, remove_words, remove_share, options.get("flag_oov"), options.get("generic_oov")])
    trials = [Trial(recording, options | {"flag_oov": oov}, None, condition, chunk) for recording in recordings]
    scored = runner.map(score_trial, trials, "Decoding")
    is_known = vocabulary(trials[0].search_options)
    rows = [judge(recording, trial, is_known) for recording, trial in zip(recordings, scored, strict=True)]
    report = assess(", ".join(path.name for path in manifests), rows, scorer_for(options).model, oov)
    print_report(report, sys.stdout, baselines)
    with TemporaryDirectory() as draft:
        page = write_report(report, draft)
        files = {file.name: file.read_bytes() for file in Path(draft).iterdir()}
    open_folder(output, inputs, overwrite).publish("evaluate", files)
    click.echo(f"The tables and plots are in {output / page.name}", err=True)
