"""`sphinx-confidence align`: a recording with its text, or a folder or manifest of them."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from sphinx_confidence.batch.aligning import align_all, align_recording
from sphinx_confidence.batch.inputs import gather_with_texts, on_channel
from sphinx_confidence.batch.ledger import settings_stamp
from sphinx_confidence.batch.transcribing import Work
from sphinx_confidence.cli.batches import (
    choose_output,
    claim,
    explain_option,
    format_option,
    model_rate,
    output_option,
    overwrite_option,
    print_error,
    refuse_search,
    run_batch,
)
from sphinx_confidence.cli.options import (
    NOT_FOR_ALIGNING,
    channel_option,
    decoder_options,
    pool_options,
    track_option,
    words_or_file,
)
from sphinx_confidence.decoding.cache import model_files
from sphinx_confidence.formats.recording import Recording, files_of


@click.command("align")
@click.argument("audio", type=click.Path(path_type=Path))
@click.argument("text", required=False)
@format_option
@output_option
@overwrite_option
@explain_option
@channel_option
@track_option
@partial(decoder_options, without=NOT_FOR_ALIGNING)
@pool_options
def command(
    audio: Path,
    text: str | None,
    form: str | None,
    output: str | None,
    overwrite: bool,
    explain: bool,
    channel: int | None,
    track: int | None,
    options: dict[str, Any],
    workers: int | None,
    scheduler: str | None,
) -> None:
    """Show where a recording and its text differ. TEXT is the words themselves, or a file that holds them.

    Without TEXT, AUDIO is a manifest, or a file or folder of recordings beside their .lab, .txt, .srt or .vtt.
    """
    refuse_search(options)
    chosen = choose_output(output, form, is_batch=text is None)
    rows, failures = gather_with_texts(audio) if text is None else ([_recording(audio, text)], [])
    for failure in failures:
        print_error(failure)
    if not rows:
        sys.exit(1)
    recordings = on_channel(rows, channel, track)
    chosen = claim(chosen, [audio, *files_of(recordings), *model_files(options)], overwrite)

    rate = model_rate(options)
    if explain or chosen.form == "html":
        options["explain"] = True

    def start(pending: Sequence[Recording]) -> Work:
        if len(recordings) > 1 or scheduler:
            yield from align_all(pending, options, rate, workers, scheduler)
        else:  # no worker is worth starting
            yield from ((recording, iter([align_recording(options, rate, recording)])) for recording in pending)

    tally = run_batch(recordings, start, chosen, settings_stamp("align", options), "Aligning")
    if failed := tally.failed + len(failures):
        raise click.ClickException(f"{failed} of {len(recordings) + len(failures)} recordings failed.")


def _recording(audio: Path, text: str) -> Recording:
    if audio.is_dir():
        raise click.UsageError("a folder's texts are the .lab or .txt files in it. Leave out TEXT.")
    words, file = words_or_file(text)
    return Recording(audio, words, tables=(file,) if file else ())
