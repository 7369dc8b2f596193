"""The commands that work through recordings: `transcribe`, `align` and `check`."""

import io
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from sphinx_confidence.acoustics.model import load_acoustic_model
from sphinx_confidence.api.streams import HIGHEST_RATE, LOWEST_RATE
from sphinx_confidence.batch.check import REASONS_NAME, CheckFolder, summary_of
from sphinx_confidence.batch.destinations import entry_heading, entry_line, oov_list_page, oov_list_text
from sphinx_confidence.batch.inputs import gather, gather_with_texts, on_channel
from sphinx_confidence.batch.jobs import STDIN
from sphinx_confidence.batch.oov_list import DEFAULT_THRESHOLD, unknown_words
from sphinx_confidence.batch.oov_places import OovPlace
from sphinx_confidence.batch.resume import LogEntry, settings_stamp
from sphinx_confidence.cli.batches import (
    BatchOptions,
    Output,
    choose_output,
    explain_option,
    format_option,
    output_option,
    overwrite_option,
    print_error,
    refuse_list_among,
    run_batch,
    write_transcripts,
)
from sphinx_confidence.cli.options import (
    NOT_FOR_ALIGNING,
    channel_option,
    decoder_options,
    pool_options,
    track_option,
    words_or_file,
)
from sphinx_confidence.decoder.starting import decoder_for
from sphinx_confidence.formats.files import atomic_write
from sphinx_confidence.formats.manifests import load_manifest
from sphinx_confidence.formats.recording import Recording

SAMPLE_RATE = click.IntRange(LOWEST_RATE, HIGHEST_RATE)
UNKNOWN_WORDS_SHOWN = 20

oov_list_option = click.option(
    "--oov-list",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save the unknown words as a file for --words, or as a page (.html) on which to hear and mend them.",
)


@click.command("transcribe")
@click.argument("audio", nargs=-1, required=True)
@format_option
@output_option
@overwrite_option
@explain_option
@click.option("--split", is_flag=True, help="A result for each stretch of speech, however short the recording.")
@click.option("--rate", type=SAMPLE_RATE, help="Sample rate of standard input (default: the model's).")
@oov_list_option
@click.option(
    "--oov-threshold",
    type=click.FloatRange(0, 1),
    default=DEFAULT_THRESHOLD,
    help=f"Less probable unknown words are listed only as comments (default: {DEFAULT_THRESHOLD}).",
)
@channel_option
@track_option
@decoder_options
@pool_options
def transcribe_command(
    audio: tuple[str, ...],
    form: str | None,
    output: str | None,
    explain: bool,
    split: bool,
    rate: int | None,
    oov_threshold: float,
    **shared: Any,
) -> None:
    """Print the words of recordings with times and confidences.

    AUDIO is an audio file, a folder, a manifest, or - for raw 16-bit mono samples on standard input.
    """
    given = BatchOptions(**shared)
    live = "-" in audio
    chosen = choose_output(output, form)
    if live and (len(audio) > 1 or chosen.folder):
        raise click.UsageError("standard input (-) goes alone, and to one output.")
    if rate and not live:
        raise click.UsageError("--rate is for standard input (-). A file states its own rate.")
    if live and (given.channel or given.track):
        raise click.UsageError("standard input (-) has one channel. Leave out --channel and --track.")
    if split and (given.scheduler or (given.workers or 1) > 1):
        raise click.UsageError("--split runs in one process. Leave out --workers and --scheduler.")
    recordings = [STDIN] if live else gather(map(Path, audio), given.channel, given.track)
    chosen = given.claim(chosen, map(Path, audio), recordings)

    batch = given.batch(recordings, explain=explain or chosen.form == "html", flag_oov=given.oov_list)
    start = replace(batch, rate=rate or batch.rate).listen if live or split else batch.transcribe
    stamp = settings_stamp("transcribe --split" if split else "transcribe", batch.options)
    failed, occurrences = write_transcripts(start, recordings, chosen, stamp, "Transcribing")
    _report_unknown_words(occurrences, chosen, given.options, oov_threshold)
    if failed:
        raise click.ClickException(f"{failed} of {len(recordings)} recordings failed.")


