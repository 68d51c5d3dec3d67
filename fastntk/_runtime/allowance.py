"""How many threads a call may use: the least that the process or any library allows."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

from fastntk._runtime import jit, machine

MOST = machine.thread_count()  # the allowance of the whole process

_BLAS_VARIABLES = ("OPENBLAS", "MKL", "BLIS", "OMP")
_this_thread = threading.local()


@functools.cache
def _blas(with_scipy: bool) -> Any:
    """Return the controller of the BLAS libraries. SciPy loads one of its own, later than NumPy."""
    import threadpoolctl

    return threadpoolctl.ThreadpoolController().select(user_api="blas")


def _blas_threads() -> list[int]:
    libraries = _blas("scipy.linalg" in sys.modules).lib_controllers
    return [library.num_threads for library in libraries]


@functools.cache
def _blas_threads_at_start() -> int:
    asked = [machine.threads_asked_by(name) for name in _BLAS_VARIABLES]
    return min([machine.cores(), *filter(None, asked)])


def _by_threadpoolctl() -> int:
    """Its limits show as a BLAS with fewer threads than the environment gave it."""
    if "threadpoolctl" not in sys.modules:  # whoever has set such a limit has imported it
        return MOST
    current = min(_blas_threads(), default=MOST)
    return current if current < _blas_threads_at_start() else MOST


def _by_dask() -> int:
    """A worker runs one task for each thread of its share, so a task has one."""
    get_worker = getattr(sys.modules.get("distributed"), "get_worker", None)
    if get_worker is None:
        return MOST
    try:
        get_worker()
    except ValueError:
        return MOST
    return 1


def threads() -> int:
    """Return the number of threads that the calling thread may keep busy, itself included."""
    inherited: int | None = getattr(_this_thread, "limit", None)
    return inherited or min(MOST, jit.thread_limit() or MOST, _by_threadpoolctl(), _by_dask())


@contextlib.contextmanager
def fixed(limit: int) -> Iterator[None]:
    """Set the allowance of the calling thread within the block."""
    before = getattr(_this_thread, "limit", None)
    _this_thread.limit = limit
    try:
        yield
    finally:
        _this_thread.limit = before


class _BlasLimit:
    """BLAS has one setting for the whole process, so the last caller to leave restores it."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._undo = contextlib.ExitStack()

    def enter(self, limit: int) -> None:
        with self._lock:
            self._callers += 1
            if limit < max(_blas_threads(), default=0):
                self._undo.enter_context(_blas(True).limit(limits=limit))

    def leave(self) -> None:
        with self._lock:
            self._callers = max(self._callers - 1, 0)
            if not self._callers:
                self._undo.close()


_blas_limit = _BlasLimit()
if hasattr(os, "register_at_fork"):  # a child must not inherit a lock that another thread holds
    os.register_at_fork(after_in_child=_blas_limit.reset)


@contextlib.contextmanager
def for_blas() -> Iterator[None]:
    """Hold BLAS and LAPACK to the calling thread's allowance within the block."""
    import scipy.linalg  # noqa: F401  (so that its BLAS is loaded, and is limited too)

    _blas_limit.enter(threads())
    try:
        yield
    finally:
        _blas_limit.leave()
