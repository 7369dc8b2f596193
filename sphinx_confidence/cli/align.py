"""`sphinx-confidence align`"""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from sphinx_confidence.api.aligning import align
from sphinx_confidence.cli.options import channel_option, decoder_options, words_or_file
from sphinx_confidence.decoding.cache import model_files
from sphinx_confidence.formats.atomic import atomic_write, check_output
from sphinx_confidence.formats.transcript import Transcript
from sphinx_confidence.formats.writers import WRITERS, format_for


@click.command("align")
@click.argument("audio", type=click.Path(path_type=Path))
@click.argument("text")
@click.option(
    "--format", "form", type=click.Choice(list(WRITERS), case_sensitive=False), help="Default: table, or by -o."
)
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Default: standard output.")
@click.option("--explain", is_flag=True, help="Give the rules and measures behind each confidence.")
@channel_option
@decoder_options
def command(
    audio: Path,
    text: str,
    form: str | None,
    output: Path | None,
    explain: bool,
    channel: int | None,
    options: dict[str, Any],
) -> None:
    """Show where a recording and its text differ. TEXT is the words themselves, or a file that holds them."""
    text, source = words_or_file(text)
    form = form or (format_for(output) if output else "table")
    if output:
        check_output(output, [audio, *filter(None, [source]), *model_files(options)])
    result, writer = align(audio, text, channel=channel, **options, explain=explain or form == "html"), WRITERS[form]
    with atomic_write(output) if output else nullcontext(sys.stdout) as out:
        out.write(writer.header)
        writer.write(Transcript(audio, audio.stem if form == "ctm" else str(audio), [result], channel=channel), out)