def _report_unknown_words(
    places: list[OovPlace], output: Output, options: dict[str, Any], threshold: float = DEFAULT_THRESHOLD
) -> None:
    words = unknown_words(places, options, threshold)
    if likely := [word for word in words if not word.objection]:
        shown = likely[:UNKNOWN_WORDS_SHOWN]
        click.echo(f"## Unknown words: {len(shown)} of {len(words)}. --oov-list saves all.", err=True)
        for word in shown:
            click.echo(f"{entry_line(word)}  ## {entry_heading(word)}", err=True)
    if not output.word_list:
        return
    text = oov_list_text(words)
    if output.word_list.suffix.lower() in (".html", ".htm"):
        mdef = load_acoustic_model(decoder_for(options).config).mdef
        phones = [name for name, is_filler in zip(mdef.names, mdef.fillers, strict=True) if not is_filler]
        text = oov_list_page(words, phones, f"{output.word_list.stem}.txt")
    data = text.encode(errors="backslashreplace")
    is_device = output.word_list.exists() and not output.word_list.is_file()
    if output.resume_log and not is_device:  # people correct this list too
        name = str(output.word_list.resolve())
        output.resume_log.write(LogEntry(name, name), io.BytesIO(data))
    else:
        with atomic_write(output.word_list, "wb") as file:
            file.write(data)


@click.command("align")
@click.argument("audio", type=click.Path(path_type=Path))
@click.argument("text", required=False)
@format_option
@output_option
@overwrite_option
@explain_option
@oov_list_option
@channel_option
@track_option
@partial(decoder_options, without=NOT_FOR_ALIGNING)
@pool_options
def align_command(
    audio: Path, text: str | None, form: str | None, output: str | None, explain: bool, **shared: Any
) -> None:
    """Show where a recording and its text differ. TEXT is the words themselves, or a file that holds them.

    Without TEXT, AUDIO is a manifest, or a file or folder of recordings beside their .lab, .txt, .srt or .vtt.
    """
    given = BatchOptions(**shared)
    chosen = choose_output(output, form, is_batch=text is None)
    rows, failures = gather_with_texts(audio) if text is None else ([_recording(audio, text)], [])
    for failure in failures:
        print_error(failure)
    if not rows:
        sys.exit(1)
    recordings = on_channel(rows, given.channel, given.track)
    chosen = given.claim(chosen, [audio], recordings)

    batch = given.batch(recordings, explain=explain or chosen.form == "html")
    stamp = settings_stamp("align", batch.options)
    failed, places = write_transcripts(batch.align, recordings, chosen, stamp, "Aligning")
    if given.oov_list:
        _report_unknown_words(places, chosen, given.options | {"lm": None})
    if failed or failures:
        raise click.ClickException(f"{failed + len(failures)} of {len(recordings) + len(failures)} recordings failed.")


def _recording(audio: Path, text: str) -> Recording:
    if audio.is_dir():
        raise click.UsageError("a folder's texts are the .lab or .txt files in it. Leave out TEXT.")
    words, file = words_or_file(text)
    return Recording(audio, words, tables=(file,) if file else ())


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
@oov_list_option
@channel_option
@track_option
@partial(decoder_options, without=NOT_FOR_ALIGNING)
@pool_options
def check_command(manifest: Path, output: Path, **shared: Any) -> None:
    """Align each row of a manifest, and keep those whose audio says their text."""
    given = BatchOptions(**shared)
    listed = load_manifest(manifest)
    rows = on_channel(listed.rows, given.channel, given.track)
    chosen = given.claim(Output("json", folder=output), [manifest], rows)
    assert chosen.resume_log
    folder = CheckFolder(chosen.resume_log, rows, listed.subset, settings_stamp("check", given.options))
    refuse_list_among(chosen, folder.names)
    if done := len(rows) - len(folder.pending()):
        click.echo(f"{done} of {len(rows)} rows are done already.", err=True)
    folder.drop_wordless()
    run_batch(given.batch(rows).align, folder.pending(), folder.save, "Checking")
    summary = summary_of(folder.row_checks())
    if summary["failed"] == len(rows):
        sys.exit(1)  # and an earlier run's outputs stay
    folder.write(summary)
    if given.oov_list:
        _report_unknown_words(folder.oov_places(), chosen, given.options | {"lm": None})
    click.echo(
        f"Kept {summary['kept']} of {len(rows)} rows, with {summary['kept_seconds'] / 60:.1f} of "
        f"{summary['seconds'] / 60:.1f} minutes. {output / REASONS_NAME} says why each other row was dropped."
    )
    if summary["failed"]:
        raise click.ClickException(f"{summary['failed']} of {len(rows)} rows could not be checked, and were dropped.")
