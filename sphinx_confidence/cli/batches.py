"""What the batch commands share: from recordings to the output that the user chose, resuming where they can."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import click
import pocketsphinx

from sphinx_confidence.batch.ctm_order import in_ctm_order, merging_parts
from sphinx_confidence.batch.destinations import Save, to_file, to_folder, to_stdout
from sphinx_confidence.batch.journal import digest
from sphinx_confidence.batch.ledger import Ledger
from sphinx_confidence.batch.names import ctm_ids
from sphinx_confidence.batch.transcribing import RecordingFailed, Work
from sphinx_confidence.batch.unknown_words import Sighting, sightings
from sphinx_confidence.cli.options import SEARCHES
from sphinx_confidence.decoding.cache import decoder_for
from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.atomic import check_output
from sphinx_confidence.formats.outputs.values import printable
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.formats.suffixes import AUDIO_SUFFIXES
from sphinx_confidence.formats.transcript import Transcript
from sphinx_confidence.formats.writers import WRITERS, format_for
from sphinx_confidence.parallel.progress import Report, progress
from sphinx_confidence.records import Result

STDIN = Recording(Path("stdin"), "")

format_option = click.option(
    "--format", "form", type=click.Choice(list(WRITERS), case_sensitive=False), help="Default: table, or by -o."
)
output_option = click.option(
    "-o", "--output", metavar="PATH", help="A file, or a folder (as in out/) for a batch that can resume."
)
explain_option = click.option("--explain", is_flag=True, help="Give the rules and measures behind each confidence.")


@dataclass(frozen=True)
class Output:
    """Where results go, and in which format. With neither a file nor a folder, it is standard output."""

    form: str
    file: Path | None = None
    folder: Path | None = None


@dataclass
class Tally:
    """What came of a batch."""

    failed: int = 0
    sightings: list[Sighting] = field(default_factory=list)  # of unknown words, also in recordings done earlier


def choose_output(output: str | None, form: str | None, is_batch: bool = True) -> Output:
    """From the values of `-o` and `--format`. For a batch, a new name without a suffix is a folder."""
    if not output or output == "-":
        return Output(form or "table")
    path = Path(output)
    is_bare_name = not (path.suffix or path.exists())
    if output.endswith(("/", os.sep)) or path.is_dir() or (is_batch and is_bare_name):
        return Output(form or "json", folder=path)
    _refuse_audio_name(path)
    return Output(form or format_for(path), file=path)


def refuse_input(target: Path | None, inputs: Iterable[Path]) -> None:
    """An output must not replace an input."""
    if target:
        _refuse_audio_name(target)
        if target.is_file():
            check_output(target, inputs)


def refuse_search(options: dict[str, Any]) -> None:
    """Once, and not for every recording."""
    if clashes := [key for key in (*SEARCHES, "generic_oov") if options.get(key)]:
        raise click.UsageError(f"an alignment searches for the text alone. Leave out {clashes[0]}.")


def model_rate(options: dict[str, Any]) -> int:
    """With options, their check has started a decoder already. Without, none is needed in this process."""
    config = decoder_for(options).config if options else pocketsphinx.Config()
    return int(config["samprate"])


def print_error(message: str) -> None:
    """For one recording's failure, which does not stop the others."""
    print(f"Error: {printable(message)}", file=sys.stderr)


def run_batch(
    recordings: Sequence[Recording],
    start: Callable[[Sequence[Recording]], Work],
    output: Output,
    settings: str,
    description: str,
) -> Tally:
    """Saves the work that `start` does on the recordings that need it. `settings` is a `settings_stamp`."""
    writer = WRITERS[output.form]
    if len(recordings) > 1 and not writer.shared and not output.folder:
        raise click.UsageError(
            f"a {output.form} file holds one recording, and there are {len(recordings)}. Add -o FOLDER/."
        )
    ids = ctm_ids(recordings) if output.form == "ctm" else {}
    tally = Tally()
    pending = recordings
    destination = to_file(writer, output.file) if output.file else to_stdout(writer)
    if output.folder:
        stamps = {row: digest(settings, row.text, ids.get(row)) for row in recordings}
        ledger = Ledger(output.folder, writer.suffix, stamps)
        destination = to_folder(writer, ledger)
        pending = _resume(ledger, recordings, tally)
    elif len(ids) > 1:
        destination = merging_parts(destination, ids)
        pending = in_ctm_order(ids)
    with closing(start(pending)) as work, destination as save, _progress(description, pending, output) as report:
        _save_all(work, ids, save, report, tally)
        if tally.failed == len(recordings):
            sys.exit(1)  # inside the block, so that an earlier output file is not replaced by an empty one
    return tally


def _refuse_audio_name(target: Path) -> None:
    if target.name.lower().endswith(AUDIO_SUFFIXES):  # as after `-o *.wav`
        raise InputError(f"{target}: named like an audio file, so it is not written. Choose another output.")


def _resume(ledger: Ledger, recordings: Sequence[Recording], tally: Tally) -> list[Recording]:
    """The recordings still to do."""
    pending = []
    for recording in recordings:
        if ledger.is_done(recording):
            tally.sightings += ledger.sightings(recording)
        else:
            pending.append(recording)
    if done := len(recordings) - len(pending):
        click.echo(f"{done} of {len(recordings)} recordings are done already.", err=True)
    return pending


def _progress(description: str, pending: Sequence[Recording], output: Output) -> AbstractContextManager[Report]:
    live = any(recording is STDIN for recording in pending)
    on_screen = not (output.file or output.folder) and sys.stdout.isatty()
    if live or on_screen:  # the results show the progress
        return nullcontext(lambda done, remark: None)
    return progress(description, len(pending))


def _save_all(work: Work, ids: dict[Recording, str], save: Save, report: Report, tally: Tally) -> None:
    for done, (recording, results) in enumerate(work):
        found: list[Sighting] = []
        transcript = Transcript(
            path=None if recording is STDIN else recording.path,
            name=_name(recording, ids),
            results=_watch(results, found, partial(report, done)),
            offset=recording.offset,
            duration=recording.duration,
            channel=recording.channel,
        )
        try:
            save(recording, transcript, found)
        except RecordingFailed as error:
            print_error(str(error))
            tally.failed += 1
        else:
            tally.sightings += found
        report(done + 1, "")


def _watch(results: Iterator[Result], found: list[Sighting], remark: Callable[[str], None]) -> Iterator[Result]:
    for result in results:
        found += sightings(result)
        remark(f"at minute {result.end // 60:.0f}" if result.end >= 60 else "")
        yield result


def _name(recording: Recording, ids: dict[Recording, str]) -> str:
    if recording in ids:
        return ids[recording] + recording.path.suffix  # which the CTM writer takes off
    return str(recording.path.parent / recording.name)
