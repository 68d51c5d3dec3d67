"""Where the command runs a campaign: in this process, in local ones, or on a Dask cluster."""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor

from fastntk._arguments import checks
from fastntk._runtime import extras

_PATIENCE = 4  # seconds to wait for a scheduler
_MOST_JOBS = 1024


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()


@contextlib.contextmanager
def _processes(jobs: int) -> Iterator[Executor]:
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _follow_parent) as pool:
        try:
            yield pool
        except BrokenExecutor:
            raise OSError("a worker process died; with -o, a rerun continues from here") from None
        finally:
            for child in multiprocessing.active_children():  # or leaving would wait for its case
                child.terminate()


@contextlib.contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    distributed = extras.require("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"--scheduler {address!r} cannot be reached: {error}") from None
    with client:
        if not client.nthreads():
            print(f"fastntk: waiting for a worker to join {address}", file=sys.stderr)
        yield client.get_executor(pure=False)


def choose(
    jobs: int | None, scheduler: str | None
) -> contextlib.AbstractContextManager[Executor | None]:
    if scheduler is not None:
        if jobs is not None:
            raise ValueError("--jobs and --scheduler cannot be used together")
        if not scheduler.strip():
            raise ValueError("--scheduler must be an address, such as tcp://127.0.0.1:8786")
        return _cluster(scheduler.strip())
    if jobs is None or checks.whole("--jobs", jobs, 1, _MOST_JOBS) == 1:
        return contextlib.nullcontext()
    return _processes(jobs)
