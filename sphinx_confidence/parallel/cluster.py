"""The same jobs on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from typing import Any

import distributed
from threadpoolctl import threadpool_limits

from sphinx_confidence.errors import InputError
from sphinx_confidence.parallel.outcome import Outcome, attempt

LEAD = 8  # jobs in flight for each thread of the cluster
CONNECT_WAIT = 10  # seconds
WORKER_WAIT = 60  # seconds for a first worker to join


def run_on_cluster(function: Callable[[Any], Any], jobs: Iterable[Any], address: str) -> Generator[Outcome, None, None]:
    with _connect(address) as client:
        window = LEAD * max(1, sum(client.nthreads().values()))
        flying: deque[tuple[Any, Any]] = deque()

        def submit(job: Any) -> Any:
            # In a closure, because Dask would look inside a job that is a tuple or a list for tasks of its own.
            return client.submit(lambda: _attempt(function, job), pure=False)

        def oldest() -> Outcome:
            job, future = flying.popleft()
            try:
                return Outcome(job, *future.result())
            except distributed.KilledWorker:
                # Dask blames every job that was queued on a dying worker. Alone, only the culprit fails again.
                for _, other in flying:
                    other.exception()  # waits for it
            try:
                return Outcome(job, *submit(job).result())
            except distributed.KilledWorker:
                return Outcome(job, None, "the worker died")

        for job in jobs:
            flying.append((job, submit(job)))
            if len(flying) >= window:
                yield oldest()
        while flying:
            yield oldest()


def _connect(address: str) -> Any:
    try:
        distributed.comm.get_address_host_port(address)  # a client with a malformed address hangs at exit
        client = distributed.Client(address, timeout=CONNECT_WAIT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler at {address} ({error}). Start one with `dask scheduler`.") from None
    try:
        client.wait_for_workers(1, timeout=WORKER_WAIT)
    except TimeoutError:
        client.close()
        raise InputError(f"the Dask scheduler has no workers. Start some with `dask worker {address}`.") from None
    return client


def _attempt(function: Callable[[Any], Any], job: Any) -> tuple[Any, str | None]:
    with threadpool_limits(1):
        return attempt(function, job)
