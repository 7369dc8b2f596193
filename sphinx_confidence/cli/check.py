"""`sphinx-confidence check`: keep the rows of a data set whose audio says their text."""

import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import click

from sphinx_confidence.batch.check_folder import REASONS, CheckFolder
from sphinx_confidence.batch.checking import check_all, summary_of
from sphinx_confidence.batch.inputs import on_channel
from sphinx_confidence.batch.ledger import settings_stamp
from sphinx_confidence.cli.batches import model_rate, open_folder, overwrite_option, print_error, refuse_search
from sphinx_confidence.cli.options import NOT_FOR_ALIGNING, channel_option, decoder_options, pool_options, track_option
from sphinx_confidence.decoding.cache import model_files
from sphinx_confidence.formats.manifest import load_manifest
from sphinx_confidence.formats.recording import files_of


@click.command("check")
@click.argument("manifest", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="FOLDER",
    type=click.Path(file_okay=False, path_type=Path),
    help="For the kept rows, the dropped rows, the reasons and a summary. A rerun resumes.",
)
@overwrite_option
@channel_option
@track_option
@partial(decoder_options, without=NOT_FOR_ALIGNING)
@pool_options
def command(
    manifest: Path,
    output: Path,
    overwrite: bool,
    channel: int | None,
    track: int | None,
    options: dict[str, Any],
    workers: int | None,
    scheduler: str | None,
) -> None:
    """Align each row of a manifest, and keep those whose audio says their text."""
    refuse_search(options)
    listed = load_manifest(manifest)
    rows = on_channel(listed.rows, channel, track)
    ledger = open_folder(output, [manifest, *files_of(rows), *model_files(options)], overwrite)
    folder = CheckFolder(ledger, rows, listed.subset, settings_stamp("check", options))
    pending = folder.pending()
    if done := len(rows) - len(pending):
        click.echo(f"{done} of {len(rows)} rows are done already.", err=True)
    with closing(check_all(pending, options, model_rate(options), workers, scheduler)) as checked:
        for row, finding in checked:
            if finding.failed:
                print_error(f"{row.source}: {finding.reason}")
            folder.note(row, finding)
    summary = summary_of(folder.findings())
    if summary["failed"] == len(rows):
        sys.exit(1)  # and an earlier run's outputs stay
    folder.write(summary)
    click.echo(
        f"Kept {summary['kept']} of {len(rows)} rows, with {summary['kept_seconds'] / 60:.1f} of "
        f"{summary['seconds'] / 60:.1f} minutes. {output / REASONS} says why each other row was dropped."
    )
    if summary["failed"]:
        raise click.ClickException(f"{summary['failed']} of {len(rows)} rows could not be checked, and were dropped.")
