"""One function over many jobs, on all cores or on a Dask cluster, with its progress on standard error."""

import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from contextlib import closing, contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from sphinx_confidence.batch.workers import Outcome, run_locally, usable_cores

LINE_INTERVAL = 30  # seconds

ProgressCallback = Callable[[int, str], None]  # takes the number done and a remark


def run_jobs(
    function: Callable[[Any], Any],
    jobs: Iterable[Any],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    description: str,
) -> Generator[Outcome, None, None]:
    """Yields an outcome for each job, in job order, with progress on standard error.

    The function, the jobs and the values must pickle. A job that raises, or kills its worker, fails alone.
    """
    total = len(jobs) if isinstance(jobs, Sized) else None
    with closing(outcomes(function, jobs, workers, scheduler)) as running, progress(description, total) as report:
        for done, outcome in enumerate(running, 1):
            report(done, "")
            yield outcome


def outcomes(
    function: Callable[[Any], Any], jobs: Iterable[Any], workers: int | None, scheduler: str | None
) -> Generator[Outcome, None, None]:
    """Yields what `run_jobs` would, without progress. It draws jobs as workers become free; closing it stops them."""
    if scheduler:
        from sphinx_confidence.batch.cluster import run_on_cluster

        return run_on_cluster(function, jobs, scheduler)
    return run_locally(function, jobs, usable_cores() if workers is None else workers)


@contextmanager
def progress(description: str, total: int | None, shown: bool = True) -> Iterator[ProgressCallback]:
    """Yields a callback that reports on standard error: with a bar on a terminal, and an occasional line in a log."""
    if not (shown and sys.stderr.isatty()):
        yield _lines(description, total) if shown else lambda done, remark: None
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[remark]}", markup=False),
    )
    # Rich prints redirected output above the bar, on standard error: right only if both go to the terminal.
    console = Console(stderr=True, soft_wrap=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(description, total=total, remark="")
        yield lambda done, remark: bar.update(task, completed=done, remark=remark)


def _lines(description: str, total: int | None) -> ProgressCallback:
    last = time.monotonic()

    def report(done: int, remark: str) -> None:
        nonlocal last
        if time.monotonic() - last >= LINE_INTERVAL:
            last = time.monotonic()
            print(f"{description}: {done}{f'/{total}' if total else ''} {remark}".rstrip(), file=sys.stderr, flush=True)

    return report
