"""What the batch commands share: from recordings to the output that the user chose, resuming where they can."""

import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import click
import pocketsphinx

from sphinx_confidence.batch.destinations import (
    OovOccurrence,
    ResultFolder,
    Save,
    in_ctm_order,
    merging_parts,
    noting_occurrences,
    to_file,
    to_stdout,
)
from sphinx_confidence.batch.inputs import ctm_ids
from sphinx_confidence.batch.jobs import RecordingFailed, Work
from sphinx_confidence.batch.pool import ProgressCallback, progress
from sphinx_confidence.batch.resume import INPUT, LOCK, NAME, ResumeLog, digest, locked_resume_log
from sphinx_confidence.cli.options import SEARCHES
from sphinx_confidence.decoder.starting import decoder_for
from sphinx_confidence.formats.files import AUDIO_SUFFIXES, check_output
from sphinx_confidence.formats.outputs import WRITERS, format_for
from sphinx_confidence.formats.outputs.values import printable
from sphinx_confidence.formats.recording import Recording, Transcript
from sphinx_confidence.records import InputError, Result

STDIN = Recording(Path("stdin"), "")
LEFT_SHOWN = 20

format_option = click.option(
    "--format", "form", type=click.Choice(list(WRITERS), case_sensitive=False), help="Default: table, or by -o."
)
output_option = click.option(
    "-o", "--output", metavar="PATH", help="A file, or a folder (as in out/) for a batch that can resume."
)
overwrite_option = click.option(
    "--overwrite", is_flag=True, help="In the output folder, replace files that were edited or come from elsewhere."
)
explain_option = click.option("--explain", is_flag=True, help="Give the rules and measures behind each confidence.")


@dataclass(frozen=True)
class Output:
    """Where results go, and in which format. With neither a file nor a folder, it is standard output."""

    form: str
    file: Path | None = None
    folder: Path | None = None
    resume_log: ResumeLog | None = None  # the folder's, from `claim`
    word_list: Path | None = None  # for the unknown words


@dataclass
class Tally:
    """What came of a batch."""

    failed: int = 0
    occurrences: list[OovOccurrence] = field(default_factory=list)  # of unknown words, also in recordings done earlier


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


def claim(output: Output, inputs: Collection[Path], overwrite: bool) -> Output:
    """Returns the output with its folder's resume log. It refuses a file that is an input."""
    for target in filter(None, (output.file, output.word_list)):
        _refuse_audio_name(target)
        if target.is_file():
            check_output(target, inputs)
    _refuse_one_name(output.word_list, filter(None, (output.file, output.folder)))
    return replace(output, resume_log=open_folder(output.folder, inputs, overwrite)) if output.folder else output


def open_folder(folder: Path, inputs: Collection[Path], overwrite: bool) -> ResumeLog:
    """Returns the folder's resume log. The folder is locked until the command ends, which then says what it left."""
    context = click.get_current_context()
    resume_log = context.with_resource(locked_resume_log(folder, inputs, overwrite))
    context.call_on_close(partial(_report_left, resume_log))
    return resume_log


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
    destination: AbstractContextManager[Save]
    destination = to_file(writer, output.file) if output.file else to_stdout(writer)
    if output.resume_log:
        stamps = {row: digest(settings, row.text, ids.get(row), row.ctm_name, row.track) for row in recordings}
        folder = ResultFolder(output.resume_log, writer, stamps)
        _refuse_one_name(
            output.word_list, map(output.resume_log.folder.joinpath, [NAME, LOCK, *folder.outputs.values()])
        )
        destination = nullcontext(folder.save)
        pending = _resume(folder, output.resume_log, tally)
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


def _refuse_one_name(target: Path | None, others: Iterable[Path]) -> None:
    """Letter case does not count, as on macOS and Windows. A device such as /dev/null can take any number."""
    if target is None or (target.exists() and not target.is_file()):
        return
    name = os.path.realpath(target).casefold()
    if any(os.path.realpath(other).casefold() == name for other in others):
        raise InputError(f"{target}: two outputs would have this name. Choose another for one of them.")


def _resume(folder: ResultFolder, resume_log: ResumeLog, tally: Tally) -> list[Recording]:
    """Returns the recordings still to do."""
    pending = folder.pending()
    skipped = folder.outputs.keys() - set(pending)
    for recording in skipped:
        tally.occurrences += folder.occurrences(recording)
    if done := sum(folder.outputs[recording] not in resume_log.left for recording in skipped):
        click.echo(f"{done} of {len(folder.outputs)} recordings are done already.", err=True)
    return pending


def _report_left(resume_log: ResumeLog) -> None:
    lines = [f"Left {resume_log.folder / name}: it {reason}." for name, reason in resume_log.left.items()]
    if len(lines) > LEFT_SHOWN:
        lines[LEFT_SHOWN:] = [f"Left {len(lines) - LEFT_SHOWN} more files."]
    if not all(reason.startswith(INPUT) for reason in resume_log.left.values()):
        lines.append("--overwrite replaces such files, but never an input.")
    for line in lines:
        click.echo(printable(line), err=True)


def _progress(
    description: str, pending: Sequence[Recording], output: Output
) -> AbstractContextManager[ProgressCallback]:
    live = any(recording is STDIN for recording in pending)
    on_screen = not (output.file or output.folder) and sys.stdout.isatty()
    if live or on_screen:  # the results show the progress
        return nullcontext(lambda done, remark: None)
    return progress(description, len(pending))


def _save_all(work: Work, ids: dict[Recording, str], save: Save, report: ProgressCallback, tally: Tally) -> None:
    for done, (recording, results) in enumerate(work):
        found: list[OovOccurrence] = []
        transcript = Transcript(
            path=None if recording is STDIN else recording.path,
            name=_name(recording, ids),
            results=_watch(noting_occurrences(results, found), partial(report, done)),
            offset=recording.offset,
            duration=recording.duration,
            channel=recording.channel,
            track=recording.track,
            ctm_channel=recording.ctm_name[1] if recording.ctm_name else None,
        )
        try:
            save(recording, transcript)
        except RecordingFailed as error:
            print_error(str(error))
            tally.failed += 1
        else:
            tally.occurrences += found
        report(done + 1, "")


def _watch(results: Iterator[Result], remark: Callable[[str], None]) -> Iterator[Result]:
    for result in results:
        remark(f"at minute {result.end // 60:.0f}" if result.end >= 60 else "")
        yield result


def _name(recording: Recording, ids: dict[Recording, str]) -> str:
    if recording in ids:
        return ids[recording] + recording.path.suffix  # which the CTM writer takes off
    return str(recording.path.parent / recording.name)
