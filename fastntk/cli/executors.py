"""Where the command runs a campaign: in this process, in local ones, or on a Dask cluster."""

import contextlib
import logging
import multiprocessing
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, ProcessPoolExecutor
from typing import Any

from fastntk._arguments import checks
from fastntk._runtime import extras, machine
from fastntk.cli import streams, worker

_PATIENCE = 4  # seconds to wait for a scheduler
_MOST_JOBS = 1024
_MOST_ON_WINDOWS = 61  # that Python can wait for there


@contextlib.contextmanager
def processes(jobs: int) -> Iterator[Executor]:
    jobs = min(jobs, _MOST_ON_WINDOWS) if sys.platform == "win32" else jobs
    share, spawn = max(machine.thread_count() // jobs, 1), multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(jobs, spawn, worker.start, (share,)) as pool:
        try:
            yield pool
        except BrokenExecutor:
            raise OSError("a worker process died") from None
        finally:
            for child in multiprocessing.active_children():  # or leaving would wait for its case
                child.terminate()


@contextlib.contextmanager
def _without_logs() -> Iterator[None]:
    """Dask logs a traceback for each lost case, where the command has one line to say."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        yield
    finally:
        logging.disable(before)


def _has_fastntk() -> Callable[[], bool]:
    """Return a function that travels as its code, so that it runs where fastntk is missing."""

    def probe() -> bool:
        try:
            __import__("fastntk.campaign")
        except ImportError:
            return False
        return True

    return probe


def _check_installs(client: Any, address: str) -> None:
    found = {f"the scheduler {address}": client.run_on_scheduler(_has_fastntk())}
    found |= {f"the worker {name}": has for name, has in client.run(_has_fastntk()).items()}
    for name, has in found.items():
        if not has:
            raise ValueError(f"{name} cannot import fastntk; install the same version there")
    if len(found) == 1:
        streams.say(f"waiting for a worker to join {address}")


@contextlib.contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    distributed = extras.require("distributed", "dask")
    with _without_logs():
        try:
            client = distributed.Client(address, timeout=_PATIENCE, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ValueError(f"--scheduler {address!r} cannot be reached: {error}") from None
        with client:
            try:
                _check_installs(client, address)
                yield client.get_executor(pure=False)
            except distributed.KilledWorker:
                raise OSError(
                    "one Dask worker after another died on a case (KilledWorker), as they do "
                    "when out of memory or without fastntk"
                ) from None
            except Exception as error:
                if isinstance(error, CancelledError) or client.status != "running":
                    raise OSError(f"the scheduler {address} was lost or dropped the work") from None
                raise


def choose(
    jobs: int | None, scheduler: str | None
) -> contextlib.AbstractContextManager[Executor | None]:
    if scheduler is not None:
        if jobs is not None:
            raise ValueError("--jobs and --scheduler cannot be used together")
        if not scheduler.strip():
            raise ValueError("--scheduler must be an address, such as tcp://127.0.0.1:8786")
        return _cluster(scheduler.strip())
    if jobs is None or checked_jobs(jobs) == 1:
        return contextlib.nullcontext()
    return processes(jobs)


def checked_jobs(jobs: int) -> int:
    return checks.whole("--jobs", jobs, 1, _MOST_JOBS)
