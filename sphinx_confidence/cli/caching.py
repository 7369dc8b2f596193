"""Options of the commands that decode a manifest through the cache."""

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from sphinx_confidence.batch.inputs import on_channel
from sphinx_confidence.cli.options import Command, pool_options
from sphinx_confidence.errors import InputError
from sphinx_confidence.formats.manifest import read_manifest
from sphinx_confidence.formats.recording import Recording
from sphinx_confidence.trials.cache import DEFAULT_LIMIT, GIGABYTE, Cache, default_folder
from sphinx_confidence.trials.decodes import Runner

PATH = click.Path(exists=True, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)

manifests_argument = click.argument("manifests", metavar="MANIFEST...", nargs=-1, required=True, type=PATH)
chunk_option = click.option(
    "--chunk", type=click.IntRange(min=0), default=0, metavar="BYTES", help="Stream the audio in pieces, as if live."
)


def runner_options(command: Command) -> Command:
    """Gives the command `runner`."""

    @functools.wraps(command)
    def with_runner(
        *args: Any, cache: Path | None, cache_limit: float, workers: int | None, scheduler: str | None, **kwargs: Any
    ) -> Any:
        store = Cache((cache or default_folder()).absolute(), cache_limit * GIGABYTE)
        return command(*args, runner=Runner(store, workers, scheduler), **kwargs)

    folder = click.Path(file_okay=False, path_type=Path)
    cache = click.option("--cache", type=folder, help="Folder for decodes (default: ~/.cache/sphinx-confidence).")
    limit = click.option(
        "--cache-limit",
        type=click.FloatRange(min=0, min_open=True),
        default=DEFAULT_LIMIT / GIGABYTE,
        metavar="GB",
        help=f"Past this size, delete the decodes unused for longest (default: {DEFAULT_LIMIT / GIGABYTE:g}).",
    )
    return cache(limit(pool_options(with_runner)))


def read_manifests(paths: Iterable[Path], require_text: bool = True, track: int | None = None) -> list[Recording]:
    """Names a missing recording now, and not after hours of decoding."""
    recordings = [recording for path in paths for recording in read_manifest(path, require_text=require_text)]
    if missing := [recording for recording in recordings if not recording.path.is_file()]:
        others = f" {len(missing) - 1} more are missing too." if len(missing) > 1 else ""
        raise InputError(f"{missing[0].source}: there is no file {missing[0].path}. Mend or remove the row.{others}")
    return on_channel(recordings, None, track)
