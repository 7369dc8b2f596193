"""Worker processes that hold one job each, so that a crash is charged to the job that caused it.

The standard library's pools fail every pending job, or hang, when a worker dies, and PocketSphinx can segfault.
Pebble's workers share one locked channel, and its pool breaks when one of them is killed while it waits for a job.
"""

import ctypes
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any

from threadpoolctl import threadpool_limits

from sphinx_confidence.records import InputError

JOBS_AHEAD = 32  # how many jobs each worker may run ahead of the oldest unfinished one
PR_SET_PDEATHSIG = 1
MOST_WINDOWS_WORKERS = 60  # it cannot wait for many more pipes at once


@dataclass(frozen=True)
class Outcome:
    """A job with its value, or with the message of its error."""

    job: Any
    value: Any  # None if the job failed
    error: str | None


def attempt(function: Callable[[Any], Any], job: Any) -> tuple[Any, str | None]:
    """Returns the job's value and its error. An error travels as text, since not every exception can be pickled."""
    try:
        return function(job), None
    except InputError as error:
        return None, str(error)
    except Exception as error:
        return None, f"{type(error).__name__}: {error}"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_locally(function: Callable[[Any], Any], jobs: Iterable[Any], count: int) -> Generator[Outcome, None, None]:
    """Yields an outcome for each job, in job order, from up to `count` workers, or with 0 from this process."""
    if not count:
        yield from (Outcome(job, *attempt(function, job)) for job in jobs)
        return
    count = min(count, MOST_WINDOWS_WORKERS) if sys.platform == "win32" else count
    queue = enumerate(jobs)
    idle: list[Worker] = []
    busy: dict[Any, tuple[Worker, int, Any]] = {}  # by pipe: the worker, the job's number, the job
    finished: dict[int, Outcome] = {}
    due = 0
    try:
        while True:
            while len(busy) < count and len(busy) + len(finished) < JOBS_AHEAD * count and (item := next(queue, None)):
                worker = _free_worker(idle, function)
                busy[worker.pipe] = (worker, *item)
                worker.give(item[1])
            if not busy and not finished:
                return
            ready = wait(list(busy), timeout=0 if due in finished else None)
            for pipe in ready:
                worker, number, job = busy[pipe]
                finished[number] = Outcome(job, *worker.take())
                del busy[pipe]
                if not worker.pipe.closed:
                    idle.append(worker)
            if not ready:  # free workers get their next job before the caller gets an outcome
                yield finished.pop(due)
                due += 1
    finally:
        for worker, _, _ in busy.values():
            worker.process.kill()
        for worker in [*idle, *(worker for worker, _, _ in busy.values())]:
            worker.close()


class Worker:
    """One process, with a pipe of its own."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        context = multiprocessing.get_context("spawn")  # a fork would copy the progress bar's locks
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(function, far_end, os.getpid()), daemon=True)
        self.process.start()
        far_end.close()

    def give(self, job: Any) -> None:
        with suppress(ConnectionError):  # `take` reports the death
            self.pipe.send(job)

    def take(self) -> tuple[Any, str | None]:
        try:
            return self.pipe.recv()
        except (EOFError, OSError):
            self.close()
            code = self.process.exitcode or 0
            return None, f"the worker died ({signal.strsignal(-code) if code < 0 else f'exit status {code}'})"

    def close(self) -> None:
        self.pipe.close()  # an idle worker takes this as the sign to leave
        self.process.join(timeout=2)
        self.process.kill()
        self.process.join()


def _free_worker(idle: list[Worker], function: Callable[[Any], Any]) -> Worker:
    """Returns an idle worker, or a new one. One that was killed while idle must not fail the next job."""
    while idle:
        worker = idle.pop()
        if worker.process.is_alive():
            return worker
        worker.close()
    return Worker(function)


def _serve(function: Callable[[Any], Any], pipe: Connection, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group; the parent decides
    if sys.platform == "linux":
        # A watchdog thread would not run, as PocketSphinx holds the GIL. Elsewhere the closed pipe ends the worker.
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            return
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")  # for libraries yet to load
    threadpool_limits(1)
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send(attempt(function, pipe.recv()))
