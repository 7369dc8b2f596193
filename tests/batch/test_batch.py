import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import threadpoolctl

from sphinx_confidence.batch.pool import run_jobs
from sphinx_confidence.records import InputError

TROUBLE = [3, "raise", 1, "refuse", "die", 2, 0]


def square(job):
    if job == "raise":
        raise KeyError("lost")
    if job == "refuse":
        raise InputError("a.wav: damaged")
    if job == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(job / 20)  # so that later jobs finish first
    return job * job


def blas_threads(size):
    np.eye(size) @ np.eye(size)
    return {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}


def check_trouble(outcomes):
    assert [outcome.job for outcome in outcomes] == TROUBLE
    assert [outcome.value for outcome in outcomes] == [9, None, 1, None, None, 4, 0]
    errors = [outcome.error for outcome in outcomes]
    assert errors.pop(4).startswith("the worker died")
    assert errors == [None, "KeyError: 'lost'", None, "a.wav: damaged", None, None]


@pytest.mark.parametrize("workers", [1, 3])
def test_outcomes_keep_their_order_and_a_job_fails_alone(workers):
    check_trouble(list(run_jobs(square, TROUBLE, workers=workers, description="squares")))


def test_jobs_are_drawn_only_a_little_ahead():
    jobs = itertools.count()
    outcomes = run_jobs(abs, jobs, workers=2, description="endless")
    assert [outcome.value for outcome in itertools.islice(outcomes, 500)] == list(range(500))
    outcomes.close()
    assert next(jobs) <= 500 + 64


def test_a_worker_has_one_blas_thread(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    assert [outcome.value for outcome in run_jobs(blas_threads, [4], description="threads")] == [{1}]


STUCK = """
import ctypes, os
from sphinx_confidence.batch.pool import run_jobs

def stuck(job):
    os.write(1, b"%d\\n" % os.getpid())
    ctypes.PyDLL(None).sleep(600)  # holds the GIL, as PocketSphinx does

if __name__ == "__main__":
    try:
        list(run_jobs(stuck, range(9), workers=2, description="stuck"))
    except KeyboardInterrupt:
        pass
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's parent-death signal")
@pytest.mark.parametrize("stop", [lambda pid: os.killpg(pid, signal.SIGINT), lambda pid: os.kill(pid, signal.SIGKILL)])
def test_workers_end_with_their_parent(tmp_path, stop):
    (tmp_path / "stuck.py").write_text(STUCK)
    parent = subprocess.Popen(
        [sys.executable, tmp_path / "stuck.py"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell job ignores it
    )
    assert len({int(parent.stdout.readline()) for _ in range(2)}) == 2
    stop(parent.pid)
    assert parent.communicate(timeout=60) == (b"", b"")  # the pipes close only when the workers have gone too


def test_the_same_on_a_dask_cluster():
    distributed = pytest.importorskip("distributed")
    import dask

    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0, "distributed.worker.profile.enabled": False}),
        distributed.LocalCluster(
            n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
        ) as cluster,
    ):
        check_trouble(list(run_jobs(square, TROUBLE, scheduler=cluster.scheduler_address, description="squares")))


LOSING = """
import sys, time
from sphinx_confidence.records import InputError
from sphinx_confidence.batch import cluster

cluster.CONNECT_WAIT, cluster.WORKER_WAIT, cluster.CHECK_INTERVAL = 2, 1, 0.2
try:
    for outcome in cluster.run_on_cluster(time.sleep, [0] + [0.2] * 1000, sys.argv[1]):
        print(outcome.error, flush=True)
except InputError as error:
    sys.exit(str(error))
"""
SMALL_CLUSTER = """
import asyncio, sys
from distributed import Scheduler, Worker

async def serve():
    async with Scheduler(host="127.0.0.1", dashboard_address="127.0.0.1:0") as scheduler:
        async with Worker(scheduler.address, nthreads=1, dashboard_address="127.0.0.1:0") as worker:
            print(scheduler.address, flush=True)
            await asyncio.to_thread(sys.stdin.readline)
            await worker.close()
            await asyncio.to_thread(sys.stdin.readline)

asyncio.run(serve())
"""


@pytest.mark.parametrize("lost", ["has no workers", "lost the Dask scheduler"])
def test_a_cluster_that_dies_ends_the_run_with_one_message(lost):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SMALL_CLUSTER], stderr=subprocess.DEVNULL, **pipes) as cluster:
        address = cluster.stdout.readline().strip()
        run = subprocess.Popen([sys.executable, "-c", LOSING, address], stderr=subprocess.PIPE, **pipes)
        try:
            assert run.stdout.readline() == "None\n"
            if lost == "has no workers":
                print(file=cluster.stdin, flush=True)
            else:
                cluster.kill()
            message = run.communicate(timeout=60)[1]
        finally:
            run.kill()
            cluster.kill()
    assert run.returncode == 1 and lost in message and len(message.splitlines()) == 1, message


def process_id(_):
    return os.getpid()


def test_a_worker_that_is_killed_while_idle_fails_no_job():
    def jobs():
        yield "first"
        (worker,) = set(multiprocessing.active_children()) - others
        worker.kill()
        worker.join()
        yield "second"

    others = set(multiprocessing.active_children())
    first, second = run_jobs(process_id, jobs(), workers=1, description="ids")
    assert (first.error, second.error) == (None, None) and first.value != second.value
