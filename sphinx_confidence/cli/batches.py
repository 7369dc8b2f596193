"""What the batch commands share: from recordings to the output that the user chose, resuming where they can."""

import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import click
import pocketsphinx

from sphinx_confidence.batch.destinations import ResultFolder, Save, in_ctm_order, merging_parts, to_file, to_stdout
from sphinx_confidence.batch.inputs import ctm_ids
from sphinx_confidence.batch.jobs import STDIN, Batch, RecordingFailed, Work
from sphinx_confidence.batch.oov_places import OovOccurrence, OovPlace, noting_occurrences
from sphinx_confidence.batch.pool import progress
from sphinx_confidence.batch.resume import INPUT, LOCK_NAME, LOG_NAME, ResumeLog, digest, locked_resume_log
from sphinx_confidence.decoder.starting import decoder_for, model_files
from sphinx_confidence.formats.files import AUDIO_SUFFIXES, check_output
from sphinx_confidence.formats.outputs import WRITERS, format_for
from sphinx_confidence.formats.outputs.values import printable
from sphinx_confidence.formats.recording import Recording, Transcript, files_of
from sphinx_confidence.records import InputError, Result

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


@dataclass(frozen=True)
class BatchOptions:
    """The options that `transcribe`, `align` and `check` share."""

    overwrite: bool
    oov_list: Path | None
    channel: int | None
    track: int | None
    options: dict[str, Any]  # of `Decoder`
    workers: int | None
    scheduler: str | None

    def claim(self, output: Output, arguments: Iterable[Path], recordings: Iterable[Recording]) -> Output:
        """Returns the output with its word list and its folder's resume log. It refuses a file that is an input."""
        inputs = [*arguments, *files_of(recordings), *model_files(self.options)]
        for target in filter(None, (output.file, self.oov_list)):
            _refuse_audio_name(target)
            if target.is_file():
                check_output(target, inputs)
        _refuse_one_name(self.oov_list, filter(None, (output.file, output.folder)))
        resume_log = open_folder(output.folder, inputs, self.overwrite) if output.folder else None
        return replace(output, resume_log=resume_log, word_list=self.oov_list)

    def batch(self, rows: Sequence[Recording], **wanted: object) -> Batch:
        """Returns a batch with the user's options, and with those switches of `wanted` on that are true."""
        # With options, their check has started a decoder already. Without, none is needed in this process.
        config = decoder_for(self.options).config if self.options else pocketsphinx.Config()
        switches = {name: True for name, is_wanted in wanted.items() if is_wanted}
        return Batch(self.options | switches, int(config["samprate"]), self.workers, self.scheduler, len(rows) == 1)


def choose_output(output: str | None, form: str | None, is_batch: bool = True) -> Output:
    """Returns the output that `-o` and `--format` ask for. For a batch, a new name without a suffix is a folder."""
    if not output or output == "-":
        return Output(form or "table")
    path = Path(output)
    is_bare_name = not (path.suffix or path.exists())
    if output.endswith(("/", os.sep)) or path.is_dir() or (is_batch and is_bare_name):
        return Output(form or "json", folder=path)
    _refuse_audio_name(path)
    return Output(form or format_for(path), file=path)


def open_folder(folder: Path, inputs: Collection[Path], overwrite: bool) -> ResumeLog:
    """Returns the folder's resume log. The folder is locked until the command ends, which then says what it left."""
    context = click.get_current_context()
    resume_log = context.with_resource(locked_resume_log(folder, inputs, overwrite))
    context.call_on_close(partial(_report_left, resume_log))
    return resume_log


def print_error(message: str) -> None:
    """Prints one recording's failure, which does not stop the others."""
    print(f"Error: {printable(message)}", file=sys.stderr)


def run_batch(
    start: Callable[[Sequence[Recording]], Work],
    recordings: Sequence[Recording],
    save: Callable[[Recording, Iterator[Result]], None],
    description: str,
    show_progress: bool = True,
) -> int:
    """Saves the results that `start` gives for each recording, and returns how many recordings failed."""
    failed = 0
    with closing(start(recordings)) as work, progress(description, len(recordings), show_progress) as report:
        for done, (recording, results) in enumerate(work):
            try:
                save(recording, _reporting_minutes(results, partial(report, done)))
            except RecordingFailed as error:
                print_error(str(error))
                failed += 1
            report(done + 1, "")
    return failed


