"""How many threads a call may use: the least that the process or any library allows.

That number is the call's *allowance*. The process has one from its cores and its environment. A
program may lower it with `numba.set_num_threads` or with threadpoolctl, and a task on a Dask worker
gets one thread. Our own threads keep to it through `threads.for_each`, and BLAS through `for_blas`.
"""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

from fastntk._runtime import jit, machine

MOST = machine.thread_count()  # the allowance of the whole process

_BLAS_VARIABLES = ("OPENBLAS", "MKL", "BLIS", "OMP")  # each with the ending _NUM_THREADS
_this_thread = threading.local()  # its `limit` is set within `fixed`


def threads() -> int:
    """Return the number of threads that the calling thread may keep busy, itself included."""
    fixed_limit: int | None = getattr(_this_thread, "limit", None)
    if fixed_limit:
        return fixed_limit
    limits = (MOST, jit.thread_limit(), _threadpoolctl_limit(), _dask_limit())
    return min(filter(None, limits))


@contextlib.contextmanager
def fixed(limit: int) -> Iterator[None]:
    """Set the allowance of the calling thread within the block."""
    outer_limit = getattr(_this_thread, "limit", None)
    _this_thread.limit = limit
    try:
        yield
    finally:
        _this_thread.limit = outer_limit


@contextlib.contextmanager
def for_blas() -> Iterator[None]:
    """Hold BLAS and LAPACK to the calling thread's allowance within the block."""
    import scipy.linalg  # noqa: F401  (so that its BLAS is loaded, and is limited too)

    _blas_limit.enter(threads())
    try:
        yield
    finally:
        _blas_limit.leave()


def _threadpoolctl_limit() -> int | None:
    """Return threadpoolctl's limit, which shows as a BLAS with fewer threads than it began with."""
    if "threadpoolctl" not in sys.modules:  # whoever has set such a limit has imported it
        return None
    fewest = min(_blas_threads(), default=MOST)
    return fewest if fewest < _blas_threads_at_start() else None


def _dask_limit() -> int | None:
    """Return 1 within a task on a Dask worker, as the worker runs a task on each of its threads."""
    get_worker = getattr(sys.modules.get("distributed"), "get_worker", None)
    if get_worker is None:
        return None
    try:
        get_worker()
    except ValueError:  # Dask is imported, but this is no task
        return None
    return 1


@functools.cache
def _blas_controller(has_scipy: bool) -> Any:
    """Return threadpoolctl's controller of the BLAS libraries that are loaded.

    Finding them is slow, so the result is kept. SciPy loads a BLAS of its own, later than NumPy.
    `has_scipy` serves only as the key of the cache, so that the search is then made once more.
    """
    import threadpoolctl

    return threadpoolctl.ThreadpoolController().select(user_api="blas")


def _blas_threads() -> list[int]:
    """Return the present number of threads of each BLAS library."""
    controller = _blas_controller("scipy.linalg" in sys.modules)
    return [library.num_threads for library in controller.lib_controllers]


@functools.cache
def _blas_threads_at_start() -> int:
    """Return the fewest threads that the cores and the environment may have given a BLAS."""
    requests = [machine.threads_asked_by(library) for library in _BLAS_VARIABLES]
    return min([machine.cores(), *filter(None, requests)])


class _BlasLimit:
    """BLAS has one setting for the whole process, so the last caller to leave restores it."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._limits_in_force = contextlib.ExitStack()

    def enter(self, limit: int) -> None:
        with self._lock:
            self._callers += 1
            if limit < max(_blas_threads(), default=0):
                self._limits_in_force.enter_context(_blas_controller(True).limit(limits=limit))

    def leave(self) -> None:
        with self._lock:
            self._callers = max(self._callers - 1, 0)  # a fork within the block has reset it to 0
            if not self._callers:
                self._limits_in_force.close()


_blas_limit = _BlasLimit()
if hasattr(os, "register_at_fork"):  # a child must not inherit a lock that another thread holds
    os.register_at_fork(after_in_child=_blas_limit.reset)
