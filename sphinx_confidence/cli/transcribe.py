"""`sphinx-confidence transcribe`: files, folders, manifests or standard input, to any output format."""

import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

import click
import pocketsphinx

from sphinx_confidence.api.stretches import split_at_pauses
from sphinx_confidence.api.transcription import decode
from sphinx_confidence.batch.destinations import Save, to_file, to_folder, to_stdout
from sphinx_confidence.batch.inputs import gather, short_names
from sphinx_confidence.batch.ledger import Ledger
from sphinx_confidence.batch.standard_input import raw_blocks
from sphinx_confidence.batch.transcribing import RecordingFailed, transcribe_all
from sphinx_confidence.batch.unknown_words import Sighting, dictionary_lines, recurring, sightings
from sphinx_confidence.cli.options import channel_option, decoder_options, pool_options
from sphinx_confidence.decoding.cache import decoder_for, fingerprint, model_files
from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.atomic import atomic_write, check_output
from sphinx_confidence.formats.outputs.values import printable
from sphinx_confidence.formats.recording import Recording, files_of
from sphinx_confidence.formats.suffixes import AUDIO_SUFFIXES
from sphinx_confidence.formats.transcript import Transcript
from sphinx_confidence.formats.writers import WRITERS, format_for
from sphinx_confidence.fusion.modelfile import default_model_path
from sphinx_confidence.parallel.progress import Report, progress
from sphinx_confidence.records import Result

Work = Generator[tuple[Recording, Iterator[Result]], None, None]

STDIN = Recording(Path("stdin"), "")
UNKNOWN_WORDS_SHOWN = 20


@click.command("transcribe")
@click.argument("audio", nargs=-1, required=True)
@click.option(
    "--format", "form", type=click.Choice(list(WRITERS), case_sensitive=False), help="Default: table, or by -o."
)
@click.option("-o", "--output", metavar="PATH", help="A file, or a folder (as in out/) for a batch that can resume.")
@click.option("--explain", is_flag=True, help="Give the rules and measures behind each confidence.")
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
    folder = Path(output) if output and _is_folder(output) else None
    file = Path(output) if output and output != "-" and not folder else None
    if live and (len(audio) > 1 or folder):
        raise click.UsageError("standard input (-) goes alone, and to one output.")
    if rate and not live:
        raise click.UsageError("--rate is for standard input (-). A file states its own rate.")
    if live and channel:
        raise click.UsageError("standard input (-) has one channel. Leave out --channel.")
    form = form or (format_for(file) if file else "json" if folder else "table")
    writer = WRITERS[form]
    recordings = [STDIN] if live else gather(map(Path, audio), channel)
    if len(recordings) > 1 and not writer.shared and not folder:
        raise click.UsageError(f"a {form} file holds one recording, and there are {len(recordings)}. Add -o FOLDER/.")
    for target in filter(None, [file, oov_list]):
        _refuse_input(target, audio, recordings, options)

    # With options, their check has started a decoder already. Without, none is needed in this process.
    model_rate = int((decoder_for(options).config if options else pocketsphinx.Config())["samprate"])
    options |= {"explain": True} if explain or form == "html" else {}
    options |= {"flag_oov": True} if oov_list else {}
    names = short_names(recordings) if form == "ctm" else {r: str(r.path.parent / r.name) for r in recordings}

    seen: list[Sighting] = []
    destination = to_file(writer, file) if file else to_stdout(writer)
    pending = recordings
    if folder:
        settings = fingerprint({"confidence_model": default_model_path()} | options)  # an upgrade may bring a new one
        ledger = Ledger(folder, writer.suffix, settings, recordings)
        destination, pending = to_folder(writer, ledger), _resume(ledger, recordings, seen)
    if live:
        work = _listen(options, rate or model_rate, model_rate)
    else:
        work = transcribe_all(pending, options, model_rate, workers, scheduler)
    with closing(work), destination as save, _progress(len(pending), live, folder or file) as report:
        failed = _save_all(work, names, save, report, seen)
        if failed == len(recordings):
            sys.exit(1)  # inside the block, so that an earlier output file is not replaced by an empty one
    _report_unknown_words(seen, oov_list)
    if failed:
        raise click.ClickException(f"{failed} of {len(recordings)} recordings failed.")


def _is_folder(output: str) -> bool:
    path = Path(output)
    return output != "-" and (output.endswith(("/", os.sep)) or path.is_dir() or not (path.suffix or path.exists()))


def _refuse_input(target: Path, audio: Iterable[str], recordings: list[Recording], options: dict[str, Any]) -> None:
    if target.name.lower().endswith(AUDIO_SUFFIXES):  # as after `-o *.wav`
        raise InputError(f"{target}: named like an audio file, so it is not written. Choose another output.")
    if not target.is_file():
        return
    check_output(target, [*map(Path, audio), *files_of(recordings), *model_files(options)])


def _resume(ledger: Ledger, recordings: list[Recording], seen: list[Sighting]) -> list[Recording]:
    """The recordings still to do. What the others held goes into `seen`."""
    pending = []
    for recording in recordings:
        if ledger.is_done(recording):
            seen += ledger.sightings(recording)
        else:
            pending.append(recording)
    if done := len(recordings) - len(pending):
        click.echo(f"{done} of {len(recordings)} recordings are done already.", err=True)
    return pending


def _listen(options: dict[str, Any], source_rate: int, rate: int) -> Work:
    def results() -> Iterator[Result]:
        with suppress(KeyboardInterrupt):  # the usual end of a live stream
            for stretch in split_at_pauses(raw_blocks(cast(Any, sys.stdin.buffer), source_rate, rate), rate):
                yield decode(decoder, stretch)

    decoder = decoder_for(options)
    yield STDIN, results()


def _progress(total: int, live: bool, output: Path | None) -> AbstractContextManager[Report]:
    if live or (not output and sys.stdout.isatty()):  # the results show the progress
        return nullcontext(lambda done, remark: None)
    return progress("Transcribing", total)


def _save_all(work: Work, names: dict[Recording, str], save: Save, report: Report, seen: list[Sighting]) -> int:
    """Returns the number of recordings that failed."""
    failed = 0
    for done, (recording, results) in enumerate(work):
        found: list[Sighting] = []
        watched = _watch(results, found, partial(report, done))
        path = None if recording is STDIN else recording.path
        part = recording.offset, recording.duration
        try:
            save(recording, Transcript(path, names[recording], watched, *part, channel=recording.channel), found)
        except RecordingFailed as error:
            print(f"Error: {printable(str(error))}", file=sys.stderr)
            failed += 1
        else:
            seen += found
        report(done + 1, "")
    return failed


def _watch(results: Iterator[Result], found: list[Sighting], remark: Callable[[str], None]) -> Iterator[Result]:
    for result in results:
        found += sightings(result)
        remark(f"at minute {result.end // 60:.0f}" if result.end >= 60 else "")
        yield result


def _report_unknown_words(seen: list[Sighting], path: Path | None) -> None:
    words = recurring(seen)
    if words:
        shown = words[:UNKNOWN_WORDS_SHOWN]
        rest = f" (the first {len(shown)} of {len(words)}; --oov-list saves all)" if shown != words else ""
        click.echo("\n".join([f"## Recurring unknown words{rest}", *dictionary_lines(shown)]), err=True)
    if path:
        with atomic_write(path) as file:
            file.writelines(f"{line}\n" for line in dictionary_lines(words))
