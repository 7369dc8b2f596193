"""One function over many jobs, on all cores or on a Dask cluster."""

from collections.abc import Callable, Generator, Iterable, Sized
from contextlib import closing
from typing import Any

from sphinx_confidence.parallel.outcome import Outcome
from sphinx_confidence.parallel.processes import run_locally, usable_cores
from sphinx_confidence.parallel.progress import progress

__all__ = ["Outcome", "outcomes", "run_jobs"]


def run_jobs(
    function: Callable[[Any], Any],
    jobs: Iterable[Any],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    description: str,
) -> Generator[Outcome, None, None]:
    """An outcome for each job, in job order, with progress on standard error.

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
    """`run_jobs` without the progress. Jobs are drawn as workers become free, and closing it stops the workers."""
    if scheduler:
        from sphinx_confidence.parallel.cluster import run_on_cluster

        return run_on_cluster(function, jobs, scheduler)
    return run_locally(function, jobs, workers or usable_cores())