def write_transcripts(
    start: Callable[[Sequence[Recording]], Work],
    recordings: Sequence[Recording],
    output: Output,
    settings: str,
    description: str,
) -> tuple[int, list[OovPlace]]:
    """Runs the recordings that need it. Returns how many failed, and the OOV occurrences of all the others.

    `settings` is a `settings_stamp`.
    """
    writer = WRITERS[output.form]
    if len(recordings) > 1 and not writer.shared and not output.folder:
        raise click.UsageError(
            f"a {output.form} file holds one recording, and there are {len(recordings)}. Add -o FOLDER/."
        )
    ids = ctm_ids(recordings) if output.form == "ctm" else {}
    occurrences: list[OovPlace] = []
    pending = recordings
    destination: AbstractContextManager[Save] = to_file(writer, output.file) if output.file else to_stdout(writer)
    if log := output.resume_log:
        stamps = {row: digest(settings, row.text, ids.get(row), row.ctm_name, row.track) for row in recordings}
        folder = ResultFolder(log, writer, stamps)
        refuse_list_among(output, folder.outputs.values())
        destination = nullcontext(folder.save)
        pending = folder.pending()
        skipped = folder.outputs.keys() - set(pending)
        occurrences = [(row, occurrence) for row in skipped for occurrence in folder.occurrences(row) or ()]
        if done := sum(folder.outputs[recording] not in log.left for recording in skipped):
            click.echo(f"{done} of {len(folder.outputs)} recordings are done already.", err=True)
    elif len(ids) > 1:
        destination = merging_parts(destination, ids)
        pending = in_ctm_order(ids)

    def save(recording: Recording, results: Iterator[Result]) -> None:
        found: list[OovOccurrence] = []
        write(recording, _transcript(recording, noting_occurrences(results, found), ids))
        occurrences.extend((recording, occurrence) for occurrence in found)

    on_screen = not (output.file or output.folder) and sys.stdout.isatty()
    shows_itself = on_screen or any(recording is STDIN for recording in pending)
    with destination as write:
        failed = run_batch(start, pending, save, description, show_progress=not shows_itself)
        if failed == len(recordings):
            sys.exit(1)  # inside the block, so that an earlier output file is not replaced by an empty one
    return failed, occurrences


def refuse_list_among(output: Output, names: Iterable[str]) -> None:
    """Refuses a list of unknown words that is named like one of these files of the output folder."""
    assert output.folder
    _refuse_one_name(output.word_list, map(output.folder.joinpath, [LOG_NAME, LOCK_NAME, *names]))


def _refuse_audio_name(target: Path) -> None:
    if target.name.lower().endswith(AUDIO_SUFFIXES):  # as after `-o *.wav`
        raise InputError(f"{target}: named like an audio file, so it is not written. Choose another output.")


def _refuse_one_name(target: Path | None, others: Iterable[Path]) -> None:
    """Refuses a target that another output names, in any letter case. A device such as /dev/null can take many."""
    if target is None or (target.exists() and not target.is_file()):
        return
    name = os.path.realpath(target).casefold()
    if any(os.path.realpath(other).casefold() == name for other in others):
        raise InputError(f"{target}: two outputs would have this name. Choose another for one of them.")


def _report_left(resume_log: ResumeLog) -> None:
    lines = [f"Left {resume_log.folder / name}: it {reason}." for name, reason in resume_log.left.items()]
    if len(lines) > LEFT_SHOWN:
        lines[LEFT_SHOWN:] = [f"Left {len(lines) - LEFT_SHOWN} more files."]
    if not all(reason.startswith(INPUT) for reason in resume_log.left.values()):
        lines.append("--overwrite replaces such files, but never an input.")
    for line in lines:
        click.echo(printable(line), err=True)


def _reporting_minutes(results: Iterator[Result], remark: Callable[[str], None]) -> Iterator[Result]:
    for result in results:
        remark(f"at minute {result.end // 60:.0f}" if result.end >= 60 else "")
        yield result


def _transcript(recording: Recording, results: Iterator[Result], ids: dict[Recording, str]) -> Transcript:
    path = recording.path
    return Transcript(
        path=None if recording is STDIN else path,
        name=ids[recording] + path.suffix if ids else str(path.parent / recording.name),  # CTM takes the suffix off
        results=results,
        offset=recording.offset,
        duration=recording.duration,
        channel=recording.channel,
        track=recording.track,
        ctm_channel=recording.ctm_name[1] if recording.ctm_name else None,
    )
