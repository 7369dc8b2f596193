"""`sphinx-confidence transcribe`: files, folders, manifests or standard input, to any output format."""

import io
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from sphinx_confidence.batch.inputs import gather
from sphinx_confidence.batch.ledger import Receipt, settings_stamp
from sphinx_confidence.batch.listening import listen_to_all, listen_to_stdin
from sphinx_confidence.batch.transcribing import Work, transcribe_all
from sphinx_confidence.batch.unknown_words import Sighting, dictionary_lines, recurring
from sphinx_confidence.cli.batches import (
    STDIN,
    Output,
    choose_output,
    claim,
    explain_option,
    format_option,
    model_rate,
    output_option,
    overwrite_option,
    run_batch,
)
from sphinx_confidence.cli.options import channel_option, decoder_options, pool_options, track_option
from sphinx_confidence.decoding.cache import model_files
from sphinx_confidence.formats.atomic import atomic_write
from sphinx_confidence.formats.recording import Recording, files_of

UNKNOWN_WORDS_SHOWN = 20


@click.command("transcribe")
@click.argument("audio", nargs=-1, required=True)
@format_option
@output_option
@overwrite_option
@explain_option
@click.option("--split", is_flag=True, help="A result for each stretch of speech, however short the recording.")
@click.option("--rate", type=click.IntRange(4000, 384000), help="Sample rate of standard input (default: the model's).")
@click.option("--oov-list", type=click.Path(dir_okay=False, path_type=Path), help="Save all recurring unknown words.")
@channel_option
@track_option
@decoder_options
@pool_options
def command(
    audio: tuple[str, ...],
    form: str | None,
    output: str | None,
    overwrite: bool,
    explain: bool,
    split: bool,
    rate: int | None,
    oov_list: Path | None,
    channel: int | None,
    track: int | None,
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
    if live and (channel or track):
        raise click.UsageError("standard input (-) has one channel. Leave out --channel and --track.")
    if split and (scheduler or (workers or 1) > 1):
        raise click.UsageError("--split runs in one process. Leave out --workers and --scheduler.")
    recordings = [STDIN] if live else gather(map(Path, audio), channel, track)
    inputs = [*map(Path, audio), *files_of(recordings), *model_files(options)]
    chosen = claim(replace(chosen, word_list=oov_list), inputs, overwrite)

    decoder_rate = model_rate(options)
    if explain or chosen.form == "html":
        options["explain"] = True
    if oov_list:
        options["flag_oov"] = True

    def start(pending: Sequence[Recording]) -> Work:
        if live:
            return listen_to_stdin(STDIN, options, rate or decoder_rate)
        if split:
            return listen_to_all(pending, options, decoder_rate)
        return transcribe_all(pending, options, decoder_rate, workers, scheduler)

    stamp = settings_stamp("transcribe --split" if split else "transcribe", options)
    tally = run_batch(recordings, start, chosen, stamp, "Transcribing")
    _report_unknown_words(tally.sightings, chosen, Path(options["dict"]) if options.get("dict") else None)
    if tally.failed:
        raise click.ClickException(f"{tally.failed} of {len(recordings)} recordings failed.")


def _report_unknown_words(seen: list[Sighting], output: Output, dictionary: Path | None) -> None:
    words = recurring(seen)
    if words:
        shown = words[:UNKNOWN_WORDS_SHOWN]
        rest = f" (the first {len(shown)} of {len(words)}; --oov-list saves all)" if shown != words else ""
        click.echo("\n".join([f"## Recurring unknown words{rest}", *dictionary_lines(shown, dictionary)]), err=True)
    if not output.word_list:
        return
    data = "".join(f"{line}\n" for line in dictionary_lines(words, dictionary)).encode()
    is_device = output.word_list.exists() and not output.word_list.is_file()
    if output.ledger and not is_device:  # people correct this list too
        name = str(output.word_list.resolve())
        output.ledger.write(Receipt(name, name), io.BytesIO(data))
    else:
        with atomic_write(output.word_list, "wb") as file:
            file.write(data)
