"""`sphinx-confidence disfluency`"""

from dataclasses import asdict
from pathlib import Path

import click

from sphinx_confidence.batch.destinations import to_file, to_stdout
from sphinx_confidence.cli.options import channel_option, track_option, words_or_file
from sphinx_confidence.disfluency import find_disfluencies
from sphinx_confidence.disfluency.events import THRESHOLD
from sphinx_confidence.formats.files import check_output
from sphinx_confidence.formats.outputs import WRITERS, format_for
from sphinx_confidence.formats.recording import Recording, Transcript
from sphinx_confidence.records import Mode, Result

FORMATS = ("table", "json", "textgrid", "html")  # those that can hold events


@click.command("disfluency")
@click.argument("audio", type=click.Path(path_type=Path))
@click.option("--text", metavar="PROMPT", help="What was read: the words themselves, or a file that holds them.")
@click.option("--format", "form", type=click.Choice(FORMATS, case_sensitive=False), help="Default: table, or by -o.")
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Default: standard output.")
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1, min_open=True),
    default=THRESHOLD,
    show_default=True,
    help="Keep events with this confidence or more.",
)
@click.option("--disfluency-model", "model", type=click.Path(path_type=Path), help="A model of your own.")
@channel_option
@track_option
def disfluency_command(
    audio: Path,
    text: str | None,
    form: str | None,
    output: Path | None,
    threshold: float,
    model: Path | None,
    channel: int | None,
    track: int | None,
) -> None:
    """Find repetitions, prolongations and blocks. This is no diagnosis."""
    text, source = words_or_file(text) if text else (text, None)
    form = form or (format_for(output) if output else "table")
    if form not in FORMATS:
        raise click.UsageError(f"a {form} file cannot hold events. Add --format with one of {', '.join(FORMATS)}.")
    if output:
        check_output(output, [audio, *filter(None, [source, model])])
    found = find_disfluencies(audio, text, channel=channel, track=track, threshold=threshold, model=model)
    words = () if form == "table" else found.words  # they would bury the events, which name their own words
    result = Result(words, end=found.seconds, mode=Mode.ALIGN, confidence=None, expected_accuracy=None, verdict=None)
    transcript = Transcript(
        audio, str(audio), [result], events=found.events, summary=asdict(found.summary), channel=channel, track=track
    )
    with to_file(WRITERS[form], output) if output else to_stdout(WRITERS[form]) as save:
        save(Recording(audio, text or ""), transcript)
