"""The same jobs on a Dask cluster."""

import logging
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

import distributed
from threadpoolctl import threadpool_limits

from sphinx_confidence.batch.workers import Outcome, attempt
from sphinx_confidence.records import InputError

JOBS_PER_THREAD = 8  # in flight
# In seconds.
CONNECT_WAIT = 10
WORKER_WAIT = 60  # for a first worker to join, or for one to replace the last
CHECK_INTERVAL = 5  # between two looks at whether any worker is left


def run_on_cluster(function: Callable[[Any], Any], jobs: Iterable[Any], address: str) -> Generator[Outcome, None, None]:
    """Yields an outcome for each job, in job order. Losing the scheduler or all the workers is an `InputError`."""
    with _quiet_log(), _connect(address) as client:
        cluster = Cluster(client, address, function)
        window = JOBS_PER_THREAD * cluster.threads()
        for job in jobs:
            cluster.add(job)
            if len(cluster.flying) >= window:
                yield cluster.take_oldest()
        while cluster.flying:
            yield cluster.take_oldest()


class Cluster:
    """A connection to a scheduler, and the jobs that it has been given."""

    def __init__(self, client: Any, address: str, function: Callable[[Any], Any]) -> None:
        self._client = client
        self._address = address
        self._function = function
        self.flying: deque[tuple[Any, Any]] = deque()  # each job with its future

    def threads(self) -> int:
        """Returns the number of all workers' threads, or refuses to go on without any. Dask would wait for ever."""
        with self._scheduler_needed():
            try:
                self._client.wait_for_workers(1, timeout=WORKER_WAIT)
            except TimeoutError:
                raise InputError(
                    f"the Dask scheduler has no workers. Start some with `dask worker {self._address}`, and run again."
                ) from None
            return max(1, sum(self._client.nthreads().values()))

    def add(self, job: Any) -> None:
        with self._scheduler_needed():
            self.flying.append((job, self._submit(job)))

    def take_oldest(self) -> Outcome:
        job, future = self.flying.popleft()
        with self._scheduler_needed():
            if self._killed_its_worker(future):
                # Dask blames every job that was queued on a dying worker. Alone, only the culprit fails again.
                for _, other in self.flying:
                    self._wait(other)
                future = self._submit(job)
                if self._killed_its_worker(future):
                    return Outcome(job, None, "the worker died")
            return Outcome(job, *self._wait(future, fetch=True))

    def _submit(self, job: Any) -> Any:
        function = self._function
        # In a closure, because Dask would look inside a job that is a tuple or a list for tasks of its own.
        return self._client.submit(lambda: _attempt(function, job), pure=False)

    def _killed_its_worker(self, future: Any) -> bool:
        return isinstance(self._wait(future), distributed.KilledWorker)

    def _wait(self, future: Any, fetch: bool = False) -> Any:
        """Returns the future's exception, or with `fetch` its value, which a worker may take with it when it dies."""
        wait = future.result if fetch else future.exception
        interval = CHECK_INTERVAL
        while True:
            try:
                return wait(timeout=interval)
            except TimeoutError:
                self.threads()
                if fetch:
                    interval *= 2  # or a large value on a slow network would never arrive

    @contextmanager
    def _scheduler_needed(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, OSError | CancelledError):
                raise
            raise InputError(f"lost the Dask scheduler at {self._address}. Start it, and run again.") from None


def _connect(address: str) -> Any:
    try:
        distributed.comm.get_address_host_port(address)  # a client with a malformed address hangs at exit
        return distributed.Client(address, timeout=CONNECT_WAIT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler at {address} ({error}). Start one with `dask scheduler`.") from None


@contextmanager
def _quiet_log() -> Iterator[None]:
    """Silences Dask, which logs a lost connection with tracebacks, several times over. We report it once."""
    loggers = map(logging.getLogger, ["distributed", "distributed.client"])
    levels = {logger: logger.level for logger in loggers}
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


def _attempt(function: Callable[[Any], Any], job: Any) -> tuple[Any, str | None]:
    with threadpool_limits(1):
        return attempt(function, job)
