"""`sphinx-confidence transcribe`: files, folders, manifests or standard input, to any output format."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import click

from sphinx_confidence.api.stretches import split_at_pauses
from sphinx_confidence.api.transcription import decode
from sphinx_confidence.batch.inputs import gather
from sphinx_confidence.batch.journal import settings_stamp
from sphinx_confidence.batch.standard_input import raw_blocks
from sphinx_confidence.batch.transcribing import Work, transcribe_all
from sphinx_confidence.batch.unknown_words import Sighting, dictionary_lines, recurring
from sphinx_confidence.cli.batches import (
    STDIN,
    choose_output,
    explain_option,
    format_option,
    model_rate,
    output_option,
    refuse_input,
    run_batch,
)
from sphinx_confidence.cli.options import channel_option, decoder_options, pool_options
from sphinx_confidence.decoding.cache import decoder_for, model_files
from sphinx_confidence.formats.atomic import atomic_write
from sphinx_confidence.formats.recording import Recording, files_of
from sphinx_confidence.records import Result

UNKNOWN_WORDS_SHOWN = 20


@click.command("transcribe")
@click.argument("audio", nargs=-1, required=True)
@format_option
@output_option
@explain_option
@click.option("--rate", type=click.IntRange(4000, 384000), help="Sample rate of standard input (default: the model's).")
@click.option("--oov-list", type=click.Path(dir_okay=False, path_type=Path), help="Save all recurring unknown words.")
@channel_option
@decoder_options
@pool_options
def command(
    audio: tuple[str, ...],
    form: str | None,
    output: str | None,
    explain: bool,
    rate: int | None,
    oov_list: Path | None,
    channel: int | None,
    options: dict[str, Any],
    workers: int | None,
    scheduler: str | None,
) -> None:
    """Print the words of recordings with times and confidences.

    AUDIO is an audio file, a folder, a manifest, or - for raw 16-bit mono samples on standard input.
    """
    live = "-" in audio
    chosen = choose_output(output, form)
    if live and (len(audio) > 1 or chosen.folder):
        raise click.UsageError("standard input (-) goes alone, and to one output.")
    if rate and not live:
        raise click.UsageError("--rate is for standard input (-). A file states its own rate.")
    if live and channel:
        raise click.UsageError("standard input (-) has one channel. Leave out --channel.")
    recordings = [STDIN] if live else gather(map(Path, audio), channel)
    for target in (chosen.file, oov_list):
        refuse_input(target, [*map(Path, audio), *files_of(recordings), *model_files(options)])

    decoder_rate = model_rate(options)
    if explain or chosen.form == "html":
        options["explain"] = True
    if oov_list:
        options["flag_oov"] = True

    def start(pending: Sequence[Recording]) -> Work:
        if live:
            return _listen(options, rate or decoder_rate, decoder_rate)
        return transcribe_all(pending, options, decoder_rate, workers, scheduler)

    tally = run_batch(recordings, start, chosen, settings_stamp("transcribe", options), "Transcribing")
    _report_unknown_words(tally.sightings, oov_list)
    if tally.failed:
        raise click.ClickException(f"{tally.failed} of {len(recordings)} recordings failed.")


def _listen(options: dict[str, Any], source_rate: int, rate: int) -> Work:
    def results() -> Iterator[Result]:
        with suppress(KeyboardInterrupt):  # the usual end of a live stream
            for stretch in split_at_pauses(raw_blocks(cast(Any, sys.stdin.buffer), source_rate, rate), rate):
                yield decode(decoder, stretch)

    decoder = decoder_for(options)
    yield STDIN, results()


def _report_unknown_words(seen: list[Sighting], path: Path | None) -> None:
    words = recurring(seen)
    if words:
        shown = words[:UNKNOWN_WORDS_SHOWN]
        rest = f" (the first {len(shown)} of {len(words)}; --oov-list saves all)" if shown != words else ""
        click.echo("\n".join([f"## Recurring unknown words{rest}", *dictionary_lines(shown)]), err=True)
    if path:
        with atomic_write(path) as file:
            file.writelines(f"{line}\n" for line in dictionary_lines(words))
